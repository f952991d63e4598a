//! Finds out whether a subquery that has failed was needed, by planning and running a query for its outer rows.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::collect;
use futures::FutureExt;
use futures::future::BoxFuture;
use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use vaterite_algebra::{NodeId, Plan};

use super::{Goal, StatementPlanner};
use crate::export::Folder;
use crate::operators::held_error::Prober;
use crate::{Estimates, Exporter, Result};

pub(super) struct PlanProber {
    planner: StatementPlanner,
    plan: Arc<Plan>,
    /// The outer rows of one subquery hold the earlier ones, so each question comes up many times.
    answers: Mutex<HashMap<NodeId, Arc<OnceCell<bool>>>>,
}

impl PlanProber {
    pub(super) fn new(planner: StatementPlanner, plan: Arc<Plan>) -> Self {
        Self { planner, plan, answers: Mutex::default() }
    }

    async fn run(self: &Arc<Self>, rows: NodeId, task: Arc<TaskContext>) -> Result<bool> {
        let plan = &*self.plan;
        // It has a time budget of its own.
        let planner = StatementPlanner { start: Instant::now(), ..self.planner.clone() };
        let first = plan.build_on(rows).limit(0, Some(1))?.project(&[("found", plan.literal(true))])?;
        let (root, estimates) = {
            let query = planner.query(plan);
            let root = planner.planner().optimize_with(&query, first.node(), &Folder(&planner.state))?.root;
            (root, Estimates::of(&query, &[root])?)
        };
        let schema = Exporter::new(plan, &planner.state).schema(plan.node(root).columns())?;
        let prober = || self.clone() as Arc<dyn Prober>;
        let operator =
            planner.builder(plan, &estimates, Goal::Run).with_prober(&prober).standalone(root, &schema).await?;
        Ok(collect(operator, task).await?.iter().any(|batch| batch.num_rows() > 0))
    }
}

impl Prober for PlanProber {
    fn has_rows(self: Arc<Self>, root: NodeId, task: Arc<TaskContext>) -> BoxFuture<'static, EngineResult<bool>> {
        let answer = self.answers.lock().entry(root).or_default().clone();
        async move { Ok(*answer.get_or_try_init(|| self.run(root, task)).await?) }.boxed()
    }
}

impl fmt::Debug for PlanProber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PlanProber")
    }
}
