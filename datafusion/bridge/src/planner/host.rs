//! What a user's session brings to planning.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::optimizer::Optimizer;

use crate::build::Nullability;
use crate::{Result, Tables};

/// The default is that of the SQL environment, whose session is a stock one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Host {
    /// The query planner that the session had before us.
    pub(crate) planner: Option<Arc<dyn QueryPlanner + Send + Sync>>,
    /// DataFusion's logical rules, if they were taken out of the session.
    pub(crate) stock_rules: Option<Optimizer>,
    pub(crate) statistics: Option<Arc<dyn StatisticsSource>>,
    pub(crate) nullability: Nullability,
}

/// Statistics that were collected beforehand.
#[async_trait]
pub trait StatisticsSource: Debug + Send + Sync {
    /// Gives each of `tables` what is known of it. The others are measured afterwards.
    async fn describe(&self, tables: &Tables, state: &SessionState) -> Result<()>;
}
