//! An exported plan, restated in the nodes that survive `datafusion-proto` and a cut into stages.
//!
//! | File | Restates |
//! |---|---|
//! | `mod` | extension nodes, and the guards that physical planning would have added |
//! | `leaves` | scans, `VALUES` and empty relations |
//! | `subqueries` | scalar subqueries, as cross joins |

mod leaves;
mod subqueries;

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinConstraint, JoinType};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Aggregate, Expr, Extension, Join, LogicalPlan, ScalarUDF, Window};

use super::join_node::{Algorithm, JoinNode};
use super::one_phase::OnePhaseNode;
use super::padding::{always, unknown};
use super::single_value::SingleValue;
use super::{filtered, projected};
use crate::spool::SpoolNode;
use crate::{Error, Result};

/// The functions that a restated plan may call, beyond DataFusion's.
pub(crate) fn own_functions() -> Vec<ScalarUDF> {
    vec![always(), SingleValue::new().into()]
}

/// `exported`, with the same joins in the same order.
pub(crate) fn in_standard_nodes(exported: LogicalPlan) -> Result<LogicalPlan> {
    let mut subqueries = subqueries::Joiner::default();
    let restated = exported.transform_up_with_subqueries(|node| {
        let restated = restate(node, &mut subqueries);
        let restated = restated.map_err(|error| datafusion::error::DataFusionError::External(error.into()))?;
        Ok(Transformed::yes(Arc::unwrap_or_clone(restated)))
    });
    Ok(restated?.data)
}

fn restate(node: LogicalPlan, subqueries: &mut subqueries::Joiner) -> Result<Arc<LogicalPlan>> {
    match node {
        LogicalPlan::TableScan(scan) => leaves::scan(scan),
        LogicalPlan::Values(values) => leaves::values(values.values, values.schema),
        LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row => leaves::values(Vec::new(), empty.schema),
        LogicalPlan::Union(mut union) if union.inputs.len() == 1 => Ok(union.inputs.remove(0)),
        LogicalPlan::RecursiveQuery(_) => Err(Error::unsupported("a recursive query on a cluster")),
        LogicalPlan::Extension(Extension { node }) => {
            if let Some(decided) = node.as_any().downcast_ref::<JoinNode>() {
                join(decided, subqueries)
            } else if let (true, [input]) =
                (node.as_any().is::<OnePhaseNode>() || node.as_any().is::<SpoolNode>(), &node.inputs()[..])
            {
                Ok(Arc::new(LogicalPlan::clone(input)))
            } else {
                Err(Error::unsupported(format!("the extension node {} on a cluster", node.name())))
            }
        }
        LogicalPlan::Aggregate(aggregate) => subqueries.remove(LogicalPlan::Aggregate(without_shortcut(aggregate))),
        LogicalPlan::Window(window) if window.window_expr.iter().any(loses_a_clause) => {
            Err(Error::unsupported("a window function with FILTER or IGNORE NULLS on a cluster"))
        }
        LogicalPlan::Window(window) => subqueries.remove(LogicalPlan::Window(with_varying_keys(window)?)),
        other => subqueries.remove(other),
    }
}

fn join(decided: &JoinNode, subqueries: &mut subqueries::Joiner) -> Result<Arc<LogicalPlan>> {
    let ([build, probe], kind) = (decided.inputs.clone(), decided.join_type);
    let build_width = build.schema().fields().len();
    let mut filter = decided.filter.clone();
    // Any join on keys may become a merge join, whose filter DataFusion forgets to renumber.
    let filter_above = filter.take_if(|_| kind == JoinType::Inner && !decided.on.is_empty());
    let (on, nulls, null_aware) =
        (decided.on.clone(), decided.null_equality, decided.algorithm == Algorithm::NullAwareHash);
    let join = Join::try_new(build, probe, on, filter, kind, JoinConstraint::On, nulls, null_aware)?;
    let joined = subqueries.remove(LogicalPlan::Join(join))?;
    if let Some(predicate) = filter_above {
        return subqueries.remove(Arc::unwrap_or_clone(filtered(joined, predicate)));
    }
    let schema = joined.schema().clone();
    let padded = match kind {
        JoinType::Left => build_width..schema.fields().len(),
        JoinType::Right => 0..build_width,
        JoinType::Full => 0..schema.fields().len(),
        _ => return Ok(joined),
    };
    // See `padding`. Which columns DataFusion will take for constant is not known yet.
    let mut outputs: Vec<Expr> = schema.iter().map(Expr::from).collect();
    for output in &mut outputs[padded] {
        *output = unknown(output.clone())?;
    }
    projected(joined, outputs, schema)
}

/// Whether the call would reach the executors without a clause that changes its result.
fn loses_a_clause(call: &Expr) -> bool {
    let Expr::WindowFunction(call) = call.clone().unalias() else { return false };
    call.params.filter.is_some() || call.params.null_treatment == Some(NullTreatment::IgnoreNulls)
}

/// DataFusion does not sort by a key that it knows to be constant. A later stage does not know, and fails.
fn with_varying_keys(mut window: Window) -> Result<Window> {
    let calls = window.window_expr.iter().map(|call| call.clone().unalias());
    let keys =
        calls.flat_map(|call| if let Expr::WindowFunction(it) = call { it.params.partition_by } else { Vec::new() });
    let (keys, schema): (Vec<Expr>, _) = (keys.collect(), window.input.schema().clone());
    let outputs = schema.iter().map(Expr::from).map(|it| if keys.contains(&it) { unknown(it) } else { Ok(it) });
    window.input = projected(window.input, outputs.collect::<Result<_>>()?, schema)?;
    Ok(window)
}

/// See `shortcuts`. The rule cannot be taken out of another planner, but above a filter no statistics are exact.
fn without_shortcut(mut aggregate: Aggregate) -> Aggregate {
    let reads_table = matches!(aggregate.input.inputs()[..], [LogicalPlan::TableScan(_)]);
    if aggregate.group_expr.is_empty() && !reads_table {
        aggregate.input = filtered(aggregate.input, always().call(Vec::new()));
    }
    aggregate
}
