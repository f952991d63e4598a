use std::fs;

use vaterite_datafusion::AnalyzeOptions;
use vaterite_tests::Fixture;

use super::Folder;

fn written(files: &[(&str, &str)]) -> Folder {
    let (folder, db) = (Folder::of(&[("t/_SUCCESS", b"")]), Fixture::new(""));
    for (name, query) in files {
        db.write_parquet(&folder.path("plain.parquet"), query);
        fs::rename(folder.path("plain.parquet"), folder.path(&format!("t/{name}"))).unwrap();
    }
    folder
}

#[track_caller]
fn analyzed_rows(db: &Fixture) -> Option<u64> {
    db.wait(db.environment.analyze(&AnalyzeOptions::default())).unwrap().tables().next().unwrap().rows
}

#[test]
fn folders_become_columns_and_prune_files() {
    let folder = written(&[
        ("year=2023/at=10%3A00/p.parquet", "SELECT 1 AS a"),
        ("year=2024/at=New%20York/p.parquet", "SELECT 2 AS a"),
        ("year=2024/at=01/p.parquet", "SELECT 3 AS a"),
        ("year=__HIVE_DEFAULT_PARTITION__/at=a+b/p.parquet", "SELECT 4 AS a"),
        ("year=2024/at=01/.unfinished.parquet", "SELECT 5 AS a"),
        ("_temporary/year=2024/at=01/p.parquet", "SELECT 6 AS a"),
    ]);
    let db = folder.open();
    db.check(
        "SELECT a, year + 1, at FROM t ORDER BY a",
        &["1 2024 10:00", "2 2025 New York", "3 2025 01", "4 NULL a+b"],
    );
    db.check("SELECT a FROM t WHERE year = 2023 AND at = '10:00'", &["1"]);
    db.check("SELECT a FROM t WHERE year IS NULL", &["4"]);
    assert_eq!((db.table("t").statistics.rows, analyzed_rows(&db)), (Some(4.0), Some(4)));
    let plan = vaterite_tests::show(db.prepare("SELECT a FROM t WHERE year = 2023").physical_plan());
    assert!(plan.contains("year=2023/") && !plan.contains("year=2024/"), "{plan}");
}

#[test]
fn a_value_with_a_space_is_found_however_it_is_escaped() {
    let folder =
        written(&[("at=São Paulo/p.parquet", "SELECT 1 AS a"), ("at=S%C3%A3o%20Paulo/p.parquet", "SELECT 2 AS a")]);
    folder.open().check("SELECT sum(a) FROM t WHERE at = 'São Paulo'", &["3"]);
}

#[test]
fn a_key_that_the_files_hold_too_is_one_column() {
    for (name, row) in [("month=01/p.parquet", "7 1"), ("month=01/day=2/p.parquet", "7 1 2")] {
        written(&[(name, "SELECT 7 AS a, 1 AS month")]).open().check("SELECT * FROM t WHERE month = 1", &[row]);
    }
}

#[test]
fn no_rows_no_statistics_and_nested_columns() {
    let columns =
        "SELECT arrow_cast('x', 'Dictionary(Int32, Utf8)') AS d, [value, 2] AS l, {'k': value} AS s FROM range(3)";
    for (query, rows) in [(columns.to_owned(), 3), (format!("{columns} WHERE value > 9"), 0)] {
        let folder = Folder::of(&[]);
        let options = "OPTIONS ('format.statistics_enabled' 'none')";
        Fixture::new("").execute(&format!("COPY ({query}) TO '{}' {options}", folder.path("t.parquet").display()));
        let db = folder.open();
        assert_eq!((db.table("t").statistics.rows, analyzed_rows(&db)), (Some(rows as f64), Some(rows)));
        db.check("SELECT d, l, s['k'] FROM t WHERE d = 'x' AND l[1] = 1", &["x [1, 2] 1"][..rows.min(1) as usize]);
    }
}

#[test]
fn files_may_differ_in_the_width_of_a_type() {
    for (narrow, wide, sum) in [
        ("4::INT", "5000000000::BIGINT", "5000000004"),
        ("4.5::REAL", "5000000000::DOUBLE", "5000000004.5"),
        ("4.5::DECIMAL(2, 1)", "5000000000::DECIMAL(14, 2)", "5000000004.50"),
    ] {
        let folder =
            written(&[("a.parquet", &format!("SELECT {narrow} AS n")), ("b.parquet", &format!("SELECT {wide} AS n"))]);
        let db = folder.open();
        db.check("SELECT sum(n), min(n) < 5 FROM t", &[&format!("{sum} true")]);
        db.check("SELECT count(*) FROM t WHERE n < 5", &["1"]);
        db.execute(&format!("CREATE EXTERNAL TABLE e STORED AS PARQUET LOCATION '{}/'", folder.path("t").display()));
        db.check("SELECT sum(n) FROM e", &[sum]);
    }
    let folder = written(&[("a.parquet", "SELECT 1 AS n"), ("b.parquet", "SELECT 'x' AS n")]);
    assert!(folder.open().error("SELECT * FROM t").to_string().contains("b.parquet: column `n` is Utf8"));
}

#[test]
fn a_broken_file_fails_only_the_queries_that_read_its_partition() {
    let folder = written(&[("y=1/a.parquet", "SELECT 7 AS a")]);
    fs::write(folder.path("t/y=2/b.parquet"), "PAR1 still being written").unwrap();
    let db = folder.open();
    let location = format!("STORED AS PARQUET PARTITIONED BY (y) LOCATION '{}/'", folder.path("t").display());
    db.execute(&format!("CREATE EXTERNAL TABLE f {location}"));
    fs::remove_file(folder.path("t/_SUCCESS")).unwrap();
    db.execute(&format!("CREATE EXTERNAL TABLE e (a BIGINT, y INT) {location}"));
    for table in ["t", "e", "f"] {
        db.check(&format!("SELECT a FROM {table} WHERE y = 1"), &["7"]);
        db.error(&format!("SELECT count(*) FROM {table}"));
    }
}
