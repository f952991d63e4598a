use std::collections::HashSet;
use std::sync::Arc;

use vaterite_algebra::{Filter, NO_ROW, Plan, Sample, SampledColumn};
use vaterite_tests::{Fixture, PETS};

use super::{LIBRARY, analyzed};

fn sample(fixture: &Fixture, table: &str) -> Arc<dyn Sample> {
    fixture.table(table).statistics.sample.clone().unwrap()
}

/// The tuples, which are `rows` of `table` or else all its stored rows, for which `condition` holds.
#[track_caller]
fn select(fixture: &Fixture, table: &str, condition: &str, rows: Option<&[u32]>) -> Option<Vec<u32>> {
    let (plan, sample) = (Plan::new(), sample(fixture, table));
    let mut node = plan.node(fixture.import(&plan, &format!("SELECT * FROM {table} WHERE {condition}")));
    while node.operator::<Filter>().is_none() {
        node = plan.node(node.inputs()[0]);
    }
    let columns =
        node.columns().iter().enumerate().map(|(position, &id)| SampledColumn::new(id, &*sample, position, rows));
    let (predicate, count) = (node.operator::<Filter>()?.predicate, rows.map_or(sample.stored_rows(), <[u32]>::len));
    Some(sample.select(&plan, predicate, &columns.collect::<Vec<_>>(), count)?.iter().collect())
}

fn dangling(partners: &[u32]) -> usize {
    partners.iter().filter(|&&row| row == NO_ROW).count()
}

#[test]
fn the_sample_is_uniform_and_without_replacement() {
    // Nearly all rows are alike, which must not make them stand or fall together.
    let fixture = analyzed(
        "CREATE TABLE t AS SELECT value FROM range(50000); CREATE TABLE u AS SELECT value < 5000 AS low FROM t",
        2000,
    );
    let rows = sample(&fixture, "t");
    assert_eq!((rows.uniform_rows(), rows.stored_rows()), (2000, 2000));
    assert_eq!(rows.codes(0).unwrap().iter().collect::<HashSet<_>>().len(), 2000);
    for (table, tenth) in [("t", "value < 5000"), ("t", "value >= 45000"), ("t", "value % 10 = 0"), ("u", "low")] {
        let count = select(&fixture, table, tenth, None).unwrap().len();
        assert!((150..250).contains(&count), "{tenth}: {count}");
    }
}

#[test]
fn predicates_are_evaluated_as_in_sql() {
    let fixture = analyzed(PETS, 100);
    let count = |condition| select(&fixture, "pets", condition, None).map(|rows| rows.len());
    assert_eq!(count("age > 3"), Some(2));
    assert_eq!(count("NOT age > 3"), Some(2));
    assert_eq!(count("upper(pet) LIKE '%O%' OR coalesce(age, 0) = 0"), Some(3));
    assert_eq!(count("1 = 1"), Some(5));
    assert_eq!([count("age / 0 = 1"), count("random() < 0.5"), count("age IN (SELECT id FROM owners)")], [None; 3]);
}

#[test]
fn a_missing_row_reads_as_null() {
    let fixture = analyzed(PETS, 100);
    assert_eq!(select(&fixture, "pets", "pet IS NULL", Some(&[0, NO_ROW, 0, 4])), Some(vec![1]));
    assert_eq!(select(&fixture, "pets", "pet IS NULL", Some(&[5])), None);
}

#[test]
fn a_parent_that_is_stored_whole_answers_for_any_unique_columns() {
    let fixture = analyzed(PETS, 100);
    let (pets, owners) = (sample(&fixture, "pets"), sample(&fixture, "owners"));
    assert_eq!(dangling(&pets.partners(&[1], &*owners, &[0]).unwrap()), 2);
    assert_eq!(dangling(&pets.partners(&[2], &*owners, &[0]).unwrap()), 3);
    assert_eq!(pets.partners(&[0], &*owners, &[2]), None, "towns repeat");
    assert_eq!(pets.partners(&[0], &*owners, &[0]), None, "text is no integer");
    assert_eq!(pets.partners(&[7], &*owners, &[0]), None);
}

#[test]
fn found_foreign_keys_are_followed_transitively() {
    let fixture = analyzed(LIBRARY, 100);
    let [renewals, loans, readers, books] = ["renewals", "loans", "readers", "books"].map(|it| sample(&fixture, it));
    let renewed = renewals.partners(&[0, 1], &*loans, &[1, 0]).unwrap();
    assert_eq!(renewals.partners(&[1, 0], &*loans, &[0, 1]).as_ref(), Some(&renewed));
    assert_eq!(select(&fixture, "loans", "book_id % 10 = 3", Some(&renewed)).unwrap().len(), 100);
    assert!(loans.uniform_rows() == 100 && (101..=200).contains(&loans.stored_rows()));

    // This reference is narrower than the key it refers to, and has NULLs.
    let nulls = select(&fixture, "loans", "reader_id IS NULL", None).unwrap().len();
    assert_eq!(dangling(&loans.partners(&[2], &*readers, &[0]).unwrap()), nulls);
    assert_eq!(dangling(&loans.partners(&[0], &*books, &[0]).unwrap()), 0);
    assert_eq!(books.partners(&[0], &*readers, &[0]), None, "nothing suggests this link");
}

#[test]
fn a_cycle_of_references_is_broken() {
    let setup = "CREATE TABLE a AS SELECT value AS id, value / 2 AS other FROM range(1000); CREATE TABLE b AS SELECT * FROM a;
        ALTER TABLE a ADD FOREIGN KEY (other) REFERENCES b (id); ALTER TABLE b ADD FOREIGN KEY (other) REFERENCES a (id);
        ALTER TABLE a ADD FOREIGN KEY (other) REFERENCES a (id)";
    let fixture = analyzed(setup, 20);
    let (a, b) = (sample(&fixture, "a"), sample(&fixture, "b"));
    assert_eq!(dangling(&a.partners(&[1], &*b, &[0]).unwrap()), 0);
    assert_eq!([b.partners(&[1], &*a, &[0]), a.partners(&[1], &*a, &[0])], [None, None]);
}

#[test]
fn a_link_beyond_the_budget_is_dropped_whole() {
    let setup = "CREATE TABLE files AS SELECT value AS id, repeat('x', 1500) AS body FROM range(2000);
        CREATE TABLE copies AS SELECT value AS source, 1999 - value AS target FROM range(2000);
        ALTER TABLE copies ADD FOREIGN KEY (source) REFERENCES files (id), ADD FOREIGN KEY (target) REFERENCES files (id)";
    let fixture = analyzed(setup, 50);
    let (copies, files) = (sample(&fixture, "copies"), sample(&fixture, "files"));
    assert_eq!(dangling(&copies.partners(&[0], &*files, &[0]).unwrap()), 0);
    assert_eq!(copies.partners(&[1], &*files, &[0]), None);
}
