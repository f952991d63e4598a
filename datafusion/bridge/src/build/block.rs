//! Shared blocks, and the runtime filters of their readers.

use std::sync::Arc;

use vaterite_algebra::{NodeId, Project};

use super::Builder;
use super::projection::Placement;
use super::request::Request;
use super::runtime_filter::{BlockFilter, RuntimeFilters};
use super::subplan::Subplan;
use crate::Result;
use crate::profile::Cut;

/// What the builder keeps of a block for its later readers.
pub(super) struct Block {
    /// Whether it is one partition in an order which its readers may rely on.
    is_ordered: bool,
    filter: Option<Arc<BlockFilter>>,
}

impl Builder<'_> {
    /// The node `id`, which reads the block at `root` through `project`.
    pub(super) async fn reference(
        &mut self,
        id: NodeId,
        project: &Project,
        root: NodeId,
        request: Request,
    ) -> Result<Subplan> {
        let rows = match self.is_in_loop() {
            true => self.replayed_block(root).await?,
            false => {
                let filters = request.filters.below(|column| self.copied_column(project, column));
                self.block(root, Some((id, &filters))).await?
            }
        };
        self.projected(rows, project, &request.columns, Placement::InPlace)
    }

    /// One more reader of a block, which is built for the first. A reader that may be filtered comes with its node.
    pub(super) async fn block(&mut self, root: NodeId, reader: Option<(NodeId, &RuntimeFilters)>) -> Result<Subplan> {
        let columns = self.plan.node(root).column_set();
        let operator = match self.spools.reader(root) {
            Some(operator) => operator,
            None => {
                let mut request = Request::of(columns.clone());
                let filter = reader.map(|(id, filters)| self.add_block_filter(id, filters, &mut request));
                let filter = filter.transpose()?.flatten();
                // It runs below whichever reader comes first.
                let outer_table = self.array_table.take();
                let outer_loops = std::mem::take(&mut self.loops);
                let block = self.query(root, request).await?;
                self.loops = outer_loops;
                self.array_table = outer_table;
                let filter = filter.filter(|filter| block.cuts.iter().any(|cut| cut.owner == filter.owner));
                if let Some((profile, filter)) = self.profile.as_mut().zip(filter.as_ref()) {
                    profile.add_block_filter(filter.owner, filter.expr.clone());
                }
                self.blocks.insert(root, Block { is_ordered: block.is_ordered, filter });
                let producer = self.checked(block.operator)?;
                self.spools.first_reader(root, producer)
            }
        };
        let estimate = self.estimates.rows(root).unwrap_or(f64::INFINITY);
        let Block { is_ordered, filter } = &self.blocks[&root];
        let mut rows = Subplan { estimate, is_ordered: *is_ordered, ..Subplan::leaf(operator, columns.as_slice()) };
        if let Some(filter) = filter
            && let Some(owner) = filter.add_reader(reader.map(|(_, filters)| filters), &mut rows)?
        {
            rows.row_filters.push(owner);
            rows.cuts.push(Cut { owner, applied_at: filter.owner, harmless_counts: None });
        }
        Ok(rows)
    }
}
