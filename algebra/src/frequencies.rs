//! How often each value of a join key occurs.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use crate::NO_ROW;

/// The frequencies of the values in a table's columns, which are named by position.
pub trait KeyFrequencies: Any + Debug + Send + Sync {
    /// Whether some values of the column have far more rows than others. It must be cheap to tell.
    fn is_skewed(&self, column: usize) -> bool;

    /// The rows of each value.
    fn counts(&self, column: usize) -> Option<Arc<KeyCounts>>;

    /// For each listed value of `column`, its slot in the counts of `other_column`, or [`NO_ROW`].
    fn matches(&self, column: usize, other: &dyn KeyFrequencies, other_column: usize) -> Option<Arc<[u32]>>;
}

/// The rows of each value of a column. There is a slot for each listed value, then one for any other, then one for NULL.
///
/// The listed values include the heaviest, and those of all stored rows of the table's [`Sample`](crate::Sample).
#[derive(Debug)]
pub struct KeyCounts {
    rows: Arc<[f32]>,
    other_values: f64,
    table_rows: f64,
    slots: Vec<u32>,
}

impl KeyCounts {
    /// `listed` has the rows of each listed value, and `others` the number of the other values and of their rows.
    /// `of_stored_row` has each stored row's position in `listed`, or [`NO_ROW`] for NULL.
    pub fn new(mut listed: Vec<f32>, others: (f64, f64), null_rows: f64, mut of_stored_row: Vec<u32>) -> Self {
        let (other_values, other_rows) = others;
        let count = u32::try_from(listed.len()).unwrap_or(NO_ROW - 1);
        of_stored_row.iter_mut().filter(|slot| **slot >= count).for_each(|slot| *slot = count + 1);
        let of_other_value = if other_values > 0.0 { other_rows / other_values } else { 0.0 };
        let table_rows = listed.iter().copied().map(f64::from).sum::<f64>() + other_rows + null_rows;
        listed.extend([of_other_value as f32, null_rows as f32]);
        Self { rows: listed.into(), other_values, table_rows, slots: of_stored_row }
    }

    /// For each slot, the rows that hold one of its values.
    pub fn rows(&self) -> &Arc<[f32]> {
        &self.rows
    }

    /// The number of listed values, which is also the slot of any other.
    pub fn listed(&self) -> usize {
        self.rows.len() - 2
    }

    /// The number of values that are not listed.
    pub fn other_values(&self) -> f64 {
        self.other_values
    }

    /// The rows of all values and of NULL.
    pub fn table_rows(&self) -> f64 {
        self.table_rows
    }

    /// The slot of each stored row.
    pub fn slots(&self) -> &[u32] {
        &self.slots
    }
}
