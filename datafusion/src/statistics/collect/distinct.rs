//! Counting the distinct values of a column in bounded memory.

use std::sync::Arc;

use datafusion::arrow::array::UInt64Array;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::approx_distinct::approx_distinct_udaf;
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;
use hashbrown::HashMap;

use crate::Result;
use crate::statistics::hashing::NULL;

/// Exact counts take up to 9 MB a column at this size.
const MOST_EXACT_VALUES: usize = 1 << 18;

pub(super) enum Distinct {
    /// The rows of each hash.
    Exact(HashMap<u64, u64>),
    /// DataFusion's HyperLogLog, whose standard error is 0.8%.
    Sketch(Box<dyn Accumulator>),
}

impl Distinct {
    pub(super) fn new() -> Self {
        Self::Exact(HashMap::new())
    }

    pub(super) fn add(&mut self, hashes: &[u64]) -> Result<()> {
        let values = hashes.iter().copied().filter(|&hash| hash != NULL);
        match self {
            Self::Exact(counts) => {
                values.for_each(|hash| *counts.entry(hash).or_insert(0) += 1);
                if counts.len() > MOST_EXACT_VALUES {
                    let seen: Vec<u64> = counts.keys().copied().collect();
                    *self = Self::Sketch(sketch()?);
                    self.add(&seen)?;
                }
            }
            Self::Sketch(sketch) => sketch.update_batch(&[Arc::new(UInt64Array::from_iter_values(values))])?,
        }
        Ok(())
    }

    pub(super) fn exact(&self) -> Option<&HashMap<u64, u64>> {
        match self {
            Self::Exact(counts) => Some(counts),
            Self::Sketch(_) => None,
        }
    }

    pub(super) fn count(&mut self) -> Result<u64> {
        let least = MOST_EXACT_VALUES as u64 + 1;
        Ok(match self {
            Self::Exact(counts) => counts.len() as u64,
            Self::Sketch(sketch) => match sketch.evaluate()? {
                ScalarValue::UInt64(Some(count)) => count.max(least),
                _ => least,
            },
        })
    }
}

fn sketch() -> Result<Box<dyn Accumulator>> {
    let field = Arc::new(Field::new("hash", DataType::UInt64, false));
    Ok(approx_distinct_udaf().accumulator(AccumulatorArgs {
        return_field: field.clone(),
        schema: &Schema::empty(),
        ignore_nulls: false,
        order_bys: &[],
        is_reversed: false,
        name: "distinct",
        is_distinct: false,
        exprs: &[],
        expr_fields: &[field],
    })?)
}
