//! Rows that are set aside during a pass, and the uniform sample.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_array, new_empty_array};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DataType, Schema};

use super::scan::Chunk;
use crate::Result;
use crate::hashing::{self, mix};

/// Whole rows, each with its number in the table.
#[derive(Clone, Default)]
pub(crate) struct Rows {
    pub(super) numbers: Vec<u64>,
    pub(crate) columns: Vec<ArrayRef>,
}

impl Rows {
    pub(super) fn empty(schema: &Schema) -> Self {
        Self {
            numbers: Vec::new(),
            columns: schema.fields().iter().map(|it| new_empty_array(it.data_type())).collect(),
        }
    }

    /// Copies the rows of `chunk` at `offsets`.
    pub(super) fn pick(chunk: &Chunk<'_>, offsets: Vec<u32>) -> Result<Self> {
        let numbers = offsets.iter().map(|&offset| chunk.first + u64::from(offset)).collect();
        Ok(Self { numbers, columns: copy(chunk.batch.columns(), offsets)? })
    }

    /// The rows of `parts`, of which there is at least one.
    pub(super) fn concat(parts: &[Self]) -> Result<Self> {
        let column = |at: usize| concat(&parts.iter().map(|part| &*part.columns[at]).collect::<Vec<&dyn Array>>());
        Ok(Self {
            numbers: parts.iter().flat_map(|part| &part.numbers).copied().collect(),
            columns: (0..parts[0].columns.len()).map(column).collect::<Result<_, _>>()?,
        })
    }

    /// The first `limit` rows in the order of `rank`, which is given their numbers.
    pub(super) fn sorted(&self, rank: impl Fn(u64) -> u64, limit: usize) -> Result<Self> {
        let mut order: Vec<(u64, u32)> = self.numbers.iter().map(|&number| rank(number)).zip(0..).collect();
        order.sort_unstable();
        let offsets: Vec<u32> = order.into_iter().take(limit).map(|(_, offset)| offset).collect();
        let numbers = offsets.iter().map(|&offset| self.numbers[offset as usize]).collect();
        Ok(Self { numbers, columns: copy(&self.columns, offsets)? })
    }

    pub(crate) fn len(&self) -> usize {
        self.numbers.len()
    }

    pub(super) fn hashes(&self, positions: &[usize]) -> Result<Vec<u64>> {
        hashing::of_columns(positions.iter().map(|&position| &self.columns[position]))
    }
}

fn copy(columns: &[ArrayRef], offsets: Vec<u32>) -> Result<Vec<ArrayRef>> {
    let offsets = UInt32Array::from(offsets);
    columns.iter().map(|column| detach(take(column, &offsets, None)?)).collect()
}

pub(super) fn copy_rows(array: &ArrayRef, rows: impl IntoIterator<Item = usize>) -> Result<ArrayRef> {
    detach(take(array, &UInt32Array::from_iter_values(rows.into_iter().map(|row| row as u32)), None)?)
}

/// Views and dictionaries keep the values of rows that were not taken, in memory and then in the file.
fn detach(array: ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        packed @ DataType::Dictionary(..) => cast(&hashing::unpacked(&array)?, packed)?,
        nested if nested.is_nested() => {
            let data = array.to_data();
            let child = |child: &_| Ok(detach(make_array(Clone::clone(child)))?.to_data());
            let children = data.child_data().iter().map(child).collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array,
    })
}

/// A uniform sample without replacement: the rows whose numbers have the least hashes.
pub(crate) struct Reservoir {
    capacity: usize,
    seed: u64,
    parts: Vec<Rows>,
    held: usize,
    /// No row of a higher rank can still be in the sample.
    threshold: u64,
}

impl Reservoir {
    pub(crate) fn new(schema: &Schema, capacity: usize, seed: u64) -> Self {
        Self { capacity, seed: mix(seed), parts: vec![Rows::empty(schema)], held: 0, threshold: u64::MAX }
    }

    fn rank(&self, number: u64) -> u64 {
        mix(mix(number) ^ self.seed)
    }

    pub(crate) fn offer(&mut self, chunk: &Chunk<'_>) -> Result<()> {
        let offsets = (0..chunk.batch.num_rows() as u32)
            .filter(|&offset| self.rank(chunk.first + u64::from(offset)) <= self.threshold);
        let part = Rows::pick(chunk, offsets.collect())?;
        if part.len() > 0 {
            self.held += part.len();
            self.parts.push(part);
        }
        // Shrinking at twice the size copies each row about twice.
        if self.held / 2 >= self.capacity {
            let kept = self.sample()?;
            self.threshold = kept.numbers.last().map_or(u64::MAX, |&number| self.rank(number));
            (self.held, self.parts) = (kept.len(), vec![kept]);
        }
        Ok(())
    }

    /// The sample in random order, so that its first rows are a uniform sample too.
    pub(crate) fn sample(&self) -> Result<Rows> {
        Rows::concat(&self.parts)?.sorted(|number| self.rank(number), self.capacity)
    }
}
