//! The command: its output, its errors and its exit codes.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use vaterite_datafusion::{AnalyzeOptions, Options, TableEnvironment};

use crate::block_on;
use crate::processes::{Processes, command};

fn succeed(arguments: &[&str]) -> String {
    let output = command().args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn check_failure(arguments: &[&str], code: i32, expected: &str) {
    let output = command().args(arguments).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains(expected), "{message}");
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &[][..]));
}

#[test]
fn a_scheduler_has_to_be_named() {
    check_failure(&["run", "SELECT 1"], 2, "--scheduler <URL>");
    check_failure(&["explain", "SELECT 1"], 2, "--scheduler <URL>");
    check_failure(&["executor"], 2, "--scheduler <URL>");
    check_failure(&["run", "--scheduler", "df://", "SELECT 1"], 2, "is not a scheduler's address");
}

#[test]
fn options_for_local_runs_are_refused() {
    for option in ["--mode", "--memory-limit", "--optimizer", "--share", "--cost-model", "--feedback"] {
        check_failure(&["run", option], 2, &format!("unexpected argument '{option}'"));
    }
}

#[test]
fn a_closed_port_is_an_error_that_names_it() {
    let url = format!("df://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let expected = format!("error: cannot reach the scheduler at {url}: ");
    check_failure(&["run", "--scheduler", &url, "SELECT 1"], 1, &expected);
    check_failure(&["executor", "--scheduler", &url], 1, &expected);
}

#[test]
fn a_silent_port_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("df://{}", silent.local_addr().unwrap());
    let start = Instant::now();
    let expected = format!("cannot reach the scheduler at {url}: no answer within 5 seconds");
    check_failure(&["run", "--scheduler", &url, "SELECT 1"], 1, &expected);
    assert!(start.elapsed() < Duration::from_secs(30));
}

#[test]
fn a_port_that_is_taken_is_an_error() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let processes = Processes::start(0);
    let port = taken.local_addr().unwrap().port().to_string();
    let expected = format!("cannot listen on 127.0.0.1:{port}");
    check_failure(&["scheduler", "--port", &port], 1, &expected);
    check_failure(&["executor", "--scheduler", &processes.url, "--data-port", &port], 1, &expected);
}

#[test]
fn without_executors_a_query_is_explained_but_not_run() {
    let processes = Processes::start(0);
    let folder = tempfile::tempdir().unwrap();
    let url = &processes.url;
    check_failure(&["run", "--scheduler", url, "SELECT 1"], 1, &format!("the scheduler at {url} has no executors"));
    check_failure(&["run", "--scheduler", url, "SELECT * FROM absent"], 1, "<sql>:1:15: table `absent` not found");

    let provider = folder.path().join("sizes.toml");
    std::fs::write(&provider, "[[handler]]\nkind = 'row_count'\nclass = 'Scan'\nformula = '7 * 11'\n").unwrap();
    let provider = provider.to_str().unwrap();
    let script = "CREATE TABLE t (a INT); SELECT a FROM t";
    let line = succeed(&["explain", "--scheduler", url, "--provider", provider, "--format", "json", script]);
    let explained: Value = serde_json::from_str(&line).unwrap();
    assert_eq!((explained["rows"].as_f64(), &explained["fallback"]), (Some(77.0), &Value::Null));
}

#[test]
fn statistics_alone_are_explained_but_not_run() {
    let processes = Processes::start(0);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.stats");
    let written = path.clone();
    block_on(async move || {
        let environment = TableEnvironment::new(Options::default());
        environment.run_script("CREATE TABLE t (a INT) AS VALUES (1), (2)").await.unwrap();
        environment.analyze(&AnalyzeOptions::default()).await.unwrap().write(written).unwrap();
    });
    let input = ["--scheduler", &processes.url, "--stats", path.to_str().unwrap(), "SELECT a FROM t"];
    let plan = succeed(&[&["explain"], &input[..]].concat());
    assert!(plan.lines().any(|line| line.contains("2  statistics") && line.contains("Scan t")), "{plan}");
    check_failure(&[&["run"], &input[..]].concat(), 1, "table `t` has statistics but no data");
}

#[test]
#[ignore = "starts a scheduler and an executor"]
fn rows_and_stages_are_printed_in_each_format() {
    let processes = Processes::start(1);
    let data = tempfile::tempdir().unwrap();
    std::fs::write(data.path().join("rides.csv"), "id,note\n1,\"a,b\"\n2,\n").unwrap();
    let input = ["--scheduler", &processes.url, "--data", data.path().to_str().unwrap()];
    let print = |more: &[&str]| succeed(&[more, &input, &["SELECT * FROM rides ORDER BY id"]].concat());
    let parse = |line: String| serde_json::from_str::<Value>(&line).unwrap();

    assert!(print(&["run"]).contains("| 2  | NULL |"));
    assert_eq!(print(&["run", "--format", "csv", "--parallelism", "1"]), "id,note\n1,\"a,b\"\n2,\n");
    let result = parse(print(&["run", "--format", "json"]));
    assert_eq!((&result["columns"], &result["rows"]), (&json!(["id", "note"]), &json!([[1, "a,b"], [2, null]])));
    assert!(result["job"].is_string());

    let text = print(&["explain", "--analyze"]);
    assert!(text.contains("Scan rides") && text.contains("DataSourceExec"), "{text}");
    let explained = parse(print(&["explain", "--analyze", "--format", "json"]));
    assert_eq!(explained["ballista_stages"][0]["operators"][0]["rows"], 2);
}
