//! `analyze`: what it measures and finds, the samples it keeps, and its file.

mod columns;
mod constraints;
mod estimates;
mod file;
mod overrides;
mod samples;
mod skew;
mod stale;
mod unanalyzed;

use std::num::NonZeroU32;

use vaterite_datafusion::{AnalyzeOptions, Statistics};
use vaterite_tests::Fixture;

/// No key is declared. A loan is named by its book and serial number, and one in ten is renewed.
const LIBRARY: &str = "
    CREATE TABLE towns AS SELECT 'T' || value AS code FROM range(7);
    CREATE TABLE readers AS SELECT value AS id, 'T' || (value % 7) AS town FROM range(2000);
    CREATE TABLE books AS SELECT value AS id, value % 300 AS pages FROM range(3000);
    CREATE TABLE loans AS SELECT value % 3000 AS book_id, value / 3000 AS serial,
        CAST(CASE WHEN value % 50 > 0 THEN value * 7 % 2000 END AS INT) AS reader_id FROM range(9000);
    CREATE TABLE renewals AS SELECT serial, book_id FROM loans WHERE book_id % 10 = 3;";

fn sampling(rows: u32) -> AnalyzeOptions {
    AnalyzeOptions::default().with_sample_rows(NonZeroU32::new(rows).unwrap())
}

#[track_caller]
fn analyze(fixture: &Fixture, options: &AnalyzeOptions) -> Statistics {
    fixture.wait(fixture.environment.analyze(options)).unwrap()
}

/// An environment that has nothing but `statistics`, after they went through a file.
#[track_caller]
fn loaded(statistics: &Statistics) -> Fixture {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stats");
    statistics.write(&path).unwrap();
    let fixture = Fixture::new("");
    assert_eq!(fixture.wait(fixture.environment.load_statistics(&Statistics::read(path).unwrap())).unwrap(), []);
    fixture
}

#[track_caller]
fn analyzed(setup: &str, sample_rows: u32) -> Fixture {
    loaded(&analyze(&Fixture::new(setup), &sampling(sample_rows)))
}
