//! Runs a block once, for several readers.
//!
//! | File | Job |
//! |---|---|
//! | `mod` | the spools of a statement |
//! | `exec` | the operator that reads, and the tasks that produce |
//! | `blocks` | the operator that shows the blocks in a plan |
//! | `log` | the batches of one partition that some reader has yet to see |
//! | `store` | keeping a batch, in memory or on disk |
//!
//! The producer keeps just ahead of the *fastest* reader, and never waits for another. What the slower ones have not
//! read is stored, past the memory limit on disk. So no order in which readers are polled can deadlock.

mod blocks;
mod exec;
mod log;
mod store;

use std::sync::Arc;

use hashbrown::HashMap;
use vaterite_algebra::NodeId;

use self::blocks::SharedBlocksExec;
use self::exec::{Spool, SpoolExec};
use self::store::Allowance;
use super::Operator;

/// The spools of one statement, by the root of their block.
#[derive(Default)]
pub(crate) struct Spools {
    spools: HashMap<NodeId, Arc<Spool>>,
    /// The blocks that no plan shows yet.
    unlisted: Vec<(NodeId, Operator)>,
    allowance: Arc<Allowance>,
}

/// Two readers of a spool that is no block of a plan.
pub(crate) fn two_readers(producer: Operator) -> [Operator; 2] {
    let spool = Arc::new(Spool::new(NodeId::new(0), producer, Arc::default()));
    std::array::from_fn(|_| Arc::new(SpoolExec::new(spool.clone())) as Operator)
}

impl Spools {
    /// Another reader, if the block is built.
    pub(crate) fn reader(&self, block: NodeId) -> Option<Operator> {
        Some(Arc::new(SpoolExec::new(self.spools.get(&block)?.clone())))
    }

    pub(crate) fn first_reader(&mut self, block: NodeId, producer: Operator) -> Operator {
        let spool = Arc::new(Spool::new(block, producer.clone(), self.allowance.clone()));
        self.spools.insert(block, spool.clone());
        self.unlisted.push((block, producer));
        Arc::new(SpoolExec::new(spool))
    }

    /// `root`, with the blocks that were built since the last call listed beside it.
    pub(crate) fn list_beside(&mut self, root: Operator) -> Operator {
        if self.unlisted.is_empty() {
            return root;
        }
        Arc::new(SharedBlocksExec { input: root, blocks: std::mem::take(&mut self.unlisted) })
    }
}
