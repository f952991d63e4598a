//! Rust structs as the rows of a table.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use datafusion::catalog::MemTable;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use vaterite_algebra::Watermark;

use vaterite_bridge::{CatalogTable, Storage};

use super::set_watermark;
use crate::{Error, Result};

/// Structs for [`TableEnvironment::register_rows`](crate::TableEnvironment::register_rows). Each field is a column.
///
/// ```
/// use datafusion::prelude::SessionConfig;
/// use futures::TryStreamExt;
/// use vaterite_algebra::ChangeKind::{Insert, UpdateAfter, UpdateBefore};
/// use vaterite_datafusion::{Options, Rows, TableEnvironment};
///
/// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
/// struct Ride {
///     dock: i64,
///     minutes: i64,
/// }
/// let ride = |dock, minutes| Ride { dock, minutes };
///
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// // Rows that are ready together make one batch, and then one change.
/// let one_by_one = SessionConfig::new().with_batch_size(1);
/// let environment = TableEnvironment::new(Options::default().with_session(one_by_one));
/// environment.register_rows("rides", Rows::of_stream(futures::stream::iter([ride(1, 5), ride(1, 9)])))?;
///
/// let totals = environment.sql("SELECT dock, sum(minutes) AS minutes FROM rides GROUP BY dock").await?;
/// let changes: Vec<_> = totals.changes::<Ride>().await?.try_collect().await?;
/// assert_eq!(changes, [(Insert, ride(1, 5)), (UpdateBefore, ride(1, 5)), (UpdateAfter, ride(1, 14))]);
/// # Ok::<(), vaterite_datafusion::Error>(())
/// # }).unwrap();
/// ```
#[must_use]
pub struct Rows<T> {
    origin: Origin<T>,
    types: Vec<(String, DataType)>,
    watermark: Option<(String, Duration)>,
}

enum Origin<T> {
    Collection(Vec<T>),
    Stream(BoxStream<'static, T>),
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Rows<T> {
    /// A table in memory.
    pub fn of(collection: impl IntoIterator<Item = T>) -> Self {
        Self { origin: Origin::Collection(collection.into_iter().collect()), types: Vec::new(), watermark: None }
    }

    /// An unbounded table, which one query or one job can read.
    pub fn of_stream(stream: impl Stream<Item = T> + Send + 'static) -> Self {
        Self { origin: Origin::Stream(stream.boxed()), types: Vec::new(), watermark: None }
    }

    /// Gives a column another type than its field suggests, such as a date for text.
    pub fn with_type(mut self, column: &str, data_type: DataType) -> Self {
        self.types.push((column.to_owned(), data_type));
        self
    }

    /// Makes `column` the event time, with a watermark that trails it by `delay`.
    ///
    /// Unless it is given a type, it is a timestamp in milliseconds, from an integer or from ISO 8601 text.
    pub fn with_watermark(mut self, column: &str, delay: Duration) -> Self {
        self.types.insert(0, (column.to_owned(), DataType::Timestamp(TimeUnit::Millisecond, None)));
        Self { watermark: Some((column.to_owned(), delay)), ..self }
    }

    fn schema(&self, name: &str) -> Result<SchemaRef> {
        let options = TracingOptions::default().strings_as_large_utf8(false).enums_without_data_as_strings(true);
        let mut fields = Vec::<FieldRef>::from_type::<T>(options).map_err(Error::conversion::<T>)?;
        for (column, data_type) in &self.types {
            let field = fields.iter_mut().find(|field| field.name() == column);
            let field = field.ok_or_else(|| Error::sql(format!("the rows of `{name}` have no field `{column}`")))?;
            Arc::make_mut(field).set_data_type(data_type.clone());
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    pub(crate) fn into_table(self, name: &str) -> Result<CatalogTable> {
        let schema = self.schema(name)?;
        let storage = match self.origin {
            Origin::Collection(rows) => {
                Storage::Memory(Arc::new(MemTable::try_new(schema.clone(), vec![vec![batch_of(&schema, &rows)?]])?))
            }
            Origin::Stream(rows) => {
                let only = Arc::new(Unread { table: name.to_owned(), schema: schema.clone(), rows: Some(rows).into() });
                Storage::Foreign(Arc::new(
                    StreamingTable::try_new(schema.clone(), vec![only])?.with_infinite_table(true),
                ))
            }
        };
        let table = CatalogTable::new(name, storage);
        if let Some((column, delay)) = self.watermark {
            let mut description = vaterite_algebra::Table::clone(&table.description());
            set_watermark(&mut description, Watermark::new(schema.index_of(&column)?, delay))?;
            table.update(|table| *table = description);
        }
        Ok(table)
    }
}

impl<T> fmt::Debug for Rows<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("types", &self.types).field("watermark", &self.watermark).finish_non_exhaustive()
    }
}

fn batch_of<T: Serialize>(schema: &Schema, rows: &[T]) -> Result<RecordBatch> {
    serde_arrow::to_record_batch(schema.fields(), &rows).map_err(Error::conversion::<T>)
}

/// A stream of structs, until a query takes it.
struct Unread<T> {
    table: String,
    schema: SchemaRef,
    rows: Mutex<Option<BoxStream<'static, T>>>,
}

impl<T: Serialize + Send + 'static> PartitionStream for Unread<T> {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = self.schema.clone();
        let batches: BoxStream<'static, EngineResult<RecordBatch>> = match self.rows.lock().take() {
            Some(rows) => (rows.ready_chunks(context.session_config().batch_size().max(1)))
                .map(move |rows| batch_of(&schema, &rows).map_err(|error| exec_datafusion_err!("{error}")))
                .boxed(),
            None => {
                let taken = exec_datafusion_err!("an earlier query has read the stream `{}`", self.table);
                futures::stream::iter([Err(taken)]).boxed()
            }
        };
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

impl<T> fmt::Debug for Unread<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Unread").field(&self.table).finish()
    }
}
