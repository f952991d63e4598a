//! The input columns that an operator needs.

use std::sync::Arc;

use vaterite_algebra::{Aggregate, AnyNode, ColumnId, ColumnSet, Group, Join, Opaque, Project, SetOperation};

use crate::{Answer, Call, Kind, Nature, Provider};

/// For each input of a node, the columns that its operator reads or passes on.
/// It is `None` for a group, whose members have different inputs, and in a cycle.
#[derive(Clone, Copy, Debug)]
pub struct InputFieldsUsed;

impl Kind for InputFieldsUsed {
    const NAME: &'static str = "input_fields_used";
    const NATURE: Nature = Nature::Fact;
    type Args = ();
    type Value = Option<Arc<[ColumnSet]>>;

    fn unknown() -> Self::Value {
        None
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    let listed = |lists: &[Vec<ColumnId>]| Ok(Some(Some(lists.iter().map(|list| list[..].into()).collect())));
    provider
        .on::<InputFieldsUsed, AnyNode>(|_, call| {
            Ok(Some(Some((0..call.inputs().len()).map(|at| call.input_columns(at).clone()).collect())))
        })
        .unknown::<InputFieldsUsed, Group>()
        .on::<InputFieldsUsed, Project>(|_, call| read_or_output(call, []))
        .on::<InputFieldsUsed, Join>(|_, call| read_or_output(call, []))
        .on::<InputFieldsUsed, Aggregate>(|aggregate, call| {
            let ordered_by = aggregate.calls.iter().flat_map(|(_, computed)| &computed.order_by).map(|key| key.column);
            read_or_output(call, aggregate.grouping.input_columns().into_iter().chain(ordered_by))
        })
        .on::<InputFieldsUsed, SetOperation>(move |operation, _| listed(&operation.input_columns))
        .on::<InputFieldsUsed, Opaque>(move |opaque, _| listed(&opaque.input_columns))
}

pub(super) fn read_or_output(
    call: &Call<'_, InputFieldsUsed>,
    also: impl IntoIterator<Item = ColumnId>,
) -> Answer<InputFieldsUsed> {
    let node = call.plan().node(call.node());
    let mut used: Vec<ColumnId> = node.columns().iter().copied().chain(also).collect();
    node.for_each_expr(|expr| used.extend(call.plan().expr(expr).columns()));
    let used = ColumnSet::from(&used[..]);
    Ok(Some(Some((0..call.inputs().len()).map(|position| used.intersection(call.input_columns(position))).collect())))
}
