//! The range of a column's values, as a fact and as an estimate.

use vaterite_algebra::{
    Aggregate, AnyNode, Arithmetic, ColumnId, ExprId, ExprKind, Filter, Grouping, Interval, Join, JoinKind, Limit,
    Project, Scan, SetKind, SetOperation, Value, Values, Window, with_stack,
};

use super::support::equal_columns;
use crate::{Answer, Call, Kind, Nature, Provider, Result};

/// A range that is proven to hold every value of a column, NULL aside. In a cycle it is unbounded.
///
/// For the range under an aggregate's `FILTER`, ask about a filter with that predicate on the aggregate's input.
#[derive(Clone, Copy, Debug)]
pub struct ColumnInterval;

/// As [`ColumnInterval`], but starting from each table's measured least and greatest value. So it is an estimate.
#[derive(Clone, Copy, Debug)]
pub struct EstimatedInterval;

impl Kind for ColumnInterval {
    const NAME: &'static str = "column_interval";
    const NATURE: Nature = Nature::Fact;
    type Args = ColumnId;
    type Value = Interval;

    fn unknown() -> Interval {
        Interval::ALL
    }

    fn merge(older: Interval, newer: Interval) -> Interval {
        older.intersection(&newer)
    }
}

impl Kind for EstimatedInterval {
    const NAME: &'static str = "estimated_interval";
    const NATURE: Nature = Nature::Estimate;
    type Args = ColumnId;
    type Value = Interval;

    fn unknown() -> Interval {
        Interval::ALL
    }
}

trait Ranged: Kind<Args = ColumnId, Value = Interval> + Send + Sync {}

impl Ranged for ColumnInterval {}
impl Ranged for EstimatedInterval {}

pub(super) fn register(provider: Provider) -> Provider {
    let measured = |scan: &Scan, call: &Call<'_, EstimatedInterval>| {
        Ok(super::column_stats::of_scan(scan, call, call.args())?
            .and_then(|known| Some(Interval::between(known.min.clone()?, known.max.clone()?))))
    };
    handlers(EstimatedInterval, handlers(ColumnInterval, provider)).on::<EstimatedInterval, Scan>(measured)
}

fn handlers<K: Ranged>(kind: K, provider: Provider) -> Provider {
    provider
        .unknown::<K, AnyNode>()
        .same_for_the_same_rows::<K>()
        .same_as_input::<K, Limit>()
        .on::<K, Values>(move |values, call| {
            let Some(at) = values.columns.iter().position(|&column| column == call.args()) else { return Ok(None) };
            hull(kind, call, values.rows.iter().map(|row| row[at])).map(Some)
        })
        .on::<K, Filter>(|filter, call| {
            Ok(Some(
                call.forward(call.input(0))?.intersection(&call.plan().interval_under(filter.predicate, call.args())),
            ))
        })
        .on::<K, Project>(move |project, call| {
            of_expr(kind, call, project.definition(call.args()).unwrap_or_else(|| call.plan().reference(call.args())))
                .map(Some)
        })
        .on::<K, Join>(move |operator, call| join(kind, operator, call))
        .on::<K, Aggregate>(move |operator, call| aggregate(kind, operator, call))
        .on::<K, Window>(move |window, call| match window.calls.iter().find(|(column, _)| *column == call.args()) {
            Some((_, computed)) => Ok(counting(computed.call.function.name())),
            None => call.forward(call.input(0)).map(Some),
        })
        .on::<K, SetOperation>(move |operation, call| {
            let branches = call.ask_branches(kind, operation, call.args()).collect::<Result<Vec<_>>>()?;
            Ok(branches.into_iter().reduce(|all, next| match operation.kind {
                SetKind::Union => all.hull(&next),
                SetKind::Intersect => all.intersection(&next),
                _ => all,
            }))
        })
}

/// The range of a function that counts rows.
fn counting(function: &str) -> Option<Interval> {
    let least = match function {
        "count" => 0,
        "row_number" | "rank" | "dense_rank" => 1,
        _ => return None,
    };
    Interval::satisfying(vaterite_algebra::Comparison::GtEq, &Value::Integer(least))
}

fn hull<K: Ranged>(kind: K, call: &Call<'_, K>, exprs: impl Iterator<Item = ExprId>) -> Result<Interval> {
    let values = exprs.filter(|&expr| !call.plan().expr(expr).as_literal().is_some_and(Value::is_null));
    let ranges = values.map(|expr| with_stack(|| of_expr(kind, call, expr))).collect::<Result<Vec<_>>>()?;
    Ok(ranges.into_iter().reduce(|all, next| all.hull(&next)).unwrap_or(Interval::ALL))
}

/// The range of an expression over the node's inputs.
fn of_expr<K: Ranged>(kind: K, call: &Call<'_, K>, id: ExprId) -> Result<Interval> {
    let (plan, expr) = (call.plan(), call.plan().expr(id));
    // The ends of an integer's range do not compare with the floats that it is cast to.
    let compares_alike = |&column: &ColumnId| plan.column(column).data_type().is_float() == expr.data_type().is_float();
    if let Some(column) = plan.widened_column(id).filter(compares_alike) {
        return call.input_with(column).map_or(Ok(Interval::ALL), |input| call.ask(kind, input, column));
    }
    let found = match expr.parts() {
        (ExprKind::Literal(value), _) => Interval::satisfying(vaterite_algebra::Comparison::Eq, value),
        (ExprKind::Case, branches) => {
            Some(hull(kind, call, branches.chunks(2).filter_map(|branch| branch.last().copied()))?)
        }
        (ExprKind::Coalesce, operands) => Some(hull(kind, call, operands.iter().copied())?),
        (&ExprKind::Arithmetic(op), &[left, right]) if let Some(limits) = expr.data_type().integer_range() => {
            let [left, right] = [left, right].map(|operand| with_stack(|| of_expr(kind, call, operand)));
            integer_arithmetic(op, &left?, &right?, limits)
        }
        _ => None,
    };
    Ok(found.unwrap_or(Interval::ALL))
}

/// Unbounded unless the result cannot leave `limits`, since an engine may let an overflow wrap around.
fn integer_arithmetic(op: Arithmetic, left: &Interval, right: &Interval, limits: (i128, i128)) -> Option<Interval> {
    let ends = |range: &Interval| match (range.min()?, range.max()?) {
        (&Value::Integer(low), &Value::Integer(high)) => Some([low, high]),
        _ => None,
    };
    let apply = match op {
        Arithmetic::Add => i128::checked_add,
        Arithmetic::Subtract => i128::checked_sub,
        Arithmetic::Multiply => i128::checked_mul,
        _ => return None,
    };
    let (left, right) = (ends(left)?, ends(right)?);
    let corners = left.iter().flat_map(|&a| right.map(|b| apply(a, b))).collect::<Option<Vec<_>>>()?;
    let (&low, &high) = (corners.iter().min()?, corners.iter().max()?);
    (limits.0 <= low && high <= limits.1).then(|| Interval::between(Value::Integer(low), Value::Integer(high)))
}

/// Padding adds only NULLs, so each side's range holds for any kind of join.
fn join<K: Ranged>(kind: K, join: &Join, call: &Call<'_, K>) -> Answer<K> {
    let (plan, column) = (call.plan(), call.args());
    let mut range = of_expr(kind, call, plan.reference(column))?;
    if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
        range = range.intersection(&plan.interval_under(join.condition, column));
        for (a, b) in plan.conjuncts(join.condition).filter_map(|conjunct| equal_columns(plan, conjunct)) {
            if a == column || b == column {
                range = range.intersection(&of_expr(kind, call, plan.reference(if a == column { b } else { a }))?);
            }
        }
    }
    Ok(Some(range))
}

fn aggregate<K: Ranged>(kind: K, aggregate: &Aggregate, call: &Call<'_, K>) -> Answer<K> {
    let (plan, column) = (call.plan(), call.args());
    let Some(computed) = aggregate.call(column) else {
        let source = match &aggregate.grouping {
            Grouping::Sets(sets) => sets.keys.iter().find(|(output, _)| *output == column).map(|&(_, source)| source),
            _ => Some(column),
        };
        return source.map(|source| call.ask(kind, call.input(0), source)).transpose();
    };
    match (computed.function.name(), &computed.args[..]) {
        ("min" | "max", &[argument]) => {
            let counted = computed.filter.zip(plan.widened_column(argument));
            let under_filter = counted.map_or(Interval::ALL, |(filter, column)| plan.interval_under(filter, column));
            Ok(Some(of_expr(kind, call, argument)?.intersection(&under_filter)))
        }
        (function, _) => Ok(counting(function)),
    }
}
