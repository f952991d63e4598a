//! Several sinks as one job, which changes its outputs only if all of them succeed.
//!
//! | File | Job |
//! |---|---|
//! | `mod` | checking and committing a job |
//! | `sink` | what a `COPY`, an `INSERT` or the Table API asks for |
//! | `destination` | where a `COPY` goes, and what is there |
//! | `running` | running the sinks side by side |
//! | `writers` | the threads that write files |
//! | `staging` | writing files aside, and moving them into place |

mod destination;
mod running;
mod sink;
mod staging;
mod writers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::listing::ListingTable;
use datafusion::logical_expr::LogicalPlan;
use vaterite_algebra::KeyKind;
use vaterite_bridge::{CatalogTable, Output, Storage};
use vaterite_files::Pipe;

use self::destination::{Destination, resolved};
pub(crate) use self::sink::Sink;
pub use self::sink::{FileFormat, WriteMode};
use self::staging::Staged;
use super::{Interpreter, Work};
use crate::{Error, Result};

/// Where a sink's rows go.
enum Target {
    File(Destination),
    Table(Arc<CatalogTable>),
    /// An unbounded table, which takes the rows of a stream as they come.
    Stream(Arc<CatalogTable>),
}

impl Target {
    fn paths(&self) -> Vec<PathBuf> {
        match self {
            Self::File(destination) => vec![destination.path.clone()],
            Self::Table(table) | Self::Stream(table) => locations(table).iter().map(|path| resolved(path)).collect(),
        }
    }

    /// The output that writes `plan` here. A table in memory with a primary key can take updates.
    fn output(&self, sink: &Sink, plan: LogicalPlan) -> Output {
        let keys = match self {
            Self::Table(table) if matches!(table.storage(), Storage::Memory(_)) => table.description().keys.clone(),
            _ => Vec::new(),
        };
        let key = keys.into_iter().find(|key| key.kind == KeyKind::Primary).map(|key| key.columns);
        Output { statement: plan, sink: Some(sink.to_string()), key }
    }
}

impl Interpreter<'_> {
    /// The target of each sink, unless two write to one place, or one writes to what the job reads.
    async fn targets(&self, sinks: &[Sink]) -> Result<Vec<Target>> {
        if sinks.is_empty() {
            return Err(Error::sql("the job has no sink"));
        }
        let read = sinks.iter().map(|sink| CatalogTable::read_by(sink.query())).collect::<Result<Vec<_>>>()?.concat();
        let mut targets = Vec::<Target>::with_capacity(sinks.len());
        let mut is_stream = false;
        for sink in sinks {
            is_stream |= self.pipeline.is_stream(sink.query()).await?;
        }
        for sink in sinks {
            let target = match sink {
                Sink::File(copy, mode) => Target::File(Destination::of(copy, *mode)?),
                Sink::Table { name, .. } => Target::Table(self.writable_table(name).await?),
            };
            let is_table = |other: &Arc<CatalogTable>| matches!(&target, Target::Table(own) if Arc::ptr_eq(own, other));
            let paths = target.paths();
            let overlaps = |other: &Target| other.paths().iter().any(|a| paths.iter().any(|b| overlap(a, b)));
            if let Some(table) = read.iter().find(|&table| is_table(table) || overlaps(&Target::Table(table.clone()))) {
                let name = &table.description().name;
                return Err(Error::sql(format!("the sink {sink} would change `{name}`, which the job reads")));
            }
            // Rows for one table add up, and are stored together.
            let clashes = |other: &Target| overlaps(other) && !matches!(other, Target::Table(other) if is_table(other));
            if let Some(earlier) = targets.iter().position(clashes) {
                return Err(Error::sql(format!("the sinks {} and {sink} write to the same place", sinks[earlier])));
            }
            targets.push(match target {
                Target::Table(table) if is_stream => {
                    table.measure(self.pipeline.state()).await?;
                    if table.is_stream() { Target::Stream(table) } else { Target::Table(table) }
                }
                other => other,
            });
        }
        Ok(targets)
    }

    /// The queries of `work`, without what would write their rows.
    pub(crate) async fn outputs_to_explain(&self, work: Work) -> Result<Vec<Output>> {
        match work {
            Work::Query(query) => Ok(vec![Output::of(query)]),
            Work::Job(sinks) => {
                let targets = self.targets(&sinks).await?;
                Ok(sinks.iter().zip(targets).map(|(sink, target)| target.output(sink, sink.query().clone())).collect())
            }
        }
    }

    /// First checks all that can be checked, then does what can be undone, and last what cannot fail.
    async fn commit(&self, targets: &[Target], results: &[Vec<RecordBatch>], staged: &[Staged]) -> Result<()> {
        let mut additions: Vec<(&Arc<CatalogTable>, Vec<RecordBatch>)> = Vec::new();
        for (target, result) in targets.iter().zip(results) {
            let Target::Table(table) = target else { continue };
            match additions.iter_mut().find(|(known, _)| Arc::ptr_eq(known, table)) {
                Some((_, rows)) => rows.extend(result.iter().cloned()),
                None => additions.push((table, result.clone())),
            }
        }
        let _alone = self.changing.lock().await;
        for (table, rows) in &mut additions {
            *rows = self.checked(table, rows).await?;
        }
        let moves = staging::move_into_place(staged)?;
        additions.sort_by_key(|(table, _)| matches!(table.storage(), Storage::Memory(_)));
        for (table, rows) in additions {
            self.store(table, rows).await?;
        }
        moves.keep();
        self.note_written(staged);
        Ok(())
    }

    fn note_written(&self, staged: &[Staged]) {
        let is_written = |path: &Path| staged.iter().any(|it| overlap(&it.destination.path, &resolved(path)));
        if !staged.is_empty() {
            self.catalog.note_files(locations, is_written, self.state());
        }
    }
}

/// The local files and folders that `table` reads or writes.
fn locations(table: &CatalogTable) -> Vec<PathBuf> {
    let provider = table.provider();
    let listed = provider.downcast_ref::<ListingTable>().into_iter().flat_map(ListingTable::table_paths);
    let own = table.path().or_else(|| provider.downcast_ref::<Pipe>().map(Pipe::path));
    listed.filter_map(|url| url.get_url().to_file_path().ok()).chain(own.map(Into::into)).collect()
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}
