//! Columns of integers that lie close together, for which an array does the work of a hash table.
//!
//! Most keys are such, and the first query of a process numbers and links each one that it joins on.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::{cast, max, min};
use arrow::datatypes::DataType;
use vaterite_algebra::NO_ROW;

/// An array with so many slots for each row is about as large as a hash table.
const SLOTS_PER_ROW: u64 = 8;

pub(super) struct Dense {
    values: Int64Array,
    least: i64,
    slots: usize,
}

fn integers(array: &ArrayRef) -> Option<Int64Array> {
    let fits = array.data_type().is_integer() && *array.data_type() != DataType::UInt64;
    Some(fits.then(|| cast(array, &DataType::Int64).ok())??.as_primitive().clone())
}

/// `of_value` of each row, and `of_null` for NULL.
fn mapped(values: &Int64Array, of_null: u32, of_value: impl Fn(i64) -> u32) -> Arc<[u32]> {
    let mut all: Vec<u32> = values.values().iter().map(|&value| of_value(value)).collect();
    if let Some(nulls) = values.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| all[row] = of_null);
    }
    all.into()
}

impl Dense {
    pub(super) fn of(array: &ArrayRef) -> Option<Self> {
        let values = integers(array)?;
        let (least, greatest) = min(&values).zip(max(&values))?;
        let span = u32::try_from(greatest.abs_diff(least)).ok().filter(|&span| span < u32::MAX)?;
        (u64::from(span) < SLOTS_PER_ROW * values.len() as u64).then_some(Self {
            values,
            least,
            slots: span as usize + 1,
        })
    }

    /// Past the last slot for a value outside the range.
    fn slot(&self, value: i64) -> usize {
        usize::try_from(value.wrapping_sub(self.least) as u64).unwrap_or(usize::MAX)
    }

    /// For each row, a number that is equal where the values are, and 0 for NULL.
    pub(super) fn codes(&self) -> Arc<[u32]> {
        mapped(&self.values, 0, |value| self.slot(value).wrapping_add(1) as u32)
    }

    /// For each of `references`, the row here with its value. `None` if one repeats here, or those are no integers.
    pub(super) fn partners(&self, references: &ArrayRef) -> Option<Arc<[u32]>> {
        let references = integers(references)?;
        let mut rows = vec![NO_ROW; self.slots];
        for (value, row) in self.values.iter().zip(0u32..) {
            if value.is_some_and(|value| std::mem::replace(&mut rows[self.slot(value)], row) != NO_ROW) {
                return None;
            }
        }
        Some(mapped(&references, NO_ROW, |value| rows.get(self.slot(value)).copied().unwrap_or(NO_ROW)))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;

    use super::*;

    fn dense(values: &[Option<i64>]) -> Option<Dense> {
        Dense::of(&(Arc::new(Int64Array::from(values.to_vec())) as ArrayRef))
    }

    #[test]
    fn null_has_no_partner_and_a_code_of_its_own() {
        let keys = dense(&[Some(1), None, Some(-1), Some(0), None]).unwrap();
        assert_eq!(*keys.codes(), [3, 0, 1, 2, 0]);
        let references: ArrayRef = Arc::new(Int32Array::from(vec![Some(0), None, Some(-2), Some(2), Some(1)]));
        assert_eq!(*keys.partners(&references).unwrap(), [3, NO_ROW, NO_ROW, NO_ROW, 0]);
        assert!(dense(&[Some(1), Some(1)]).unwrap().partners(&references).is_none());
    }

    #[test]
    fn values_far_apart_are_not_dense() {
        assert!(dense(&[Some(i64::MIN), Some(i64::MAX)]).is_none());
        assert!(dense(&[Some(0), Some(100)]).is_none());
        assert!(dense(&[None]).is_none());
    }
}
