//! The binary while its input is open: the shell, signals, and silent sources.

#![cfg(unix)]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

fn start(folder: &Path, arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaterite"));
    command.current_dir(folder).args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn lines(output: Option<impl Read>) -> Lines<impl BufRead> {
    BufReader::new(output.unwrap()).lines()
}

fn send(signal: &str, child: &Child) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap().success());
}

const ENDLESS: &str = "SELECT value FROM range(9000000000000000000)";

#[test]
fn the_shell_goes_on_after_an_error_and_keeps_its_tables() {
    let mut child = start(Path::new("."), &["shell", "--format", "csv", "CREATE TABLE t (a TEXT)"]);
    let typed = "INSERT INTO t\nVALUES (';\n');\nSELECT b FROM t; -- a slip\n/*\nDROP TABLE t;\n*/\nEXECUTE STATEMENT SET BEGIN\n\
                 INSERT INTO t VALUES ('y');\nEND;\nSELECT count(*) AS n FROM t";
    child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"sink,rows\nt,1\nn\n2\n"[..]));
    assert!(output.stderr.starts_with(b"error: <sql>:1:8: "));
}

#[test]
fn in_the_shell_an_interrupt_ends_one_statement() {
    let mut child = start(Path::new("."), &["shell", "--format", "csv", ENDLESS]);
    let mut printed = lines(child.stdout.take());
    printed.next().unwrap().unwrap();
    send("INT", &child);
    child.stdin.take().unwrap().write_all(b"SELECT 'after' AS a;").unwrap();
    assert_eq!(printed.last().unwrap().unwrap(), "after");
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn each_signal_ends_a_stream_in_good_order_and_cancels_other_work() {
    for (signal, code) in [("INT", 130), ("TERM", 143)].into_iter().chain(heeds_hangups().then_some(("HUP", 129))) {
        let folder = tempfile::tempdir().unwrap();
        let script = "CREATE UNBOUNDED EXTERNAL TABLE e (k INT) STORED AS CSV LOCATION '/dev/stdin';
                      CREATE UNBOUNDED EXTERNAL TABLE echo (k INT) STORED AS CSV LOCATION '/dev/stdout';
                      EXECUTE STATEMENT SET BEGIN COPY e TO 'out.csv'; INSERT INTO echo SELECT * FROM e; END";
        let mut child = start(folder.path(), &["run", script]);
        let mut input = child.stdin.take().unwrap();
        input.write_all(b"1\n").unwrap();
        let mut printed = lines(child.stdout.take());
        assert_eq!(printed.next().unwrap().unwrap(), "1");
        send(signal, &child);
        assert_eq!(child.wait().unwrap().code(), Some(0));
        assert_eq!(fs::read_to_string(folder.path().join("out.csv")).unwrap(), "k\n1\n");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

        let mut child = start(folder.path(), &["run", "--format", "csv", ENDLESS]);
        let mut printed = lines(child.stdout.take());
        printed.next().unwrap().unwrap();
        send(signal, &child);
        printed.for_each(drop);
        assert_eq!(child.wait().unwrap().code(), Some(code));
    }
}

/// Under `nohup`, no child does.
fn heeds_hangups() -> bool {
    !Command::new("sh").args(["-c", "kill -HUP $$"]).status().unwrap().success()
}

#[test]
fn a_silent_source_is_named_or_left_behind() {
    let folder = tempfile::tempdir().unwrap();
    assert!(Command::new("mkfifo").arg(folder.path().join("quiet")).status().unwrap().success());
    let _writer = File::options().read(true).write(true).open(folder.path().join("quiet")).unwrap();
    let table = |name: &str, location: &str| {
        let columns = "(at TIMESTAMP, WATERMARK FOR at AS at)";
        format!("CREATE UNBOUNDED EXTERNAL TABLE {name} {columns} STORED AS CSV LOCATION '{location}';")
    };
    let query =
        "SELECT count(*) FROM (SELECT * FROM busy UNION ALL SELECT * FROM quiet) GROUP BY TUMBLE(at, INTERVAL '1' DAY)";
    let script = table("busy", "/dev/stdin") + &table("quiet", "quiet") + query;
    for options in [&[][..], &["--idle-time", "100ms"]] {
        let mut child = start(folder.path(), &[&["run", &script], options].concat());
        let mut input = child.stdin.take().unwrap();
        input.write_all(b"2024-01-01 10:00:00\n2024-01-03 10:00:00\n").unwrap();
        if options.is_empty() {
            assert!(lines(child.stderr.take()).next().unwrap().unwrap().starts_with("warning: `quiet` is silent"));
        } else {
            assert_eq!(lines(child.stdout.take()).next().unwrap().unwrap(), "+I (1)");
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }
}
