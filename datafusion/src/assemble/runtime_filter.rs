//! What a join or a top-N finds out while it runs, on its way down to the scans.
//!
//! Such a filter is only an offer: the operator that made it rejects the same rows itself.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{DFSchema, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr, lit};

/// A chain of joins would otherwise hand quadratically many to its scans.
const MOST_FILTERS: usize = 12;

#[derive(Clone)]
pub(super) struct RuntimeFilter {
    expr: Arc<DynamicFilterPhysicalExpr>,
    /// Where its keys are among the columns of the operator that it has come down to.
    keys: Vec<usize>,
    /// The estimated share of the rows that pass it.
    share: f64,
    lookup: Lookup,
    /// Whether it has passed an operator that does much for each row.
    saves_work: bool,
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

/// A filter would tell 0 from -0, which joins and groups take for equal.
fn may_hold_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => may_hold_floats(values),
        other => other.is_floating() || other.is_nested(),
    }
}

impl RuntimeFilter {
    /// Whether it saves more than testing each row takes.
    pub(super) fn is_worth_testing(&self) -> bool {
        let most_passing = match self.lookup {
            Lookup::Direct => 0.3,
            Lookup::Routed => 0.02,
        };
        self.saves_work && self.share < most_passing
    }

    /// The filter over rows of `schema`.
    pub(super) fn over(&self, schema: &Schema) -> Result<Arc<dyn PhysicalExpr>> {
        let key = |&position: &usize| Arc::new(Column::new(schema.field(position).name(), position)) as _;
        self.expr.clone().with_new_children(self.keys.iter().map(key).collect())
    }
}

impl RuntimeFilters {
    /// Adds a filter on `keys`, if they are plain columns of `input`, and gives it for its operator to fill in.
    pub(super) fn add(
        &mut self,
        keys: &[Arc<dyn PhysicalExpr>],
        input: &DFSchema,
        share: f64,
        lookup: Lookup,
    ) -> Option<Arc<DynamicFilterPhysicalExpr>> {
        let is_exact = |&position: &usize| !may_hold_floats(input.field(position).data_type());
        let position = |key: &Arc<dyn PhysicalExpr>| key.downcast_ref().map(Column::index).filter(is_exact);
        let positions = keys.iter().map(position).collect::<Option<_>>()?;
        let expr = Arc::new(DynamicFilterPhysicalExpr::new(keys.to_vec(), lit(true)));
        self.0.push(RuntimeFilter { expr: expr.clone(), keys: positions, share, lookup, saves_work: false });
        self.0.sort_by(|a, b| a.share.total_cmp(&b.share));
        self.0.truncate(MOST_FILTERS);
        Some(expr)
    }

    /// Those that an input can apply. `source` gives its column that has the value of an output, if one does.
    pub(super) fn below(&self, source: impl Fn(usize) -> Option<usize>) -> Self {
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
