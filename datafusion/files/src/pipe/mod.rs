//! A stream of CSV or JSON lines, from a pipe or a file.
//!
//! DataFusion's own waits for a full batch, so rows would stay unseen for as long as the writer is slow.

mod decode;
mod read;
mod write;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result as EngineResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{CreateExternalTable, Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::streaming::StreamingTableExec;
use parking_lot::Mutex;

use self::read::Connection;
use self::write::Appender;
use crate::{CsvOptions, Error, Result};

/// The table behind `CREATE UNBOUNDED EXTERNAL TABLE`.
#[derive(Clone, Debug)]
pub struct Pipe {
    path: PathBuf,
    schema: SchemaRef,
    encoding: Encoding,
    defaults: HashMap<String, Expr>,
    /// What an earlier query has left open.
    idle: Arc<Mutex<Option<Connection>>>,
}

#[derive(Clone, Debug)]
enum Encoding {
    Csv(CsvOptions),
    JsonLines,
}

impl Pipe {
    /// Nothing is opened before a query reads it.
    pub fn new(create: &CreateExternalTable, state: &SessionState) -> Result<Self> {
        let [location] = &create.locations[..] else { return Err(Error::sql("an unbounded table has one location")) };
        if create.schema.fields().is_empty() || !create.table_partition_cols.is_empty() {
            return Err(Error::sql("an unbounded table needs a list of its columns, and cannot be partitioned"));
        }
        let mut encoding = match &*create.file_type.to_ascii_uppercase() {
            "CSV" => Encoding::Csv(CsvOptions::of_table(create.name.table(), state)),
            "JSON" | "NDJSON" | "JSONL" => Encoding::JsonLines,
            other => return Err(Error::sql(format!("an unbounded table is stored as CSV or JSON, not as {other}"))),
        };
        for (key, value) in &create.options {
            match &mut encoding {
                Encoding::Csv(options) => options.set(key, value)?,
                Encoding::JsonLines => return Err(Error::sql(format!("a stream of JSON has no option '{key}'"))),
            }
        }
        let url = url::Url::parse(location).ok().filter(|_| location.contains("://"));
        let path = url.map_or_else(|| Ok(location.into()), |url| url.to_file_path());
        let path =
            path.map_err(|()| Error::unsupported(format!("a stream at {location}, which is not a local path")))?;
        Ok(Self {
            path,
            schema: create.schema.inner().clone(),
            encoding,
            defaults: create.column_defaults.clone(),
            idle: Arc::default(),
        })
    }

    /// The pipe or the file.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[async_trait]
impl TableProvider for Pipe {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let only = Arc::new(self.clone());
        Ok(Arc::new(StreamingTableExec::try_new(self.schema.clone(), vec![only], projection, [], true, limit)?))
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(Appender::new(self)), None)))
    }
}
