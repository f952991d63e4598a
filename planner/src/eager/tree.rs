//! The nodes that weights pass through, and the tree with its early aggregates.

use hashbrown::HashSet;
use vaterite_algebra::{ColumnSet, ExprId, Filter, Grouping, Join, NodeId, Plan, Project, Side, with_stack};
use vaterite_metadata::ColumnUniqueness;

use super::arithmetic::count_or;
use super::measures::{Fate, Measures, Weighted};
use crate::effects::is_pinned;
use crate::rewrite::{is_lateral, narrowed};
use crate::{Context, Result};

/// A tree of joins below an aggregate.
pub(super) struct Tree<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) measures: &'a Measures<'a>,
}

/// A node that treats equal rows alike, or else a leaf.
pub(super) enum Step<'a> {
    Join(&'a Join),
    Filter(ExprId),
    /// A projection that computes nothing.
    Narrow,
    Leaf,
}

impl<'a> Step<'a> {
    pub(super) fn of(plan: &'a Plan, id: NodeId) -> Self {
        let node = plan.node(id);
        if let Some(join) = node.exact_operator::<Join>() {
            let is_fixed = is_pinned(plan, join.condition) || is_lateral(plan, [node.inputs()[0], node.inputs()[1]]);
            if is_fixed { Self::Leaf } else { Self::Join(join) }
        } else if let Some(filter) = node.exact_operator::<Filter>().filter(|it| !is_pinned(plan, it.predicate)) {
            Self::Filter(filter.predicate).above_a_join(plan, id)
        } else if node.exact_operator::<Project>().is_some_and(|project| project.computed().is_empty()) {
            Self::Narrow.above_a_join(plan, id)
        } else {
            Self::Leaf
        }
    }

    fn above_a_join(self, plan: &'a Plan, id: NodeId) -> Self {
        match with_stack(|| Self::of(plan, plan.node(id).inputs()[0])) {
            Self::Leaf => Self::Leaf,
            _ => self,
        }
    }
}

/// What the nodes above ask of a node.
#[derive(Clone)]
pub(super) struct Needs {
    /// The columns that they read, other than for measures.
    columns: ColumnSet,
    fate: Fate,
}

impl Needs {
    pub(super) fn at_root(columns: ColumnSet) -> Self {
        Self { columns, fate: Fate::Joined }
    }

    /// The inputs of `id` that belong to the tree, with what is asked of each.
    pub(super) fn below(&self, plan: &Plan, id: NodeId) -> Vec<(NodeId, Self)> {
        let inputs = plan.node(id).inputs();
        let reading = |expr| self.columns.union(plan.expr(expr).columns());
        match Step::of(plan, id) {
            Step::Join(join) => {
                let sides = [Side::Left].into_iter().chain(join.kind.outputs_right().then_some(Side::Right));
                let fate = |side| if join.kind.pads(side) { Fate::Padded } else { self.fate };
                let needs = |side| Self { columns: reading(join.condition), fate: fate(side) };
                sides.map(|side| (inputs[side.index()], needs(side))).collect()
            }
            Step::Filter(predicate) => vec![(inputs[0], Self { columns: reading(predicate), fate: self.fate })],
            Step::Narrow => vec![(inputs[0], self.clone())],
            Step::Leaf => Vec::new(),
        }
    }
}

impl Tree<'_> {
    /// The columns that an early aggregate of `id` must group by.
    pub(super) fn keys(&self, id: NodeId, needs: &Needs) -> ColumnSet {
        let columns = self.context.plan().node(id).column_set();
        needs.columns.intersection(columns).union(&self.measures.waiting_columns(columns, needs.fate))
    }

    /// Whether grouping `id` by `keys` is valid, and may leave fewer rows.
    pub(super) fn can_group(&self, id: NodeId, keys: &ColumnSet) -> Result<bool> {
        let plan = self.context.plan();
        // Without keys it would make a row out of none. And a condition could tell 0 from -0.
        let is_valid = !keys.is_empty() && !keys.iter().any(|key| plan.column(key).data_type().has_distinct_equals());
        Ok(is_valid && !self.context.query().ask(ColumnUniqueness, id, keys.clone())?)
    }

    /// The aggregate over the tree at `root`, with the nodes in `points` grouped early.
    pub(super) fn rebuilt(&self, root: NodeId, needs: &Needs, points: &HashSet<NodeId>) -> Result<NodeId> {
        self.measures.finished(&self.weighted(root, needs, points)?)
    }

    fn weighted(&self, id: NodeId, needs: &Needs, points: &HashSet<NodeId>) -> Result<Weighted> {
        let plan = self.context.plan();
        let node = plan.node(id);
        let below = needs.below(plan, id).into_iter();
        let below = below.map(|(input, needs)| with_stack(|| self.weighted(input, &needs, points)));
        let mut below = below.collect::<Result<Vec<_>>>()?.into_iter();
        let rows = match (Step::of(plan, id), below.next()) {
            (Step::Join(join), Some(left)) => {
                let right = below.next().unwrap_or_else(|| self.measures.unweighted(node.inputs()[1]));
                let joined = plan.with_inputs(id, &[left.node, right.node])?;
                // A padded row stands for itself.
                let padded = |rows: Weighted, side| match rows.weight.filter(|_| join.kind.pads(side)) {
                    Some(weight) => Weighted { weight: Some(count_or(plan, weight, 1)), ..rows },
                    None => rows,
                };
                self.measures.multiplied(joined, [padded(left, Side::Left), padded(right, Side::Right)])
            }
            (Step::Filter(_), Some(rows)) => Weighted { node: plan.with_inputs(id, &[rows.node])?, ..rows },
            (_, Some(rows)) => {
                let values = rows.partials.iter().flatten().chain(&rows.weight);
                let kept = values.flat_map(|&value| plan.expr(value).columns()).chain(node.column_set()).collect();
                Weighted { node: narrowed(plan, rows.node, &kept)?, ..rows }
            }
            (_, None) => self.measures.unweighted(id),
        };
        let keys = self.keys(id, needs);
        if !points.contains(&id) || !self.can_group(rows.node, &keys)? {
            return Ok(rows);
        }
        self.measures.grouped(&rows, Grouping::Keys(keys.iter().collect()), needs.fate)
    }
}
