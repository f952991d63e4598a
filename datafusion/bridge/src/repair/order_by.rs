//! The binder passes a column that is not selected on to `ORDER BY`, but not if only a subquery reads it there.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort};
use indexmap::IndexSet;

use crate::HintNode;

pub(super) fn supply_outer_columns(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Sort(sort) = &node else { return Ok(Transformed::no(node)) };
    let hint = HintNode::of(&sort.input);
    let LogicalPlan::Projection(select) = hint.map_or(&*sort.input, |hint| &*hint.input) else {
        return Ok(Transformed::no(node));
    };
    let source = select.input.schema();
    let mut hidden = IndexSet::new();
    let mut keys = sort.expr.clone();
    for (position, key) in keys.iter_mut().enumerate() {
        let outer = outer_columns(&key.expr)?;
        let is_missing = |column: &&Column| !has_exactly(&select.schema, column) && has_exactly(source, column);
        let missing: Vec<&Column> = outer.iter().filter(is_missing).collect();
        // A schema cannot hold `t.x` beside an alias `x`. The whole key is then computed ahead of the alias.
        if missing.iter().any(|column| has_exactly(&select.schema, &Column::new_unqualified(&column.name))) {
            let name = format!("sort key {position}");
            hidden.insert(std::mem::replace(&mut key.expr, Column::new_unqualified(&name).into()).alias(name));
        } else {
            hidden.extend(missing.into_iter().cloned().map(Expr::Column));
        }
    }
    if hidden.is_empty() {
        return Ok(Transformed::no(node));
    }
    let wider = Projection::try_new(select.expr.iter().cloned().chain(hidden).collect(), select.input.clone())?;
    let mut input = Arc::new(LogicalPlan::Projection(wider));
    if let Some(hint) = hint {
        input = HintNode::over(input, hint.hints.clone());
    }
    let sorted = LogicalPlan::Sort(Sort { expr: keys, input, fetch: sort.fetch });
    let visible = Projection::try_new(select.schema.iter().map(Expr::from).collect(), Arc::new(sorted))?;
    Ok(Transformed::yes(LogicalPlan::Projection(visible)))
}

fn has_exactly(schema: &DFSchema, column: &Column) -> bool {
    schema.iter().any(|(table, field)| *field.name() == column.name && table == column.relation.as_ref())
}

/// The outer references in the subqueries of `expr`, at any depth.
pub fn outer_columns(expr: &Expr) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    let mut note = |part: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = part {
            columns.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    expr.apply(|part| {
        let subquery = match part {
            Expr::ScalarSubquery(subquery) => subquery,
            Expr::Exists(test) => &test.subquery,
            Expr::InSubquery(test) => &test.subquery,
            Expr::SetComparison(test) => &test.subquery,
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        subquery.subquery.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))
    })?;
    Ok(columns)
}
