//! Computes equal sub-plans once.
//!
//! | File | Job |
//! |---|---|
//! | `shapes.rs` | Which nodes are equal but for the ids of their columns |
//! | `candidates.rs` | Which of those a plan could be cut at |
//! | `merging.rs` | Making aggregates equal that differ in their filters |
//! | `cuts.rs` | Cutting, and putting the blocks together again |
//! | `demand.rs` | The filters and columns that the readers of a block hand down to it |
//! | `blocks.rs` | Running the phases block by block |
//!
//! Sub-plans are compared just ahead of the phase `normalize`, whose push-downs would make the copies differ.

mod blocks;
mod candidates;
mod cuts;
mod demand;
mod merging;
mod shapes;

pub(crate) use self::shapes::TableIdentity;
use vaterite_algebra::NodeId;

use self::blocks::Outcome;
use self::candidates::Candidates;
pub(crate) use self::cuts::{blocks_of, count_readers, narrowed_cut};
use self::merging::with_merged_aggregates;
use crate::cost::{Costs, CumulativeCost};
use crate::{Context, Convention, Phase, PhaseReport, Result, StopReason};

/// When a sub-plan with several readers is computed once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Share {
    /// If the whole plan then costs less.
    #[default]
    Cost,
    /// Whenever it is more than a scan.
    Always,
    /// Each reader computes it anew, unless it is volatile and they must have the same rows.
    Never,
}

const PUSHING_PHASE: &str = "normalize";
/// Each trial optimizes the whole plan. The last one takes all candidates that are left.
const MOST_TRIALS: usize = 6;
/// Sharing has to win by this much, for what costs leave out: no dynamic filter of a reader reaches into a block.
const MARGIN: f64 = 1.03;

/// The phases of one planning run.
pub(crate) struct Program<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) phases: &'a [Phase],
    pub(crate) is_enabled: &'a dyn Fn(&str) -> bool,
}

impl Program<'_> {
    fn run(&self, mut root: NodeId) -> Result<Vec<PhaseReport>> {
        let run = |phase: &Phase| phase.run(self.context, root, self.is_enabled).inspect(|report| root = report.root);
        self.phases.iter().map(run).collect()
    }

    fn split_at(&self, position: usize) -> [Self; 2] {
        let (before, after) = self.phases.split_at(position);
        [before, after].map(|phases| Self { phases, ..*self })
    }

    /// The report of each phase.
    pub(crate) fn run_sharing(&self, root: NodeId, share: Share) -> Result<Vec<PhaseReport>> {
        let Some(position) = self.phases.iter().position(|phase| phase.name() == PUSHING_PHASE) else {
            return self.run(root);
        };
        let [before, rest] = self.split_at(position);
        let mut reports = before.run(root)?;
        let root = reports.last().map_or(root, |last| last.root);

        let candidates = Candidates::find(self.context, root, share)?;
        let outcome = match share {
            Share::Cost => rest.cheapest(root, candidates)?,
            _ => rest.run_blocks(root, &candidates, &candidates.shapes)?,
        };
        reports.extend(outcome.reports);
        Ok(reports)
    }

    /// Tries the candidates from the largest down, and keeps each that makes the plan cheaper.
    fn cheapest(&self, mut root: NodeId, mut candidates: Candidates) -> Result<Outcome> {
        let (mut best, mut chosen) = (self.run_blocks(root, &candidates, &[])?, Vec::new());
        if self.context.convention == Convention::BATCH
            && let Some((merged, aggregates)) = with_merged_aggregates(self.context.plan(), root)?
            && !self.context.must_hurry()
        {
            let found = Candidates::find(self.context, merged, Share::Cost)?;
            let is_merged = |shape: &_| aggregates.iter().any(|aggregate| found.shape_of.get(aggregate) == Some(shape));
            let tried: Vec<_> = found.shapes.iter().copied().filter(is_merged).collect();
            let trial = self.run_blocks(merged, &found, &tried)?;
            if self.beats(&trial, &best)? {
                (root, candidates, best, chosen) = (merged, found, trial, tried);
            }
        }
        let untried: Vec<_> = candidates.shapes.iter().copied().filter(|shape| !chosen.contains(shape)).collect();
        let (singly, together) = untried.split_at(untried.len().min(MOST_TRIALS - 1));
        for added in singly.chunks(1).chain(Some(together).filter(|rest| !rest.is_empty())) {
            if self.context.must_hurry() {
                best.reports[0].stop = StopReason::Time;
                break;
            }
            let tried = [&chosen[..], added].concat();
            let trial = self.run_blocks(root, &candidates, &tried)?;
            if self.beats(&trial, &best)? {
                (best, chosen) = (trial, tried);
            }
        }
        Ok(best)
    }

    fn beats(&self, trial: &Outcome, best: &Outcome) -> Result<bool> {
        let pricing = self.context.pricing();
        Ok(pricing.rank(&(self.cost(trial)? * MARGIN)).beats(pricing.rank(&self.cost(best)?)))
    }

    fn cost(&self, outcome: &Outcome) -> Result<Costs> {
        let pricing = self.context.pricing().for_plan(self.context.plan(), outcome.root);
        Ok(self.context.query().ask(CumulativeCost, outcome.root, pricing)?)
    }
}
