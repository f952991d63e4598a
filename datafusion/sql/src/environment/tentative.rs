//! Runs a query on the types that the start of a large CSV file has given, and hands out no row until they hold.

use std::sync::Arc;
use std::time::Instant;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan};
use futures::{StreamExt, TryStreamExt, stream};
use vaterite_bridge::{CatalogTable, Storage};
use vaterite_files::Origin;

use crate::statements::{Interpreter, Work};
use crate::{Result, Run, Statement};

/// With more rows than this, the query waits until the rest of its files has been examined.
const MOST_ROWS_HELD: usize = 100_000;

impl Interpreter<'_> {
    /// What [`TableEnvironment::run`](crate::TableEnvironment::run) gives, or `None` if it takes settled types.
    pub(super) async fn attempt(&self, statement: &Statement) -> Option<Result<Option<Run>>> {
        let work = self.interpret(statement).await;
        let is_tentative = |table: &Arc<CatalogTable>| Origin::of(table).is_some_and(Origin::is_tentative);
        let (tentative, others): (Vec<_>, Vec<_>) = self.opened.lock().iter().cloned().partition(is_tentative);
        let prepare =
            async |query| Ok(Run { remark: self.remark_on_misfits(statement), ..self.pipeline.prepare(query).await? });
        if tentative.is_empty() {
            return Some(match work {
                Ok(Some(Work::Query(query))) => prepare(query).await.map(Some),
                Ok(Some(Work::Job(sinks))) => self.run_job(sinks).await.map(Some),
                other => other.map(|_| None),
            });
        }
        // Any error may come from a type that is too narrow.
        let Ok(Some(Work::Query(query))) = work else { return None };
        if !others.iter().all(|table| can_be_read_twice(table)) {
            return None;
        }
        let first_rows = first_rows_of(&query);
        let run = prepare(query).await.ok().filter(|run: &Run| !run.is_stream())?;
        self.confirmed(run, first_rows, &tentative).await.transpose().map(|outcome| outcome.map(Some))
    }

    /// Starts `run`, and gives it back if the types of `tables` hold.
    async fn confirmed(
        &self,
        mut run: Run,
        first_rows: Option<usize>,
        tables: &[Arc<CatalogTable>],
    ) -> Result<Option<Run>> {
        let start = Instant::now();
        let origins = || tables.iter().filter_map(|table| Origin::of(table));
        let Ok(mut batches) = run.start().map(StreamExt::fuse) else { return Ok(None) };
        let mut held = Vec::new();
        let mut rows = 0;
        while rows < MOST_ROWS_HELD && !origins().all(Origin::is_examined) {
            let Ok(next) = batches.try_next().await else { return Ok(None) };
            let Some(batch) = next else { break };
            rows += batch.num_rows();
            held.push(Ok(batch));
        }
        // The scan has checked each row that it gave, and no later one can take the place of these.
        if first_rows != Some(rows) || origins().any(Origin::rests_on_a_guess) {
            for table in tables {
                let settled = self.catalog.open_table(&table.description().name, self.state()).await?;
                if !Origin::of(&settled).zip(Origin::of(table)).is_some_and(|(settled, used)| settled.reads_like(used))
                {
                    return Ok(None);
                }
            }
            // Otherwise a piece ends inside quotes, or has a fault, and the scan has yet to meet that.
            if !origins().all(Origin::is_examined) {
                return Ok(None);
            }
        }
        run.spent = start.elapsed();
        *run.started.get_mut() = Some(stream::iter(held).chain(batches).boxed());
        Ok(Some(run))
    }
}

fn can_be_read_twice(table: &CatalogTable) -> bool {
    !matches!(table.storage(), Storage::Foreign(_)) || table.listing().is_some()
}

/// How many rows `query` asks for, if they are the first of a table as they stand. No type decides which those are.
fn first_rows_of(query: &LogicalPlan) -> Option<usize> {
    let LogicalPlan::Limit(limit) = query else { return None };
    let Some(Expr::Literal(ScalarValue::Int64(Some(rows)), _)) = limit.fetch.as_deref() else { return None };
    let is_column = |expr: &Expr| matches!(expr.clone().unalias(), Expr::Column(_));
    let mut node = &*limit.input;
    loop {
        node = match node {
            LogicalPlan::Projection(projection) if projection.expr.iter().all(is_column) => &projection.input,
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::TableScan(_) => return usize::try_from(*rows).ok(),
            _ => return None,
        };
    }
}
