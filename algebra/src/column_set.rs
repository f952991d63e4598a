//! Sets of columns.

use std::fmt;

use smallvec::SmallVec;

use crate::ColumnId;

/// A set of columns, in the order of their ids. Small sets need no allocation.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnSet(SmallVec<[ColumnId; ColumnSet::INLINE]>);

impl Clone for ColumnSet {
    #[inline]
    fn clone(&self) -> Self {
        match *self.0 {
            [only] => only.into(),
            _ => Self(SmallVec::from_slice(&self.0)),
        }
    }
}

impl ColumnSet {
    /// The most members that a set holds without allocating.
    pub const INLINE: usize = 4;

    /// The empty set.
    #[inline]
    pub const fn new() -> Self {
        Self(SmallVec::new_const())
    }

    /// The members, in ascending order.
    #[inline]
    pub fn as_slice(&self) -> &[ColumnId] {
        &self.0
    }

    /// The members, in ascending order.
    #[inline]
    pub fn iter(&self) -> std::iter::Copied<std::slice::Iter<'_, ColumnId>> {
        self.0.iter().copied()
    }

    /// The number of members.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no members.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `column` is a member.
    #[inline]
    pub fn contains(&self, column: ColumnId) -> bool {
        match *self.0 {
            [first, .., last] if column < first || last < column => false,
            ref members => members.binary_search(&column).is_ok(),
        }
    }

    /// Adds `column`, and says whether it was new.
    #[inline]
    pub fn insert(&mut self, column: ColumnId) -> bool {
        if self.0.last().is_none_or(|&last| last < column) {
            self.0.push(column);
            return true;
        }
        self.0.binary_search(&column).map_err(|position| self.0.insert(position, column)).is_err()
    }

    /// Removes `column`, and says whether it was a member.
    pub fn remove(&mut self, column: ColumnId) -> bool {
        self.0.binary_search(&column).map(|position| self.0.remove(position)).is_ok()
    }

    /// Whether every member is also in `other`.
    #[inline]
    pub fn is_subset(&self, other: &Self) -> bool {
        match *self.0 {
            [only] => other.contains(only),
            _ => self.len() <= other.len() && self.iter().all(|column| other.contains(column)),
        }
    }

    /// Whether no member is in `other`.
    #[inline]
    pub fn is_disjoint(&self, other: &Self) -> bool {
        !self.iter().any(|column| other.contains(column))
    }

    /// The members of either set.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let mut all = self.clone();
        all.extend(other);
        all
    }

    /// The members of both sets.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.filtered(|column| other.contains(column))
    }

    /// The members that are not in `other`.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        self.filtered(|column| !other.contains(column))
    }

    #[inline]
    fn filtered(&self, keep: impl Fn(ColumnId) -> bool) -> Self {
        let mut kept = Self::new();
        self.iter().filter(|&column| keep(column)).for_each(|column| kept.0.push(column));
        kept
    }
}

impl Extend<ColumnId> for ColumnSet {
    #[inline]
    fn extend<I: IntoIterator<Item = ColumnId>>(&mut self, columns: I) {
        self.0.extend(columns);
        if !self.0.is_sorted_by(|a, b| a < b) {
            self.0.sort();
            self.0.dedup();
        }
    }
}

impl FromIterator<ColumnId> for ColumnSet {
    #[inline]
    fn from_iter<I: IntoIterator<Item = ColumnId>>(columns: I) -> Self {
        let mut set = Self::new();
        set.extend(columns);
        set
    }
}

impl From<ColumnId> for ColumnSet {
    #[inline]
    fn from(column: ColumnId) -> Self {
        Self(SmallVec::from_buf_and_len([column; Self::INLINE], 1))
    }
}

impl From<&[ColumnId]> for ColumnSet {
    fn from(columns: &[ColumnId]) -> Self {
        columns.iter().copied().collect()
    }
}

impl<const N: usize> From<[ColumnId; N]> for ColumnSet {
    fn from(columns: [ColumnId; N]) -> Self {
        columns.into_iter().collect()
    }
}

impl<'a> IntoIterator for &'a ColumnSet {
    type Item = ColumnId;
    type IntoIter = std::iter::Copied<std::slice::Iter<'a, ColumnId>>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for ColumnSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(ColumnId::index)).finish()
    }
}
