//! A query's complete result, in the chosen format.

use std::io::Write;
use std::time::Duration;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use vaterite_datafusion::QueryResult;

use super::table::TextTable;
use super::{csv, json};
use crate::arguments::RowFormat;
use crate::failure::Failure;

/// All rows of a query, wherever it ran. Text and CSV show only the columns and the rows.
pub struct ResultSet<'a> {
    /// The columns.
    pub schema: &'a SchemaRef,
    /// The rows.
    pub batches: &'a [RecordBatch],
    /// The time to plan.
    pub planning: Duration,
    /// The time from there to the last row.
    pub execution: Duration,
    /// Why the query was left to stock planning, if it was.
    pub fallback: Option<&'a str>,
    /// Further fields for the line of JSON.
    pub extra: json::Fields,
}

impl ResultSet<'_> {
    /// Prints the result.
    pub fn print(&self, format: RowFormat, out: &mut impl Write) -> Result<(), Failure> {
        match format {
            RowFormat::Text => {
                let mut table = TextTable::new(self.schema.clone());
                self.batches.iter().try_for_each(|batch| table.add(batch.clone(), out))?;
                table.finish(out)
            }
            RowFormat::Csv => {
                csv::header(self.schema, out)?;
                self.batches.iter().try_for_each(|batch| csv::rows(batch, out))
            }
            RowFormat::Json => json::result(self, out),
        }
    }
}

impl<'a> From<&'a QueryResult> for ResultSet<'a> {
    fn from(result: &'a QueryResult) -> Self {
        Self {
            schema: &result.schema,
            batches: &result.batches,
            planning: result.planning,
            execution: result.execution,
            fallback: result.fallback.as_deref(),
            extra: json::Fields::new(),
        }
    }
}
