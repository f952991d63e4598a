//! Giving records to tables. Tables are matched by name, and columns by name and type, never by position.

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use hashbrown::HashMap;
use parking_lot::Mutex;
use vaterite_algebra::{
    ColumnStatistics, Enforcement, ForeignKey, KeyKind, Nullability, Table, TableKey, TableStatistics, Value,
};
use vaterite_bridge::{CatalogTable, StatisticsSource, Storage, Tables};

use crate::engine::kernels::value_at;
use crate::engine::{Evaluator, SessionState, current_stamps};
use crate::record::{EXTREMES, Link, Measures, Record};
use crate::sample::StoredSample;
use crate::{Result, Statistics};

/// A table that has changed since it was analyzed. Its statistics are used as far as they still apply.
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

/// [`Statistics`] in use. Sampled rows are decoded once, for all the tables that are described with them.
pub struct Loaded {
    statistics: Statistics,
    evaluator: Arc<Evaluator>,
    /// For each record, the statistics that it gave the last table, and that table's columns.
    converted: Mutex<HashMap<String, (SchemaRef, Arc<TableStatistics>)>>,
}

/// A record, and the table that has its name now.
struct Match<'a> {
    record: &'a Arc<Record>,
    table: &'a CatalogTable,
    /// For each recorded column, its position in the table.
    current: Vec<Option<usize>>,
    /// Whether the rows are known to be those that the recorded constraints were checked against.
    is_unchanged: bool,
}

impl Loaded {
    /// Predicates are evaluated on samples under the settings of `state`.
    pub fn new(statistics: &Statistics, state: &SessionState) -> Self {
        Self { statistics: statistics.clone(), evaluator: Arc::new(Evaluator::new(state)), converted: Mutex::default() }
    }

    /// The recorded columns of `table`, if it has other columns though its files are unchanged.
    ///
    /// A schema may have declared those of CSV files when they were analyzed.
    pub async fn declared_columns(&self, table: &CatalogTable, state: &SessionState) -> Result<Option<SchemaRef>> {
        let Some(record) = self.record_of(table) else { return Ok(None) };
        let differs = !has_columns(&table.arrow_schema(), record);
        Ok((differs && has_same_files(record, table, state).await? == Some(true)).then(|| record.schema.clone()))
    }

    /// Those of `tables` that have changed since they were analyzed.
    pub async fn stale(&self, tables: &[Arc<CatalogTable>], state: &SessionState) -> Result<Vec<StaleTable>> {
        let mut stale = Vec::new();
        for table in tables {
            let Some(record) = self.record_of(table) else { continue };
            let change = if !has_columns(&table.arrow_schema(), record) {
                Change::Columns
            } else if has_same_files(record, table, state).await? == Some(false) {
                Change::Files
            } else {
                continue;
            };
            stale.push(StaleTable { name: record.entry.name.clone(), change });
        }
        Ok(stale)
    }

    /// Gives each of `tables` the statistics and the constraints that are recorded under its name.
    pub async fn apply(&self, tables: &[Arc<CatalogTable>], state: &SessionState) -> Result<()> {
        let mut matches = Vec::new();
        for table in tables {
            let Some(record) = self.record_of(table) else { continue };
            let is_unchanged = match table.storage() {
                // It is only planned, and never read.
                Storage::Absent(_) => true,
                _ if !self.has_promises_about(record) => false,
                _ => has_same_files(record, table, state).await? == Some(true),
            };
            let current = positions(&record.schema, &table.arrow_schema());
            matches.push(Match { record, table, current, is_unchanged });
        }
        for one in &matches {
            one.table.update(|table| one.constrain(table, &matches));
            if let Some(rows) = one.record.entry.rows {
                one.table.set_statistics(self.statistics_of(one, rows));
            }
        }
        Ok(())
    }

    fn record_of(&self, table: &CatalogTable) -> Option<&Arc<Record>> {
        let name = table.description().name.clone();
        let records = &self.statistics.tables;
        records.binary_search_by(|record| record.entry.name.as_str().cmp(&name)).ok().map(|index| &records[index])
    }

    /// Whether a recorded constraint depends on the rows of this table. Otherwise its files need not be looked at.
    fn has_promises_about(&self, record: &Record) -> bool {
        let entry = &record.entry;
        let mut references = self.statistics.tables.iter().flat_map(|child| &child.entry.foreign_keys);
        !(entry.not_null.is_empty() && entry.keys.is_empty() && entry.foreign_keys.is_empty())
            || references.any(|reference| reference.link.parent == entry.name)
    }

    fn statistics_of(&self, one: &Match<'_>, rows: u64) -> Arc<TableStatistics> {
        let schema = one.table.arrow_schema();
        let mut converted = self.converted.lock();
        if let Some((_, known)) = converted.get(&one.record.entry.name).filter(|(columns, _)| *columns == schema) {
            return known.clone();
        }
        let statistics = Arc::new(one.statistics(rows, &self.evaluator));
        converted.insert(one.record.entry.name.clone(), (schema, statistics.clone()));
        statistics
    }
}

#[async_trait]
impl StatisticsSource for Loaded {
    async fn describe(&self, tables: &Tables, state: &SessionState) -> Result<()> {
        self.apply(&tables.iter().cloned().collect::<Vec<_>>(), state).await
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.statistics.fmt(f)
    }
}

/// It is `None` unless the rows were in files, and are.
async fn has_same_files(record: &Record, table: &CatalogTable, state: &SessionState) -> Result<Option<bool>> {
    let Some(mut recorded) = record.entry.files.clone() else { return Ok(None) };
    recorded.sort();
    Ok(current_stamps(table, state).await?.map(|current| current == recorded))
}

fn has_columns(schema: &Schema, record: &Record) -> bool {
    positions(&record.schema, schema).into_iter().eq((0..schema.fields().len()).map(Some))
}

/// For each column of `from`, the one of its name and type in `to`.
fn positions(from: &Schema, to: &Schema) -> Vec<Option<usize>> {
    let find = |name: &str, data_type| to.column_with_name(name).filter(|(_, it)| it.data_type() == data_type);
    from.fields().iter().map(|field| Some(find(field.name(), field.data_type())?.0)).collect()
}

impl Match<'_> {
    fn all_current(&self, recorded: &[usize]) -> Option<Vec<usize>> {
        recorded.iter().map(|&column| self.current[column]).collect()
    }

    /// Adds the recorded constraints, but for those that were stated anew or lost a column.
    ///
    /// Once the rows may have changed, a constraint is no longer enforced, and so serves only estimates.
    fn constrain(&self, table: &mut Table, all: &[Match<'_>]) {
        let entry = &self.record.entry;
        // Rows in memory are checked against each constraint as it is declared, and these were not.
        if let Storage::Memory(_) = self.table.storage() {
            return;
        }
        let enforcement = |is_enforced| if is_enforced { Enforcement::Enforced } else { Enforcement::NotEnforced };
        for column in entry.not_null.iter().filter(|_| self.is_unchanged).filter_map(|&column| self.current[column]) {
            table.columns[column].nullability = Nullability::NotNull;
        }
        let stated_keys = table.keys.len();
        let stated_references = table.foreign_keys.len();
        for key in &entry.keys {
            let Some(columns) = self.all_current(&key.columns) else { continue };
            let replaces = |stated: &TableKey| {
                (key.is_primary && stated.kind == KeyKind::Primary)
                    || (stated.columns.len() == columns.len() && columns.iter().all(|it| stated.columns.contains(it)))
            };
            if !table.keys[..stated_keys].iter().any(replaces) {
                let kind = if key.is_primary { KeyKind::Primary } else { KeyKind::Unique };
                table.keys.push(TableKey::new(columns, kind, enforcement(key.is_enforced && self.is_unchanged)));
            }
        }
        for reference in &entry.foreign_keys {
            let link = &reference.link;
            let parents = || all.iter().filter(|other| other.record.entry.name == link.parent);
            let referred = parents().next().and_then(|parent| parent.all_current(&link.parent_columns));
            let Some((columns, referred)) = self.all_current(&link.columns).zip(referred) else { continue };
            let own = Link::normalized(&columns, &link.parent, &referred);
            let replaces = |it: &ForeignKey| Link::normalized(&it.columns, &it.parent, &it.parent_columns) == own;
            if !table.foreign_keys[..stated_references].iter().any(replaces) {
                let is_unchanged = self.is_unchanged && parents().all(|parent| parent.is_unchanged);
                let enforcement = enforcement(reference.is_enforced && is_unchanged);
                table.foreign_keys.push(ForeignKey::new(columns, &link.parent, referred, enforcement));
            }
        }
    }

    fn statistics(&self, rows: u64, evaluator: &Arc<Evaluator>) -> TableStatistics {
        let record = self.record;
        let entry = &record.entry;
        let recorded = positions(&self.table.arrow_schema(), &record.schema);
        let convert = |&it: &Option<usize>| it.map(|it| column(&entry.columns[it], &record.values[it], rows));
        let combination = |(columns, count): &(Vec<usize>, u64)| Some((self.all_current(columns)?, *count as f64));
        let mut table = TableStatistics::default();
        table.rows = Some(rows as f64);
        table.columns = recorded.iter().map(|it| convert(it).unwrap_or_default()).collect();
        table.likely_keys = entry.likely_keys.iter().filter_map(|key| self.all_current(key)).collect();
        table.combinations = entry.combinations.iter().filter_map(combination).collect();
        if entry.sample.is_some() {
            table.sample = Some(Arc::new(StoredSample::new(record.clone(), recorded, evaluator.clone())));
        }
        table
    }
}

fn column(measures: &Measures, values: &ArrayRef, rows: u64) -> ColumnStatistics {
    let value = |index| value_at(values, index);
    // NaN has no place on a line.
    let bound = |index| value(index).filter(|value| !matches!(value, Value::Float(float) if float.is_nan()));
    let per_row = |total: u64| (rows > 0).then(|| total as f64 / rows as f64);
    let common = (EXTREMES..).zip(&measures.common_counts).filter_map(|(at, &count)| value(at).zip(per_row(count)));
    let mut column = ColumnStatistics::default();
    column.null_fraction = per_row(measures.nulls);
    column.distinct = Some(measures.distinct as f64);
    (column.min, column.max) = (bound(0), bound(1));
    column.average_width = per_row(measures.bytes);
    column.most_common = common.collect();
    column.histogram = (EXTREMES + measures.common_counts.len()..values.len()).filter_map(bound).collect();
    column
}
