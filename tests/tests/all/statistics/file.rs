use std::fs;

use vaterite_datafusion::{AnalyzeOptions, Error, Options, Statistics, TableEnvironment};
use vaterite_tests::{Fixture, PETS};

use super::{analyze, analyzed, sampling};

fn bytes_of(statistics: &Statistics) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    statistics.write(folder.path().join("stats")).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "no temporary file is left");
    fs::read(folder.path().join("stats")).unwrap()
}

#[test]
fn every_cut_and_every_flipped_byte_is_refused_by_name() {
    let whole = bytes_of(&analyze(&Fixture::new("CREATE TABLE t AS VALUES (1), (2)"), &sampling(10)));
    let file = tempfile::NamedTempFile::new().unwrap();
    let refusal = |bytes: &[u8]| {
        fs::write(file.path(), bytes).unwrap();
        match Statistics::read(file.path()) {
            Err(Error::File { path, cause }) if path == file.path() => cause,
            other => panic!("{other:?}"),
        }
    };
    for at in 0..whole.len() {
        assert_eq!(refusal(&whole[..at]), "the statistics file is cut short");
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        refusal(&flipped);
    }
    assert!(refusal(&[&whole[..], b"\n"].concat()).contains("is corrupt"));
    assert!(refusal(&[&whole[..12], &[3, 0, 0, 0]].concat()).contains("format version 3, which is newer"));
    assert!(refusal(b"a,b\n1,2\n").contains("not a statistics file"));
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    let (folder, statistics) = (tempfile::tempdir().unwrap(), analyze(&Fixture::new(PETS), &sampling(10)));
    for target in [folder.path().to_owned(), folder.path().join("missing/stats")] {
        assert!(matches!(statistics.write(&target), Err(Error::Write { path, .. }) if path == target));
    }
}

#[test]
fn the_file_depends_on_the_seed_and_not_on_the_threads() {
    let (folder, fixture) = (tempfile::tempdir().unwrap(), Fixture::new(""));
    for part in 0..5 {
        fs::create_dir_all(folder.path().join("t")).unwrap();
        let rows = format!("SELECT value, value % 400 AS b FROM range({}, {})", part * 1000, part * 1000 + 1000);
        fixture.write_parquet(&folder.path().join(format!("t/{part}.parquet")), &rows);
    }
    fixture.write_parquet(&folder.path().join("u.parquet"), "SELECT value / 2 AS value FROM range(9000)");
    let bytes = |threads, options: AnalyzeOptions| {
        let session = datafusion::prelude::SessionConfig::new().with_target_partitions(threads);
        let environment = TableEnvironment::new(Options::default().with_session(session));
        environment.register_folder(folder.path()).unwrap();
        // As a task, which also shows that the future can move between threads.
        let task = async move { environment.analyze(&options).await };
        bytes_of(&fixture.wait(async { tokio::spawn(task).await }).unwrap().unwrap())
    };
    let first = bytes(1, sampling(200));
    assert!(first == bytes(8, sampling(200)) && first != bytes(1, sampling(200).with_seed(1)));
}

#[test]
fn a_table_without_data_is_planned_but_not_run() {
    let fixture = analyzed(PETS, 10);
    assert_eq!(fixture.explain("SELECT * FROM pets").plan.rows, Some(5.0));
    for sql in [
        "SELECT count(*) FROM pets",
        "SELECT age, count(*) FROM pets GROUP BY age",
        "INSERT INTO pets VALUES ('ox', 1, 1)",
    ] {
        assert!(matches!(fixture.error(sql), Error::NoData(table) if table == "pets"), "{sql}");
    }
}
