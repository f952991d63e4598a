//! Checks whether two partial plans may be joined, prices the join, and builds its node.

use hashbrown::HashMap;
use smallvec::SmallVec;
use vaterite_algebra::{ColumnId, ColumnSet, Comparison, ExprId, ExprKind, Join, JoinKind, NodeId, Plan};

use super::graph::{Edge, EdgeKind, Graph, NonInnerJoin, Span};
use super::relations::Relations;
use crate::cost::joins::{JoinShape, Keys, residual_cost};
use crate::cost::{Costs, Driver, OwnCost, Rank, Size};
use crate::rewrite::{Conjuncts, filtered, joined, narrowed};
use crate::{Context, Result};

/// A set of joined relations, whatever their join order.
#[derive(Clone)]
pub(super) struct Shape {
    pub(super) relations: Relations,
    /// The relation whose non-inner join has yet to be applied, with this whole set as its right input.
    pub(super) pending_join: Option<usize>,
}

/// A partial plan: one join tree over a set of relations.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) shape: Shape,
    pub(super) node: NodeId,
    pub(super) size: Size,
    pub(super) cost: Rank,
}

/// How two parts join.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) keys: Keys,
    /// For a non-inner join, its right relation, and which of the two parts contains that.
    non_inner: Option<(usize, usize)>,
    /// The non-inner join that is still pending for the result.
    pub(super) pending_join: Option<usize>,
}

impl Link {
    /// An inner join without a condition.
    pub(super) const CROSS: Self = Self { keys: Keys::None, non_inner: None, pending_join: None };
}

pub(super) struct Joiner<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) graph: Graph,
    /// Each relation on its own.
    pub(super) parts: Vec<Part>,
    /// For each relation, the edges that it is on.
    incident: Vec<SmallVec<[usize; 4]>>,
    /// For each edge, the relations that each side of a key reads, if it is one.
    operands: Vec<Option<[Span; 2]>>,
    /// For the right relation of each non-inner join, the keys that the join can hash.
    non_inner_keys: Vec<Keys>,
    /// For each column that only conditions read, the relations that must be there before it can be dropped.
    last_uses: HashMap<ColumnId, Span>,
}

fn condition_of(graph: &Graph, edge: &Edge) -> Option<ExprId> {
    match edge.kind {
        EdgeKind::Predicate(predicate) | EdgeKind::Equality { predicate, .. } => Some(predicate),
        EdgeKind::NonInner(relation) => graph.relations[relation].non_inner.as_ref().map(|it| it.join.condition),
        EdgeKind::Cross => None,
    }
}

fn key_operands(plan: &Plan, graph: &Graph, edge: &Edge) -> Option<[Span; 2]> {
    let condition = condition_of(graph, edge)?;
    // The copy of a key is looked up in an index.
    let condition = match plan.expr(condition).parts() {
        (ExprKind::Prefilter, &[original]) => original,
        _ => condition,
    };
    let (ExprKind::Compare(Comparison::Eq | Comparison::NotDistinct), &[a, b]) = plan.expr(condition).parts() else {
        return None;
    };
    Some([a, b].map(|operand| graph.span(plan, operand))).filter(|spans| spans.iter().all(|span| !span.is_empty()))
}

fn non_inner_keys(plan: &Plan, graph: &Graph, relation: usize) -> Keys {
    let Some(NonInnerJoin { join, .. }) = &graph.relations[relation].non_inner else { return Keys::None };
    let right = plan.node(graph.relations[relation].node).column_set();
    Keys::between(plan, join, &plan.expr(join.condition).columns().difference(right), right)
}

impl<'a> Joiner<'a> {
    pub(super) fn new(context: &'a Context<'a>, mut graph: Graph, wanted: &ColumnSet) -> Result<Self> {
        let plan = context.plan();
        graph.complete(plan)?;
        let mut parts = Vec::with_capacity(graph.relations.len());
        for (position, relation) in graph.relations.iter().enumerate() {
            let pending_join = relation.non_inner.as_ref().map(|_| position);
            let shape = Shape { relations: [position].into_iter().collect(), pending_join };
            let node = relation.node;
            parts.push(Part {
                shape,
                node,
                size: context.pricing().size(context.query(), node)?,
                cost: Rank::default(),
            });
        }
        graph.connect(|relation| parts[relation].size.rows());

        let mut incident = vec![SmallVec::new(); parts.len()];
        let mut last_uses = HashMap::<_, Span>::new();
        for (position, edge) in graph.edges.iter().enumerate() {
            edge.span.iter().for_each(|&relation| incident[relation].push(position));
            let read = condition_of(&graph, edge).into_iter().flat_map(|condition| plan.expr(condition).columns());
            read.filter(|&column| !wanted.contains(column))
                .for_each(|column| last_uses.entry(column).or_default().extend_from_slice(&edge.span));
        }
        let operands = graph.edges.iter().map(|edge| key_operands(plan, &graph, edge)).collect();
        let non_inner_keys = (0..parts.len()).map(|relation| non_inner_keys(plan, &graph, relation)).collect();
        Ok(Self { context, graph, parts, incident, operands, non_inner_keys, last_uses })
    }

    fn non_inner_join(&self, relation: usize) -> &NonInnerJoin {
        self.graph.relations[relation].non_inner.as_ref().expect("only a non-inner join can be pending")
    }

    /// The edges on a relation of `own` that lie within the two sets. One may come several times.
    fn edges_within<'s>(&'s self, own: &'s Relations, other: &'s Relations) -> impl Iterator<Item = usize> + 's {
        let is_within =
            |&edge: &usize| self.graph.edges[edge].span.iter().all(|&it| own.contains(it) || other.contains(it));
        own.iter().flat_map(|relation| self.incident[relation].iter().copied()).filter(is_within)
    }

    fn edges_between<'s>(&'s self, [a, b]: [&'s Relations; 2]) -> impl Iterator<Item = usize> + 's {
        let (own, other) = if a.len() <= b.len() { (a, b) } else { (b, a) };
        self.edges_within(own, other).filter(|&edge| self.graph.edges[edge].span.iter().any(|&it| other.contains(it)))
    }

    /// How two disjoint sets join, if they may.
    pub(super) fn link(&self, shapes: [&Shape; 2]) -> Option<Link> {
        if shapes.iter().any(|shape| shape.pending_join.is_some()) {
            return (0..2).find_map(|right| self.non_inner_link(shapes[1 - right], shapes[right].pending_join?, right));
        }
        let sets = shapes.map(|shape| &shape.relations);
        let lies_in = |span: &Span, side: usize| span.iter().all(|&relation| sets[side].contains(relation));
        let is_key = |[a, b]: &[Span; 2]| (lies_in(a, 0) && lies_in(b, 1)) || (lies_in(a, 1) && lies_in(b, 0));
        let mut edges = self.edges_between(sets).peekable();
        edges.peek()?;
        let keys =
            if edges.any(|edge| self.operands[edge].as_ref().is_some_and(is_key)) { Keys::Some } else { Keys::None };
        Some(Link { keys, non_inner: None, pending_join: None })
    }

    fn non_inner_link(&self, left: &Shape, relation: usize, position: usize) -> Option<Link> {
        let non_inner = self.non_inner_join(relation);
        let may_nest = |outer| non_inner.can_nest && self.non_inner_join(outer).join.kind == JoinKind::Left;
        let is_valid =
            non_inner.needs.iter().all(|&it| left.relations.contains(it)) && left.pending_join.is_none_or(may_nest);
        is_valid.then(|| Link {
            keys: self.non_inner_keys[relation],
            non_inner: Some((relation, position)),
            pending_join: left.pending_join,
        })
    }

    /// The kind of the join, and its inputs from left to right. An inner join has the larger one on the left.
    fn arrange<'p>(&self, [a, b]: [&'p Part; 2], link: Link) -> (JoinKind, [&'p Part; 2]) {
        match link.non_inner {
            Some((relation, position)) => {
                (self.non_inner_join(relation).join.kind, if position == 1 { [a, b] } else { [b, a] })
            }
            None => (JoinKind::Inner, if a.size.bytes() >= b.size.bytes() { [a, b] } else { [b, a] }),
        }
    }

    /// Whether a provider overrides costs. If none does, input sizes give the cost, and no node has to be built.
    fn prices_nodes(&self) -> bool {
        !self.context.query().has_one_provider::<OwnCost>()
    }

    /// The cost of two parts and of their join. It may omit that of the output, which every join order shares.
    pub(super) fn price(&self, parts: [&Part; 2], link: Link) -> Result<Rank> {
        let pricing = self.context.pricing();
        let own = if self.prices_nodes() {
            self.context.query().ask(OwnCost, self.nodes(parts, link)?.join, pricing.clone())?
        } else {
            self.by_sizes(parts, link)
        };
        Ok(parts[0].cost + parts[1].cost + pricing.rank(&own))
    }

    /// What [`price`](Self::price) leaves out for a condition beside the keys. It takes an estimate, so ask it last.
    pub(super) fn surcharge(&self, parts: [&Part; 2], link: Link) -> Result<Rank> {
        if self.prices_nodes() {
            return Ok(Rank::default());
        }
        Ok(self.context.pricing().rank(&self.residual_cost(parts, link)?))
    }

    fn residual_cost(&self, parts: [&Part; 2], link: Link) -> Result<Costs> {
        let (plan, pricing) = (self.context.plan(), self.context.pricing());
        let has_residual = match link.non_inner {
            Some((relation, _)) => plan.conjuncts(self.non_inner_join(relation).join.condition).nth(1).is_some(),
            None => self.edges_between(parts.map(|part| &part.shape.relations)).any(|it| self.operands[it].is_none()),
        };
        if link.keys != Keys::Some || !has_residual {
            return Ok(Costs::ZERO);
        }
        let node = plan.node(self.nodes(parts, link)?.join);
        let (Some(join), &[left, right]) = (node.operator::<Join>(), node.inputs()) else { return Ok(Costs::ZERO) };
        Ok(residual_cost(self.context.query(), pricing, pricing.setting(), join, [left, right])?)
    }

    fn by_sizes(&self, parts: [&Part; 2], link: Link) -> Costs {
        let pricing = self.context.pricing();
        let (kind, inputs) = self.arrange(parts, link);
        let inputs = inputs.map(|part| part.size);
        JoinShape { pricing, kind, inputs, unchanging: None, setting: pricing.setting() }.cheapest(link.keys)
    }

    fn result_cost(&self, join: NodeId) -> Result<Costs> {
        let pricing = self.context.pricing();
        Ok(pricing.driver(Driver::Output { output: pricing.size(self.context.query(), join)? }))
    }

    /// The ratio of a provider's cost for the join to the built-in cost, for the methods that otherwise compare rows.
    pub(super) fn cost_ratio(&self, parts: [&Part; 2], link: Link) -> Result<f64> {
        if !self.prices_nodes() {
            return Ok(1.0);
        }
        let pricing = self.context.pricing();
        let join = self.nodes(parts, link)?.join;
        let stated = pricing.rank(&self.context.query().ask(OwnCost, join, pricing.clone())?);
        let built_in = self.by_sizes(parts, link) + self.residual_cost(parts, link)? + self.result_cost(join)?;
        Ok(stated.ratio_to(pricing.rank(&built_in)))
    }

    /// The join of two parts, given its [`price`](Self::price).
    pub(super) fn join(&self, parts: [&Part; 2], link: Link, mut cost: Rank) -> Result<Part> {
        self.context.cancellation.check()?;
        let pricing = self.context.pricing();
        let query = self.context.query();
        let Nodes { join, top } = self.nodes(parts, link)?;
        if !self.prices_nodes() {
            cost = cost + pricing.rank(&self.result_cost(join)?);
        }
        let relations = parts[0].shape.relations.union(&parts[1].shape.relations);
        Ok(Part {
            shape: Shape { relations, pending_join: link.pending_join },
            node: top,
            size: pricing.size(query, top)?,
            cost,
        })
    }

    fn nodes(&self, parts: [&Part; 2], link: Link) -> Result<Nodes> {
        let plan = self.context.plan();
        let (kind, [left, right]) = self.arrange(parts, link);
        let inputs = [left.node, right.node];
        let sets = [&left.shape.relations, &right.shape.relations];
        let mut edges: SmallVec<[usize; 8]> = match link.non_inner {
            None => self.edges_between(sets).collect(),
            // A predicate on an outer join's null-padded side applies only above that join.
            Some(_) if link.pending_join.is_some() => SmallVec::new(),
            Some(_) => self.edges_within(sets[1], sets[0]).collect(),
        };
        edges.sort_unstable();
        edges.dedup();

        let conjuncts = self.conjuncts(&edges);
        let (join, above) = match link.non_inner {
            Some((relation, _)) => {
                (joined(plan, kind, inputs, [self.non_inner_join(relation).join.condition])?, conjuncts)
            }
            None => (joined(plan, kind, inputs, conjuncts)?, Conjuncts::new()),
        };
        let top = filtered(plan, join, above)?;
        if sets[0].len() + sets[1].len() == self.parts.len() as u32 {
            return Ok(Nodes { join, top });
        }
        let is_done = |column: &ColumnId| {
            self.last_uses
                .get(column)
                .is_some_and(|span| span.iter().all(|&it| sets[0].contains(it) || sets[1].contains(it)))
        };
        let conditions = edges.iter().filter_map(|&edge| condition_of(&self.graph, &self.graph.edges[edge]));
        let done: ColumnSet = conditions.flat_map(|condition| plan.expr(condition).columns()).filter(is_done).collect();
        let top =
            if done.is_empty() { top } else { narrowed(plan, top, &plan.node(top).column_set().difference(&done))? };
        Ok(Nodes { join, top })
    }

    /// The predicates of `edges`, with the first equality of each class.
    fn conjuncts(&self, edges: &[usize]) -> Conjuncts {
        let mut classes = SmallVec::<[usize; 4]>::new();
        let applied = edges.iter().filter_map(|&edge| match self.graph.edges[edge].kind {
            EdgeKind::Predicate(predicate) => Some(predicate),
            EdgeKind::Equality { predicate, class } if !classes.contains(&class) => {
                classes.push(class);
                Some(predicate)
            }
            _ => None,
        });
        // The equality that stands for its class may be a later edge than a conjunct that it guards.
        let mut conjuncts: Conjuncts = applied.collect();
        conjuncts.sort_by_key(|&conjunct| self.context.plan().expr(conjunct).may_fail());
        conjuncts
    }
}

struct Nodes {
    join: NodeId,
    /// The join, below the predicates that follow it and without the columns that no later join reads.
    top: NodeId,
}
