//! `run` and `explain`.

use std::io::{self, Write};

use serde_json::{Value, json};
use vaterite::arguments::RowFormat;
use vaterite::failure::{Failure, note};
use vaterite::interrupt::Interrupt;
use vaterite::render::json::{self, Fields};
use vaterite::render::rows::ResultSet;
use vaterite::render::text;
use vaterite::script::Script;
use vaterite::setup;
use vaterite_ballista::{Cluster, Error, JobStage, Operator};
use vaterite_datafusion::{Explanation, Statement};

use crate::arguments::{ClusterInput, PlanFormat};

/// Whether `explain` runs a query, to show the scheduler's record of it.
#[derive(Clone, Copy)]
pub(crate) enum Stages {
    NotRun,
    Shown,
}

pub(crate) async fn run(
    input: &ClusterInput,
    format: RowFormat,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let script = Script::of(&input.shared)?;
    let cluster = connect(input, interrupt).await?;
    for statement in &script.statements {
        let Some(job) = cluster.run(statement).await.map_err(blame(&script, statement))? else { continue };
        let result = ResultSet {
            schema: &job.schema,
            batches: &job.batches,
            planning: job.planning,
            execution: job.execution,
            fallback: None,
            extra: Fields::from_iter([("job".to_owned(), job.id.to_string().into())]),
        };
        result.print(format, out)?;
        out.flush()?;
    }
    Ok(())
}

pub(crate) async fn explain(
    input: &ClusterInput,
    format: PlanFormat,
    stages: Stages,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let script = Script::of(&input.shared)?;
    let cluster = connect(input, interrupt).await?;
    for statement in &script.statements {
        let explained = explain_statement(&cluster, statement, stages).await.map_err(blame(&script, statement))?;
        let Some((mut explanation, stages)) = explained else { continue };
        // Ballista decides the exchanges again, so the planner's own stages would mislead.
        explanation.stages.clear();
        print_plan(&explanation, &stages, format, out)?;
        out.flush()?;
        if explanation.fallback.is_some() {
            note(format_args!(
                "{}: this is DataFusion's own plan, which is not sent to a cluster",
                script.location(statement)
            ));
        }
    }
    Ok(())
}

async fn connect(input: &ClusterInput, interrupt: &Interrupt) -> Result<Cluster, Failure> {
    let shared = &input.shared;
    let options = setup::options(shared, None, interrupt)?;
    let cluster = Cluster::connect(input.scheduler.clone(), options).await.map_err(Failure::other)?;
    setup::load_tables(cluster.environment(), &shared.tables, shared.stats.as_deref()).await?;
    Ok(cluster)
}

fn blame(script: &Script, statement: &Statement) -> impl Fn(Error) -> Failure {
    move |cause| match cause {
        Error::Planning(cause) => script.blame(statement)(cause),
        other => script.failure_at(statement.place(), other),
    }
}

async fn explain_statement(
    cluster: &Cluster,
    statement: &Statement,
    stages: Stages,
) -> Result<Option<(Explanation, Vec<JobStage>)>, Error> {
    match stages {
        Stages::NotRun => Ok(cluster.environment().explain(statement).await?.map(|plan| (plan, Vec::new()))),
        Stages::Shown => {
            let Some(job) = cluster.run(statement).await? else { return Ok(None) };
            Ok(Some((job.explanation, cluster.stages(&job.id).await?)))
        }
    }
}

fn print_plan(
    explanation: &Explanation,
    stages: &[JobStage],
    format: PlanFormat,
    out: &mut impl Write,
) -> io::Result<()> {
    match format {
        PlanFormat::Text => {
            text::explanation(explanation, out)?;
            stages.iter().try_for_each(|stage| writeln!(out, "{stage}\n"))
        }
        PlanFormat::Json => {
            let mut extra = Fields::new();
            if !stages.is_empty() {
                extra.insert("ballista_stages".to_owned(), stages.iter().map(stage_json).collect());
            }
            json::explanation(explanation, &extra, out)
        }
    }
}

fn stage_json(stage: &JobStage) -> Value {
    let operator = |it: &Operator| json!({"depth": it.depth, "op": it.name, "detail": it.detail, "rows": it.rows});
    let operators: Value = stage.operators.iter().map(operator).collect();
    json!({"stage": stage.number, "partitions": stage.partitions, "operators": operators})
}
