//! Runs the sinks of a job side by side.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::dml::{CopyTo, InsertOp};
use datafusion::logical_expr::{CreateExternalTable, DmlStatement, LogicalPlan, LogicalPlanBuilder, WriteOp};
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use tokio::sync::watch;
use vaterite_bridge::{CatalogTable, Output};
use vaterite_files::FileWriter;

use super::destination::Destination;
use super::staging::{self, Staged};
use super::writers::{OnFault, Writers, Written, stop_others};
use super::{Sink, Target, WriteMode};
use crate::statements::Interpreter;
use crate::{Error, Result, Run};

/// How a sink has ended, and the rows that it has for a table.
type Ended = (Written, Vec<RecordBatch>);

impl Interpreter<'_> {
    /// Runs the job to its end. The rows of the result say how many each sink wrote.
    pub(crate) async fn run_job(&self, sinks: Vec<Sink>) -> Result<Run> {
        let targets = self.targets(&sinks).await?;
        let mut staged = Vec::new();
        for target in &targets {
            let Target::File(destination) = target else { continue };
            destination.check()?;
            staged.push(Staged::new(destination)?);
        }
        let runs = self.pipeline.prepare_all(sinks.iter().zip(&targets).map(output).collect()).await?;
        let planning = runs[0].planning;
        let fallback = runs[0].fallback.clone();

        let start = Instant::now();
        let (mut written, rows): (Vec<_>, Vec<_>) =
            self.run_all(runs, &sinks, &targets, &staged).await?.into_iter().unzip();
        if let Some(fault) = written.iter_mut().find_map(|it| it.fault.take()) {
            let of_files = written.iter().zip(&targets).filter(|(_, target)| matches!(target, Target::File(_)));
            let with_rows = staged.into_iter().zip(of_files).filter(|(_, (written, _))| written.rows > 0);
            self.keep_partial(with_rows.map(|(staged, _)| staged).collect())?;
            return Err(fault);
        }
        self.commit(&targets, &rows, &staged).await?;

        let names: ArrayRef = Arc::new(StringArray::from_iter_values(sinks.iter().map(Sink::target)));
        let counts: ArrayRef = Arc::new(UInt64Array::from_iter_values(written.iter().map(|it| it.rows)));
        let report = RecordBatch::try_from_iter([("sink", names), ("rows", counts)])?;
        let plan = MemorySourceConfig::try_new_exec(&[vec![report.clone()]], report.schema(), None)?;
        Ok(Run { spent: start.elapsed(), fallback, ..Run::new(plan, self.state().task_ctx(), planning) })
    }

    /// When it returns, or is dropped, nothing writes into the hidden folders any more.
    async fn run_all(
        &self,
        runs: Vec<Run>,
        sinks: &[Sink],
        targets: &[Target],
        staged: &[Staged],
    ) -> Result<Vec<Ended>> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let writers =
            staged.first().map(|first| Writers::new(cores).map_err(|it| Error::write(&first.destination.given, it)));
        let writers = writers.transpose()?;
        let read = sinks.iter().map(|sink| CatalogTable::read_by(sink.query())).collect::<Result<Vec<_>>>()?.concat();
        let on_fault = if read.iter().any(|table| table.is_stream()) { OnFault::Finish } else { OnFault::Abandon };
        let stop = watch::Sender::new(false);
        let mut staged = staged.iter();
        let mut all = Vec::with_capacity(runs.len());
        for ((run, sink), target) in runs.into_iter().zip(sinks).zip(targets) {
            let work: BoxFuture<'static, Result<Ended>> = match (sink, &writers) {
                (Sink::File(copy, _), Some(writers)) if let Some(staged) = staged.next() => {
                    let writer = FileWriter::new(copy, &run.plan, self.state())?;
                    writers.write(run, writer, staged, on_fault, stop.clone()).map_ok(|it| (it, Vec::new())).boxed()
                }
                _ => for_table(run, matches!(target, Target::Stream(_)), on_fault, stop.clone()).boxed(),
            };
            // A task for each, so that they run side by side. All are aborted when the first fails.
            all.push(async move {
                let blame = |error: Error| {
                    let error = sink.write_failure(&error).unwrap_or(error);
                    if sinks.len() > 1 { sink.blame(error) } else { error }
                };
                let ended = SpawnedTask::spawn(work).join_unwind().await;
                let (written, rows) =
                    ended.map_err(|it| DataFusionError::ExecutionJoin(Box::new(it)))?.map_err(blame)?;
                Ok((Written { fault: written.fault.map(blame), ..written }, rows))
            });
        }
        try_join_all(all).await
    }

    /// Adds `rows` to the folder of an external table, as a `COPY` would.
    pub(crate) async fn append_files(
        &self,
        table: &CatalogTable,
        create: &CreateExternalTable,
        rows: Vec<RecordBatch>,
    ) -> Result<()> {
        if rows.iter().all(|batch| batch.num_rows() == 0) {
            return Ok(());
        }
        let factory = self.state().get_file_format_factory(&create.file_type);
        let factory = factory.ok_or_else(|| Error::unsupported(format!("writing {}", create.file_type)))?;
        let listed_keys =
            table.listing().map(|it| it.options().table_partition_cols.iter().map(|(key, _)| key.clone()));
        let keys = listed_keys.map_or_else(|| create.table_partition_cols.clone(), Iterator::collect);
        let no_query = Arc::new(LogicalPlanBuilder::empty(false).build()?);
        let file_type = format_as_file_type(factory);
        let mut options = create.options.clone();
        // The table may have learnt that from its files.
        if table.listing().and_then(|it| it.options().format.compression_type()).is_some_and(|it| it.is_compressed()) {
            options.entry("format.compression".to_owned()).or_insert_with(|| "gzip".to_owned());
        }
        let copy = CopyTo::new(no_query, create.locations.concat(), keys, file_type, options);
        let destination = Destination::of(&copy, Some(WriteMode::Append))?;
        let staged = [Staged::new(&destination)?];
        let plan = MemorySourceConfig::try_new_exec(&[rows], table.arrow_schema(), None)?;
        let run = Run::new(plan, self.state().task_ctx(), Duration::ZERO);
        self.run_all(vec![run], &[Sink::File(copy, None)], &[Target::File(destination)], &staged).await?;
        staging::move_into_place(&staged)?.keep();
        self.note_written(&staged);
        Ok(())
    }

    /// Keeps the files of a stream that has failed, but never in the place of others.
    fn keep_partial(&self, mut staged: Vec<Staged>) -> Result<()> {
        for Staged { destination, .. } in &mut staged {
            if destination.mode != WriteMode::Append && destination.is_taken()? {
                *destination = destination.beside();
            }
        }
        staging::move_into_place(&staged)?.keep();
        self.note_written(&staged);
        for Staged { destination, .. } in &staged {
            tracing::warn!("the rows up to the fault are in {}", destination.given.display());
        }
        Ok(())
    }
}

fn output((sink, target): (&Sink, &Target)) -> Output {
    let plan = match (sink, target) {
        (Sink::Table { name, query }, Target::Stream(table)) => {
            let provider = provider_as_source(table.provider());
            let append = WriteOp::Insert(InsertOp::Append);
            LogicalPlan::Dml(DmlStatement::new(name.clone(), provider, append, query.clone()))
        }
        _ => sink.query().clone(),
    };
    target.output(sink, plan)
}

/// Collects the rows for a table. If DataFusion's sink `has_stored` them, it yields their count instead.
async fn for_table(run: Run, has_stored: bool, on_fault: OnFault, stop: watch::Sender<bool>) -> Result<Ended> {
    let mut stopped = stop.subscribe();
    let ends = async { drop(stopped.wait_for(|&is_stopped| is_stopped).await) };
    let outcome = run.stream()?.take_until(ends).try_collect().await;
    let batches: Vec<RecordBatch> = match outcome {
        Err(fault) if on_fault == OnFault::Finish => {
            stop_others(&fault, &stop);
            return Ok((Written { rows: 0, fault: Some(fault) }, Vec::new()));
        }
        outcome => outcome?,
    };
    let counts = batches.iter().filter_map(|batch| batch.columns().first()?.as_primitive_opt::<UInt64Type>());
    let rows = match has_stored {
        true => counts.flat_map(|counts| counts.values()).sum(),
        false => batches.iter().map(|batch| batch.num_rows() as u64).sum(),
    };
    Ok((Written { rows, fault: None }, batches))
}
