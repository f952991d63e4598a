//! Whether a column holds one value.

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, Filter, Grouping, Join, JoinKind, Limit, Project, SetKind, SetOperation, Side,
    Values, Window,
};

use super::support::{as_in_input, fixed_columns};
use crate::{Answer, Call, Kind, Nature, Provider};

/// Whether a column is proven to hold the same value, which may be NULL, in all rows. In a cycle it is not.
#[derive(Clone, Copy, Debug)]
pub struct IsConstant;

impl Kind for IsConstant {
    const NAME: &'static str = "is_constant";
    const NATURE: Nature = Nature::Fact;
    type Args = ColumnId;
    type Value = bool;

    fn unknown() -> bool {
        false
    }

    fn merge(older: bool, newer: bool) -> bool {
        older || newer
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<IsConstant, AnyNode>()
        .same_for_the_same_rows::<IsConstant>()
        .same_as_input::<IsConstant, Limit>()
        .on::<IsConstant, Values>(values)
        .same_as_input_unless::<IsConstant, Filter>("equalities")
        .on::<IsConstant, Filter>(filter)
        .same_as_input_unless::<IsConstant, Project>("computed_columns")
        .on::<IsConstant, Project>(project)
        .on::<IsConstant, Join>(join)
        .on::<IsConstant, Window>(|_, call| as_in_input(call))
        .on::<IsConstant, Aggregate>(|aggregate, call| match aggregate.grouping {
            Grouping::Global => Ok(Some(true)),
            _ => as_in_input(call),
        })
        .on::<IsConstant, SetOperation>(|operation, call| match operation.kind {
            SetKind::Union => Ok(None),
            _ => call.ask_branches(IsConstant, operation, call.args()).next().transpose(),
        })
}

fn values(values: &Values, call: &Call<'_, IsConstant>) -> Answer<IsConstant> {
    let position = values.columns.iter().position(|&column| column == call.args());
    Ok(position.map(|at| {
        values.rows.windows(2).all(|pair| pair[0][at] == pair[1][at] && !call.plan().expr(pair[0][at]).is_volatile())
    }))
}

fn filter(filter: &Filter, call: &Call<'_, IsConstant>) -> Answer<IsConstant> {
    let column = call.args();
    let is_fixed =
        fixed_columns(call.plan(), filter.predicate, call.input_columns(0)).any(|(fixed, _)| fixed == column);
    Ok(Some(is_fixed || call.forward(call.input(0))?))
}

fn project(project: &Project, call: &Call<'_, IsConstant>) -> Answer<IsConstant> {
    let Some(definition) = project.definition(call.args()) else { return call.forward(call.input(0)).map(Some) };
    let definition = call.plan().expr(definition);
    for column in &definition.columns().intersection(call.input_columns(0)) {
        if !call.ask(IsConstant, call.input(0), column)? {
            return Ok(None);
        }
    }
    Ok(Some(!definition.is_volatile()))
}

fn join(join: &Join, call: &Call<'_, IsConstant>) -> Answer<IsConstant> {
    let column = call.args();
    let Some(side) =
        [Side::Left, Side::Right].into_iter().find(|side| call.input_columns(side.index()).contains(column))
    else {
        return Ok(None);
    };
    let input = call.input(side.index());
    // A lateral input is constant only within each left row.
    let is_lateral = side == Side::Right && !call.plan().node(input).outer_columns().is_disjoint(call.input_columns(0));
    if join.kind.pads(side) || is_lateral {
        return Ok(None);
    }
    let own = call.plan().node(call.node()).column_set();
    let is_fixed = join.kind == JoinKind::Inner
        && fixed_columns(call.plan(), join.condition, own).any(|(fixed, _)| fixed == column);
    Ok(Some(is_fixed || call.forward(input)?))
}
