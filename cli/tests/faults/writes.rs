//! A full disk or a kill leaves earlier files whole, and nothing that is later read as data.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use crate::fault::{Fault, run};

/// Every file that is written is longer than this.
const FEW_BYTES: u64 = 100;

/// The files below `folder`, but for those with a hidden part in their path.
fn visible_files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).map(|it| it.path());
    visible
        .flat_map(
            |path| if path.is_dir() { visible_files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() },
        )
        .collect()
}

fn has_leftovers(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.any(|it| {
        it.file_name().to_string_lossy().starts_with('.') || (it.path().is_dir() && has_leftovers(&it.path()))
    })
}

#[track_caller]
fn succeed(folder: &Path, arguments: &[&str]) -> String {
    let output = run(Fault::None, folder, arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a command that writes to `data/out*`: once undisturbed, then under each fault, and again undisturbed.
/// Meanwhile `reader` must keep its output.
fn check(command: &[&str], reader: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let (folder, rows) = (folder.path(), (0..200).map(|n| format!("{n},{}\n", n % 2)).collect::<String>());
    fs::create_dir(folder.join("data")).unwrap();
    fs::write(folder.join("data/t.csv"), format!("a,k\n{rows}")).unwrap();
    succeed(folder, command);
    let read = succeed(folder, reader);
    // So that a file that was replaced after all would differ.
    fs::write(folder.join("data/t.csv"), format!("a,k\n{rows}{rows}")).unwrap();
    let earlier = visible_files(folder);

    for fault in [Fault::FullAt(FEW_BYTES), Fault::FullAtFlush] {
        let output = run(fault, folder, command);
        let message = String::from_utf8_lossy(&output.stderr);
        let cause = if matches!(fault, Fault::FullAtFlush) { "No space left" } else { "File too large" };
        assert_eq!(output.status.code(), Some(1), "{fault:?}: {message}");
        assert!(message.contains("cannot write") && message.contains("data/out"), "{message}");
        assert!(message.contains(cause) || message.contains("the disk may be full"), "{message}");
        assert!(!message.contains(".vaterite-"), "{message}");
        assert!(visible_files(folder) == earlier && !has_leftovers(folder), "{fault:?}");
    }
    for (fault, signal) in [(Fault::KilledAt(FEW_BYTES), libc::SIGXFSZ), (Fault::KilledAtFlush, libc::SIGSYS)] {
        assert_eq!(run(fault, folder, command).status.signal(), Some(signal));
        assert!(visible_files(folder) == earlier && has_leftovers(folder), "{fault:?}");
    }
    assert_eq!(succeed(folder, reader), read);
    succeed(folder, command);
    assert!(visible_files(folder) != earlier);
}

fn query(sql: &str) -> [&str; 6] {
    ["run", "--format", "csv", "--data", "data", sql]
}

#[test]
fn statistics() {
    let reader = ["run", "--format", "csv", "--stats", "data/out.stats", "SELECT 1"];
    check(&["analyze", "--data", "data", "--out", "data/out.stats"], &reader);
}

#[test]
fn feedback() {
    let command =
        ["explain", "--analyze", "--feedback", "data/out.json", "--data", "data", "SELECT a FROM t WHERE k = 1"];
    check(&command, &["run", "--format", "csv", "--feedback", "data/out.json", "SELECT 1"]);
}

#[test]
fn a_file_of_each_format() {
    check(&query("COPY t TO 'data/out.csv'"), &query("SELECT count(*) FROM out"));
    check(&query("COPY t TO 'data/out.parquet'"), &query("SELECT count(*) FROM out"));
    let reader = "CREATE EXTERNAL TABLE j STORED AS JSON LOCATION 'data/out.json'; SELECT count(*) FROM j";
    check(&query("COPY t TO 'data/out.json'"), &query(reader));
}

/// The leftovers lie inside the table's folder, and hold whole Parquet files.
#[test]
fn a_folder() {
    let reader = "CREATE EXTERNAL TABLE e STORED AS PARQUET LOCATION 'data/out/';
                  SELECT count(*) FROM e; SELECT count(*) FROM out";
    check(&query("COPY t TO 'data/out/' STORED AS PARQUET OPTIONS (append true)"), &query(reader));
    check(
        &query("COPY t TO 'data/out/' STORED AS PARQUET PARTITIONED BY (k) OPTIONS (overwrite true)"),
        &query(reader),
    );
}

/// The first sink fits on the disk.
#[test]
fn a_statement_set() {
    let job = "EXECUTE STATEMENT SET BEGIN
               COPY (SELECT count(*) AS n FROM t) TO 'data/out_count.csv'; COPY t TO 'data/out.parquet'; END";
    check(&query(job), &query("SELECT n, (SELECT count(*) FROM out) FROM out_count"));
}
