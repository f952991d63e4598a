//! Counting the distinct values of a column in bounded memory.

use hashbrown::HashMap;

use crate::Result;
use crate::engine::kernels::Sketch;
use crate::hashing::NULL;

/// Exact counts take up to 9 MB a column at this size.
const MOST_EXACT_VALUES: usize = 1 << 18;

pub(super) enum Distinct {
    /// The rows of each hash.
    Exact(HashMap<u64, u64>),
    Sketch(Sketch),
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
                    *self = Self::Sketch(Sketch::new()?);
                    self.add(&seen)?;
                }
            }
            Self::Sketch(sketch) => sketch.add(values)?,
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
            Self::Sketch(sketch) => sketch.count()?.max(least),
        })
    }
}
