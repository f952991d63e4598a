//! Turns correlated subqueries into joins, after Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).
//!
//! | File | Step |
//! |---|---|
//! | `subqueries` | A subquery in an expression becomes a lateral join with the node's input |
//! | `join_condition` | Likewise for a subquery in the condition of a join. It splits full joins, also for an index |
//! | `lateral` | A lateral join becomes a plain one, by lifting its correlated predicates out if that is enough |
//! | `domain` | If not: the right input is computed at once for every value that the left can offer |
//! | `on_demand` | What a subquery computes for no outer row in particular fails only if one needs it |
//! | `guards` | None: the conditions under which a subquery is evaluated |
//! | `twice` | None: how an input is read twice with the same rows |
//!
//! The plan is rewritten from the leaves up, so the right input of a lateral join holds no other correlated
//! subquery. A scalar or `EXISTS` subquery that reads nothing from outside stays, since it runs just once.
//! In a plan for streams it does not, as its value changes. Nor does one that may fail, if the engine holds no errors.

mod domain;
mod guards;
mod join_condition;
mod lateral;
mod on_demand;
mod subqueries;
mod twice;

use hashbrown::HashMap;
use vaterite_algebra::{Join, NodeId, with_stack};

use self::join_condition::{from_full_join, needs_an_index};
pub(crate) use self::on_demand::without_unfenced_holds;
use crate::rewrite::{is_lateral, map_children};
use crate::{Context, Result};

/// The name of the one function that an engine must offer for decorrelated plans.
///
/// `single_value(rows, value)` fails the query if `rows` is above 1, and else returns `value`. It stands where a
/// scalar subquery stood that may have several rows. The aggregates `count` and `first_value` feed it.
pub const SINGLE_VALUE: &str = "single_value";

pub(crate) fn decorrelate(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    on_demand::with_gates(context, with_joins(context, root)?)
}

fn with_joins(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    visit(context, root, &mut HashMap::new())
}

fn visit(context: &Context<'_>, id: NodeId, done: &mut HashMap<NodeId, NodeId>) -> Result<NodeId> {
    if let Some(&result) = done.get(&id) {
        return Ok(result);
    }
    let plan = context.plan();
    let rebuilt = map_children(plan, id, &mut |child| with_stack(|| visit(context, child, done)))?;
    let node = plan.node(rebuilt);
    let result = match (subqueries::remove(context, rebuilt)?, node.operator::<Join>(), node.inputs()) {
        (Some(result), ..) => result,
        (None, Some(join), &[left, right]) if is_lateral(plan, [left, right]) => {
            lateral::join(context, join.kind, [left, right], join.condition)?
        }
        (None, Some(join), &[left, right]) if needs_an_index(context, join, [left, right]) => {
            from_full_join(context, join.condition, [left, right])?
        }
        _ => rebuilt,
    };
    done.insert(id, result);
    Ok(result)
}
