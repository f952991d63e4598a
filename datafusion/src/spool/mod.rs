//! Runs a block once, for several readers.
//!
//! | File | Job |
//! |---|---|
//! | `mod` | the logical node, and planning each block once |
//! | `exec` | the operator that reads, and the tasks that produce |
//! | `log` | the batches of one partition that some reader has yet to see |
//! | `store` | keeping a batch, in memory or on disk |
//!
//! The producer keeps just ahead of the *fastest* reader, and never waits for another. What the slower ones have not
//! read is stored, past the memory limit on disk. So no order in which readers are polled can deadlock.

mod exec;
mod log;
mod store;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use vaterite_algebra::NodeId;

use self::exec::{Spool, SpoolExec};
use self::store::Allowance;

/// A leaf to DataFusion, whose rules would otherwise fit a copy of the block to each reader.
#[derive(Clone, Debug)]
pub(crate) struct SpoolNode {
    id: NodeId,
    block: Arc<LogicalPlan>,
}

impl SpoolNode {
    pub(crate) fn of(node: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(extension) = node { extension.node.as_any().downcast_ref() } else { None }
    }

    pub(crate) fn block(&self) -> &LogicalPlan {
        &self.block
    }

    pub(crate) fn over(id: NodeId, block: Arc<LogicalPlan>) -> Arc<LogicalPlan> {
        Arc::new(LogicalPlan::Extension(Extension { node: Arc::new(Self { id, block }) }))
    }
}

impl PartialEq for SpoolNode {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for SpoolNode {}

impl PartialOrd for SpoolNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.id.partial_cmp(&other.id)
    }
}

impl Hash for SpoolNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl UserDefinedLogicalNodeCore for SpoolNode {
    fn name(&self) -> &str {
        "VateriteSpool"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.block.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Spool of node {}: {}", self.id, self.block.display())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}

/// The spools of one statement, each built when its first reader is planned.
#[derive(Default)]
pub(crate) struct Spools {
    spools: Mutex<HashMap<NodeId, Arc<OnceCell<Arc<Spool>>>>>,
    allowance: Arc<Allowance>,
}

impl Spools {
    /// Another reader, if the block is built.
    pub(crate) fn reader(&self, node: &SpoolNode) -> Option<Arc<dyn ExecutionPlan>> {
        Some(Arc::new(SpoolExec::new(self.spools.lock().get(&node.id)?.get()?.clone())))
    }

    pub(crate) fn first_reader(&self, node: &SpoolNode, producer: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let spool = Arc::new(Spool::new(node.id, producer, self.allowance.clone()));
        self.spools.lock().insert(node.id, Arc::new(spool.clone().into()));
        Arc::new(SpoolExec::new(spool))
    }
}

#[async_trait]
impl ExtensionPlanner for Spools {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        _: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(SpoolNode { id, block }) = node.as_any().downcast_ref() else { return Ok(None) };
        let spool = self.spools.lock().entry(*id).or_default().clone();
        let plan_block = || async {
            let producer = planner.create_physical_plan(block, session).await;
            producer.map(|producer| Arc::new(Spool::new(*id, producer, self.allowance.clone())))
        };
        Ok(Some(Arc::new(SpoolExec::new(spool.get_or_try_init(plan_block).await?.clone()))))
    }
}
