//! `UNNEST`, recursive queries and materialized nodes for all bindings at once.
//!
//! The first two carry the copies along, after Neumann, "Improving Unnesting of Complex Queries" (2025).

use std::sync::Arc;

use vaterite_algebra::{Comparison, NodeId, Nullability, Opaque, Scan, Table, TableKind};

use super::{Bound, Domain};
use crate::Result;
use crate::rewrite::{filtered, renamed, rewrite_top_down};

impl Domain<'_> {
    pub(super) fn unnest(&self, unnest: &Opaque, input: NodeId) -> Result<Bound> {
        let input = self.push(input)?;
        let copies = self.new_copies();
        Ok(Bound { node: self.plan.add(unnest.clone().carrying(&copies, &[&input.copies]), &[input.node])?, copies })
    }

    /// Each row keeps its binding from round to round, so all bindings run in one loop.
    pub(super) fn recursive_query(&self, query: &Opaque, terms: [NodeId; 2]) -> Result<Bound> {
        let [start, step] = self.terms(query, terms)?;
        let copies = self.new_copies();
        let query = query.clone().carrying(&copies, &[&start.copies, &step.copies]);
        Ok(Bound { node: self.plan.add(query, &[start.node, step.node])?, copies })
    }

    pub(super) fn terms(&self, query: &Opaque, [start, step]: [NodeId; 2]) -> Result<[Bound; 2]> {
        let plan = self.plan;
        let is_own = |scan: &&Scan| {
            scan.table.kind == TableKind::LoopVariable && query.loop_variable.as_ref() == Some(&scan.table.name)
        };
        // The result is looked into too, and holds a scan of the loop variable again.
        let is_widened = |scan: &Scan| scan.table.columns.len() > query.columns.len();
        let step = rewrite_top_down(plan, step, &mut |id| {
            let scan = plan.node(id).operator::<Scan>().filter(is_own).filter(|scan| !is_widened(scan));
            scan.map(|scan| self.rows_of_binding(query, scan)).transpose()
        })?;
        Ok([self.push(start)?, self.push(step)?])
    }

    /// A correlated stand-in for a `scan` of a loop variable, for which [`push`](Self::push) has the result ready.
    fn rows_of_binding(&self, query: &Opaque, scan: &Scan) -> Result<NodeId> {
        let plan = self.plan;
        let copies = self.new_copies();
        let mut table = Table::clone(&scan.table);
        let mut columns = scan.columns.clone();
        columns.extend(copies.iter().copied().zip(query.columns.len()..));
        // The flag of a quota is in each round's rows, though nothing reads it there.
        let unread = &query.columns[table.columns.len()..];
        for &added in unread.iter().chain(&copies) {
            let column = plan.column(added);
            table = table.with_column(column.name(), column.data_type().clone(), Nullability::Nullable);
        }
        let widened = plan.add(Scan::new(Arc::new(table), columns), &[])?;
        let is_same =
            |(&copy, outer)| plan.compare(Comparison::NotDistinct, plan.reference(copy), plan.reference(outer));
        let own_rows = filtered(plan, widened, copies.iter().zip(&self.outer).map(is_same))?;
        let own_columns: Vec<_> = scan.columns.iter().map(|&(column, _)| column).collect();
        let stand_in = renamed(plan, own_rows, &own_columns, &[], &[])?;
        self.shared.borrow_mut().insert(stand_in, Bound { node: widened, copies });
        Ok(stand_in)
    }

    /// One more reader of the result for `id`, which is a materialized node unless it has its result ready.
    pub(super) fn shared(&self, id: NodeId) -> Result<Bound> {
        let plan = self.plan;
        let known = self.shared.borrow().get(&id).cloned();
        let result = match known {
            Some(known) => known,
            None => {
                let input = self.push(plan.node(id).inputs()[0])?;
                let result = Bound { node: plan.with_inputs(id, &[input.node])?, ..input };
                self.shared.borrow_mut().insert(id, result.clone());
                result
            }
        };
        let copies = self.new_copies();
        Ok(Bound { node: renamed(plan, result.node, plan.node(id).columns(), &copies, &result.copies)?, copies })
    }
}
