//! A table that grows while the service runs. It reports its size and its key, and filters its own rows.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Constraint, Constraints, DFSchema, Result, Statistics};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::RwLock;

use crate::journal::Journal;

/// The name of a column, and its value in the row with a number.
pub type Column = (&'static str, fn(i64) -> i64);

#[derive(Debug)]
pub struct LiveTable {
    name: &'static str,
    columns: &'static [Column],
    rows: RwLock<RecordBatch>,
    key: Constraints,
    journal: Journal,
}

impl LiveTable {
    /// An empty table, whose first column is its primary key.
    pub fn new(name: &'static str, columns: &'static [Column], journal: Journal) -> Self {
        let fields: Vec<_> = columns.iter().map(|(name, _)| Field::new(*name, DataType::Int64, false)).collect();
        let rows = RwLock::new(RecordBatch::new_empty(Arc::new(Schema::new(fields))));
        Self { name, columns, rows, key: Constraints::new_unverified(vec![Constraint::PrimaryKey(vec![0])]), journal }
    }

    /// Appends `count` rows.
    pub fn grow(&self, count: i64) -> Result<()> {
        let mut rows = self.rows.write();
        let numbers = rows.num_rows() as i64..rows.num_rows() as i64 + count;
        let array = |(_, value): &Column| Arc::new(Int64Array::from_iter_values(numbers.clone().map(value))) as _;
        let added = RecordBatch::try_new(rows.schema(), self.columns.iter().map(array).collect())?;
        *rows = concat_batches(&rows.schema(), [&*rows, &added])?;
        Ok(())
    }
}

#[async_trait]
impl TableProvider for LiveTable {
    fn schema(&self) -> SchemaRef {
        self.rows.read().schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.key)
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = self.rows.read();
        Some(Statistics::new_unknown(&rows.schema()).with_num_rows(Precision::Inexact(rows.num_rows())))
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut rows, mut request) = (self.rows.read().clone(), String::new());
        let schema = DFSchema::try_from(rows.schema())?;
        for filter in filters {
            let passes = state.create_physical_expr(filter.clone(), &schema)?.evaluate(&rows)?;
            rows = filter_record_batch(&rows, passes.into_array(rows.num_rows())?.as_boolean())?;
            request += &format!(" if {filter}");
        }
        if let Some(limit) = limit {
            rows = rows.slice(0, limit.min(rows.num_rows()));
            request += &format!(" limit {limit}");
        }
        if let Some(projection) = projection {
            rows = rows.project(projection)?;
        }
        let schema = rows.schema();
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        self.journal.note(format!("scan {} [{}]{request}", self.name, names.join(", ")));
        Ok(MemorySourceConfig::try_new_exec(&[vec![rows]], schema, None)?)
    }
}
