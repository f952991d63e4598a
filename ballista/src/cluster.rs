//! The client: tables and planning here, execution there.

use std::sync::Arc;
use std::time::Instant;

use ballista::prelude::SessionConfigExt;
use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::serde::protobuf::GetJobMetricsParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::{
    logical_plan_from_bytes_with_extension_codec, logical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::protobuf::LogicalPlanNode;
use vaterite_datafusion::{Options, StandardPlan, Statement, TableEnvironment};
use vaterite_planner::Share;
use vaterite_planner::cost::CostModel;

use crate::chunks::{ChunkCodec, in_chunks};
use crate::probe::{Readiness, probe};
use crate::views::without_views;
use crate::{Error, FinishedJob, JobId, JobStage, Result, SchedulerUrl, session};

/// A catalog of tables, and the cluster that runs the queries over them. Its methods need a Tokio runtime.
#[derive(Debug)]
pub struct Cluster {
    scheduler: SchedulerUrl,
    environment: TableEnvironment,
}

impl Cluster {
    /// Checks that a scheduler answers, within five seconds.
    ///
    /// The planner of `options` is set to the `distributed` cost model, and to share nothing, as Ballista shares no
    /// stages. The target partitions of its session should be the cores of the cluster.
    pub async fn connect(scheduler: SchedulerUrl, mut options: Options) -> Result<Self> {
        probe(&scheduler).await?;
        options.planner = options.planner.with_cost_model(CostModel::distributed()).with_share(Share::Never);
        Ok(Self { scheduler, environment: TableEnvironment::new(options) })
    }

    /// For tables, keys and statistics, and to explain queries. What its own methods run, they run in this process.
    pub fn environment(&self) -> &TableEnvironment {
        &self.environment
    }

    /// Plans a query, runs it on the cluster, and fetches its rows.
    ///
    /// `COPY` and statement sets are errors. Any other statement takes effect in this process, and returns nothing.
    pub async fn run(&self, statement: &Statement) -> Result<Option<FinishedJob>> {
        let start = Instant::now();
        let Some(StandardPlan { logical, explanation, session, .. }) =
            self.environment.plan_standard(statement).await?
        else {
            return Ok(None);
        };
        let (plan, state) = as_received(logical, session).map_err(|cause| Error::Encoding(message(&cause)))?;
        let planning = start.elapsed();
        if probe(&self.scheduler).await? == Readiness::NoExecutors {
            return Err(Error::NoExecutors(self.scheduler.clone()));
        }
        let endpoint = self.scheduler.endpoint();
        let settings = state.config().ballista_config();
        let job = Arc::new(DistributedQueryExec::<LogicalPlanNode>::with_extension(
            endpoint,
            settings,
            plan,
            Arc::new(ChunkCodec),
            state.session_id().to_owned(),
        ));
        let batches = collect(job.clone(), state.task_ctx()).await.map_err(|cause| self.failure(message(&cause)))?;
        let id = job.job_id().ok_or_else(|| self.failure("the scheduler did not name the job"))?;
        let schema = batches.first().map_or_else(|| job.schema(), |batch| batch.schema());
        let execution = start.elapsed() - planning;
        Ok(Some(FinishedJob { id: JobId(id.to_string()), schema, batches, explanation, planning, execution }))
    }

    /// Runs each statement of `script`, up to the first error, and returns the job of each query.
    pub async fn run_script(&self, script: &str) -> Result<Vec<FinishedJob>> {
        let mut jobs = Vec::new();
        for statement in Statement::split(script) {
            jobs.extend(self.run(&statement).await?);
        }
        Ok(jobs)
    }

    /// The stages of a job as they ran, from the scheduler's record, which it keeps for an hour.
    pub async fn stages(&self, job: &JobId) -> Result<Vec<JobStage>> {
        probe(&self.scheduler).await?;
        let endpoint = create_grpc_client_endpoint(self.scheduler.endpoint(), Some(&GrpcClientConfig::default()));
        let endpoint = endpoint.map_err(|cause| self.failure(cause))?;
        let mut client = SchedulerGrpcClient::new(endpoint.connect().await.map_err(|cause| self.failure(cause))?);
        let record = client.get_job_metrics(GetJobMetricsParams { job_id: job.to_string() }).await;
        let record = record.map_err(|status| self.failure(status.message()))?.into_inner();
        Ok(record.stages.into_iter().map(JobStage::recorded).collect())
    }

    fn failure(&self, cause: impl ToString) -> Error {
        Error::Job { scheduler: self.scheduler.clone(), cause: cause.to_string() }
    }
}

/// The plan as the scheduler will decode it, so that what it lacks is an error before anything is sent.
fn as_received(plan: LogicalPlan, session: SessionConfig) -> Result<(LogicalPlan, SessionState), DataFusionError> {
    crate::limits::check(&plan)?;
    let state = session::state(session::job_settings(session))?;
    let encoded = logical_plan_to_bytes_with_extension_codec(&in_chunks(without_views(plan)?)?, &ChunkCodec)?;
    Ok((logical_plan_from_bytes_with_extension_codec(&encoded, &state.task_ctx(), &ChunkCodec)?, state))
}

fn message(error: &DataFusionError) -> String {
    error.find_root().message().trim_end().to_owned()
}
