//! The runtime filter of a shared block, which may leave out a row that every reader would drop.
//!
//! Nothing waits for it: it passes all rows until each reader's own filter is filled in.

use std::sync::Arc;

use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator::Or;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use vaterite_algebra::{ColumnId, NodeId};

use super::{Benefit, DynamicFilter, RuntimeFilters};
use crate::build::Builder;
use crate::build::request::Request;
use crate::build::subplan::{PhysicalValue, Subplan};
use crate::operators::relay::Relay;
use crate::profile::is_filled_in;
use crate::{Operator, Result};

#[derive(Debug)]
pub(in crate::build) struct BlockFilter {
    /// The first reader, which stands for all of them.
    pub(in crate::build) owner: NodeId,
    keys: Vec<ColumnId>,
    pub(in crate::build) expr: DynamicFilter,
    /// The filter of each reader. It is `None` once those are passed on, or if a reader has none.
    readers: Mutex<Option<Vec<PhysicalValue>>>,
}

impl Builder<'_> {
    /// Adds a filter to the `request` for a block, if the first reader has a selective one. The others may well too.
    pub(in crate::build) fn add_block_filter(
        &mut self,
        reader: NodeId,
        filters: &RuntimeFilters,
        request: &mut Request,
    ) -> Result<Option<Arc<BlockFilter>>> {
        let Some(first) = filters.iter().next() else { return Ok(None) };
        // A block has at least two readers.
        let benefit = Benefit { share: 2.0 * first.benefit.share, ..first.benefit };
        if !benefit.is_selective() {
            return Ok(None);
        }
        let keys = first.keys.clone();
        let expr = self.add_runtime_filter(reader, keys.clone(), benefit, request)?;
        Ok(expr.map(|expr| Arc::new(BlockFilter { owner: reader, keys, expr, readers: Mutex::new(Some(Vec::new())) })))
    }
}

impl BlockFilter {
    /// Takes one of the `filters` of the reader `rows`, and gives the node that fills it in.
    pub(in crate::build) fn add_reader(
        self: &Arc<Self>,
        filters: Option<&RuntimeFilters>,
        rows: &mut Subplan,
    ) -> Result<Option<NodeId>> {
        let mut usable = filters.into_iter().flat_map(RuntimeFilters::iter);
        let filter = usable.find(|it| it.benefit.is_selective() && it.keys.iter().all(|key| self.keys.contains(key)));
        let mut readers = self.readers.lock();
        let Some((filter, all)) = filter.zip(readers.as_mut()) else {
            *readers = None;
            return Ok(None);
        };
        let own = filter.over(rows)?;
        all.push(own.clone());
        rows.operator = PassFilter { block: self.clone(), own }.over(rows.operator.clone());
        Ok(Some(filter.owner))
    }

    fn fill_in(&self) -> datafusion::common::Result<()> {
        let are_ready = |all: &mut Vec<PhysicalValue>| all.iter().all(|it| is_filled_in(&**it));
        let Some(all) = self.readers.lock().take_if(are_ready) else { return Ok(()) };
        let current = all.iter().map(|it| Ok(it.snapshot()?.unwrap_or_else(|| it.clone())));
        let current = current.collect::<datafusion::common::Result<Vec<_>>>()?;
        let any = current.into_iter().reduce(|a, b| Arc::new(BinaryExpr::new(a, Or, b)));
        any.map_or(Ok(()), |any| self.expr.update(any))
    }
}

/// Stands above a reader. A join fills in its filter only if it finds an operator below it that reads that.
#[derive(Clone, Debug)]
struct PassFilter {
    block: Arc<BlockFilter>,
    own: PhysicalValue,
}

impl Relay for PassFilter {
    const NAME: &'static str = "BlockFilterExec";

    fn expressions(&self) -> &[PhysicalValue] {
        std::slice::from_ref(&self.own)
    }

    fn execute(
        &self,
        input: &Operator,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> datafusion::common::Result<SendableRecordBatchStream> {
        let mut batches = input.execute(partition, task)?;
        let block = self.block.clone();
        let polled = stream::poll_fn(move |context| match block.fill_in() {
            Ok(()) => batches.poll_next_unpin(context),
            Err(error) => Some(Err(error)).into(),
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), polled)))
    }
}
