//! What a reader asks of its input.

use vaterite_algebra::{ColumnId, ColumnSet, NodeId, SortKey};

use super::first_ranks::RankLimit;
use super::runtime_filter::RuntimeFilters;
use crate::profile::Cut;

/// Only the columns are binding. The filters and the limits are offers, which an operator may use or drop.
#[derive(Clone)]
pub(super) struct Request {
    pub(super) columns: ColumnSet,
    /// Rows that fail one of these may be left out.
    pub(super) filters: RuntimeFilters,
    pub(super) limit: Option<RowLimit>,
    pub(super) ranks: Option<RankLimit>,
}

/// The reader needs only so many rows.
#[derive(Clone, Copy)]
pub(super) struct RowLimit {
    /// The node that drops the others.
    pub(super) owner: NodeId,
    pub(super) rows: usize,
    /// The key by which it keeps the first ones. Without one, it keeps those that come first.
    pub(super) by: Option<SortKey>,
}

impl Request {
    /// All rows.
    pub(super) fn of(columns: ColumnSet) -> Self {
        Self { columns, filters: RuntimeFilters::default(), limit: None, ranks: None }
    }

    /// The same, with more columns.
    pub(super) fn and_columns(mut self, columns: impl IntoIterator<Item = ColumnId>) -> Self {
        self.columns.extend(columns);
        self
    }

    /// The limit, if the reader keeps the rows that come first.
    pub(super) fn first_rows(&self) -> Option<RowLimit> {
        self.limit.filter(|limit| limit.by.is_none())
    }

    /// For `columns` of an input that has a row for each of the reader's. `source` gives the column that an output copies.
    pub(super) fn below(&self, columns: ColumnSet, source: impl Fn(ColumnId) -> Option<ColumnId>) -> Self {
        let renamed = |limit: RowLimit| match limit.by {
            Some(key) => {
                Some(RowLimit { by: Some(SortKey::new(source(key.column)?, key.direction, key.nulls)), ..limit })
            }
            None => Some(limit),
        };
        Self { columns, limit: self.limit.and_then(renamed), filters: self.filters.below(source), ranks: None }
    }
}

impl RowLimit {
    /// The record of its use at `node`. If that yields fewer rows than the limit, it has lost none.
    pub(super) fn applied_at(self, node: NodeId) -> Cut {
        Cut { owner: self.owner, applied_at: node, harmless_counts: Some(0..=(self.rows as u64).saturating_sub(1)) }
    }
}
