//! Joins the two parts that yield the fewest rows, and repeats.
//!
//! Estimating every pair anew after each join would take quadratically many nodes. So an edge keeps the selectivity that
//! it last had, and is estimated again when that makes it the best.

use std::collections::VecDeque;

use vaterite_algebra::NodeId;

use super::joiner::{Joiner, Link, Part};
use super::relations::Partition;
use crate::Result;
use crate::cost::Rank;
use crate::cost::joins::Keys;

/// The estimates that all joins may repeat between them. Each may repeat at least one.
const REPEATED_ESTIMATES: usize = 2048;

/// Once the time is up, only the first so many edges that are left compete.
const HURRIED_EDGES: usize = 32;

struct Candidate {
    edge: usize,
    /// The work that it last meant, for each pair of rows.
    selectivity: Option<f64>,
    /// Its join, and the two nodes that this was made of.
    estimate: Option<([NodeId; 2], Part)>,
}

struct Greedy<'a> {
    joiner: &'a Joiner<'a>,
    sets: Partition,
    /// The part of each set, at the position that names it.
    parts: Vec<Part>,
    candidates: VecDeque<Candidate>,
}

pub(super) fn order(joiner: &Joiner<'_>) -> Result<NodeId> {
    finish(joiner, Partition::new(joiner.parts.len()), joiner.parts.clone())
}

/// Joins what is left, where each of `sets` has been joined into the part at the position that names it.
pub(super) fn finish(joiner: &Joiner<'_>, mut sets: Partition, parts: Vec<Part>) -> Result<NodeId> {
    let count = (0..parts.len()).filter(|&relation| sets.find(relation) == relation).count();
    let candidates = (0..joiner.graph.edges.len()).map(|edge| Candidate { edge, selectivity: None, estimate: None });
    let mut greedy = Greedy { joiner, sets, parts, candidates: candidates.collect() };
    for _ in 1..count {
        match joiner.context.must_hurry() {
            true => greedy.join_the_best(HURRIED_EDGES, 0)?,
            false => greedy.join_the_best(usize::MAX, REPEATED_ESTIMATES / count)?,
        }
    }
    Ok(greedy.parts[greedy.sets.find(0)].node)
}

impl Greedy<'_> {
    fn join_the_best(&mut self, most_edges: usize, mut repeats_left: usize) -> Result<()> {
        loop {
            let (candidate, pair) = self.best(most_edges)?;
            let was_current = self.is_current(candidate, pair);
            if !was_current {
                self.estimate(candidate, pair)?;
            }
            if was_current || repeats_left == 0 {
                let (_, part) = self.candidates[candidate].estimate.take().expect("it has just been estimated");
                self.parts[pair[0]] = part;
                self.sets.merge(pair[0], pair[1]);
                return Ok(());
            }
            repeats_left -= 1;
        }
    }

    fn link(&self, pair: [usize; 2]) -> Option<Link> {
        self.joiner.link(pair.map(|set| &self.parts[set].shape))
    }

    fn pairs_of_rows(&self, pair: [usize; 2]) -> f64 {
        self.parts[pair[0]].size.rows().max(1.0) * self.parts[pair[1]].size.rows().max(1.0)
    }

    fn best(&mut self, most_edges: usize) -> Result<(usize, [usize; 2])> {
        let mut best: Option<(f64, usize, [usize; 2])> = None;
        let mut next = 0;
        while next < self.candidates.len() && (next < most_edges || best.is_none()) {
            let candidate = next;
            let sets = self.sets.sets_of(&self.joiner.graph.edges[self.candidates[candidate].edge].span);
            if sets.len() <= 1 {
                self.candidates.remove(candidate);
                continue;
            }
            next += 1;
            let Ok(pair) = sets.into_inner() else { continue };
            if pair.iter().any(|&set| self.parts[set].shape.pending_join.is_some()) && self.link(pair).is_none() {
                continue;
            }
            let selectivity = match self.candidates[candidate].selectivity {
                Some(known) => known,
                None => self.estimate(candidate, pair)?,
            };
            let work = selectivity * self.pairs_of_rows(pair);
            if best.is_none_or(|(least, ..)| work < least) {
                best = Some((work, candidate, pair));
            }
        }
        Ok(best.map(|(_, candidate, pair)| (candidate, pair)).expect("the graph is connected"))
    }

    fn is_current(&self, candidate: usize, pair: [usize; 2]) -> bool {
        let inputs = pair.map(|set| self.parts[set].node);
        self.candidates[candidate].estimate.as_ref().is_some_and(|(made_of, _)| *made_of == inputs)
    }

    fn estimate(&mut self, candidate: usize, pair: [usize; 2]) -> Result<f64> {
        let link = self.link(pair).expect("an edge lies between the two");
        let part = self.joiner.join(pair.map(|set| &self.parts[set]), link, Rank::default())?;
        // Without a key, every pair is looked at, however few come out.
        let selectivity = if link.keys == Keys::None { 1.0 } else { part.size.rows() / self.pairs_of_rows(pair) };
        let selectivity = selectivity * self.joiner.cost_ratio(pair.map(|set| &self.parts[set]), link)?;
        let estimate = Some((pair.map(|set| self.parts[set].node), part));
        self.candidates[candidate] =
            Candidate { selectivity: Some(selectivity), estimate, ..self.candidates[candidate] };
        Ok(selectivity)
    }
}
