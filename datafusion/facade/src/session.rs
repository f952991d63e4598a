//! Vaterite inside your own DataFusion session.

use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::TableType;
use datafusion::prelude::{DataFrame, SessionContext};
use vaterite_bridge::session::{SessionPlanner, install};
use vaterite_bridge::statistics::Loaded;
use vaterite_bridge::{CatalogTable, Goal, Planned, Storage, qualified_name};
use vaterite_metadata::Provider;
use vaterite_planner::cost::formula_loader;

use crate::{AnalyzeOptions, Explanation, Feedback, Options, Result, StaleTable, Statistics};

/// Lets Vaterite plan the SQL and the DataFrames of a DataFusion session.
///
/// Call it after setting any rules or query planner of your own. Your logical rules still run first, and your physical
/// rules last. Your planner builds each of your extension nodes, and then gets the statement, with a scan in the place
/// of the planned query.
///
/// DataFusion's own rules get the queries that Vaterite cannot plan, and the reason is logged through `tracing`. A
/// provider's failure is an error, and so is a subquery that cannot be decorrelated: stock planning gets some of those
/// wrong.
///
/// ```
/// use datafusion::execution::SessionStateBuilder;
/// use datafusion::prelude::SessionContext;
/// use vaterite_datafusion::WithVaterite;
///
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let state = SessionStateBuilder::new_with_default_features().with_vaterite().build();
/// let context = SessionContext::new_with_state(state);
///
/// context.sql("CREATE TABLE rides (id INT, minutes INT) AS VALUES (1, 5), (2, 45)").await?;
/// let long = context.sql("SELECT id, minutes IN (SELECT max(minutes) FROM rides) FROM rides").await?;
/// assert_eq!(long.count().await?, 2);
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// # }).unwrap();
/// ```
pub trait WithVaterite: Sized + sealed::Sealed {
    /// Plans with the built-in providers and the standard phases.
    #[must_use]
    fn with_vaterite(self) -> Self {
        self.with_vaterite_options(Options::default())
    }

    /// Plans with the providers, the back end and the planner of `options`. DataFusion's settings stay the builder's.
    #[must_use]
    fn with_vaterite_options(self, options: Options) -> Self;
}

impl WithVaterite for SessionStateBuilder {
    fn with_vaterite_options(self, options: Options) -> Self {
        #[cfg(feature = "sql")]
        let options = vaterite_bridge::Options::from(&options);
        install(self, options)
    }
}

/// SQL, statistics, feedback, providers and explained plans, for a session [with Vaterite](WithVaterite).
///
/// What is loaded serves all further statements, also those of contexts that were made from this one's state.
///
/// ```
/// use datafusion::execution::SessionStateBuilder;
/// use datafusion::prelude::SessionContext;
/// use vaterite_datafusion::{AnalyzeOptions, VateriteContext, WithVaterite};
///
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let context = SessionContext::from(SessionStateBuilder::new_with_default_features().with_vaterite().build());
/// context.sql("CREATE TABLE rides (town TEXT) AS VALUES ('Oslo'), ('Oslo'), ('Oslo'), ('Bern')").await?;
///
/// let statistics = context.analyze(&AnalyzeOptions::default()).await?;
/// context.load_statistics(&statistics).await?;
///
/// let in_oslo = context.sql("SELECT * FROM rides WHERE town = 'Oslo'").await?;
/// assert_eq!(context.explain(&in_oslo).await?.plan.rows, Some(3.0));
/// # Ok::<(), vaterite_datafusion::Error>(())
/// # }).unwrap();
/// ```
pub trait VateriteContext: sealed::Sealed {
    /// [`SessionContext::sql`] with Vaterite's front end, which repairs the faults of DataFusion's binder and reads hints.
    ///
    /// As there, a query is only bound, and a statement such as `CREATE TABLE` takes effect at once.
    ///
    /// ```
    /// use datafusion::execution::SessionStateBuilder;
    /// use datafusion::prelude::SessionContext;
    /// use vaterite_datafusion::{VateriteContext, WithVaterite};
    ///
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// let context = SessionContext::from(SessionStateBuilder::new_with_default_features().with_vaterite().build());
    /// let sql = "SELECT k FROM (VALUES (1)) a (k) FULL JOIN (VALUES (2)) b (k) USING (k) WHERE k = 2";
    /// assert_eq!(context.vaterite_sql(sql).await?.count().await?, 1);
    /// # Ok::<(), vaterite_datafusion::Error>(())
    /// # }).unwrap();
    /// ```
    #[cfg(feature = "sql")]
    fn vaterite_sql(&self, sql: &str) -> impl Future<Output = Result<DataFrame>> + Send;

    /// Reads every table of every catalog, and collects statistics for [`load_statistics`](Self::load_statistics) or
    /// for a file. Views and unbounded tables are left out.
    ///
    /// Data that violates a table's constraint is an error. The tables must not change meanwhile.
    fn analyze(&self, options: &AnalyzeOptions) -> impl Future<Output = Result<Statistics>> + Send;

    /// Plans with `statistics` in the place of any loaded before, and returns the tables that have changed since.
    ///
    /// Tables are matched by name when a query reads them, so they may also be registered later. A recorded constraint
    /// is a fact only while its table has the files that were analyzed.
    fn load_statistics(&self, statistics: &Statistics) -> impl Future<Output = Result<Vec<StaleTable>>> + Send;

    /// Puts `provider` ahead of all others in the chain of metadata providers.
    fn add_provider(&self, provider: Provider) -> Result<()>;

    /// [`add_provider`](Self::add_provider) for a file of formulas, as `--provider` takes it.
    fn load_provider_file(&self, path: impl AsRef<Path>) -> Result<()>;

    /// Plans with the counts that `feedback` has, and with those that it [learns](Feedback::learn) later.
    fn use_feedback(&self, feedback: &Feedback) -> Result<()> {
        self.add_provider(feedback.provider())
    }

    /// Plans the query of `frame` without running it.
    fn explain(&self, frame: &DataFrame) -> impl Future<Output = Result<Explanation>> + Send;

    /// Plans the query of `frame`, and runs it to measure each node. Nothing is written.
    fn explain_analyze(&self, frame: &DataFrame) -> impl Future<Output = Result<Explanation>> + Send;
}

impl VateriteContext for SessionContext {
    #[cfg(feature = "sql")]
    async fn vaterite_sql(&self, sql: &str) -> Result<DataFrame> {
        vaterite_sql::sql_in_session(self, sql).await
    }

    async fn analyze(&self, options: &AnalyzeOptions) -> Result<Statistics> {
        let state = self.state();
        Statistics::collect(tables_of(&state, |_| true).await?, state, options).await
    }

    async fn load_statistics(&self, statistics: &Statistics) -> Result<Vec<StaleTable>> {
        let state = self.state();
        let planner = SessionPlanner::of(&state)?;
        let loaded = Loaded::new(statistics, &state);
        let is_analyzed = |name: &str| statistics.schemas().any(|(analyzed, _)| analyzed == name);
        let stale = loaded.stale(&tables_of(&state, is_analyzed).await?, &state).await?;
        planner.set_statistics(Arc::new(loaded));
        Ok(stale)
    }

    fn add_provider(&self, provider: Provider) -> Result<()> {
        let add = |options: &mut vaterite_bridge::Options| {
            options.providers = options.providers.clone().with_first(provider);
        };
        SessionPlanner::of(&self.state()).map(|planner| planner.update(add))
    }

    fn load_provider_file(&self, path: impl AsRef<Path>) -> Result<()> {
        self.add_provider(formula_loader().load(path)?)
    }

    async fn explain(&self, frame: &DataFrame) -> Result<Explanation> {
        Ok(plan(&self.state(), frame, Goal::Explain).await?.into_explanation()?)
    }

    async fn explain_analyze(&self, frame: &DataFrame) -> Result<Explanation> {
        let state = self.state();
        Ok(plan(&state, frame, Goal::Analyze).await?.analyze(state.task_ctx(), |_| None).await?)
    }
}

async fn plan(state: &SessionState, frame: &DataFrame, goal: Goal) -> Result<Planned> {
    let query = vaterite_bridge::query_of(frame.logical_plan());
    SessionPlanner::of(state)?.plan(&state.optimize(query)?, state, goal).await
}

/// The stored tables of all catalogs whose names are `wanted`, in the order of those names.
async fn tables_of(state: &SessionState, wanted: impl Fn(&str) -> bool) -> Result<Vec<Arc<CatalogTable>>> {
    let mut tables = Vec::new();
    for catalog_name in state.catalog_list().catalog_names() {
        let Some(catalog) = state.catalog_list().catalog(&catalog_name) else { continue };
        for schema_name in catalog.schema_names() {
            let Some(schema) = catalog.schema(&schema_name) else { continue };
            for table_name in schema.table_names() {
                let reference = TableReference::full(&*catalog_name, &*schema_name, &*table_name);
                let name = qualified_name(&reference, &state.config_options().catalog);
                if wanted(&name)
                    && let Some(provider) = schema.table(&table_name).await?.filter(is_stored)
                {
                    tables.push(Arc::new(CatalogTable::new(&name, Storage::Foreign(provider))));
                }
            }
        }
    }
    tables.sort_by_key(|table| table.description().name.clone());
    Ok(tables)
}

fn is_stored(provider: &Arc<dyn TableProvider>) -> bool {
    provider.table_type() != TableType::View && provider.get_logical_plan().is_none()
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::SessionStateBuilder {}
    impl Sealed for super::SessionContext {}
}
