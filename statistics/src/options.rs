//! The settings of an analysis, and its reports of progress.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

/// A predicate that one row in a thousand satisfies is then estimated to within about a fifth.
const DEFAULT_SAMPLE_ROWS: NonZeroU32 = NonZeroU32::new(30_000).unwrap();

pub(super) type Observer = Arc<dyn Fn(Progress<'_>) + Send + Sync>;

/// The settings of `analyze`.
#[derive(Clone)]
#[non_exhaustive]
pub struct AnalyzeOptions {
    /// The most rows in a table's uniform sample.
    pub sample_rows: NonZeroU32,
    /// Whether the sampled rows become part of the statistics.
    pub samples: Samples,
    /// Chooses the sample. The same seed and files give the same statistics.
    pub seed: u64,
    pub(super) observer: Option<Observer>,
}

/// What becomes of sampled rows once the histograms are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Samples {
    /// They are kept, with the rows they refer to.
    #[default]
    Keep,
    /// They are dropped. Single values remain, as extremes, common values and bounds of histograms.
    Omit,
}

/// How far an analysis has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being done.
    pub stage: AnalyzeStage,
    /// The table that was read last.
    pub table: &'a str,
    /// The rows read in this stage.
    pub rows_read: u64,
    /// An estimate of the rows that this stage reads in all, never below `rows_read`.
    pub rows_expected: u64,
}

/// The stages of an analysis, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum AnalyzeStage {
    /// Measuring each column, and sampling.
    Columns,
    /// Checking declared constraints, and looking for keys.
    Keys,
    /// Looking for foreign keys.
    References,
    /// Fetching the rows that sampled rows refer to, and counting skewed keys.
    Synopses,
}

impl Default for AnalyzeOptions {
    fn default() -> Self {
        Self { sample_rows: DEFAULT_SAMPLE_ROWS, samples: Samples::default(), seed: 0, observer: None }
    }
}

impl AnalyzeOptions {
    /// Sets the most rows in a table's uniform sample.
    #[must_use]
    pub fn with_sample_rows(self, sample_rows: NonZeroU32) -> Self {
        Self { sample_rows, ..self }
    }

    /// Chooses whether the sampled rows are kept.
    #[must_use]
    pub fn with_samples(self, samples: Samples) -> Self {
        Self { samples, ..self }
    }

    /// Chooses another sample.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Calls `observer` after each batch of rows, from any thread but one call at a time. It should return quickly.
    #[must_use]
    pub fn with_progress(self, observer: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }
}

impl fmt::Debug for AnalyzeOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnalyzeOptions")
            .field("sample_rows", &self.sample_rows)
            .field("samples", &self.samples)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for AnalyzeStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Columns => "columns",
            Self::Keys => "keys",
            Self::References => "references",
            Self::Synopses => "synopses",
        })
    }
}
