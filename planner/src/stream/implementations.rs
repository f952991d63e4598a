//! The implementations and the enforcer of the stream convention.

use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, Distribution, Exchange, Filter, Grouping, Hint, Join, JoinKind, Limit, NodeId,
    Operator, Project, Scan, SetOperation, Side, Sink, Sort, StreamExchange, StreamGroupAggregate, StreamIntervalJoin,
    StreamJoin, StreamScan, StreamSink, StreamTableJoin, StreamUnion, StreamWindowAggregate, Window,
};
use vaterite_metadata::{Changelog, ImmutableColumns, JoinTimeBounds, Monotonicity, UpdateMonotonicity};

use super::is_stream;
use super::lowering::column_keys;
use crate::{Alternative, Convention, Implementation, Request, Result, Traits};

pub(crate) fn implementations() -> [Implementation; 12] {
    [
        of_streams::<Scan>("StreamScan", |scan, request| {
            let scan = StreamScan::new(scan.clone());
            let scan = if request.pricing().is_parallel() { scan.rebalanced() } else { scan };
            request.offer_stream(scan, Distribution::Any, [])
        }),
        of_streams("StreamAggregate", aggregate),
        of_streams("StreamJoin", join),
        of_streams::<SetOperation>("StreamUnion", |union, request| {
            request.offer_stream(StreamUnion::new(union.clone()), Distribution::Any, [])
        }),
        Implementation::of::<Sink>("StreamSink", |sink, request| {
            request.offer_stream(StreamSink::new(sink.clone()), Distribution::Any, [])
        }),
        // These become a top-N or a calc once their place is known.
        of_streams::<Limit>(PLACEMENT, |limit, request| place(request, limit.clone(), &[])),
        of_streams::<Sort>(PLACEMENT, |sort, request| place(request, sort.clone(), &[])),
        of_streams::<Window>(PLACEMENT, |window, request| place(request, window.clone(), &window.partition_by)),
        of_streams::<Filter>(PLACEMENT, |_, request| keep_distribution(request, Some)),
        of_streams::<Hint>(PLACEMENT, |_, request| keep_distribution(request, Some)),
        of_streams::<Project>(PLACEMENT, |project, request| {
            let plan = request.plan();
            keep_distribution(request, |it| project.definition(it).map_or(Some(it), |copy| plan.expr(copy).as_column()))
        }),
        Implementation::enforcer("StreamExchange", exchange),
    ]
}

const PLACEMENT: &str = "StreamPlacement";

/// A table has its batch plan already.
fn of_streams<C: Operator>(name: &str, offer: fn(&C, &mut Request<'_>) -> Result<()>) -> Implementation {
    Implementation::of::<C>(name, move |operator, request| match is_stream(request, request.node())? {
        true => offer(operator, request),
        false => Ok(()),
    })
}

impl Request<'_> {
    fn streaming(&self, distribution: Distribution) -> Traits {
        let distribution = if self.pricing().is_parallel() { distribution } else { Distribution::Any };
        Traits::of(Convention::STREAM).with_distribution(distribution)
    }

    fn offer_stream<const N: usize>(
        &mut self,
        operator: impl Operator,
        delivered: Distribution,
        needed: [Distribution; N],
    ) -> Result<()> {
        let (inputs, needed) = (self.inputs(), needed.map(|distribution| self.streaming(distribution)));
        self.offer(&self.streaming(delivered), |plan| {
            let alternative = Alternative::new(plan.add(operator, inputs)?);
            Ok(needed.into_iter().enumerate().fold(alternative, |it, (position, traits)| it.needing(position, traits)))
        })
    }
}

/// Offers `operator` where the rows that agree on `keys` are together.
fn place(request: &mut Request<'_>, operator: impl Operator, keys: &[ColumnId]) -> Result<()> {
    let together = if keys.is_empty() { Distribution::Single } else { Distribution::Clustered(keys.to_vec()) };
    let wanted = request.required().distribution();
    let is_passed_on = *wanted != Distribution::Single && wanted.satisfies(&together);
    let distribution = if is_passed_on { wanted.clone() } else { together };
    request.offer_stream(operator, distribution.clone(), [distribution])
}

/// No exchange goes below a filter or a projection, where it could split an update that they would have kept whole.
fn keep_distribution(request: &mut Request<'_>, source: impl Fn(ColumnId) -> Option<ColumnId>) -> Result<()> {
    let (node, required) = (request.node(), request.required().distribution());
    let below = required.renamed(source).filter(|below| *below != Distribution::Broadcast);
    let Some(below) = below.map(|below| request.streaming(below)) else { return Ok(()) };
    request.offer(&request.streaming(required.clone()), |_| Ok(Alternative::new(node).inheriting(0, below)))
}

fn aggregate(aggregate: &Aggregate, request: &mut Request<'_>) -> Result<()> {
    let (input, keys) = (request.inputs()[0], aggregate.grouping.input_columns());
    if let Grouping::Sets(_) = aggregate.grouping {
        return Ok(());
    }
    if request.query().closing_window(&keys, input)?.is_some() {
        return place(request, StreamWindowAggregate::new(aggregate.clone()), &keys);
    }
    let (changes, immutable) = (request.query().get(Changelog, input)?, request.query().get(ImmutableColumns, input)?);
    let rows_stay = changes.has_updates() && !changes.has_deletes() && keys.iter().all(|&key| immutable.contains(key));
    let mut monotonic = Vec::new();
    for (column, call) in aggregate.calls.iter().filter(|_| rows_stay) {
        monotonic.extend(follows_its_argument(request, input, call)?.then_some(*column));
    }
    place(request, StreamGroupAggregate::new(aggregate.clone(), monotonic), &keys)
}

/// Whether a value that an update takes back can never be the result again.
fn follows_its_argument(request: &Request<'_>, input: NodeId, call: &AggregateCall) -> Result<bool> {
    let (&[argument], None) = (&call.args[..], call.filter) else { return Ok(false) };
    let Some(column) = request.plan().widened_column(argument) else { return Ok(false) };
    Ok(matches!(
        (call.function.name(), request.query().ask(UpdateMonotonicity, input, column)?),
        ("max", Monotonicity::Increasing) | ("min", Monotonicity::Decreasing) | ("max" | "min", Monotonicity::Constant)
    ))
}

fn join(join: &Join, request: &mut Request<'_>) -> Result<()> {
    let inputs = request.inputs();
    let by_keys = column_keys(request.plan(), join, inputs)
        .map(|keys| if keys.is_empty() { Distribution::Single } else { Distribution::Hash(keys) });
    let table = match [is_stream(request, inputs[0])?, is_stream(request, inputs[1])?] {
        [false, _] => Side::Left,
        [_, false] => Side::Right,
        _ if request.query().get(JoinTimeBounds, request.node())?.is_some() => {
            return request.offer_stream(StreamIntervalJoin::new(join.clone()), Distribution::Any, by_keys);
        }
        _ => return request.offer_stream(StreamJoin::new(join.clone()), Distribution::Any, by_keys),
    };
    // A table whose rows are output on their own must be in one place, which counts their matches.
    let is_counted =
        join.kind.preserves(table) || (table == Side::Left && matches!(join.kind, JoinKind::Semi | JoinKind::Anti));
    if !is_counted {
        let mut needed = [Distribution::Any, Distribution::Any];
        needed[table.index()] = Distribution::Broadcast;
        request.offer_stream(StreamTableJoin::new(join.clone()), Distribution::Any, needed)?;
    }
    request.offer_stream(StreamTableJoin::new(join.clone()), Distribution::Any, by_keys)
}

/// It never rebalances: the changes of one row would overtake each other.
fn exchange(request: &mut Request<'_>) -> Result<()> {
    let distribution = match request.required().distribution() {
        Distribution::Clustered(columns) | Distribution::Hash(columns) => Distribution::Hash(columns.clone()),
        exact @ (Distribution::Single | Distribution::Broadcast) => exact.clone(),
        _ => return Ok(()),
    };
    let (group, delivered) = (request.node(), request.streaming(distribution.clone()));
    let exchange = StreamExchange::new(Exchange::new(distribution));
    request.offer(&delivered, |plan| Ok(Alternative::new(plan.add(exchange, &[group])?)))
}
