//! Leaves that another process can read: files by their paths, and any other rows as `VALUES`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::catalog::MemTable;
use datafusion::common::{DFSchemaRef, ScalarValue, TableReference};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, TableScan, TableScanBuilder, ident, lit};
use vaterite_algebra::{ColumnId, ExprId, Scan, Values};

use super::LogicalExporter;
use super::nodes::{filtered, no_rows, one_row, projected, united};
use crate::export::{ScanSpec, conjunction, schema_of};
use crate::{Error, Result};

/// A table in memory travels inside the plan, cell by cell.
const MOST_ROWS_SENT: usize = 10_000;

impl LogicalExporter<'_> {
    /// The rows of `scan` for which `predicate` is true. Only the first `fetch` are needed.
    pub(super) fn scan(
        &mut self,
        scan: &Scan,
        predicate: Option<ExprId>,
        fetch: Option<usize>,
    ) -> Result<Arc<LogicalPlan>> {
        let columns: Vec<ColumnId> = scan.columns.iter().map(|&(column, _)| column).collect();
        let ScanSpec { provider, projection, pushed, remaining, values, .. } =
            self.exprs.scan(scan, &columns[..].into(), predicate)?;
        let read = TableScanBuilder::new(TableReference::bare(scan.table.name.clone()), provider_as_source(provider))
            .with_projection(Some(projection))
            .with_filters(pushed)
            .with_fetch(fetch.filter(|_| remaining.is_empty()))
            .build()?;
        let mut rows = readable_elsewhere(read)?;
        if let Some(remaining) = conjunction(remaining) {
            rows = self.without_subqueries(filtered(rows, remaining))?;
        }
        projected(rows, columns.iter().map(|column| values[column].clone()).collect(), self.exprs.schema(&columns)?)
    }

    pub(super) fn values(&mut self, values: &Values) -> Result<Arc<LogicalPlan>> {
        let schema = self.exprs.schema(&values.columns)?;
        let mut rows = Vec::with_capacity(values.rows.len());
        for row in &values.rows {
            let cells = row.iter().zip(schema.fields());
            rows.push(cells.map(|(&cell, field)| self.exprs.expr_as(cell, field.data_type())).collect::<Result<_>>()?);
        }
        // DataFusion evaluates VALUES while it plans, when no subquery has run yet.
        if values.rows.iter().flatten().any(|&cell| self.plan.expr(cell).has_subquery()) {
            let rows = rows.into_iter().map(|row| self.without_subqueries(projected(one_row(), row, schema.clone())?));
            return united(rows.collect::<Result<_>>()?, &schema);
        }
        if rows.len() == 1 && values.columns.is_empty() { Ok(one_row()) } else { listed(rows, schema) }
    }
}

fn readable_elsewhere(scan: TableScan) -> Result<Arc<LogicalPlan>> {
    let provider = source_as_provider(&scan.source)?;
    let name = scan.table_name.table();
    if let Some(listing) = provider.downcast_ref::<ListingTable>() {
        // The encoding of a scan leaves out the compression.
        if listing.options().format.compression_type().is_some_and(|it| it.is_compressed()) {
            return Err(Error::unsupported(format!("reading `{name}` on a cluster, as it is compressed")));
        }
        return Ok(Arc::new(LogicalPlan::TableScan(scan)));
    }
    let Some(memory) = provider.downcast_ref::<MemTable>() else {
        return Err(Error::unsupported(format!(
            "reading `{name}` on a cluster, as it is neither tidy files nor in memory"
        )));
    };
    let mut batches = Vec::new();
    for partition in &memory.batches {
        let changing = |_| Error::sql(format!("table `{name}` is being changed"));
        batches.extend(partition.try_read().map_err(changing)?.iter().cloned());
    }
    if batches.iter().map(RecordBatch::num_rows).sum::<usize>() > MOST_ROWS_SENT {
        let what = format!("sending `{name}` to a cluster, as it is in memory and has over {MOST_ROWS_SENT} rows");
        return Err(Error::unsupported(what));
    }
    let mut rows = Vec::new();
    for batch in batches {
        let batch = scan.projection.as_ref().map_or(Ok(batch.clone()), |columns| batch.project(columns))?;
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().map(|array| Ok(lit(ScalarValue::try_from_array(array, row)?)));
            rows.push(cells.collect::<Result<_>>()?);
        }
    }
    listed(rows, scan.projected_schema)
}

/// The encoding does not keep the names of `VALUES`, and needs a column.
fn listed(mut rows: Vec<Vec<Expr>>, schema: DFSchemaRef) -> Result<Arc<LogicalPlan>> {
    let mut types: Vec<DataType> = schema.fields().iter().map(|field| field.data_type().clone()).collect();
    if rows.is_empty() {
        return no_rows(schema);
    }
    if types.is_empty() {
        types.push(DataType::Boolean);
        rows.iter_mut().for_each(|row| row.push(lit(true)));
    }
    let field = |(data_type, position)| Arc::new(Field::new(format!("column{position}"), data_type, true));
    let fields: Vec<_> = types.into_iter().zip(1..).map(field).collect();
    let outputs = fields.iter().take(schema.fields().len()).map(|it| ident(it.name())).collect();
    let values = logical::Values { schema: schema_of(fields)?, values: rows };
    projected(Arc::new(LogicalPlan::Values(values)), outputs, schema)
}
