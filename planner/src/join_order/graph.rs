//! A tree of joins as a hypergraph.
//!
//! A left, semi, anti or mark join does something to each left row that depends on a few of its columns alone. So it
//! commutes with inner joins, filters and other such joins, once the relations of those columns are joined. Its right
//! input becomes one relation, which joins only through that *non-inner edge*. A full join is an ordinary relation.

use hashbrown::HashMap;
use smallvec::SmallVec;
use vaterite_algebra::{ColumnId, ColumnSet, ExprId, Filter, Join, JoinKind, NodeId, Plan, Project, with_stack};

use super::equalities;
use super::guards::Step;
use super::relations::Partition;
use crate::effects::is_pinned;
use crate::rewrite::{Conjuncts, filtered, map_subqueries_of};
use crate::{Context, Result};

pub(super) type Span = SmallVec<[usize; 2]>;

pub(super) struct Graph {
    pub(super) relations: Vec<Relation>,
    pub(super) edges: Vec<Edge>,
    /// The relation that each column comes from.
    pub(super) owners: HashMap<ColumnId, usize>,
    /// The conjuncts that may fail and wait above all joins, in order.
    pub(super) deferred: Conjuncts,
}

pub(super) struct Relation {
    pub(super) node: NodeId,
    pub(super) non_inner: Option<NonInnerJoin>,
}

/// A left, semi, anti or mark join, stored with the relation that is its right input.
pub(super) struct NonInnerJoin {
    pub(super) join: Join,
    /// The relations that must be on its left.
    pub(super) needs: Span,
    /// Whether it may also go inside the right input of an earlier left join, where padding would not have matched.
    pub(super) can_nest: bool,
}

/// A hyperedge. It connects two sets that together contain all relations of `span`.
pub(super) struct Edge {
    pub(super) span: Span,
    pub(super) kind: EdgeKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EdgeKind {
    /// A conjunct that has to be applied.
    Predicate(ExprId),
    /// One of the equalities among a class of columns. A join applies one for each class, and the rest then hold.
    Equality { predicate: ExprId, class: usize },
    /// The non-inner join whose right input is this relation.
    NonInner(usize),
    /// A cross join, without which the graph would fall apart.
    Cross,
}

fn movable_join(plan: &Plan, id: NodeId) -> Option<&Join> {
    // A non-inner join that moved down would evaluate its condition on more rows.
    let is_movable = |join: &&Join| match join.kind {
        JoinKind::Full => false,
        JoinKind::Inner => !is_pinned(plan, join.condition),
        _ => !plan.expr(join.condition).is_volatile() && !plan.expr(join.condition).may_fail(),
    };
    plan.node(id).exact_operator().filter(is_movable)
}

/// Whether the node is a movable join, below nothing but filters and projections that compute nothing.
fn is_join_tree(plan: &Plan, mut id: NodeId) -> bool {
    loop {
        let node = plan.node(id);
        if node.exact_operator::<Project>().is_none_or(|project| !project.computed().is_empty())
            && node.exact_operator::<Filter>().is_none_or(|filter| is_pinned(plan, filter.predicate))
        {
            return movable_join(plan, id).is_some();
        }
        id = node.inputs()[0];
    }
}

/// Flattens a join tree into relations and conjuncts.
struct Collector<'a> {
    plan: &'a Plan,
    relations: Vec<Relation>,
    steps: Vec<Step>,
}

impl Collector<'_> {
    fn collect(&mut self, id: NodeId) {
        let plan = self.plan;
        let node = self.plan.node(id);
        // More relations than nodes means that a node is read twice, and the graph is given up.
        if !is_join_tree(plan, id) || self.relations.len() > plan.node_count() {
            return self.relations.push(Relation { node: id, non_inner: None });
        }
        let first = self.relations.len();
        let mut collect = |input| with_stack(|| self.collect(input));
        match (movable_join(plan, id), node.inputs()) {
            (Some(join), &[left, right]) if join.kind != JoinKind::Inner => {
                let (kind, [left, right]) = if join.kind == JoinKind::Right {
                    (JoinKind::Left, [right, left])
                } else {
                    (join.kind, [left, right])
                };
                collect(left);
                let needs = Span::from_slice(&[first]);
                let non_inner = NonInnerJoin { join: Join::new(kind, join.condition), needs, can_nest: false };
                self.steps.push(Step::NonInner(self.relations.len()));
                self.relations.push(Relation { node: right, non_inner: Some(non_inner) });
            }
            (_, inputs) => {
                inputs.iter().copied().for_each(collect);
                node.for_each_expr(|predicate| self.steps.extend(plan.conjuncts(predicate).map(Step::Conjunct)));
            }
        }
    }
}

impl Graph {
    /// The graph of the tree at `root`, if it has at least so many relations.
    pub(super) fn of(context: &Context<'_>, root: NodeId, least_relations: usize) -> Option<Self> {
        let plan = context.plan();
        let mut collector = Collector { plan, relations: Vec::new(), steps: Vec::new() };
        collector.collect(root);
        let Collector { relations, steps, .. } = collector;
        if relations.len() < least_relations {
            return None;
        }
        // A projection may have hidden a second use of a column, and a lateral input must stay to the right of its source.
        let mut owners = HashMap::new();
        for (position, relation) in relations.iter().enumerate() {
            let mark = match relation.non_inner.as_ref().map(|non_inner| non_inner.join.kind) {
                Some(JoinKind::Mark(mark)) => Some(mark),
                _ => None,
            };
            for column in plan.node(relation.node).column_set().iter().chain(mark) {
                owners.try_insert(column, position).ok()?;
            }
        }
        let outer = relations.iter().flat_map(|relation| plan.node(relation.node).outer_columns());
        if outer.chain(plan.node(root).outer_columns()).any(|column| owners.contains_key(&column)) {
            return None;
        }
        let mut graph = Self { relations, edges: Vec::new(), owners, deferred: Conjuncts::new() };
        graph.add_conjuncts(context, &steps);
        Some(graph)
    }

    /// The relations that `expr` reads, in ascending order.
    pub(super) fn span(&self, plan: &Plan, expr: ExprId) -> Span {
        let mut span: Span = plan.expr(expr).columns().iter().filter_map(|it| self.owners.get(&it).copied()).collect();
        span.sort_unstable();
        span.dedup();
        span
    }

    pub(super) fn is_non_inner_input(&self, relation: usize) -> bool {
        self.relations[relation].non_inner.is_some()
    }

    /// Replaces each relation, and the root of each subquery in a condition.
    pub(super) fn map_nodes(&mut self, plan: &Plan, map: &mut dyn FnMut(NodeId) -> Result<NodeId>) -> Result<()> {
        for relation in &mut self.relations {
            relation.node = map(relation.node)?;
            if let Some(non_inner) = &mut relation.non_inner {
                non_inner.join.condition = map_subqueries_of(plan, non_inner.join.condition, map)?;
            }
        }
        for conjunct in &mut self.deferred {
            *conjunct = map_subqueries_of(plan, *conjunct, map)?;
        }
        for edge in &mut self.edges {
            if let EdgeKind::Predicate(predicate) = &mut edge.kind {
                *predicate = map_subqueries_of(plan, *predicate, map)?;
            }
        }
        Ok(())
    }

    /// Applies the conjuncts that need no join, and adds the edges of equalities and non-inner joins.
    pub(super) fn complete(&mut self, plan: &Plan) -> Result<()> {
        let mut local = vec![Vec::new(); self.relations.len()];
        for edge in std::mem::take(&mut self.edges) {
            // The first relation is the leftmost, and so never the right input of a non-inner join.
            match (edge.kind, edge.span.first().copied().unwrap_or(0)) {
                (EdgeKind::Predicate(conjunct), only) if edge.span.len() <= 1 && !self.is_non_inner_input(only) => {
                    local[only].push(conjunct);
                }
                _ => self.edges.push(edge),
            }
        }
        for (relation, conjuncts) in self.relations.iter_mut().zip(local) {
            relation.node = filtered(plan, relation.node, conjuncts)?;
        }
        equalities::close(plan, self);

        for position in 0..self.relations.len() {
            let Some(mut non_inner) = self.relations[position].non_inner.take() else { continue };
            let condition = non_inner.join.condition;
            let read: Span = self.span(plan, condition).into_iter().filter(|&other| other != position).collect();
            let is_left = |column: &ColumnId| self.owners.get(column).is_some_and(|&owner| owner != position);
            let left_columns: ColumnSet = plan.expr(condition).columns().iter().filter(is_left).collect();
            non_inner.can_nest = non_inner.join.kind == JoinKind::Left && plan.rejects_nulls(condition, &left_columns);
            if !read.is_empty() {
                non_inner.needs = read;
            }
            let span = non_inner.needs.iter().copied().chain([position]).collect();
            self.edges.push(Edge { span, kind: EdgeKind::NonInner(position) });
            self.relations[position].non_inner = Some(non_inner);
        }
        Ok(())
    }

    /// Adds cross joins until some order joins all relations. They go between the smallest, by `rows`.
    pub(super) fn connect(&mut self, rows: impl Fn(usize) -> f64) {
        let count = self.relations.len();
        let mut parts = Partition::new(count);
        let mut is_pending = (0..count).map(|it| self.is_non_inner_input(it)).collect::<Vec<_>>();
        let mut by_size: Vec<usize> = (0..count).filter(|&relation| !is_pending[relation]).collect();
        by_size.sort_by(|&a, &b| rows(a).total_cmp(&rows(b)));

        let mut open: Vec<usize> = (0..self.edges.len()).collect();
        let mut crosses = Vec::new();
        while !open.is_empty() {
            let before = open.len();
            let mut stuck = None;
            open.retain(|&edge| {
                let Edge { span, kind } = &self.edges[edge];
                let right = if let EdgeKind::NonInner(relation) = *kind { Some(relation) } else { None };
                let others: Span = span.iter().copied().filter(|&it| Some(it) != right).collect();
                if others.iter().any(|&other| is_pending[other]) {
                    return true;
                }
                if parts.sets_of(span).len() > 2 {
                    stuck.get_or_insert(others);
                    return true;
                }
                span.iter().for_each(|&member| _ = parts.merge(span[0], member));
                right.inspect(|&relation| is_pending[relation] = false);
                false
            });
            if open.len() == before {
                let mut members = stuck.expect("the oldest open edge depends on no pending non-inner join");
                members.sort_by(|&a, &b| rows(a).total_cmp(&rows(b)));
                crosses.extend(
                    members.iter().find(|&&other| parts.merge(members[0], other)).map(|&other| [members[0], other]),
                );
            }
        }
        crosses
            .extend(by_size.iter().filter(|&&other| parts.merge(by_size[0], other)).map(|&other| [by_size[0], other]));
        self.edges.extend(crosses.into_iter().map(|span| Edge { span: span.into(), kind: EdgeKind::Cross }));
    }
}
