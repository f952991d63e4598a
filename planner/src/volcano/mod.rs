//! The cost-based planner, in the top-down style of Cascades.
//!
//! | File | Job |
//! |---|---|
//! | `memo.rs` | Groups of equivalent nodes, and merging them |
//! | `explore.rs` | Filling the memo with what rules offer |
//! | `search.rs` | The cheapest plan for each group and set of required traits, by branch and bound |
//! | `implementation.rs` | How algorithms, enforcers and converters are offered |
//! | `traits.rs` | What can be required |
//!
//! Rules run before anything is priced, since a merge changes the facts and the members of groups, and would void
//! the winners found so far. Implementations are only made for the goals that the search reaches.

mod explore;
mod implementation;
mod memo;
mod search;
mod traits;

use hashbrown::HashMap;
use vaterite_algebra::{NodeId, with_stack};

use self::explore::Explorer;
use self::implementation::Subject;
pub use self::implementation::{Alternative, Implementation, Request};
use self::memo::Memo;
use self::search::Search;
pub use self::traits::{Convention, Trait, Traits};
use crate::rewrite::map_subqueries;
use crate::{Context, Error, Result, Rule, StopReason};

/// A search for the cheapest of all plans that its rules and implementations lead to.
///
/// A node that no implementation leads to a plan for stays as it is, in the convention that the search requires.
///
/// ```
/// use vaterite_algebra::{DataType, Distribution, Exchange, Plan};
/// use vaterite_metadata::{Providers, Query};
/// use vaterite_planner::{Operand, Phase, Planner, Rule, Volcano};
///
/// // In a search, a rule adds a choice and takes none away. Cost decides.
/// let rule = Rule::new("ExchangeRemove", Operand::of::<Exchange>(), |found| Ok(Some(found.input(0, 0))));
/// let planner = Planner::from_phases([Phase::new("mine").search(Volcano::new([rule]))]);
///
/// let plan = Plan::new();
/// let values = plan.values(&[("n", DataType::Int64)], vec![vec![1.into()]])?;
/// let root = values.exchange(Distribution::RoundRobin)?.node();
/// let planner = planner.with_parallelism(4.try_into()?);
/// assert_eq!(planner.optimize(&Query::new(&plan, &Providers::built_in()), root)?.root, values.node());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Volcano {
    pub(crate) rules: Vec<Rule>,
    implementations: Vec<Implementation>,
    required: Traits,
}

impl Volcano {
    /// A search among the logical plans that `rules` lead to.
    pub fn new(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self {
            rules: rules.into_iter().collect(),
            implementations: Vec::new(),
            required: Traits::of(Convention::LOGICAL),
        }
    }

    /// The standard search of the `physical` phase: algorithms, exchanges and sorts, in [`Convention::BATCH`].
    pub fn physical() -> Self {
        Self::new([]).with_implementations(crate::physical::implementations()).requiring(Traits::batch())
    }

    /// The search of the `physical` phase for streams: operators and exchanges in [`Convention::STREAM`].
    pub fn stream() -> Self {
        Self::new([]).with_implementations(crate::stream::implementations()).requiring(Traits::of(Convention::STREAM))
    }

    /// Adds rules.
    pub fn with_rules(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.rules.extend(rules);
        self
    }

    /// Adds implementations, enforcers and converters.
    pub fn with_implementations(mut self, implementations: impl IntoIterator<Item = Implementation>) -> Self {
        self.implementations.extend(implementations);
        self
    }

    /// Requires `traits` of the root. Of a subquery's root, only their convention is required.
    pub fn requiring(self, traits: Traits) -> Self {
        Self { required: traits, ..self }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().map(Rule::name).chain(self.implementations.iter().map(Implementation::name))
    }

    /// `node`, which was put over the result of this search, in the search's convention if that is an engine's own.
    ///
    /// Its inputs are final, so it takes the first alternative that needs nothing more of them.
    pub(crate) fn implement_last(
        &self,
        context: &Context<'_>,
        node: NodeId,
        is_enabled: impl Fn(&str) -> bool,
    ) -> Result<NodeId> {
        let (plan, convention) = (context.plan(), self.required.convention());
        if [Convention::LOGICAL, Convention::BATCH, Convention::STREAM].contains(&convention) {
            return Ok(node);
        }
        let plain = Traits::of(convention);
        let mut request = Request::new(context, node, &plain, convention);
        for implementation in &self.implementations {
            if implementation.subject == Subject::Member && is_enabled(implementation.name()) {
                (implementation.offer)(&mut request)?;
            }
        }
        let fits = |offer: &&Alternative| {
            offer.needs.iter().all(|need| need.traits == plain)
                && plan.try_node(offer.node).is_ok_and(|it| it.columns() == plan.node(node).columns())
        };
        Ok(request.alternatives.iter().find(fits).map_or(node, |offer| offer.node))
    }

    /// Tells `fired` of each rule that added to the memo, and of each implementation in the result.
    pub(crate) fn run(
        &self,
        context: &Context<'_>,
        root: NodeId,
        is_enabled: impl Fn(&str) -> bool,
        fired: &mut dyn FnMut(&str),
    ) -> Result<(NodeId, StopReason)> {
        let mut run = Run {
            context,
            rules: self.rules.iter().filter(|rule| is_enabled(rule.name())).collect(),
            implementations: self.implementations.iter().filter(|it| is_enabled(it.name())).collect(),
            convention: self.required.convention(),
            fired,
            searched_within: HashMap::new(),
            stop: StopReason::FixedPoint,
        };
        let root = run.query(root, &self.required)?;
        Ok((root, run.stop))
    }
}

struct Run<'a> {
    context: &'a Context<'a>,
    rules: Vec<&'a Rule>,
    implementations: Vec<&'a Implementation>,
    convention: Convention,
    fired: &'a mut dyn FnMut(&str),
    searched_within: HashMap<NodeId, NodeId>,
    stop: StopReason,
}

impl Run<'_> {
    fn query(&mut self, root: NodeId, required: &Traits) -> Result<NodeId> {
        let (context, root) = (self.context, self.with_searched_subqueries(root)?);
        let mut memo = Memo::new(context);
        let group = memo.insert(root)?;
        let (first_groups, budget) = (memo.len(), context.budget.steps_for(memo.len()));

        let mut explorer = Explorer::new(context, &self.rules, budget);
        let has_choices = explorer.saturate(&mut memo, group, self.fired)? || memo.len() < first_groups;
        let (best, is_spent) = if has_choices || memo.has_adopted() || !self.implementations.is_empty() {
            let mut search = Search::new(context, memo, &self.implementations, self.convention, budget);
            (search.best_plan(group, required, self.fired)?, search.is_spent())
        } else {
            (Traits::of(self.convention).satisfies(required).then_some(root), false)
        };
        if is_spent || explorer.is_spent() {
            self.stop = StopReason::Budget(budget);
        }
        best.ok_or_else(|| Error::NoPlan {
            class: context.plan().node(root).class().to_string(),
            traits: required.describe(context.plan()),
        })
    }

    /// A subquery runs on its own, so it gets a search of its own.
    fn with_searched_subqueries(&mut self, node: NodeId) -> Result<NodeId> {
        if let Some(&done) = self.searched_within.get(&node) {
            return Ok(done);
        }
        let (plan, required) = (self.context.plan(), Traits::of(self.convention));
        let inputs = plan.node(node).inputs().iter().map(|&input| with_stack(|| self.with_searched_subqueries(input)));
        let rebuilt = plan.with_inputs(node, &inputs.collect::<Result<smallvec::SmallVec<[_; 2]>>>()?)?;
        let result = map_subqueries(plan, rebuilt, &mut |root| with_stack(|| self.query(root, &required)))?;
        self.searched_within.insert(node, result);
        Ok(result)
    }
}
