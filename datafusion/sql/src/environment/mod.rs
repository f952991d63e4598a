//! The entry point: tables, and statements over them.

mod table;
mod tentative;
mod windows;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::catalog::MemoryCatalogProviderList;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, MemTable, MemoryCatalogProvider, TableProvider};
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement::CopyTo;
use vaterite_algebra::{NodeId, Plan};
use vaterite_bridge::statistics::{StaleTable, Statistics};
use vaterite_bridge::{CatalogTable, Extent, Storage};
use vaterite_files::{FileTable, Need};
use vaterite_metadata::Providers;
use vaterite_statistics::AnalyzeOptions;

pub use self::table::{GroupedTable, Table};
use crate::catalog::{Catalog, Entry};
use crate::pipeline::{Pipeline, StandardPlan, Supervision};
use crate::statements::{Interpreter, Purpose, Sink, Work, has_effect};
use crate::{Error, Explanation, Options, QueryResult, Result, Rows, Run, Statement, time_functions};

/// A catalog of tables and views, and the means to plan and run SQL over them.
///
/// Each statement is planned afresh. Only the catalog, its statistics and the compiled dispatchers carry over.
/// The `async` methods need a Tokio runtime.
pub struct TableEnvironment {
    options: Options,
    context: SessionContext,
    catalog: Arc<Catalog>,
    /// Held from checking a change against the constraints until it is made.
    changing: tokio::sync::Mutex<()>,
    /// The sinks that the Table API has recorded.
    pub(crate) recorded: parking_lot::Mutex<Vec<Sink>>,
    supervision: Supervision,
}

impl TableEnvironment {
    /// An environment without tables.
    pub fn new(options: Options) -> Self {
        let mut config =
            options.session_config().with_create_default_catalog_and_schema(false).with_information_schema(true);
        config.options_mut().sql_parser.collect_spans = true;
        if options.optimizer != vaterite_bridge::Optimizer::Stock {
            vaterite_bridge::read_int96_as_microseconds(&mut config);
            vaterite_bridge::statistics::keep_samples(&mut config);
        }
        let names = &config.options().catalog;
        let catalog = Arc::new(Catalog::default());
        let schemas = MemoryCatalogProvider::new();
        schemas.register_schema(&names.default_schema, catalog.clone()).expect("a catalog in memory takes any schema");
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(names.default_catalog.clone(), Arc::new(schemas));
        let mut state = SessionStateBuilder::new_with_default_features().with_config(config);
        state.runtime_env().clone_from(&options.runtime);
        let context = SessionContext::new_with_state(state.with_catalog_list(Arc::new(catalogs)).build());
        time_functions::all().for_each(|function| context.register_udf(function));
        Self {
            options,
            context,
            catalog,
            changing: Default::default(),
            recorded: Default::default(),
            supervision: Supervision::default(),
        }
    }

    /// The chain of metadata providers.
    pub fn providers(&self) -> &Providers {
        &self.options.providers
    }

    /// Plans all further statements with `providers`.
    pub fn set_providers(&mut self, providers: Providers) {
        self.options.providers = providers;
    }

    /// Plans all further statements with `planner`.
    pub fn set_planner(&mut self, planner: vaterite_planner::Planner) {
        self.options.planner = planner;
    }

    /// Makes a table of each Parquet or CSV file in `folder`, and of each folder of them, named after it in lower case.
    ///
    /// No file is read before a statement names its table.
    pub fn register_folder(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.catalog.register_folder(folder.as_ref())
    }

    /// Makes a table of a Parquet or CSV file, or of a folder of them.
    pub fn register_file(&self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        path.metadata().map_err(|cause| Error::file(path, cause))?;
        let files = FileTable::at(path)?.ok_or_else(|| Error::file(path, "expected .parquet or .csv files"))?;
        self.catalog.insert(name, Entry::Unopened(Arc::new(files)))
    }

    /// Makes an in-memory table of `batches`.
    pub fn register_batches(&self, name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<()> {
        let storage = Storage::Memory(Arc::new(MemTable::try_new(schema, vec![batches])?));
        self.catalog.insert(name, Entry::Table(Arc::new(CatalogTable::new(name, storage))))
    }

    /// Makes a table of a collection or a stream of structs.
    pub fn register_rows<T>(&self, name: &str, rows: Rows<T>) -> Result<()>
    where
        T: serde::Serialize + serde::de::DeserializeOwned + Send + 'static,
    {
        self.catalog.insert(name, Entry::Table(Arc::new(rows.into_table(name)?)))
    }

    /// Makes a table or a view of any provider. Its constraints count as enforced keys.
    ///
    /// If its scans are unbounded, the queries that read it run as streams.
    pub fn register_provider(&self, name: &str, provider: Arc<dyn TableProvider>) -> Result<()> {
        self.catalog.insert(name, Entry::of(name, provider))
    }

    /// Reads every table, and collects statistics for [`load_statistics`](Self::load_statistics) or for a file.
    ///
    /// Data that violates an enforced constraint is an error. The tables must not change meanwhile.
    ///
    /// ```
    /// use vaterite_datafusion::{AnalyzeOptions, Options, TableEnvironment};
    ///
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// let environment = TableEnvironment::new(Options::default());
    /// environment.run_script("CREATE TABLE rides (id INT, town TEXT) AS VALUES (1, 'Oslo'), (2, 'Oslo')").await?;
    /// let statistics = environment.analyze(&AnalyzeOptions::default()).await?;
    ///
    /// // Planning needs the statistics alone.
    /// let planner = TableEnvironment::new(Options::default());
    /// planner.load_statistics(&statistics).await?;
    /// assert_eq!(planner.describe("rides").await?.statistics.columns[1].distinct, Some(1.0));
    /// # Ok::<(), vaterite_datafusion::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn analyze(&self, options: &AnalyzeOptions) -> Result<Statistics> {
        let _alone = self.changing.lock().await;
        self.catalog.analyze(self.context.state(), options).await
    }

    /// Gives each table of `statistics` its statistics, and returns those that have changed since they were analyzed.
    ///
    /// A table that is not registered becomes one without data, which can be planned but not read. Each recorded
    /// constraint is added as it was declared, unless one is declared on the same columns already, a column is gone,
    /// or the table is in memory. It is a fact only if the table has the files that were analyzed.
    pub async fn load_statistics(&self, statistics: &Statistics) -> Result<Vec<StaleTable>> {
        let _alone = self.changing.lock().await;
        self.catalog.load(statistics, &self.context.state()).await
    }

    /// Makes a table without data or constraints of each table of `statistics` that is not registered.
    ///
    /// A schema can then be [declared](Self::declare) before [`load_statistics`](Self::load_statistics), so that its
    /// constraints take precedence over the recorded ones.
    pub fn register_analyzed_tables(&self, statistics: &Statistics) -> Result<()> {
        self.catalog.register_analyzed(statistics)
    }

    /// The table or view of this name, to build a query on.
    pub async fn table(&self, name: &str) -> Result<Table<'_>> {
        self.sql(&format!("SELECT * FROM \"{}\"", name.replace('"', "\"\""))).await
    }

    /// One query in SQL, to build on or to run. Nothing runs yet.
    pub async fn sql(&self, query: &str) -> Result<Table<'_>> {
        let [statement] = &Statement::split(query)[..] else { return Err(Error::sql("expected exactly one query")) };
        let bound = statement.stack_size().around(self.bind_query(&self.pipeline(), statement)).await?;
        Ok(Table { environment: self, bound: Arc::new(bound) })
    }

    /// Makes `table` a view, which SQL and [`table`](Self::table) can read by this name.
    pub fn create_view(&self, name: &str, table: &Table<'_>) -> Result<()> {
        let analyzed = self.pipeline().analyze(table.plan_for(self)?)?;
        self.register_provider(name, Arc::new(ViewTable::new(analyzed, None)))
    }

    /// The table as the algebra describes it, with its constraints and statistics, to build plans on.
    pub async fn describe(&self, name: &str) -> Result<Arc<vaterite_algebra::Table>> {
        let state = self.context.state();
        let table = self.catalog.open_table(name, &state).await?;
        table.measure(&state).await?;
        Ok(table.description())
    }

    /// Takes a statement of a schema, which describes tables rather than making them.
    ///
    /// `CREATE TABLE` gives its constraints to the registered files of that name. Without any, the table is of
    /// unknown size until rows are inserted. A query is an error.
    pub async fn declare(&self, statement: &Statement) -> Result<()> {
        statement
            .stack_size()
            .around(async {
                match self.interpreter(&self.pipeline_of(statement), Purpose::Declare).interpret(statement).await? {
                    Some(_) => Err(Error::sql("a schema holds declarations, not queries")),
                    None => Ok(()),
                }
            })
            .await
    }

    /// Plans a query, a statement set, or the query of a `COPY`, without running it. Other statements return nothing.
    ///
    /// Those take effect, except that they read no table and write no file. An in-memory table that would have been
    /// filled from another is of unknown size instead.
    pub async fn explain(&self, statement: &Statement) -> Result<Option<Explanation>> {
        self.explanation(statement, Purpose::Explain).await
    }

    /// Plans a query, or the query of a `COPY`, and runs it to measure the rows, time and memory of each node.
    ///
    /// The operators are those of [`run`](Self::run), unless [`Options::counting`] asks for exact counts. Other
    /// statements take effect, except that they write no file.
    pub async fn explain_analyze(&self, statement: &Statement) -> Result<Option<Explanation>> {
        self.explanation(statement, Purpose::ExplainAnalyze).await
    }

    async fn explanation(&self, statement: &Statement, purpose: Purpose) -> Result<Option<Explanation>> {
        let explained = async {
            let pipeline = self.pipeline_of(statement);
            let interpreter = self.interpreter(&pipeline, purpose);
            let outcome = async {
                let Some(work) = interpreter.interpret(statement).await? else { return Ok(None) };
                let outputs = interpreter.outputs_to_explain(work).await?;
                Ok(Some(match purpose {
                    Purpose::ExplainAnalyze => pipeline.explain_analyze(outputs).await?,
                    _ => pipeline.explain(outputs).await?,
                }))
            };
            outcome.await.map_err(|error| interpreter.with_text_columns(error, statement))
        };
        statement.stack_size().around(explained).await
    }

    /// Plans a query, ready to run. Any other statement takes effect at once, and returns nothing.
    ///
    /// A statement set also runs at once, and returns what [`execute`](Self::execute) does.
    pub async fn run(&self, statement: &Statement) -> Result<Option<Run>> {
        let work = async {
            let pipeline = self.pipeline_of(statement);
            let mut need = Need::Tentative;
            loop {
                let interpreter = Interpreter { need, ..self.interpreter(&pipeline, Purpose::Run) };
                if let Some(outcome) = interpreter.attempt(statement).await {
                    return outcome.map_err(|error| interpreter.with_text_columns(error, statement));
                }
                need = Need::Settled;
            }
        };
        statement.stack_size().around(work).await
    }

    /// Plans a query for an engine in other processes, as `vaterite-ballista` does.
    ///
    /// A `COPY` or a statement set is an error. Any other statement takes effect here, at once, and returns nothing.
    pub async fn plan_standard(&self, statement: &Statement) -> Result<Option<StandardPlan>> {
        statement
            .stack_size()
            .around(async {
                let pipeline = self.pipeline_of(statement);
                let sinks = || Error::unsupported("COPY or a statement set on a cluster");
                let parsed = match statement.members {
                    Some(_) => return Err(sinks()),
                    None => statement.parse(pipeline.state().config_options())?,
                };
                if matches!(parsed, CopyTo(_)) {
                    return Err(sinks());
                }
                let interpreter = Interpreter { need: Need::Listed, ..self.interpreter(&pipeline, Purpose::Run) };
                match interpreter.interpret_parsed(statement, parsed).await? {
                    Some(Work::Query(query)) => Ok(Some(pipeline.standard(query).await?)),
                    Some(Work::Job(_)) => Err(sinks()),
                    None => Ok(None),
                }
            })
            .await
    }

    /// Optimizes the sinks that [`Table::write_to`] and [`Table::insert_into`] have recorded, and runs them as one job.
    ///
    /// The result has a row for each: its `sink` and the `rows` written. If one fails, no output changes. The sinks
    /// are forgotten either way. Dropping the future cancels the job.
    ///
    /// ```
    /// use datafusion::prelude::{col, lit};
    /// use vaterite_datafusion::{FileFormat, Options, TableEnvironment};
    ///
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// # let folder = tempfile::tempdir().unwrap();
    /// let environment = TableEnvironment::new(Options::default());
    /// environment.run_script("CREATE TABLE rides (minutes INT) AS VALUES (5), (45); CREATE TABLE long (minutes INT)").await?;
    ///
    /// let rides = environment.table("rides").await?;
    /// rides.write_to(folder.path().join("all.csv"), FileFormat::Csv)?;
    /// rides.filter(col("minutes").gt(lit(30)))?.insert_into("long").await?;
    /// assert_eq!(environment.explain_job().await?.plan.inputs.len(), 2);
    /// assert_eq!(environment.execute().await?.row_count(), 2);
    /// # Ok::<(), vaterite_datafusion::Error>(())
    /// # }).unwrap();
    /// ```
    pub async fn execute(&self) -> Result<QueryResult> {
        let sinks = std::mem::take(&mut *self.recorded.lock());
        let sinks = self.up_to_date_sinks(sinks).await?;
        self.interpreter(&self.pipeline(), Purpose::Run).run_job(sinks).await?.collect().await
    }

    /// Plans the job that [`execute`](Self::execute) would run. Nothing is written, and the sinks stay recorded.
    pub async fn explain_job(&self) -> Result<Explanation> {
        let pipeline = self.pipeline();
        let sinks = self.recorded.lock().clone();
        let job = Work::Job(self.up_to_date_sinks(sinks).await?);
        pipeline.explain(self.interpreter(&pipeline, Purpose::Explain).outputs_to_explain(job).await?).await
    }

    /// Ends each stream over an unbounded table that has been planned, and says whether there was one.
    ///
    /// It reads no more, passes on what it has read, and then ends as usual: a job writes its outputs. Windows that
    /// are still open are not emitted.
    pub fn stop_streams(&self) -> bool {
        self.supervision.stop.send(()).is_ok()
    }

    /// How many rows its streams have dropped so far, for coming behind the watermark.
    pub fn late_rows(&self) -> u64 {
        self.supervision.late_rows.load(Ordering::Relaxed)
    }

    /// [`declare`](Self::declare) for each statement of `script`, up to the first error.
    pub async fn declare_script(&self, script: &str) -> Result<()> {
        for statement in Statement::split(script) {
            self.declare(&statement).await?;
        }
        Ok(())
    }

    /// [`explain`](Self::explain) for each statement of `script`, up to the first error.
    pub async fn explain_script(&self, script: &str) -> Result<Vec<Explanation>> {
        let mut explanations = Vec::new();
        for statement in Statement::split(script) {
            explanations.extend(self.explain(&statement).await?);
        }
        Ok(explanations)
    }

    /// Runs each statement of `script` to its end, up to the first error, and returns the rows of each query.
    pub async fn run_script(&self, script: &str) -> Result<Vec<QueryResult>> {
        let mut results = Vec::new();
        for statement in Statement::split(script) {
            if let Some(run) = self.run(&statement).await? {
                results.push(run.collect().await?);
            }
        }
        Ok(results)
    }

    /// Adds a query to `plan` as it was written: bound and coerced, but not rewritten, with its subqueries in place.
    pub async fn import(&self, plan: &Plan, statement: &Statement) -> Result<NodeId> {
        statement
            .stack_size()
            .around(async {
                let pipeline = self.pipeline_of(statement);
                let bound = self.bind_query(&pipeline, statement).await?;
                pipeline.import(plan, bound).await
            })
            .await
    }

    /// Plans a statement as [`explain`](Self::explain) does, but into `plan`, and gives the root of its physical plan.
    ///
    /// A query that Vaterite cannot plan is an error here.
    pub async fn optimize(&self, plan: &Plan, statement: &Statement) -> Result<Option<NodeId>> {
        statement
            .stack_size()
            .around(async {
                let pipeline = self.pipeline_of(statement);
                let interpreter = self.interpreter(&pipeline, Purpose::Explain);
                match interpreter.interpret(statement).await? {
                    Some(work) => Ok(Some(pipeline.optimize(plan, interpreter.outputs_to_explain(work).await?).await?)),
                    None => Ok(None),
                }
            })
            .await
    }

    /// Hands the plan below `root` to DataFusion as it stands, without planning it.
    ///
    /// It must hold no correlated subquery, lateral join or group. A join without an algorithm loads its left input.
    pub async fn run_plan(&self, plan: &Plan, root: NodeId) -> Result<Run> {
        self.pipeline().prepare_plan(plan, root).await
    }

    async fn bind_query(&self, pipeline: &Pipeline, statement: &Statement) -> Result<LogicalPlan> {
        let parsed = statement.parse(pipeline.state().config_options())?;
        match self.interpreter(pipeline, Purpose::Explain).bind(statement, parsed).await? {
            statement if has_effect(&statement) => {
                Err(Error::sql("only a query can stand here, not a statement with an effect"))
            }
            query => Ok(query),
        }
    }

    pub(crate) fn pipeline(&self) -> Pipeline {
        Pipeline::new(self.context.state(), &self.options, self.supervision.clone(), None)
    }

    fn pipeline_of(&self, statement: &Statement) -> Pipeline {
        Pipeline::new(self.context.state(), &self.options, self.supervision.clone(), Some(statement))
    }

    fn interpreter<'a>(&'a self, pipeline: &'a Pipeline, purpose: Purpose) -> Interpreter<'a> {
        Interpreter {
            context: &self.context,
            catalog: &self.catalog,
            changing: &self.changing,
            pipeline,
            purpose,
            need: Need::Settled,
            reads_paths: self.options.paths_as_tables,
            opened: Default::default(),
        }
    }

    /// `bound`, over the files of its tables as they are now.
    pub(crate) async fn up_to_date(&self, bound: &LogicalPlan) -> Result<LogicalPlan> {
        let stack = Extent::of([bound])?.stack_size();
        stack.around(self.catalog.up_to_date(bound.clone(), Need::Settled, &self.context.state())).await
    }

    async fn up_to_date_sinks(&self, mut sinks: Vec<Sink>) -> Result<Vec<Sink>> {
        for sink in &mut sinks {
            *sink.query_mut() = Arc::new(self.up_to_date(sink.query()).await?);
        }
        Ok(sinks)
    }
}

impl fmt::Debug for TableEnvironment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableEnvironment").field("optimizer", &self.options.optimizer).finish_non_exhaustive()
    }
}
