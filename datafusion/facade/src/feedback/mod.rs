//! A provider that learns from the rows that queries really had.

mod file;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::RwLock;
use vaterite_algebra::{Aggregate, ClassId, Filter, Join, Scan, SetOperation};
use vaterite_bridge::fingerprint::{self, Digest, Fingerprint};
use vaterite_bridge::{ActualRows, Explanation};
use vaterite_metadata::{Answer, Call, Estimate, Provider, RowCount, Source};

use crate::Result;

/// Beyond this, the entries that were learned longest ago are dropped.
const MOST_ENTRIES: usize = 100_000;
/// A count no longer holds once its tables have grown or shrunk by this factor.
const STALE_FACTOR: f64 = 2.0;

/// Actual row counts, each kept under a digest of the tables and predicates that gave it. Clones share them.
///
/// A count serves any later plan that has the same tables and predicates, in whatever order it joins them.
///
/// ```
/// use vaterite_datafusion::{Feedback, Options, Statement, TableEnvironment};
/// use vaterite_metadata::Providers;
///
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let feedback = Feedback::new();
/// let providers = Providers::built_in().with_first(feedback.provider());
/// let environment = TableEnvironment::new(Options::default().with_providers(providers));
/// environment.run_script("CREATE TABLE t (a INT) AS VALUES (1), (3), (5), (7), (8)").await?;
///
/// let query = "SELECT a FROM t WHERE a % 2 = 1";
/// feedback.learn(&environment.explain_analyze(&Statement::split(query)[0]).await?.unwrap());
/// assert_eq!(environment.explain_script(query).await?[0].plan.rows, Some(4.0));
/// # Ok::<(), vaterite_datafusion::Error>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Default)]
pub struct Feedback(Arc<RwLock<Entries>>);

/// The oldest comes first.
#[derive(Default)]
struct Entries(IndexMap<Digest, Entry>);

#[derive(Clone, Copy)]
struct Entry {
    observation: Observation,
    /// Whether it was learned since the last save, so that no file has it yet.
    is_new: bool,
}

#[derive(Clone, Copy)]
struct Observation {
    key: Fingerprint,
    rows: u64,
}

impl Entries {
    /// Each becomes the newest.
    fn add(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let added: IndexMap<_, _> = entries.into_iter().map(|entry| (entry.observation.key.digest, entry)).collect();
        self.0.retain(|digest, _| !added.contains_key(digest));
        self.0.extend(added);
        self.0.drain(..self.0.len().saturating_sub(MOST_ENTRIES));
    }

    fn read(path: &Path) -> Result<Self> {
        let mut entries = Self::default();
        entries.add(file::read(path)?.into_iter().map(|observation| Entry { observation, is_new: false }));
        Ok(entries)
    }
}

impl Feedback {
    /// Feedback that has learned nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The feedback that [`save`](Self::save) wrote to `path`, or none if there is no such file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(Arc::new(RwLock::new(Entries::read(path.as_ref())?))))
    }

    /// Adds its counts to the file at `path`, and takes up those that others have saved there. The file is replaced at once.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let mut own = self.0.write();
        let mut merged = Entries::read(path)?;
        let unsaved = own.0.values().filter(|it| it.is_new || !merged.0.contains_key(&it.observation.key.digest));
        let unsaved: Vec<Entry> = unsaved.map(|&entry| Entry { is_new: false, ..entry }).collect();
        merged.add(unsaved);
        file::write(path, merged.0.values().map(|entry| &entry.observation))?;
        *own = merged;
        Ok(())
    }

    /// Takes the count of each node of an analyzed batch query that ran to its end, and says how many those were.
    ///
    /// The query must have been planned with a [`provider`](Self::provider) of feedback in the chain.
    pub fn learn(&self, analyzed: &Explanation) -> usize {
        let batch_nodes = analyzed.plan.walk().map(|(_, node)| node).filter(|node| node.changes.is_none());
        let counted = batch_nodes.filter_map(|node| node.fingerprint.zip(node.actual.and_then(ActualRows::complete)));
        let entries: Vec<Entry> =
            counted.map(|(key, rows)| Entry { observation: Observation { key, rows }, is_new: true }).collect();
        let count = entries.len();
        self.0.write().add(entries);
        count
    }

    /// The provider `feedback`, which answers with what has been learned so far, and otherwise declines.
    pub fn provider(&self) -> Provider {
        let classes = [
            ClassId::of::<Scan>(),
            ClassId::of::<Filter>(),
            ClassId::of::<Join>(),
            ClassId::of::<Aggregate>(),
            ClassId::of::<SetOperation>(),
        ];
        let provider = classes.into_iter().fold(fingerprint::provider(), |provider, class| {
            let feedback = self.clone();
            provider.on_class::<RowCount>(class, move |call| feedback.recall(call))
        });
        provider.unwatched()
    }

    fn recall(&self, call: &Call<'_, RowCount>) -> Answer<RowCount> {
        let Some(now) = Fingerprint::of(call.query(), call.node())? else { return Ok(None) };
        let Some(Observation { key: then, rows }) = self.0.read().0.get(&now.digest).map(|it| it.observation) else {
            return Ok(None);
        };
        // A table's own statistic is the better source once it has changed at all, and enough where it was right.
        let holds = match call.inputs().len() {
            0 => now.table_rows == then.table_rows && now.table_rows != rows as f64,
            _ => now.table_rows.max(then.table_rows) <= now.table_rows.min(then.table_rows) * STALE_FACTOR,
        };
        // No rows at all would make everything above it free, and data changes.
        Ok(holds.then(|| Estimate::new(rows.max(1) as f64, Source::Hint)))
    }
}

impl fmt::Debug for Feedback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feedback").field("entries", &self.0.read().0.len()).finish()
    }
}
