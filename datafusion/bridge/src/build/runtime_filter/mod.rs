//! What a join, a top-N or an extreme finds out while it runs, on its way down to the scans.
//!
//! Such a filter is only an offer: the operator that made it rejects the same rows itself.

mod block;

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr, lit};
use vaterite_algebra::{ColumnId, NodeId};

pub(super) use self::block::BlockFilter;
use super::Builder;
use super::request::Request;
use super::subplan::{PhysicalValue, Subplan};
use crate::Result;
use crate::guards::runtime_filter_keys::can_filter;

/// A chain of joins would otherwise hand quadratically many to its scans.
const MOST_FILTERS: usize = 12;

/// The part of a runtime filter that its operator fills in.
pub(super) type DynamicFilter = Arc<DynamicFilterPhysicalExpr>;

#[derive(Clone)]
pub(super) struct RuntimeFilter {
    /// The node that fills it in.
    pub(super) owner: NodeId,
    expr: DynamicFilter,
    /// The columns that have the values of its keys, in the node that it has come down to.
    pub(super) keys: Vec<ColumnId>,
    benefit: Benefit,
    /// Whether it has passed an operator that does much for each row.
    saves_work: bool,
}

/// What is known of a filter's use for single rows.
#[derive(Clone, Copy)]
pub(super) struct Benefit {
    /// The estimated share of the rows that pass it.
    pub(super) share: f64,
    pub(super) lookup: Lookup,
}

/// How a filter tests a row.
#[derive(Clone, Copy)]
pub(super) enum Lookup {
    Direct,
    /// In the table of the row's partition, which takes several times as long.
    Routed,
}

#[derive(Clone, Default)]
pub(super) struct RuntimeFilters(Vec<RuntimeFilter>);

impl Benefit {
    /// That of a bound, which only lets a scan skip files and row groups.
    pub(super) const PRUNING: Self = Self { share: 1.0, lookup: Lookup::Direct };

    fn is_selective(self) -> bool {
        let most_passing = match self.lookup {
            Lookup::Direct => 0.3,
            Lookup::Routed => 0.02,
        };
        self.share < most_passing
    }
}

impl Builder<'_> {
    /// Adds a filter on `keys` to the `request` for an input of `owner`, and gives it for that operator to fill in.
    ///
    /// The request must have all its columns already, as those decide the positions of the keys.
    pub(super) fn add_runtime_filter(
        &mut self,
        owner: NodeId,
        keys: Vec<ColumnId>,
        benefit: Benefit,
        request: &mut Request,
    ) -> Result<Option<DynamicFilter>> {
        // In a loop, what one round has filled in would stay for the next.
        if !self.pushes_down() || !self.settings().enable_dynamic_filter_pushdown || self.is_in_loop() {
            return Ok(None);
        }
        let mut values: Vec<PhysicalValue> = Vec::with_capacity(keys.len());
        for &key in &keys {
            let field = self.exporter.field(key)?;
            match request.columns.as_slice().binary_search(&key) {
                Ok(position) if can_filter(field.data_type()) => {
                    values.push(Arc::new(Column::new(field.name(), position)));
                }
                _ => return Ok(None),
            }
        }
        let expr = Arc::new(DynamicFilterPhysicalExpr::new(values, lit(true)));
        let RuntimeFilters(filters) = &mut request.filters;
        filters.push(RuntimeFilter { owner, expr: expr.clone(), keys, benefit, saves_work: false });
        filters.sort_by(|a, b| a.benefit.share.total_cmp(&b.benefit.share));
        filters.truncate(MOST_FILTERS);
        Ok(Some(expr))
    }
}

impl RuntimeFilter {
    /// Whether it saves more than testing each row takes.
    pub(super) fn is_worth_testing(&self) -> bool {
        self.saves_work && self.benefit.is_selective()
    }

    /// The filter over the rows of `input`.
    pub(super) fn over(&self, input: &Subplan) -> Result<PhysicalValue> {
        Ok(self.expr.clone().with_new_children(input.values(&self.keys)?)?)
    }
}

impl RuntimeFilters {
    /// Those that an input can apply. `source` gives its column that has the value of an output, if one does.
    pub(super) fn below(&self, source: impl Fn(ColumnId) -> Option<ColumnId>) -> Self {
        let moved = |filter: &RuntimeFilter| {
            let keys = filter.keys.iter().map(|&key| source(key)).collect::<Option<_>>()?;
            Some(RuntimeFilter { keys, expr: filter.expr.clone(), ..*filter })
        };
        Self(self.0.iter().filter_map(moved).collect())
    }

    /// The same filters, below an operator that does much for each row.
    pub(super) fn saving_work(mut self) -> Self {
        self.0.iter_mut().for_each(|filter| filter.saves_work = true);
        self
    }

    /// The most selective first.
    pub(super) fn iter(&self) -> impl Iterator<Item = &RuntimeFilter> {
        self.0.iter()
    }
}
