//! `count`, `sum` and `avg`, which take a row back by subtracting it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, PrimitiveArray};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, DecimalType, Float64Type, Int64Type, Schema, UInt64Type,
};
use datafusion::common::{Result, exec_datafusion_err};

use super::Retractions;
use super::accumulator::{Accumulator, Slot, Update};
use super::exact_sum::ExactSum;

/// The accumulator for the function `name`, if it is one of these.
pub(super) fn of(
    name: &str,
    arguments: &Schema,
    result: &DataType,
    retractions: Retractions,
) -> Option<Box<dyn Accumulator>> {
    let is_exact = retractions == Retractions::Applied;
    let mean = |sum: f64, count: i64| Some(sum / count as f64);
    Some(match (name, arguments.fields().first()?.data_type(), result) {
        ("count", ..) => Box::new(Count(Vec::new())),
        ("sum", DataType::Int64, DataType::Int64) => totals::<Int64Type, Wide<i64>>(result, |sum, _| Some(sum)),
        ("sum", DataType::UInt64, DataType::UInt64) => totals::<UInt64Type, Wide<u64>>(result, |sum, _| Some(sum)),
        ("sum", DataType::Decimal128(_, from), &DataType::Decimal128(digits, to)) if *from == to => {
            let fits = move |sum: &i128| Decimal128Type::is_valid_decimal_precision(*sum, digits);
            totals::<Decimal128Type, Wide<i128>>(result, move |sum, _| Some(sum).filter(fits))
        }
        ("sum", DataType::Float64, DataType::Float64) if is_exact => {
            totals::<Float64Type, ExactSum>(result, |sum, _| Some(sum))
        }
        ("sum", DataType::Float64, DataType::Float64) => totals::<Float64Type, f64>(result, |sum, _| Some(sum)),
        ("avg", DataType::Float64, DataType::Float64) if is_exact => totals::<Float64Type, ExactSum>(result, mean),
        ("avg", DataType::Float64, DataType::Float64) => totals::<Float64Type, f64>(result, mean),
        ("avg", DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => {
            let factor = 10i128.checked_pow(to.checked_sub(*from)?.try_into().ok()?)?;
            totals::<Decimal128Type, Wide<i128>>(result, move |sum, count| {
                Some(sum.checked_mul(factor)? / i128::from(count))
            })
        }
        _ => return None,
    })
}

struct Count(Vec<i64>);

impl Accumulator for Count {
    fn grow_to(&mut self, slots: usize) {
        self.0.resize(slots, 0);
    }

    fn update(&mut self, update: Update<'_>) -> Result<()> {
        let nulls =
            update.arguments.iter().fold(None, |all, it| NullBuffer::union(all.as_ref(), it.logical_nulls().as_ref()));
        for (_, slot, retracts) in
            update.rows().filter(|&(at, ..)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)))
        {
            self.0[slot] = (self.0[slot] + if retracts { -1 } else { 1 }).max(0);
        }
        Ok(())
    }

    fn evaluate(&mut self, slots: &[Slot]) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(slots.iter().map(|&slot| self.0[slot as usize]))))
    }

    fn clear(&mut self, slot: Slot) {
        self.0[slot as usize] = 0;
    }

    fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<i64>()
    }
}

/// A running sum of values of type `N`.
pub(super) trait Sum<N>: Default + Send + 'static {
    /// What it usually holds on the heap.
    const HEAP_BYTES: usize = 0;

    fn change(&mut self, value: N, retracts: bool);

    /// It is `None` beyond the range of `N`.
    fn value(&self) -> Option<N>;
}

/// A sum of integers that may leave the range of their type, and come back into it.
#[derive(Default)]
struct Wide<N> {
    /// The sum, wrapped around.
    low: N,
    /// How often it has wrapped upwards, less how often downwards.
    turns: i64,
}

macro_rules! wide_sum {
    ($($number:ty),*) => {$(
        impl Sum<$number> for Wide<$number> {
            #[inline]
            fn change(&mut self, value: $number, retracts: bool) {
                let (low, has_wrapped) =
                    if retracts { self.low.overflowing_sub(value) } else { self.low.overflowing_add(value) };
                if has_wrapped {
                    self.turns += if (value > 0) != retracts { 1 } else { -1 };
                }
                self.low = low;
            }

            #[inline]
            fn value(&self) -> Option<$number> {
                (self.turns == 0).then_some(self.low)
            }
        }
    )*};
}

wide_sum!(i64, u64, i128);

impl Sum<f64> for f64 {
    #[inline]
    fn change(&mut self, value: f64, retracts: bool) {
        *self += if retracts { -value } else { value };
    }

    #[inline]
    fn value(&self) -> Option<f64> {
        Some(*self)
    }
}

/// For each slot, the sum of the values that are not NULL, and their number.
struct Totals<T, S, F> {
    totals: Vec<(S, i64)>,
    result: DataType,
    /// It gives `None` on overflow.
    finish: F,
    values: std::marker::PhantomData<fn(T)>,
}

fn totals<T: ArrowPrimitiveType, S: Sum<T::Native>>(
    result: &DataType,
    finish: impl Fn(T::Native, i64) -> Option<T::Native> + Send + 'static,
) -> Box<dyn Accumulator> {
    Box::new(Totals::<T, S, _> { totals: Vec::new(), result: result.clone(), finish, values: std::marker::PhantomData })
}

impl<T: ArrowPrimitiveType, S: Sum<T::Native>, F: Fn(T::Native, i64) -> Option<T::Native> + Send> Accumulator
    for Totals<T, S, F>
{
    fn grow_to(&mut self, slots: usize) {
        self.totals.resize_with(slots, Default::default);
    }

    fn update(&mut self, update: Update<'_>) -> Result<()> {
        let values = update.arguments[0].as_primitive::<T>();
        for (position, slot, retracts) in update.rows().filter(|&(position, ..)| values.is_valid(position)) {
            let (sum, count) = &mut self.totals[slot];
            if *count > 0 || !retracts {
                sum.change(values.values()[position], retracts);
                *count += if retracts { -1 } else { 1 };
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, slots: &[Slot]) -> Result<ArrayRef> {
        let (mut values, mut has_nulls, mut overflows) = (vec![T::Native::ZERO; slots.len()], false, false);
        for (value, &slot) in values.iter_mut().zip(slots) {
            match &self.totals[slot as usize] {
                (sum, count @ 1..) => match sum.value().and_then(|sum| (self.finish)(sum, *count)) {
                    Some(total) => *value = total,
                    None => overflows = true,
                },
                _ => has_nulls = true,
            }
        }
        let is_valid = |at: usize| self.totals[slots[at] as usize].1 > 0;
        let nulls = has_nulls.then(|| NullBuffer::new(BooleanBuffer::collect_bool(slots.len(), is_valid)));
        let array = PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(self.result.clone());
        (!overflows)
            .then(|| Arc::new(array) as _)
            .ok_or_else(|| exec_datafusion_err!("a sum or an average overflows {}", self.result))
    }

    fn clear(&mut self, slot: Slot) {
        self.totals[slot as usize] = Default::default();
    }

    fn bytes(&self) -> usize {
        self.totals.capacity() * size_of::<(S, i64)>() + self.totals.len() * S::HEAP_BYTES
    }
}
