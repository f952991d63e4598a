//! A query, and where its rows are to go.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::TableReference;
use datafusion::datasource::file_format::csv::CsvFormatFactory;
use datafusion::datasource::file_format::json::JsonFormatFactory;
use datafusion::datasource::file_format::parquet::ParquetFormatFactory;
use datafusion::datasource::file_format::{FileFormatFactory, format_as_file_type};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::dml::{CopyTo, InsertOp};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, WriteOp};

use crate::{Error, Result};

/// How a sink writes rows to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileFormat {
    /// Parquet.
    Parquet,
    /// CSV, with a header.
    Csv,
    /// A line of JSON for each row.
    JsonLines,
}

#[derive(Clone)]
pub(crate) enum Sink {
    File(CopyTo),
    /// The query has the table's columns.
    Table {
        name: TableReference,
        query: Arc<LogicalPlan>,
    },
}

impl Sink {
    pub(crate) fn of(statement: LogicalPlan) -> Result<Self> {
        match statement {
            LogicalPlan::Copy(copy) => Ok(Self::File(copy)),
            LogicalPlan::Dml(change) if change.op == WriteOp::Insert(InsertOp::Append) => {
                Ok(Self::Table { name: change.table_name, query: change.input })
            }
            _ => Err(Error::sql("a statement set holds only `COPY ... TO` and `INSERT INTO`")),
        }
    }

    pub(crate) fn file(query: Arc<LogicalPlan>, path: &Path, format: FileFormat) -> Result<Self> {
        let factory: Arc<dyn FileFormatFactory> = match format {
            FileFormat::Parquet => Arc::new(ParquetFormatFactory::new()),
            FileFormat::Csv => Arc::new(CsvFormatFactory::new()),
            FileFormat::JsonLines => Arc::new(JsonFormatFactory::new()),
        };
        let url = path.to_str().ok_or_else(|| Error::write(path, "the path is not UTF-8"))?.to_owned();
        Ok(Self::File(CopyTo::new(query, url, Vec::new(), format_as_file_type(factory), Default::default())))
    }

    pub(crate) fn table(query: Arc<LogicalPlan>, name: &str, schema: &Schema) -> Result<Self> {
        let given = query.schema().clone();
        let wanted = schema.fields();
        if given.fields().len() != wanted.len() {
            return Err(Error::sql(format!(
                "`{name}` has {} columns, and the rows have {}",
                wanted.len(),
                given.fields().len()
            )));
        }
        let cast = given
            .iter()
            .zip(wanted)
            .map(|(source, target)| Ok(Expr::from(source).cast_to(target.data_type(), &given)?.alias(target.name())));
        let query = LogicalPlanBuilder::from(query).project(cast.collect::<Result<Vec<_>>>()?)?.build()?;
        Ok(Self::Table { name: TableReference::bare(name), query: Arc::new(query) })
    }

    pub(super) fn query(&self) -> &LogicalPlan {
        match self {
            Self::File(CopyTo { input: query, .. }) | Self::Table { query, .. } => query,
        }
    }

    /// Rewords a failure to write this sink's file. DataFusion passes those on as text, which names no file.
    pub(super) fn write_failure(&self, error: &Error) -> Option<Error> {
        let (Self::File(copy), Error::Engine(_)) = (self, error) else { return None };
        let message = error.to_string();
        let cause = match message.rsplit_once("Unable to copy data to file: ") {
            Some((_, cause)) => cause,
            // For CSV and JSON it drops the cause of the last write, and asks for a bug report.
            None if message.contains("while finalizing writes") => "its last write failed, so the disk may be full",
            None => return None,
        };
        Some(Error::write(Path::new(&copy.output_url), cause))
    }

    /// Names this sink in a failure that says nothing else of where it happened.
    pub(super) fn blame(&self, error: Error) -> Error {
        match error {
            Error::Engine(_) => DataFusionError::Execution(format!("the sink {self} failed: {error}")).into(),
            named => named,
        }
    }

    /// The path as it was written, or the table's name.
    pub(super) fn target(&self) -> &str {
        match self {
            Self::File(copy) => &copy.output_url,
            Self::Table { name, .. } => name.table(),
        }
    }
}

impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(_) => write!(f, "'{}'", self.target()),
            Self::Table { .. } => write!(f, "`{}`", self.target()),
        }
    }
}
