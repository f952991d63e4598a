//! Joins of streams.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType as ArrowType, IntervalUnit};
use datafusion::common::ScalarValue;
use vaterite_algebra::{
    Comparison, DataType, Distribution, ExprId, ExprKind, Join, NodeId, Side, StreamExchange, StreamIntervalJoin,
    StreamTableJoin,
};
use vaterite_bridge::types;
use vaterite_metadata::{IsStream, JoinTimeBounds, Shift};
use vaterite_stream::{IntervalSpec, JoinKey, JoinSpec, Retention, StreamExec};

use super::{StreamBuilder, positions, time_source};
use crate::{Error, Result};

const NANOSECONDS_PER_HOUR: i128 = 3_600_000_000_000;

impl StreamBuilder<'_> {
    pub(super) fn join(&mut self, id: NodeId, join: &Join) -> Result<Arc<StreamExec>> {
        let plan = self.plan;
        let node = self.plan.node(id);
        let [left, right] = [0, 1].map(|side| node.inputs()[side]);
        let (mut keys, mut rest): (_, Vec<ExprId>) = (Vec::new(), plan.conjuncts(join.condition).collect());
        for ([a, b], conjunct) in join.column_keys(plan, plan.node(left).column_set(), plan.node(right).column_set()) {
            let columns = [positions(self.columns(left), &[a])?[0], positions(self.columns(right), &[b])?[0]];
            let matches_null = matches!(plan.expr(conjunct).parts().0, ExprKind::Compare(Comparison::NotDistinct));
            keys.push(JoinKey { columns, matches_null });
            rest.retain(|&other| other != conjunct);
        }
        let pair = self.exporter.schema(&[self.columns(left), self.columns(right)].concat())?;
        let residual = (!rest.is_empty()).then(|| self.exporter.predicate(plan.and(rest))).transpose()?;
        let residual = residual.map(|residual| self.physical(&residual, &pair)).transpose()?;
        let retention = if node.operator::<StreamTableJoin>().is_some() {
            Retention::Table(if self.query.get(IsStream, left)? { Side::Right } else { Side::Left })
        } else if node.operator::<StreamIntervalJoin>().is_some() {
            Retention::Interval(self.interval(id, [left, right])?)
        } else {
            Retention::Both
        };
        let spec = JoinSpec { kind: join.kind, keys, residual, retention, schema: self.schema(id)? };
        let inputs = [self.beside(left, right)?, self.beside(right, left)?];
        Ok(StreamExec::join(&self.clock, inputs, spec, self.kinds(id))?)
    }

    /// The input `id` of a join. If it is broadcast, that is to as many partitions as `other` has.
    fn beside(&mut self, id: NodeId, other: NodeId) -> Result<Arc<StreamExec>> {
        let exchange = self.plan.node(id).operator::<StreamExchange>();
        let Some(broadcast) = exchange.filter(|it| it.exchange.distribution == Distribution::Broadcast) else {
            return self.node(id);
        };
        let partitions = self.node(other)?.partitions();
        self.exchange(id, &broadcast.exchange, partitions)
    }

    fn interval(&self, id: NodeId, inputs: [NodeId; 2]) -> Result<IntervalSpec> {
        let bounds = self.query.get(JoinTimeBounds, id)?;
        let bounds = bounds.ok_or_else(|| Error::unsupported("an interval join without time bounds"))?;
        let has_zone = matches!(self.plan.column(bounds.times[0]).data_type(), DataType::Timestamp(_, Some(_)));
        let mut times = [0; 2];
        let mut reach = [0; 2];
        for side in [0, 1] {
            times[side] = positions(self.columns(inputs[side]), &[bounds.times[side]])?[0];
            reach[side] = bounds.reach[side].iter().map(|&shift| self.longest(shift, has_zone)).sum::<Result<_>>()?;
        }
        Ok(IntervalSpec { times, reach, time: time_source(bounds.domain) })
    }

    /// The most nanoseconds that `shift` can add. Months differ in length, and so do the days of a time zone.
    fn longest(&self, shift: Shift, has_zone: bool) -> Result<i128> {
        let plan = self.plan;
        let expr = self.plan.expr(shift.interval);
        let unusable = || Error::unsupported(format!("the time bound {}", plan.show(shift.interval)));
        let length = types::to_scalar(expr.as_literal().ok_or_else(unusable)?, expr.data_type())?;
        let interval = match length.cast_to(&ArrowType::Interval(IntervalUnit::MonthDayNano)) {
            // It matches nothing, so any reach will do.
            Ok(ScalarValue::IntervalMonthDayNano(interval)) => interval.unwrap_or_default(),
            _ => return Err(unusable()),
        };
        let sign = if shift.is_negated { -1 } else { 1 };
        let [months, days] = [interval.months, interval.days].map(|count| sign * i128::from(count));
        // From the 31st, a month may also end three days early, which the other side of the comparison must allow for.
        let days = days + if months > 0 { 31 * months } else { 28 * months } + if months == 0 { 0 } else { 3 };
        let hours = 24 * days + if has_zone && (interval.months, interval.days) != (0, 0) { 2 } else { 0 };
        Ok(hours * NANOSECONDS_PER_HOUR + sign * i128::from(interval.nanoseconds))
    }
}
