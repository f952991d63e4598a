//! One spelling for all values that SQL takes as equal, so that their bytes and hashes agree.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::{
    DataType, Float32Type, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::common::{Result, exec_datafusion_err};
use vaterite_algebra::IntervalLength;

/// Whether that spelling cannot stand for the value: 45 days are not a month and 15 days when added to a date.
pub(crate) fn loses_meaning(data_type: &DataType) -> bool {
    *data_type == DataType::Interval(IntervalUnit::MonthDayNano)
}

/// `column` with one zero, one NaN, and one interval of each length.
pub(crate) fn comparable(column: &ArrayRef) -> Result<ArrayRef> {
    if !loses_meaning(column.data_type()) {
        return with_plain_floats(column);
    }
    let by_length = |it: IntervalMonthDayNano| match IntervalLength::of(it.months, it.days, it.nanoseconds).fields() {
        Some((months, days, nanoseconds)) => Ok(IntervalMonthDayNano::new(months, days, nanoseconds)),
        None => Err(exec_datafusion_err!("arithmetic overflow: an interval is too long")),
    };
    let intervals = column.as_primitive::<IntervalMonthDayNanoType>();
    Ok(Arc::new(intervals.try_unary::<_, IntervalMonthDayNanoType, _>(by_length)?))
}

/// Adding 0 turns -0 into 0.
fn with_plain_floats(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Float32 => {
            let values = column.as_primitive::<Float32Type>();
            Arc::new(values.unary::<_, Float32Type>(|value| if value.is_nan() { f32::NAN } else { value + 0.0 }))
        }
        DataType::Float64 => {
            let values = column.as_primitive::<Float64Type>();
            Arc::new(values.unary::<_, Float64Type>(|value| if value.is_nan() { f64::NAN } else { value + 0.0 }))
        }
        nested if nested.is_nested() => {
            let data = column.to_data();
            let parts =
                data.child_data().iter().map(|part| Ok(with_plain_floats(&make_array(part.clone()))?.to_data()));
            let parts = parts.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(parts).build()?)
        }
        _ => column.clone(),
    })
}
