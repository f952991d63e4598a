//! The rows of a join's loaded side in one order, and the search in them.

use std::cmp::Ordering;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, DynComparator, RecordBatch, UInt32Array, make_comparator};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{SortColumn, SortOptions, lexsort_to_indices, take};
use datafusion::common::Result;
use vaterite_algebra::Comparison;

use super::{Lookup, Restriction};

/// Rows without NULL in a restricted value, sorted by those values.
pub(super) struct Index {
    /// The position of each in the loaded batch.
    rows: Vec<u32>,
    /// For each restriction of the look-up.
    values: Vec<ArrayRef>,
    /// A binary tree over the rows, with the root at 1. Each node holds its row that is likeliest to pass the far bound.
    extremes: Vec<u32>,
}

fn evaluated(values: impl Iterator<Item = super::Value>, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    values.map(|value| value.evaluate(batch)?.into_array(batch.num_rows())).collect()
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

impl Index {
    pub(super) fn new(lookup: &Lookup, loaded: &RecordBatch) -> Result<Self> {
        let values = evaluated(lookup.all().map(|it| it.sorted.clone()), loaded)?;
        let keys = values[..lookup.ordered.len()].iter().map(|it| SortColumn { values: it.clone(), options: None });
        let nulls = nulls_of(&values);
        let mut rows = lexsort_to_indices(&keys.collect::<Vec<_>>(), None)?.values().to_vec();
        rows.retain(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row as usize)));
        let order = UInt32Array::from(rows.clone());
        let values = values.iter().map(|it| take(it, &order, None)).collect::<Result<Vec<_>, _>>()?;

        let mut extremes = Vec::new();
        if let Some((far, ends)) = lookup.far.as_ref().zip(values.last()).filter(|_| !rows.is_empty()) {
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

    /// Prepares to look up the rows of `batch`.
    pub(super) fn search(&self, lookup: &Lookup, batch: &RecordBatch) -> Result<Search> {
        let values = evaluated(lookup.all().map(|it| it.probing.clone()), batch)?;
        let comparators = self.values.iter().zip(&values).map(|(own, probing)| comparator(own, probing));
        Ok(Search { comparators: comparators.collect::<Result<_>>()?, nulls: nulls_of(&values) })
    }

    /// Appends the loaded rows that pass all restrictions with the probing `row`.
    pub(super) fn find(&self, lookup: &Lookup, search: &Search, row: usize, found: &mut Vec<u32>) {
        if search.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return;
        }
        let mut range = 0..self.rows.len();
        for (restriction, compare) in lookup.ordered.iter().zip(&search.comparators) {
            if restriction.is_below(Ordering::Less) {
                range.start = first_where(range.clone(), |at| !restriction.is_below(compare(at, row)));
            }
            if restriction.is_above(Ordering::Greater) {
                range.end = first_where(range.clone(), |at| restriction.is_above(compare(at, row)));
            }
        }
        match lookup.far.as_ref().zip(search.comparators.last()) {
            Some((far, compare)) => {
                let passes = |at| !far.is_below(compare(at, row)) && !far.is_above(compare(at, row));
                self.descend(1, 0..self.extremes.len() / 2, &range, &passes, found);
            }
            None => found.extend(&self.rows[range]),
        }
    }

    /// Visits the `node` of the tree, which covers the rows `own`, for those in `range` that pass.
    fn descend(
        &self,
        node: usize,
        own: Range<usize>,
        range: &Range<usize>,
        passes: &impl Fn(usize) -> bool,
        found: &mut Vec<u32>,
    ) {
        if own.start.max(range.start) >= own.end.min(range.end) || !passes(self.extremes[node] as usize) {
            return;
        }
        if own.len() == 1 {
            return found.push(self.rows[own.start]);
        }
        let middle = own.start.midpoint(own.end);
        self.descend(2 * node, own.start..middle, range, passes, found);
        self.descend(2 * node + 1, middle..own.end, range, passes, found);
    }
}

/// One batch of probing rows, against one index.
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
