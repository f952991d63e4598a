//! Common table expressions. The binder drops all clauses around the union of a recursive one, and copies each
//! definition to its readers, which would draw a volatile call once for each of them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{Cte, ObjectName, Query, SetExpr, SetOperator, With};
use vaterite_bridge::VolatileCte;
use vaterite_bridge::repair::any_expr;

use super::tree::{self, EachQuery};
use crate::Error;
use crate::syntax::{Part, contains, visit};

/// The alias of a marked definition.
pub(super) const DEFINITION: &str = "#definition";
/// The alias of a definition that the binder is not to look into once it is bound.
pub(super) const SEALED: &str = "#sealed";
/// A chain of so many definitions takes little time.
pub(super) const SHORT_CHAIN: usize = 32;

fn is_union(query: &Query) -> bool {
    matches!(*query.body, SetExpr::SetOperation { op: SetOperator::Union, .. })
}

/// `WITH RECURSIVE name AS (definition) SELECT * FROM name`, for the name of `cte`.
fn on_its_own(cte: &Cte, definition: Query) -> Query {
    let inner = Cte {
        alias: cte.alias.clone(),
        query: definition.into(),
        from: None,
        materialized: None,
        closing_paren_token: AttachedToken::empty(),
    };
    let with = With { with_token: AttachedToken::empty(), recursive: true, cte_tables: vec![inner] };
    let reader = tree::select_all(tree::table(cte.alias.name.clone()));
    Query { with: Some(with), ..tree::parenthesized(SetExpr::Select(reader)) }
}

/// Moves the clauses around each union of a `WITH RECURSIVE` to where the binder reads them.
pub(super) fn keep_clauses(query: &mut Query, names: &IdentNormalizer) -> crate::Result<()> {
    let ctes = query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables);
    for cte in ctes.filter(|cte| is_union(&cte.query)) {
        let Query { with, order_by, limit_clause, fetch, pipe_operators, .. } = &*cte.query;
        let has_tail = order_by.is_some() || limit_clause.is_some() || fetch.is_some() || !pipe_operators.is_empty();
        if !has_tail && with.is_none() {
            continue;
        }
        let name = names.normalize(cte.alias.name.clone());
        let is_own = |table: &ObjectName| match &table.0[..] {
            [only] => only.as_ident().is_some_and(|it| names.normalize(it.clone()) == name),
            _ => false,
        };
        let is_recursive = contains(&cte.query.body, |part| matches!(part, Part::Table(table) if is_own(table)));
        if is_recursive && has_tail {
            return Err(Error::unsupported(format!(
                "ORDER BY or LIMIT in the recursive query `{name}`; put it on a reader"
            )));
        }
        let union = tree::parenthesized(tree::take_body(&mut cte.query.body));
        *cte.query.body = SetExpr::Query(if is_recursive { on_its_own(cte, union) } else { union }.into());
    }
    Ok(())
}

/// Marks each definition, so that the hook sees it once, whatever number of readers it has.
pub(super) fn mark_all(parsed: &mut parser::Statement) -> crate::Result<()> {
    let mark = |query: &mut Query| {
        let Some(with) = &mut query.with else { return };
        for cte in &mut with.cte_tables {
            let mut definition = tree::take_query(&mut cte.query);
            if with.recursive && is_union(&definition) {
                definition = on_its_own(cte, definition);
            }
            let marked = tree::select_all(tree::derived(definition, Some(tree::alias(DEFINITION))));
            *cte.query.body = SetExpr::Select(marked);
        }
    };
    visit(parsed, &mut EachQuery(mark))
}

/// For each column that it meets, the binder searches the whole plan below for a `USING`. This cuts the search short.
pub(super) fn seal_some(query: &mut Query) {
    let ctes = query.with.iter_mut().filter(|with| !with.recursive).flat_map(|with| &mut with.cte_tables);
    for cte in ctes.skip(SHORT_CHAIN).step_by(SHORT_CHAIN).filter(|cte| cte.query.order_by.is_none()) {
        let definition = tree::derived(tree::take_query(&mut cte.query), Some(tree::alias(SEALED)));
        *cte.query.body = SetExpr::Select(tree::select_all(definition));
    }
}

/// The plan that the readers of `definition` are to copy.
pub(super) fn for_readers(definition: LogicalPlan) -> Result<LogicalPlan> {
    Ok(if is_volatile(&definition)? { VolatileCte::over(Arc::new(definition)) } else { definition })
}

pub(super) fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let look = |node: &LogicalPlan| {
        let is_found = any_expr(node, |expr| Ok(expr.is_volatile()))?;
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_with_subqueries(look)? == TreeNodeRecursion::Stop)
}
