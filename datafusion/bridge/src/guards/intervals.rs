//! Intervals are compared field by field, so 96 hours are less than a day, and so is any difference of timestamps.
//!
//! Here they are compared by length. As in PostgreSQL, a day counts 24 hours, and a month 30 days.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::temporal_conversions::NANOSECONDS_IN_DAY;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::unary::Unary;

const DAYS_IN_MONTH: i64 = 30;

pub(super) const INTERVAL_KEY: Unary = Unary { name: "interval_key", kernel: carried };

pub(super) fn is_interval(data_type: &DataType) -> bool {
    *data_type == DataType::Interval(IntervalUnit::MonthDayNano)
}

pub(crate) fn guard_join_key(key: &mut Expr, schema: &DFSchema) -> Result<()> {
    if key.get_type(schema).is_ok_and(|it| is_interval(&it)) { INTERVAL_KEY.wrap(key) } else { Ok(()) }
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
