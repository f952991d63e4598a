//! `run` and `explain`.

use std::io::{self, Write};
use std::path::Path;

use vaterite_ballista::{Cluster, Error};
use vaterite_datafusion::{Options, Statement, Statistics};
use vaterite_planner::cost::formula_loader;

use crate::arguments::{Input, PlanFormat, RowFormat};
use crate::failure::Failure;
use crate::{note, plans, rows};

/// Whether `explain` runs a query, to show the scheduler's record of it.
#[derive(Clone, Copy)]
pub(crate) enum Stages {
    NotRun,
    Shown,
}

/// Statements, and what errors call their source.
struct Script {
    name: String,
    statements: Vec<Statement>,
}

impl Script {
    fn of(input: &Input) -> Result<Self, Failure> {
        let given = |sql| Self { name: "<sql>".into(), statements: Statement::split(sql) };
        input.file.as_deref().map_or_else(|| Ok(given(input.sql.as_deref().unwrap_or_default())), Self::read)
    }

    fn read(path: &Path) -> Result<Self, Failure> {
        let (name, statements) = match path.to_str() {
            Some("-") => ("<stdin>".to_owned(), Statement::read(io::stdin())),
            _ => (path.display().to_string(), std::fs::File::open(path).and_then(Statement::read)),
        };
        match statements {
            Ok(statements) => Ok(Self { name, statements }),
            Err(cause) => Err(Failure::Unreadable { name, cause }),
        }
    }

    fn blame(&self, statement: &Statement, cause: impl Into<Error>) -> Failure {
        let cause = cause.into();
        let place = if let Error::Planning(cause) = &cause { cause.place() } else { None };
        Failure::Statement { script: self.name.clone(), place: place.unwrap_or(statement.place()), cause }
    }
}

async fn connect(input: &Input) -> Result<Cluster, Failure> {
    let mut options = Options::default().with_csv_overrides(&input.csv)?;
    for path in input.provider.iter().rev() {
        options.providers = options.providers.with_first(formula_loader().load(path)?);
    }
    if let Some(partitions) = input.parallelism {
        options.session = options.session.with_target_partitions(partitions.into());
    }
    let cluster = Cluster::connect(input.scheduler.clone(), options).await?;
    let environment = cluster.environment();
    input.data.iter().try_for_each(|folder| environment.register_folder(folder))?;
    let statistics = input.stats.as_ref().map(|path| Statistics::read(path).map(|read| (path, read))).transpose()?;
    if let Some((_, statistics)) = &statistics {
        environment.register_analyzed_tables(statistics)?;
    }
    for path in &input.schema {
        let schema = Script::read(path)?;
        for statement in &schema.statements {
            environment.declare(statement).await.map_err(|cause| schema.blame(statement, cause))?;
        }
    }
    if let Some((path, statistics)) = &statistics {
        for stale in environment.load_statistics(statistics).await? {
            note(format_args!("warning: {}: {stale}; run `vaterite analyze` again", path.display()));
        }
    }
    Ok(cluster)
}

pub(crate) async fn run(input: &Input, format: RowFormat, out: &mut impl Write) -> Result<(), Failure> {
    let (script, cluster) = (Script::of(input)?, connect(input).await?);
    for statement in &script.statements {
        let Some(job) = cluster.run(statement).await.map_err(|cause| script.blame(statement, cause))? else { continue };
        match format {
            RowFormat::Text => rows::text(&job, out)?,
            RowFormat::Csv => rows::csv(&job, out)?,
            RowFormat::Json => rows::json(&job, out)?,
        }
        out.flush()?;
    }
    Ok(())
}

pub(crate) async fn explain(
    input: &Input,
    format: PlanFormat,
    stages: Stages,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let (script, cluster) = (Script::of(input)?, connect(input).await?);
    for statement in &script.statements {
        let explained = async {
            Ok::<_, Error>(match stages {
                Stages::NotRun => cluster.environment().explain(statement).await?.map(|plan| (plan, Vec::new())),
                Stages::Shown => match cluster.run(statement).await? {
                    Some(job) => Some((job.explanation, cluster.stages(&job.id).await?)),
                    None => None,
                },
            })
        };
        let Some((plan, stages)) = explained.await.map_err(|cause| script.blame(statement, cause))? else { continue };
        match format {
            PlanFormat::Text => plans::text(&plan, &stages, out)?,
            PlanFormat::Json => plans::json(&plan, &stages, out)?,
        }
        out.flush()?;
    }
    Ok(())
}
