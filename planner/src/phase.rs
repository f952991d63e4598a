//! A named program of rule sets, passes and searches.

use std::fmt;
use std::sync::Arc;

use vaterite_algebra::NodeId;

use crate::{Context, Result, Rule, RuleSet, StopReason, Volcano};

pub(crate) const JOIN_ORDER: &str = "JoinOrder";

/// One stage of planning: rule sets, passes and searches, run in the order in which they were added.
#[derive(Clone, Debug)]
#[must_use]
pub struct Phase {
    name: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Step {
    Rules(RuleSet),
    Pass(Pass),
    Search(Volcano),
}

/// A rewrite that needs to see the whole plan, such as pruning columns. It has a rule's contract, and a name like one.
#[derive(Clone)]
pub struct Pass {
    name: Arc<str>,
    rewrite: Arc<Rewrite>,
}

type Rewrite = dyn Fn(&Context<'_>, NodeId) -> Result<NodeId> + Send + Sync;

/// What a phase did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PhaseReport {
    /// The name of the phase.
    pub name: String,
    /// The plan after it.
    pub root: NodeId,
    /// Each rule that fired and each pass that changed the plan, with how often, in the order of their first time.
    pub fired: Vec<(String, usize)>,
    /// Why its rule sets and searches stopped: the first reason that is not a fixed point, if there is one.
    pub stop: StopReason,
}

impl PhaseReport {
    /// Adds what the same phase did to another block.
    pub(crate) fn absorb(&mut self, other: &Self) {
        for (rule, times) in &other.fired {
            match self.fired.iter_mut().find(|(known, _)| known == rule) {
                Some((_, total)) => *total += times,
                None => self.fired.push((rule.clone(), *times)),
            }
        }
        if self.stop == StopReason::FixedPoint {
            self.stop = other.stop.clone();
        }
    }
}

impl Pass {
    /// A pass that gets the root of a plan and gives the new one.
    pub fn new(name: &str, rewrite: impl Fn(&Context<'_>, NodeId) -> Result<NodeId> + Send + Sync + 'static) -> Self {
        Self { name: name.into(), rewrite: Arc::new(rewrite) }
    }

    /// The standard pass `JoinOrder`, which finds the cheapest order for each tree of joins within the [`Budget`](crate::Budget).
    pub fn join_order() -> Self {
        Self::new(JOIN_ORDER, crate::join_order::order_joins)
    }
}

impl Phase {
    /// A phase that does nothing yet.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), steps: Vec::new() }
    }

    /// Appends a set of rules.
    pub fn rules(mut self, rules: RuleSet) -> Self {
        self.steps.push(Step::Rules(rules));
        self
    }

    /// Appends a pass.
    pub fn pass(mut self, pass: Pass) -> Self {
        self.steps.push(Step::Pass(pass));
        self
    }

    /// Appends a search for the cheapest plan.
    pub fn search(mut self, search: Volcano) -> Self {
        self.steps.push(Step::Search(search));
        self
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn rule_names(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().flat_map(|step| match step {
            Step::Rules(set) => set.rules.iter().map(Rule::name).collect(),
            Step::Pass(pass) => vec![&*pass.name],
            Step::Search(search) => search.names().collect(),
        })
    }

    /// The rules of its sets and searches.
    pub(crate) fn all_rules(&self) -> impl Iterator<Item = &Rule> {
        self.steps.iter().flat_map(|step| match step {
            Step::Rules(set) => &set.rules[..],
            Step::Pass(_) => &[],
            Step::Search(search) => &search.rules[..],
        })
    }

    /// Adds `rule` to each of its sets and searches that has the rule called `name`.
    pub(crate) fn add_beside(&mut self, name: &str, rule: &Rule) {
        for step in &mut self.steps {
            let rules = match step {
                Step::Rules(set) => &mut set.rules,
                Step::Search(search) => &mut search.rules,
                Step::Pass(_) => continue,
            };
            if rules.iter().any(|known| known.name() == name) {
                rules.push(rule.clone());
            }
        }
    }

    pub(crate) fn last_search(&self) -> Option<&Volcano> {
        self.steps.iter().rev().find_map(|step| if let Step::Search(search) = step { Some(search) } else { None })
    }

    pub(crate) fn run(
        &self,
        context: &Context<'_>,
        mut root: NodeId,
        is_enabled: impl Fn(&str) -> bool,
    ) -> Result<PhaseReport> {
        let (mut fired, mut stop) = (Vec::<(String, usize)>::new(), StopReason::FixedPoint);
        let mut count = |name: &str| match fired.iter_mut().find(|(known, _)| known == name) {
            Some((_, times)) => *times += 1,
            None => fired.push((name.to_owned(), 1)),
        };
        for step in &self.steps {
            context.cancellation.check()?;
            let hurried_steps = context.hurried_steps.get();
            let (rewritten, reason) = match step {
                Step::Rules(set) => set.run(context, root, &is_enabled, &mut count)?,
                Step::Search(search) => search.run(context, root, &is_enabled, &mut count)?,
                Step::Pass(pass) if is_enabled(&pass.name) => {
                    let known = context.plan().node_count();
                    let rewritten = (pass.rewrite)(context, root)?;
                    context.check_offer(&pass.name, root, rewritten, known)?;
                    if rewritten != root {
                        count(&pass.name);
                    }
                    (rewritten, StopReason::FixedPoint)
                }
                Step::Pass(_) => continue,
            };
            root = rewritten;
            let reason = if context.hurried_steps.get() > hurried_steps { StopReason::Time } else { reason };
            if stop == StopReason::FixedPoint && reason != stop {
                tracing::warn!(phase = self.name, "the planner {reason}");
                stop = reason;
            }
        }
        Ok(PhaseReport { name: self.name.clone(), root, fired, stop })
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
