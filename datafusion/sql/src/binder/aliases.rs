//! Aliases in a select list that keep the binder from confusing its items.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::parser;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{self, SelectItem, TableFactor, VisitorMut};

use super::marks;
use super::tree::{expr_of, has_subquery, is_column, number, position, take, unnested};
use crate::syntax::walk_statement;

/// The binder gives all subqueries in a select list one name, and then refuses the duplicates.
///
/// This names each unnamed subquery but the first of a select list after its text, as other engines do.
pub(crate) fn name_subqueries(parsed: &mut parser::Statement) {
    let ControlFlow::Continue(()) = walk_statement(parsed, &mut Namer);
}

struct Namer;

impl VisitorMut for Namer {
    type Break = Infallible;

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Infallible> {
        let is_unnamed = |item: &&mut SelectItem| matches!(item, SelectItem::UnnamedExpr(expr) if has_subquery(expr));
        for item in select.projection.iter_mut().filter(is_unnamed).skip(1) {
            if let SelectItem::UnnamedExpr(expr) = item {
                *item = SelectItem::ExprWithAlias {
                    alias: ast::Ident::with_quote('"', expr.to_string()),
                    expr: expr.clone(),
                };
            }
        }
        ControlFlow::Continue(())
    }
}

/// Above a `DISTINCT`, the binder does not find a computed item by its expression. This gives such `keys` its number.
pub(super) fn number_distinct_keys(select: &ast::Select, keys: &mut [ast::OrderByExpr], names: &IdentNormalizer) {
    if select.distinct != Some(ast::Distinct::Distinct) {
        return;
    }
    let spelling = |expr: &ast::Expr| match unnested(expr).to_string() {
        quoted if quoted.contains(['\'', '"', '`', '$']) => quoted,
        plain => names.normalize(ast::Ident::new(plain)),
    };
    // Past a wildcard, the numbers are not known.
    let items: Vec<String> = select.projection.iter().map_while(expr_of).map(spelling).collect();
    for key in keys.iter_mut().filter(|key| !is_column(&key.expr) && position(&key.expr).is_none()) {
        let written = spelling(&key.expr);
        if let Some(item) = items.iter().position(|item| *item == written) {
            key.expr = number(item + 1);
        }
    }
}

/// In `SELECT a AS b, b AS a FROM (...) ORDER BY b`, the binder takes the output `b` for the input `b`, which has no
/// qualifier either, and sorts by the output `a`. This wraps such inputs, and says whether there was one.
pub(super) fn hide_reused_names(select: &mut ast::Select, names: &IdentNormalizer) -> bool {
    let mut relations =
        select.from.iter().flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
    if !relations.any(|relation| matches!(relation, TableFactor::Derived { alias: None, .. })) {
        return false;
    }
    let alias_of = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(names.normalize(alias.clone())),
        _ => None,
    };
    let aliases: Vec<Option<String>> = select.projection.iter().map(alias_of).collect();
    let mut has_wrapped = false;
    for (item, own) in select.projection.iter_mut().zip(&aliases) {
        let SelectItem::ExprWithAlias { expr, .. } = item else { continue };
        let ast::Expr::Identifier(input) = expr else { continue };
        let input = names.normalize(input.clone());
        if own.as_ref() != Some(&input) && aliases.iter().flatten().any(|alias| *alias == input) {
            *expr = marks::named(take(expr), input);
            has_wrapped = true;
        }
    }
    has_wrapped
}
