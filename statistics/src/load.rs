//! Giving records to tables. Tables are matched by name, and columns by name and type, never by position.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Schema, SchemaRef};
use hashbrown::HashMap;
use parking_lot::Mutex;
use vaterite_algebra::{
    ColumnStatistics, Enforcement, ForeignKey, KeyKind, Nullability, Table, TableKey, TableStatistics, Value,
};

use crate::key_counts::Frequencies;
use crate::record::{EXTREMES, Link, Measures, Record};
use crate::sample::StoredSample;
use crate::{FileStamp, Functions, Statistics, adjust, types};

/// [`Statistics`] in use. Sampled rows are decoded once, for all the tables that are described with them.
pub struct Loaded {
    statistics: Statistics,
    /// Samples tell by the outer address that they were loaded together.
    functions: Arc<Arc<dyn Functions>>,
    /// By the name of a record, what it gave the last table.
    converted: Mutex<HashMap<String, Converted>>,
}

struct Converted {
    schema: SchemaRef,
    now: Option<Measured>,
    statistics: Arc<TableStatistics>,
}

/// The rows and the columns of a table that has changed.
type Measured = (Option<f64>, Vec<ColumnStatistics>);

/// Whether a table has the rows that were analyzed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// It is known to, so the constraints that were checked then are facts.
    Unchanged,
    /// It may not. Recorded constraints serve only estimates.
    MayHaveChanged,
}

/// A table as an engine has it now.
#[derive(Clone, Debug)]
pub struct CurrentTable {
    /// The name under which it was analyzed.
    pub name: Arc<str>,
    /// Its columns.
    pub schema: SchemaRef,
    /// Whether its rows are the same.
    pub freshness: Freshness,
}

/// A record, and the table that has its name now.
struct Match<'a> {
    record: &'a Record,
    /// For each recorded column, its position in the table.
    current: Vec<Option<usize>>,
    is_unchanged: bool,
}

impl Loaded {
    /// `functions` evaluates on samples what Arrow's kernels cannot.
    pub fn new(statistics: &Statistics, functions: Arc<dyn Functions>) -> Self {
        Self { statistics: statistics.clone(), functions: Arc::new(functions), converted: Mutex::default() }
    }

    /// The table `name` as it was analyzed, ready to be scanned in a plan. Its constraints are not enforced.
    pub fn table(&self, name: &str) -> Option<Table> {
        let schema = self.schema(name)?;
        let mut table = types::table_of(name, schema);
        let as_analyzed = |(name, schema): (&str, &SchemaRef)| CurrentTable {
            name: name.into(),
            schema: schema.clone(),
            freshness: Freshness::MayHaveChanged,
        };
        self.add_constraints(&mut table, &self.statistics.schemas().map(as_analyzed).collect::<Vec<_>>());
        table.statistics = self.statistics_of(name, schema).unwrap_or_default();
        Some(table)
    }

    /// The columns that the table `name` had.
    pub fn schema(&self, name: &str) -> Option<&SchemaRef> {
        Some(&self.record(name)?.schema)
    }

    /// The files that it had, if its rows were in files.
    pub fn files(&self, name: &str) -> Option<&[FileStamp]> {
        self.record(name)?.entry.files.as_deref()
    }

    /// Adds the recorded constraints to `table`. `current` has it, and the tables that it may refer to.
    pub fn add_constraints(&self, table: &mut Table, current: &[CurrentTable]) {
        let matched = |name: &str| {
            let table = current.iter().find(|table| *table.name == *name)?;
            let record = self.record(name)?;
            let is_unchanged = table.freshness == Freshness::Unchanged;
            Some(Match { record, current: positions(&record.schema, &table.schema), is_unchanged })
        };
        if let Some(own) = matched(&table.name) {
            let references = own.record.entry.foreign_keys.iter();
            own.constrain(table, &references.filter_map(|it| matched(&it.link.parent)).collect::<Vec<_>>());
        }
    }

    /// The statistics of the table `name`, for the columns that it has now.
    pub fn statistics_of(&self, name: &str, schema: &SchemaRef) -> Option<Arc<TableStatistics>> {
        self.converted(name, schema, None)
    }

    /// Likewise for a table whose rows have changed, fitted to what is cheaply known of it `now`.
    ///
    /// It is `None` if the table has changed too much, and `now` is the better guide.
    pub fn adjusted(&self, name: &str, schema: &SchemaRef, now: &TableStatistics) -> Option<Arc<TableStatistics>> {
        self.converted(name, schema, Some(now))
    }

    fn record(&self, name: &str) -> Option<&Arc<Record>> {
        let records = &self.statistics.tables;
        records.binary_search_by(|record| record.entry.name.as_str().cmp(name)).ok().map(|index| &records[index])
    }

    fn converted(&self, name: &str, schema: &SchemaRef, now: Option<&TableStatistics>) -> Option<Arc<TableStatistics>> {
        let measured = now.map(|now| (now.rows, now.columns.clone()));
        let mut converted = self.converted.lock();
        if let Some(known) = converted.get(name).filter(|known| known.schema == *schema && known.now == measured) {
            return Some(known.statistics.clone());
        }
        let statistics = Arc::new(self.convert(self.record(name)?, schema, now)?);
        converted.insert(
            name.to_owned(),
            Converted { schema: schema.clone(), now: measured, statistics: statistics.clone() },
        );
        Some(statistics)
    }

    fn convert(&self, record: &Arc<Record>, schema: &Schema, now: Option<&TableStatistics>) -> Option<TableStatistics> {
        let entry = &record.entry;
        let rows = entry.rows?;
        let growth = now.map_or(Some(1.0), |now| adjust::growth(rows, now))?;
        let mut recorded = positions(schema, &record.schema);
        let mut table = TableStatistics::default();
        table.rows = now.and_then(|now| now.rows).or(Some(rows as f64));
        for (position, recorded) in recorded.iter_mut().enumerate() {
            let now = now.and_then(|now| now.columns.get(position));
            let Some(at) = *recorded else {
                table.columns.push(now.cloned().unwrap_or_default());
                continue;
            };
            let mut column = self.column(&entry.columns[at], &record.values[at], rows);
            if let Some(now) = now {
                recorded.take_if(|_| adjust::has_moved(&column, now, growth));
                adjust::adjust_column(&mut column, now, rows, growth);
            }
            table.columns.push(column);
        }

        let current = positions(&record.schema, schema);
        let combination =
            |(columns, count): &(Vec<usize>, u64)| Some((all_at(&current, columns)?, *count as f64 * growth));
        table.likely_keys = entry.likely_keys.iter().filter_map(|key| all_at(&current, key)).collect();
        table.combinations = entry.combinations.iter().filter_map(combination).collect();
        let sample = Arc::new(StoredSample::new(record.clone(), recorded, self.functions.clone()));
        table.frequencies = Some(Arc::new(Frequencies::new(sample.clone())));
        table.sample = entry.sample.is_some().then_some(sample);
        Some(table)
    }

    fn column(&self, measures: &Measures, values: &ArrayRef, rows: u64) -> ColumnStatistics {
        let of_engine =
            || (0..values.len()).map(|row| self.functions.constant(values, row).unwrap_or(Value::Null)).collect();
        let values = types::values_of(values).unwrap_or_else(of_engine);
        let value = |index: usize| Some(values[index].clone()).filter(|value| !value.is_null());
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
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.statistics.fmt(f)
    }
}

/// For each column of `from`, the one of its name and type in `to`.
fn positions(from: &Schema, to: &Schema) -> Vec<Option<usize>> {
    let find = |name: &str, data_type| to.column_with_name(name).filter(|(_, it)| it.data_type() == data_type);
    from.fields().iter().map(|field| Some(find(field.name(), field.data_type())?.0)).collect()
}

fn all_at(positions: &[Option<usize>], columns: &[usize]) -> Option<Vec<usize>> {
    columns.iter().map(|&column| positions[column]).collect()
}

impl Match<'_> {
    fn all_current(&self, recorded: &[usize]) -> Option<Vec<usize>> {
        all_at(&self.current, recorded)
    }

    /// Adds the recorded constraints, but for those that were stated anew or lost a column.
    ///
    /// Once the rows may have changed, a constraint is no longer enforced, and so serves only estimates.
    fn constrain(&self, table: &mut Table, parents: &[Match<'_>]) {
        let entry = &self.record.entry;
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
            let parent = parents.iter().find(|other| other.record.entry.name == link.parent);
            let referred = parent.and_then(|parent| parent.all_current(&link.parent_columns));
            let Some((columns, referred)) = self.all_current(&link.columns).zip(referred) else { continue };
            let own = Link::normalized(&columns, &link.parent, &referred);
            let replaces = |it: &ForeignKey| Link::normalized(&it.columns, &it.parent, &it.parent_columns) == own;
            if !table.foreign_keys[..stated_references].iter().any(replaces) {
                let is_unchanged = self.is_unchanged && parent.is_some_and(|parent| parent.is_unchanged);
                let enforcement = enforcement(reference.is_enforced && is_unchanged);
                table.foreign_keys.push(ForeignKey::new(columns, &link.parent, referred, enforcement));
            }
        }
    }
}
