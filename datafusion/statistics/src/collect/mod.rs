//! The passes over the data. Only the first and the last read every column.
//!
//! | File | Job |
//! |---|---|
//! | `profile`, `column`, `distinct` | the first pass; one column of it; its distinct values |
//! | `rows` | rows that are set aside, and the uniform sample |
//! | `combinations` | distinct combinations of columns |
//! | `check` | whether enforced constraints hold |
//! | `keys` | likely keys |
//! | `references`, `similarity` | likely foreign keys; how they are ranked |
//! | `synopses` | the rows that sampled rows refer to |

mod check;
mod column;
mod combinations;
mod distinct;
mod keys;
mod profile;
mod references;
mod rows;
mod similarity;
mod synopses;

use std::sync::Arc;

use futures::future::try_join_all;
use tokio::sync::Semaphore;
use vaterite_algebra::{Enforcement, KeyKind, Nullability};
use vaterite_bridge::{CatalogTable, Storage};

use self::combinations::{MOST_HASHES, Slice};
use self::keys::{Keys, ascending};
use self::profile::Profile;
use self::references::Edge;
use self::synopses::Synopsis;
use super::file::arrays;
use super::record::{Entry, Key, Layout, Link, Record, Reference};
use super::{AnalyzeOptions, AnalyzeStage, Samples, Statistics};
use crate::Result;
use crate::engine::scan::{Scanner, spawn};
use crate::engine::{SessionState, current_stamps};

/// A second table keeps the cores busy while one is summed up or cannot be split. More would only take memory.
const TABLES_AT_ONCE: usize = 2;
/// About as often as a table is read to check or find its keys.
const PASSES_FOR_KEYS: u64 = 2;

/// Analyzes `tables`, which come in the order of their names.
pub async fn collect(
    tables: Vec<Arc<CatalogTable>>,
    state: SessionState,
    options: &AnalyzeOptions,
) -> Result<Statistics> {
    let mut records = Vec::new();
    let mut sources = Vec::new();
    let mut expected = 0.0;
    for table in tables {
        table.measure(&state).await?;
        records.push(declarations(&table, &state).await?);
        if has_data(&table) {
            expected += table.description().statistics.rows.unwrap_or(0.0);
            sources.push(table);
        }
    }
    let scanner = Scanner::new(state, options.observer.clone());
    scanner.begin(AnalyzeStage::Columns, expected as u64);
    let turns = Semaphore::new(TABLES_AT_ONCE);
    let tables = sources.into_iter().map(|source| async {
        let _turn = turns.acquire().await;
        Profile::of(source, &scanner, options).await
    });
    let tables = try_join_all(tables.collect::<Vec<_>>()).await?;
    let rows: u64 = tables.iter().map(|table| table.rows).sum();

    scanner.begin(AnalyzeStage::Keys, PASSES_FOR_KEYS * rows);
    let mut keys = Vec::new();
    for table in &tables {
        check::check(&scanner, table, &tables).await?;
        keys.push(keys::find(&scanner, table, referred_columns(table, &tables)).await?);
    }
    scanner.begin(AnalyzeStage::References, rows);
    let edges = references::find(&scanner, &tables, &keys).await?;
    let mut combinations = Vec::new();
    for (index, table) in tables.iter().enumerate() {
        combinations.push(count_combinations(&scanner, table, &keys[index], &edges, index).await?);
    }
    let mut synopses = Vec::new().into_iter();
    if options.samples == Samples::Keep {
        let is_fetched = |index| edges.iter().any(|edge| edge.parent == index);
        let fetched = tables.iter().enumerate().filter(|(index, it)| is_fetched(*index) && !it.is_sampled_whole());
        scanner.begin(AnalyzeStage::Synopses, fetched.map(|(_, table)| table.rows).sum());
        synopses = synopses::gather(&scanner, &tables, &edges).await?.into_iter();
    }

    for ((table, keys), combinations) in tables.into_iter().zip(keys).zip(combinations) {
        let index = records.partition_point(|record| *record.entry.name < *table.table.name);
        let record = &mut records[index];
        if let Some(synopsis) = synopses.next() {
            store(record, synopsis, table.sample.len()).await?;
        }
        record.entry.combinations = combinations;
        fill(record, table, keys);
    }
    Ok(Statistics { tables: records.into_iter().map(Arc::new).collect() })
}

/// A table that was declared without data is of unknown size, not empty.
fn has_data(table: &CatalogTable) -> bool {
    let description = table.description();
    match table.storage() {
        _ if description.columns.is_empty() || table.is_stream() => false,
        Storage::Absent(_) => false,
        Storage::Memory(_) => description.statistics.rows.is_some(),
        Storage::Files(_) | Storage::Foreign(_) => true,
    }
}

/// A record of what is known before any row is read. Files that change during the analysis then count as changed.
async fn declarations(source: &CatalogTable, state: &SessionState) -> Result<Record> {
    let table = source.description();
    let keys = table.keys.iter().map(|key| Key {
        columns: key.columns.clone(),
        is_primary: key.kind == KeyKind::Primary,
        is_enforced: key.enforcement == Enforcement::Enforced,
    });
    let foreign_keys = table.foreign_keys.iter().map(|key| Reference {
        link: Link {
            columns: key.columns.clone(),
            parent: key.parent.to_string(),
            parent_columns: key.parent_columns.clone(),
        },
        is_enforced: key.enforcement == Enforcement::Enforced,
    });
    // What a file's own schema says is nobody's promise about the next file.
    let schema = source.arrow_schema();
    let is_promised = |&position: &usize| {
        table.columns[position].nullability == Nullability::NotNull && schema.field(position).is_nullable()
    };
    let entry = Entry {
        name: table.name.to_string(),
        files: current_stamps(source, state).await?,
        not_null: (0..table.columns.len()).filter(is_promised).collect(),
        keys: keys.collect(),
        foreign_keys: foreign_keys.collect(),
        ..Entry::default()
    };
    Ok(Record { entry, schema, values: Vec::new(), rows: Vec::new() })
}

fn referred_columns(table: &Profile, all: &[Profile]) -> Vec<Vec<usize>> {
    let references = all.iter().flat_map(|child| &child.table.foreign_keys);
    references.filter(|key| key.parent == table.table.name).map(|key| ascending(&key.parent_columns)).collect()
}

/// The distinct combinations of the composite keys and foreign keys of the table at `index`.
async fn count_combinations(
    scanner: &Scanner,
    table: &Profile,
    keys: &Keys,
    edges: &[Edge],
    index: usize,
) -> Result<Vec<(Vec<usize>, u64)>> {
    let declared = table.table.keys.iter().map(|key| &key.columns);
    let declared = declared.chain(table.table.foreign_keys.iter().map(|key| &key.columns));
    let found = keys.all().chain(edges.iter().filter(|edge| edge.child == index).map(|edge| &edge.link.columns));
    let mut sets: Vec<_> = declared.chain(found).filter(|set| set.len() > 1).map(|set| ascending(set)).collect();
    sets.sort_unstable();
    sets.dedup();
    let is_filled = |set: &[usize]| set.iter().all(|&column| table.columns[column].measures.nulls == 0);
    let (full, others): (Vec<_>, Vec<_>) =
        sets.into_iter().partition(|set| is_filled(set) && keys.all().any(|key| key == set));
    let counts = combinations::count(scanner, table, &others, Slice::first(table.rows, MOST_HASHES)).await?;
    let others = others.into_iter().zip(counts.into_iter().map(|count| count.distinct));
    Ok(full.into_iter().map(|set| (set, table.rows)).chain(others).collect())
}

async fn store(record: &mut Record, synopsis: Synopsis, uniform_rows: usize) -> Result<()> {
    record.entry.sample = Some(Layout { uniform_rows, stored_rows: synopsis.rows.len(), links: synopsis.links });
    let columns = synopsis.rows.columns.into_iter().map(|array| spawn(move || Ok(arrays::encode_rows(&array)?)));
    record.rows = try_join_all(columns.collect::<Vec<_>>()).await?;
    Ok(())
}

fn fill(record: &mut Record, table: Profile, keys: Keys) {
    let entry = &mut record.entry;
    entry.rows = Some(table.rows);
    (entry.columns, record.values) = table.columns.into_iter().map(|column| (column.measures, column.values)).unzip();
    // For a key, the sketch is not needed.
    for key in keys.all() {
        if let &[column] = &key[..] {
            entry.columns[column].distinct = table.rows - entry.columns[column].nulls;
        }
    }
    let is_promised = |set: &[usize]| entry.keys.iter().any(|key| key.is_enforced && ascending(&key.columns) == set);
    let is_filled = |set: &[usize]| set.iter().all(|&column| entry.columns[column].nulls == 0);
    entry.likely_keys = keys.all().filter(|set| is_filled(set) && !is_promised(set)).cloned().collect();
}
