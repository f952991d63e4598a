//! The size of CSV tables that were not analyzed.

use std::fs;

use tempfile::TempDir;
use vaterite_tests::Fixture;

const LINE: &str = "abcdefghi,jklmnopqr\n";

/// The estimated rows and bytes of a table of these files, after `schema`.
fn size(schema: &str, files: &[String]) -> (Option<f64>, Option<f64>) {
    let (db, folder) = (Fixture::new(""), TempDir::new().unwrap());
    for (number, text) in files.iter().enumerate() {
        fs::write(folder.path().join(format!("{number}.csv")), text).unwrap();
    }
    db.environment.register_file("t", folder.path()).unwrap();
    db.wait(db.environment.declare_script(schema)).unwrap();
    let plan = db.explain("SELECT * FROM t").plan;
    (db.table("t").statistics.rows, plan.bytes)
}

#[test]
fn rows_are_the_size_over_the_width_of_a_line() {
    assert_eq!(size("CREATE TABLE t (a TEXT, b TEXT)", &[LINE.repeat(5000)]), (Some(5000.0), Some(100_000.0)));
}

#[test]
fn headers_are_neither_counted_nor_sampled() {
    let file = |lines| format!("{},b\n{}", "a".repeat(500), LINE.repeat(lines));
    assert_eq!(size("", &[file(5000)]).0, Some(5000.0));
    assert_eq!(size("", &[file(1000), file(0), file(3), file(3997)]).0, Some(5000.0));
    assert_eq!(size("", &[file(1)]).0, Some(1.0));
    assert_eq!(size("", &[file(0)]).0, Some(0.0));
}

#[test]
fn every_line_ending_counts() {
    for ending in ["\r\n", "\r", "\n\n"] {
        assert_eq!(size("", &[format!("a,b\n{}", LINE.repeat(700)).replace('\n', ending)]).0, Some(700.0));
    }
}

#[test]
fn samples_are_spread_over_the_file() {
    // Five lines of each half are sampled, so the width is 30.
    let text = format!("a,b\n{}{}", LINE.repeat(3000), format!("{}{LINE}", "x".repeat(20)).repeat(1500));
    assert_eq!(size("", &[text]).0, Some(4000.0));
}

#[test]
fn a_line_is_sampled_up_to_two_mebibytes() {
    let file = |bytes| format!("{}\n", "x".repeat(bytes));
    assert_eq!(size("CREATE TABLE t (a TEXT)", &[file(1 << 20)]).0, Some(1.0));
    assert_eq!(size("CREATE TABLE t (a TEXT)", &[file(3 << 20)]).0, None);
}

#[test]
fn external_tables_are_sampled_or_counted() {
    let (db, folder) = (Fixture::new(""), TempDir::new().unwrap());
    for (name, file, options, rows) in [
        ("plain", "t.csv", "'format.has_header' 'false'", Some(5000.0)),
        ("packed", "t.csv.gz", "'format.compression' 'gzip', 'format.has_header' 'false'", Some(5000.0)),
    ] {
        let path = folder.path().join(file);
        fs::write(&path, LINE.repeat(5000)).unwrap();
        let location = path.display();
        db.execute(&format!(
            "CREATE EXTERNAL TABLE {name} (a TEXT, b TEXT) STORED AS CSV LOCATION '{location}' OPTIONS ({options})"
        ));
        assert_eq!(db.table(name).statistics.rows, rows);
    }
}
