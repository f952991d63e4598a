//! What rules and passes work with.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use hashbrown::HashMap;
use vaterite_algebra::{ExprId, Fold, Handle, NodeId, Plan};
use vaterite_metadata::Query;

use crate::cost::Pricing;
use crate::simplify::Truth;
use crate::{Budget, Cancellation, Convention, Error, Result, Strategies};

/// One run of a planner: the plan, the metadata query, the prices, and the engine's help in folding constants.
pub struct Context<'a> {
    query: &'a Query<'a>,
    pricing: Pricing,
    pub(crate) budget: Budget,
    deadline: Option<Instant>,
    /// How often a step was cut short for lack of time.
    pub(crate) hurried_steps: Cell<usize>,
    /// Whether a hint has fixed an order of joins, so that no later step may try another.
    pub(crate) has_fixed_order: Cell<bool>,
    pub(crate) cancellation: Cancellation,
    /// What the plan is to run as.
    pub(crate) convention: Convention,
    pub(crate) strategies: Strategies,
    pub(crate) endless_loops: Vec<Handle>,
    /// Whether the plan is for streams and reads none, so that each table becomes one.
    pub(crate) replays_tables: bool,
    pub(crate) folder: Option<&'a dyn Fold>,
    pub(crate) simplified: RefCell<HashMap<(ExprId, Truth), ExprId>>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(query: &'a Query<'a>, folder: Option<&'a dyn Fold>, pricing: Pricing, budget: Budget) -> Self {
        let deadline = budget.time.and_then(|time| Instant::now().checked_add(time));
        Self {
            query,
            pricing,
            budget,
            deadline,
            hurried_steps: Cell::default(),
            has_fixed_order: Cell::default(),
            cancellation: Cancellation::default(),
            convention: Convention::BATCH,
            strategies: Strategies::default(),
            endless_loops: Vec::new(),
            replays_tables: false,
            folder,
            simplified: RefCell::default(),
        }
    }

    /// Whether the time of the budget is up. Ask only where that cuts something short, since it is reported.
    #[inline]
    pub(crate) fn must_hurry(&self) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        self.hurried_steps.set(self.hurried_steps.get() + usize::from(is_late));
        is_late
    }

    /// The argument for asking what nodes cost in this run.
    pub fn pricing(&self) -> &Pricing {
        &self.pricing
    }

    /// The metadata query. Whether a rewrite is valid may rest on facts only.
    pub fn query(&self) -> &'a Query<'a> {
        self.query
    }

    /// The plan, to read and to add nodes to.
    pub fn plan(&self) -> &'a Plan {
        self.query.plan()
    }

    /// Checks that what `rule` offers for `old` can stand in for it. The plan had `known` nodes before.
    pub(crate) fn check_offer(&self, rule: &str, old: NodeId, new: NodeId, known: usize) -> Result<()> {
        let plan = self.plan();
        let fault = cfg!(debug_assertions).then(|| plan.check_conditions(new, known).err()).flatten();
        let (old, new) = (plan.node(old), plan.try_node(new)?);
        let reason = if old.column_set() != new.column_set() {
            let names = |node: &vaterite_algebra::Node| plan.show_columns(node.columns().iter().copied());
            format!("it turned the columns [{}] into [{}]", names(old), names(new))
        } else if !new.outer_columns().is_subset(old.outer_columns()) {
            format!(
                "its result reads [{}], which no input has",
                plan.show_columns(&new.outer_columns().difference(old.outer_columns()))
            )
        } else if let Some(fault) = fault {
            format!("it made an {fault}")
        } else {
            return Ok(());
        };
        Err(Error::FaultyRule { rule: rule.to_owned(), reason })
    }
}
