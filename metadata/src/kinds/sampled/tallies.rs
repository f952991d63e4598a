//! What has been counted on samples, by what was counted and not by the node that asked.
//!
//! Each phase of planning makes new nodes for the same rows, and counting takes far longer than any other handler.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hashbrown::HashMap;
use vaterite_algebra::{ExprId, RowSet};

use crate::estimation::Repeats;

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

/// The partners that lead from a stored row of one table to one of another.
pub(super) type Path = Vec<PerRow>;

/// The way to a column.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) path: Path,
    /// That of its table's sample, which the plan keeps alive.
    pub(super) address: usize,
    pub(super) position: usize,
}

/// A predicate on some columns, among some rows or all.
type Selection = (ExprId, Vec<Place>, Option<Arc<RowSet>>);
/// The codes at the ends of some paths, among the first so many of some rows.
type Combination = (Vec<(Path, PerRow)>, Arc<RowSet>, usize);

pub(super) struct Tally<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Tally<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Hash + Eq, V: Clone> Tally<K, V> {
    pub(super) fn get_or(&self, key: K, count: impl FnOnce(&K) -> V) -> V {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let value = count(&key);
        self.0.borrow_mut().insert(key, value.clone());
        value
    }
}

#[derive(Default)]
pub(crate) struct Tallies {
    pub(super) selected: Tally<Selection, Option<Arc<RowSet>>>,
    /// The rows from which a path leads to one of a set.
    pub(super) leading_to: Tally<(Path, Arc<RowSet>), Arc<RowSet>>,
    pub(super) repeats: Tally<Combination, Repeats>,
}
