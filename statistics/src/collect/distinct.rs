//! Counting the distinct values of a column in bounded memory.

use hashbrown::HashMap;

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

    pub(super) fn add(&mut self, hashes: &[u64]) {
        let values = hashes.iter().copied().filter(|&hash| hash != NULL);
        match self {
            Self::Exact(counts) => {
                values.for_each(|hash| *counts.entry(hash).or_insert(0) += 1);
                if counts.len() > MOST_EXACT_VALUES {
                    let mut sketch = Sketch::new();
                    sketch.add(counts.keys().copied());
                    *self = Self::Sketch(sketch);
                }
            }
            Self::Sketch(sketch) => sketch.add(values),
        }
    }

    pub(super) fn exact(&self) -> Option<&HashMap<u64, u64>> {
        match self {
            Self::Exact(counts) => Some(counts),
            Self::Sketch(_) => None,
        }
    }

    pub(super) fn count(&self) -> u64 {
        match self {
            Self::Exact(counts) => counts.len() as u64,
            Self::Sketch(sketch) => sketch.count().max(MOST_EXACT_VALUES as u64 + 1),
        }
    }
}

/// HyperLogLog (Flajolet et al., 2007), whose standard error is 0.8%. It starts far above the counts that it is bad at.
pub(super) struct Sketch(Vec<u8>);

impl Sketch {
    const INDEX_BITS: u32 = 14;

    fn new() -> Self {
        Self(vec![0; 1 << Self::INDEX_BITS])
    }

    fn add(&mut self, hashes: impl Iterator<Item = u64>) {
        for hash in hashes {
            let register = &mut self.0[(hash >> (u64::BITS - Self::INDEX_BITS)) as usize];
            *register = (*register).max(hash.trailing_zeros() as u8 + 1);
        }
    }

    fn count(&self) -> u64 {
        let registers = self.0.len() as f64;
        let harmonic_mean = registers / self.0.iter().map(|&rank| 0.5f64.powi(rank.into())).sum::<f64>();
        (registers * harmonic_mean / (2.0 * std::f64::consts::LN_2)) as u64
    }
}
