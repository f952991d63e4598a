//! Sampling while planning, for tables that were not analyzed.
//!
//! A guessed filter below a join may put the wrong table on the build side. So the columns of such filters are sampled,
//! as far as that costs a small share of the statement. Costs are counted in values read, and never by the clock.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::catalog::{MemTable, TableProvider};
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableProviderFilterPushDown, TableType, ident};
use hashbrown::{HashMap, HashSet};
use vaterite_algebra::{ColumnId, ColumnSet, Comparison, ExprId, ExprKind, Filter, Join, NodeId, Plan, Scan, Table};
use vaterite_metadata::estimation::defaults::TABLE_ROWS;

use super::draws::{self, BLOCKS, Extent};
use crate::import::import;
use crate::{CatalogTable, Storage, Tables, query_of};

/// A statement that reads fewer values is over before a better plan could pay for its samples.
const LEAST_COST: f64 = 2e6;
/// The share of a statement's cost that its samples may add.
const MOST_SHARE: f64 = 0.1;
/// The values of a column that are decoded to get one batch: about a page of Parquet.
const BLOCK_COST: f64 = 65_536.0;

/// Adds to `tables` the samples that `statements` pay for. A table that cannot be read gets none, and fails later.
pub(crate) async fn sample_for(statements: &[&LogicalPlan], tables: &mut Tables, state: &SessionState) {
    let most_cost: f64 = tables.iter().map(|table| cost_of(table, table.arrow_schema().fields().len())).sum();
    let is_wanted = state.config_options().execution.collect_statistics && most_cost >= LEAST_COST;
    if !is_wanted || !tables.iter().any(|table| can_sample(table)) {
        return;
    }
    let mut choices = choose(statements, tables, state).unwrap_or_default();
    choices.retain(|choice| !tables.is_sampled(&choice.table));
    for Choice { table, columns, extent, .. } in choices {
        match draws::sample(&table, columns, extent, state).await {
            Ok(Some(drawn)) => {
                let mut description = Table::clone(&table.description());
                let statistics = Arc::make_mut(&mut description.statistics);
                statistics.rows = drawn.rows.map(|rows| rows as f64).or(statistics.rows);
                statistics.sample = Some(drawn.sample);
                tables.set_sampled(&table, description);
            }
            Ok(None) => {}
            Err(cause) => tracing::debug!(table = &*table.description().name, %cause, "the table cannot be sampled"),
        }
    }
}

/// Whether the table has no statistics from `analyze`, and can be read twice.
fn can_sample(table: &CatalogTable) -> bool {
    let description = table.description();
    let statistics = &description.statistics;
    if table.is_stream() || statistics.frequencies.is_some() {
        return false;
    }
    match table.storage() {
        Storage::Absent(_) => false,
        // A pipe has no size.
        Storage::Memory(_) | Storage::Files(_) => statistics.rows.is_some(),
        Storage::Foreign(provider) if table.listing().is_some() || provider.is::<MemTable>() => {
            statistics.rows.is_some()
        }
        // A provider that takes filters looks its rows up. Any other may hand on a stream that can be read only once.
        Storage::Foreign(provider) => provider.table_type() == TableType::Base && takes_filters(&**provider),
    }
}

fn takes_filters(provider: &dyn TableProvider) -> bool {
    let Some(filter) = provider.schema().fields().first().map(|field| ident(field.name()).is_not_null()) else {
        return false;
    };
    let answers = provider.supports_filters_pushdown(&[&filter]);
    answers.is_ok_and(|answers| !answers.contains(&TableProviderFilterPushDown::Unsupported))
}

/// The values that are decoded to read so many columns. A line of text is parsed whole.
fn cost_of(table: &CatalogTable, columns: usize) -> f64 {
    let description = table.description();
    let is_text = table.listing().is_some_and(|listing| !listing.options().format.is::<ParquetFormat>());
    let decoded = if is_text { description.columns.len() } else { columns.max(1) };
    description.statistics.rows.unwrap_or(TABLE_ROWS) * decoded as f64
}

struct Choice {
    table: Arc<CatalogTable>,
    columns: Vec<usize>,
    extent: Extent,
    cost: f64,
}

/// The cheapest samples that fit into the budget.
fn choose(statements: &[&LogicalPlan], tables: &Tables, state: &SessionState) -> Option<Vec<Choice>> {
    let plan = Plan::new();
    let roots = statements.iter().map(|statement| import(&plan, query_of(statement), tables, state).ok());
    let survey = Survey::of(&plan, roots.collect::<Option<_>>()?);
    let table_of = |scan: &Scan| tables.iter().find(|table| Arc::ptr_eq(&table.description(), &scan.table));
    let cost_of_scan = |scan: &&Scan| {
        let read = scan.columns.iter().filter(|(column, _)| survey.read.contains(column)).count();
        Some(cost_of(table_of(scan)?, read))
    };
    let cost: f64 = survey.scans.iter().filter_map(cost_of_scan).sum();
    if !survey.has_join || cost < LEAST_COST {
        return None;
    }

    let mut budget = cost * MOST_SHARE;
    let mut choices: Vec<Choice> = Vec::new();
    for table in survey.scans.iter().filter_map(|scan| table_of(scan)).filter(|table| can_sample(table)) {
        if !choices.iter().any(|choice| Arc::ptr_eq(&choice.table, table)) {
            choices.extend(choice_for(table, &survey, budget));
        }
    }
    choices.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    choices.retain(|choice| {
        budget -= choice.cost;
        budget >= 0.0
    });
    Some(choices)
}

fn choice_for(table: &Arc<CatalogTable>, survey: &Survey<'_>, budget: f64) -> Option<Choice> {
    let description = table.description();
    let tests = || survey.tests.iter().filter(|test| Arc::ptr_eq(test.table, &description));
    let columns_from = |least: Doubt| {
        let columns = tests().filter(|test| test.doubt >= least).flat_map(|test| test.columns.iter().copied());
        Vec::from_iter(columns.collect::<BTreeSet<_>>())
    };
    let choice = |columns, extent, cost| Some(Choice { table: table.clone(), columns, extent, cost });
    let tested = columns_from(Doubt::Range);
    if description.statistics.rows.is_none() {
        // Even without a filter, it is worth knowing whether the table is small.
        let cost = BLOCK_COST * tested.len().max(1) as f64;
        return choice(tested, Extent::Start, cost);
    }
    tests().find(|test| test.doubt > Doubt::Range)?;
    let cost = cost_of(table, tested.len());
    if cost <= budget / 2.0 {
        return choice(tested, Extent::Whole, cost);
    }
    // Extremes tell more of a sorted column than a few blocks do.
    let guessed = columns_from(Doubt::Guess);
    let cost = BLOCK_COST * (BLOCKS * guessed.len()) as f64;
    if guessed.is_empty() { None } else { choice(guessed, Extent::Blocks, cost) }
}

/// How far the estimate of a test is to be doubted, given a column's extremes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    /// The extremes tell much of a range.
    Range,
    /// It is an equality, for which all values between the extremes are taken to occur equally often.
    Spread,
    Guess,
}

/// A condition on one scan, with no `AND` or `OR` at its top.
struct Test<'a> {
    table: &'a Arc<Table>,
    columns: Vec<usize>,
    doubt: Doubt,
}

/// What a statement, as it was written, does with its tables.
#[derive(Default)]
struct Survey<'a> {
    scans: Vec<&'a Scan>,
    read: HashSet<ColumnId>,
    tests: Vec<Test<'a>>,
    has_join: bool,
}

impl<'a> Survey<'a> {
    fn of(plan: &'a Plan, mut pending: Vec<NodeId>) -> Self {
        let mut survey = Self::default();
        survey.read.extend(pending.iter().flat_map(|&root| plan.node(root).columns()));
        let mut seen = HashSet::new();
        let mut conditions = Vec::new();
        while let Some(id) = pending.pop() {
            let node = plan.node(id);
            let subqueries = plan.subqueries(id);
            node.for_each_expr(|expr| survey.read.extend(plan.expr(expr).columns()));
            survey.scans.extend(node.operator::<Scan>());
            survey.has_join |= node.operator::<Join>().is_some() || !subqueries.is_empty();
            conditions.extend(node.operator::<Filter>().map(|filter| filter.predicate));
            conditions.extend(node.operator::<Join>().map(|join| join.condition));
            pending.extend(node.inputs().iter().copied().chain(subqueries).filter(|&below| seen.insert(below)));
        }

        let owners = survey.scans.iter().flat_map(|&scan| scan.columns.iter().map(move |&(column, _)| (column, scan)));
        let owners: HashMap<ColumnId, &Scan> = owners.collect();
        while let Some(condition) = conditions.pop() {
            match plan.expr(condition).parts() {
                (ExprKind::And | ExprKind::Or | ExprKind::Not, parts) => conditions.extend(parts),
                _ => survey.tests.extend(Test::of(plan, condition, &owners)),
            }
        }
        survey
    }
}

impl<'a> Test<'a> {
    fn of(plan: &Plan, condition: ExprId, owners: &HashMap<ColumnId, &'a Scan>) -> Option<Self> {
        let expr = plan.expr(condition);
        let read: &ColumnSet = expr.columns();
        let scan = *owners.get(&read.iter().next()?).filter(|_| !expr.is_volatile() && !expr.has_subquery())?;
        let columns = read.iter().map(|column| scan.position(column)).collect::<Option<_>>()?;
        let has_extremes = |&operand: &ExprId| {
            let statistics = plan.widened_column(operand).and_then(|column| scan.statistics(column));
            statistics.is_some_and(|it| it.min.as_ref().and_then(|min| min.as_f64()).is_some())
        };
        let doubt = match expr.parts() {
            (_, operands) if read.len() > 1 || !operands.iter().any(has_extremes) => Doubt::Guess,
            (ExprKind::Compare(Comparison::Eq | Comparison::NotEq) | ExprKind::InList, _) => Doubt::Spread,
            (ExprKind::Compare(_) | ExprKind::Is(_), _) => Doubt::Range,
            _ => Doubt::Guess,
        };
        Some(Self { table: &scan.table, columns, doubt })
    }
}
