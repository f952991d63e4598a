//! How often each value of a column occurs, from its stored rows, its common values and its counted ones.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::UInt64Type;
use hashbrown::HashMap;
use parking_lot::RwLock;
use vaterite_algebra::{KeyCounts, KeyFrequencies, NO_ROW, Sample};

use crate::file::arrays;
use crate::hashing::{self, Family, NULL};
use crate::record::EXTREMES;
use crate::sample::StoredSample;

/// Each list is made on first use, and kept.
pub(crate) struct Frequencies {
    /// It has no rows if they were left out.
    sample: Arc<StoredSample>,
    /// By recorded column.
    lists: Vec<OnceLock<Option<List>>>,
    matches: RwLock<HashMap<Pair, Matches>>,
}

struct List {
    counts: Arc<KeyCounts>,
    /// That of each listed value.
    hashes: Arc<[u64]>,
}

/// A column, and the address of another's hashes.
type Pair = (usize, usize);

struct Matches {
    positions: Arc<[u32]>,
    /// It keeps that address from being used again.
    _other: Arc<[u64]>,
}

impl Frequencies {
    pub(crate) fn new(sample: Arc<StoredSample>) -> Self {
        let lists = sample.record.entry.columns.iter().map(|_| OnceLock::new()).collect();
        Self { sample, lists, matches: RwLock::default() }
    }

    fn list(&self, column: usize) -> Option<&List> {
        self.lists.get(self.sample.recorded(column)?)?.get_or_init(|| self.make_list(column)).as_ref()
    }

    fn family(&self, column: usize) -> Option<Family> {
        Some(Family::of(self.sample.record.schema.field(self.sample.recorded(column)?).data_type()))
    }

    fn make_list(&self, column: usize) -> Option<List> {
        let record = &self.sample.record;
        let recorded = self.sample.recorded(column)?;
        let measures = &record.entry.columns[recorded];
        let filled = (record.entry.rows? - measures.nulls) as f64;
        let Stored { mut hashes, mut rows, of_row } = self.stored(column)?;
        if !record.is_stored_whole() {
            let mut counted = self.counted(recorded)?;
            let counted_rows: f64 = counted.values().map(|&rows| rows as f64).sum();
            let uncounted_values = (measures.distinct as f64 - counted.len() as f64).max(1.0);
            let exact: Vec<Option<u64>> = hashes.iter().map(|hash| counted.remove(hash)).collect();
            // The other values share the rows that are neither counted nor stored. In a unique column they have none.
            let stored: f64 = rows.iter().zip(&exact).filter(|it| it.1.is_none()).map(|it| f64::from(*it.0)).sum();
            let average = (filled - counted_rows) / uncounted_values;
            let unseen = ((filled - counted_rows - stored) / uncounted_values).min(average - 1.0).max(0.0) as f32;
            for (rows, exact) in rows.iter_mut().zip(exact) {
                *rows = exact.map_or(*rows + unseen, |exact| exact as f32);
            }
            let mut unsampled: Vec<(u64, u64)> = counted.into_iter().collect();
            unsampled.sort_unstable();
            hashes.extend(unsampled.iter().map(|&(hash, _)| hash));
            rows.extend(unsampled.iter().map(|&(_, rows)| rows as f32));
        }
        let other_rows = (filled - rows.iter().map(|&rows| f64::from(rows)).sum::<f64>()).max(0.0);
        let other_values = (measures.distinct as f64 - rows.len() as f64).clamp(0.0, other_rows);
        let counts = KeyCounts::new(rows, (other_values, other_rows), measures.nulls as f64, of_row);
        Some(List { counts: Arc::new(counts), hashes: hashes.into() })
    }

    fn stored(&self, column: usize) -> Option<Stored> {
        if self.sample.stored_rows() == 0 {
            return Some(Stored::default());
        }
        let codes = self.sample.codes(column)?;
        // By code, the first row and the number of rows. Close integers keep their order, which is kind to caches.
        let mut seen = vec![(NO_ROW, 0u32); codes.iter().max().map_or(0, |&code| code as usize + 1)];
        for (&code, row) in codes.iter().zip(0..).filter(|&(&code, _)| code != 0) {
            let (first, rows) = &mut seen[code as usize];
            *first = row.min(*first);
            *rows += 1;
        }
        let mut positions = vec![NO_ROW; seen.len()];
        let (mut firsts, mut rows) = (Vec::new(), Vec::new());
        for (position, (first, count)) in positions.iter_mut().zip(seen).filter(|(_, (_, count))| *count > 0) {
            *position = firsts.len() as u32;
            firsts.push(first);
            rows.push(count as f32);
        }
        let values = self.sample.values(self.sample.recorded(column)?)?;
        let hashes = hashing::of_column(&take(values, &UInt32Array::from(firsts), None).ok()?).ok()?;
        Some(Stored { hashes, rows, of_row: codes.iter().map(|&code| positions[code as usize]).collect() })
    }

    /// The values whose rows are known, by their hashes.
    fn counted(&self, recorded: usize) -> Option<HashMap<u64, u64>> {
        let record = &self.sample.record;
        let with_rows = |values: &ArrayRef, rows: &[u64]| {
            Some(hashing::of_column(values).ok()?.into_iter().zip(rows.to_vec()).filter(|&(hash, _)| hash != NULL))
        };
        let common = &record.entry.columns[recorded].common_counts;
        let mut counted: HashMap<_, _> =
            with_rows(&record.values[recorded].slice(EXTREMES, common.len()), common)?.collect();
        if let Some(position) = record.entry.frequent_columns.iter().position(|&it| it == recorded) {
            let frequent = &record.frequent[position];
            let rows = arrays::decode(&frequent.rows).ok()?;
            let values = arrays::decode(&frequent.values).ok()?;
            counted.extend(with_rows(&values, rows.as_primitive_opt::<UInt64Type>()?.values())?);
        }
        Some(counted)
    }
}

/// The distinct values among the stored rows.
#[derive(Default)]
struct Stored {
    hashes: Vec<u64>,
    rows: Vec<f32>,
    /// The position of each row's value, or [`NO_ROW`] for NULL.
    of_row: Vec<u32>,
}

impl KeyFrequencies for Frequencies {
    fn is_skewed(&self, column: usize) -> bool {
        let measures = self.sample.recorded(column).and_then(|recorded| self.sample.record.entry.columns.get(recorded));
        measures.is_some_and(|measures| measures.is_skewed)
    }

    fn counts(&self, column: usize) -> Option<Arc<KeyCounts>> {
        Some(self.list(column)?.counts.clone())
    }

    fn matches(&self, column: usize, other: &dyn KeyFrequencies, other_column: usize) -> Option<Arc<[u32]>> {
        let other: &Self = (other as &dyn Any).downcast_ref()?;
        if self.family(column)? != other.family(other_column)? {
            return None;
        }
        let theirs = &other.list(other_column)?.hashes;
        let pair = (column, theirs.as_ptr().addr());
        if let Some(known) = self.matches.read().get(&pair) {
            return Some(known.positions.clone());
        }
        let by_hash: HashMap<u64, u32> = theirs.iter().copied().zip(0..).collect();
        let positions = self.list(column)?.hashes.iter().map(|hash| by_hash.get(hash).copied().unwrap_or(NO_ROW));
        let found = Matches { positions: positions.collect(), _other: theirs.clone() };
        Some(self.matches.write().entry(pair).or_insert(found).positions.clone())
    }
}

impl fmt::Debug for Frequencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frequencies").field("table", &self.sample.record.entry.name).finish_non_exhaustive()
    }
}
