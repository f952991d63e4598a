//! A `LIMIT` or an `EXISTS` above a recursive query, which may be all that ends it.
//!
//! All bindings run in one loop, so the limit cannot end that by asking for no more rows. The loop gets a [`Quota`].

use vaterite_algebra::{ColumnSet, DataType, ExprId, Filter, NodeId, Opaque, Plan, Project, Quota};

use super::{Bound, Domain};
use crate::effects::can_run_dry;
use crate::rewrite::{extended, filtered, narrowed};
use crate::{Error, Result};

/// Whether `id` is filters and projections over a recursive query that a limit should end for each binding of `outer`.
pub(in crate::decorrelate) fn needs_quota(plan: &Plan, mut id: NodeId, outer: &ColumnSet) -> bool {
    loop {
        let node = plan.node(id);
        if let Some(query) = node.operator::<Opaque>().filter(|it| it.is_loop()) {
            // One that is the same for all bindings runs just once, if it can end.
            let is_correlated = !node.outer_columns().is_disjoint(outer);
            return query.quota.is_none() && (is_correlated || !can_run_dry(plan, node.inputs()[1]));
        }
        // The loop evaluates the conditions a second time.
        let mut is_repeatable = node.operator::<Filter>().is_some() || node.operator::<Project>().is_some();
        node.for_each_expr(|expr| is_repeatable &= !plan.expr(expr).is_volatile() && !plan.expr(expr).has_subquery());
        if !is_repeatable {
            return false;
        }
        id = node.inputs()[0];
    }
}

impl Domain<'_> {
    /// [`push`](Self::push), for an `id` that [`needs_quota`]. Each binding needs just `rows` rows that pass `counted`.
    pub(super) fn with_quota(&self, id: NodeId, counted: ExprId, rows: u64) -> Result<Bound> {
        let plan = self.plan;
        let node = plan.node(id);
        let input = node.inputs()[0];
        if let Some(filter) = node.operator::<Filter>() {
            let input = self.with_quota(input, plan.and([filter.predicate, counted]), rows)?;
            Ok(Bound { node: filtered(plan, input.node, [self.bind(filter.predicate, &input.copies)?])?, ..input })
        } else if let Some(project) = node.operator::<Project>() {
            let counted = plan.substitute(counted, |column| project.definition(column)).ok_or_else(unreadable)?;
            self.project(project, self.with_quota(input, counted, rows)?)
        } else {
            let query = node.operator::<Opaque>().ok_or_else(unreadable)?;
            self.loop_with_quota(query, [input, node.inputs()[1]], counted, rows)
        }
    }

    fn loop_with_quota(&self, query: &Opaque, terms: [NodeId; 2], counted: ExprId, rows: u64) -> Result<Bound> {
        let plan = self.plan;
        let terms = self.terms(query, terms)?;
        let [flag, start_flag, step_flag] = [(); 3].map(|()| plan.new_column("counted", DataType::Boolean));
        let mut inputs = Vec::new();
        for ((term, sources), flag) in terms.iter().zip(&query.input_columns).zip([start_flag, step_flag]) {
            let source = |column| query.columns.iter().position(|&own| own == column).map(|at| sources[at]);
            let counted = plan.substitute(counted, |column| source(column).map(|source| plan.reference(source)));
            let counted = self.bind(counted.ok_or_else(unreadable)?, &term.copies)?;
            inputs.push(extended(plan, term.node, vec![(flag, counted)])?);
        }

        let copies = self.new_copies();
        let mut query = query.clone().carrying(&copies, &[&terms[0].copies, &terms[1].copies]);
        let output = ColumnSet::from(&query.columns[..]);
        query.quota = Some(Quota::new(rows, query.columns.len()));
        let node = plan.add(query.carrying(&[flag], &[&[start_flag], &[step_flag]]), &inputs)?;
        Ok(Bound { node: narrowed(plan, node, &output)?, copies })
    }
}

fn unreadable() -> Error {
    Error::Correlated("a limit above a recursive query whose filter cannot be rewritten".into())
}
