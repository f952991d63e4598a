//! The Table API: queries built step by step, which mix freely with SQL.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{JoinType, TableReference};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::utils::find_window_exprs;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SortExpr};
use vaterite_bridge::Output;

use crate::statements::Sink;
use crate::{Error, Explanation, FileFormat, QueryResult, Result, Run, TableEnvironment, WriteMode};

/// A query that has not run yet, from [`TableEnvironment::table`] or [`TableEnvironment::sql`].
///
/// Each step is checked at once, and gives a new table. Expressions are DataFusion's. A table is planned as
/// its SQL would be, and [`TableEnvironment::create_view`] makes it readable from SQL.
///
/// ```
/// use datafusion::functions_aggregate::expr_fn::sum;
/// use datafusion::prelude::{col, lit};
/// use vaterite_datafusion::{Options, TableEnvironment};
///
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let environment = TableEnvironment::new(Options::default());
/// environment.run_script("CREATE TABLE rides (dock INT, minutes INT) AS VALUES (1, 5), (1, 9), (2, 4)").await?;
///
/// let totals = environment.table("rides").await?.group_by([col("dock")]).aggregate([sum(col("minutes")).alias("total")])?;
/// environment.create_view("busy", &totals.filter(col("total").gt(lit(10)))?)?;
/// assert_eq!(environment.sql("SELECT dock FROM busy").await?.collect().await?.row_count(), 1);
/// # Ok::<(), vaterite_datafusion::Error>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Table<'e> {
    pub(crate) environment: &'e TableEnvironment,
    pub(crate) bound: Arc<LogicalPlan>,
}

/// A table with its grouping columns, waiting for [`GroupedTable::aggregate`].
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupedTable<'e> {
    table: Table<'e>,
    keys: Vec<Expr>,
}

impl<'e> Table<'e> {
    /// The names and types of its columns.
    pub fn schema(&self) -> SchemaRef {
        self.bound.schema().inner().clone()
    }

    /// The same rows under another table name, by which columns can be qualified, as in a self-join.
    pub fn alias(&self, name: &str) -> Result<Self> {
        self.then(|plan| plan.alias(TableReference::bare(name)))
    }

    /// Computes these columns, which may call window functions.
    pub fn select(&self, columns: impl IntoIterator<Item = Expr>) -> Result<Self> {
        let columns: Vec<Expr> = columns.into_iter().collect();
        let windows = find_window_exprs(&columns);
        self.then(|plan| {
            LogicalPlanBuilder::from(LogicalPlanBuilder::window_plan(plan.build()?, windows)?).project(columns)
        })
    }

    /// Keeps the rows for which `predicate` is true.
    pub fn filter(&self, predicate: Expr) -> Result<Self> {
        self.then(|plan| plan.filter(predicate))
    }

    /// Groups by `keys`. Without any, all rows form one group.
    pub fn group_by(&self, keys: impl IntoIterator<Item = Expr>) -> GroupedTable<'e> {
        GroupedTable { table: self.clone(), keys: keys.into_iter().collect() }
    }

    /// Removes duplicate rows.
    pub fn distinct(&self) -> Result<Self> {
        self.then(LogicalPlanBuilder::distinct)
    }

    /// Joins with `right`. Two rows match where `condition` is true.
    pub fn join(&self, kind: JoinType, right: &Self, condition: Expr) -> Result<Self> {
        self.combine(right, |left, right| LogicalPlanBuilder::from(left).join_on(right, kind, [condition])?.build())
    }

    /// Pairs each row with each row of `right`.
    pub fn cross_join(&self, right: &Self) -> Result<Self> {
        self.combine(right, |left, right| LogicalPlanBuilder::from(left).cross_join(right)?.build())
    }

    /// `UNION`. Set operations match columns by position.
    pub fn union(&self, other: &Self) -> Result<Self> {
        self.union_all(other)?.distinct()
    }

    /// `UNION ALL`.
    pub fn union_all(&self, other: &Self) -> Result<Self> {
        self.combine(other, |left, right| LogicalPlanBuilder::from(left).union(right)?.build())
    }

    /// `INTERSECT`.
    pub fn intersect(&self, other: &Self) -> Result<Self> {
        self.distinct()?.intersect_all(other)
    }

    /// `INTERSECT ALL`.
    pub fn intersect_all(&self, other: &Self) -> Result<Self> {
        self.combine(other, |left, right| LogicalPlanBuilder::intersect(left, right, true))
    }

    /// `EXCEPT`.
    pub fn except(&self, other: &Self) -> Result<Self> {
        self.distinct()?.except_all(other)
    }

    /// `EXCEPT ALL`.
    pub fn except_all(&self, other: &Self) -> Result<Self> {
        self.combine(other, |left, right| LogicalPlanBuilder::except(left, right, true))
    }

    /// Orders the rows. As in SQL, the order holds for a [`limit`](Self::limit) and for the result, not past other steps.
    pub fn order_by(&self, keys: impl IntoIterator<Item = SortExpr>) -> Result<Self> {
        self.then(|plan| plan.sort(keys.into_iter().collect::<Vec<_>>()))
    }

    /// Skips `offset` rows, and keeps at most `fetch` of the rest.
    pub fn limit(&self, offset: usize, fetch: Option<usize>) -> Result<Self> {
        let most = usize::try_from(i64::MAX).unwrap_or(usize::MAX);
        self.then(|plan| plan.limit(offset.min(most), fetch.map(|fetch| fetch.min(most))))
    }

    /// Plans it without running it.
    pub async fn explain(&self) -> Result<Explanation> {
        self.environment.pipeline().explain(vec![Output::of(self.environment.up_to_date(&self.bound).await?)]).await
    }

    /// Records that its rows are to be written to a file, or into a folder if `path` has no extension.
    ///
    /// Nothing runs before [`TableEnvironment::execute`]. That replaces a file, and refuses a folder that has files.
    pub fn write_to(&self, path: impl AsRef<Path>, format: FileFormat) -> Result<()> {
        self.record_file(path.as_ref(), format, None)
    }

    /// Like [`write_to`](Self::write_to), and `mode` says what becomes of the files that are there.
    pub fn write_to_with(&self, path: impl AsRef<Path>, format: FileFormat, mode: WriteMode) -> Result<()> {
        self.record_file(path.as_ref(), format, Some(mode))
    }

    fn record_file(&self, path: &Path, format: FileFormat, mode: Option<WriteMode>) -> Result<()> {
        let sink = Sink::file(self.bound.clone(), path, format, mode)?;
        self.environment.recorded.lock().push(sink);
        Ok(())
    }

    /// Records that its rows are to be added to a table, column by column in order.
    ///
    /// Nothing runs before [`TableEnvironment::execute`].
    pub async fn insert_into(&self, table: &str) -> Result<()> {
        let sink = Sink::table(self.bound.clone(), table, &self.environment.table(table).await?.schema())?;
        self.environment.recorded.lock().push(sink);
        Ok(())
    }

    /// Plans it, ready to run.
    pub async fn run(&self) -> Result<Run> {
        self.environment.pipeline().prepare(self.environment.up_to_date(&self.bound).await?).await
    }

    /// Runs it to its end.
    pub async fn collect(&self) -> Result<QueryResult> {
        self.run().await?.collect().await
    }

    pub(crate) fn plan_for(&self, environment: &TableEnvironment) -> Result<LogicalPlan> {
        if !std::ptr::eq(self.environment, environment) {
            return Err(Error::sql("the table belongs to another environment"));
        }
        Ok(LogicalPlan::clone(&self.bound))
    }

    pub(crate) fn then(
        &self,
        step: impl FnOnce(LogicalPlanBuilder) -> EngineResult<LogicalPlanBuilder>,
    ) -> Result<Self> {
        Ok(Self { bound: Arc::new(step(LogicalPlanBuilder::from(self.bound.clone()))?.build()?), ..*self })
    }

    fn combine(
        &self,
        other: &Self,
        step: impl FnOnce(LogicalPlan, LogicalPlan) -> EngineResult<LogicalPlan>,
    ) -> Result<Self> {
        let other = other.plan_for(self.environment)?;
        self.then(|plan| Ok(step(plan.build()?, other)?.into()))
    }
}

impl<'e> GroupedTable<'e> {
    /// A row for each group: its keys, then the results of these aggregate functions.
    pub fn aggregate(self, calls: impl IntoIterator<Item = Expr>) -> Result<Table<'e>> {
        self.table.then(|plan| plan.aggregate(self.keys, calls))
    }
}

impl fmt::Debug for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.bound.schema().field_names()).finish()
    }
}
