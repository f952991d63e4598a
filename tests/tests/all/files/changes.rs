//! Tables follow their files.

use std::fs;

use vaterite_datafusion::{AnalyzeOptions, Options};
use vaterite_tests::{Fixture, rows};

use super::{Folder, result};

#[test]
fn a_table_over_a_folder_sees_what_a_copy_has_written() {
    for format in ["parquet", "csv"] {
        let folder = Folder::of(&[]);
        let db = folder.open();
        let path = folder.path("t").display().to_string();
        let copy = |count: u32, option: &str| {
            let query = format!("SELECT value AS a FROM generate_series(1, {count})");
            format!("COPY ({query}) TO '{path}' STORED AS {format} {option}")
        };
        db.execute(&copy(3, ""));
        db.execute(&format!(
            "CREATE EXTERNAL TABLE e STORED AS {format} LOCATION '{path}/'; CREATE VIEW v AS SELECT * FROM t"
        ));
        let built = db.wait(db.environment.sql("SELECT count(*), max(a) FROM t")).unwrap();
        let check = |expected: &str| {
            for table in ["t", "e", "v"] {
                db.check(&format!("SELECT count(*), max(a) FROM {table}"), &[expected]);
            }
            assert_eq!(rows(&db.wait(built.collect()).unwrap()), [expected]);
        };
        check("3 3");
        assert!(db.error(&copy(5, "")).to_string().contains("OPTIONS (overwrite true)"));
        check("3 3");
        db.execute(&copy(5, "OPTIONS (append true)"));
        check("8 5");
        fs::write(folder.path("t/_notes.txt"), "kept").unwrap();
        db.execute(&copy(4, "OPTIONS (overwrite true)"));
        check("4 4");
        assert_eq!(fs::read_dir(&path).unwrap().count(), 2);
    }
}

#[test]
fn a_recorded_key_is_no_fact_once_its_file_has_changed() {
    let folder = Folder::of(&[("t.csv", b"a\n1\n2\n")]);
    let db = folder.open();
    db.execute("ALTER TABLE t ADD PRIMARY KEY (a)");
    let statistics = db.wait(db.environment.analyze(&AnalyzeOptions::default())).unwrap();
    let db = folder.open();
    db.wait(db.environment.load_statistics(&statistics)).unwrap();
    assert_eq!(db.explain("SELECT a FROM t").plan.unique_keys, [["a"]]);
    fs::write(folder.path("t.csv"), "a\n1\n1\n\"\"\n").unwrap();
    db.check("SELECT DISTINCT a FROM t", &["1", "NULL"]);
}

#[test]
fn a_view_says_so_if_its_table_has_other_columns_now() {
    let folder = Folder::of(&[("t.csv", b"a\n1\n")]);
    let db = folder.open();
    db.execute("CREATE VIEW v AS SELECT a FROM t");
    fs::write(folder.path("t.csv"), "b,a\nx,2\n").unwrap();
    assert!(db.error("SELECT * FROM v").to_string().contains("the columns of `t` have changed"));
    assert_eq!(result(&db, "CREATE OR REPLACE VIEW v AS SELECT a FROM t; SELECT * FROM v"), ["2"]);
}

#[test]
fn the_information_schema_knows_files_that_no_query_has_read() {
    let folder = Folder::of(&[("t.csv", b"a,b\n1,x\n"), ("u.csv", b"c\n2.5\n"), ("broken.parquet", b"PAR1")]);
    let tables = result(&folder.open(), "SHOW TABLES");
    assert_eq!(tables.iter().filter(|row| row.ends_with("BASE TABLE")).count(), 3);
    assert_eq!(result(&folder.open(), "SHOW COLUMNS FROM \"U\""), ["datafusion public u c Float64 YES"]);
    let all = "SELECT table_name, column_name FROM information_schema.columns ORDER BY 1, 2";
    assert_eq!(result(&folder.open(), all), ["t a", "t b", "u c"]);
}

#[test]
fn a_path_is_a_table_if_the_options_allow_it() {
    let folder = Folder::of(&[("t.csv", b"a;b\n1;2,5\n"), ("u.json", b"{\"c\": 3}\n")]);
    let query =
        format!("SELECT t.b, c FROM '{}' t, '{}'", folder.path("t.csv").display(), folder.path("u.json").display());
    assert!(Fixture::new("").error(&query).to_string().contains("not found"));
    Fixture::with_options(Options::default().with_paths_as_tables(), "").check(&query, &["2.5 3"]);
}

#[test]
fn an_external_table_follows_what_others_write() {
    let folder = Folder::of(&[("t/a.csv", b"a\n1\n")]);
    let db = Fixture::new(&format!("CREATE EXTERNAL TABLE e STORED AS CSV LOCATION '{}/'", folder.path("t").display()));
    db.check("SELECT * FROM e", &["1"]);
    fs::write(folder.path("t/b.csv"), "a\n2.5\n").unwrap();
    db.check("SELECT * FROM e", &["1.0", "2.5"]);
}
