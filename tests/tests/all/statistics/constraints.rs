use vaterite_algebra::Enforcement;
use vaterite_datafusion::{Error, Statistics};
use vaterite_tests::Fixture;

use super::{loaded, sampling};

/// Each fault is in one row of a thousand, which a sample of ten is unlikely to hold.
fn analyze_with(schema: &str) -> Result<Statistics, Error> {
    let (folder, fixture) = (tempfile::tempdir().unwrap(), Fixture::new(""));
    let columns = "value AS id, CASE WHEN value = 999 THEN 7 ELSE value END AS twice, nullif(value, 500) AS holed,
        CAST(value + 1 AS INT) AS next, CAST(value AS DECIMAL(9, 2)) AS exact";
    fixture.write_parquet(&folder.path().join("t.parquet"), &format!("SELECT {columns} FROM range(1000)"));
    fixture.environment.register_folder(folder.path()).unwrap();
    fixture.wait(fixture.environment.declare_script(schema)).unwrap();
    fixture.wait(fixture.environment.analyze(&sampling(10)))
}

#[test]
fn a_violated_constraint_names_the_table_and_a_value() {
    for (constraint, message) in [
        ("PRIMARY KEY (twice)", "PRIMARY KEY (twice) of table `t` is violated: duplicate value (7)"),
        ("PRIMARY KEY (holed)", "NOT NULL (holed) of table `t` is violated: `holed` holds NULL"),
        ("FOREIGN KEY (next) REFERENCES t (id)", "FOREIGN KEY (next) of table `t` is violated: (1000) is not in `t`"),
    ] {
        assert_eq!(analyze_with(&format!("ALTER TABLE t ADD {constraint}")).unwrap_err().to_string(), message);
        let table = loaded(&analyze_with(&format!("ALTER TABLE t ADD {constraint} NOT ENFORCED")).unwrap()).table("t");
        let stated =
            table.keys.iter().map(|it| it.enforcement).chain(table.foreign_keys.iter().map(|it| it.enforcement));
        assert_eq!(stated.collect::<Vec<_>>(), [Enforcement::NotEnforced]);
    }
}

#[test]
fn constraints_that_hold_are_facts_again_when_loaded() {
    let schema = "ALTER TABLE t ADD PRIMARY KEY (twice, id), ADD UNIQUE (holed),
        ADD FOREIGN KEY (holed) REFERENCES t (id), ADD FOREIGN KEY (exact) REFERENCES t (id)";
    let table = loaded(&analyze_with(schema).unwrap()).table("t");
    assert!(table.keys.iter().all(|key| key.enforcement == Enforcement::Enforced));
    assert_eq!((&table.keys[0].columns[..], table.keys.len(), table.foreign_keys.len()), (&[1, 0][..], 2, 2));
}

#[test]
fn a_schema_takes_precedence_over_the_file() {
    let statistics = analyze_with("ALTER TABLE t ADD PRIMARY KEY (id), ADD UNIQUE (next)").unwrap();
    let fixture = Fixture::new("");
    fixture.environment.register_analyzed_tables(&statistics).unwrap();
    fixture
        .wait(fixture.environment.declare_script("CREATE TABLE t (id BIGINT, PRIMARY KEY (id) NOT ENFORCED)"))
        .unwrap();
    fixture.wait(fixture.environment.load_statistics(&statistics)).unwrap();
    let table = fixture.table("t");
    let keys: Vec<_> = table.keys.iter().map(|key| (key.columns[0], key.enforcement)).collect();
    assert_eq!(keys, [(0, Enforcement::NotEnforced), (3, Enforcement::Enforced)]);
    assert_eq!(table.statistics.rows, Some(1000.0));
}
