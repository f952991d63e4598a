//! The table of dynamic programming: the cheapest join for each set of relations.

use hashbrown::HashMap;
use vaterite_algebra::NodeId;

use super::joiner::{Joiner, Link, Part};
use crate::Result;
use crate::cost::Rank;

pub(super) struct Table<'a> {
    joiner: &'a Joiner<'a>,
    /// The cheapest pair that has been offered for each set that is not settled yet.
    offers: HashMap<u64, Offer>,
    settled: HashMap<u64, Part>,
}

struct Offer {
    sets: [u64; 2],
    link: Link,
    cost: Rank,
}

impl<'a> Table<'a> {
    /// A set is one word.
    pub(super) const MOST_RELATIONS: usize = 64;

    pub(super) fn new(joiner: &'a Joiner<'a>) -> Self {
        let settled = joiner.parts.iter().map(|part| (part.shape.relations.bits(), part.clone())).collect();
        Self { joiner, offers: HashMap::new(), settled }
    }

    /// Takes the best offer for `set`, and asks for the size of that one join. Says whether the set has a plan.
    fn settle(&mut self, set: u64) -> Result<bool> {
        if let Some(Offer { sets, link, cost }) = self.offers.remove(&set) {
            let part = self.joiner.join(sets.map(|set| &self.settled[&set]), link, cost)?;
            self.settled.insert(set, part);
        }
        Ok(self.settled.contains_key(&set))
    }

    /// Offers the join of two disjoint sets, if it is valid. All offers for each of them must have come before.
    pub(super) fn offer(&mut self, sets: [u64; 2]) -> Result<()> {
        if !self.settle(sets[0])? || !self.settle(sets[1])? {
            return Ok(());
        }
        let parts = sets.map(|set| &self.settled[&set]);
        let Some(link) = self.joiner.link(parts.map(|part| &part.shape)) else { return Ok(()) };
        let (cost, both) = (self.joiner.price(parts, link)?, sets[0] | sets[1]);
        let is_best = |cost: Rank| self.offers.get(&both).is_none_or(|best| cost.beats(best.cost));
        if !is_best(cost) {
            return Ok(());
        }
        let cost = cost + self.joiner.surcharge(parts, link)?;
        if is_best(cost) {
            self.offers.insert(both, Offer { sets, link, cost });
        }
        Ok(())
    }

    /// The cheapest join of all relations, if any was offered.
    pub(super) fn best(mut self) -> Result<Option<NodeId>> {
        let all = u64::MAX >> (Self::MOST_RELATIONS - self.joiner.parts.len());
        Ok(self.settle(all)?.then(|| self.settled[&all].node))
    }
}
