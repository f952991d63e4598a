//! The entry point: a list of phases.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use hashbrown::HashMap;
use vaterite_algebra::{ChangeKinds, Fold, NodeId};
use vaterite_metadata::Query;

use crate::cost::{CostModel, Pricing, with_costs};
use crate::effects::endless_loops;
use crate::phase::JOIN_ORDER;
use crate::rewrite::in_order;
use crate::sharing::{Program, blocks_of};
use crate::{
    Budget, Cancellation, Context, Convention, Error, Phase, PhaseReport, Result, Rule, Share, Strategies, standard,
    stream,
};

/// Turns a logical plan into a physical one, phase by phase.
///
/// The standard phases are `decorrelate`, `normalize`, `logical` and `physical`. To empty one, replace it
/// by a new [`Phase`] of its name. A planner holds no state of a run, so make one and share it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Planner {
    phases: Arc<Vec<Phase>>,
    disabled: BTreeSet<String>,
    cost_model: CostModel,
    budget: Budget,
    cancellation: Cancellation,
    share: Share,
    strategies: Strategies,
    convention: Convention,
}

/// What a [`Planner`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Optimized {
    /// The root of the new plan. It has the same columns as the old one, in the same order.
    pub root: NodeId,
    /// What each phase did.
    pub phases: Vec<PhaseReport>,
    /// The root of each block that is computed once for several [`Ref`](vaterite_algebra::Ref)s, from the leaves up.
    pub blocks: Vec<NodeId>,
    /// The argument for asking what the nodes of the new plan cost.
    pub pricing: Pricing,
    changes: HashMap<NodeId, ChangeKinds>,
}

impl Optimized {
    /// The changes that a node of the new plan emits, if that is a plan [for streams](Planner::for_streams).
    pub fn changes(&self, node: NodeId) -> Option<ChangeKinds> {
        self.changes.get(&node).copied()
    }
}

impl Default for Planner {
    fn default() -> Self {
        Self::from_phases(standard::phases())
    }
}

impl Planner {
    /// A planner with the standard phases.
    pub fn new() -> Self {
        Self::default()
    }

    /// A planner with just these phases.
    pub fn from_phases(phases: impl IntoIterator<Item = Phase>) -> Self {
        let phases = Arc::new(phases.into_iter().collect());
        Self {
            phases,
            disabled: BTreeSet::new(),
            cost_model: CostModel::default(),
            budget: Budget::default(),
            cancellation: Cancellation::new(),
            share: Share::default(),
            strategies: Strategies::default(),
            convention: Convention::BATCH,
        }
    }

    /// Prices plans with `cost_model`, and not with the local model for one partition.
    pub fn with_cost_model(self, cost_model: CostModel) -> Self {
        Self { cost_model, ..self }
    }

    /// Keeps the cost model, and plans for so many partitions.
    pub fn with_parallelism(self, parallelism: NonZeroU32) -> Self {
        Self { cost_model: self.cost_model.with_parallelism(parallelism), ..self }
    }

    /// Sets how far join ordering and searches go.
    pub fn with_budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// How far join ordering and searches go.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// Lets `cancellation` end its runs. A planner is cheap to clone, so each run can have its own.
    pub fn with_cancellation(self, cancellation: Cancellation) -> Self {
        Self { cancellation, ..self }
    }

    /// What can end its runs.
    pub fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }

    /// Chooses when equal sub-plans are computed once.
    pub fn with_share(self, share: Share) -> Self {
        Self { share, ..self }
    }

    /// Limits the algorithms and exchanges of batch plans.
    pub fn with_strategies(self, strategies: Strategies) -> Self {
        Self { strategies, ..self }
    }

    /// The choices that are open for batch plans.
    pub fn strategies(&self) -> Strategies {
        self.strategies
    }

    /// Plans for streams, unless it does already.
    ///
    /// It gains the phase `time` after `decorrelate`, and its `physical` phase is replaced. A last step, `fuse`, makes
    /// calcs and top-Ns, and refuses what cannot run on a stream.
    pub fn for_streams(mut self) -> Self {
        if std::mem::replace(&mut self.convention, Convention::STREAM) == Convention::STREAM {
            return self;
        }
        let after_decorrelation = self.position("decorrelate").map_or(0, |position| position + 1);
        Arc::make_mut(&mut self.phases).insert(after_decorrelation, stream::time_phase());
        match self.position("physical") {
            Ok(position) => Arc::make_mut(&mut self.phases)[position] = stream::physical_phase(),
            Err(_) => Arc::make_mut(&mut self.phases).push(stream::physical_phase()),
        }
        self.disabled.extend(stream::BATCH_ONLY_RULES.map(str::to_owned));
        self
    }

    /// What its plans run as: [`Convention::BATCH`] or [`Convention::STREAM`].
    pub fn convention(&self) -> Convention {
        self.convention
    }

    /// Its phases, in order.
    pub fn phases(&self) -> &[Phase] {
        &self.phases
    }

    /// The names of its rules and passes, sorted.
    pub fn rule_names(&self) -> Vec<&str> {
        self.phases.iter().flat_map(Phase::rule_names).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Its rule of this name, to run in a [`RuleSet`](crate::RuleSet) or a [`Volcano`](crate::Volcano) of your own.
    ///
    /// ```
    /// use vaterite_planner::{Order, Pass, Phase, Planner, RuleSet};
    ///
    /// let standard = Planner::new();
    /// let push_down = RuleSet::new(Order::TopDown, [standard.rule("FilterMerge")?, standard.rule("FilterIntoJoin")?]);
    /// let planner = Planner::from_phases([Phase::new("mine").rules(push_down).pass(Pass::join_order())]);
    /// assert_eq!(planner.rule_names(), ["FilterIntoJoin", "FilterMerge", "JoinOrder"]);
    /// # Ok::<(), vaterite_planner::Error>(())
    /// ```
    pub fn rule(&self, name: &str) -> Result<Rule> {
        let rules = || self.phases.iter().flat_map(Phase::all_rules);
        let found = rules().find(|rule| rule.name() == name).cloned();
        found.ok_or_else(|| Error::unknown_name("rule", name, rules().map(Rule::name)))
    }

    /// Adds `rule` to every set and search that has the rule called `name`, behind the others.
    ///
    /// It then takes part in their fixed point: they see what it makes, and it sees what they make.
    pub fn with_rule_beside(mut self, name: &str, rule: Rule) -> Result<Self> {
        self.rule(name)?;
        Arc::make_mut(&mut self.phases).iter_mut().for_each(|phase| phase.add_beside(name, &rule));
        Ok(self)
    }

    /// Adds `phase` ahead of the one named.
    pub fn with_phase_before(mut self, name: &str, phase: Phase) -> Result<Self> {
        let position = self.position(name)?;
        Arc::make_mut(&mut self.phases).insert(position, phase);
        Ok(self)
    }

    /// Adds `phase` behind the one named.
    pub fn with_phase_after(mut self, name: &str, phase: Phase) -> Result<Self> {
        let position = self.position(name)?;
        Arc::make_mut(&mut self.phases).insert(position + 1, phase);
        Ok(self)
    }

    /// Puts `phase` in the place of the one with its name.
    pub fn with_phase_replaced(mut self, phase: Phase) -> Result<Self> {
        let position = self.position(phase.name())?;
        Arc::make_mut(&mut self.phases)[position] = phase;
        Ok(self)
    }

    /// Switches off the rule or pass of this name, in every phase.
    pub fn without_rule(mut self, name: &str) -> Result<Self> {
        if !self.rule_names().contains(&name) {
            return Err(Error::unknown_name("rule", name, self.rule_names()));
        }
        self.disabled.insert(name.to_owned());
        Ok(self)
    }

    /// Optimizes the plan below `root`, subqueries included. New nodes are added to the query's plan.
    ///
    /// It fails at once if the plan does not pass [`Plan::check`](vaterite_algebra::Plan::check).
    pub fn optimize(&self, query: &Query<'_>, root: NodeId) -> Result<Optimized> {
        self.run(query, root, None)
    }

    /// Likewise, with the engine's help in folding the constant expressions that rewrites bring about.
    pub fn optimize_with(&self, query: &Query<'_>, root: NodeId, folder: &dyn Fold) -> Result<Optimized> {
        self.run(query, root, Some(folder))
    }

    fn run(&self, query: &Query<'_>, root: NodeId, folder: Option<&dyn Fold>) -> Result<Optimized> {
        query.plan().check(root)?;
        let columns = query.plan().node(root).columns();
        let (given, completed) = (query.providers(), with_costs(&query.providers()));
        let own = (given.names().count() != completed.names().count())
            .then(|| Query::with_backend(query.plan(), &completed, query.backend()));
        let query = own.as_ref().unwrap_or(query);
        let mut context = Context::new(query, folder, self.cost_model.for_search(query, root)?, self.budget);
        context.convention = self.convention;
        context.cancellation = self.cancellation.clone();
        context.strategies = self.strategies;
        context.endless_loops = endless_loops(query.plan(), root);
        context.replays_tables =
            self.convention == Convention::STREAM && !stream::reads_a_declared_stream(query.plan(), root);
        let context = &context;

        let is_enabled =
            |rule: &str| !self.disabled.contains(rule) && (self.strategies.reorder_joins || rule != JOIN_ORDER);
        let program = Program { context, phases: &self.phases, is_enabled: &is_enabled };
        let mut phases = program.run_sharing(root, self.share)?;
        let mut search = None;
        for (report, phase) in phases.iter_mut().zip(&*self.phases) {
            search = phase.last_search().or(search);
            // The projection that restores the order of the columns has to run on the engine too.
            report.root = match (in_order(context.plan(), report.root, columns)?, search) {
                (root, Some(search)) if root != report.root => {
                    search.implement_last(context, root, program.is_enabled)?
                }
                (root, _) => root,
            };
        }
        let (mut root, mut changes) = (phases.last().map_or(root, |last| last.root), HashMap::new());
        if self.convention == Convention::STREAM {
            phases.push(stream::final_phase().run(context, root, |_| true).inspect(|report| root = report.root)?);
            changes = stream::changes_of_nodes(context, root)?;
        }
        let (blocks, pricing) = (blocks_of(query.plan(), root), context.pricing().for_plan(query.plan(), root));
        Ok(Optimized { root, phases, blocks, pricing, changes })
    }

    fn position(&self, name: &str) -> Result<usize> {
        let names = || self.phases.iter().map(Phase::name);
        names().position(|known| known == name).ok_or_else(|| Error::unknown_name("phase", name, names()))
    }
}
