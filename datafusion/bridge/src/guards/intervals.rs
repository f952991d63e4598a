//! Intervals are compared field by field, so 96 hours are less than a day, and so is any difference of timestamps.
//! Their `sum` wraps around.
//!
//! Here they are compared by length. As in PostgreSQL, a day counts 24 hours, and a month 30 days.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::temporal_conversions::NANOSECONDS_IN_DAY;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_datafusion_err};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Expr, ExprSchemable};

use super::aggregate::Accumulators;
use super::sliding_frames::queue_of;
use super::unary::Unary;

const DAYS_IN_MONTH: i64 = 30;

pub(super) const INTERVAL_KEY: Unary = Unary { name: "interval_key", kernel: carried };

pub(crate) fn is_interval(data_type: &DataType) -> bool {
    *data_type == DataType::Interval(IntervalUnit::MonthDayNano)
}

/// The same lengths, with whole days carried out of the nanoseconds, and whole months out of the days.
fn carried(values: &ArrayRef) -> Result<ArrayRef> {
    let carry = |value: IntervalMonthDayNano| {
        let days = i64::from(value.days) + value.nanoseconds.div_euclid(NANOSECONDS_IN_DAY);
        let months = i32::try_from(i64::from(value.months) + days.div_euclid(DAYS_IN_MONTH));
        let months = months.map_err(|_| ArrowError::ArithmeticOverflow("an interval is too long".into()))?;
        let nanoseconds = value.nanoseconds.rem_euclid(NANOSECONDS_IN_DAY);
        Ok(IntervalMonthDayNano::new(months, days.rem_euclid(DAYS_IN_MONTH) as i32, nanoseconds))
    };
    let intervals = values.as_primitive::<IntervalMonthDayNanoType>();
    Ok(Arc::new(intervals.try_unary::<_, IntervalMonthDayNanoType, ArrowError>(carry)?))
}

fn nanoseconds(value: IntervalMonthDayNano) -> i128 {
    let days = i64::from(value.months) * DAYS_IN_MONTH + i64::from(value.days);
    i128::from(days) * i128::from(NANOSECONDS_IN_DAY) + i128::from(value.nanoseconds)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Reduction {
    Sum,
    Shortest,
    Longest,
}

impl Reduction {
    const ALL: [Self; 3] = [Self::Sum, Self::Shortest, Self::Longest];

    fn built_in(self) -> Arc<AggregateUDF> {
        match self {
            Self::Sum => sum_udaf(),
            Self::Shortest => min_udaf(),
            Self::Longest => max_udaf(),
        }
    }

    fn function(self) -> AggregateUDF {
        self.replacing(&self.built_in())
    }

    /// It is `None` on an overflow.
    fn of(self, a: IntervalMonthDayNano, b: IntervalMonthDayNano) -> Option<IntervalMonthDayNano> {
        // The fields break ties, so that the order of the rows does not.
        let rank = |value: &IntervalMonthDayNano| (nanoseconds(*value), *value);
        match self {
            Self::Sum => a.checked_add(b),
            Self::Shortest => Some(std::cmp::min_by_key(a, b, rank)),
            Self::Longest => Some(std::cmp::max_by_key(a, b, rank)),
        }
    }
}

pub(super) fn functions() -> Vec<AggregateUDF> {
    Reduction::ALL.map(Reduction::function).into()
}

pub(super) fn guard(function: &mut Arc<AggregateUDF>, args: &[Expr], schema: &DFSchema) {
    if let Some(reduction) = Reduction::ALL.into_iter().find(|it| it.built_in() == *function)
        && args.iter().all(|argument| argument.get_type(schema).is_ok_and(|it| is_interval(&it)))
    {
        *function = Arc::new(reduction.function());
    }
}

impl Accumulators for Reduction {
    const PREFIX: &'static str = "interval";
    const HAS_GROUPED: bool = false;

    fn plain(&self, built_in: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match call.is_distinct && *self == Self::Sum {
            true => built_in.accumulator(call),
            false => Ok(Box::new(Reduced { reduction: *self, value: None })),
        }
    }

    fn sliding(&self, _: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        queue_of(&self.function(), &call)
    }
}

#[derive(Debug)]
struct Reduced {
    reduction: Reduction,
    value: Option<IntervalMonthDayNano>,
}

impl Accumulator for Reduced {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        let overflow = || exec_datafusion_err!("arithmetic overflow: the result of `sum` does not fit in an interval");
        for next in args[0].as_primitive::<IntervalMonthDayNanoType>().iter().flatten() {
            let reduced = self.value.map_or(Some(next), |value| self.reduction.of(value, next));
            self.value = Some(reduced.ok_or_else(overflow)?);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::IntervalMonthDayNano(self.value))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
