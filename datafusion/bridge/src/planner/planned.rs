//! A planned statement, and running it to measure it.

use std::sync::Arc;
use std::time::Instant;

use datafusion::common::{Result as EngineResult, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use futures::future::try_join_all;
use vaterite_algebra::NodeId;

use crate::{ActualRows, Explanation, Operator, Profile};

/// What planning is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Operators.
    Run,
    /// An explanation of the query within the statement.
    Explain,
    /// Both, with operators that measure themselves.
    Analyze,
}

/// What a [`Goal`] asks for.
#[derive(Debug, Default)]
pub struct Planned {
    /// One for each output.
    pub operators: Vec<Operator>,
    /// It is there unless the goal is [`Goal::Run`].
    pub explanation: Option<Explanation>,
    /// Why the statement was left to stock planning, if it was.
    pub fallback: Option<String>,
    /// It is there if the goal is [`Goal::Analyze`].
    pub profile: Option<Profile>,
}

impl Planned {
    /// The explanation that was asked for.
    pub fn into_explanation(self) -> EngineResult<Explanation> {
        self.explanation.ok_or_else(|| internal_datafusion_err!("the statement was planned only to run"))
    }

    /// Runs all operators to their end, and explains what each node did.
    ///
    /// `own_count` gives the rows of the nodes whose operators count for themselves, as those of streams do.
    pub async fn analyze(
        mut self,
        task: Arc<TaskContext>,
        own_count: impl Fn(NodeId) -> Option<ActualRows>,
    ) -> EngineResult<Explanation> {
        let start = Instant::now();
        let drain = async |operator| execute_stream(operator, task.clone())?.try_for_each(async |_| Ok(())).await;
        try_join_all(self.operators.iter().cloned().map(drain)).await?;
        let execution = start.elapsed();

        let profile = self.profile.take().unwrap_or_default();
        let mut explanation = self.into_explanation()?;
        explanation.execution = Some(execution);
        explanation.plan.set_measured(&profile, own_count);
        Ok(explanation)
    }
}
