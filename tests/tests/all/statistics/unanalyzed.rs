//! Plans for tables that were not analyzed, or that have changed since.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use vaterite_metadata::Source;
use vaterite_tests::{Fixture, show};

use super::{analyze, sampling};

/// 20 columns, so that a statement that reads them all is costly.
fn write_sales(fixture: &Fixture, folder: &Path, rows: usize) {
    let more: String = (0..18).map(|column| format!(", {column} AS c{column}")).collect();
    let sql = format!("SELECT value AS id, value % 5000 AS part{more} FROM range({rows})");
    fixture.write_parquet(&folder.join("sales.parquet"), &sql);
}

fn write_parts(fixture: &Fixture, folder: &Path, name: &str) {
    let sql = format!("SELECT value AS part, {name} AS name FROM range(5000)");
    fixture.write_parquet(&folder.join("parts.parquet"), &sql);
}

fn shop(sales: usize) -> (tempfile::TempDir, Fixture) {
    let folder = tempfile::tempdir().unwrap();
    let fixture = Fixture::new("");
    write_sales(&fixture, folder.path(), sales);
    write_parts(&fixture, folder.path(), "'p' || value");
    fixture.environment.register_folder(folder.path()).unwrap();
    (folder, fixture)
}

/// The rows of the lowest filter, and their source.
fn filtered(fixture: &Fixture, sql: &str) -> (f64, Option<Source>) {
    let plan = fixture.explain(sql).plan;
    let filter = plan.walk().map(|(_, node)| node).filter(|node| node.op == "Filter").last().unwrap();
    (filter.rows.unwrap().round(), filter.source)
}

/// Whether the join loads the table `parts`.
fn loads_parts(fixture: &Fixture, sql: &str) -> bool {
    let plan = show(fixture.prepare(sql).physical_plan());
    plan.find("parts.parquet") < plan.find("sales.parquet")
}

#[test]
fn guesses_do_not_multiply_until_the_large_table_is_loaded() {
    let (_folder, fixture) = shop(150_000);
    let tests = "abs(id) >= 0 AND id * 2 > 1 AND sqrt(id) >= 0 AND CAST(id AS VARCHAR) LIKE '%_'";
    let sql = format!("SELECT count(name), sum(id) FROM sales JOIN parts USING (part) WHERE {tests}");
    let (rows, source) = filtered(&fixture, &sql);
    assert!(rows > 150_000.0 / 30.0 && source == Some(Source::Default), "{rows} {source:?}");
    assert!(loads_parts(&fixture, &sql));
}

#[test]
fn only_a_costly_join_samples_its_filters() {
    let (folder, fixture) = shop(150_000);
    let costly = "SELECT * FROM sales JOIN parts USING (part) WHERE name LIKE '%77%'";
    let cheap = "SELECT id FROM sales JOIN parts USING (part) WHERE name LIKE '%77%'";
    assert_eq!(filtered(&fixture, costly), (95.0, Some(Source::Sample)));
    // What an earlier statement has drawn makes no difference.
    assert_eq!(filtered(&fixture, cheap), (500.0, Some(Source::Default)));

    write_parts(&fixture, folder.path(), "'77' || value");
    fixture.execute("DROP TABLE parts");
    fixture.environment.register_file("parts", folder.path().join("parts.parquet")).unwrap();
    assert_eq!(filtered(&fixture, costly), (5000.0, Some(Source::Sample)));

    fixture.execute("SET datafusion.execution.collect_statistics = false");
    assert_eq!(filtered(&fixture, costly).1, Some(Source::Default));
}

#[test]
fn statistics_of_changed_files_are_scaled_or_dropped() {
    let (folder, fixture) = shop(10_000);
    let statistics = analyze(&fixture, &sampling(1000));
    let with_sales = |rows| {
        write_sales(&fixture, folder.path(), rows);
        let fixture = Fixture::new("");
        fixture.environment.register_folder(folder.path()).unwrap();
        fixture.wait(fixture.environment.load_statistics(&statistics)).unwrap();
        fixture
    };
    let grown = with_sales(15_000);
    let (rows, source) = filtered(&grown, "SELECT * FROM sales WHERE part % 2 = 0");
    assert!((6500.0..8500.0).contains(&rows) && source == Some(Source::Sample), "{rows} {source:?}");
    assert_eq!(filtered(&grown, "SELECT * FROM sales WHERE id >= 12000"), (3000.0, Some(Source::Statistics)));

    let other = with_sales(100_000);
    assert_eq!(other.explain("SELECT * FROM sales").plan.rows, Some(100_000.0));
    assert!(other.table("sales").statistics.sample.is_none());
}

/// A table that tells nothing of itself.
#[derive(Debug)]
struct Lake {
    batch: RecordBatch,
    format: Format,
    reads: Arc<AtomicUsize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    /// As Delta and Lance.
    ReportsOnItsScan,
    /// As Iceberg.
    TakesFilters,
    MayBeReadOnce,
}

#[derive(Debug)]
struct Counted(RecordBatch, Arc<AtomicUsize>);

impl PartitionStream for Counted {
    fn schema(&self) -> &SchemaRef {
        self.0.schema_ref()
    }

    fn execute(&self, _: Arc<datafusion::execution::TaskContext>) -> datafusion::execution::SendableRecordBatchStream {
        self.1.fetch_add(1, Ordering::Relaxed);
        Box::pin(RecordBatchStreamAdapter::new(self.0.schema(), futures::stream::iter([Ok(self.0.clone())])))
    }
}

#[async_trait]
impl TableProvider for Lake {
    fn schema(&self) -> SchemaRef {
        self.batch.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let answer = match self.format {
            Format::TakesFilters => TableProviderFilterPushDown::Inexact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(vec![answer; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if self.format == Format::ReportsOnItsScan {
            return MemTable::try_new(self.schema(), vec![vec![self.batch.clone()]])?
                .scan(state, projection, &[], None)
                .await;
        }
        let rows = Arc::new(Counted(self.batch.clone(), self.reads.clone()));
        Ok(Arc::new(StreamingTableExec::try_new(self.schema(), vec![rows], projection, [], false, None)?))
    }
}

#[test]
fn a_lake_table_is_planned_by_its_scan_or_by_a_sample() {
    for (format, rows, reads) in
        [(Format::ReportsOnItsScan, 40.0, 0), (Format::TakesFilters, 40.0, 1), (Format::MayBeReadOnce, 1e6, 0)]
    {
        let (_folder, fixture) = shop(150_000);
        let parts: ArrayRef = Arc::new(Int64Array::from_iter_values(0..40));
        let counter = Arc::new(AtomicUsize::new(0));
        let lake =
            Lake { batch: RecordBatch::try_from_iter([("part", parts)]).unwrap(), format, reads: counter.clone() };
        fixture.environment.register_provider("lake", Arc::new(lake)).unwrap();
        let plan = fixture.explain("SELECT * FROM sales JOIN lake USING (part)").plan;
        let scanned: Vec<_> =
            plan.walk().filter(|(_, node)| node.op == "Scan").filter_map(|(_, node)| node.rows).collect();
        assert!(scanned.contains(&rows), "{format:?}: {scanned:?}");
        assert_eq!(counter.load(Ordering::Relaxed), reads, "{format:?}");
    }
}

#[test]
fn a_lookup_in_disjoint_ranges_finds_one_row() {
    let folder = tempfile::tempdir().unwrap();
    let fixture = Fixture::new("");
    fixture.write_parquet(
        &folder.path().join("calls.parquet"),
        "SELECT value * 7919 % 30000000 AS number FROM range(100000)",
    );
    fixture.write_parquet(
        &folder.path().join("blocks.parquet"),
        "SELECT value * 1000 AS lo, value * 1000 + 999 AS hi FROM range(30000)",
    );
    fixture.environment.register_folder(folder.path()).unwrap();
    let rows = || fixture.explain("SELECT * FROM calls JOIN blocks ON number BETWEEN lo AND hi").plan.rows.unwrap();
    let from_footers = rows();
    fixture.wait(fixture.environment.load_statistics(&analyze(&fixture, &sampling(30_000)))).unwrap();
    assert!(
        [from_footers, rows()].iter().all(|rows| (70_000.0..140_000.0).contains(rows)),
        "{from_footers} {}",
        rows()
    );
}
