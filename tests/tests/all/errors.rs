//! Bad input gets a message that names the place and the cause.

use std::fs;

use tempfile::TempDir;
use vaterite_datafusion::{Error, Place, Statement};
use vaterite_tests::{Fixture, PETS};

#[track_caller]
fn check(db: &Fixture, script: &str, (line, column): (u64, u64), words: &str) {
    let error = db.error(script);
    assert!(error.to_string().contains(words), "{error}");
    assert_eq!(error.place(), Some(Place { line, column }), "{error}");
}

#[test]
fn bad_sql() {
    let db = Fixture::new("");
    check(&db, "SELECT 1;\nSELEC 2", (2, 1), "syntax error: Expected: an SQL statement, found: SELEC");
    check(&db, "SELECT 1;\nSELECT 'open", (2, 8), "Unterminated string literal");
    let nested = format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000));
    assert_eq!(
        db.error(&nested).to_string(),
        "the statement is past the limit of 2500 levels of nesting in one expression"
    );
}

#[test]
fn unknown_names() {
    let db = Fixture::new(PETS);
    check(&db, "SELECT *\nFROM ownerz", (2, 6), "table `ownerz` not found; did you mean `owners`?");
    check(&db, "SELECT pet, agee FROM pets", (1, 13), "agee");
    check(&db, "ALTER TABLE pets ADD UNIQUE (pett)", (1, 30), "no column is named `pett`; did you mean `pet`?");
    check(&db, "SELECT uper(pet) FROM pets", (1, 8), "uper");
}

#[test]
fn statements_ahead_of_a_fault_take_effect() {
    let db = Fixture::new("");
    db.error("CREATE TABLE t AS VALUES (';'); -- not here;\n SELECT 'open");
    db.check("SELECT * FROM t", &[";"]);
    let places: Vec<_> =
        Statement::split(";; SELECT 1;\n/* a; b */ SELECT 2; -- end").iter().map(Statement::place).collect();
    assert_eq!(places, [Place { line: 1, column: 4 }, Place { line: 2, column: 12 }]);
}

#[test]
fn missing_files() {
    let (db, folder) = (Fixture::new(""), TempDir::new().unwrap());
    let missing = folder.path().join("missing.parquet");
    for outcome in [db.environment.register_folder(&missing), db.environment.register_file("t", &missing)] {
        assert!(matches!(outcome, Err(Error::File { path, .. }) if path == missing));
    }
}

#[test]
fn corrupt_files() {
    let (db, folder) = (Fixture::new(""), TempDir::new().unwrap());
    let path = |name: &str| folder.path().join(name);
    db.write_parquet(&path("whole.parquet"), "SELECT value FROM range(1000)");
    let mut bytes = fs::read(path("whole.parquet")).unwrap();
    fs::write(path("cut.parquet"), &bytes[..bytes.len() / 2]).unwrap();
    bytes[4..200].fill(0xff);
    fs::write(path("smudged.parquet"), bytes).unwrap();
    fs::write(path("empty.parquet"), "").unwrap();
    fs::write(path("ragged.csv"), "a,b\n1,2\n3\n").unwrap();
    fs::write(path("late.csv"), format!("a\n{}x,y\n", "1\n".repeat(5000))).unwrap();
    db.environment.register_folder(folder.path()).unwrap();
    for name in ["cut.parquet", "smudged.parquet", "empty.parquet", "ragged.csv", "late.csv"] {
        let error = db.error(&format!("SELECT * FROM {}", name.split('.').next().unwrap()));
        assert!(matches!(&error, Error::File { path: named, .. } if *named == path(name)), "{name}: {error:?}");
    }
}

#[test]
fn a_failed_run() {
    let error = Fixture::new(PETS).error("SELECT 1 / (id - 2) FROM owners");
    assert!(error.to_string().contains("Divide by zero"), "{error}");
}
