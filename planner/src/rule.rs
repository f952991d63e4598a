//! Rules: a pattern of nodes, and what may stand in for a match.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;
use vaterite_algebra::{ClassId, NodeId, Operator};

use crate::{Context, Error, Result};

/// A rewrite: an [`Operand`] tree, an optional check, and an action that offers a new node.
///
/// The new node must have the same rows and the same set of columns; their order may differ. Only facts
/// may decide that it does. A rule knows nothing of the planner that runs it.
///
/// ```
/// use vaterite_algebra::{DataType, Distribution, Exchange, Plan};
/// use vaterite_metadata::{Providers, Query, RowDistribution};
/// use vaterite_planner::{Planner, Rule};
///
/// // An exchange is needless if its input is already spread that way.
/// let rule = Rule::of("ExchangeRemove", |found, exchange: &Exchange| {
///     let input = found.input(0, 0);
///     Ok((found.query().get(RowDistribution, input)? == exchange.distribution).then_some(input))
/// });
/// let planner = Planner::new().with_rule_beside("FilterMerge", rule)?;
///
/// let plan = Plan::new();
/// let values = plan.values(&[("n", DataType::Int64)], vec![vec![1.into()]])?;
/// let root = values.exchange(Distribution::Single)?.node();
/// assert_eq!(planner.optimize(&Query::new(&plan, &Providers::built_in()), root)?.root, values.node());
/// # Ok::<(), vaterite_planner::Error>(())
/// ```
#[derive(Clone)]
pub struct Rule {
    name: Arc<str>,
    pub(crate) operand: Operand,
    check: Option<Arc<Function<bool>>>,
    action: Arc<Function<Option<NodeId>>>,
}

type Function<T> = dyn Fn(&Match<'_>) -> Result<T> + Send + Sync;

/// A tree of node classes. A class also matches its sub-classes.
#[derive(Clone, Debug)]
pub struct Operand {
    pub(crate) class: ClassId,
    pub(crate) inputs: Vec<Operand>,
}

/// The nodes that matched a rule's operands, numbered in pre-order from 0.
pub struct Match<'a> {
    pub(crate) context: &'a Context<'a>,
    rule: &'a str,
    nodes: SmallVec<[NodeId; 4]>,
}

impl Operand {
    /// A node of the class `C`, with any inputs.
    pub fn of<C: Operator>() -> Self {
        Self { class: ClassId::of::<C>(), inputs: Vec::new() }
    }

    /// Any node.
    pub fn any() -> Self {
        Self { class: ClassId::ANY, inputs: Vec::new() }
    }

    /// Requires the node's first inputs to match `inputs`.
    #[must_use]
    pub fn over(self, inputs: impl IntoIterator<Item = Operand>) -> Self {
        Self { inputs: inputs.into_iter().collect(), ..self }
    }

    fn bind(
        &self,
        context: &Context<'_>,
        id: NodeId,
        is_a: &mut dyn FnMut(ClassId, ClassId) -> bool,
        bound: &mut SmallVec<[NodeId; 4]>,
    ) -> bool {
        let node = context.plan().node(id);
        bound.push(id);
        is_a(node.class(), self.class)
            && node.inputs().len() >= self.inputs.len()
            && self.inputs.iter().zip(node.inputs()).all(|(operand, &input)| operand.bind(context, input, is_a, bound))
    }
}

impl Rule {
    /// A rule for each node of the class `C`. Its `action` gets the operator, and offers a node, or `None` to pass.
    pub fn of<C: Operator>(
        name: &str,
        action: impl Fn(&Match<'_>, &C) -> Result<Option<NodeId>> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Operand::of::<C>(), move |found| action(found, found.operator(0)?))
    }

    /// Likewise for a `Top` whose first input is a `Below`. They are the operands 0 and 1.
    pub fn of_pair<Top: Operator, Below: Operator>(
        name: &str,
        action: impl Fn(&Match<'_>, &Top, &Below) -> Result<Option<NodeId>> + Send + Sync + 'static,
    ) -> Self {
        let operand = Operand::of::<Top>().over([Operand::of::<Below>()]);
        Self::new(name, operand, move |found| action(found, found.operator(0)?, found.operator(1)?))
    }

    /// Likewise for three nodes, each the first input of the one before.
    pub fn of_triple<Top: Operator, Middle: Operator, Below: Operator>(
        name: &str,
        action: impl Fn(&Match<'_>, &Top, &Middle, &Below) -> Result<Option<NodeId>> + Send + Sync + 'static,
    ) -> Self {
        let operand = Operand::of::<Top>().over([Operand::of::<Middle>().over([Operand::of::<Below>()])]);
        Self::new(name, operand, move |found| action(found, found.operator(0)?, found.operator(1)?, found.operator(2)?))
    }

    /// A rule for any tree of operands. Its `action` finds their operators with [`Match::operator`].
    pub fn new(
        name: &str,
        operand: Operand,
        action: impl Fn(&Match<'_>) -> Result<Option<NodeId>> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), operand, check: None, action: Arc::new(action) }
    }

    /// Runs the action only where `check` holds.
    #[must_use]
    pub fn matches(self, check: impl Fn(&Match<'_>) -> Result<bool> + Send + Sync + 'static) -> Self {
        Self { check: Some(Arc::new(check)), ..self }
    }

    /// Its name, by which it is reported and switched off.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it offers in place of `node`, if that is another node.
    pub(crate) fn offer(
        &self,
        context: &Context<'_>,
        node: NodeId,
        is_a: &mut dyn FnMut(ClassId, ClassId) -> bool,
    ) -> Result<Option<NodeId>> {
        let mut found = Match { context, rule: &self.name, nodes: SmallVec::new() };
        if !self.operand.bind(context, node, is_a, &mut found.nodes)
            || !self.check.as_ref().map_or(Ok(true), |check| check(&found))?
        {
            return Ok(None);
        }
        let known = context.plan().node_count();
        let offer = (self.action)(&found)?.filter(|&offer| offer != node);
        offer.map(|offer| context.check_offer(&self.name, node, offer, known).map(|()| offer)).transpose()
    }
}

impl<'a> Match<'a> {
    /// The node that matched the operand with this number.
    ///
    /// # Panics
    ///
    /// If the rule has no such operand.
    pub fn node(&self, operand: usize) -> NodeId {
        self.nodes[operand]
    }

    /// The operator of that node, as a `C`.
    pub fn operator<C: Operator>(&self, operand: usize) -> Result<&'a C> {
        let operator = self.nodes.get(operand).and_then(|&node| self.context.plan().node(node).operator());
        operator.ok_or_else(|| Error::FaultyRule {
            rule: self.rule.to_owned(),
            reason: format!("its operand {operand} is no {}", C::NAME),
        })
    }

    /// The inputs of that node.
    pub fn inputs(&self, operand: usize) -> &'a [NodeId] {
        self.context.plan().node(self.node(operand)).inputs()
    }

    /// The input of that node at `position`.
    ///
    /// # Panics
    ///
    /// If there is no such operand or input.
    pub fn input(&self, operand: usize, position: usize) -> NodeId {
        self.inputs(operand)[position]
    }
}

impl<'a> Deref for Match<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.context
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
