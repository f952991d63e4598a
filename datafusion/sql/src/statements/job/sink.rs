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

/// What becomes of the files that are there when a sink writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WriteMode {
    /// There must be none.
    Create,
    /// They are replaced. In a folder, that goes for all files of data below it.
    Overwrite,
    /// The new files join them. This needs a folder.
    Append,
}

#[derive(Clone)]
pub(crate) enum Sink {
    /// Without a mode, a file is overwritten and a folder is created.
    File(CopyTo, Option<WriteMode>),
    /// The query has the table's columns.
    Table { name: TableReference, query: Arc<LogicalPlan> },
}

impl Sink {
    pub(crate) fn of(statement: LogicalPlan) -> Result<Self> {
        match statement {
            LogicalPlan::Copy(mut copy) => {
                let mode = match (take_flag(&mut copy, "overwrite")?, take_flag(&mut copy, "append")?) {
                    (Some(true), Some(true)) => return Err(Error::sql("a COPY cannot both overwrite and append")),
                    (Some(true), _) => Some(WriteMode::Overwrite),
                    (_, Some(true)) => Some(WriteMode::Append),
                    (overwrite, _) => overwrite.map(|_| WriteMode::Create),
                };
                Ok(Self::File(copy, mode))
            }
            LogicalPlan::Dml(change) if change.op == WriteOp::Insert(InsertOp::Append) => {
                Ok(Self::Table { name: change.table_name, query: change.input })
            }
            _ => Err(Error::sql("a statement set holds only `COPY ... TO` and `INSERT INTO`")),
        }
    }

    pub(crate) fn file(
        query: Arc<LogicalPlan>,
        path: &Path,
        format: FileFormat,
        mode: Option<WriteMode>,
    ) -> Result<Self> {
        let factory: Arc<dyn FileFormatFactory> = match format {
            FileFormat::Parquet => Arc::new(ParquetFormatFactory::new()),
            FileFormat::Csv => Arc::new(CsvFormatFactory::new()),
            FileFormat::JsonLines => Arc::new(JsonFormatFactory::new()),
        };
        let url = path.to_str().ok_or_else(|| Error::write(path, "the path is not UTF-8"))?.to_owned();
        Ok(Self::File(CopyTo::new(query, url, Vec::new(), format_as_file_type(factory), Default::default()), mode))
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

    pub(crate) fn query(&self) -> &LogicalPlan {
        let (Self::File(CopyTo { input: query, .. }, _) | Self::Table { query, .. }) = self;
        query
    }

    pub(crate) fn query_mut(&mut self) -> &mut Arc<LogicalPlan> {
        let (Self::File(CopyTo { input: query, .. }, _) | Self::Table { query, .. }) = self;
        query
    }

    /// Rewords a failure to write this sink's file. DataFusion passes those on as text, which names no file.
    pub(super) fn write_failure(&self, error: &Error) -> Option<Error> {
        let (Self::File(copy, _), Error::Engine(_)) = (self, error) else { return None };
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
            Self::File(copy, _) => &copy.output_url,
            Self::Table { name, .. } => name.table(),
        }
    }
}

/// The binder puts `format.` ahead of an option's name.
fn take_flag(copy: &mut CopyTo, name: &str) -> Result<Option<bool>> {
    let word = copy.options.remove(name).or_else(|| copy.options.remove(&format!("format.{name}")));
    let parse = |word: String| {
        word.to_lowercase().parse().map_err(|_| Error::sql(format!("the option `{name}` takes true or false")))
    };
    word.map(parse).transpose()
}

impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(..) => write!(f, "'{}'", self.target()),
            Self::Table { .. } => write!(f, "`{}`", self.target()),
        }
    }
}
