//! `explain` and `run`.

use std::io::Write;

use futures::TryStreamExt;
use vaterite::arguments::{PlanFormat, RowFormat};
use vaterite::failure::{Failure, note, warn};
use vaterite::interrupt::Interrupt;
use vaterite::render::csv;
use vaterite::render::plans::PlanPrinter;
use vaterite::render::rows::ResultSet;
use vaterite::render::table::TextTable;
use vaterite::script::Script;
use vaterite_datafusion::{Counting, Optimizer, Statement, TableEnvironment, Trace};

use crate::arguments::LocalInput;
use crate::{setup, streams};

/// What `explain` shows of each node.
#[derive(Clone, Copy)]
pub(crate) enum Figures {
    Estimated,
    /// Beside the estimates, the rows counted in a run.
    Actual(Counting),
}

/// Whether `explain` lists the stages of a plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stages {
    Hidden,
    Shown,
}

pub(crate) async fn explain(
    input: &LocalInput,
    format: PlanFormat,
    figures: Figures,
    stages: Stages,
    trace: Trace,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let script = Script::of(&input.shared)?;
    let mut printer = PlanPrinter::new(format);
    let feedback = setup::feedback(input, figures)?;
    let environment =
        setup::environment(input, figures, printer.needed_trace().unwrap_or(trace), feedback.as_ref(), interrupt)
            .await?;
    for statement in script.statements.iter().take_while(|_| !interrupt.has_stopped_streams()) {
        let explained = match figures {
            Figures::Estimated => environment.explain(statement).await,
            Figures::Actual(_) => environment.explain_analyze(statement).await,
        };
        let Some(mut explanation) = explained.map_err(script.blame(statement))? else { continue };
        if let Some((feedback, path)) = feedback.as_ref().zip(input.feedback.as_ref())
            && feedback.learn(&explanation) > 0
        {
            feedback.save(path)?;
        }
        if stages == Stages::Hidden {
            explanation.stages.clear();
        }
        printer.print(&script.location(statement), &explanation, out)?;
        out.flush()?;
    }
    warn_of_idle_handlers(input, &environment);
    Ok(printer.finish(out)?)
}

pub(crate) async fn run(
    input: &LocalInput,
    format: RowFormat,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let script = Script::of(&input.shared)?;
    let feedback = setup::feedback(input, Figures::Estimated)?;
    let environment = setup::environment(input, Figures::Estimated, Trace::Off, feedback.as_ref(), interrupt).await?;
    for statement in script.statements.iter().take_while(|_| !interrupt.has_stopped_streams()) {
        run_statement(&environment, &script, statement, format, out).await?;
    }
    warn_of_idle_handlers(input, &environment);
    Ok(())
}

pub(crate) async fn run_statement(
    environment: &TableEnvironment,
    script: &Script,
    statement: &Statement,
    format: RowFormat,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let place = script.location(statement);
    let work = async {
        let blame = script.blame(statement);
        let Some(run) = environment.run(statement).await.map_err(&blame)? else { return Ok(()) };
        if let (RowFormat::Text | RowFormat::Csv, Some(reason)) = (format, run.fallback()) {
            note(format_args!("{place}: left to stock planning: {reason}"));
        }
        match format {
            _ if run.is_stream() => streams::print_changes(run, format, &blame, out).await?,
            RowFormat::Text => {
                let mut table = TextTable::new(run.schema());
                let mut batches = run.stream().map_err(&blame)?;
                while let Some(batch) = batches.try_next().await.map_err(&blame)? {
                    table.add(batch, out)?;
                }
                table.finish(out)?;
            }
            RowFormat::Json => ResultSet::from(&run.collect().await.map_err(&blame)?).print(format, out)?,
            RowFormat::Csv => {
                csv::header(&run.schema(), out)?;
                let mut batches = run.stream().map_err(&blame)?;
                while let Some(batch) = batches.try_next().await.map_err(&blame)? {
                    csv::rows(&batch, out)?;
                }
            }
        }
        out.flush().map_err(Failure::from)
    };
    streams::reporting_late_rows(environment, &place, work).await
}

/// One for a misspelt table would otherwise go unnoticed.
pub(crate) fn warn_of_idle_handlers(input: &LocalInput, environment: &TableEnvironment) {
    if Optimizer::from(input.optimizer) != Optimizer::Stock {
        environment.providers().idle_handlers().iter().for_each(warn);
    }
}
