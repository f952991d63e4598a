//! Runs the phases on each block once.
//!
//! Filters and columns travel from the readers to a block, so the first phase goes from the root to the leaves.
//! Metadata travels the other way, and so do all other phases.

use hashbrown::HashMap;
use vaterite_algebra::NodeId;

use super::candidates::Candidates;
use super::cuts::{cut_into_blocks, map_cuts, without_lone_refs};
use super::shapes::Shape;
use super::{Program, demand};
use crate::passes::{PRUNE_COLUMNS, prune_columns};
use crate::rewrite::{filtered, narrowed};
use crate::{PhaseReport, Result};

/// A whole plan after all phases.
pub(super) struct Outcome {
    pub(super) root: NodeId,
    pub(super) reports: Vec<PhaseReport>,
}

/// A block, or the rest of the plan.
struct Unit {
    /// The root that it had when it was cut, by which its cuts know it.
    name: NodeId,
    reports: Vec<PhaseReport>,
}

impl Program<'_> {
    /// Optimizes the plan with the sub-plans of the `chosen` shapes as blocks.
    pub(super) fn run_blocks(&self, root: NodeId, candidates: &Candidates, chosen: &[Shape]) -> Result<Outcome> {
        if chosen.is_empty() && candidates.required.is_empty() {
            let reports = self.run(root)?;
            return Ok(Outcome { root: reports.last().map_or(root, |last| last.root), reports });
        }
        let (plan, [first, rest]) = (self.context.plan(), self.split_at(1));
        let (uncut, (root, blocks)) = (root, cut_into_blocks(self.context, root, candidates, chosen)?);
        let mut units = match first.hand_down(root, &blocks, chosen)? {
            Ok(units) => units,
            Err(unfit) => {
                let others: Vec<Shape> = chosen.iter().copied().filter(|&shape| shape != unfit).collect();
                return self.run_blocks(uncut, candidates, &others);
            }
        };

        // The name of each block, under the root that it has now.
        let (mut optimized, mut names) = (HashMap::new(), HashMap::new());
        for unit in units.iter_mut().rev() {
            let relinked =
                map_cuts(plan, unit.reports[0].root, |cut| Ok(plan.add_cut(cut.over(plan, optimized[&cut.block])?)?))?;
            unit.reports.extend(rest.run(relinked)?);
            let root = unit.reports[1..].last().map_or(relinked, |last| last.root);
            optimized.insert(unit.name, root);
            names.insert(root, unit.name);
        }

        let mut reports =
            (0..self.phases.len()).map(|phase| self.joined(&units, phase, &names)).collect::<Result<Vec<_>>>()?;
        let last = reports.len() - 1;
        reports[last].root = without_lone_refs(plan, reports[last].root)?;
        Ok(Outcome { root: reports[last].root, reports })
    }

    /// Runs this program's one phase on the root, and then on each block with the demands of its readers.
    ///
    /// It gives up at an `optional` block that could fail on one reader's rows in computing a column for another.
    fn hand_down(
        &self,
        root: NodeId,
        blocks: &[(Shape, NodeId)],
        optional: &[Shape],
    ) -> Result<Result<Vec<Unit>, Shape>> {
        let plan = self.context.plan();
        let mut units = vec![Unit { name: root, reports: self.run(root)? }];
        let mut roots = vec![units[0].reports[0].root];
        for &(shape, block) in blocks.iter().rev() {
            let predicate = demand::take_filter(self.context, &mut roots, block)?;
            for root in roots.iter_mut().filter(|_| (self.is_enabled)(PRUNE_COLUMNS)) {
                *root = prune_columns(self.context, *root)?;
            }
            if let Some(columns) = demand::columns(plan, &roots, block) {
                if optional.contains(&shape) && demand::computes_too_much(self.context, &roots, block)? {
                    return Ok(Err(shape));
                }
                let reports = self.run(narrowed(plan, filtered(plan, block, [predicate])?, &columns)?)?;
                roots.push(reports[0].root);
                units.push(Unit { name: block, reports });
            }
        }
        units.iter_mut().zip(roots).for_each(|(unit, root)| unit.reports[0].root = root);
        Ok(Ok(units))
    }

    /// What `phase` did to all units, with the whole plan after it.
    fn joined(&self, units: &[Unit], phase: usize, names: &HashMap<NodeId, NodeId>) -> Result<PhaseReport> {
        let (plan, mut whole, mut report) = (self.context.plan(), HashMap::new(), units[0].reports[phase].clone());
        for unit in units.iter().rev() {
            let name_of = |block| if phase == 0 { block } else { names[&block] };
            report.root = map_cuts(plan, unit.reports[phase].root, |cut| cut.over(plan, whole[&name_of(cut.block)]))?;
            whole.insert(unit.name, report.root);
        }
        units[1..].iter().for_each(|unit| report.absorb(&unit.reports[phase]));
        Ok(report)
    }
}
