//! `explain --format html` and `--format dot`.

mod browser;

use std::io::Write;
use std::process::{Command, Output, Stdio};

const SETUP: &str = "CREATE TABLE t (a INT PRIMARY KEY, b TEXT); INSERT INTO t VALUES (1, 'x'), (2, 'y'), (3, 'y');";
const SELF_JOIN: &str = "WITH c AS (SELECT b, count(*) n FROM t GROUP BY b) SELECT * FROM c JOIN c d ON c.n = d.n";
/// The hint makes one estimate 100 times too low.
const MISJUDGED: &str = "CREATE TABLE u AS SELECT * FROM range(10000);
    SELECT count(*) FROM (SELECT /*+ ROWS(50) */ * FROM u WHERE value % 2 = 0)";
const LEFT_TO_STOCK: &str =
    "SELECT count(*) FROM t GROUP BY CUBE (a, a+1, a+2, a+3, a+4, a+5, a+6, a+7, a+8, a+9, a+10, a+11, a+12)";
const MARKUP: &str = "</script><script>document.title=1</script><b>\"\\N &lt; <!-- \n\u{2028}\\";

fn output(arguments: &[&str], script: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaterite"));
    command.args(["explain", "-f", "-"]).args(arguments);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(format!("{SETUP}\n{script}").as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[track_caller]
fn explained(format: &str, arguments: &[&str], script: &str) -> String {
    let output = output(&[arguments, &["--format", format]].concat(), script);
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr)), (Some(0), "".into()));
    String::from_utf8(output.stdout).unwrap()
}

/// With [`MARKUP`] as the name of a table and of its key, and as a literal.
fn query_with_markup() -> String {
    let name = format!("\"{}\"", MARKUP.replace('"', "\"\""));
    format!("CREATE TABLE {name} ({name} TEXT PRIMARY KEY); SELECT * FROM {name} WHERE {name} > '{MARKUP}'")
}

/// A chain of so many aggregates.
fn deep_query(depth: usize) -> String {
    let steps: String = (1..=depth).map(|step| format!(", c{step} AS (SELECT sum(a) a FROM c{})", step - 1)).collect();
    format!("WITH c0 AS (SELECT a FROM t){steps} SELECT a FROM c{depth}")
}

#[test]
fn a_script_is_one_page_that_refers_to_nothing() {
    let page = explained("html", &[], &format!("{SELF_JOIN}; SELECT 1"));
    assert_eq!(["<!DOCTYPE", "<article", "</html>"].map(|tag| page.matches(tag).count()), [1, 2, 1]);
    assert_eq!(["://", "src=", "href=", "url(", "@import"].iter().find(|it| page.contains(**it)), None);
    assert!(explained("html", &[], "").contains("The script has no query."));
}

#[test]
fn an_error_in_the_first_query_prints_no_page() {
    let failed = output(&["--format", "html"], "SELECT * FROM nowhere");
    assert_eq!((failed.status.code(), &failed.stdout[..]), (Some(1), &b""[..]));
}

#[test]
fn dot_has_a_graph_for_each_query_with_a_shared_block_once() {
    let dot = explained("dot", &["--share", "always"], &format!("{SELF_JOIN}; SELECT 1"));
    let [_, shared, plain] = dot.split("digraph").collect::<Vec<_>>()[..] else { panic!("{dot}") };
    assert_eq!(["HashAggregate", "block 1, 2 readers"].map(|it| shared.matches(it).count()), [1, 1], "{dot}");
    assert!(!plain.contains("cluster"), "{dot}");
}

#[test]
fn only_a_run_has_a_worst_miss() {
    for format in ["dot", "html"] {
        assert_eq!(explained(format, &["--analyze"], MISJUDGED).matches("worst miss: 100× too low").count(), 1);
        assert!(!explained(format, &[], MISJUDGED).contains("worst miss"));
        // The limit reaches the scan, so its count says nothing of its estimate.
        let stopped = explained(format, &["--analyze"], "SELECT * FROM range(5000000) LIMIT 1");
        assert!(stopped.contains("got 8,192 filtered"));
        assert!(!stopped.contains("worst miss"));
    }
}

#[test]
fn names_and_literals_stay_text() {
    let page = explained("html", &["--stages"], &query_with_markup());
    assert_eq!(["<script>", "</script>", "<!--"].map(|it| page.matches(it).count()), [1, 1, 0]);

    let dot = explained("dot", &[], &query_with_markup());
    assert!(dot.contains(r"\\N") && dot.contains("&amp;lt;") && dot.contains(r"\\n\\u{2028}\\"), "{dot}");
    for line in dot.replace(r"\\", "").replace("\\\"", "").lines() {
        let unquoted: String = line.split('"').step_by(2).collect();
        assert!(line.matches('"').count() % 2 == 0 && !unquoted.contains(['<', '\\', '&']), "{line}");
    }
}

#[test]
fn a_deep_plan_is_drawn_whole() {
    const DEPTH: usize = 700;
    assert_eq!(explained("dot", &[], &deep_query(DEPTH)).matches("\"HashAggregate").count(), DEPTH);
    let page = explained("html", &[], &deep_query(DEPTH));
    let (plan, outline) = page.split_once(r#"data-view="Outline""#).unwrap();
    assert_eq!([plan, outline].map(|view| view.matches("<h2>HashAggregate").count()), [DEPTH; 2]);
}
