//! `explain` and `run`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use futures::TryStreamExt;
use vaterite_datafusion::{Error, Options, Statement, Statistics, TableEnvironment, Trace};
use vaterite_planner::{Budget, Planner};

use crate::arguments::{Input, PlanFormat, RowFormat};
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::render::plans::PlanPrinter;
use crate::render::{csv, json, text};
use crate::streams;

/// Statements, and what errors call their source.
struct Script {
    name: String,
    statements: Vec<Statement>,
}

impl Script {
    fn of(input: &Input) -> Result<Self, Failure> {
        match (&input.file, &input.sql) {
            (Some(path), _) => Self::read(path),
            (None, sql) => {
                Ok(Self { name: "<sql>".into(), statements: Statement::split(sql.as_deref().unwrap_or("")) })
            }
        }
    }

    fn read(path: &Path) -> Result<Self, Failure> {
        let (name, text) = match path.to_str() {
            Some("-") => ("<stdin>".to_owned(), io::read_to_string(io::stdin())),
            _ => (path.display().to_string(), std::fs::read_to_string(path)),
        };
        match text {
            Ok(text) => Ok(Self { name, statements: Statement::split(&text) }),
            Err(cause) => Err(Failure::Unreadable { name, cause }),
        }
    }

    fn blame(&self, statement: &Statement) -> impl Fn(Error) -> Failure {
        let start = statement.place();
        move |cause| Failure::Statement { script: self.name.clone(), place: cause.place().unwrap_or(start), cause }
    }
}

async fn environment(input: &Input, trace: Trace, interrupt: &Interrupt) -> Result<Arc<TableEnvironment>, Failure> {
    let planner = input
        .disable_rule
        .iter()
        .try_fold(Planner::new(), |planner, rule| planner.without_rule(rule))
        .map_err(Error::from)?;
    let budget = input.search_budget.map_or(Budget::default(), |steps| Budget::default().with_search_steps(steps));
    let planner = planner.with_cost_model(input.cost_model.into()).with_budget(budget).with_share(input.share.into());
    let mut options = Options::default().with_optimizer(input.optimizer.into()).with_backend(input.dispatch.into());
    if let Some(partitions) = input.parallelism {
        options.session = options.session.with_target_partitions(partitions.into());
    }
    if let Some(bytes) = input.memory_limit {
        options.runtime =
            Some(RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).build_arc().map_err(Error::from)?);
    }
    (options.mode, options.state_ttl) = (input.mode.into(), input.state_ttl);
    let environment = Arc::new(TableEnvironment::new(options.with_planner(planner).with_trace(trace)));
    interrupt.watch(&environment);
    input.data.iter().try_for_each(|folder| environment.register_folder(folder))?;
    let Some(path) = &input.stats else {
        declare(&environment, &input.schema).await?;
        return Ok(environment);
    };
    let statistics = Statistics::read(path)?;
    environment.register_analyzed_tables(&statistics)?;
    declare(&environment, &input.schema).await?;
    for stale in environment.load_statistics(&statistics).await? {
        // A warning that cannot be written must not cost the result.
        let _ = writeln!(io::stderr(), "warning: {}: {stale}; run `vaterite analyze` again", path.display());
    }
    Ok(environment)
}

pub(crate) async fn declare(environment: &TableEnvironment, schemas: &[PathBuf]) -> Result<(), Failure> {
    for path in schemas {
        let schema = Script::read(path)?;
        for statement in &schema.statements {
            environment.declare(statement).await.map_err(schema.blame(statement))?;
        }
    }
    Ok(())
}

/// What `explain` shows of each node.
#[derive(Clone, Copy)]
pub(crate) enum Figures {
    Estimated,
    /// Beside the estimates, the rows counted in a run.
    Actual,
}

/// Whether `explain` lists the stages of a plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stages {
    Hidden,
    Shown,
}

pub(crate) async fn explain(
    input: &Input,
    format: PlanFormat,
    figures: Figures,
    stages: Stages,
    trace: Trace,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let script = Script::of(input)?;
    let mut printer = PlanPrinter::new(format);
    let environment = environment(input, printer.needed_trace().unwrap_or(trace), interrupt).await?;
    for statement in script.statements.iter().take_while(|_| !interrupt.has_stopped_streams()) {
        let explained = match figures {
            Figures::Estimated => environment.explain(statement).await,
            Figures::Actual => environment.explain_analyze(statement).await,
        };
        let Some(mut explanation) = explained.map_err(script.blame(statement))? else { continue };
        if stages == Stages::Hidden {
            explanation.stages.clear();
        }
        printer.print(&format!("{}:{}", script.name, statement.place()), &explanation, out)?;
        out.flush()?;
    }
    Ok(printer.finish(out)?)
}

pub(crate) async fn run(
    input: &Input,
    format: RowFormat,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let script = Script::of(input)?;
    let environment = environment(input, Trace::Off, interrupt).await?;
    for statement in script.statements.iter().take_while(|_| !interrupt.has_stopped_streams()) {
        let place = format!("{}:{}", script.name, statement.place());
        let work = async {
            let blame = script.blame(statement);
            let Some(run) = environment.run(statement).await.map_err(&blame)? else { return Ok(()) };
            if let (RowFormat::Text | RowFormat::Csv, Some(reason)) = (format, run.fallback()) {
                // A note that cannot be written must not cost the result.
                let _ = writeln!(io::stderr(), "note: {place}: left to stock planning: {reason}");
            }
            match format {
                _ if run.is_stream() => streams::print_changes(run, format, &blame, out).await?,
                RowFormat::Text => text::result(&run.collect().await.map_err(&blame)?, out)?,
                RowFormat::Json => json::result(&run.collect().await.map_err(&blame)?, out)?,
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
        streams::reporting_late_rows(&environment, &place, work).await?;
    }
    Ok(())
}
