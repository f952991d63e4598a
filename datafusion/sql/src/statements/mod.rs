//! Binding statements, and carrying out those that are not queries.
//!
//! | File | Job |
//! |---|---|
//! | `constraints` | constraints as SQL declares them |
//! | `define` | `CREATE TABLE` and `ALTER TABLE` |
//! | `insert` | `INSERT` |
//! | `job/` | `COPY` and statement sets |
//! | `nested_values` | keeping the types of a table from the `VALUES` within the query that fills it |
//! | `not_null` | `NOT NULL` in `CREATE TABLE ... AS` |
//! | `opening` | the tables that a statement names |
//! | `spelling` | unquoted names for columns with capitals |
//! | `text_columns` | the columns to blame for an error about text |
//! | `time` | watermarks and processing time |
//! | `check` | whether rows keep the constraints |

mod check;
mod constraints;
mod define;
mod insert;
mod job;
mod nested_values;
mod not_null;
mod opening;
mod spelling;
mod text_columns;
mod time;

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Statement::{ResetVariable, SetVariable};
use datafusion::logical_expr::{CreateMemoryTable, DdlStatement, DmlStatement, LogicalPlan, WriteOp};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;
use parking_lot::Mutex;
use vaterite_bridge::{CatalogTable, Extent, StackSize};
use vaterite_files::Need;

pub(crate) use self::insert::with_schema;
pub(crate) use self::job::Sink;
pub use self::job::{FileFormat, WriteMode};
pub(crate) use self::nested_values::{numbered, take_rows};
pub(crate) use self::not_null::NotNull;
use crate::catalog::{Catalog, Entry};
use crate::pipeline::Pipeline;
use crate::syntax::{Marks, check_expansion};
use crate::{Error, Result, Statement, binder};

/// Why a statement is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It is part of a schema.
    Declare,
    /// No table may be read, and no file written.
    Explain,
    /// Queries run, but no file may be written.
    ExplainAnalyze,
    Run,
}

/// What a statement leaves to be planned.
pub(crate) enum Work {
    Query(LogicalPlan),
    Job(Vec<Sink>),
}

/// Whether running the statement would change a table, a file or a setting.
pub(crate) fn has_effect(statement: &LogicalPlan) -> bool {
    match statement {
        LogicalPlan::Analyze(analyze) => has_effect(&analyze.input),
        LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) | LogicalPlan::Copy(_) | LogicalPlan::Statement(_) => true,
        _ => false,
    }
}

pub(crate) struct Interpreter<'a> {
    pub(crate) context: &'a SessionContext,
    pub(crate) catalog: &'a Catalog,
    pub(crate) changing: &'a tokio::sync::Mutex<()>,
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) purpose: Purpose,
    /// Only a query takes tentative types, whatever this says.
    pub(crate) need: Need,
    /// Whether `FROM 'file.parquet'` reads that file.
    pub(crate) reads_paths: bool,
    /// The tables that the statement names, as far as they have been opened.
    pub(crate) opened: Mutex<Vec<Arc<CatalogTable>>>,
}

impl Interpreter<'_> {
    /// Carries out `statement`, or returns what the caller is to plan.
    pub(crate) async fn interpret(&self, statement: &Statement) -> Result<Option<Work>> {
        if let Some(members) = &statement.members {
            let mut sinks = Vec::with_capacity(members.len());
            for member in members {
                let bound = async { Sink::of(self.bind(member, member.parse(self.state().config_options())?).await?) };
                sinks.push(bound.await.map_err(|error| error.or_at(member.place()))?);
            }
            return Ok(Some(Work::Job(sinks)));
        }
        self.interpret_parsed(statement, statement.parse(self.state().config_options())?).await
    }

    /// [`interpret`](Self::interpret), for any statement but a statement set.
    pub(crate) async fn interpret_parsed(
        &self,
        statement: &Statement,
        mut parsed: parser::Statement,
    ) -> Result<Option<Work>> {
        if let parser::Statement::Statement(inner) = &parsed
            && let ast::Statement::AlterTable(alter) = &**inner
        {
            let _alone = self.changing.lock().await;
            return self.alter_table(alter).await.map(|()| None);
        }
        let declared = constraints::take(&mut parsed)?;
        let not_null = NotNull::take(&mut parsed);
        match self.bind(statement, parsed).await? {
            LogicalPlan::Ddl(definition) => {
                let _alone = self.changing.lock().await;
                self.define(definition, &declared, &not_null).await?;
            }
            LogicalPlan::Dml(change) => self.insert(change).await?,
            // Whether a file can take the changes of a stream is part of the plan.
            copy @ LogicalPlan::Copy(_) if self.purpose != Purpose::Run && self.pipeline.is_stream(&copy).await? => {
                return Ok(Some(Work::Job(vec![Sink::of(copy)?])));
            }
            LogicalPlan::Copy(copy) if self.purpose != Purpose::Run => {
                return Ok(Some(Work::Query(Arc::unwrap_or_clone(copy.input))));
            }
            copy @ LogicalPlan::Copy(_) => drop(self.run_job(vec![Sink::of(copy)?]).await?),
            LogicalPlan::Statement(setting) => {
                if !matches!(setting, SetVariable(_) | ResetVariable(_)) {
                    return Err(Error::unsupported(format!("the statement {}", setting.name())));
                }
                self.context.execute_logical_plan(LogicalPlan::Statement(setting)).await?;
            }
            LogicalPlan::Analyze(_) if self.purpose == Purpose::ExplainAnalyze => {
                return Err(Error::sql("the statement is analyzed already; leave out its EXPLAIN ANALYZE"));
            }
            // DataFusion would write in place, past the checks and the staging of a job.
            LogicalPlan::Analyze(analyze) if has_effect(&analyze.input) => {
                return Err(Error::unsupported("EXPLAIN ANALYZE of a statement that writes; analyze its query"));
            }
            // The rows for a table are computed by a query of their own.
            LogicalPlan::Explain(mut explain) => {
                if let LogicalPlan::Dml(DmlStatement { op: WriteOp::Insert(_), input, .. })
                | LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(CreateMemoryTable { input, .. })) = &*explain.plan
                {
                    explain.plan = input.clone();
                }
                return Ok(Some(Work::Query(LogicalPlan::Explain(explain))));
            }
            query => return Ok(Some(Work::Query(query))),
        }
        Ok(None)
    }

    /// Binds `parsed`, with the hints in the comments of `statement`.
    pub(crate) async fn bind(&self, statement: &Statement, mut parsed: parser::Statement) -> Result<LogicalPlan> {
        let computed = self.spare_processing_time(&mut parsed)?;
        let bound = if self.pipeline.is_stock() {
            self.bind_rows_apart(parsed).await?
        } else {
            binder::name_subqueries(&mut parsed);
            Marks::put(statement, &mut parsed)?.resolve(self.bind_rows_apart(parsed).await?)?
        };
        Ok(match (bound, computed) {
            (LogicalPlan::Dml(insert), Some(computed)) => LogicalPlan::Dml(time::without_column(insert, &computed)?),
            (bound, _) => bound,
        })
    }

    async fn bind_names(&self, mut parsed: parser::Statement) -> Result<LogicalPlan> {
        // DataFusion knows a format only by its own name as the last extension.
        if let parser::Statement::CopyTo(copy) = &mut parsed
            && let Some(format) = vaterite_files::file_type_of(copy.target.as_ref())
        {
            copy.stored_as.get_or_insert_with(|| format.to_ascii_uppercase());
        }
        self.respell_shown_table(&mut parsed);
        let opening::Opened { missing, views } = self.open_tables(&parsed).await?;
        check_expansion(&mut parsed, &views)?;
        let stack = views.values().map(|view| view.stack_size()).max().unwrap_or(StackSize::for_levels(0));
        let bound = stack.around(self.bind_in_any_case(parsed)).await.map_err(|error| match Error::from(error) {
            Error::Sql { place, message } => {
                let name = missing.iter().find(|name| message.ends_with(&format!(".{name}' not found")));
                Error::Sql { place, message: name.map_or(message, |name| self.catalog.not_found(name)) }
            }
            other => other,
        })?;
        Extent::of([&bound])?;
        if views.is_empty() {
            return Ok(bound);
        }
        stack.around(self.catalog.up_to_date(bound, self.need.max(Need::Settled), self.state())).await
    }

    async fn define(
        &self,
        definition: DdlStatement,
        declared: &[constraints::Declared],
        not_null: &NotNull,
    ) -> Result<()> {
        let definition = match definition {
            DdlStatement::CreateMemoryTable(create) => return self.create_table(create, declared, not_null).await,
            DdlStatement::CreateExternalTable(create) => return self.create_external_table(create, declared).await,
            DdlStatement::CreateView(mut view) => {
                view.input = Arc::new(self.pipeline.analyze(Arc::unwrap_or_clone(view.input))?);
                DdlStatement::CreateView(view)
            }
            DdlStatement::DropTable(drop) => {
                let name = self.own_name(&drop.name)?;
                if drop.if_exists && self.catalog.get(&name).is_none() {
                    return Ok(());
                }
                return match self.catalog.get(&name) {
                    None => Err(Error::sql(self.catalog.not_found(&name))),
                    Some(Entry::View(_)) => Err(Error::sql(format!("`{name}` is a view, not a table"))),
                    Some(_) => self.catalog.remove(&name).map(|_| ()),
                };
            }
            view @ DdlStatement::DropView(_) => view,
            other => return Err(Error::unsupported(format!("the statement {}", other.name()))),
        };
        self.context.execute_logical_plan(LogicalPlan::Ddl(definition)).await?;
        Ok(())
    }

    /// Whether computing the rows of `source` would run a query where none may run.
    fn must_not_run(&self, source: &LogicalPlan) -> Result<bool> {
        Ok(self.purpose == Purpose::Explain && !CatalogTable::read_by(source)?.is_empty())
    }

    pub(crate) fn state(&self) -> &SessionState {
        self.pipeline.state()
    }

    fn normalizes_names(&self) -> bool {
        self.state().config().options().sql_parser.enable_ident_normalization
    }

    fn name_of(&self, name: &ast::ObjectName) -> Result<String> {
        self.own_name(&object_name_to_table_reference(name.clone(), self.normalizes_names())?)
    }

    /// The name within the one schema that the catalog is.
    pub(crate) fn own_name(&self, reference: &TableReference) -> Result<String> {
        let defaults = &self.state().config().options().catalog;
        if reference.catalog().is_some_and(|catalog| catalog != defaults.default_catalog)
            || reference.schema().is_some_and(|schema| schema != defaults.default_schema)
        {
            return Err(Error::unsupported(format!("`{reference}`, a table outside the default schema")));
        }
        Ok(reference.table().to_owned())
    }
}
