//! Writes the rows of a `COPY` through DataFusion's sinks, in a form that reads back the same.
//!
//! Those take a NULL key for 0, and write NULL and the empty text alike. So they are handed whole lines of text, and
//! keys as marked text, and the folders get their names afterwards.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::json::writer::{LineDelimited, WriterBuilder};
use datafusion::common::config::CsvOptions;
use datafusion::common::parsers::CsvQuoteStyle;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::file_format::{FileFormat, file_type_to_format};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::{FileGroup, FileOutputMode, FileSinkConfig};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::{CopyTo, InsertOp};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{Stream, StreamExt, future, stream};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::Url;

use crate::csv::CsvLines;
use crate::folder::is_gzip;
use crate::json::check_writable;
use crate::parquet::KEY_TYPE_PREFIX;
use crate::{Error, Result, partitions};

const COMPRESSION: &str = "format.compression";
const KEEP_KEYS: &str = "execution.keep_partition_by_columns";
/// What a key starts with while it is written.
const VALUE_MARK: &str = "v";
const NULL_MARK: &str = "n";
/// With its key, a value has to fit the 255 bytes of a name.
const LONGEST_KEY_BYTES: usize = 235;
const ESCAPED_IN_KEYS: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'=').add(b'%');

/// Whether rows go into one file, or into the files of a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One file.
    File,
    /// Any number of files, and at least one.
    Folder,
}

/// The formats whose lines are our own.
#[derive(Debug)]
enum Lines {
    Csv(Box<CsvLines>),
    Json,
}

/// The writer of one `COPY`.
#[derive(Debug)]
pub struct FileWriter {
    format: Arc<dyn FileFormat>,
    state: SessionState,
    /// The columns of the rows that it is given.
    schema: SchemaRef,
    keys: Vec<usize>,
    stored: Vec<usize>,
    lines: Option<Lines>,
    extension: String,
    /// What DataFusion's sink is given: the stored columns or their line, and then the keys.
    prepared: SchemaRef,
    ordering: Option<LexOrdering>,
}

impl FileWriter {
    /// A writer of the rows of `query`, as `copy` asks for them.
    pub fn new(copy: &CopyTo, query: &Arc<dyn ExecutionPlan>, state: &SessionState) -> Result<Self> {
        let schema = query.schema();
        let mut options = copy.options.clone();
        let keeps_keys = match options.remove(KEEP_KEYS) {
            None => state.config_options().execution.keep_partition_by_columns,
            Some(word) => {
                word.parse().map_err(|_| Error::sql(format!("the option '{KEEP_KEYS}' takes true or false")))?
            }
        };
        let keys = copy.partition_by.iter().map(|name| schema.index_of(name)).collect::<Result<Vec<_>, _>>()?;
        if let Some(key) = keys.iter().map(|&key| schema.field(key)).find(|key| key.data_type().is_nested()) {
            return Err(Error::unsupported(format!("partitions by `{}`, which is {}", key.name(), key.data_type())));
        }
        let stored: Vec<_> = (0..schema.fields().len()).filter(|column| keeps_keys || !keys.contains(column)).collect();
        if stored.is_empty() {
            return Err(Error::sql("the files would have no column"));
        }
        let stored_schema = schema.project(&stored)?;
        let mut fields = stored_schema.fields().to_vec();
        let factory = file_type_to_format(&copy.file_type)?;
        if is_gzip(Path::new(&copy.output_url)) && ["csv", "json"].contains(&&*factory.get_ext()) {
            options.entry(COMPRESSION.to_owned()).or_insert_with(|| "gzip".to_owned());
        }
        let mut format = factory.create(state, &options)?;
        let compression = format.compression_type().filter(|it| it.is_compressed());
        if compression.is_some_and(|it| it != FileCompressionType::GZIP) {
            return Err(Error::sql("CSV and JSON can be compressed only with gzip"));
        }
        let extension = compression.and_then(|it| format.get_ext_with_compression(&it).ok());
        let extension = extension.unwrap_or_else(|| format.get_ext());
        let mut lines = None;
        if let Some(csv) = format.downcast_ref::<CsvFormat>().filter(|csv| has_usual_quotes(csv)) {
            let own = CsvLines::new(&stored_schema, csv.options().clone())?;
            fields = vec![Arc::new(Field::new(own.header(), DataType::Utf8, false))];
            lines = Some(Lines::Csv(own.into()));
            let mut as_they_stand = csv.options().clone();
            as_they_stand.quote_style = CsvQuoteStyle::Never;
            format = Arc::new(CsvFormat::default().with_options(as_they_stand));
        } else if let Some(json) = format.downcast_ref::<JsonFormat>() {
            fields = vec![Arc::new(Field::new("line", DataType::Utf8, false))];
            lines = Some(Lines::Json);
            let mut as_they_stand =
                CsvOptions::default().with_has_header(false).with_compression(json.options().compression);
            as_they_stand.quote_style = CsvQuoteStyle::Never;
            format = Arc::new(CsvFormat::default().with_options(as_they_stand));
        } else if let Some(parquet) = format.downcast_ref::<ParquetFormat>() {
            let mut options = parquet.options().clone();
            let entry = |key: &Field| (format!("{KEY_TYPE_PREFIX}{}", key.name()), Some(key.data_type().to_string()));
            options.key_value_metadata.extend(keys.iter().map(|&key| entry(schema.field(key))));
            format = Arc::new(ParquetFormat::new().with_options(options));
        }
        fields.extend((0..keys.len()).map(|depth| Arc::new(Field::new(stand_in(depth), DataType::Utf8, false))));
        let prepared = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        let is_as_given = keys.is_empty() && lines.is_none() && query.output_partitioning().partition_count() == 1;
        let ordering = query.output_ordering().filter(|_| is_as_given).cloned();
        Ok(Self { format, state: state.clone(), schema, keys, stored, lines, extension, prepared, ordering })
    }

    /// Writes `batches` to the new file or folder at the absolute `path`, and gives the number of rows.
    ///
    /// It ends in good order at a batch that the format cannot hold, and then gives that fault too.
    pub async fn write(
        self,
        batches: impl Stream<Item = RecordBatch> + Send + 'static,
        path: PathBuf,
        shape: Shape,
    ) -> Result<(u64, Option<Error>)> {
        let writer = Arc::new(self);
        let preparer = writer.clone();
        let prepare = move |batch: RecordBatch| {
            let preparer = preparer.clone();
            let task = SpawnedTask::spawn(async move { preparer.prepare(&batch) });
            async { task.join_unwind().await.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))? }
        };
        let prepared = batches.map(prepare).buffered(writer.state.config().target_partitions().max(1));
        let fault = Arc::new(Mutex::new(None));
        let keep_fault = |fault: &mut Arc<Mutex<Option<Error>>>, batch: Result<RecordBatch>| {
            future::ready(batch.map_err(|cause| *fault.lock() = Some(cause)).ok().map(Ok))
        };
        let prepared = prepared.scan(fault.clone(), keep_fault);
        let rows = writer.write_prepared(prepared, writer.keys.len(), &path, shape).await?;
        // Without a file, there would be no table to read.
        if shape == Shape::Folder && !path.exists() {
            let folders: PathBuf = (0..writer.keys.len()).map(|it| format!("{}={NULL_MARK}", stand_in(it))).collect();
            let file = path.join(folders).join(format!("empty.{}", writer.extension));
            writer.write_prepared(stream::empty(), 0, &file, Shape::File).await?;
        }
        writer.name_folders(&path, 0).map_err(|cause| DataFusionError::Execution(cause.to_string()))?;
        Ok((rows, fault.lock().take()))
    }

    async fn write_prepared(
        &self,
        batches: impl Stream<Item = Result<RecordBatch, DataFusionError>> + Send + 'static,
        keys: usize,
        path: &Path,
        shape: Shape,
    ) -> Result<u64> {
        let (url, file_output_mode) = match shape {
            Shape::File => (Url::from_file_path(path), FileOutputMode::SingleFile),
            Shape::Folder => (Url::from_directory_path(path), FileOutputMode::Directory),
        };
        let url = ListingTableUrl::try_new(url.map_err(|()| Error::write(path, "the path is not absolute"))?, None)?;
        let width = self.prepared.fields().len() - self.keys.len() + keys;
        let schema = Arc::new(self.prepared.project(&Vec::from_iter(0..width))?);
        let config = FileSinkConfig {
            original_url: url.to_string(),
            object_store_url: url.object_store(),
            file_group: FileGroup::default(),
            table_paths: vec![url],
            output_schema: schema.clone(),
            table_partition_cols: (0..keys).map(|depth| (stand_in(depth), DataType::Utf8)).collect(),
            insert_op: InsertOp::Append,
            keep_partition_by_columns: false,
            file_extension: self.extension.clone(),
            file_output_mode,
        };
        let no_input = Arc::new(EmptyExec::new(schema.clone()));
        let ordering = self.ordering.clone().map(Into::into);
        let plan = self.format.create_writer_physical_plan(no_input, &self.state, config, ordering).await?;
        let sink = plan.downcast_ref::<DataSinkExec>();
        let sink = sink.ok_or_else(|| Error::unsupported(format!("writing {}", self.extension)))?.sink();
        Ok(sink.write_all(Box::pin(RecordBatchStreamAdapter::new(schema, batches)), &self.state.task_ctx()).await?)
    }

    fn prepare(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let stored = batch.project(&self.stored)?;
        let mut columns = match &self.lines {
            Some(Lines::Csv(lines)) => vec![Arc::new(lines.of(&stored)?) as ArrayRef],
            Some(Lines::Json) => vec![Arc::new(json_lines(&stored)?) as ArrayRef],
            None => stored.columns().to_vec(),
        };
        for &key in &self.keys {
            columns.push(marked(batch.column(key), self.schema.field(key))?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.prepared.clone(), columns, &options)?)
    }

    /// Gives the folders below `folder` the names that Hive would.
    fn name_folders(&self, folder: &Path, depth: usize) -> std::io::Result<()> {
        let Some(&key) = self.keys.get(depth) else { return Ok(()) };
        let key = utf8_percent_encode(self.schema.field(key).name(), ESCAPED_IN_KEYS).to_string();
        let marked = format!("{}={VALUE_MARK}", stand_in(depth));
        for entry in fs::read_dir(folder)?.collect::<std::io::Result<Vec<_>>>()? {
            self.name_folders(&entry.path(), depth + 1)?;
            let name = entry.file_name();
            let value = name.to_str().and_then(|name| name.strip_prefix(&marked)).unwrap_or(partitions::NULL);
            fs::rename(entry.path(), folder.join(format!("{key}={value}")))?;
        }
        Ok(())
    }
}

/// The name of a key while it is written.
fn stand_in(depth: usize) -> String {
    format!("vaterite-key-{depth}")
}

fn has_usual_quotes(csv: &CsvFormat) -> bool {
    let options = csv.options();
    let trims = options.ignore_leading_whitespace.or(options.ignore_trailing_whitespace).is_some();
    options.quote_style == CsvQuoteStyle::Necessary && !trims
}

fn marked(keys: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let texts = cast_with_options(keys, &DataType::Utf8, &CastOptions { safe: false, ..CastOptions::default() })?;
    let mark = |text: Option<&str>| match text {
        None => Ok(Some(NULL_MARK.to_owned())),
        Some(name @ partitions::NULL) => Err(Error::sql(format!("`{name}` in `{}` would read as NULL", field.name()))),
        Some(text) if utf8_percent_encode(text, ESCAPED_IN_KEYS).map(str::len).sum::<usize>() > LONGEST_KEY_BYTES => {
            Err(Error::sql(format!("a value of `{}` is too long for the name of a folder", field.name())))
        }
        Some(text) => Ok(Some(format!("{VALUE_MARK}{text}"))),
    };
    Ok(Arc::new(texts.as_string::<i32>().iter().map(mark).collect::<Result<StringArray>>()?))
}

/// DataFusion would leave out the key of a NULL, and with that a column that has no value.
fn json_lines(rows: &RecordBatch) -> Result<StringArray> {
    check_writable(rows)?;
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(rows)?;
    Ok(String::from_utf8_lossy(&writer.into_inner()).lines().map(Some).collect())
}
