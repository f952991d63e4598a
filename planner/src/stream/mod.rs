//! Planning for streams. The logical phases are those of batch.
//!
//! | File | Job |
//! |---|---|
//! | `time` | The phase `time`: which tables are streams, and which columns are time attributes |
//! | `lowering` | Rewriting nodes that have no stream operator into nodes that have one |
//! | `implementations` | The search's rules for the stream convention |
//! | `fusion` | Calc and top-N, and refusing what is left |
//! | `demand` | Which changes each node emits, given what its readers need |
//!
//! A sub-plan that reads no stream is a *table*. It is planned for the batch engine, which runs it first.

mod demand;
mod fusion;
mod implementations;
mod lowering;
mod time;

use vaterite_algebra::{NodeId, Plan};
use vaterite_metadata::IsStream;

pub(crate) use self::demand::changes_of_nodes;
pub(crate) use self::implementations::implementations;
pub(crate) use self::time::{has_time_attributes, reads_a_declared_stream, will_be_stream};
use crate::decorrelate::without_unfenced_holds;
use crate::rewrite::rewrite_top_down;
use crate::{Context, Error, Order, Pass, Phase, Result, RuleSet, Volcano};

/// Dropping a key or splitting an aggregate would hide a window, and keep state twice.
pub(crate) const BATCH_ONLY_RULES: [&str; 2] = ["AggregateReduceKeys", crate::rules::aggregate_join::BELOW_JOIN];

pub(crate) fn time_phase() -> Phase {
    Phase::new("time")
        .pass(Pass::new("StreamSources", time::mark_streams))
        .pass(Pass::new("TimeAttributes", time::check_windows))
}

pub(crate) fn physical_phase() -> Phase {
    let batch = Volcano::physical();
    Phase::new("physical")
        .rules(RuleSet::new(Order::BottomUp, lowering::rules()))
        .pass(Pass::new("StreamTables", move |context, root| plan_tables(context, root, &batch)))
        .search(Volcano::stream())
}

/// It sees all blocks at once, after the other phases.
pub(crate) fn final_phase() -> Phase {
    Phase::new("fuse").pass(Pass::new("StreamFusion", fusion::fuse))
}

fn plan_tables(context: &Context<'_>, root: NodeId, batch: &Volcano) -> Result<NodeId> {
    let plan = context.plan();
    // The search's result is hidden while the rewrite goes on, so that nothing within it is searched again.
    let mut hidden = hashbrown::HashMap::new();
    let root = rewrite_top_down(plan, root, &mut |id| {
        if is_stream(context, id)? {
            return Ok(None);
        }
        let planned = batch.run(context, without_unfenced_holds(plan, id)?, |_| true, &mut |_| {})?.0;
        Ok(Some(plan.add_cut(planned).inspect(|&cut| _ = hidden.insert(cut, planned))?))
    })?;
    rewrite_top_down(plan, root, &mut |id| Ok(hidden.get(&id).copied()))
}

fn is_stream(context: &Context<'_>, id: NodeId) -> Result<bool> {
    Ok(context.query().get(IsStream, id)?)
}

fn refusal(plan: &Plan, id: NodeId, reason: impl Into<String>) -> Error {
    let node = plan.node(id);
    let class = node.class().to_string();
    let operator = format!("{} {}", class.trim_start_matches("Stream"), node.describe(plan));
    Error::NotStreamable { operator: operator.trim_end().to_owned(), reason: reason.into() }
}
