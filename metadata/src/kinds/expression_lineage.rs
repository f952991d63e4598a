//! An expression in terms of the columns of tables.

use std::sync::Arc;

use vaterite_algebra::{
    Aggregate, AnyNode, ExprId, Filter, Grouping, Join, Limit, Project, Scan, SetKind, SetOperation, Side, Window,
};

use super::support::united;
use crate::{Answer, Call, Kind, Nature, Provider};

/// An expression over a node's columns, written in terms of the columns of scans: one for each branch of a union.
///
/// It is `None` if a column is computed by an aggregate or a window, is padded by an outer join, or comes from
/// anything but a scan; if there would be more than 64; and in a cycle.
#[derive(Clone, Copy, Debug)]
pub struct ExpressionLineage;

const MOST: usize = 64;

impl Kind for ExpressionLineage {
    const NAME: &'static str = "expression_lineage";
    const NATURE: Nature = Nature::Fact;
    type Args = ExprId;
    type Value = Option<Arc<[ExprId]>>;

    fn unknown() -> Self::Value {
        None
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<ExpressionLineage, AnyNode>()
        .same_for_the_same_rows::<ExpressionLineage>()
        .same_as_input::<ExpressionLineage, Filter>()
        .same_as_input::<ExpressionLineage, Limit>()
        .on::<ExpressionLineage, Scan>(|_, call| Ok(Some(Some([call.args()].into()))))
        .on::<ExpressionLineage, Project>(|project, call| {
            let below = call.plan().substitute(call.args(), |column| project.definition(column));
            below.map(|expr| call.ask(ExpressionLineage, call.input(0), expr)).transpose()
        })
        .on::<ExpressionLineage, Window>(|_, call| if_passed_on(call))
        .on::<ExpressionLineage, Aggregate>(|aggregate, call| match aggregate.grouping {
            Grouping::Keys(_) => if_passed_on(call),
            _ => Ok(None),
        })
        .on::<ExpressionLineage, Join>(join)
        .on::<ExpressionLineage, SetOperation>(set_operation)
}

fn if_passed_on(call: &Call<'_, ExpressionLineage>) -> Answer<ExpressionLineage> {
    let is_passed_on = call.plan().expr(call.args()).columns().is_subset(call.input_columns(0));
    is_passed_on.then(|| call.forward(call.input(0))).transpose()
}

/// Each side rewrites its own columns in turn, and leaves the others as they are.
fn join(join: &Join, call: &Call<'_, ExpressionLineage>) -> Answer<ExpressionLineage> {
    let (plan, read) = (call.plan(), call.plan().expr(call.args()).columns());
    if matches!(join.kind, vaterite_algebra::JoinKind::Mark(mark) if read.contains(mark)) {
        return Ok(None);
    }
    let mut spellings = vec![call.args()];
    for side in [Side::Left, Side::Right] {
        for column in &read.intersection(call.input_columns(side.index())) {
            let own = call.ask(ExpressionLineage, call.input(side.index()), plan.reference(column))?;
            let Some(own) = own.filter(|own| !join.kind.pads(side) && own.len() * spellings.len() <= MOST) else {
                return Ok(None);
            };
            let respelled = spellings.iter().flat_map(|&expr| {
                own.iter().map(move |&traced| plan.substitute(expr, |other| (other == column).then_some(traced)))
            });
            let Some(respelled) = respelled.collect() else { return Ok(None) };
            spellings = respelled;
        }
    }
    Ok(Some(Some(spellings.into())))
}

fn set_operation(operation: &SetOperation, call: &Call<'_, ExpressionLineage>) -> Answer<ExpressionLineage> {
    let plan = call.plan();
    let mut lists = Vec::new();
    for (position, input) in
        call.inputs().enumerate().take(if operation.kind == SetKind::Union { usize::MAX } else { 1 })
    {
        let renamed = plan
            .substitute(call.args(), |column| operation.source(column, position).map(|source| plan.reference(source)));
        lists.push(renamed.map(|expr| call.ask(ExpressionLineage, input, expr)).transpose()?.flatten());
    }
    Ok(Some(united(lists).filter(|all| all.len() <= MOST)))
}
