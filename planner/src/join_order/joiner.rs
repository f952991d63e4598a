//! Says whether two parts may be joined, what that costs, and makes the node.

use hashbrown::HashMap;
use smallvec::SmallVec;
use vaterite_algebra::{ColumnId, ColumnSet, Comparison, ExprId, ExprKind, JoinKind, NodeId, Plan};

use super::graph::{Attachment, Edge, EdgeKind, Graph, Span};
use super::relations::Relations;
use crate::cost::joins::{JoinShape, Keys};
use crate::cost::{Costs, Driver, OwnCost, Rank, Size};
use crate::rewrite::{Conjuncts, filtered, joined, narrowed};
use crate::{Context, Result};

/// Some relations, joined in any way.
#[derive(Clone)]
pub(super) struct Shape {
    pub(super) relations: Relations,
    /// The attached relation whose join is still to come, with all of these as its right input.
    pub(super) waiting: Option<usize>,
}

/// Some relations, joined in one way.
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
    /// The attached relation that it joins, and the position among the two of the part that has it.
    attached: Option<(usize, usize)>,
    /// What the result waits for.
    pub(super) waiting: Option<usize>,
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
    /// For each attached relation, what its join can hash.
    attached_keys: Vec<Keys>,
    /// For each column that only conditions read, the relations that must be there before it can be dropped.
    last_uses: HashMap<ColumnId, Span>,
}

fn condition_of(graph: &Graph, edge: &Edge) -> Option<ExprId> {
    match edge.kind {
        EdgeKind::Predicate(predicate) | EdgeKind::Equality { predicate, .. } => Some(predicate),
        EdgeKind::Attachment(relation) => graph.relations[relation].attachment.as_ref().map(|it| it.join.condition),
        EdgeKind::Cross => None,
    }
}

fn key_operands(plan: &Plan, graph: &Graph, edge: &Edge) -> Option<[Span; 2]> {
    let (ExprKind::Compare(Comparison::Eq | Comparison::NotDistinct), &[a, b]) =
        plan.expr(condition_of(graph, edge)?).parts()
    else {
        return None;
    };
    Some([a, b].map(|operand| graph.span(plan, operand))).filter(|spans| spans.iter().all(|span| !span.is_empty()))
}

fn attached_keys(plan: &Plan, graph: &Graph, relation: usize) -> Keys {
    let Some(Attachment { join, .. }) = &graph.relations[relation].attachment else { return Keys::None };
    let right = plan.node(graph.relations[relation].node).column_set();
    Keys::between(plan, join, &plan.expr(join.condition).columns().difference(right), right)
}

impl<'a> Joiner<'a> {
    pub(super) fn new(context: &'a Context<'a>, mut graph: Graph, wanted: &ColumnSet) -> Result<Self> {
        let plan = context.plan();
        graph.complete(plan)?;
        let mut parts = Vec::with_capacity(graph.relations.len());
        for (position, relation) in graph.relations.iter().enumerate() {
            let waiting = relation.attachment.as_ref().map(|_| position);
            let (shape, node) = (Shape { relations: [position].into_iter().collect(), waiting }, relation.node);
            parts.push(Part {
                shape,
                node,
                size: context.pricing().size(context.query(), node)?,
                cost: Rank::default(),
            });
        }
        graph.connect(|relation| parts[relation].size.rows());

        let (mut incident, mut last_uses) = (vec![SmallVec::new(); parts.len()], HashMap::<_, Span>::new());
        for (position, edge) in graph.edges.iter().enumerate() {
            edge.span.iter().for_each(|&relation| incident[relation].push(position));
            let read = condition_of(&graph, edge).into_iter().flat_map(|condition| plan.expr(condition).columns());
            read.filter(|&column| !wanted.contains(column))
                .for_each(|column| last_uses.entry(column).or_default().extend_from_slice(&edge.span));
        }
        let operands = graph.edges.iter().map(|edge| key_operands(plan, &graph, edge)).collect();
        let attached_keys = (0..parts.len()).map(|relation| attached_keys(plan, &graph, relation)).collect();
        Ok(Self { context, graph, parts, incident, operands, attached_keys, last_uses })
    }

    fn attachment(&self, relation: usize) -> &Attachment {
        self.graph.relations[relation].attachment.as_ref().expect("only an attached relation waits")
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
        if shapes.iter().any(|shape| shape.waiting.is_some()) {
            return (0..2).find_map(|right| self.attaching(shapes[1 - right], shapes[right].waiting?, right));
        }
        let sets = shapes.map(|shape| &shape.relations);
        let lies_in = |span: &Span, side: usize| span.iter().all(|&relation| sets[side].contains(relation));
        let is_key = |[a, b]: &[Span; 2]| (lies_in(a, 0) && lies_in(b, 1)) || (lies_in(a, 1) && lies_in(b, 0));
        let mut edges = self.edges_between(sets).peekable();
        edges.peek()?;
        let keys =
            if edges.any(|edge| self.operands[edge].as_ref().is_some_and(is_key)) { Keys::Some } else { Keys::None };
        Some(Link { keys, attached: None, waiting: None })
    }

    fn attaching(&self, left: &Shape, relation: usize, position: usize) -> Option<Link> {
        let attachment = self.attachment(relation);
        let may_nest = |outer| attachment.can_nest && self.attachment(outer).join.kind == JoinKind::Left;
        let is_valid =
            attachment.needs.iter().all(|&it| left.relations.contains(it)) && left.waiting.is_none_or(may_nest);
        is_valid.then(|| Link {
            keys: self.attached_keys[relation],
            attached: Some((relation, position)),
            waiting: left.waiting,
        })
    }

    /// The kind of the join, and its inputs from left to right. An inner join has the larger one on the left.
    fn arrange<'p>(&self, [a, b]: [&'p Part; 2], link: Link) -> (JoinKind, [&'p Part; 2]) {
        match link.attached {
            Some((relation, position)) => {
                (self.attachment(relation).join.kind, if position == 1 { [a, b] } else { [b, a] })
            }
            None => (JoinKind::Inner, if a.size.bytes() >= b.size.bytes() { [a, b] } else { [b, a] }),
        }
    }

    /// Only a provider can price a join's node otherwise than its sizes do, and nodes take time to make.
    fn prices_nodes(&self) -> bool {
        !self.context.query().has_one_provider::<OwnCost>()
    }

    /// The cost of two parts and of their join. It may lack that of the result, which is the same for all ways to it.
    pub(super) fn price(&self, parts: [&Part; 2], link: Link) -> Result<Rank> {
        let pricing = self.context.pricing();
        let own = if self.prices_nodes() {
            self.context.query().ask(OwnCost, self.nodes(parts, link)?.join, pricing.clone())?
        } else {
            self.by_sizes(parts, link)
        };
        Ok(parts[0].cost + parts[1].cost + pricing.rank(&own))
    }

    fn by_sizes(&self, parts: [&Part; 2], link: Link) -> Costs {
        let (pricing, (kind, inputs)) = (self.context.pricing(), self.arrange(parts, link));
        let inputs = inputs.map(|part| part.size);
        JoinShape { pricing, kind, inputs, unchanging: None, setting: pricing.setting() }.cheapest(link.keys)
    }

    fn result_cost(&self, join: NodeId) -> Result<Costs> {
        let pricing = self.context.pricing();
        Ok(pricing.driver(Driver::Output { output: pricing.size(self.context.query(), join)? }))
    }

    /// How many times its usual cost a provider makes the join, for the methods that otherwise go by rows alone.
    pub(super) fn surcharge(&self, parts: [&Part; 2], link: Link) -> Result<f64> {
        if !self.prices_nodes() {
            return Ok(1.0);
        }
        let (pricing, join) = (self.context.pricing(), self.nodes(parts, link)?.join);
        let stated = pricing.rank(&self.context.query().ask(OwnCost, join, pricing.clone())?);
        Ok(stated.ratio_to(pricing.rank(&(self.by_sizes(parts, link) + self.result_cost(join)?))))
    }

    /// The join of two parts, given its [`price`](Self::price).
    pub(super) fn join(&self, parts: [&Part; 2], link: Link, mut cost: Rank) -> Result<Part> {
        self.context.cancellation.check()?;
        let (pricing, query) = (self.context.pricing(), self.context.query());
        let Nodes { join, top } = self.nodes(parts, link)?;
        if !self.prices_nodes() {
            cost = cost + pricing.rank(&self.result_cost(join)?);
        }
        let relations = parts[0].shape.relations.union(&parts[1].shape.relations);
        Ok(Part { shape: Shape { relations, waiting: link.waiting }, node: top, size: pricing.size(query, top)?, cost })
    }

    fn nodes(&self, parts: [&Part; 2], link: Link) -> Result<Nodes> {
        let (plan, (kind, [left, right])) = (self.context.plan(), self.arrange(parts, link));
        let (inputs, sets) = ([left.node, right.node], [&left.shape.relations, &right.shape.relations]);
        let mut edges: SmallVec<[usize; 8]> = match link.attached {
            None => self.edges_between(sets).collect(),
            // What reads a padded relation applies only once it has been padded.
            Some(_) if link.waiting.is_some() => SmallVec::new(),
            Some(_) => self.edges_within(sets[1], sets[0]).collect(),
        };
        edges.sort_unstable();
        edges.dedup();

        let conjuncts = self.conjuncts(&edges);
        let (join, above) = match link.attached {
            Some((relation, _)) => (joined(plan, kind, inputs, [self.attachment(relation).join.condition])?, conjuncts),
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
        applied.collect()
    }
}

struct Nodes {
    join: NodeId,
    /// The join, below the predicates that follow it and without the columns that are done with.
    top: NodeId,
}
