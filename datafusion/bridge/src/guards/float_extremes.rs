//! A grouped `min` or `max` of floats starts from the largest finite value, which then wins over infinity. And a NaN
//! replaces the extreme so far, and is replaced by the next value.

use std::sync::Arc;

use datafusion::arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type,
};
use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::median::median_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::percentile_cont::percentile_cont_udaf;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{AggregateUDF, Expr, GroupsAccumulator};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

use super::aggregate::Accumulators;
use super::float_keys::{POSITIVE_NAN, yields_floats};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Extreme {
    Least,
    Greatest,
}

pub(super) fn functions() -> Vec<AggregateUDF> {
    vec![Extreme::Least.replacing(&min_udaf()), Extreme::Greatest.replacing(&max_udaf())]
}

pub(super) fn guard(function: &mut Arc<AggregateUDF>, args: &mut [Expr], schema: &DFSchema) -> Result<()> {
    let extreme = match &*function {
        it if *it == min_udaf() => Some(Extreme::Least),
        it if *it == max_udaf() => Some(Extreme::Greatest),
        it if *it == median_udaf() || *it == percentile_cont_udaf() => None,
        _ => return Ok(()),
    };
    if let [argument, ..] = args
        && yields_floats(argument, schema)
    {
        POSITIVE_NAN.wrap(argument)?;
        if let Some(extreme) = extreme {
            *function = Arc::new(extreme.replacing(function));
        }
    }
    Ok(())
}

impl Extreme {
    fn in_total_order<T: ArrowPrimitiveType + Send>(self) -> Box<dyn GroupsAccumulator> {
        let (start, better) = match self {
            Self::Least => (T::Native::MAX_TOTAL_ORDER, std::cmp::Ordering::Less),
            Self::Greatest => (T::Native::MIN_TOTAL_ORDER, std::cmp::Ordering::Greater),
        };
        let keep_better = move |best: &mut T::Native, value: T::Native| {
            if value.compare(*best) == better {
                *best = value;
            }
        };
        Box::new(PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, keep_better).with_starting_value(start))
    }
}

impl Accumulators for Extreme {
    const PREFIX: &'static str = "float";

    fn grouped(&self, built_in: &AggregateUDF, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        match call.return_type() {
            DataType::Float16 => Ok(self.in_total_order::<Float16Type>()),
            DataType::Float32 => Ok(self.in_total_order::<Float32Type>()),
            DataType::Float64 => Ok(self.in_total_order::<Float64Type>()),
            _ => built_in.create_groups_accumulator(call),
        }
    }
}
