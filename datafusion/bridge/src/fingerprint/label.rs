//! Digests of columns and expressions, which do not depend on the ids of one planning run.

use vaterite_algebra::{
    Aggregate, AggregateCall, AnyNode, ColumnId, Comparison, ExprId, ExprKind, FrameBound, Grouping, Join, JoinKind,
    NodeId, Project, Scan, SetOperation, SortKey, Values, Window, with_stack,
};
use vaterite_metadata::{Call, Kind, Nature, Provider, Result};

use super::digest::Digest;
use super::signature::Signed;

/// The digest of an expression over a node's inputs, if it has one.
#[derive(Clone, Copy, Debug)]
pub(super) struct ExprLabel;

/// The digest of where a column of a node comes from, if it has one.
#[derive(Clone, Copy, Debug)]
pub(super) struct ColumnLabel;

macro_rules! label_kind {
    ($kind:ty, $name:literal, $args:ty) => {
        impl Kind for $kind {
            const NAME: &'static str = $name;
            const NATURE: Nature = Nature::Estimate;
            type Args = $args;
            type Value = Label;

            fn unknown() -> Label {
                None
            }
        }
    };
}

label_kind!(ExprLabel, "feedback_expression", ExprId);
label_kind!(ColumnLabel, "feedback_column", ColumnId);

pub(super) type Label = Option<Digest>;

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<ExprLabel, AnyNode>(|_, call| with_stack(|| expression(call)).map(Some))
        .on::<ColumnLabel, AnyNode>(|_, call| of_input(call, call.args()).map(Some))
        .on::<ColumnLabel, Scan>(|scan, call| {
            let name = |position: usize| Digest::of(&scan.table.columns[position].name);
            Ok(Some(scan.position(call.args()).map(|position| Digest::of(&scan.table.name).then(name(position)))))
        })
        .on::<ColumnLabel, Values>(|_, call| Ok(Some(Some(Digest::of(call.plan().column(call.args()).name())))))
        .on::<ColumnLabel, Project>(|project, call| {
            project.definition(call.args()).map(|expr| call.ask(ExprLabel, call.node(), expr)).transpose()
        })
        .on::<ColumnLabel, Join>(|join, call| match join.kind {
            JoinKind::Mark(mark) if mark == call.args() => call.ask(ExprLabel, call.node(), join.condition).map(Some),
            _ => Ok(None),
        })
        .on::<ColumnLabel, Aggregate>(|aggregate, call| {
            if let Some((_, function)) = aggregate.calls.iter().find(|it| it.0 == call.args()) {
                return aggregate_call(call, function).map(Some);
            }
            let Grouping::Sets(sets) = &aggregate.grouping else { return Ok(None) };
            sets.keys.iter().find(|it| it.0 == call.args()).map(|&(_, input)| of_input(call, input)).transpose()
        })
        .on::<ColumnLabel, Window>(|window, call| {
            let Some((_, own)) = window.calls.iter().find(|it| it.0 == call.args()) else { return Ok(None) };
            let partitions = in_any_order(window.partition_by.iter().map(|&key| of_input(call, key)));
            let bounds = [own.frame.start, own.frame.end].map(|bound| match bound {
                FrameBound::Preceding(by) => in_order(Digest::of("preceding"), [call.ask(ExprLabel, call.node(), by)]),
                FrameBound::Following(by) => in_order(Digest::of("following"), [call.ask(ExprLabel, call.node(), by)]),
                _ => Ok(Some(Digest::of("current row"))),
            });
            let parts = [partitions, order(call, &window.order_by), aggregate_call(call, &own.call)];
            in_order(Digest::of(format_args!("{:?}", own.frame.unit)), parts.into_iter().chain(bounds)).map(Some)
        })
        .on::<ColumnLabel, SetOperation>(|operation, call| {
            let sources = (0..call.inputs().len()).filter_map(|input| operation.source(call.args(), input));
            in_order(Digest::of("branches"), sources.map(|source| of_input(call, source))).map(Some)
        })
}

/// Of `first` and all the labels, unless one is missing.
pub(super) fn in_order(first: Digest, labels: impl IntoIterator<Item = Result<Label>>) -> Result<Label> {
    labels.into_iter().try_fold(Some(first), |so_far, label| Ok(so_far.zip(label?).map(|(a, b)| a.then(b))))
}

/// Of the labels in any order, unless one is missing.
pub(super) fn in_any_order(labels: impl IntoIterator<Item = Result<Label>>) -> Result<Label> {
    labels.into_iter().try_fold(Some(Digest::default()), |so_far, it| Ok(so_far.zip(it?).map(|(a, b)| a.beside(b))))
}

/// The label of a column of one of the node's inputs.
///
/// Where a relation enters a join, its columns take on its digest, so that two uses of a table differ as their filters do.
pub(super) fn of_input<K: Kind>(call: &Call<'_, K>, column: ColumnId) -> Result<Label> {
    let plan = call.plan();
    let has_it = |input: &NodeId| plan.node(*input).column_set().contains(column);
    let Some(input) = call.inputs().find(has_it) else { return Ok(None) };
    let label = call.ask(ColumnLabel, input, column)?;
    if plan.node(call.node()).operator::<Join>().is_none() {
        return Ok(label);
    }
    let signature = call.get(Signed, input)?;
    Ok(label.zip(signature).map(|(label, it)| if it.is_join { label } else { it.digest().then(label) }))
}

/// The label of an order of the node's input.
pub(super) fn order<K: Kind>(call: &Call<'_, K>, keys: &[SortKey]) -> Result<Label> {
    let key = |it: &SortKey| {
        in_order(Digest::of(format_args!("{:?} {:?}", it.direction, it.nulls)), [of_input(call, it.column)])
    };
    in_order(Digest::of("order"), keys.iter().map(key))
}

fn aggregate_call(call: &Call<'_, ColumnLabel>, it: &AggregateCall) -> Result<Label> {
    let name = Digest::of(format_args!("{} {:?} {:?}", it.function.name(), it.quantifier, it.null_treatment));
    let arguments = it.expressions().map(|expr| call.ask(ExprLabel, call.node(), expr));
    in_order(name, arguments.chain([order(call, &it.order_by)]))
}

/// The names of public variants are as stable as the rest of the interface, so their `Debug` form is hashed.
fn expression(call: &Call<'_, ExprLabel>) -> Result<Label> {
    let expr = call.plan().expr(call.args());
    let (kind, args) = expr.parts();
    let labels = args.iter().map(|&arg| call.ask(ExprLabel, call.node(), arg));
    match kind {
        _ if expr.is_volatile() => Ok(None),
        ExprKind::Column(column) => of_input(call, *column),
        ExprKind::Literal(value) => Ok(Some(Digest::of(value))),
        ExprKind::Call { function, .. } => in_order(Digest::of(function.name()), labels),
        ExprKind::Cast(_) => in_order(Digest::of(expr.data_type()), labels),
        ExprKind::Compare(flipped @ (Comparison::Gt | Comparison::GtEq)) => {
            in_order(Digest::of(format_args!("{:?}", ExprKind::Compare(flipped.swapped()))), labels.rev())
        }
        ExprKind::Compare(Comparison::Lt | Comparison::LtEq) => in_order(Digest::of(format_args!("{kind:?}")), labels),
        ExprKind::And | ExprKind::Or | ExprKind::Compare(_) => {
            in_order(Digest::of(format_args!("{kind:?}")), [in_any_order(labels)])
        }
        ExprKind::Subquery { kind, node } => {
            let rows = call.get(Signed, *node).map(|signature| signature.map(|it| it.digest()));
            let columns = call.plan().node(*node).columns().iter().map(|&column| call.ask(ColumnLabel, *node, column));
            in_order(Digest::of(format_args!("{kind:?}")), labels.chain([rows]).chain(columns))
        }
        _ => in_order(Digest::of(format_args!("{kind:?}")), labels),
    }
}
