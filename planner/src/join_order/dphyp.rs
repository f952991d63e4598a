//! Lists each pair of connected sets that an edge joins, once, and after all pairs within either set.

use std::ops::ControlFlow::{self, Break, Continue};

use hashbrown::HashMap;
use vaterite_algebra::NodeId;

use super::joiner::{Joiner, Shape};
use super::relations::{Relations, members};
use super::table::Table;
use crate::Result;

/// A clique has far more pairs than sets, so those have a limit too.
const STEPS_PER_SET: usize = 40;

/// The cheapest bushy plan, unless there are more than `most_sets` connected sets. That is known before any is priced.
pub(super) fn order(joiner: &Joiner<'_>, most_sets: usize) -> Result<Option<NodeId>> {
    let mut enumerator = Enumerator {
        joiner,
        edges: joiner.graph.edges.iter().map(|edge| edge.span.iter().fold(0, |set, it| set | 1 << it)).collect(),
        connected: joiner.parts.iter().map(|part| (part.shape.relations.bits(), part.shape.pending_join)).collect(),
        pairs: Vec::new(),
        most_sets,
        steps_left: most_sets.saturating_mul(STEPS_PER_SET),
    };
    if enumerator.list().is_break() {
        return Ok(None);
    }
    let mut table = Table::new(joiner);
    enumerator.pairs.into_iter().try_for_each(|pair| table.offer(pair))?;
    table.best()
}

struct Enumerator<'a> {
    joiner: &'a Joiner<'a>,
    edges: Vec<u64>,
    /// Each set that some pair forms, with what it waits for.
    connected: HashMap<u64, Option<usize>>,
    pairs: Vec<[u64; 2]>,
    most_sets: usize,
    steps_left: usize,
}

/// The subsets that are not empty, each after its own subsets.
fn subsets(set: u64) -> impl Iterator<Item = u64> {
    let next = move |subset: &u64| Some(subset.wrapping_sub(set) & set);
    std::iter::successors(Some(0), next).skip(1).take_while(|&subset| subset != 0)
}

fn lowest(set: u64) -> u64 {
    set & set.wrapping_neg()
}

/// The lowest member of `set`, and all positions below it.
fn up_to_lowest(set: u64) -> u64 {
    lowest(set) | (lowest(set) - 1)
}

impl Enumerator<'_> {
    fn list(&mut self) -> ControlFlow<()> {
        for start in (0..self.joiner.parts.len()).rev().map(|relation| 1 << relation) {
            self.pair_up(start)?;
            self.grow(start, up_to_lowest(start), None)?;
        }
        Continue(())
    }

    /// For each edge that leaves `set` and avoids `excluded`, one relation that stands for its far end.
    fn neighbors(&self, set: u64, excluded: u64) -> u64 {
        let leaving = self.edges.iter().filter(|&&edge| edge & set != 0 && edge & !set & excluded == 0);
        leaving.fold(0, |found, edge| found | lowest(edge & !set))
    }

    /// Visits each connected superset of `set` that avoids `excluded`: to find it partners, or as one for `first`.
    fn grow(&mut self, set: u64, excluded: u64, first: Option<u64>) -> ControlFlow<()> {
        let neighbors = self.neighbors(set, excluded);
        for larger in subsets(neighbors).map(|added| set | added) {
            self.step()?;
            match first {
                _ if !self.connected.contains_key(&larger) => {}
                Some(first) => self.try_pair([first, larger])?,
                None => self.pair_up(larger)?,
            }
        }
        subsets(neighbors).try_for_each(|added| self.grow(set | added, excluded | neighbors, first))
    }

    fn pair_up(&mut self, first: u64) -> ControlFlow<()> {
        let excluded = first | up_to_lowest(first);
        let neighbors = self.neighbors(first, excluded);
        for start in members(neighbors).map(|relation| 1 << relation) {
            self.try_pair([first, start])?;
            self.grow(start, excluded | (neighbors & up_to_lowest(start)), Some(first))?;
        }
        Continue(())
    }

    fn try_pair(&mut self, sets: [u64; 2]) -> ControlFlow<()> {
        self.step()?;
        let shapes = sets.map(|set| Shape { relations: Relations::from_bits(set), pending_join: self.connected[&set] });
        if let Some(link) = self.joiner.link(shapes.each_ref()) {
            self.connected.insert(sets[0] | sets[1], link.pending_join);
            self.pairs.push(sets);
        }
        Continue(())
    }

    fn step(&mut self) -> ControlFlow<()> {
        if self.steps_left == 0 || self.connected.len() > self.most_sets {
            return Break(());
        }
        self.steps_left -= 1;
        Continue(())
    }
}
