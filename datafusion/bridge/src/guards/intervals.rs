//! Intervals are compared field by field, so 96 hours are less than a day, and so is any difference of timestamps.
//! Their `sum` wraps around.
//!
//! Here they are compared by their [`IntervalLength`].

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_datafusion_err};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Expr, ExprSchemable};
use vaterite_algebra::IntervalLength;

use super::aggregate::Accumulators;
use super::sliding_frames::queue_of;
use super::unary::Unary;

pub(super) const INTERVAL_KEY: Unary = Unary { name: "interval_key", kernel: carried };

pub(crate) fn is_interval(data_type: &DataType) -> bool {
    *data_type == DataType::Interval(IntervalUnit::MonthDayNano)
}

/// The same lengths, with whole days carried out of the nanoseconds, and whole months out of the days.
pub(super) fn carried(values: &ArrayRef) -> Result<ArrayRef> {
    let carry = |value: IntervalMonthDayNano| {
        let too_long = || ArrowError::ArithmeticOverflow("an interval is too long".into());
        let (months, days, nanoseconds) = length(value).fields().ok_or_else(too_long)?;
        Ok(IntervalMonthDayNano::new(months, days, nanoseconds))
    };
    let intervals = values.as_primitive::<IntervalMonthDayNanoType>();
    Ok(Arc::new(intervals.try_unary::<_, IntervalMonthDayNanoType, ArrowError>(carry)?))
}

fn length(value: IntervalMonthDayNano) -> IntervalLength {
    IntervalLength::of(value.months, value.days, value.nanoseconds)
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
        let rank = |value: &IntervalMonthDayNano| (length(*value), *value);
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

pub(crate) fn guard(function: &mut Arc<AggregateUDF>, args: &[Expr], schema: &DFSchema) {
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
