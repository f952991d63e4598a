//! DataFusion's binder gives the types of the table that is filled to every `VALUES` in the statement, however deep.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, Query, SetExpr, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use vaterite_algebra::with_stack;

use super::Interpreter;
use crate::catalog::Entry;
use crate::syntax::walk;
use crate::{Error, Result};

static VIEWS_MADE: AtomicU64 = AtomicU64::new(0);

impl Interpreter<'_> {
    /// Binds `parsed`. A query that fills a table, and has `VALUES` within it, is bound first, and read as a view.
    pub(super) async fn bind_rows_apart(&self, mut parsed: parser::Statement) -> Result<LogicalPlan> {
        let name = format!("#rows {}", VIEWS_MADE.fetch_add(1, Ordering::Relaxed));
        let Some(query) = take_rows(&mut parsed, &name)? else { return self.bind_names(parsed).await };
        let view = ViewTable::new(numbered(self.bind_names(query).await?)?, None);
        self.catalog.insert(&name, Entry::View(Arc::new(view)))?;
        let bound = self.bind_names(parsed).await;
        self.catalog.remove(&name).and(bound)
    }
}

/// Takes out such a query, and leaves the table `name` in its place.
pub(crate) fn take_rows(parsed: &mut parser::Statement, name: &str) -> Result<Option<parser::Statement>> {
    let Some(query) = rows_of(parsed).filter(|query| has_nested_values(query)) else { return Ok(None) };
    let stand_in = Parser::new(&GenericDialect).try_with_sql(&format!("SELECT * FROM \"{name}\""));
    let stand_in = stand_in.and_then(|mut parser| parser.parse_query()).map_err(|it| Error::sql(it.to_string()))?;
    let alone = ast::Statement::Query(std::mem::replace(query, stand_in));
    Ok(Some(parser::Statement::Statement(alone.into())))
}

/// `rows`, under names that cannot clash.
pub(crate) fn numbered(rows: LogicalPlan) -> Result<LogicalPlan> {
    let numbered = rows.schema().iter().enumerate().map(|(at, column)| Expr::from(column).alias(format!("c{at}")));
    let columns: Vec<Expr> = numbered.collect();
    Ok(LogicalPlanBuilder::from(rows).project(columns)?.build()?)
}

fn rows_of(parsed: &mut parser::Statement) -> Option<&mut Box<Query>> {
    let parser::Statement::Statement(inner) = parsed else { return None };
    match &mut **inner {
        ast::Statement::Insert(insert) => insert.source.as_mut(),
        ast::Statement::CreateTable(create) if !create.columns.is_empty() => create.query.as_mut(),
        _ => None,
    }
}

fn has_nested_values(query: &Query) -> bool {
    !matches!(*query.body, SetExpr::Values(_)) && walk(query, &mut Finder).is_break()
}

fn has_values(body: &SetExpr) -> bool {
    match body {
        SetExpr::SetOperation { left, right, .. } => with_stack(|| has_values(left) || has_values(right)),
        other => matches!(other, SetExpr::Values(_)),
    }
}

struct Finder;

impl Visitor for Finder {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if has_values(&query.body) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
