//! The distinct bindings of the outer columns, from a second reading of the left input.

use vaterite_algebra::{ColumnSet, Filter, Join, JoinKind, Limit, NodeId, Project, Side, Sort, Window, with_stack};

use super::{Bound, Domain};
use crate::rewrite::{Conjuncts, filtered};
use crate::{Error, Result};

impl Domain<'_> {
    /// The domain itself, or a superset of it.
    pub(super) fn bindings(&self) -> Result<Bound> {
        let (plan, copies) = (self.plan, self.new_copies());
        let distinct =
            plan.build_on(self.repeatable(self.left, &self.outer)?).aggregate(self.outer.as_slice(), Vec::new())?;
        let renamed = copies.iter().copied().zip(self.outer.iter().map(|column| plan.reference(column))).collect();
        Ok(Bound { node: distinct.apply(Project::new(copies.clone(), renamed))?.node(), copies })
    }

    /// A plan with at least the combinations of `columns` that `id` has, on every run.
    ///
    /// The left input is read a second time here, and a limit or a volatile filter might then keep other rows.
    /// Joins that only add to the rows of one side are left out too, which makes the second reading cheaper.
    fn repeatable(&self, id: NodeId, columns: &ColumnSet) -> Result<NodeId> {
        let (plan, node) = (self.plan, self.plan.node(id));
        let below = |input| with_stack(|| self.repeatable(input, columns));
        let has_all = |input: NodeId| columns.is_subset(plan.node(input).column_set());
        if let Some(filter) = node.operator::<Filter>() {
            let stable: Conjuncts =
                plan.conjuncts(filter.predicate).filter(|&conjunct| !plan.expr(conjunct).is_volatile()).collect();
            let needed =
                stable.iter().flat_map(|&conjunct| plan.expr(conjunct).columns()).chain(columns).collect::<ColumnSet>();
            let input = with_stack(|| self.repeatable(node.inputs()[0], &needed.intersection(node.column_set())));
            return input.and_then(|input| filtered(plan, input, stable)).or_else(|_| below(node.inputs()[0]));
        }
        if let Some(join) = node.operator::<Join>() {
            let only_adds = |side: Side| {
                join.kind != JoinKind::Inner && !join.kind.pads(side) && has_all(node.inputs()[side.index()])
            };
            if let Some(side) = [Side::Left, Side::Right].into_iter().find(|&side| only_adds(side)) {
                return below(node.inputs()[side.index()]);
            }
            if join.kind == JoinKind::Inner && !plan.expr(join.condition).is_volatile() {
                let needed = columns.union(plan.expr(join.condition).columns());
                let side = |&input: &NodeId| {
                    with_stack(|| self.repeatable(input, &needed.intersection(plan.node(input).column_set())))
                };
                return Ok(plan.with_inputs(id, &node.inputs().iter().map(side).collect::<Result<Vec<_>>>()?)?);
            }
        }
        if let Some(project) = node.operator::<Project>() {
            let computed: Vec<_> =
                project.computed().iter().copied().filter(|&(column, _)| columns.contains(column)).collect();
            if computed.iter().all(|&(_, definition)| !plan.expr(definition).is_volatile()) {
                let needed = computed
                    .iter()
                    .flat_map(|&(_, definition)| plan.expr(definition).columns())
                    .chain(columns)
                    .collect::<ColumnSet>();
                let needed = needed.intersection(plan.node(node.inputs()[0]).column_set());
                let input = with_stack(|| self.repeatable(node.inputs()[0], &needed))?;
                return Ok(plan.add(Project::new(columns.as_slice().to_vec(), computed), &[input])?);
            }
        }
        let only_drops_or_adds = node.operator::<Limit>().is_some()
            || node.operator::<Sort>().is_some()
            || node.operator::<Window>().is_some();
        match node.inputs() {
            &[input] if only_drops_or_adds && has_all(input) => below(input),
            _ if node.is_volatile() => {
                Err(Error::Correlated("a subquery that reads a value drawn by a volatile function".into()))
            }
            _ => Ok(id),
        }
    }
}
