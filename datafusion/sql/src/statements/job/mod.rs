//! Several sinks as one job, which changes its outputs only if all of them succeed.
//!
//! | File | Job |
//! |---|---|
//! | `mod` | checking, running and committing a job |
//! | `sink` | what a `COPY`, an `INSERT` or the Table API asks for |
//! | `staging` | writing files aside, and moving them into place |

mod sink;
mod staging;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};
use futures::future::try_join_all;
use vaterite_algebra::KeyKind;
use vaterite_bridge::{CatalogTable, Output, Storage};
use vaterite_files::Pipe;

pub use self::sink::FileFormat;
pub(crate) use self::sink::Sink;
use self::staging::{Destination, Staged};
use super::{Interpreter, Work};
use crate::{Error, QueryResult, Result, Run};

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
            Self::File(destination) => vec![destination.path().to_owned()],
            Self::Table(table) | Self::Stream(table) => {
                locations(table).iter().map(|path| staging::resolved(path)).collect()
            }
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
                Sink::File(copy) => Target::File(Destination::of(&copy.output_url)?),
                Sink::Table { name, .. } => Target::Table(self.writable_table(name).await?),
            };
            let is_table = |other: &Arc<CatalogTable>| matches!(&target, Target::Table(own) if Arc::ptr_eq(own, other));
            let paths = target.paths();
            let overlaps = |other: &Target| {
                other.paths().iter().any(|a| paths.iter().any(|b| a.starts_with(b) || b.starts_with(a)))
            };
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

    /// Runs the job to its end. The rows of the result say how many each sink wrote.
    pub(crate) async fn run_job(&self, sinks: Vec<Sink>) -> Result<Run> {
        let targets = self.targets(&sinks).await?;
        let mut staged = Vec::new();
        let mut outputs = Vec::new();
        for (sink, target) in sinks.iter().zip(&targets) {
            let plan = match (sink, target) {
                (Sink::File(copy), Target::File(destination)) => {
                    let mut copy = copy.clone();
                    let aside = Staged::new(destination)?;
                    copy.output_url = aside.url()?;
                    staged.push(aside);
                    LogicalPlan::Copy(copy)
                }
                (Sink::Table { name, query }, Target::Stream(table)) => {
                    let provider = provider_as_source(table.provider());
                    let append = WriteOp::Insert(InsertOp::Append);
                    LogicalPlan::Dml(DmlStatement::new(name.clone(), provider, append, query.clone()))
                }
                _ => sink.query().clone(),
            };
            outputs.push(target.output(sink, plan));
        }
        let runs = self.pipeline.prepare_all(outputs).await?;

        let start = Instant::now();
        // A task for each, so that they run side by side. All are aborted when the first fails.
        let finish = async |(run, sink): (Run, &Sink)| {
            let ended = SpawnedTask::spawn(run.collect()).join_unwind().await;
            let ended = ended.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?;
            let ended = ended.map_err(|error| sink.write_failure(&error).unwrap_or(error));
            ended.map_err(|error| if sinks.len() > 1 { sink.blame(error) } else { error })
        };
        let results: Vec<QueryResult> = try_join_all(runs.into_iter().zip(&sinks).map(finish)).await?;
        self.commit(&targets, &results, &staged).await?;

        let names: ArrayRef = Arc::new(StringArray::from_iter_values(sinks.iter().map(Sink::target)));
        let counts: ArrayRef = Arc::new(UInt64Array::from_iter_values(targets.iter().zip(&results).map(rows_written)));
        let report = RecordBatch::try_from_iter([("sink", names), ("rows", counts)])?;
        Ok(Run {
            plan: MemorySourceConfig::try_new_exec(&[vec![report.clone()]], report.schema(), None)?,
            task: self.pipeline.state().task_ctx(),
            planning: results[0].planning,
            spent: start.elapsed(),
            fallback: results[0].fallback.clone(),
            paths: Vec::new(),
        })
    }

    /// First checks all that can be checked, then does what can be undone, and last what cannot fail.
    async fn commit(&self, targets: &[Target], results: &[QueryResult], staged: &[Staged]) -> Result<()> {
        let mut additions: Vec<(&Arc<CatalogTable>, Vec<RecordBatch>)> = Vec::new();
        for (target, result) in targets.iter().zip(results) {
            let Target::Table(table) = target else { continue };
            match additions.iter_mut().find(|(known, _)| Arc::ptr_eq(known, table)) {
                Some((_, rows)) => rows.extend(result.batches.iter().cloned()),
                None => additions.push((table, result.batches.clone())),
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
        Ok(())
    }
}

/// The local files and folders that `table` reads or writes.
fn locations(table: &CatalogTable) -> Vec<PathBuf> {
    let provider = table.provider();
    let listed = provider.downcast_ref::<ListingTable>().into_iter().flat_map(ListingTable::table_paths);
    let own = table.path().or_else(|| provider.downcast_ref::<Pipe>().map(Pipe::path));
    listed.filter_map(|url| url.get_url().to_file_path().ok()).chain(own.map(Into::into)).collect()
}

fn rows_written((target, result): (&Target, &QueryResult)) -> u64 {
    match target {
        Target::Table(_) => result.row_count() as u64,
        // DataFusion's sink yields its count.
        Target::File(_) | Target::Stream(_) => {
            let counts =
                result.batches.iter().filter_map(|batch| batch.columns().first()?.as_primitive_opt::<UInt64Type>());
            counts.flat_map(|counts| counts.values()).sum()
        }
    }
}
