//! The time attributes that a table declares.

use std::sync::Arc;

use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlanBuilder};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, Ident, TableObject};
use vaterite_algebra::{Table, Watermark};
use vaterite_bridge::ProcessingTime;

use super::Interpreter;
use super::constraints::{Declared, Promise};
use crate::catalog::{Entry, set_watermark};
use crate::syntax::TimeClause;
use crate::{Error, Result};

impl Interpreter<'_> {
    /// Gives `table` the watermark among `declared`, and returns its column of processing time.
    pub(super) fn declare_time(
        &self,
        table: &mut Table,
        mut processing_time: Option<ProcessingTime>,
        declared: &[Declared],
    ) -> Result<Option<ProcessingTime>> {
        for Declared { columns, promise, position, .. } in declared {
            match promise {
                Promise::Time(TimeClause::Watermark(delay)) => {
                    set_watermark(table, Watermark::new(self.positions(table, columns)?[0], *delay))?;
                }
                Promise::Time(TimeClause::ProcessingTime) => {
                    let name = self.column_name(&columns[0]);
                    let last = table.columns.len();
                    if table.position(&name).is_ok() {
                        return Err(Error::sql(format!(
                            "table `{}` would have two columns named `{name}`",
                            table.name
                        )));
                    }
                    let position = position.map_or(last, |position| position.min(last));
                    if processing_time.replace(ProcessingTime { name, position }).is_some() {
                        return Err(Error::sql(format!("table `{}` has a processing time already", table.name)));
                    }
                }
                _ => {}
            }
        }
        Ok(processing_time)
    }

    /// If `parsed` inserts into a table with a column of processing time, makes it name the other columns.
    pub(super) fn spare_processing_time(&self, parsed: &mut parser::Statement) -> Result<Option<ProcessingTime>> {
        let parser::Statement::Statement(inner) = parsed else { return Ok(None) };
        let ast::Statement::Insert(insert) = &mut **inner else { return Ok(None) };
        let TableObject::TableName(name) = &insert.table else { return Ok(None) };
        let Some(Entry::Table(table)) = self.catalog.get(&self.name_of(name)?) else { return Ok(None) };
        let Some(computed) = table.processing_time() else { return Ok(None) };
        let mut named = insert.columns.iter().filter_map(|column| column.0.last()?.as_ident());
        if named.any(|column| self.column_name(column) == computed.name) {
            return Err(Error::sql(format!("`{}` is the processing time, and takes no value", computed.name)));
        }
        if insert.columns.is_empty() {
            let stored = &table.description().columns;
            insert.columns = stored.iter().map(|column| vec![Ident::with_quote('"', &*column.name)].into()).collect();
        }
        Ok(Some(computed))
    }
}

/// `insert` without the NULL that the binder gives the computed column.
pub(super) fn without_column(mut insert: DmlStatement, computed: &ProcessingTime) -> Result<DmlStatement> {
    let mut columns: Vec<Expr> = insert.input.schema().iter().map(Expr::from).collect();
    columns.remove(computed.position);
    insert.input = Arc::new(LogicalPlanBuilder::from(insert.input).project(columns)?.build()?);
    Ok(insert)
}
