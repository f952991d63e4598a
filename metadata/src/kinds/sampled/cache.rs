//! A cache of counts on samples, keyed by predicate and rows rather than by plan node.
//!
//! Each phase of planning makes new nodes for the same rows, and counting takes far longer than any other handler.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hashbrown::HashMap;
use vaterite_algebra::{ExprId, RowSet};

use super::pairs::PairCount;
use crate::estimation::Repeats;
use crate::kinds::skewed::WeightCache;

/// A number for each stored row. Two are equal if they are the same array.
#[derive(Clone, Debug)]
pub(super) struct PerRow(pub(super) Arc<[u32]>);

impl PartialEq for PerRow {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for PerRow {}

impl Hash for PerRow {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

/// A chain of foreign keys. Each step maps a stored row to the stored row that it refers to.
pub(super) type Path = Vec<PerRow>;

/// A column, and the path from the root table to its table.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ColumnPath {
    pub(super) path: Path,
    /// The address of its table's sample, which the plan keeps alive.
    pub(super) address: usize,
    pub(super) position: usize,
}

/// A predicate, the columns that it reads, and the rows that it is tested on, if not all.
type Selection = (ExprId, Vec<ColumnPath>, Option<Arc<RowSet>>);
/// The grouping columns, the rows to group, and how many of those are in the uniform sample.
type Combination = (Vec<Coded>, Arc<RowSet>, usize);
/// Some inequalities, and the rows of each side with the columns that they read there.
type Pairing = (Vec<ExprId>, [(Arc<RowSet>, Vec<ColumnPath>); 2]);

/// A value that rows are grouped by.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Coded {
    /// The path to its table, and its codes there.
    Column(Path, PerRow),
    Expression(ExprId, Vec<ColumnPath>),
}

pub(crate) struct Cache<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub(crate) fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    pub(crate) fn get_or(&self, key: K, count: impl FnOnce(&K) -> V) -> V {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let value = count(&key);
        self.0.borrow_mut().insert(key, value.clone());
        value
    }
}

#[derive(Default)]
pub(crate) struct SampleCache {
    pub(super) selected: Cache<Selection, Option<Arc<RowSet>>>,
    /// The rows from which a path leads to one of a set.
    pub(super) leading_to: Cache<(Path, Arc<RowSet>), Arc<RowSet>>,
    pub(super) repeats: Cache<Combination, Option<Repeats>>,
    pub(super) reach: Cache<PerRow, Option<usize>>,
    pub(super) pairs: Cache<Pairing, Option<PairCount>>,
    pub(crate) weights: WeightCache,
}
