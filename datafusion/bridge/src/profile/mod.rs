//! What each node of a plan did when it ran: its rows, time, memory and spills.
//!
//! | File | Job |
//! |---|---|
//! | `mod` | the measurements of a plan, by node |
//! | `rows` | row counters |
//! | `usage` | time, memory and spills |
//! | `metered` | the wrapper that measures an operator |

mod metered;
mod rows;
mod usage;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use hashbrown::HashMap;
use vaterite_algebra::NodeId;

use self::metered::MeteredExec;
pub(crate) use self::metered::note_limit;
pub use self::rows::ActualRows;
use self::rows::RowCounter;
use self::usage::Meter;
pub use self::usage::Usage;
use crate::Operator;

/// Which plan `explain_analyze` counts rows in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Counting {
    /// The plan that would run. A node whose rows a filter or a limit from above has cut is [`ActualRows::Filtered`].
    ///
    /// With a provider of feedback in the chain it is [`Exact`](Self::Exact), so that there is more to learn.
    #[default]
    AsRun,
    /// The same plan without such cuts, so that each count compares with its estimate. It may take longer.
    Exact,
}

/// A filter or a limit that was pushed below its node, and so may take rows from the nodes in between.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    /// The node that it comes from, whose own rows it does not change.
    pub(crate) owner: NodeId,
    /// The node that applies it.
    pub(crate) applied_at: NodeId,
    /// The counts of that node which show that no row was taken.
    pub(crate) harmless_counts: Option<RangeInclusive<u64>>,
}

/// Whether a runtime filter has been given a condition. DataFusion counts its versions from 1.
pub(crate) fn is_filled_in(filter: &dyn PhysicalExpr) -> bool {
    filter.snapshot_generation() > 1
}

/// The measurements of one plan.
#[derive(Debug, Default)]
pub struct Profile {
    nodes: HashMap<NodeId, NodeProfile>,
    /// For each node without a counter, the input that has as many rows.
    aliases: HashMap<NodeId, NodeId>,
    /// The filters of shared blocks, by their first readers. One that is never filled in takes no row.
    block_filters: HashMap<NodeId, Arc<dyn PhysicalExpr>>,
}

#[derive(Debug, Default)]
struct NodeProfile {
    meter: Arc<Meter>,
    /// A node with several readers runs once for each.
    runs: Vec<(Arc<RowCounter>, Vec<Cut>)>,
}

impl Profile {
    /// Charges to `node` the operators of `operator` that belong to no other node yet.
    pub(crate) fn meter(&mut self, node: NodeId, operator: Operator) -> Result<Operator> {
        MeteredExec::cover(operator, &self.nodes.entry(node).or_default().meter)
    }

    /// Likewise, and counts the rows of `operator` as those of `node`.
    pub(crate) fn count(&mut self, node: NodeId, operator: Operator, cuts: &[Cut]) -> Result<Operator> {
        let counter = Arc::new(RowCounter::default());
        let counted = MeteredExec::counted(self.meter(node, operator)?, counter.clone());
        self.nodes.entry(node).or_default().runs.push((counter, cuts.to_vec()));
        Ok(counted)
    }

    pub(crate) fn add_block_filter(&mut self, first_reader: NodeId, filter: Arc<dyn PhysicalExpr>) {
        self.block_filters.insert(first_reader, filter);
    }

    /// Gives `node` the count of `input`.
    pub(crate) fn alias(&mut self, node: NodeId, input: NodeId) {
        self.aliases.insert(node, self.aliases.get(&input).copied().unwrap_or(input));
    }

    /// Takes every operator of DataFusion's own plans for a node. They are numbered from 0, each after its inputs.
    pub(crate) fn count_operators(&mut self, roots: Vec<Operator>) -> Result<Vec<Operator>> {
        let mut ids = (0..).map(NodeId::new);
        let mut count = |operator| match ids.next() {
            Some(id) => self.count(id, operator, &[]).map(Transformed::yes),
            None => Ok(Transformed::no(operator)),
        };
        roots.into_iter().map(|root| Ok(root.transform_up(&mut count)?.data)).collect()
    }

    /// The count of the node's most complete run.
    pub(crate) fn rows(&self, node: NodeId) -> ActualRows {
        let node = self.aliases.get(&node).copied().unwrap_or(node);
        let counts = self.runs(node).iter().map(|(counter, cuts)| match counter.rows() {
            ActualRows::NotRun => ActualRows::NotRun,
            counted if !cuts.iter().all(|cut| self.is_harmless(cut)) => ActualRows::Filtered(counted.seen()),
            counted => counted,
        });
        counts.max_by_key(|count| count.completeness()).unwrap_or(ActualRows::NotRun)
    }

    /// The nodes whose filters or limits have taken rows from `node`, or may have.
    pub(crate) fn filtered_by(&self, node: NodeId) -> Vec<NodeId> {
        let cuts = self.runs(node).iter().flat_map(|(_, cuts)| cuts).filter(|cut| !self.is_harmless(cut));
        Vec::from_iter(cuts.map(|cut| cut.owner).collect::<BTreeSet<_>>())
    }

    pub(crate) fn usage(&self, node: NodeId) -> Usage {
        self.nodes.get(&node).map(|it| it.meter.usage()).unwrap_or_default()
    }

    fn runs(&self, node: NodeId) -> &[(Arc<RowCounter>, Vec<Cut>)] {
        self.nodes.get(&node).map_or(&[], |it| &it.runs)
    }

    fn is_harmless(&self, cut: &Cut) -> bool {
        if let Some(filter) = [cut.owner, cut.applied_at].iter().find_map(|node| self.block_filters.get(node)) {
            return !is_filled_in(&**filter);
        }
        let mut counts = self.runs(cut.applied_at).iter().map(|(counter, _)| counter.rows().seen());
        cut.harmless_counts.as_ref().is_some_and(|harmless| counts.all(|count| harmless.contains(&count)))
    }
}
