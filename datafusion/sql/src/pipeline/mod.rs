//! From bound queries to plans that run: batch jobs by the bridge, and streams by the stream builder.

mod standard;
mod streams;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use hashbrown::HashMap;
use vaterite_algebra::{NodeId, Plan};
use vaterite_bridge::{ActualRows, CatalogTable, Extent, Goal, Operator, Output, Planned, StatementPlanner, Tables};
use vaterite_planner::Convention;
use vaterite_stream::StreamExec;

pub use self::standard::StandardPlan;
pub(crate) use self::streams::Supervision;
use crate::run::blame_files;
use crate::{Error, Explanation, Mode, Options, Result, Run, Statement};

/// Plans one statement.
#[derive(Clone)]
pub(crate) struct Pipeline {
    planner: Arc<StatementPlanner>,
    mode: Mode,
    state_ttl: Option<Duration>,
    idle_time: Option<Duration>,
    supervision: Supervision,
}

/// The operator of each node of a plan for streams. These count their own rows.
type StreamOperators = HashMap<NodeId, Arc<StreamExec>>;

impl Pipeline {
    /// `statement` brings its own cancellation, if it has one.
    pub(crate) fn new(
        state: SessionState,
        options: &Options,
        supervision: Supervision,
        statement: Option<&Statement>,
    ) -> Self {
        let mut planning = vaterite_bridge::Options::from(options);
        if let Some(cancellation) = statement.and_then(|statement| statement.cancellation.clone()) {
            planning.planner = planning.planner.with_cancellation(cancellation);
        }
        let planner = Arc::new(StatementPlanner::new(state, planning, Instant::now()));
        Self { planner, mode: options.mode, state_ttl: options.state_ttl, idle_time: options.idle_time, supervision }
    }

    pub(crate) fn in_mode(&self, mode: Mode) -> Self {
        Self { mode, ..self.clone() }
    }

    pub(crate) fn state(&self) -> &SessionState {
        self.planner.state()
    }

    pub(crate) fn is_stock(&self) -> bool {
        self.planner.is_stock()
    }

    pub(crate) fn analyze(&self, bound: LogicalPlan) -> Result<LogicalPlan> {
        self.planner.analyze(bound)
    }

    /// Whether a job with this statement in it is planned for streams.
    pub(crate) async fn is_stream(&self, statement: &LogicalPlan) -> Result<bool> {
        Ok(!self.is_stock() && self.convention(&self.planner.tables(&[statement]).await?) == Convention::STREAM)
    }

    fn convention(&self, tables: &Tables) -> Convention {
        let is_stream = self.mode == Mode::Stream
            || self.planner.options().planner.convention() == Convention::STREAM
            || tables.iter().any(|table| table.is_stream());
        if is_stream { Convention::STREAM } else { Convention::BATCH }
    }

    /// The outputs after DataFusion's analyzer, and the tables that they read.
    async fn analyzed(&self, bound: Vec<Output>) -> Result<(Vec<Output>, Tables)> {
        let analyze = |output: Output| Ok(Output { statement: self.analyze(output.statement)?, ..output });
        let outputs = bound.into_iter().map(analyze).collect::<Result<Vec<_>>>()?;
        let tables = self.planner.tables(&outputs.iter().map(|output| &output.statement).collect::<Vec<_>>()).await?;
        Ok((outputs, tables))
    }

    async fn plan(&self, bound: Vec<Output>, goal: Goal) -> Result<(Planned, StreamOperators)> {
        if self.is_stock() && self.mode == Mode::Stream {
            return Err(Error::unsupported("stream mode with the stock optimizer, which knows no changes"));
        }
        let stack = Extent::of(bound.iter().map(|output| &output.statement))?.stack_size();
        let planning = async {
            if self.is_stock() {
                return Ok((self.planner.plan_as_stock(bound, goal).await?, HashMap::new()));
            }
            let (outputs, tables) = self.analyzed(bound).await?;
            if self.convention(&tables) == Convention::STREAM && outputs.iter().all(Output::has_query) {
                return self.plan_streams(outputs, &tables, goal).await;
            }
            Ok((self.planner.plan(outputs, goal).await?, HashMap::new()))
        };
        stack.around(planning).await
    }

    pub(crate) async fn explain(&self, bound: Vec<Output>) -> Result<Explanation> {
        let (planned, _) = self.plan(bound, Goal::Explain).await?;
        Ok(planned.into_explanation()?)
    }

    /// Explains queries, and runs them to measure each node.
    pub(crate) async fn explain_analyze(&self, bound: Vec<Output>) -> Result<Explanation> {
        let paths = paths_read_by(&bound)?;
        let (planned, streams) = self.plan(bound, Goal::Analyze).await?;
        let own_count = |node| {
            let operator = streams.get(&node)?;
            let count = if operator.has_ended() { ActualRows::Complete } else { ActualRows::AtLeast };
            Some(count(operator.row_count()))
        };
        planned.analyze(self.state().task_ctx(), own_count).await.map_err(|error| blame_files(error, &paths))
    }

    /// Plans a query.
    pub(crate) async fn prepare(&self, bound: LogicalPlan) -> Result<Run> {
        Ok(self.prepare_all(vec![Output::of(bound)]).await?.remove(0))
    }

    /// Plans the outputs together. They may share work, and must then run at the same time or wait in a spool.
    pub(crate) async fn prepare_all(&self, bound: Vec<Output>) -> Result<Vec<Run>> {
        let paths = paths_read_by(&bound)?;
        let (Planned { operators, fallback, .. }, _) = self.plan(bound, Goal::Run).await?;
        Ok(operators.into_iter().map(|plan| self.runnable(plan, fallback.clone(), paths.clone())).collect())
    }

    /// Makes the plan below `root` executable as it stands.
    pub(crate) async fn prepare_plan(&self, plan: &Plan, root: NodeId) -> Result<Run> {
        Ok(self.runnable(self.planner.build(plan, root).await?, None, Vec::new()))
    }

    /// Adds a query to `plan` as it was written.
    pub(crate) async fn import(&self, plan: &Plan, bound: LogicalPlan) -> Result<NodeId> {
        let (outputs, tables) = self.analyzed(vec![Output::of(bound)]).await?;
        self.planner.import(plan, &outputs[0].statement, &tables)
    }

    /// Adds the outputs to `plan`, and gives the root of their physical plan.
    pub(crate) async fn optimize(&self, plan: &Plan, bound: Vec<Output>) -> Result<NodeId> {
        let (outputs, tables) = self.analyzed(bound).await?;
        Ok(self.planner.optimize(plan, &outputs, &tables, self.convention(&tables))?.root())
    }

    fn runnable(&self, plan: Operator, fallback: Option<String>, paths: Vec<PathBuf>) -> Run {
        Run { fallback, paths, ..Run::new(plan, self.state().task_ctx(), self.planner.start().elapsed()) }
    }
}

/// The files and folders that the outputs read.
fn paths_read_by(bound: &[Output]) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<PathBuf> = Vec::new();
    for output in bound {
        for table in CatalogTable::read_by(&output.statement)? {
            paths.extend(table.path().filter(|path| !paths.iter().any(|known| known == path)).map(Into::into));
        }
    }
    Ok(paths)
}
