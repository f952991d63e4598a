use std::fs;
use std::path::Path;

use vaterite_datafusion::{Change, Statistics};
use vaterite_tests::Fixture;

use super::{analyze, sampling};

fn over(folder: &Path) -> Fixture {
    let fixture = Fixture::new("");
    fixture.environment.register_folder(folder).unwrap();
    fixture
}

fn statistics(folder: &Path, rows: &str, schema: &str) -> Statistics {
    fs::write(folder.join("t.csv"), rows).unwrap();
    let fixture = over(folder);
    fixture.wait(fixture.environment.declare_script(schema)).unwrap();
    analyze(&fixture, &sampling(10))
}

fn load(folder: &Path, statistics: &Statistics) -> (Fixture, Vec<Change>) {
    let fixture = over(folder);
    let stale = fixture.wait(fixture.environment.load_statistics(statistics)).unwrap();
    (fixture, stale.iter().map(|table| table.change).collect())
}

#[test]
fn changed_files_are_reported() {
    let folder = tempfile::tempdir().unwrap();
    let statistics = statistics(folder.path(), "a\n1\n", "");
    assert_eq!(load(folder.path(), &statistics).1, []);
    let file = fs::File::options().write(true).open(folder.path().join("t.csv")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(load(folder.path(), &statistics).1, [Change::Files]);
}

#[test]
fn statistics_and_keys_follow_their_columns_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let schema = "ALTER TABLE t ADD PRIMARY KEY (a, b), ADD UNIQUE (c)";
    let statistics = statistics(folder.path(), "a,b,c\n1,1,30\n1,2,40\n", schema);
    fs::write(folder.path().join("t.csv"), "c,b,a\n30,now text,1\n").unwrap();
    let (fixture, changes) = load(folder.path(), &statistics);
    let table = fixture.table("t");
    assert_eq!(changes, [Change::Columns]);
    let greatest: Vec<_> = table.statistics.columns.iter().map(|column| column.max.clone()).collect();
    assert_eq!(greatest, [Some(40.into()), None, Some(1.into())]);
    assert_eq!(table.keys.iter().map(|key| &key.columns[..]).collect::<Vec<_>>(), [[0]], "half a key is no key");
    let sample = table.statistics.sample.as_ref().unwrap();
    assert_eq!(
        [0, 1, 2].map(|column| sample.codes(column).map(|codes| codes[0] == codes[1])),
        [Some(false), None, Some(true)]
    );
}

#[test]
fn unchanged_csv_keeps_the_columns_that_were_declared() {
    let folder = tempfile::tempdir().unwrap();
    let statistics = statistics(folder.path(), "1,007\n2,008\n", "CREATE TABLE t (a INT, b TEXT)");
    let (fixture, changes) = load(folder.path(), &statistics);
    assert_eq!(changes, []);
    fixture.check("SELECT b FROM t", &["007", "008"]);
}
