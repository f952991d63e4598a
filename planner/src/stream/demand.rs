//! What a node can emit comes from below. What its readers need of that comes from above.

use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{
    Accepts, ChangeKinds, ColumnSet, Distribution, Exchange, Hint, Job, Node, NodeId, Ref, Sink, StreamCalc,
};
use vaterite_metadata::{Changelog, ImmutableColumns, UpsertKeys};

use super::refusal;
use super::time::nodes_below;
use crate::{Context, Result};

/// The changes that each node below `root` emits. It has no `-U` if every reader finds the old row by a key.
pub(crate) fn changes_of_nodes(context: &Context<'_>, root: NodeId) -> Result<HashMap<NodeId, ChangeKinds>> {
    let plan = context.plan();
    let mut nodes = nodes_below(plan, root);
    // A reader is younger than what it reads.
    nodes.sort_unstable_by(|a, b| b.cmp(a));
    let mut needs_old_rows = HashSet::<NodeId>::from([root]);
    let mut changes = HashMap::new();
    for id in nodes.into_iter().filter(|&id| plan.node(id).operator::<Job>().is_none()) {
        let (node, own) = (plan.node(id), context.query().get(Changelog, id)?);
        let (is_needed, needs) = match node.operator::<Sink>() {
            Some(sink) => sink_needs_old_rows(context, id, sink).map(|needs| (needs, needs))?,
            None => {
                let is_needed = needs_old_rows.contains(&id);
                (is_needed, is_needed || !passes_updates_on(context, node)?)
            }
        };
        changes.insert(id, if is_needed { own } else { own.without_update_before() });
        needs_old_rows.extend(node.inputs().iter().filter(|_| needs));
    }
    Ok(changes)
}

fn sink_needs_old_rows(context: &Context<'_>, id: NodeId, sink: &Sink) -> Result<bool> {
    let (query, input) = (context.query(), context.plan().node(id).inputs()[0]);
    let changes = query.get(Changelog, input)?;
    match &sink.accepts {
        Accepts::Upserts(key) => {
            let key = ColumnSet::from(&key[..]);
            Ok(!(query.get(UpsertKeys, input)?.is_unique(&key) && key.is_subset(&query.get(ImmutableColumns, input)?)))
        }
        _ if changes.is_insert_only() => Ok(false),
        _ => {
            let reason = format!(
                "it is append-only, and its input updates rows ({changes}); aggregate by a window, or write to a table with a primary key"
            );
            Err(refusal(context.plan(), id, reason))
        }
    }
}

/// Whether `node` can handle the new row of an update without the old.
fn passes_updates_on(context: &Context<'_>, node: &Node) -> Result<bool> {
    // If the new row fails a filter, the old one has to be deleted.
    if let Some(calc) = node.operator::<StreamCalc>() {
        let immutable = context.query().get(ImmutableColumns, node.inputs()[0])?;
        return Ok(calc.predicate.is_none_or(|it| context.plan().expr(it).columns().is_subset(&immutable)));
    }
    Ok(node.operator::<Ref>().is_some()
        || node.operator::<Hint>().is_some()
        || node.operator::<Exchange>().is_some_and(|exchange| exchange.distribution == Distribution::Single))
}
