//! `proctime`, and the functions that place a time in a window.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, Int64Array};
use datafusion::arrow::compute::{cast, try_binary};
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, create_udf,
};
use vaterite_algebra::{PROCESSING_TIME, WindowBound};
use vaterite_stream::Time;

pub(crate) const PROCESSING_TIME_TYPE: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);

/// A row is copied for each of its windows.
const MOST_WINDOWS_OF_A_ROW: i64 = 10_000;

/// `PROCTIME()`: the time at which a row is processed, in UTC. On a stream it is a time attribute.
pub fn proctime() -> Expr {
    processing_time().call(Vec::new())
}

fn processing_time() -> ScalarUDF {
    let now = |_: &[ColumnarValue]| Ok(ScalarValue::TimestampNanosecond(Some(Time::now().nanoseconds()), None).into());
    create_udf(PROCESSING_TIME, Vec::new(), PROCESSING_TIME_TYPE, Volatility::Volatile, Arc::new(now))
}

pub(crate) fn window(bound: WindowBound) -> ScalarUDF {
    WindowFunction { bound, signature: Signature::user_defined(Volatility::Immutable) }.into()
}

pub(crate) fn all() -> impl Iterator<Item = ScalarUDF> {
    WindowBound::ALL.iter().copied().map(window).chain([processing_time()])
}

/// Where windows lie, in milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Windows {
    pub(crate) slide: i64,
    pub(crate) size: i64,
    pub(crate) offset: i64,
}

impl Windows {
    /// Takes nanoseconds.
    pub(crate) fn new(slide: i128, size: i128, offset: i128) -> Result<Self, String> {
        let milliseconds = |nanoseconds: i128| match i64::try_from(nanoseconds) {
            Ok(nanoseconds) if nanoseconds % 1_000_000 == 0 => Ok(nanoseconds / 1_000_000),
            Ok(_) => Err("a window is measured in whole milliseconds"),
            Err(_) => Err("a window cannot be longer than 292 years"),
        };
        let windows = Self { slide: milliseconds(slide)?, size: milliseconds(size)?, offset: milliseconds(offset)? };
        if windows.slide <= 0 || windows.size <= 0 {
            return Err("the size and the slide of a window must be positive".to_owned());
        }
        match windows.most_per_row() {
            ..=MOST_WINDOWS_OF_A_ROW => Ok(windows),
            count => Err(format!("each row would be in {count} windows, and the limit is {MOST_WINDOWS_OF_A_ROW}")),
        }
    }

    pub(crate) fn most_per_row(self) -> i64 {
        (self.size - 1) / self.slide + 1
    }

    /// Whether every row is in that many. If not, the earliest of them may have ended before it.
    pub(crate) fn are_even(self) -> bool {
        self.size % self.slide == 0
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct WindowFunction {
    bound: WindowBound,
    signature: Signature,
}

impl ScalarUDFImpl for WindowFunction {
    fn name(&self) -> &str {
        self.bound.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let [time, _, _, _, _] = take_function_args(self.name(), arguments)?;
        Ok([time.clone()].into_iter().chain([const { DataType::Int64 }; 4]).collect())
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match take_function_args(self.name(), arguments)? {
            [DataType::Timestamp(unit, zone), _, _, _, _] => {
                Ok(DataType::Timestamp(TimeUnit::Millisecond.max(*unit), zone.clone()))
            }
            [other, ..] => plan_err!("a window needs a timestamp column, not one of type {other}"),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let result = call.return_field.data_type();
        let unit: i64 = match result {
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 1_000_000,
            DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
            _ => 1,
        };
        let [time, slide, size, offset, back] = take_function_args(self.name(), &call.args)?;
        let constant = |value: &ColumnarValue| match value {
            ColumnarValue::Scalar(ScalarValue::Int64(Some(milliseconds))) => milliseconds.checked_mul(unit),
            _ => None,
        };
        let (Some(slide @ 1..), Some(size @ 1..), Some(offset)) = (constant(slide), constant(size), constant(offset))
        else {
            return exec_err!("{} takes a constant offset, and a constant, positive slide and size", self.name());
        };
        let past_start = match self.bound {
            WindowBound::Start => 0,
            WindowBound::End => size,
            _ => size - unit,
        };
        let place = |time: i64, back: i64| {
            let latest = time.checked_sub(time.checked_sub(offset)?.rem_euclid(slide))?;
            latest.checked_sub(back.checked_mul(slide)?)?.checked_add(past_start)
        };
        let times = cast(&time.cast_to(result, None)?.into_array(call.number_rows)?, &DataType::Int64)?;
        let backs = back.to_array(times.len())?;
        let beyond = || ArrowError::ComputeError("a window lies beyond the range of timestamps".to_owned());
        let bounds: Int64Array =
            try_binary(times.as_primitive::<Int64Type>(), backs.as_primitive::<Int64Type>(), |time, back| {
                place(time, back).ok_or_else(beyond)
            })?;
        Ok(cast(&bounds, result)?.into())
    }
}
