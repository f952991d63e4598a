//! Leaves that another process can read: files by their paths, and any other rows as `VALUES`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::catalog::MemTable;
use datafusion::common::{Column, DFSchemaRef, ScalarValue};
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, Values, lit};

use crate::export::{filtered, one_row, projected, schema_of};
use crate::{Error, Result};

/// A table in memory travels inside the plan, cell by cell.
const MOST_ROWS_SENT: usize = 10_000;

pub(super) fn scan(scan: TableScan) -> Result<Arc<LogicalPlan>> {
    let (provider, name) = (source_as_provider(&scan.source)?, scan.table_name.table());
    if let Some(listing) = provider.downcast_ref::<ListingTable>() {
        // The encoding of a scan leaves out the compression.
        let csv = listing.options().format.downcast_ref::<CsvFormat>();
        if csv.is_some_and(|csv| csv.options().compression.is_compressed()) {
            return Err(Error::unsupported(format!("reading `{name}` on a cluster, as it is compressed CSV")));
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
    values(rows, scan.projected_schema)
}

/// The encoding keeps neither the names of `VALUES` nor the schema of an empty relation, and needs a column.
pub(super) fn values(mut rows: Vec<Vec<Expr>>, schema: DFSchemaRef) -> Result<Arc<LogicalPlan>> {
    let mut types: Vec<DataType> = schema.fields().iter().map(|field| field.data_type().clone()).collect();
    if rows.is_empty() {
        let nulls = types.iter().map(|it| Ok(lit(ScalarValue::try_new_null(it)?))).collect::<Result<_>>()?;
        return projected(filtered(one_row(), lit(false)), nulls, schema);
    }
    if types.is_empty() {
        types.push(DataType::Boolean);
        rows.iter_mut().for_each(|row| row.push(lit(true)));
    }
    let field = |(data_type, position)| Arc::new(Field::new(format!("column{position}"), data_type, true));
    let fields: Vec<_> = types.into_iter().zip(1..).map(field).collect();
    let outputs = fields.iter().take(schema.fields().len()).map(|it| Expr::Column(Column::new_unqualified(it.name())));
    let outputs = outputs.collect();
    projected(Arc::new(LogicalPlan::Values(Values { schema: schema_of(fields)?, values: rows })), outputs, schema)
}
