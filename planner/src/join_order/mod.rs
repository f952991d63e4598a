//! Finds the cheapest order for each tree of joins, adaptively, after Neumann and Radke (2018).
//!
//! | File | Job |
//! |---|---|
//! | `graph.rs` | The relations of a tree of joins, and the edges that say which sets of them may be joined |
//! | `equalities.rs` | The edges that follow from chains of `=` |
//! | `guards.rs` | The edges of conjuncts that may fail |
//! | `joiner.rs` | Pricing a join of two parts, and making its node |
//! | `table.rs` | The best plan for each set of relations |
//! | `dphyp.rs` | All pairs of connected sets (Moerkotte and Neumann, 2008) |
//! | `linearized.rs` | The pairs that are next to each other in one good order |
//! | `greedy.rs` | The smallest join first (Fegaras, 1998) |
//! | `leading.rs` | The order that a hint asks for |
//! | `ears.rs` | From the leaves inwards, for joins whose parts will be grouped |
//!
//! Every size comes from the metadata query, about one join for each set of relations: the cheapest found.

mod dphyp;
mod ears;
mod equalities;
mod graph;
mod greedy;
mod guards;
mod joiner;
mod leading;
mod linearized;
mod relations;
mod table;

use hashbrown::HashMap;
use vaterite_algebra::{ColumnSet, Hint, NodeId, Project, with_stack};

pub(crate) use self::ears::order_by_ears;
use self::graph::Graph;
use self::joiner::Joiner;
use self::table::Table;
use crate::rewrite::{filtered, map_children, map_subqueries, narrowed};
use crate::{Context, Convention, Result};

pub(crate) fn order_joins(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    if context.convention == Convention::STREAM && crate::stream::has_time_attributes(context, root)? {
        return Ok(root);
    }
    Orderer { context, done: HashMap::new(), hints: Vec::new() }.visit(root)
}

struct Orderer<'a> {
    context: &'a Context<'a>,
    done: HashMap<NodeId, NodeId>,
    /// The hints above the node at hand that ask for an order.
    hints: Vec<&'a Hint>,
}

impl Orderer<'_> {
    fn visit(&mut self, id: NodeId) -> Result<NodeId> {
        if let Some(&done) = self.done.get(&id) {
            return Ok(done);
        }
        let hints = self.hints.len();
        self.hints.extend(self.context.plan().node(id).operator::<Hint>().filter(|hint| !hint.leading.is_empty()));
        let result = with_stack(|| self.rewrite(id))?;
        self.hints.truncate(hints);
        self.done.insert(id, result);
        Ok(result)
    }

    fn rewrite(&mut self, id: NodeId) -> Result<NodeId> {
        let (plan, node) = (self.context.plan(), self.context.plan().node(id));
        // A projection on top tells which columns the joins have to carry to the end.
        let project = node.exact_operator::<Project>();
        let Some(graph) = Graph::of(self.context, project.map_or(id, |_| node.inputs()[0]), 3) else {
            return map_children(plan, id, &mut |child| self.visit(child));
        };
        let mut wanted = node.column_set().clone();
        project.inspect(|_| node.for_each_expr(|expr| wanted.extend(plan.expr(expr).columns())));
        let ordered = self.order(graph, &wanted)?;
        match project {
            Some(_) => map_subqueries(plan, plan.with_inputs(id, &[ordered])?, &mut |child| self.visit(child)),
            None => narrowed(plan, ordered, &wanted),
        }
    }

    fn order(&mut self, mut graph: Graph, wanted: &ColumnSet) -> Result<NodeId> {
        let plan = self.context.plan();
        graph.map_nodes(plan, &mut |node| self.visit(node))?;
        let deferred = std::mem::take(&mut graph.deferred);
        let mut carried = wanted.clone();
        carried.extend(deferred.iter().flat_map(|&conjunct| plan.expr(conjunct).columns()));
        filtered(plan, self.search(graph, &carried)?, deferred)
    }

    fn search(&self, graph: Graph, wanted: &ColumnSet) -> Result<NodeId> {
        let context = self.context;
        let budget = context.budget;
        let joiner = Joiner::new(context, graph, wanted)?;
        for hint in self.hints.iter().rev() {
            if let Some(ordered) = leading::order(&joiner, hint)? {
                context.has_fixed_order.set(true);
                return Ok(ordered);
            }
        }
        let relations = joiner.parts.len();
        if relations <= Table::MOST_RELATIONS && (relations == 2 || !context.must_hurry()) {
            if let Some(best) = dphyp::order(&joiner, budget.connected_sets)? {
                tracing::debug!(relations, "ordered joins by DPhyp");
                return Ok(best);
            }
            if relations <= budget.linearized_relations
                && let Some(best) = linearized::order(&joiner)?
            {
                tracing::debug!(relations, "ordered joins by linearized dynamic programming");
                return Ok(best);
            }
        }
        tracing::debug!(relations, "ordered joins greedily");
        greedy::order(&joiner)
    }
}
