//! Giving tables their recorded statistics and constraints.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::execution::SessionState;
use vaterite_statistics::{CurrentTable, Freshness};

use super::evaluator::Evaluator;
use super::{Statistics, current_stamps};
use crate::{CatalogTable, Result, Storage};

/// A table that has changed since it was analyzed. Its statistics are scaled to its new size, or else dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StaleTable {
    /// The table's name.
    pub name: String,
    /// What is different.
    pub change: Change,
}

/// How a table differs from the one that was analyzed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Its files have other names, sizes or modification times.
    Files,
    /// It has other columns. Those that kept their name and type keep their statistics.
    Columns,
}

impl fmt::Display for StaleTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.change {
            Change::Files => "files",
            Change::Columns => "columns",
        };
        write!(f, "the {what} of table `{}` have changed since it was analyzed", self.name)
    }
}

/// [`Statistics`] in use.
#[derive(Debug)]
pub struct Loaded(vaterite_statistics::Loaded);

impl Loaded {
    /// Predicates are evaluated on samples under the settings of `state`.
    pub fn new(statistics: &Statistics, state: &SessionState) -> Self {
        Self(vaterite_statistics::Loaded::new(&statistics.0, Evaluator::shared(state)))
    }

    /// The recorded columns of `table`, if it has other columns though its files are unchanged.
    ///
    /// A schema may have declared those of CSV files when they were analyzed.
    pub async fn declared_columns(&self, table: &CatalogTable, state: &SessionState) -> Result<Option<SchemaRef>> {
        let Some(recorded) = self.0.schema(&table.description().name) else { return Ok(None) };
        let differs = !has_same_columns(&table.arrow_schema(), recorded);
        Ok((differs && self.has_same_files(table, state).await? == Some(true)).then(|| recorded.clone()))
    }

    /// Those of `tables` that have changed since they were analyzed.
    pub async fn stale(&self, tables: &[Arc<CatalogTable>], state: &SessionState) -> Result<Vec<StaleTable>> {
        let mut stale = Vec::new();
        for table in tables {
            let name = table.description().name.clone();
            let Some(recorded) = self.0.schema(&name) else { continue };
            let change = if !has_same_columns(&table.arrow_schema(), recorded) {
                Change::Columns
            } else if self.has_same_files(table, state).await? == Some(false) {
                Change::Files
            } else {
                continue;
            };
            stale.push(StaleTable { name: name.to_string(), change });
        }
        Ok(stale)
    }

    /// Gives each of `tables` the statistics and the constraints that are recorded under its name.
    pub async fn apply(&self, tables: &[Arc<CatalogTable>], state: &SessionState) -> Result<()> {
        let mut current = Vec::new();
        for table in tables {
            let name = table.description().name.clone();
            if self.0.schema(&name).is_none() {
                continue;
            }
            let schema = table.arrow_schema();
            // A table without data is only planned, and never read.
            let is_absent = matches!(table.storage(), Storage::Absent(_));
            let is_unchanged = is_absent || self.has_same_files(table, state).await? == Some(true);
            let statistics = match is_unchanged {
                true => self.0.statistics_of(&name, &schema),
                false => self.0.adjusted(&name, &schema, &table.measured(state).await?),
            };
            match statistics {
                Some(statistics) => table.set_statistics(statistics),
                None => table.note_write(),
            }
            let freshness = if is_unchanged { Freshness::Unchanged } else { Freshness::MayHaveChanged };
            current.push(CurrentTable { name, schema, freshness });
        }
        // Rows in memory are checked against each constraint as it is declared, and these were not.
        for table in tables.iter().filter(|table| !matches!(table.storage(), Storage::Memory(_))) {
            table.add_recorded(|table| self.0.add_constraints(table, &current));
        }
        Ok(())
    }

    /// It is `None` unless the rows were in files, and are.
    async fn has_same_files(&self, table: &CatalogTable, state: &SessionState) -> Result<Option<bool>> {
        let Some(mut recorded) = self.0.files(&table.description().name).map(<[_]>::to_vec) else { return Ok(None) };
        recorded.sort();
        Ok(current_stamps(table, state).await?.map(|current| current == recorded))
    }
}

fn has_same_columns(a: &Schema, b: &Schema) -> bool {
    let [a, b] = [a, b].map(|schema| schema.fields().iter().map(|field| (field.name(), field.data_type())));
    a.eq(b)
}
