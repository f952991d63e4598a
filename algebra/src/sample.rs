//! Sampled rows. The core has no evaluator, so the engine stores them and counts over them.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use crate::{ColumnId, ExprId, Plan};

/// Stands for a row that does not exist: a foreign key without a partner, or the padding of an outer join.
pub const NO_ROW: u32 = u32::MAX;

/// Stored rows of one table.
///
/// The first rows are a uniform sample. The others are stored because sampled rows of other tables refer
/// to them, so that following [`Sample::partners`] gives a join synopsis.
pub trait Sample: Any + Debug + Send + Sync {
    /// The number of stored rows.
    fn stored_rows(&self) -> usize;

    /// How many of the first stored rows are a uniform sample, without replacement, of the whole table.
    fn uniform_rows(&self) -> usize;

    /// How the rows were chosen.
    fn selection(&self) -> Selection {
        Selection::Random
    }

    /// Whether the column at this position is stored.
    fn has_column(&self, _column: usize) -> bool {
        true
    }

    /// For each stored row, the stored row of `parent` that it joins with, or [`NO_ROW`].
    ///
    /// Columns are positions in the two tables, pair by pair, and a NULL joins with nothing. It is `None`
    /// unless `parent_columns` were unique and every partner in the whole parent table is stored.
    fn partners(&self, columns: &[usize], parent: &dyn Sample, parent_columns: &[usize]) -> Option<Arc<[u32]>>;

    /// For each stored row, a number that is equal exactly where the column's values are. NULL has 0.
    fn codes(&self, column: usize) -> Option<Arc<[u32]>>;

    /// The tuples, among `count`, for which `predicate` is true. `None` if it cannot be evaluated.
    ///
    /// `columns` has an entry for each column that the predicate reads, from this sample or another.
    fn select(&self, plan: &Plan, predicate: ExprId, columns: &[SampledColumn<'_>], count: usize) -> Option<RowSet>;

    /// Like [`select`](Self::select): for each tuple, a number that is equal where the values of an expression are.
    fn hashes(&self, _plan: &Plan, _expr: ExprId, _columns: &[SampledColumn<'_>], _count: usize) -> Option<Vec<u64>> {
        None
    }

    /// Like [`select`](Self::select): for each tuple, the value of an expression as a number, or NaN for NULL.
    ///
    /// A date counts days. A timestamp, a duration and an interval count nanoseconds.
    fn numbers(&self, _plan: &Plan, _expr: ExprId, _columns: &[SampledColumn<'_>], _count: usize) -> Option<Vec<f64>> {
        None
    }
}

/// How the rows of a [`Sample`] were chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Selection {
    /// All rows of the table are stored.
    Whole,
    /// Each row had the same chance, whatever became of its neighbours.
    Random,
    /// They come from a few runs of neighbours, so a value that is stored in runs may be missed though it is common.
    Blocks,
}

/// Where a column's values come from in [`Sample::select`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SampledColumn<'a> {
    /// The column as the predicate names it.
    pub id: ColumnId,
    /// The rows of its table.
    pub sample: &'a dyn Sample,
    /// Its position in that table.
    pub position: usize,
    /// The stored row of each tuple, where [`NO_ROW`] reads as NULL. `None` means all stored rows, in order.
    pub rows: Option<&'a [u32]>,
}

impl<'a> SampledColumn<'a> {
    /// The column `id`, read at `position` from `rows` of `sample`.
    pub fn new(id: ColumnId, sample: &'a dyn Sample, position: usize, rows: Option<&'a [u32]>) -> Self {
        Self { id, sample, position, rows }
    }
}

/// A set of row numbers, as a bitmap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RowSet(Vec<u64>);

impl RowSet {
    /// The rows whose bits are set: bit `i % 64` of word `i / 64` for row `i`.
    pub fn from_words(words: Vec<u64>) -> Self {
        Self(words)
    }

    /// The rows below `count`.
    pub fn all(count: usize) -> Self {
        let partial = (!count.is_multiple_of(64)).then(|| (1 << (count % 64)) - 1);
        Self(std::iter::repeat_n(u64::MAX, count / 64).chain(partial).collect())
    }

    /// Whether `row` is a member.
    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.0.get(row as usize / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    /// The number of members below `end`.
    pub fn count_below(&self, end: usize) -> usize {
        let whole: u32 = self.0.iter().take(end / 64).map(|word| word.count_ones()).sum();
        let partial = self.0.get(end / 64).map_or(0, |word| (word & ((1 << (end % 64)) - 1)).count_ones());
        (whole + partial) as usize
    }

    /// The members, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        (0u32..).step_by(64).zip(&self.0).flat_map(|(first, &word)| {
            let mut rest = word;
            std::iter::from_fn(move || {
                let bit = (rest != 0).then(|| rest.trailing_zeros())?;
                rest &= rest - 1;
                Some(first + bit)
            })
        })
    }

    /// The lowest `count` members, in ascending order.
    pub fn first(&self, count: usize) -> Vec<u32> {
        let mut members = Vec::with_capacity(count.min(self.0.len() * 64) + 64);
        for (first, mut rest) in (0u32..).step_by(64).zip(self.0.iter().copied()) {
            if members.len() >= count {
                break;
            } else if rest == u64::MAX {
                members.extend(first..first + 64);
                continue;
            }
            members.extend((0..rest.count_ones()).map(|_| {
                let bit = rest.trailing_zeros();
                rest &= rest - 1;
                first + bit
            }));
        }
        members.truncate(count);
        members
    }

    /// The members that `keep` accepts. It sees them in ascending order.
    #[must_use]
    pub fn filter(&self, mut keep: impl FnMut(u32) -> bool) -> Self {
        let filter_word = |(first, &word): (u32, &u64)| {
            let (mut rest, mut kept) = (word, 0);
            while rest != 0 {
                let bit = rest.trailing_zeros();
                kept |= u64::from(keep(first + bit)) << bit;
                rest &= rest - 1;
            }
            kept
        };
        Self((0u32..).step_by(64).zip(&self.0).map(filter_word).collect())
    }

    /// The members of both sets.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a & b).collect())
    }

    /// The members that are not in `other`.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(other.0.iter().chain(std::iter::repeat(&0))).map(|(a, b)| a & !b).collect())
    }
}
