//! What a sub-plan is made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use vaterite_algebra::{AnyNode, ClassId};

use crate::{Answer, Call, Kind, Nature, Provider};

/// How many nodes of each class the tree at a node has. A shared node counts each time that it is reached,
/// and subqueries do not count. In a cycle it is `None`.
#[derive(Clone, Copy, Debug)]
pub struct NodeTypes;

impl Kind for NodeTypes {
    const NAME: &'static str = "node_types";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Option<Arc<BTreeMap<ClassId, u64>>>;

    fn unknown() -> Self::Value {
        None
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider.on::<NodeTypes, AnyNode>(any_node)
}

fn any_node(_: &AnyNode, call: &Call<'_, NodeTypes>) -> Answer<NodeTypes> {
    let mut counts = BTreeMap::from([(call.plan().node(call.node()).class(), 1u64)]);
    for input in call.inputs() {
        let Some(below) = call.forward(input)? else { return Ok(None) };
        for (&class, &count) in &*below {
            let total = counts.entry(class).or_default();
            *total = total.saturating_add(count);
        }
    }
    Ok(Some(Some(Arc::new(counts))))
}
