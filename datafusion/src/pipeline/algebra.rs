//! Planning that ends in the algebra.

use vaterite_algebra::{NodeId, Plan};

use super::ours::import_all;
use super::{Output, Pipeline};
use crate::Result;
use crate::export::Folder;

impl Pipeline<'_> {
    /// Adds the outputs to `plan`, and gives the root of their physical plan.
    pub(crate) async fn optimize(&self, plan: &Plan, bound: Vec<Output>) -> Result<NodeId> {
        let (simplified, is_stream) = self.simplified(bound).await?;
        let mut statements: Vec<_> = simplified.iter().map(|output| output.plan.clone()).collect();
        let root = import_all(plan, &mut statements, &simplified)?;
        let planner = if is_stream { self.planner().for_streams() } else { self.planner() };
        Ok(planner.optimize_with(&self.query(plan), root, &Folder(&self.state))?.root)
    }
}
