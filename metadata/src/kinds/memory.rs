//! The memory that operators hold while they run.

use vaterite_algebra::{
    Aggregate, AnyNode, Exchange, HashJoin, IndexJoin, Join, MergeJoin, NestedLoopJoin, Presorted, Quantifier, SetKind,
    SetOperation, Side, Sort, Window,
};

use crate::{Answer, Call, Estimate, Formula, Kind, Nature, OutputBytes, Provider, Source};

/// The estimated bytes of rows that a node's own operator holds at once, over all its partitions, if nothing
/// spills. In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct Memory;

/// The [`Memory`] of a node and of all below it, down to the next exchange. Divide by
/// [`Parallelism`](crate::Parallelism) for that of one partition. In a cycle it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct PhaseMemory;

impl Kind for Memory {
    const NAME: &'static str = "memory";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

impl Kind for PhaseMemory {
    const NAME: &'static str = "phase_memory";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    let smaller_input = Formula::input(OutputBytes).min(Formula::input_at(OutputBytes, 1));
    provider
        .constant::<Memory, AnyNode>(Estimate::exact(0.0))
        .built_in_formula::<Memory, Sort>(Formula::input(OutputBytes), Source::Exact)
        .built_in_formula::<Memory, Window>(Formula::input(OutputBytes), Source::Exact)
        .built_in_formula::<Memory, Aggregate>(Formula::own(OutputBytes), Source::Exact)
        .built_in_formula::<Memory, Join>(smaller_input, Source::Exact)
        .constant::<Memory, MergeJoin>(Estimate::exact(0.0))
        .constant::<Memory, Presorted>(Estimate::exact(0.0))
        .on::<Memory, HashJoin>(|join, call| loaded(call, join.build))
        .on::<Memory, IndexJoin>(|join, call| loaded(call, join.build))
        .on::<Memory, NestedLoopJoin>(|join, call| loaded(call, join.build))
        .on::<Memory, SetOperation>(|operation, call| match (operation.kind, operation.quantifier) {
            (SetKind::Union, Quantifier::All) => Ok(None),
            (SetKind::Union, _) => call.get(OutputBytes, call.node()).map(Some),
            _ => loaded(call, Side::Left),
        })
        .built_in_formula::<PhaseMemory, AnyNode>(
            Formula::own(Memory) + Formula::sum_of_inputs(PhaseMemory),
            Source::Exact,
        )
        .built_in_formula::<PhaseMemory, Exchange>(Formula::own(Memory), Source::Exact)
}

fn loaded(call: &Call<'_, Memory>, side: Side) -> Answer<Memory> {
    call.get(OutputBytes, call.input(side.index())).map(Some)
}
