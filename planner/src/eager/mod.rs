//! Groups rows before they are joined, anywhere in a tree of joins (Yan and Larson, 1995; Yannakakis, 1981).
//!
//! A row that stands for several carries their number, its *weight*. A join multiplies the weights of its sides, and
//! each side's sums by the other's weight. So a count over a chain of many-to-many joins never makes the joined rows.
//!
//! | File | Job |
//! |---|---|
//! | `measures.rs` | An aggregate's calls as counts, sums and extremes, which can be computed in steps |
//! | `arithmetic.rs` | Sums and products that are wide enough never to overflow on the way |
//! | `tree.rs` | The nodes that weights pass through, and the tree with its early aggregates |
//! | `points.rs` | Where in a tree grouping pays |
//! | `distinct.rs` | `DISTINCT` calls as groupings |

mod arithmetic;
pub(crate) mod distinct;
mod measures;
mod points;
mod tree;

use hashbrown::HashSet;
use vaterite_algebra::{Aggregate, Grouping, Node, NodeId, Plan, Project, Scan};

pub(crate) use self::arithmetic::may_overflow_early;
use self::measures::Measures;
use self::tree::{Needs, Step, Tree};
use crate::cost::{CumulativeCost, Rank};
use crate::effects::any_node;
use crate::join_order::order_by_ears;
use crate::rewrite::rewrite_top_down;
use crate::{Context, Convention, Pass, Result};

/// Early aggregates have to win by this much, for what costs leave out: they keep some runtime filters from the scans.
const MARGIN: f64 = 1.1;

pub(crate) fn pass() -> Pass {
    Pass::new("AggregateThroughJoins", |context, root| {
        if context.convention != Convention::BATCH {
            return Ok(root);
        }
        let mut made = HashSet::new();
        rewrite_top_down(context.plan(), root, &mut |id| match context.plan().node(id).exact_operator::<Aggregate>() {
            Some(aggregate) if !made.contains(&id) && !context.must_hurry() => {
                let rewritten = cheapest(context, id, aggregate)?;
                // The aggregates of a rewritten tree are where they should be.
                made.extend(rewritten.into_iter().flat_map(|root| made_for(context.plan(), id, root)));
                Ok(rewritten)
            }
            _ => Ok(None),
        })
    })
}

/// The nodes of `rewritten` that are not below `original`. Their age does not tell, as equal nodes are one.
fn made_for(plan: &Plan, original: NodeId, rewritten: NodeId) -> HashSet<NodeId> {
    let reached = |roots: &[NodeId], known: &HashSet<NodeId>| {
        let mut nodes = HashSet::new();
        let mut pending = roots.to_vec();
        while let Some(id) = pending.pop() {
            if !known.contains(&id) && nodes.insert(id) {
                pending.extend(plan.node(id).inputs());
            }
        }
        nodes
    };
    reached(&[rewritten], &reached(plan.node(original).inputs(), &HashSet::new()))
}

/// A cheaper plan for the aggregate `id`, if there is one.
fn cheapest(context: &Context<'_>, id: NodeId, aggregate: &Aggregate) -> Result<Option<NodeId>> {
    let plan = context.plan();
    let input = plan.node(id).inputs()[0];
    let (computed, joins) = match plan.node(input).exact_operator::<Project>() {
        Some(project) => (project.computed(), plan.node(input).inputs()[0]),
        None => (&[][..], input),
    };
    let has_sets = matches!(aggregate.grouping, Grouping::Sets(_));
    if !has_sets && matches!(Step::of(plan, joins), Step::Leaf) {
        return Ok(None);
    }
    let Some(measures) = Measures::of(plan, aggregate, computed) else { return Ok(None) };
    let tree = Tree { context, measures: &measures };
    let needs = Needs::at_root(measures.key_columns());

    let mut trees = vec![joins];
    let hides_skew = |node: &Node| node.operator::<Scan>().is_some_and(|it| it.table.statistics.frequencies.is_none());
    let is_analyzed = !any_node(plan, joins, |_| true, hides_skew);
    let may_reorder = context.strategies.reorder_joins && !context.has_fixed_order.get();
    if may_reorder && (!is_analyzed || tree.has_growing_join(joins)?) {
        let is_output = |relation| !tree.keys(relation, &needs).is_empty();
        if let Some(order) = order_by_ears(context, joins, &measures.all_columns(), is_output)? {
            // Skew, which only `analyze` shows, makes such joins far larger than estimated. Grouping is linear in any case.
            if !is_analyzed && order.is_many_to_many_on_single_keys(context)? {
                return tree.rebuilt(order.root, &needs, &order.ears).map(Some);
            }
            trees.extend(tree.has_growing_join(joins)?.then_some(order.root));
        }
    }

    let mut best: Option<(NodeId, Rank)> = None;
    for root in trees {
        let points = tree.points(root, &needs)?;
        if points.is_empty() || root == joins && tree.is_one_step(root, &points) {
            continue;
        }
        let candidate = tree.rebuilt(root, &needs, &points)?;
        let cost = cost_of(context, candidate, MARGIN)?;
        if cost.beats(best.map_or_else(|| cost_of(context, id, 1.0), |(_, cost)| Ok(cost))?) {
            best = Some((candidate, cost));
        }
    }
    Ok(best.map(|(node, _)| node))
}

fn cost_of(context: &Context<'_>, node: NodeId, factor: f64) -> Result<Rank> {
    let pricing = context.pricing();
    Ok(pricing.rank(&(context.query().ask(CumulativeCost, node, pricing.clone())? * factor)))
}
