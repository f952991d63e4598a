//! Rows of a join's loaded side in one order, and the search in them.

use std::cmp::Ordering;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, DynComparator, UInt32Array, make_comparator};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{SortColumn, SortOptions, lexsort_to_indices, take_arrays};
use datafusion::common::Result;
use vaterite_algebra::Comparison;

use super::{Lookup, Restriction};

/// Rows without NULL in a restricted value, sorted by those values.
pub(super) struct Sorted {
    /// The position of each in the loaded batch.
    rows: Vec<u32>,
    /// For each ordered restriction, and then for the far bound.
    values: Vec<ArrayRef>,
    /// A binary tree over the rows, with the root at 1. Each node holds its row that is likeliest to pass the far bound.
    extremes: Vec<u32>,
}

fn nulls_of(values: &[ArrayRef]) -> Option<NullBuffer> {
    values.iter().fold(None, |nulls, value| NullBuffer::union(nulls.as_ref(), value.logical_nulls().as_ref()))
}

fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(left, right, SortOptions::default())?)
}

impl Restriction {
    /// Whether a sorted value that compares so with the probing one is too small. Passing ones follow those.
    fn is_below(&self, order: Ordering) -> bool {
        match self.comparison {
            Comparison::Gt => order.is_le(),
            Comparison::Eq | Comparison::GtEq => order.is_lt(),
            _ => false,
        }
    }

    fn is_above(&self, order: Ordering) -> bool {
        match self.comparison {
            Comparison::Lt => order.is_ge(),
            Comparison::Eq | Comparison::LtEq => order.is_gt(),
            _ => false,
        }
    }
}

impl Sorted {
    /// Sorts `rows` of a batch that has these `values` for the restrictions.
    pub(super) fn new(Lookup { ordered, far, .. }: &Lookup, values: &[ArrayRef], mut rows: Vec<u32>) -> Result<Self> {
        if let Some(nulls) = nulls_of(values) {
            rows.retain(|&row| nulls.is_valid(row as usize));
        }
        if !ordered.is_empty() {
            let keys = take_arrays(&values[..ordered.len()], &UInt32Array::from(rows.clone()), None)?;
            let keys: Vec<_> = keys.into_iter().map(|values| SortColumn { values, options: None }).collect();
            rows = lexsort_to_indices(&keys, None)?.values().iter().map(|&at| rows[at as usize]).collect();
        }
        let values = take_arrays(values, &UInt32Array::from(rows.clone()), None)?;

        let mut extremes = Vec::new();
        if let Some((far, ends)) = far.as_ref().zip(values.last()).filter(|_| !rows.is_empty()) {
            let compare = comparator(ends, ends)?;
            let wanted = if far.is_below(Ordering::Less) { Ordering::Greater } else { Ordering::Less };
            let leaves = rows.len().next_power_of_two();
            extremes = vec![0; leaves];
            extremes.extend((0..leaves).map(|row| row.min(rows.len() - 1) as u32));
            for node in (1..leaves).rev() {
                let [left, right] = [extremes[2 * node], extremes[2 * node + 1]];
                extremes[node] = if compare(right as usize, left as usize) == wanted { right } else { left };
            }
        }
        Ok(Self { rows, values, extremes })
    }

    pub(super) fn bytes(&self) -> usize {
        let values: usize = self.values.iter().map(|it| it.to_data().get_slice_memory_size().unwrap_or(0)).sum();
        values + size_of_val(&self.rows[..]) + size_of_val(&self.extremes[..])
    }

    /// Prepares to look up rows with these `values`.
    pub(super) fn search(&self, values: &[ArrayRef]) -> Result<Search> {
        let comparators = self.values.iter().zip(values).map(|(own, probing)| comparator(own, probing));
        Ok(Search { comparators: comparators.collect::<Result<_>>()?, nulls: nulls_of(values) })
    }

    /// Adds the loaded rows that pass the restrictions with the probing `row`.
    pub(super) fn find(&self, Lookup { ordered, far, .. }: &Lookup, search: &Search, row: usize, found: &mut Found) {
        if search.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return;
        }
        let mut range = 0..self.rows.len();
        for (restriction, compare) in ordered.iter().zip(&search.comparators) {
            if restriction.is_below(Ordering::Less) {
                range.start = first_where(range.clone(), |at| !restriction.is_below(compare(at, row)));
            }
            if restriction.is_above(Ordering::Greater) {
                range.end = first_where(range.clone(), |at| restriction.is_above(compare(at, row)));
            }
        }
        match far.as_ref().zip(search.comparators.last()) {
            Some((far, compare)) => {
                let passes = |at| !far.is_below(compare(at, row)) && !far.is_above(compare(at, row));
                self.descend(1, 0..self.extremes.len() / 2, &range, &passes, found);
            }
            None => found.add(&self.rows[range]),
        }
    }

    /// Visits the `node` of the tree, which covers the rows `own`, for those in `range` that pass.
    fn descend(
        &self,
        node: usize,
        own: Range<usize>,
        range: &Range<usize>,
        passes: &impl Fn(usize) -> bool,
        found: &mut Found,
    ) {
        if found.is_cut_short {
            return;
        }
        if own.start.max(range.start) >= own.end.min(range.end) || !passes(self.extremes[node] as usize) {
            return;
        }
        if own.len() == 1 {
            return found.add(&self.rows[own]);
        }
        let middle = own.start.midpoint(own.end);
        self.descend(2 * node, own.start..middle, range, passes, found);
        self.descend(2 * node + 1, middle..own.end, range, passes, found);
    }
}

/// The candidates for one probing row.
#[derive(Default)]
pub(super) struct Found {
    pub(super) rows: Vec<u32>,
    /// No more are listed.
    pub(super) most: usize,
    pub(super) is_cut_short: bool,
}

impl Found {
    fn add(&mut self, rows: &[u32]) {
        let room = self.most - self.rows.len();
        self.is_cut_short |= rows.len() > room;
        self.rows.extend(rows.iter().take(room));
    }
}

/// One batch of probing rows, against the rows of one order.
pub(super) struct Search {
    comparators: Vec<DynComparator>,
    nulls: Option<NullBuffer>,
}

/// The start of the end part of `range` in which `holds`.
fn first_where(mut range: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if holds(middle) {
            range.end = middle;
        } else {
            range.start = middle + 1;
        }
    }
    range.start
}
