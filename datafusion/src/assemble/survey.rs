//! Whether a plan can be built without DataFusion's physical rules, and its scans.

use std::sync::{Arc, LazyLock};

use datafusion::catalog::{MemTable, ScanArgs, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::config::OptimizerOptions;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Subquery, TableScan};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use hashbrown::{HashMap, HashSet};

use super::Operator;
use crate::catalog::{CsvTable, EveryFolder};
use crate::export::{JoinNode, OnePhaseNode, address};
use crate::spool::SpoolNode;

pub(crate) struct Survey<'a> {
    pub(super) root: &'a LogicalPlan,
    /// By the address of their node.
    scans: HashMap<usize, Operator>,
    /// By the address of the root of the query that holds them.
    subqueries: HashMap<usize, Vec<&'a Subquery>>,
}

/// Whether the session leaves its physical rules and their settings as they come, so that nobody would miss them.
fn has_stock_rules(state: &SessionState) -> bool {
    static STOCK: LazyLock<(PhysicalOptimizer, OptimizerOptions)> = LazyLock::new(Default::default);
    let (rules, settings) = (state.physical_optimizers().iter(), state.config_options());
    rules.map(|rule| rule.name()).eq(STOCK.0.rules.iter().map(|rule| rule.name()))
        && settings.optimizer == STOCK.1
        && settings.execution.hash_join_buffering_capacity == 0
}

/// The scan of any other may be a plan of its own, or take part in DataFusion's rules.
fn is_known(provider: &Arc<dyn TableProvider>) -> bool {
    provider.is::<ListingTable>()
        || provider.is::<MemTable>()
        || provider.is::<CsvTable>()
        || provider.is::<EveryFolder>()
}

/// The first node from `node` down that is not a projection.
pub(super) fn below_projections(mut node: &LogicalPlan) -> &LogicalPlan {
    while let LogicalPlan::Projection(projection) = node {
        node = &projection.input;
    }
    node
}

fn reads_one_table(node: &LogicalPlan) -> bool {
    match below_projections(node) {
        LogicalPlan::Filter(filter) => matches!(below_projections(&filter.input), LogicalPlan::TableScan(_)),
        other => matches!(other, LogicalPlan::TableScan(_)),
    }
}

/// DataFusion's rules can answer from a table's statistics, read it in another order, and stop operators early.
fn gains_from_rules(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Limit(limit) => !matches!(*limit.input, LogicalPlan::Sort(_)),
        LogicalPlan::Sort(sort) => reads_one_table(&sort.input),
        LogicalPlan::Aggregate(Aggregate { group_expr, input, .. }) => {
            group_expr.is_empty() && matches!(below_projections(input), LogicalPlan::TableScan(_))
        }
        _ => false,
    }
}

/// The expressions of a node that can be built here.
fn expressions(node: &LogicalPlan) -> Option<Vec<&Expr>> {
    Some(match node {
        _ if gains_from_rules(node) => return None,
        LogicalPlan::Projection(projection) => projection.expr.iter().collect(),
        LogicalPlan::Filter(filter) => vec![&filter.predicate],
        LogicalPlan::Aggregate(aggregate) => aggregate.aggr_expr.iter().collect(),
        LogicalPlan::Window(window) => window.window_expr.iter().collect(),
        LogicalPlan::Values(values) => values.values.iter().flatten().collect(),
        LogicalPlan::TableScan(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => Vec::new(),
        LogicalPlan::Union(_) | LogicalPlan::EmptyRelation(_) => Vec::new(),
        _ if let Some(join) = JoinNode::of(node) => join.exprs().collect(),
        _ if OnePhaseNode::within(node).is_some() || SpoolNode::of(node).is_some() => Vec::new(),
        _ => return None,
    })
}

/// Adds the scalar subqueries of `expr` to `found`, unless it needs an operator that only DataFusion adds.
fn collect_subqueries<'a>(expr: &'a Expr, found: &mut Vec<&'a Subquery>) -> Option<()> {
    let walk = expr.apply(|part| {
        match part {
            Expr::ScalarSubquery(it) if !found.iter().any(|known| Arc::ptr_eq(&known.subquery, &it.subquery)) => {
                found.push(it)
            }
            Expr::ScalarFunction(call) if call.func.as_async().is_some() => return Ok(TreeNodeRecursion::Stop),
            Expr::AggregateFunction(call) if !call.params.order_by.is_empty() => return Ok(TreeNodeRecursion::Stop),
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    });
    matches!(walk, Ok(TreeNodeRecursion::Continue)).then_some(())
}

type Scan<'a> = (usize, &'a TableScan, Arc<dyn TableProvider>);

impl<'a> Survey<'a> {
    /// Nothing has been asked of a table if there is no survey.
    pub(crate) async fn of(root: &'a LogicalPlan, state: &SessionState) -> Result<Option<Self>> {
        let mut survey = Self { root, scans: HashMap::new(), subqueries: HashMap::new() };
        let Some(scans) = has_stock_rules(state).then(|| survey.walk()).flatten() else { return Ok(None) };
        for (address, scan, provider) in scans {
            let arguments = ScanArgs::default().with_projection(scan.projection.as_deref()).with_limit(scan.fetch);
            let planned = provider.scan_with_args(state, arguments.with_filters(Some(&scan.filters))).await?;
            survey.scans.insert(address, planned.into_inner());
        }
        Ok(Some(survey))
    }

    fn walk(&mut self) -> Option<Vec<Scan<'a>>> {
        let (mut queries, mut scans) = (vec![self.root], Vec::new());
        while let Some(query) = queries.pop() {
            let hashbrown::hash_map::Entry::Vacant(entry) = self.subqueries.entry(address(query)) else { continue };
            let (mut pending, mut seen, subqueries) = (vec![query], HashSet::new(), entry.insert(Vec::new()));
            while let Some(node) = pending.pop() {
                expressions(node)?.into_iter().try_for_each(|expr| collect_subqueries(expr, subqueries))?;
                if let LogicalPlan::TableScan(scan) = node {
                    scans.push((address(node), scan, source_as_provider(&scan.source).ok().filter(is_known)?));
                }
                queries.extend(SpoolNode::of(node).map(SpoolNode::block));
                pending.extend(node.inputs().into_iter().filter(|input| seen.insert(address(input))));
            }
            queries.extend(subqueries.iter().map(|it| &*it.subquery));
        }
        Some(scans)
    }

    pub(super) fn subqueries_of(&self, query: &LogicalPlan) -> &[&'a Subquery] {
        self.subqueries.get(&address(query)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn scan(&self, node: &LogicalPlan) -> Result<&Operator> {
        self.scans.get(&address(node)).ok_or_else(|| internal_datafusion_err!("the survey has missed a scan"))
    }
}
