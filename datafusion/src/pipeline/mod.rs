//! The steps from bound queries to plans that run.

mod algebra;
mod ours;
mod standard;
mod stock;
mod streams;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{Analyze, DmlStatement, Explain, LogicalPlan, WriteOp};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use futures::future::try_join_all;
use hashbrown::HashMap;
use vaterite_algebra::NodeId;
use vaterite_planner::Cancellation;
use vaterite_stream::StreamExec;

pub use self::standard::StandardPlan;
use crate::catalog::CatalogTable;
use crate::export::{Counting, Tallies};
use crate::limits::Extent;
use crate::simplify::simplify;
use crate::streams::Supervision;
use crate::{ActualRows, Error, Explanation, Mode, Optimizer, Options, Result, Run, Statement, literals};

/// Plans one statement.
#[derive(Clone)]
pub(crate) struct Pipeline<'a> {
    pub(crate) state: SessionState,
    options: &'a Options,
    mode: Mode,
    supervision: Supervision,
    start: Instant,
    cancellation: Cancellation,
}

/// One result of a statement. A job has one for each sink.
pub(crate) struct Output {
    /// A query, or a statement around one.
    pub(crate) plan: LogicalPlan,
    /// Where the rows go, if it is part of a job.
    pub(crate) sink: Option<String>,
    /// If the sink can take updates, the positions of the columns by which it finds a row.
    pub(crate) key: Option<Vec<usize>>,
}

/// What planning is for.
#[derive(Clone, Copy)]
pub(crate) enum Goal<'a> {
    Explain,
    Run,
    /// Both, with the rows of each node counted.
    Count(&'a Arc<Tallies>),
}

/// What a [`Goal`] asks for.
#[derive(Default)]
pub(crate) struct Planned {
    explanation: Option<Explanation>,
    /// One for each output.
    pub(crate) physical: Vec<Arc<dyn ExecutionPlan>>,
    fallback: Option<String>,
    /// For each node without a counter, the one below it that has as many rows.
    stand_ins: HashMap<u32, u32>,
    /// These count their own rows.
    stream_operators: HashMap<NodeId, Arc<StreamExec>>,
}

impl Goal<'_> {
    fn counting(self) -> Counting {
        if matches!(self, Self::Count(_)) { Counting::On } else { Counting::Off }
    }
}

/// The outcome of Vaterite's part in planning.
pub(crate) enum Attempt<T> {
    Planned(T),
    /// Why DataFusion has to plan the statement.
    Declined(String),
}

impl Output {
    pub(crate) fn query(plan: LogicalPlan) -> Self {
        Self { plan, sink: None, key: None }
    }
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(state: SessionState, options: &'a Options, supervision: Supervision, start: Instant) -> Self {
        let cancellation = options.planner.cancellation().clone();
        Self { state, options, mode: options.mode, supervision, start, cancellation }
    }

    pub(crate) fn of(self, statement: &Statement) -> Self {
        Self { cancellation: statement.cancellation.clone().unwrap_or(self.cancellation), ..self }
    }

    pub(crate) fn in_mode(&self, mode: Mode) -> Self {
        Self { mode, ..self.clone() }
    }

    pub(crate) fn is_stock(&self) -> bool {
        self.options.optimizer == Optimizer::Stock
    }

    /// DataFusion's analyzer, without its final check, which refuses some valid correlated subqueries.
    pub(crate) fn analyze(&self, bound: LogicalPlan) -> Result<LogicalPlan> {
        let (analyzer, config) = (self.state.analyzer(), self.state.config().options());
        let mut plan = literals::narrow_beside_floats(bound)?;
        if !analyzer.function_rewrites.is_empty() {
            plan = ApplyFunctionRewrites::new(analyzer.function_rewrites.clone()).analyze(plan, config)?;
        }
        for rule in &analyzer.rules {
            self.cancellation.check()?;
            plan = rule.analyze(plan, config)?;
        }
        Ok(literals::exact_beside_decimals(plan)?)
    }

    /// Makes sure that the tables of `query` have their statistics.
    pub(crate) async fn measure(&self, query: &LogicalPlan) -> Result<()> {
        for table in CatalogTable::read_by(query)? {
            table.measure(&self.state).await?;
        }
        Ok(())
    }

    /// The outputs as we import them, and whether one is a stream. None of DataFusion's relational rules sees them.
    async fn simplified(&self, bound: Vec<Output>) -> Result<(Vec<Output>, bool)> {
        let (mut simplified, mut is_stream) = (Vec::with_capacity(bound.len()), false);
        for output in bound {
            is_stream |= self.is_stream(&output.plan).await?;
            simplified.push(Output { plan: simplify(self.analyze(output.plan)?, &self.state)?, ..output });
        }
        Ok((simplified, is_stream))
    }

    async fn plan(&self, bound: Vec<Output>, goal: Goal<'_>) -> Result<Planned> {
        Extent::of(bound.iter().map(|output| &output.plan))?.room().around(self.plan_here(bound, goal)).await
    }

    async fn plan_here(&self, bound: Vec<Output>, goal: Goal<'_>) -> Result<Planned> {
        match bound.first().map(|output| &output.plan) {
            _ if self.is_stock() && self.mode == Mode::Stream => {
                return Err(Error::unsupported("stream mode with the stock optimizer, which knows no changes"));
            }
            _ if self.is_stock() => return self.stock(bound, None, goal).await,
            Some(LogicalPlan::DescribeTable(_)) => return self.stock(bound, None, goal).await,
            Some(LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) => {
                let reason = "the EXPLAIN statement shows DataFusion's own plan".to_owned();
                return self.stock(bound, Some(reason), goal).await;
            }
            _ => {}
        }
        let (simplified, is_stream) = self.simplified(bound).await?;
        if is_stream {
            return self.plan_streams(&simplified, goal).await;
        }
        match self.attempt(&simplified, goal).await? {
            Attempt::Planned(planned) => Ok(planned),
            Attempt::Declined(reason) => self.fall_back(simplified, reason, goal).await,
        }
    }

    pub(crate) async fn explain(&self, bound: Vec<Output>) -> Result<Explanation> {
        Ok(self.plan(bound, Goal::Explain).await?.explanation.expect("that is the goal"))
    }

    /// Explains queries, and runs them to count the rows of each node.
    pub(crate) async fn explain_analyze(&self, bound: Vec<Output>) -> Result<Explanation> {
        let (paths, tallies) = (paths_read_by(&bound)?, Arc::new(Tallies::default()));
        let Planned { explanation, physical, stand_ins, stream_operators, .. } =
            self.plan(bound, Goal::Count(&tallies)).await?;
        let (mut explanation, start) = (explanation.expect("that is part of the goal"), Instant::now());
        let drain =
            async |plan| self.runnable(plan, None, paths.clone()).stream()?.try_for_each(async |_| Ok(())).await;
        try_join_all(physical.into_iter().map(drain)).await?;
        explanation.execution = Some(start.elapsed());
        explanation.plan.set_actual(|id| match stream_operators.get(&NodeId::new(id)) {
            Some(operator) if operator.has_ended() => ActualRows::Complete(operator.row_count()),
            Some(operator) => ActualRows::AtLeast(operator.row_count()),
            None => tallies.actual(stand_ins.get(&id).copied().unwrap_or(id)),
        });
        Ok(explanation)
    }

    /// Plans a query.
    pub(crate) async fn prepare(&self, bound: LogicalPlan) -> Result<Run> {
        Ok(self.prepare_all(vec![Output::query(bound)]).await?.remove(0))
    }

    /// Plans the outputs together. They may share work, and must then run at the same time or wait in a spool.
    pub(crate) async fn prepare_all(&self, bound: Vec<Output>) -> Result<Vec<Run>> {
        let paths = paths_read_by(&bound)?;
        let Planned { physical, fallback, .. } = self.plan(bound, Goal::Run).await?;
        Ok(physical.into_iter().map(|plan| self.runnable(plan, fallback.clone(), paths.clone())).collect())
    }

    fn runnable(&self, plan: Arc<dyn ExecutionPlan>, fallback: Option<String>, paths: Vec<PathBuf>) -> Run {
        Run {
            plan,
            task: self.state.task_ctx(),
            planning: self.start.elapsed(),
            spent: Duration::ZERO,
            fallback,
            paths,
        }
    }
}

/// The query that a statement writes or explains, or else the statement itself.
pub(crate) fn query_within(statement: &mut LogicalPlan) -> &mut LogicalPlan {
    match statement {
        LogicalPlan::Copy(CopyTo { input, .. })
        | LogicalPlan::Dml(DmlStatement { op: WriteOp::Insert(_), input, .. })
        | LogicalPlan::Explain(Explain { plan: input, .. })
        | LogicalPlan::Analyze(Analyze { input, .. }) => query_within(Arc::make_mut(input)),
        query => query,
    }
}

/// The files and folders that the outputs read.
fn paths_read_by(bound: &[Output]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for output in bound {
        let tables = CatalogTable::read_by(&output.plan)?;
        let new: Vec<PathBuf> = tables.iter().filter_map(|table| table.path()).map(Into::into).collect();
        paths.extend(new.into_iter().filter(|path| !paths.contains(path)).collect::<Vec<_>>());
    }
    Ok(paths)
}
