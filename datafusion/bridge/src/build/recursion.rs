//! Recursive queries, and what their rounds read.

use std::sync::Arc;

use datafusion::logical_expr::RecursiveQuery;
use hashbrown::HashSet;
use vaterite_algebra::{NodeId, Opaque, Quantifier, Scan, TableKind};

use super::foreign::renamed;
use super::request::Request;
use super::subplan::Subplan;
use super::{Builder, enforce};
use crate::operators::recursion::{Quota, RecursiveQueryExec, Replay, WorkTable};
use crate::{Error, Result};

impl Builder<'_> {
    pub(super) async fn recursive_query(
        &mut self,
        opaque: &Opaque,
        query: &RecursiveQuery,
        terms: [NodeId; 2],
    ) -> Result<Subplan> {
        let schema = self.exporter.schema(&opaque.columns)?.inner().clone();
        let work_table = WorkTable::new(query.name.as_str().into(), schema.clone());
        let [start_columns, step_columns] = [0, 1].map(|term| &opaque.input_columns[term][..]);
        let start = self.node(terms[0], Request::of(start_columns.into())).await?;
        self.loops.push(work_table.clone());
        let step = self.node(terms[1], Request::of(step_columns.into())).await?;
        self.loops.pop();

        let built = [renamed(start, start_columns, &schema)?, renamed(step, step_columns, &schema)?];
        let terms = built.each_ref().map(|term| enforce::in_one_partition(term.operator.clone()));
        let quantifier = if query.is_distinct { Quantifier::Distinct } else { Quantifier::All };
        let operator = Arc::new(RecursiveQueryExec::new(work_table, terms, quantifier, Quota::of(opaque)));
        // An exchange above it would run rounds ahead of a limit, and those may never end, or fail.
        Ok(Subplan { is_ordered: true, ..Subplan::above(operator, &opaque.columns, built) })
    }

    /// Whether the operators built now run once for each round of a recursive query.
    pub(super) fn is_in_loop(&self) -> bool {
        !self.loops.is_empty()
    }

    /// The rows of the last round.
    pub(super) fn loop_variable(&mut self, scan: &Scan) -> Result<Subplan> {
        let table = self.loops.iter().rev().find(|table| table.name() == &*scan.table.name);
        let table = table.ok_or_else(|| Error::unsupported("a recursive reference inside a subquery"))?;
        let rows = Subplan::leaf(table.reader(), &[]);
        let (columns, positions): (Vec<_>, Vec<_>) = scan.columns.iter().copied().unzip();
        let values = positions.into_iter().map(|position| rows.field(position)).collect::<Result<_>>()?;
        self.projection(rows, &columns, values)
    }

    /// One more reader of a block, from within a loop. A spool can be read only once.
    pub(super) async fn replayed_block(&mut self, root: NodeId) -> Result<Subplan> {
        let columns = self.plan.node(root).column_set();
        if !self.replays.contains_key(&root) {
            let depends_on = self.innermost_loop_read_by(root);
            let block = match depends_on {
                Some(_) => self.query(root, Request::of(columns.clone())).await?,
                None => self.block(root, None).await?,
            };
            self.replays.insert(root, Replay::new(block.operator, depends_on));
        }
        Ok(Subplan::leaf(self.replays[&root].reader(), columns.as_slice()))
    }

    fn innermost_loop_read_by(&self, root: NodeId) -> Option<Arc<WorkTable>> {
        let mut read = HashSet::new();
        let mut seen = HashSet::new();
        let mut pending = vec![root];
        while let Some(id) = pending.pop() {
            let node = self.plan.node(id);
            let scan = node.operator::<Scan>().filter(|scan| scan.table.kind == TableKind::LoopVariable);
            read.extend(scan.map(|scan| &*scan.table.name));
            pending.extend(node.inputs().iter().filter(|&&input| seen.insert(input)));
        }
        self.loops.iter().rev().find(|table| read.contains(table.name())).cloned()
    }
}
