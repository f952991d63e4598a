//! Giving records to the tables of a catalog. Columns are matched by name and type, never by position.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::execution::{SessionState, SessionStateBuilder};
use vaterite_algebra::{
    ColumnStatistics, Enforcement, ForeignKey, KeyKind, Nullability, Table, TableKey, TableStatistics, Value,
};

use super::Statistics;
use super::record::{EXTREMES, Link, Measures, Record};
use super::sample::StoredSample;
use crate::catalog::{Catalog, CatalogTable, Entry, FileStamp, Storage};
use crate::{Result, types};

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

/// A record, and the table that has its name now.
struct Match {
    record: Arc<Record>,
    table: Arc<CatalogTable>,
    /// For each recorded column, its position in the table.
    current: Vec<Option<usize>>,
}

/// Makes a table without rows or constraints of each record that the catalog has no entry for.
pub(crate) fn register_tables(statistics: &Statistics, catalog: &Catalog) -> Result<()> {
    for record in statistics.tables.iter().filter(|record| catalog.get(&record.entry.name).is_none()) {
        let name = &record.entry.name;
        let table = CatalogTable::new(name, Storage::absent(name, record.schema.clone())?);
        catalog.insert(name, Entry::Table(Arc::new(table)))?;
    }
    Ok(())
}

pub(crate) async fn load(statistics: &Statistics, catalog: &Catalog, state: &SessionState) -> Result<Vec<StaleTable>> {
    register_tables(statistics, catalog)?;
    let (mut matches, mut stale) = (Vec::new(), Vec::new());
    for record in &statistics.tables {
        let table = open(record, catalog, state).await?;
        let schema = table.schema();
        let change = match (&record.entry.files, table.path()) {
            _ if !has_columns(&schema, record) => Some(Change::Columns),
            (Some(files), Some(path)) if *files != FileStamp::all_at(path)? => Some(Change::Files),
            _ => None,
        };
        stale.extend(change.map(|change| StaleTable { name: record.entry.name.clone(), change }));
        matches.push(Match { record: record.clone(), table, current: positions(&record.schema, &schema) });
    }
    // The environment's own state refers to the catalog, which would then never be freed.
    let evaluator = SessionStateBuilder::new_with_default_features().with_config(state.config().clone()).build();
    let evaluator = Arc::new(evaluator);
    for one in &matches {
        one.table.update(|table| one.constrain(table, &matches));
        if let Some(rows) = one.record.entry.rows {
            one.table.set_statistics(one.statistics(rows, &evaluator));
        }
    }
    Ok(stale)
}

/// Unchanged CSV files get the recorded columns, which a schema may have declared when they were analyzed.
async fn open(record: &Record, catalog: &Catalog, state: &SessionState) -> Result<Arc<CatalogTable>> {
    let name = &record.entry.name;
    if let Some(Entry::Unopened(files)) = catalog.get(name) {
        let mut table = CatalogTable::new(name, files.open(name, state, None).await?);
        if !has_columns(&table.schema(), record)
            && record.entry.files == table.path().map(FileStamp::all_at).transpose()?
        {
            table = CatalogTable::new(name, files.open(name, state, Some(record.schema.clone())).await?);
        }
        catalog.supersede(Arc::new(table));
    }
    catalog.open_table(name, state).await
}

fn has_columns(schema: &Schema, record: &Record) -> bool {
    positions(&record.schema, schema).into_iter().eq((0..schema.fields().len()).map(Some))
}

/// For each column of `from`, the one of its name and type in `to`.
fn positions(from: &Schema, to: &Schema) -> Vec<Option<usize>> {
    let find = |name: &str, data_type| to.column_with_name(name).filter(|(_, it)| it.data_type() == data_type);
    from.fields().iter().map(|field| Some(find(field.name(), field.data_type())?.0)).collect()
}

impl Match {
    fn all_current(&self, recorded: &[usize]) -> Option<Vec<usize>> {
        recorded.iter().map(|&column| self.current[column]).collect()
    }

    /// Adds the recorded constraints as they were stated, but for those that were stated anew or lost a column.
    fn constrain(&self, table: &mut Table, all: &[Match]) {
        let entry = &self.record.entry;
        // Rows in memory are checked against each constraint as it is declared, and these were not.
        if let Storage::Memory(_) = self.table.storage() {
            return;
        }
        let enforcement = |is_enforced| if is_enforced { Enforcement::Enforced } else { Enforcement::NotEnforced };
        for column in entry.not_null.iter().filter_map(|&column| self.current[column]) {
            table.columns[column].nullability = Nullability::NotNull;
        }
        let (stated_keys, stated_references) = (table.keys.len(), table.foreign_keys.len());
        for key in &entry.keys {
            let Some(columns) = self.all_current(&key.columns) else { continue };
            let replaces = |stated: &TableKey| {
                (key.is_primary && stated.kind == KeyKind::Primary)
                    || (stated.columns.len() == columns.len() && columns.iter().all(|it| stated.columns.contains(it)))
            };
            if !table.keys[..stated_keys].iter().any(replaces) {
                let kind = if key.is_primary { KeyKind::Primary } else { KeyKind::Unique };
                table.keys.push(TableKey::new(columns, kind, enforcement(key.is_enforced)));
            }
        }
        for reference in &entry.foreign_keys {
            let link = &reference.link;
            let parent = all.iter().find(|other| other.record.entry.name == link.parent);
            let referred = parent.and_then(|parent| parent.all_current(&link.parent_columns));
            let Some((columns, referred)) = self.all_current(&link.columns).zip(referred) else { continue };
            let own = Link::normalized(&columns, &link.parent, &referred);
            let replaces = |it: &ForeignKey| Link::normalized(&it.columns, &it.parent, &it.parent_columns) == own;
            if !table.foreign_keys[..stated_references].iter().any(replaces) {
                let enforcement = enforcement(reference.is_enforced);
                table.foreign_keys.push(ForeignKey::new(columns, &link.parent, referred, enforcement));
            }
        }
    }

    fn statistics(&self, rows: u64, evaluator: &Arc<SessionState>) -> TableStatistics {
        let (record, entry) = (&self.record, &self.record.entry);
        let recorded = positions(&self.table.schema(), &record.schema);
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
    let value = |index| {
        let value = types::from_scalar(&ScalarValue::try_from_array(values, index).ok()?);
        (!value.is_null()).then_some(value)
    };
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
