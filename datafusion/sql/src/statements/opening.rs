//! Opens the tables that a statement names, ahead of the binder.

use datafusion::catalog::SchemaProvider;
use datafusion::catalog::information_schema::INFORMATION_SCHEMA;
use datafusion::common::TableReference;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast;
use hashbrown::HashMap;
use vaterite_bridge::Extent;
use vaterite_files::Need;

use super::Interpreter;
use crate::Result;
use crate::catalog::Entry;

/// The names that are no tables.
#[derive(Default)]
pub(super) struct Opened {
    pub(super) missing: Vec<String>,
    pub(super) views: HashMap<String, Extent>,
}

impl Interpreter<'_> {
    pub(super) async fn open_tables(&self, parsed: &parser::Statement) -> Result<Opened> {
        let inner = if let parser::Statement::Statement(inner) = parsed { Some(&**inner) } else { None };
        let references = self.state().resolve_table_references(parsed)?;
        let names: Vec<_> = references.iter().filter_map(|reference| self.own_name(reference).ok()).collect();
        let has_views = || names.iter().any(|name| matches!(self.catalog.get(name), Some(Entry::View(_))));
        let is_query = matches!(inner, Some(ast::Statement::Query(query)) if !makes_a_table(query));
        let need = if is_query && !has_views() { self.need } else { self.need.max(Need::Settled) };
        let is_about_all = |it: &TableReference| it.schema() == Some(INFORMATION_SCHEMA) && it.table() == "columns";
        if !inner.is_some_and(is_show) && references.iter().any(is_about_all) {
            self.open_all().await;
        }
        let mut opened = Opened::default();
        for name in names.into_iter().filter(|name| self.needs_opening(parsed, name)) {
            let mut entry = self.catalog.open(&name, need, self.state()).await?;
            if entry.is_none() && self.reads_paths {
                entry = self.catalog.open_path(&name, need, self.state()).await?;
            }
            match entry {
                None => opened.missing.push(name),
                Some(Entry::View(view)) => {
                    _ = opened.views.insert(name, Extent::of(view.get_logical_plan().as_deref())?)
                }
                Some(Entry::Table(table)) => self.opened.lock().push(table),
                Some(Entry::Unopened(_)) => {}
            }
        }
        Ok(opened)
    }

    /// `SHOW COLUMNS` looks its table up by the very name, and one of files is found in any case.
    pub(super) fn respell_shown_table(&self, parsed: &mut parser::Statement) {
        if let parser::Statement::Statement(inner) = parsed
            && let ast::Statement::ShowColumns { show_options, .. } = &mut **inner
            && let Some(table) = show_options.show_in.as_mut().and_then(|it| it.parent_name.as_mut())
            && let Ok(name) = self.name_of(table)
        {
            *table = vec![ast::Ident::with_quote('"', self.catalog.spelled(&name))].into();
        }
    }

    async fn open_all(&self) {
        for name in self.catalog.table_names() {
            if let Err(error) = self.catalog.open(&name, Need::Settled, self.state()).await {
                tracing::warn!("the columns of `{name}` are left out: {error}");
            }
        }
    }

    /// Files that a `CREATE TABLE` describes are opened later, with the columns it declares.
    fn needs_opening(&self, parsed: &parser::Statement, name: &str) -> bool {
        match parsed {
            parser::Statement::CreateExternalTable(_) => false,
            parser::Statement::Statement(inner) => match &**inner {
                ast::Statement::CreateTable(create) => !self.name_of(&create.name).is_ok_and(|it| it == name),
                other => !matches!(other, ast::Statement::Drop { .. }),
            },
            _ => true,
        }
    }
}

/// As `SELECT ... INTO` does.
fn makes_a_table(query: &ast::Query) -> bool {
    query.body.as_select().is_some_and(|select| select.into.is_some())
}

/// DataFusion takes these to name every table of the information schema.
fn is_show(statement: &ast::Statement) -> bool {
    use ast::Statement::{ShowColumns, ShowCreate, ShowFunctions, ShowTables, ShowVariable};
    matches!(
        statement,
        ShowColumns { .. } | ShowCreate { .. } | ShowFunctions { .. } | ShowTables { .. } | ShowVariable { .. }
    )
}
