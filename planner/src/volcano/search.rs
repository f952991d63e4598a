//! Finds the cheapest plan for each goal: a group, and the traits required of it.
//!
//! An alternative is dropped as soon as its lower bound, or what its inputs have cost so far, reaches the best plan of
//! its goal. No limit is handed down to inputs, since a goal that failed under one would be searched again under the
//! next (DeHaan and Tompa, 2007). Winners are kept here and not as metadata, so a new one invalidates nothing.

use hashbrown::HashMap;
use smallvec::SmallVec;
use vaterite_algebra::{NodeId, with_stack};

use super::implementation::Subject;
use super::memo::Memo;
use super::{Alternative, Convention, Implementation, Request, Traits};
use crate::cost::{CumulativeCost, LowerBoundCost, OwnCost, Rank};
use crate::{Context, Result};

/// How many nodes a trait is inherited through. Without a limit, a chain of joins would have quadratically many goals.
const LONGEST_INHERITANCE: u8 = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Goal {
    group: NodeId,
    traits: Traits,
    /// How many nodes above hope to inherit the traits. Enforcers are tried only if there are none.
    heirs: u8,
}

#[derive(Clone, Copy)]
enum State {
    /// It is being searched, at this depth.
    Open(usize),
    Closed(Option<WinnerId>),
}

#[derive(Clone, Copy)]
struct WinnerId(usize);

struct Winner {
    rank: Rank,
    node: NodeId,
    inputs: SmallVec<[WinnerId; 2]>,
    /// The implementation that offered it.
    source: Option<usize>,
    /// The node over the plans of its inputs.
    plan: Option<NodeId>,
}

pub(super) struct Search<'a> {
    context: &'a Context<'a>,
    memo: Memo<'a>,
    implementations: &'a [&'a Implementation],
    home: Convention,
    goals: HashMap<Goal, State>,
    winners: Vec<Winner>,
    depth: usize,
    /// The least depth of an open goal that the current one has run into.
    shallowest_met: usize,
    steps_left: usize,
    is_spent: bool,
    /// Whether a plan costs the sum of its nodes, as it does unless a provider says otherwise.
    is_additive: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        context: &'a Context<'a>,
        memo: Memo<'a>,
        implementations: &'a [&'a Implementation],
        home: Convention,
        budget: usize,
    ) -> Self {
        Self {
            context,
            goals: HashMap::with_capacity(4 * memo.len()),
            memo,
            implementations,
            home,
            winners: Vec::new(),
            depth: 0,
            shallowest_met: usize::MAX,
            steps_left: budget,
            is_spent: false,
            is_additive: context.query().has_one_provider::<CumulativeCost>(),
        }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_spent
    }

    pub(super) fn best_plan(
        &mut self,
        group: NodeId,
        required: &Traits,
        fired: &mut dyn FnMut(&str),
    ) -> Result<Option<NodeId>> {
        let goal = Goal { group: self.memo.insert(group)?, traits: required.clone(), heirs: 0 };
        let Some(root) = self.solve(goal)? else { return Ok(None) };
        let (mut pending, mut is_reported) = (vec![root], vec![false; self.winners.len()]);
        while let Some(WinnerId(id)) = pending.pop() {
            if !std::mem::replace(&mut is_reported[id], true) {
                self.winners[id].source.inspect(|&source| fired(self.implementations[source].name()));
                pending.extend(&self.winners[id].inputs);
            }
        }
        self.plan_of(root).map(Some)
    }

    fn plan_of(&mut self, WinnerId(id): WinnerId) -> Result<NodeId> {
        if let Some(plan) = self.winners[id].plan {
            return Ok(plan);
        }
        let plan = self.assemble(self.winners[id].node, &self.winners[id].inputs.clone())?;
        self.winners[id].plan = Some(plan);
        Ok(plan)
    }

    fn assemble(&mut self, node: NodeId, inputs: &[WinnerId]) -> Result<NodeId> {
        let inputs = inputs.iter().map(|&input| with_stack(|| self.plan_of(input)));
        let inputs = inputs.collect::<Result<SmallVec<[NodeId; 2]>>>()?;
        Ok(self.context.plan().with_inputs(node, &inputs)?)
    }

    fn solve(&mut self, goal: Goal) -> Result<Option<WinnerId>> {
        match self.goals.get(&goal) {
            Some(&State::Closed(winner)) => return Ok(winner),
            // A plan that contains its own goal costs no less than that inner part.
            Some(&State::Open(depth)) => {
                self.shallowest_met = self.shallowest_met.min(depth);
                return Ok(None);
            }
            None => self.goals.insert(goal.clone(), State::Open(self.depth)),
        };
        let met_before = std::mem::replace(&mut self.shallowest_met, usize::MAX);
        self.depth += 1;
        let best = with_stack(|| self.cheapest(&goal))?;
        self.depth -= 1;

        let winner = best.map(|best| {
            self.winners.push(best);
            WinnerId(self.winners.len() - 1)
        });
        // If a goal above was in the way, another reader may yet find a better plan through it.
        if self.shallowest_met >= self.depth || (self.is_spent && winner.is_some()) {
            self.goals.insert(goal, State::Closed(winner));
            self.shallowest_met = met_before;
        } else {
            self.goals.remove(&goal);
            self.shallowest_met = self.shallowest_met.min(met_before);
        }
        Ok(winner)
    }

    fn cheapest(&mut self, goal: &Goal) -> Result<Option<Winner>> {
        let mut best = None;
        for position in 0..self.memo.members(goal.group).len() {
            let member = self.memo.members(goal.group)[position];
            if !self.consider_offers(goal, Subject::Member, member, &mut best)?
                && Traits::of(self.home).satisfies(&goal.traits)
            {
                self.consider(goal, Alternative::new(member), None, &mut best)?;
            }
        }
        if goal.heirs == 0 {
            self.consider_offers(goal, Subject::Group, goal.group, &mut best)?;
        }
        // Every algorithm may need an enforcer that is switched off.
        if best.is_none() && goal.traits == Traits::of(self.home) {
            for member in self.memo.members(goal.group).to_vec() {
                self.consider(goal, Alternative::new(member), None, &mut best)?;
            }
        }
        Ok(best)
    }

    /// Says whether `node` has an implementation in the search's own convention.
    fn consider_offers(
        &mut self,
        goal: &Goal,
        subject: Subject,
        node: NodeId,
        best: &mut Option<Winner>,
    ) -> Result<bool> {
        let mut request = Request::new(self.context, node, &goal.traits, self.home);
        for (source, implementation) in self.implementations.iter().enumerate() {
            if implementation.subject != subject {
                continue;
            }
            (implementation.offer)(&mut request)?;
            for alternative in request.alternatives.drain(..) {
                if alternative.node != node {
                    self.context.check_offer(
                        implementation.name(),
                        node,
                        alternative.node,
                        alternative.node.index(),
                    )?;
                }
                self.consider(goal, alternative, Some(source), best)?;
            }
        }
        Ok(request.is_implemented)
    }

    fn consider(
        &mut self,
        goal: &Goal,
        alternative: Alternative,
        source: Option<usize>,
        best: &mut Option<Winner>,
    ) -> Result<()> {
        self.context.cancellation.check()?;
        if best.is_some() && (self.steps_left == 0 || self.context.must_hurry()) {
            self.is_spent = true;
            return Ok(());
        }
        self.steps_left = self.steps_left.saturating_sub(1);
        let (query, pricing) = (self.context.query(), self.context.pricing());
        let node = self.memo.over_groups(alternative.node)?;
        let Some(needed) = self.goals_below(goal, node, alternative) else { return Ok(()) };
        let bound = best.as_ref().map(|best| best.rank);
        let is_hopeless = |least: Rank| bound.is_some_and(|bound| !least.beats(bound));

        let in_group = || pricing.within(Some(goal.group));
        if bound.is_some()
            && !query.has_one_provider::<LowerBoundCost>()
            && is_hopeless(pricing.rank(&query.ask(LowerBoundCost, node, in_group())?))
        {
            return Ok(());
        }
        let (mut rank, mut inputs) = (pricing.rank(&query.ask(OwnCost, node, in_group())?), SmallVec::new());
        for below in needed {
            if self.is_additive && is_hopeless(rank) {
                return Ok(());
            }
            let Some(winner) = self.solve(below)? else { return Ok(()) };
            rank = rank + self.winners[winner.0].rank;
            inputs.push(winner);
        }
        if !self.is_additive {
            rank = pricing.rank(&query.ask(CumulativeCost, self.assemble(node, &inputs)?, in_group())?);
        }
        if !is_hopeless(rank) {
            *best = Some(Winner { rank, node, inputs, source, plan: None });
        }
        Ok(())
    }

    /// The goal of each input, unless traits would be inherited too far.
    fn goals_below(&self, goal: &Goal, node: NodeId, alternative: Alternative) -> Option<SmallVec<[Goal; 2]>> {
        let plain = Traits::of(goal.traits.convention());
        let inputs = self.context.plan().node(node).inputs().iter();
        let mut goals: SmallVec<[Goal; 2]> =
            inputs.map(|&group| Goal { group, traits: plain.clone(), heirs: 0 }).collect();
        for need in alternative.needs {
            let Some(below) = goals.get_mut(need.input).filter(|_| need.traits != plain) else { continue };
            below.heirs = if need.is_inherited { goal.heirs + 1 } else { 0 };
            below.traits = need.traits;
        }
        goals.iter().all(|below| below.heirs <= LONGEST_INHERITANCE).then_some(goals)
    }
}
