//! Enforced constraints are facts, so nothing may break them.

use vaterite_datafusion::Error;
use vaterite_tests::Fixture;

const SHOP: &str = "
    CREATE TABLE items (id INT PRIMARY KEY, code TEXT UNIQUE, price INT NOT NULL DEFAULT 7);
    CREATE TABLE sales (item BIGINT REFERENCES items, day INT, UNIQUE (item, day));
    INSERT INTO items VALUES (1, 'a', 10), (2, NULL, 20);
    INSERT INTO sales VALUES (1, 1);";

#[test]
fn a_violation_names_a_value_and_changes_nothing() {
    let db = Fixture::new(SHOP);
    for (insert, message) in [
        ("items VALUES (3, 'c', 1), (1, 'd', 1)", "PRIMARY KEY (id) of table `items` is violated: duplicate value (1)"),
        ("items VALUES (3, 'c', 1), (3, 'd', 1)", "PRIMARY KEY (id) of table `items` is violated: duplicate value (3)"),
        ("items VALUES (3, 'a', 1)", "UNIQUE (code) of table `items` is violated: duplicate value (a)"),
        ("items VALUES (NULL, 'c', 1)", "NOT NULL (id) of table `items` is violated: `id` would hold NULL"),
        ("items VALUES (3, 'c', NULL)", "NOT NULL (price) of table `items` is violated: `price` would hold NULL"),
        ("sales SELECT * FROM sales", "UNIQUE (item, day) of table `sales` is violated: duplicate value (1, 1)"),
        ("sales VALUES (2, 1), (5, 1)", "FOREIGN KEY (item) of table `sales` is violated: (5) is not in `items`"),
    ] {
        assert_eq!(db.error(&format!("INSERT INTO {insert}")).to_string(), message);
    }
    db.check("SELECT (SELECT count(*) FROM items) AS items, (SELECT count(*) FROM sales)", &["2 1"]);
}

#[test]
fn nulls_repeat_under_unique_and_refer_to_nothing() {
    let db = Fixture::new(SHOP);
    db.execute(
        "INSERT INTO items (id) VALUES (3), (4); INSERT INTO sales VALUES (NULL, 1), (NULL, 1), (1, NULL), (1, NULL)",
    );
    db.check("SELECT id, price FROM items WHERE code IS NULL", &["2 20", "3 7", "4 7"]);
    db.check("SELECT count(*) FROM sales", &["5"]);
}

#[test]
fn a_row_may_refer_to_one_that_arrives_with_it() {
    let db = Fixture::new("CREATE TABLE staff (boss INT REFERENCES staff, id INT PRIMARY KEY)");
    db.execute("INSERT INTO staff VALUES (2, 1), (NULL, 2); INSERT INTO staff VALUES (1, 3)");
    assert!(matches!(db.error("INSERT INTO staff VALUES (9, 4)"), Error::Constraint { .. }));
}

#[test]
fn a_new_constraint_has_to_hold_unless_it_is_not_enforced() {
    let db = Fixture::new("CREATE TABLE t AS VALUES (1, 1), (1, 2)");
    assert!(matches!(
        db.error("ALTER TABLE t ADD UNIQUE (column2), ADD PRIMARY KEY (column1)"),
        Error::Constraint { .. }
    ));
    assert!(db.table("t").keys.is_empty());
    db.execute("ALTER TABLE t ADD PRIMARY KEY (column1) NOT ENFORCED; INSERT INTO t VALUES (1, 3), (NULL, 4)");
    db.check("SELECT DISTINCT column1 FROM t", &["1", "NULL"]);
}

#[test]
fn a_table_that_is_referred_to_stays() {
    let db = Fixture::new(SHOP);
    for statement in ["DROP TABLE items", "CREATE OR REPLACE TABLE items (id INT)"] {
        assert_eq!(db.error(statement).to_string(), "cannot drop `items`: a foreign key of `sales` refers to it");
    }
    assert!(matches!(db.error("DELETE FROM items"), Error::Unsupported(_)));
    db.execute("DROP TABLE sales; DROP TABLE items; DROP TABLE IF EXISTS items");
    assert_eq!(db.error("SELECT * FROM items").to_string(), "table `items` not found");
}
