//! A long `UNION ALL` is bound as a balanced tree, but must have the values of the chain that was written.
//!
//! In a chain, a value goes through each type that the column takes on further right. So the 1 of
//! `'x', 1, 2.5` becomes `'1'`, and that of `1, 2.5, 'x'` becomes `'1.0'`.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::binary::type_union_coercion;
use datafusion::logical_expr::{LogicalPlan, Union};
use datafusion::sql::sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};
use vaterite_bridge::repair::coerced_schema;

use super::marks::Mark;

fn is_union_all(body: &SetExpr) -> bool {
    matches!(body, SetExpr::SetOperation { op: SetOperator::Union, set_quantifier: SetQuantifier::All, .. })
}

/// The parser leans a chain to the left, so only regrouping puts a bare union on the right.
fn is_regrouped(mut body: &SetExpr) -> bool {
    while is_union_all(body)
        && let SetExpr::SetOperation { left, right, .. } = body
    {
        if is_union_all(right) {
            return true;
        }
        body = left;
    }
    false
}

/// Marks the regrouped unions among the set operations of `body`, and says whether there was one.
pub(super) fn mark(body: &mut SetExpr) -> bool {
    let mut has_marked = false;
    let mut pending = vec![body];
    while let Some(body) = pending.pop() {
        if is_regrouped(body) {
            fence_branches(body);
            Mark::Regrouped.put_around(body);
            has_marked = true;
        } else if is_union_all(body) {
            pending.extend(branches(body));
        } else if let SetExpr::SetOperation { left, right, .. } = body {
            pending.extend([&mut **left, &mut **right]);
        }
    }
    has_marked
}

fn branches(union: &mut SetExpr) -> Vec<&mut SetExpr> {
    let mut branches = Vec::new();
    let mut pending = vec![union];
    while let Some(body) = pending.pop() {
        if !is_union_all(body) {
            branches.push(body);
        } else if let SetExpr::SetOperation { left, right, .. } = body {
            pending.extend([&mut **left, &mut **right]);
        }
    }
    branches
}

/// A branch may be a union itself, and must stay one.
fn fence_branches(union: &mut SetExpr) {
    for branch in branches(union).into_iter().filter(|branch| !matches!(branch, SetExpr::Select(_))) {
        mark(branch);
        Mark::Fence.put_around(branch);
    }
}

/// The balanced `tree` as one union for each run of branches that leave the types as they are.
pub(super) fn as_written(tree: &LogicalPlan, unmark: fn(LogicalPlan) -> Result<LogicalPlan>) -> Result<LogicalPlan> {
    let union = |inputs| Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union);
    let mut run: Vec<Arc<LogicalPlan>> = Vec::new();
    let mut types: Vec<DataType> = Vec::new();
    let mut pending = vec![tree];
    while let Some(plan) = pending.pop() {
        if let LogicalPlan::Union(pair) = plan {
            pending.extend(pair.inputs.iter().rev().map(|input| &**input));
            continue;
        }
        let branch = unmark(plan.clone())?;
        let schema = coerced_schema(&branch);
        let own = schema.fields().iter().map(|field| field.data_type());
        let common = |(position, own): (usize, &DataType)| {
            types.get(position).and_then(|so_far| type_union_coercion(so_far, own)).unwrap_or_else(|| own.clone())
        };
        let next: Vec<DataType> = own.enumerate().map(common).collect();
        if next != types && run.len() > 1 {
            run = vec![Arc::new(union(run)?)];
        }
        types = next;
        run.push(Arc::new(branch));
    }
    union(run)
}
