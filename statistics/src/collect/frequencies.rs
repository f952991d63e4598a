//! Counting the rows of each value of a skewed key.
//!
//! If it has more values than the sample has rows, only the sampled ones are counted. The more rows a value has, the
//! surer it is to be among those.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt64Array};
use arrow::compute::{concat, sort_to_indices, take};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::profile::Profile;
use super::rows::copy_rows;
use super::scan::{Chunk, Scanner, Visitor};
use crate::file::arrays;
use crate::hashing::{self, NULL};
use crate::record::Frequent;
use crate::{Result, Samples};

struct Counter {
    /// An array of the one value.
    value: ArrayRef,
    rows: u64,
}

struct Tally {
    column: usize,
    counts_every_value: bool,
    by_hash: Mutex<HashMap<u64, Counter>>,
}

struct Pass(Vec<Tally>);

impl Visitor for Pass {
    fn columns(&self) -> Vec<usize> {
        self.0.iter().map(|tally| tally.column).collect()
    }

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()> {
        for tally in &self.0 {
            let values = hashing::unpacked(chunk.column(tally.column))?;
            let hashes = hashing::of_column(&values)?;
            let mut by_hash = tally.by_hash.lock();
            for (row, hash) in hashes.into_iter().enumerate().filter(|&(_, hash)| hash != NULL) {
                match by_hash.get_mut(&hash) {
                    Some(counter) => counter.rows += 1,
                    None if tally.counts_every_value => {
                        by_hash.insert(hash, Counter { value: copy_rows(&values, [row])?, rows: 1 });
                    }
                    None => {}
                }
            }
        }
        Ok(())
    }
}

pub(super) async fn count(scanner: &Scanner, table: &Profile, samples: Samples) -> Result<Vec<(usize, Frequent)>> {
    let mut pass = Pass(Vec::new());
    for column in table.skewed_keys() {
        let values = hashing::unpacked(&table.sample.columns[column])?;
        let sampled = hashing::of_column(&values)?.into_iter().enumerate().filter(|&(_, hash)| hash != NULL);
        let counters = sampled.map(|(row, hash)| (hash, Counter { value: values.slice(row, 1), rows: 0 }));
        let counts_every_value = table.distinct(column) <= table.sample.len() as u64;
        pass.0.push(Tally { column, counts_every_value, by_hash: Mutex::new(counters.collect()) });
    }
    if pass.0.is_empty() {
        return Ok(Vec::new());
    }
    let mut all = Vec::new();
    for Tally { column, by_hash, .. } in scanner.scan(&table.source, pass).await?.0 {
        let measures = &table.columns[column].measures;
        // Without samples, no value is kept that is not common.
        let fewest = if samples == Samples::Omit { (table.rows - measures.nulls) / measures.distinct + 1 } else { 0 };
        let kept: Vec<Counter> = by_hash.into_inner().into_values().filter(|counter| counter.rows >= fewest).collect();
        if !kept.is_empty() {
            all.push((column, encode(&kept)?));
        }
    }
    Ok(all)
}

/// In the order of the values, in which they compress best.
fn encode(counters: &[Counter]) -> Result<Frequent> {
    let values = concat(&counters.iter().map(|counter| &*counter.value).collect::<Vec<&dyn Array>>())?;
    let rows: ArrayRef = Arc::new(counters.iter().map(|counter| counter.rows).collect::<UInt64Array>());
    let order = sort_to_indices(&values, None, None)?;
    let in_order = |array: &ArrayRef| arrays::encode_rows(&take(array, &order, None)?);
    Ok(Frequent { values: in_order(&values)?, rows: in_order(&rows)? })
}
