//! A table as DataFusion reads it and as the algebra describes it.
//!
//! | File | Job |
//! |---|---|
//! | `statement` | the tables that one statement reads |
//! | `succession` | what a table keeps when its files are opened again |
//! | `measure`, `lines` | statistics that need no scan; those of CSV |

mod lines;
mod measure;
mod statement;
mod succession;

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::{MemTable, ScanArgs, ScanResult, Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Constraint, Statistics};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result as EngineResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use parking_lot::Mutex;
use vaterite_algebra::{Enforcement, Handle, KeyKind, Table, TableKey, TableKind, TableStatistics};
use vaterite_statistics::types::table_of;

pub use self::statement::{Tables, qualified_name};
pub use self::succession::Succession;
use crate::Result;

/// What [`Table::source`] holds. Two are equal if they are the same provider.
#[derive(Debug)]
pub(crate) struct Source(pub(crate) Arc<dyn TableProvider>);

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Source {}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(state);
    }
}

/// Where a table's rows are.
#[derive(Debug)]
pub enum Storage {
    /// In one partition that the environment owns.
    Memory(Arc<MemTable>),
    /// In local files, which are only read.
    Files(Files),
    /// With a provider that someone else made.
    Foreign(Arc<dyn TableProvider>),
    /// Nowhere: only its statistics were loaded.
    Absent(Arc<dyn TableProvider>),
}

/// A file, or the files below a folder.
#[derive(Debug)]
pub struct Files {
    /// The file or folder.
    pub root: PathBuf,
    /// Each file.
    pub paths: Vec<PathBuf>,
    /// What reads them.
    pub provider: Arc<dyn TableProvider>,
    /// DataFusion's own table of the files, if `provider` reads through one.
    pub listing: Option<Arc<ListingTable>>,
}

/// A column `AS PROCTIME()`.
#[derive(Clone, Debug)]
pub struct ProcessingTime {
    /// Its name.
    pub name: String,
    /// The number of stored columns ahead of it.
    pub position: usize,
}

/// A provider, with the constraints and statistics that DataFusion is not told about.
#[derive(Debug)]
pub struct CatalogTable {
    storage: Storage,
    provider: Arc<dyn TableProvider>,
    origin: Option<Box<dyn Any + Send + Sync>>,
    state: Mutex<TableState>,
}

#[derive(Debug)]
struct TableState {
    description: Arc<Table>,
    /// Whether the statistics of the description are as good as they will get.
    is_measured: bool,
    /// Whether it has been found out if its scans end.
    is_probed: bool,
    processing_time: Option<ProcessingTime>,
    /// What it has from a statistics file, if anything.
    recorded: Option<succession::Recorded>,
}

impl CatalogTable {
    /// A table that has not been measured yet.
    pub fn new(name: &str, storage: Storage) -> Self {
        let provider = match &storage {
            Storage::Memory(memory) => memory.clone() as Arc<dyn TableProvider>,
            Storage::Files(Files { provider, .. }) | Storage::Foreign(provider) | Storage::Absent(provider) => {
                provider.clone()
            }
        };
        let is_probed =
            !matches!(storage, Storage::Foreign(_)) || provider.is::<ListingTable>() || provider.is::<MemTable>();
        let description = describe(name, &provider);
        let state = TableState { description, is_measured: false, is_probed, processing_time: None, recorded: None };
        Self { storage, provider, origin: None, state: Mutex::new(state) }
    }

    /// Keeps what has opened it, for whoever can do so again.
    #[must_use]
    pub fn with_origin(self, origin: impl Any + Send + Sync) -> Self {
        Self { origin: Some(Box::new(origin)), ..self }
    }

    /// What has opened it.
    pub fn origin(&self) -> Option<&(dyn Any + Send + Sync)> {
        self.origin.as_deref()
    }

    /// The tables of a catalog that `plan` and its subqueries read.
    pub fn read_by(plan: &LogicalPlan) -> Result<Vec<Arc<Self>>> {
        let mut tables: Vec<Arc<Self>> = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Ok(provider) = source_as_provider(&scan.source)
                && let Ok(table) = (provider as Arc<dyn Any + Send + Sync>).downcast::<Self>()
                && !tables.iter().any(|known| Arc::ptr_eq(known, &table))
            {
                tables.push(table);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(tables)
    }

    /// Where its rows are.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The provider behind it, which can also be written to.
    pub fn provider(&self) -> Arc<dyn TableProvider> {
        self.provider.clone()
    }

    /// Its columns.
    pub fn arrow_schema(&self) -> SchemaRef {
        self.provider.schema()
    }

    /// Its file or folder, if it is [`Storage::Files`].
    pub fn path(&self) -> Option<&Path> {
        match &self.storage {
            Storage::Files(files) => Some(&files.root),
            _ => None,
        }
    }

    /// DataFusion's own table of files, if it reads through one.
    pub fn listing(&self) -> Option<&ListingTable> {
        match &self.storage {
            Storage::Files(files) => files.listing.as_deref(),
            _ => self.provider.downcast_ref(),
        }
    }

    /// Whether it is unbounded. That is known once it has been [measured](Self::measure).
    pub fn is_stream(&self) -> bool {
        self.description().kind == TableKind::Stream
    }

    /// Its column of processing time, which is computed and not stored.
    pub fn processing_time(&self) -> Option<ProcessingTime> {
        self.state.lock().processing_time.clone()
    }

    /// Declares its column of processing time.
    pub fn set_processing_time(&self, column: Option<ProcessingTime>) {
        self.state.lock().processing_time = column;
    }

    /// What the algebra knows of it.
    pub fn description(&self) -> Arc<Table> {
        self.state.lock().description.clone()
    }

    /// Changes its description.
    pub fn update(&self, change: impl FnOnce(&mut Table)) {
        change(Arc::make_mut(&mut self.state.lock().description));
    }

    /// Collects statistics, the first time and after each write.
    pub async fn measure(&self, state: &SessionState) -> Result<()> {
        // A provider says that it is unbounded only through the plan of a scan, which is not run.
        if !self.state.lock().is_probed {
            if self.provider.scan(state, None, &[], None).await.is_ok_and(|scan| scan.boundedness().is_unbounded()) {
                self.update(|table| table.kind = TableKind::Stream);
            }
            self.state.lock().is_probed = true;
        }
        if !self.state.lock().is_measured {
            self.set_statistics(self.measured(state).await?);
        }
        Ok(())
    }

    /// What is known of its rows now, without reading them.
    pub(crate) async fn measured(&self, state: &SessionState) -> Result<TableStatistics> {
        match self.storage {
            Storage::Absent(_) => Ok(TableStatistics::default()),
            _ => measure::measure(&self.provider, self.listing(), state).await,
        }
    }

    /// Gives it statistics in the place of measured ones, until the next write.
    pub fn set_statistics(&self, statistics: impl Into<Arc<TableStatistics>>) {
        let mut state = self.state.lock();
        Arc::make_mut(&mut state.description).statistics = statistics.into();
        state.is_measured = true;
    }

    /// Has it measured again, as its rows have changed.
    pub fn note_write(&self) {
        self.state.lock().is_measured = false;
    }
}

/// What the algebra knows of `provider`, which need not belong to a catalog.
fn describe(name: &str, provider: &Arc<dyn TableProvider>) -> Arc<Table> {
    if let Some(table) = provider.downcast_ref::<CatalogTable>() {
        return table.description();
    }
    let mut table = table_of(name, &provider.schema());
    for constraint in provider.constraints().iter().flat_map(|constraints| constraints.iter()) {
        let (columns, kind) = match constraint {
            Constraint::PrimaryKey(columns) => (columns, KeyKind::Primary),
            Constraint::Unique(columns) => (columns, KeyKind::Unique),
        };
        table.keys.push(TableKey::new(columns.clone(), kind, Enforcement::Enforced));
    }
    table.statistics = Arc::new(provider.statistics().as_ref().map(measure::convert).unwrap_or_default());
    if provider.is::<CteWorkTable>() {
        table.kind = TableKind::LoopVariable;
    }
    table.source = Some(Handle::new(Source(provider.clone())));
    Arc::new(table)
}

/// Reading only, and no constraints. Writes go through the environment, which checks them.
#[async_trait]
impl TableProvider for CatalogTable {
    fn schema(&self) -> SchemaRef {
        self.provider.schema()
    }

    fn table_type(&self) -> TableType {
        self.provider.table_type()
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.provider.get_column_default(column)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        self.provider.scan(state, projection, filters, limit).await
    }

    async fn scan_with_args<'a>(&self, state: &dyn Session, args: ScanArgs<'a>) -> EngineResult<ScanResult> {
        self.provider.scan_with_args(state, args).await
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        self.provider.supports_filters_pushdown(filters)
    }

    fn statistics(&self) -> Option<Statistics> {
        self.provider.statistics()
    }
}
