//! The service's own functions: a scalar, an aggregate and a window function.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, ColumnarValue, PartitionEvaluator, ScalarUDF, Volatility, WindowUDF, create_udaf,
    create_udf, create_udwf,
};

/// A fifth of an amount.
pub fn tax() -> ScalarUDF {
    let fifth = |args: &[ColumnarValue]| {
        let taxes: Int64Array = args[0].to_array(1)?.as_primitive::<Int64Type>().unary(|cents| cents / 5);
        Ok(ColumnarValue::Array(Arc::new(taxes)))
    };
    create_udf("tax", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, Arc::new(fifth))
}

/// The exclusive or of a group's values.
pub fn checksum() -> AggregateUDF {
    let (result, state) = (Arc::new(DataType::Int64), Arc::new(vec![DataType::Int64]));
    let volatility = Volatility::Immutable;
    create_udaf("checksum", vec![DataType::Int64], result, volatility, Arc::new(|_| Ok(Box::new(Checksum(0)))), state)
}

/// How much a value has risen since the first row of its partition.
pub fn rise() -> WindowUDF {
    let result = Arc::new(DataType::Int64);
    create_udwf("rise", DataType::Int64, result, Volatility::Immutable, Arc::new(|| Ok(Box::new(Rise))))
}

#[derive(Debug)]
struct Checksum(i64);

impl Accumulator for Checksum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        values[0].as_primitive::<Int64Type>().iter().flatten().for_each(|value| self.0 ^= value);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.into())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

#[derive(Debug)]
struct Rise;

impl PartitionEvaluator for Rise {
    fn evaluate_all(&mut self, values: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let values = values[0].as_primitive::<Int64Type>();
        let first = values.iter().next().flatten();
        Ok(Arc::new(values.iter().map(|value| value?.checked_sub(first?)).collect::<Int64Array>()))
    }
}
