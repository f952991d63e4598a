//! Which numbers of a node a user's provider has set.

use vaterite_algebra::{Aggregate, Filter, Grouping, NodeId};
use vaterite_metadata::{
    ColumnWidth, DistinctRowCount, Kind, OutputBytes, Query, Result, RowCount, RowWidth, Selectivity,
};
use vaterite_planner::cost::{CumulativeCost, OwnCost, Pricing};

/// A number of a node that comes from a provider other than the built-in ones.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Override {
    /// The name of its kind, such as `row_count`.
    pub kind: String,
    /// The name of the provider. That of a formula file is its path.
    pub provider: String,
}

/// Among the numbers that `explain` shows, and those of the node that they follow from.
pub(crate) fn of_node(query: &Query<'_>, id: NodeId, pricing: &Pricing) -> Result<Vec<Override>> {
    let node = query.plan().node(id);
    let mut found = Found { query, overrides: Vec::new() };
    found.look(RowCount, id, [()])?;
    if let Some(filter) = node.operator::<Filter>() {
        found.look(Selectivity, node.inputs()[0], [filter.predicate])?;
    }
    if let Some(Aggregate { grouping: Grouping::Keys(keys), .. }) = node.operator() {
        found.look(DistinctRowCount, node.inputs()[0], [keys[..].into()])?;
    }
    found.look(RowWidth, id, [()])?;
    let varies = |column: &_| query.plan().column(*column).data_type().fixed_width().is_none();
    found.look(ColumnWidth, id, node.columns().iter().copied().filter(varies))?;
    found.look(OutputBytes, id, [()])?;
    found.look(OwnCost, id, [pricing.clone()])?;
    found.look(CumulativeCost, id, [pricing.clone()])?;
    Ok(found.overrides)
}

struct Found<'a> {
    query: &'a Query<'a>,
    overrides: Vec<Override>,
}

impl Found<'_> {
    fn look<K>(&mut self, kind: K, node: NodeId, questions: impl IntoIterator<Item = K::Args>) -> Result<()>
    where
        K: Kind<Value: PartialEq>,
    {
        for args in questions.into_iter().filter(|_| !self.query.has_one_provider::<K>()) {
            if let Some(name) = self.query.provider_of(kind, node, args)?.filter(|name| !is_built_in(name)) {
                self.overrides.push(Override { kind: K::NAME.to_owned(), provider: name.to_owned() });
                break;
            }
        }
        Ok(())
    }
}

fn is_built_in(provider: &str) -> bool {
    matches!(provider, "built-in" | "costs")
}
