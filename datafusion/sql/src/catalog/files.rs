//! Tables of files: opening them when they are needed, and again when the files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{CreateExternalTable, LogicalPlan};
use vaterite_bridge::CatalogTable;
use vaterite_files::{Declaration, FileTable, Need, Origin, file_type_of, first_file, forget_files};

use super::{Catalog, Entry};
use crate::{Error, Result};

impl Catalog {
    pub(crate) fn register_folder(&self, folder: &Path) -> Result<()> {
        let mut tables = FileTable::all_in(folder)?.into_iter();
        tables.try_for_each(|(name, files)| self.insert(&name, Entry::Unopened(Arc::new(files))))?;
        self.folders.write().push(folder.to_owned());
        Ok(())
    }

    /// The entry of this name, with its files opened as they are now.
    pub(crate) async fn open(&self, name: &str, need: Need, state: &SessionState) -> Result<Option<Entry>> {
        let name = &self.spelled(name);
        match self.get(name) {
            Some(Entry::Unopened(files)) => {
                let table = Declaration::Files(FileTable::clone(&files), None).open(name, need, state).await?;
                // Another statement may have opened it meanwhile, and declared constraints on it.
                if let Some(entry @ Entry::Unopened(_)) = self.entries.write().get_mut(name) {
                    *entry = Entry::Table(Arc::new(table));
                }
            }
            Some(Entry::Table(old)) => {
                if let Some(new) = Origin::successor(&old, need, state).await? {
                    self.replace(name, &old, new);
                }
            }
            _ => {}
        }
        Ok(self.get(name))
    }

    fn replace(&self, name: &str, old: &Arc<CatalogTable>, new: CatalogTable) {
        let has_changed = Origin::of(&new).zip(Origin::of(old)).is_some_and(|(new, old)| !new.has_files_of(old));
        let [old_names, new_names] =
            [&**old, &new].map(|it| Vec::from_iter(it.description().columns.iter().map(|it| it.name.clone())));
        let mut entries = self.entries.write();
        match entries.get_mut(name) {
            Some(Entry::Table(current)) if Arc::ptr_eq(current, old) => *current = Arc::new(new),
            _ => return,
        }
        for entry in entries.values().filter(|_| has_changed) {
            let Entry::Table(child) = entry else { continue };
            child.doubt_recorded(name);
            // A foreign key names the columns of its parent by position.
            if !new_names.starts_with(&old_names) {
                child.update(|table| table.foreign_keys.retain(|key| *key.parent != *name));
            }
        }
    }

    /// Makes a table of the file, folder or pattern that `name` spells, if it can be one.
    pub(crate) async fn open_path(&self, name: &str, need: Need, state: &SessionState) -> Result<Option<Entry>> {
        let path = Path::new(name);
        let found = if name.contains(['.', '/']) && path.exists() { FileTable::at(path)? } else { None };
        let declaration = match (found, file_type_of(&first_file(path))) {
            (Some(files), _) => Declaration::Files(files, None),
            (None, Some(file_type)) if path.exists() || name.contains(['*', '?']) => {
                let no_columns = Arc::new(DFSchema::empty());
                let create = CreateExternalTable::builder(TableReference::bare(name), name, file_type, no_columns);
                Declaration::External(Box::new(create.build()))
            }
            _ => return Ok(None),
        };
        let table = declaration.open(name, need, state).await?;
        self.paths.write().insert(name.to_owned());
        self.supersede(Arc::new(table));
        Ok(self.get(name))
    }

    /// `plan`, which may have been bound long ago, over its tables as they are now.
    pub(crate) async fn up_to_date(
        &self,
        mut plan: LogicalPlan,
        need: Need,
        state: &SessionState,
    ) -> Result<LogicalPlan> {
        for old in CatalogTable::read_by(&plan)? {
            let Some(origin) = Origin::of(&old) else { continue };
            let name = old.description().name.clone();
            let is_akin =
                |entry| matches!(entry, Entry::Table(it) if Origin::of(&it).is_some_and(|it| it.is_akin_to(origin)));
            if !self.get(&name).is_some_and(is_akin) {
                continue;
            }
            let Some(Entry::Table(new)) = self.open(&name, need, state).await? else { continue };
            if Arc::ptr_eq(&old, &new) {
                continue;
            }
            let [before, now] = [&old, &new].map(|table| table.arrow_schema());
            let [before, now] = [&before, &now].map(|it| it.fields().iter().map(|it| (it.name(), it.data_type())));
            if !before.eq(now) {
                return Err(Error::sql(format!(
                    "the columns of `{name}` have changed since a view or a query was made of it"
                )));
            }
            let replace = |node| match node {
                LogicalPlan::TableScan(mut scan)
                    if source_as_provider(&scan.source).is_ok_and(|it| std::ptr::addr_eq(&*it, &*old)) =>
                {
                    scan.source = provider_as_source(new.clone());
                    Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
                }
                other => Ok(Transformed::no(other)),
            };
            plan = plan.transform_up_with_subqueries(replace)?.data;
        }
        Ok(plan)
    }

    /// Lets no table answer from what it knew before a job wrote to some places, and makes tables of new files there.
    ///
    /// `is_written` tells whether a path overlaps with one of those.
    pub(crate) fn note_files(
        &self,
        locations: impl Fn(&CatalogTable) -> Vec<PathBuf>,
        is_written: impl Fn(&Path) -> bool,
        state: &SessionState,
    ) {
        forget_files(state);
        for entry in self.entries.read().values() {
            if let Entry::Table(table) = entry
                && locations(table).iter().any(|path| is_written(path))
            {
                table.note_write();
                Origin::of(table).inspect(|origin| origin.note_write());
            }
        }
        let folders = self.folders.read().clone();
        // A folder that can no longer be read has no new tables.
        let found = folders.iter().filter(|it| is_written(it)).flat_map(|it| FileTable::all_in(it).unwrap_or_default());
        for (name, files) in found.filter(|(_, files)| is_written(files.path())) {
            self.entries.write().entry(name).or_insert(Entry::Unopened(Arc::new(files)));
        }
    }
}
