//! DataFusion's binder gives all subqueries in a select list one name, and then refuses the duplicates.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::parser::{self, CopyToSource};
use datafusion::sql::sqlparser::ast::{self, SelectItem, VisitMut, VisitorMut, visit_expressions};

/// Names each unnamed subquery but the first of a select list after its text, as other engines do.
pub(super) fn name_subqueries(parsed: &mut parser::Statement) {
    let ControlFlow::Continue(()) = match parsed {
        parser::Statement::Statement(inner) => inner.visit(&mut Namer),
        parser::Statement::CopyTo(parser::CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            query.visit(&mut Namer)
        }
        _ => ControlFlow::Continue(()),
    };
}

struct Namer;

fn has_subquery(expr: &ast::Expr) -> bool {
    let look = |part: &ast::Expr| match part {
        ast::Expr::Subquery(_) | ast::Expr::Exists { .. } | ast::Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(expr, look).is_break()
}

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
