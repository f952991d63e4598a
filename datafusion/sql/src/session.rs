//! Our front end for a user's own session.

use std::sync::Arc;

use datafusion::catalog::MemTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{CreateMemoryTable, DdlStatement, LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::prelude::{DataFrame, SessionContext};
use hashbrown::HashMap;
use vaterite_bridge::Extent;
use vaterite_bridge::session::SessionPlanner;
use vaterite_bridge::types::nullable;

use crate::statements::{NotNull, numbered, take_rows, with_schema};
use crate::syntax::{Marks, check_expansion};
use crate::{Error, Result, Statement, binder};

/// What `SessionContext::sql` does, but bound as in an environment.
pub async fn sql_in_session(context: &SessionContext, text: &str) -> Result<DataFrame> {
    match &Statement::split(text)[..] {
        [statement] if statement.members.is_none() => statement.stack_size().around(run(context, statement)).await,
        _ => Err(Error::sql("expected exactly one statement")),
    }
}

async fn run(context: &SessionContext, statement: &Statement) -> Result<DataFrame> {
    let state = context.state();
    // Only our planner knows the nodes of hints and of volatile common table expressions.
    SessionPlanner::of(&state)?;
    let mut parsed = statement.parse(state.config_options())?;
    let not_null = NotNull::take(&mut parsed);
    binder::name_subqueries(&mut parsed);
    let marks = Marks::put(statement, &mut parsed)?;
    check_expansion(&mut parsed, &HashMap::new())?;
    let rows = match take_rows(&mut parsed, binder::ROWS)? {
        Some(query) => Some(numbered(binder::bind(&state, query, None).await?)?),
        None => None,
    };
    let mut bound = marks.resolve(binder::bind(&state, parsed, rows.as_ref()).await?)?;
    Extent::of([&bound])?;
    if let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) = &mut bound
        && !not_null.is_empty()
        && (create.or_replace || !context.table_exist(create.name.clone())?)
    {
        create.input = Arc::new(checked_rows(context, create, &not_null).await?);
    }
    Ok(context.execute_logical_plan(bound).await?)
}

/// Runs the query of `create`, and returns a scan of its rows under the declared nullability.
async fn checked_rows(context: &SessionContext, create: &CreateMemoryTable, not_null: &NotNull) -> Result<LogicalPlan> {
    let query = DataFrame::new(context.state(), LogicalPlan::clone(&create.input));
    let rows = query.collect().await?;
    let schema = not_null.enforce(create.name.table(), &nullable(create.input.schema().inner()), &rows)?;
    let rows = rows.iter().map(|batch| with_schema(batch, &schema)).collect::<Result<_>>()?;
    let table = provider_as_source(Arc::new(MemTable::try_new(schema, vec![rows])?));
    Ok(LogicalPlanBuilder::scan(UNNAMED_TABLE, table, None)?.build()?)
}
