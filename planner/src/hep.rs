//! The heuristic planner: it applies each rule that matches, until none does.
//!
//! Nodes are immutable and interned, so a rewrite builds new ancestors and no metadata goes stale. Each
//! node's final form is remembered, so after a rule fires only the nodes that it made are looked at.

use std::fmt;

use hashbrown::HashMap;
use vaterite_algebra::{ClassId, NodeId, with_stack};

use crate::rewrite::map_children;
use crate::{Context, Result, Rule};

/// Rules that run together. At each node, the first that offers something wins.
#[derive(Clone, Debug)]
pub struct RuleSet {
    pub(crate) rules: Vec<Rule>,
    order: Order,
    match_limit: Option<usize>,
}

/// Where a [`RuleSet`] looks first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// At a node's inputs before the node, up to a fixed point.
    BottomUp,
    /// At a node before its inputs, up to a fixed point.
    TopDown,
    /// At each node once, its inputs first, and not at what a rule made. For rules that add what others then move.
    OnceBottomUp,
}

/// Why a [`RuleSet`] or a [`Volcano`](crate::Volcano) search stopped. The plan so far is valid in each case.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// No rule had more to offer.
    FixedPoint,
    /// The match limit was reached. These rules fired last.
    MatchLimit(Vec<String>),
    /// These rules undid each other, and led back to a node that was being rewritten.
    Cycle(Vec<String>),
    /// A search used up its budget of so many steps.
    Budget(usize),
    /// The [time](crate::Budget::time) of the budget was up, so choices by cost were cut short.
    Time,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FixedPoint => f.write_str("reached a fixed point"),
            Self::MatchLimit(rules) => write!(f, "reached the match limit while firing {}", rules.join(", ")),
            Self::Budget(steps) => write!(f, "used up its budget of {steps} steps, and kept the best plan so far"),
            Self::Time => f.write_str("ran out of time, and kept the best plan so far"),
            Self::Cycle(rules) => write!(f, "stopped at rules that undo each other: {}", rules.join(", ")),
        }
    }
}

/// The default match limit grows with the plan, so that only a rule that never ends meets it.
const MATCHES_FOR_ANY_PLAN: usize = 10_000;
const MATCHES_PER_NODE: usize = 200;
/// How many of the last matches name the rules behind a match limit.
const RECENT_MATCHES: usize = 32;

impl RuleSet {
    /// A set of `rules`, applied in `order`.
    pub fn new(order: Order, rules: impl IntoIterator<Item = Rule>) -> Self {
        Self { rules: rules.into_iter().collect(), order, match_limit: None }
    }

    /// Stops after so many rules have fired. By default that is 10,000, and 200 for each node of the plan.
    #[must_use]
    pub fn with_match_limit(self, limit: usize) -> Self {
        Self { match_limit: Some(limit), ..self }
    }

    /// Rewrites the plan below `root` with the rules that are enabled, and tells `fired` of each match.
    pub(crate) fn run(
        &self,
        context: &Context<'_>,
        root: NodeId,
        is_enabled: impl Fn(&str) -> bool,
        fired: impl FnMut(&str),
    ) -> Result<(NodeId, StopReason)> {
        let mut hep = Hep {
            context,
            rules: self.rules.iter().filter(|rule| is_enabled(rule.name())).collect(),
            order: self.order,
            limit: self.match_limit.unwrap_or(MATCHES_FOR_ANY_PLAN + MATCHES_PER_NODE * context.plan().node_count()),
            by_class: Vec::new(),
            ancestry: HashMap::new(),
            state: HashMap::new(),
            log: Vec::new(),
            trail: Vec::new(),
            stop: StopReason::FixedPoint,
        };
        let root = hep.visit(root)?;
        hep.log.iter().map(|&rule| hep.rules[rule].name()).for_each(fired);
        Ok((root, hep.stop))
    }
}

struct Hep<'a> {
    context: &'a Context<'a>,
    rules: Vec<&'a Rule>,
    order: Order,
    limit: usize,
    /// For each class met so far, the rules whose top operand it matches.
    by_class: Vec<Option<Vec<usize>>>,
    ancestry: HashMap<(ClassId, ClassId), bool>,
    state: HashMap<NodeId, State>,
    /// Every rule that fired, in order.
    log: Vec<usize>,
    /// Those that led to the node being visited.
    trail: Vec<usize>,
    stop: StopReason,
}

#[derive(Clone, Copy)]
enum State {
    /// It is being rewritten, since the trail had this length.
    Rewriting(usize),
    Became(NodeId),
}

impl Hep<'_> {
    fn visit(&mut self, start: NodeId) -> Result<NodeId> {
        let trail_length = self.trail.len();
        let (mut node, mut forms) = (start, Vec::new());
        let result = loop {
            match self.state.get(&node) {
                Some(&State::Became(result)) => break result,
                Some(&State::Rewriting(since)) => {
                    if self.stop == StopReason::FixedPoint {
                        self.stop = StopReason::Cycle(self.names(&self.trail[since..]));
                    }
                    break node;
                }
                None => {}
            }
            self.state.insert(node, State::Rewriting(self.trail.len()));
            forms.push(node);
            let next = self.step(node)?;
            if next == node || self.order == Order::OnceBottomUp {
                break next;
            }
            node = next;
        };
        self.trail.truncate(trail_length);
        self.state.extend(forms.into_iter().map(|form| (form, State::Became(result))));
        Ok(result)
    }

    /// The node after one change to itself or its children, or as it is if there is none to make.
    fn step(&mut self, node: NodeId) -> Result<NodeId> {
        if self.order == Order::TopDown
            && let Some(offer) = self.first_offer(node)?
        {
            return Ok(offer);
        }
        let rebuilt = map_children(self.context.plan(), node, &mut |child| with_stack(|| self.visit(child)))?;
        if self.order == Order::TopDown || (self.order == Order::BottomUp && rebuilt != node) {
            return Ok(rebuilt);
        }
        Ok(self.first_offer(rebuilt)?.unwrap_or(rebuilt))
    }

    fn first_offer(&mut self, node: NodeId) -> Result<Option<NodeId>> {
        self.context.cancellation.check()?;
        if self.stop != StopReason::FixedPoint {
            return Ok(None);
        }
        let class = self.context.plan().node(node).class();
        let ancestry = &mut self.ancestry;
        let mut is_a = |class: ClassId, ancestor| {
            class == ancestor || *ancestry.entry((class, ancestor)).or_insert_with(|| class.is_a(ancestor))
        };
        if self.by_class.len() <= class.index() {
            self.by_class.resize(class.index() + 1, None);
        }
        let rules = &self.rules;
        let candidates = self.by_class[class.index()]
            .get_or_insert_with(|| (0..rules.len()).filter(|&rule| is_a(class, rules[rule].operand.class)).collect());
        for &rule in &*candidates {
            let Some(offer) = rules[rule].offer(self.context, node, &mut is_a)? else { continue };
            if self.log.len() >= self.limit {
                let recent = [&self.log[self.log.len().saturating_sub(RECENT_MATCHES)..], &[rule]].concat();
                self.stop = StopReason::MatchLimit(self.names(&recent));
                return Ok(None);
            }
            self.log.push(rule);
            self.trail.push(rule);
            return Ok(Some(offer));
        }
        Ok(None)
    }

    fn names(&self, rules: &[usize]) -> Vec<String> {
        let names: std::collections::BTreeSet<&str> = rules.iter().map(|&rule| self.rules[rule].name()).collect();
        names.into_iter().map(str::to_owned).collect()
    }
}
