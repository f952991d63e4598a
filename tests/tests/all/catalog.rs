//! Where tables come from, and what is known of them.

use std::fs;
use std::sync::Arc;

use datafusion::catalog::MemTable;
use datafusion::common::{Constraint, Constraints};
use tempfile::TempDir;
use vaterite_algebra::{DataType, Value};
use vaterite_tests::{Fixture, PETS};

#[test]
fn footers_give_rows_widths_nulls_and_extremes() {
    let (db, folder) = (Fixture::new(""), TempDir::new().unwrap());
    fs::create_dir_all(folder.path().join("t/more")).unwrap();
    for (file, range) in [("t/a.parquet", "0, 300"), ("t/more/b [1].parquet", "300, 400")] {
        let rows = format!("SELECT CASE WHEN value % 4 > 0 THEN value END AS n, 'ten bytes.' AS s FROM range({range})");
        db.write_parquet(&folder.path().join(file), &rows);
    }
    db.environment.register_folder(folder.path()).unwrap();
    let statistics = &db.table("t").statistics;
    let [n, s] = &statistics.columns[..] else { panic!("there are two columns") };
    assert_eq!((statistics.rows, n.null_fraction), (Some(400.0), Some(0.25)));
    assert_eq!((n.average_width, s.average_width), (Some(8.0), Some(10.0)));
    assert_eq!((&n.min, &n.max), (&Some(Value::Integer(1)), &Some(Value::Integer(399))));
    db.check("SELECT count(n) FROM t", &["300"]);
}

#[test]
fn files_are_not_read_before_they_are_used() {
    let (db, folder) = (Fixture::new(""), TempDir::new().unwrap());
    fs::write(folder.path().join("broken.parquet"), "not Parquet").unwrap();
    fs::write(folder.path().join("Notes.csv"), "id,text\n1,\"two\nlines\"\n").unwrap();
    fs::write(folder.path().join("README.md"), "no table").unwrap();
    db.environment.register_folder(folder.path()).unwrap();
    db.check("SELECT id + 1, text FROM Notes", &["2 two\nlines"]);
}

#[test]
fn a_schema_describes_the_files_of_its_tables() {
    let (db, folder) = (Fixture::new(""), TempDir::new().unwrap());
    fs::write(folder.path().join("bare.csv"), "1,007\n").unwrap();
    fs::write(folder.path().join("headed.csv"), "id,code\n2,008\n").unwrap();
    db.write_parquet(&folder.path().join("typed.parquet"), "SELECT 'x' AS code, 3 AS id");
    db.environment.register_folder(folder.path()).unwrap();
    for (name, row) in [("bare", "1 007"), ("headed", "2 008"), ("typed", "3 x")] {
        db.wait(db.environment.declare_script(&format!("CREATE TABLE {name} (id INT PRIMARY KEY, code TEXT)")))
            .unwrap();
        db.check(&format!("SELECT id, code FROM {name}"), &[row]);
        assert_eq!(db.explain(&format!("SELECT id FROM {name}")).plan.unique_keys.concat(), ["id"]);
    }
    assert_eq!(db.table("typed").columns[1].data_type, DataType::Int64);
}

#[test]
fn a_declared_table_is_of_unknown_size_and_a_created_one_is_counted() {
    let db = Fixture::new("CREATE TABLE made (a INT)");
    db.wait(db.environment.declare_script("CREATE TABLE declared (a INT)")).unwrap();
    assert_eq!((db.table("declared").statistics.rows, db.table("made").statistics.rows), (None, Some(0.0)));
    db.execute("CREATE VIEW v AS SELECT * FROM declared; INSERT INTO declared VALUES (1), (2)");
    assert_eq!(db.explain("SELECT * FROM v").plan.rows, Some(2.0));
}

#[test]
fn the_constraints_of_a_provider_are_keys_that_the_binder_does_not_see() {
    let db = Fixture::new("");
    let rows = db.execute("VALUES (1, CAST(NULL AS INT)), (2, NULL)").remove(0);
    let keys = Constraints::new_unverified(vec![Constraint::PrimaryKey(vec![0]), Constraint::Unique(vec![1])]);
    let provider = MemTable::try_new(rows.schema, vec![rows.batches]).unwrap().with_constraints(keys);
    db.environment.register_provider("t", Arc::new(provider)).unwrap();
    assert_eq!(db.explain("SELECT DISTINCT column1 FROM t").plan.op, "Scan");
    db.execute("INSERT INTO t VALUES (3, NULL)");
    db.check("SELECT DISTINCT column2 FROM t", &["NULL"]);
    assert_eq!(db.table("t").statistics.rows, Some(3.0));
}

#[test]
fn what_copy_writes_an_external_table_reads() {
    let (db, folder) = (Fixture::new(PETS), TempDir::new().unwrap());
    let path = folder.path().join("out.parquet").display().to_string();
    db.execute(&format!(
        "COPY (SELECT name, pet FROM owners JOIN pets ON id = owner) TO '{path}';
         CREATE EXTERNAL TABLE out STORED AS PARQUET LOCATION '{path}'"
    ));
    assert_eq!(db.explain("SELECT * FROM out").plan.rows, Some(3.0));
    db.check("SELECT name, pet FROM out", &["Ann cat", "Ann dog", "Bo eel"]);
}
