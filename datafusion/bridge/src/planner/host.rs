//! What a user's session brings to planning.

use std::sync::Arc;

use datafusion::execution::context::QueryPlanner;
use datafusion::optimizer::Optimizer;

use crate::build::Nullability;
use crate::statistics::Loaded;

/// The default is that of the SQL environment, whose session is a stock one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Host {
    /// The query planner that the session had before us.
    pub(crate) planner: Option<Arc<dyn QueryPlanner + Send + Sync>>,
    /// DataFusion's logical rules, if they were taken out of the session.
    pub(crate) stock_rules: Option<Optimizer>,
    pub(crate) statistics: Option<Arc<Loaded>>,
    pub(crate) nullability: Nullability,
}
