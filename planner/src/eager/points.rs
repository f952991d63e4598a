//! Where in a tree grouping pays. Work is counted in rows that an operator takes in.

use hashbrown::HashSet;
use vaterite_algebra::{ColumnSet, Grouping, NodeId, Quantifier};
use vaterite_metadata::{DistinctRowCount, RowCount, Source};

use super::arithmetic::may_overflow_early;
use super::tree::{Needs, Step, Tree};
use crate::Result;

/// The work of an early aggregate for each row, and for each group.
const ROW_WORK: f64 = 1.2;
const GROUP_WORK: f64 = 3.0;
/// A join with so many times the rows of its larger input is many-to-many.
const GROWTH: f64 = 1.5;
/// From so many grouping sets on, computing their finest first adds little even if it leaves every row.
const MANY_SETS: f64 = 3.0;

impl Tree<'_> {
    fn rows(&self, id: NodeId) -> Result<f64> {
        Ok(self.context.query().get(RowCount, id)?.value().unwrap_or(0.0))
    }

    /// The nodes of the tree at `root` whose grouping saves more work above them than it takes.
    pub(super) fn points(&self, root: NodeId, needs: &Needs) -> Result<HashSet<NodeId>> {
        let plan = self.context.plan();
        let sets = if let Grouping::Sets(sets) = &self.measures.aggregate.grouping { sets.sets.len() } else { 1 };
        let mut points = HashSet::new();
        // Each node comes with the work that its rows cause, up to the next early aggregate.
        let mut pending = vec![(root, needs.clone(), self.rows(root)? * sets as f64)];
        while let Some((id, needs, mut work)) = pending.pop() {
            let step = Step::of(plan, id);
            let rows = self.rows(id)?;
            let may_guess = sets as f64 >= MANY_SETS && work == self.rows(root)? * sets as f64;
            if !matches!(step, Step::Narrow) && self.pays(id, &self.keys(id, &needs), work, may_guess)? {
                points.insert(id);
                work = rows;
            }
            for (input, needs) in needs.below(plan, id) {
                let own = if matches!(step, Step::Join(_)) { self.rows(input)? } else { 0.0 };
                pending.push((input, needs, work + own));
            }
        }
        Ok(points)
    }

    fn pays(&self, id: NodeId, keys: &ColumnSet, work: f64, may_guess: bool) -> Result<bool> {
        let rows = self.rows(id)?;
        if work <= rows * ROW_WORK || !self.can_group(id, keys)? {
            return Ok(false);
        }
        let groups = self.context.query().ask(DistinctRowCount, id, keys.clone())?;
        let counted = groups.value().filter(|_| groups.source() != Source::Default);
        Ok(counted.map_or(may_guess, |groups| (1.0 - groups / rows) * work > rows * ROW_WORK + groups * GROUP_WORK))
    }

    pub(super) fn has_growing_join(&self, root: NodeId) -> Result<bool> {
        let plan = self.context.plan();
        let mut pending = vec![root];
        while let Some(id) = pending.pop() {
            match (Step::of(plan, id), plan.node(id).inputs()) {
                (Step::Leaf, _) => {}
                (_, &[left, right]) if self.rows(id)? > GROWTH * self.rows(left)?.max(self.rows(right)?) => {
                    return Ok(true);
                }
                (_, inputs) => pending.extend(inputs),
            }
        }
        Ok(false)
    }

    /// Whether `AggregateJoinTranspose` offers the same, without weights and with the query's own types.
    pub(super) fn is_one_step(&self, root: NodeId, points: &HashSet<NodeId>) -> bool {
        let plan = self.context.plan();
        let aggregate = self.measures.aggregate;
        let is_point = |&&input: &&NodeId| {
            let is_narrowing = matches!(Step::of(plan, input), Step::Narrow);
            points.contains(if is_narrowing { &plan.node(input).inputs()[0] } else { &input })
        };
        let Some(&side) = plan.node(root).inputs().iter().find(is_point) else { return false };
        let merges = |call: &vaterite_algebra::AggregateCall| {
            call.quantifier == Quantifier::All && call.function.name() != "avg" && !may_overflow_early(plan, call)
        };
        points.len() == 1
            && matches!(aggregate.grouping, Grouping::Keys(_))
            && aggregate.calls.iter().all(|(_, call)| merges(call))
            && self
                .measures
                .all_columns()
                .difference(&self.measures.key_columns())
                .is_subset(plan.node(side).column_set())
    }
}
