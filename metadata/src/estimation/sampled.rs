//! From counts on a sample to figures for the whole.

/// The share of a relation that has a property, when `hits` of `sampled` of its rows do.
///
/// `prior` is what column statistics say, and counts as much as `weight` hits. So with no hit the result
/// falls back on it, but stays below one sampled row. `coverage` is the share of all rows that was sampled.
pub fn share_from_sample(hits: usize, sampled: usize, coverage: f64, prior: f64, weight: f64) -> f64 {
    let (hits, sampled) = (hits as f64, sampled as f64);
    if sampled == 0.0 {
        return prior;
    }
    // A hit proves the prior wrong if it was near 0, and then it must not drown the count.
    let prior = if hits > 0.0 { prior.max(hits / sampled / MOST_SURPRISE) } else { prior };
    let unseen = if prior > 0.0 { (hits + weight) / (sampled + weight / prior) } else { 0.0 };
    let coverage = coverage.clamp(0.0, 1.0);
    (coverage * hits / sampled + (1.0 - coverage) * unseen).min(1.0)
}

/// Correlated columns make a prior too low by any factor, so it is raised to within this factor of the sampled share.
const MOST_SURPRISE: f64 = 1.5;

/// How often the values of a sample repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Repeats {
    rows: usize,
    distinct: usize,
    /// The values seen once, twice and three times.
    seen: [usize; 3],
}

impl Repeats {
    /// Counts the repeats among `values`.
    pub fn count(values: impl IntoIterator<Item = u64>) -> Self {
        /// Values below so many times their number are counted in an array, which is several times as fast.
        const DENSE: u64 = 8;
        let values: Vec<u64> = values.into_iter().collect();
        // How many values have come at least once, twice, three times and four times. The last entry takes the rest.
        let mut reached = [0; 5];
        let mut note = |count: &mut u8| {
            reached[usize::from(*count)] += 1;
            *count = (*count + 1).min(4);
        };
        match values.iter().max() {
            Some(&largest) if largest < DENSE * values.len() as u64 => {
                let mut counts = vec![0; largest as usize + 1];
                values.iter().for_each(|&value| note(&mut counts[value as usize]));
            }
            _ => {
                let mut counts = hashbrown::HashMap::with_capacity(values.len());
                values.iter().for_each(|&value| note(counts.entry(value).or_default()));
            }
        }
        Self {
            rows: values.len(),
            distinct: reached[0],
            seen: [0, 1, 2].map(|times| reached[times] - reached[times + 1]),
        }
    }

    /// The distinct values of the whole, of which the sample is the share `coverage`.
    ///
    /// This is Chao's estimator for sampling without replacement (Chao and Lin, 2012), which is right if all
    /// values are equally common, and else too low. [`Repeats::extrapolated`] corrects for that.
    pub fn at_least(&self, coverage: f64) -> f64 {
        self.with_unseen(coverage, 1.0)
    }

    /// As [`Repeats::at_least`], but with more unseen values where the repeats show that some are rarer than others.
    ///
    /// With `f(j)` values seen `j` times, `(j + 1) f(j + 1) / f(j)` is constant for equally common values and
    /// grows with skew. It is extrapolated back to `j = 0` on a log scale (Lanumteang and Böhning, 2011).
    pub fn extrapolated(&self, coverage: f64) -> f64 {
        /// Triples that are assumed on top of those seen, as equally common values would give them.
        const STEADYING_TRIPLES: f64 = 4.0;
        const MOST_SKEW: f64 = 3.0;
        let [once, twice, thrice] = self.seen.map(|count| count as f64);
        let expected_thrice = 2.0 * twice * twice / (3.0 * once.max(1.0));
        let skew = (thrice + STEADYING_TRIPLES) / (expected_thrice + STEADYING_TRIPLES);
        self.with_unseen(coverage, skew.clamp(1.0, MOST_SKEW))
    }

    fn with_unseen(&self, coverage: f64, skew: f64) -> f64 {
        let [once, twice, _] = self.seen.map(|count| count as f64);
        if once == 0.0 || coverage >= 1.0 {
            return self.distinct as f64;
        }
        // Where most values repeat, a lack of pairs is chance, and no sign of countless unseen values.
        let twice = if 2 * self.seen[0] < self.distinct { twice + 1.0 } else { twice };
        self.distinct as f64 + once / (2.0 * twice / once / skew + coverage / (1.0 - coverage))
    }

    /// Weighs [`Repeats::extrapolated`] against `prior`, by how many repeats it has to go on.
    pub fn blend(&self, coverage: f64, prior: f64) -> f64 {
        self.weigh(self.extrapolated(coverage), coverage, prior)
    }

    pub(crate) fn blend_at_least(&self, coverage: f64, prior: f64) -> f64 {
        self.weigh(self.at_least(coverage), coverage, prior)
    }

    fn weigh(&self, own: f64, coverage: f64, prior: f64) -> f64 {
        /// The repeats at which the sample and the prior count the same.
        const EVEN_REPEATS: f64 = 3.0;
        let repeats = (self.rows - self.distinct) as f64;
        let trust = (repeats / (repeats + EVEN_REPEATS)).max(coverage.min(1.0));
        (own.max(1.0).powf(trust) * prior.max(1.0).powf(1.0 - trust)).max(self.distinct as f64)
    }
}
