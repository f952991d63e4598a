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
//! | `frequencies` | the rows of each sampled value of a skewed key |
//! | `scan` | one pass over a table |

mod check;
mod column;
mod combinations;
mod distinct;
mod frequencies;
mod keys;
mod profile;
mod references;
mod rows;
mod scan;
mod similarity;
mod synopses;

use futures::{StreamExt, TryStreamExt, stream};
use vaterite_algebra::{Enforcement, KeyKind, Nullability};

use self::combinations::{MOST_HASHES, Slice};
use self::keys::{Keys, ascending};
use self::profile::Profile;
use self::references::Edge;
pub(crate) use self::rows::Reservoir;
pub(crate) use self::scan::Chunk;
use self::scan::{Scanner, on_all_cores, spawn};
use self::synopses::Synopsis;
use super::file::arrays;
use super::record::{Entry, Key, Layout, Link, Record, Reference};
use super::{AnalyzeOptions, AnalyzeStage, Input, Samples};
use crate::Result;

/// A second table keeps the cores busy while one is summed up or cannot be split. More would only take memory.
const TABLES_AT_ONCE: usize = 2;
/// About as often as a table is read to check or find its keys.
const PASSES_FOR_KEYS: u64 = 2;

/// A record for each of `inputs`, in the order of their names.
pub(crate) async fn collect(mut inputs: Vec<Input>, options: &AnalyzeOptions) -> Result<Vec<Record>> {
    inputs.sort_by(|a, b| a.table.name.cmp(&b.table.name));
    inputs.iter().try_for_each(|input| input.check(&inputs))?;
    let mut records: Vec<Record> = inputs.iter().map(declarations).collect();
    inputs.retain(|input| input.reader.is_some() && !input.schema.fields().is_empty());

    let scanner = Scanner::new(options.observer.clone());
    let expected: f64 = inputs.iter().filter_map(|input| input.table.statistics.rows).sum();
    scanner.begin(AnalyzeStage::Columns, expected as u64);
    let profiles: Vec<_> = inputs.into_iter().map(|input| Profile::of(input, &scanner, options)).collect();
    let mut tables: Vec<Profile> = stream::iter(profiles).buffer_unordered(TABLES_AT_ONCE).try_collect().await?;
    tables.sort_by(|a, b| a.table.name.cmp(&b.table.name));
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
    let is_read_again = |&(index, table): &(usize, &Profile)| {
        let is_fetched = options.samples == Samples::Keep && edges.iter().any(|edge| edge.parent == index);
        !table.is_sampled_whole() && (is_fetched || table.skewed_keys().next().is_some())
    };
    scanner.begin(AnalyzeStage::Synopses, tables.iter().enumerate().filter(is_read_again).map(|(_, it)| it.rows).sum());
    if options.samples == Samples::Keep {
        synopses = synopses::gather(&scanner, &tables, &edges).await?.into_iter();
    }

    for ((table, keys), combinations) in tables.into_iter().zip(keys).zip(combinations) {
        let index = records.partition_point(|record| *record.entry.name < *table.table.name);
        let record = &mut records[index];
        if let Some(synopsis) = synopses.next() {
            store(record, synopsis, table.sample.len()).await?;
        }
        record.entry.combinations = combinations;
        if record.entry.sample.as_ref().is_none_or(|layout| (layout.stored_rows as u64) < table.rows) {
            let counted = frequencies::count(&scanner, &table, options.samples).await?;
            (record.entry.frequent_columns, record.frequent) = counted.into_iter().unzip();
        }
        fill(record, table, keys);
    }
    Ok(records)
}

/// A record of what is known before any row is read.
fn declarations(input: &Input) -> Record {
    let table = &input.table;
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
    let schema = input.schema.clone();
    let is_promised = |&position: &usize| {
        table.columns[position].nullability == Nullability::NotNull && schema.field(position).is_nullable()
    };
    let entry = Entry {
        name: table.name.to_string(),
        files: input.files.clone(),
        not_null: (0..table.columns.len()).filter(is_promised).collect(),
        keys: keys.collect(),
        foreign_keys: foreign_keys.collect(),
        ..Entry::default()
    };
    Record::new(entry, schema)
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
    record.rows = on_all_cores(columns.collect()).await?;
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
