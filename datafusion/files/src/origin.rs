//! How a table came from its files, so that it can be opened again: when they change, or to settle its types.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::listing::ListingTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use vaterite_bridge::{CatalogTable, Succession};

use crate::csv::InferredSchema;
use crate::folder::Contents;
use crate::{FileTable, Result, external};

/// What a statement needs of the tables that it opens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The start of a large CSV file may give its types. The statement is run again if they prove wrong.
    Tentative,
    /// Types that hold for all rows.
    Settled,
    /// Also DataFusion's own table of files, if that reads them right. No other can be sent to a cluster.
    Listed,
}

/// What makes a table.
#[derive(Debug)]
pub enum Declaration {
    /// Files that were found. CSV takes the columns that a schema has declared, if any.
    Files(FileTable, Option<SchemaRef>),
    /// `CREATE EXTERNAL TABLE`.
    External(Box<CreateExternalTable>),
}

/// What [`CatalogTable::origin`] holds for a table of files.
#[derive(Debug)]
pub struct Origin {
    declaration: Arc<Declaration>,
    need: Need,
    files: Vec<PathBuf>,
    /// From before the files were read.
    stamps: Vec<Stamp>,
    csv: Option<Arc<InferredSchema>>,
    is_outdated: AtomicBool,
}

/// A file, with its size and its time.
type Stamp = (PathBuf, Option<(u64, SystemTime)>);

/// Makes DataFusion list folders and read footers anew.
pub fn forget_files(state: &SessionState) {
    let caches = &state.runtime_env().cache_manager;
    caches.get_list_files_cache().inspect(|cache| cache.clear());
    caches.get_file_statistic_cache().inspect(|cache| cache.clear());
    caches.get_file_metadata_cache().clear();
}

impl Declaration {
    /// Reads what it takes to know the columns.
    pub async fn open(self, name: &str, need: Need, state: &SessionState) -> Result<CatalogTable> {
        Origin::examined(Arc::new(self), name, need, state).await?.into_table(name, state).await
    }

    /// Of all local files at its place, whether they are read or not.
    fn stamps(&self) -> Vec<Stamp> {
        let root = match self {
            Self::Files(table, _) => Some(&*table.path),
            Self::External(create) => external::root_of(create).filter(|_| !create.unbounded),
        };
        let Contents { files, others } = root.and_then(|root| Contents::of(root).ok()).unwrap_or_default();
        let stamp = |path: PathBuf| {
            let found = path.metadata().ok().filter(|found| found.is_file());
            (path, found.and_then(|found| Some((found.len(), found.modified().ok()?))))
        };
        files.into_iter().chain(others).map(stamp).collect()
    }

    fn contents(&self) -> Result<Contents> {
        match self {
            Self::Files(table, _) => Contents::of(&table.path),
            Self::External(create) => external::csv_files(create),
        }
    }
}

impl Origin {
    /// That of `table`, if it is one of files.
    pub fn of(table: &CatalogTable) -> Option<&Self> {
        table.origin()?.downcast_ref()
    }

    /// The files, if they were found and have no declared columns.
    pub fn undeclared_files(&self) -> Option<&FileTable> {
        let Declaration::Files(table, None) = &*self.declaration else { return None };
        Some(table)
    }

    /// Whether both are the same table, opened at different times.
    pub fn is_akin_to(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.declaration, &other.declaration)
    }

    /// Whether a cell that has not been read may still change a type.
    pub fn is_tentative(&self) -> bool {
        self.csv.as_ref().is_some_and(|csv| csv.is_tentative())
    }

    /// Whether its types can be settled without reading any more.
    pub fn is_examined(&self) -> bool {
        self.csv.as_ref().is_none_or(|csv| csv.is_examined())
    }

    /// Whether the values of its first rows may depend on later ones, and not only their types.
    pub fn rests_on_a_guess(&self) -> bool {
        self.csv.as_ref().is_some_and(|csv| csv.rests_on_a_guess())
    }

    /// Its declaration, if it is an external table in a local folder, to which a `COPY` could add rows.
    pub fn appendable(&self) -> Option<&CreateExternalTable> {
        let Declaration::External(create) = &*self.declaration else { return None };
        let is_folder = external::root_of(create)?.is_dir();
        let is_plain = self.csv.as_ref().is_none_or(|csv| csv.is_plainly_spelled());
        (is_folder && is_plain && !create.unbounded && create.order_exprs.is_empty()).then_some(create)
    }

    /// Whether both give the same rows of the same files.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.has_files_of(other) && self.csv.iter().zip(&other.csv).all(|(own, other)| own.reads_like(other))
    }

    /// If `column` is text though it has values too, the cell that makes it so, in words.
    pub fn misfit_in(&self, column: &str) -> Option<String> {
        self.csv.as_ref()?.misfit_in(column)
    }

    /// Has the table opened anew when it is next needed.
    pub fn note_write(&self) {
        self.is_outdated.store(true, Ordering::Relaxed);
    }

    /// Whether it was opened from the same files as `other`, and those had not changed.
    pub fn has_files_of(&self, other: &Self) -> bool {
        self.stamps == other.stamps && !other.is_outdated.load(Ordering::Relaxed)
    }

    /// The table to take the place of `table`, if that is out of date or does not meet the need.
    pub async fn successor(table: &CatalogTable, need: Need, state: &SessionState) -> Result<Option<CatalogTable>> {
        let Some(origin) = Self::of(table) else { return Ok(None) };
        let name = &*table.description().name.clone();
        let lacks_types = origin.is_tentative() && (need > Need::Tentative || origin.is_examined());
        let lacks_listing = need == Need::Listed && origin.need < need && !table.provider().is::<ListingTable>();
        let (next, succession) = if origin.has_changed() {
            forget_files(state);
            (Self::examined(origin.declaration.clone(), name, need, state).await?, Succession::OtherFiles)
        } else if lacks_types || lacks_listing {
            let Self { declaration, files, stamps, csv, .. } = origin;
            let (declaration, files, stamps, csv) = (declaration.clone(), files.clone(), stamps.clone(), csv.clone());
            (Self { declaration, need, files, stamps, csv, is_outdated: false.into() }, Succession::SameFiles)
        } else {
            return Ok(None);
        };
        let successor = next.into_table(name, state).await?;
        successor.inherit(table, succession);
        Ok(Some(successor))
    }

    fn has_changed(&self) -> bool {
        self.is_outdated.load(Ordering::Relaxed) || self.declaration.stamps() != self.stamps
    }

    async fn examined(declaration: Arc<Declaration>, name: &str, need: Need, state: &SessionState) -> Result<Self> {
        let stamps = declaration.stamps();
        let contents = declaration.contents()?;
        let files = contents.files.clone();
        let csv = match &*declaration {
            Declaration::Files(table, declared) => table.examine(name, declared.clone(), contents, state).await?,
            Declaration::External(create) => external::examine(create, contents, state).await?,
        };
        Ok(Self { declaration, need, files, stamps, csv, is_outdated: false.into() })
    }

    async fn into_table(mut self, name: &str, state: &SessionState) -> Result<CatalogTable> {
        if let Some(csv) = self.csv.as_mut().filter(|csv| self.need > Need::Tentative || csv.is_examined()) {
            *csv = csv.settle().await?;
        }
        let files = self.files.clone();
        let csv = self.csv.as_ref();
        let storage = match &*self.declaration {
            Declaration::Files(table, declared) => {
                table.storage(files, csv, declared.as_deref(), self.need, state).await?
            }
            Declaration::External(create) => external::storage(create, files, csv, self.need, state).await?,
        };
        Ok(CatalogTable::new(name, storage).with_origin(self))
    }
}
