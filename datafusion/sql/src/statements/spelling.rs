//! Unquoted names for columns with capitals. The binder folds them to lower case, and then finds no such column.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{Column, SchemaError, Span};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, Ident, JoinConstraint, JoinOperator, VisitorMut};
use vaterite_files::normalized_name;

use super::Interpreter;
use crate::binder;
use crate::catalog::quoted;
use crate::syntax::walk_statement;

/// Each name costs an attempt at binding. Past so many, the error shows the quoted spelling.
const MOST_RESPELLINGS: usize = 256;

impl Interpreter<'_> {
    async fn bind_as_spelled(&self, parsed: parser::Statement) -> Result<LogicalPlan> {
        match self.pipeline.is_stock() {
            true => self.state().statement_to_plan(parsed).await,
            false => binder::bind(self.state(), parsed, None).await,
        }
    }

    /// Binds `parsed`, respelling each name that the binder misses if just one column in its scope differs by case alone.
    pub(super) async fn bind_in_any_case(&self, mut parsed: parser::Statement) -> Result<LogicalPlan> {
        if !self.catalog.has_unusual_column_names() {
            return self.bind_as_spelled(parsed).await;
        }
        let mut respellings = 0;
        loop {
            let error = match self.bind_as_spelled(parsed.clone()).await {
                Ok(bound) => return Ok(bound),
                Err(error) => error,
            };
            let first = error.iter().next().unwrap_or(&error);
            let span = first.diagnostic().and_then(|diagnostic| diagnostic.span);
            let DataFusionError::SchemaError(cause, _) = first.find_root() else {
                return Err(error);
            };
            let SchemaError::FieldNotFound { field, valid_fields } = &**cause else { return Err(error) };
            let in_scope =
                || valid_fields.iter().filter(|it| field.relation.is_none() || it.relation == field.relation);
            let mut alike = in_scope().filter(|it| it.name.to_lowercase() == field.name.to_lowercase());
            let only = alike.next().filter(|first| alike.all(|other| other.name == first.name));
            respellings += 1;
            if only.is_some_and(|only| respellings <= MOST_RESPELLINGS && respell(&mut parsed, field, span, &only.name))
            {
                continue;
            }
            let near = in_scope()
                .filter(|it| it.name != field.name && normalized_name(&it.name) == normalized_name(&field.name));
            let near: Vec<_> = near.map(|it| quoted(&it.name)).collect();
            if near.is_empty() {
                return Err(error);
            }
            let message = format!("column `{}` not found; did you mean {}?", field.name, near.join(" or "));
            let clearer = DataFusionError::Plan(message);
            return Err(match first.diagnostic() {
                Some(diagnostic) => clearer.with_diagnostic(diagnostic.clone()),
                None => clearer,
            });
        }
    }
}

/// Says whether it found an unquoted name to change.
fn respell(parsed: &mut parser::Statement, missed: &Column, span: Option<Span>, spelling: &str) -> bool {
    let mut respeller = Respeller { missed, span, spelling, has_changed: false };
    let ControlFlow::Continue(()) = walk_statement(parsed, &mut respeller);
    respeller.has_changed
}

struct Respeller<'a> {
    missed: &'a Column,
    span: Option<Span>,
    spelling: &'a str,
    has_changed: bool,
}

impl Respeller<'_> {
    /// Only the very name that was missed changes, if the binder tells where that is.
    fn respell(&mut self, name: &mut Ident) {
        let end = name.span.end;
        let is_there = self.span.is_none_or(|it| (it.end.line, it.end.column) == (end.line, end.column));
        if is_there && name.quote_style.is_none() && name.value.to_ascii_lowercase() == self.missed.name {
            (name.value, name.quote_style, self.has_changed) = (self.spelling.to_owned(), Some('"'), true);
        }
    }
}

impl VisitorMut for Respeller<'_> {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Infallible> {
        match expr {
            ast::Expr::Identifier(name) if self.missed.relation.is_none() => self.respell(name),
            ast::Expr::CompoundIdentifier(parts) => match (&mut parts[..], &self.missed.relation) {
                ([.., table, name], Some(relation)) if table.value.eq_ignore_ascii_case(relation.table()) => {
                    self.respell(name);
                }
                _ => {}
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Infallible> {
        use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        for join in select.from.iter_mut().flat_map(|from| &mut from.joins) {
            if let Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) =
                &mut join.join_operator
                && let JoinConstraint::Using(names) = on
            {
                for part in names.iter_mut().flat_map(|name| &mut name.0) {
                    if let ast::ObjectNamePart::Identifier(name) = part {
                        self.respell(name);
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }
}
