//! A timestamp without a zone, beside one with a zone, is in the zone of the session.
//!
//! Coercion would read it in the zone of the other. But while the session has no zone, `now()` and every `TIMESTAMPTZ`
//! are instants in UTC that have none in their type.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, cast};

use super::{any_expr, compared, rewrite_exprs};

pub(super) fn compare(node: LogicalPlan, config: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let has_zoned_column = |input: &LogicalPlan| input.schema().fields().iter().any(|it| has_zone(it.data_type()));
    let may_have_zone = node.inputs().into_iter().any(has_zoned_column)
        || any_expr(&node, |expr| expr.exists(|part| Ok(brings_zone(part))))?;
    if !may_have_zone {
        return Ok(Transformed::no(node));
    }
    let zone: Arc<str> = config.execution.time_zone.as_deref().unwrap_or("+00:00").into();
    rewrite_exprs(
        node,
        |_| true,
        |expr, schema| {
            expr.transform_up(|mut part| {
                let has_changed = in_zone(&mut part, &zone, schema).is_some();
                Ok(Transformed::new_transformed(part, has_changed))
            })
        },
    )
}

fn has_zone(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(_)))
}

fn brings_zone(part: &Expr) -> bool {
    match part {
        Expr::Cast(cast) => has_zone(cast.field.data_type()),
        Expr::OuterReferenceColumn(field, _) => has_zone(field.data_type()),
        Expr::ScalarSubquery(subquery)
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => {
            subquery.subquery.schema().fields().iter().any(|field| has_zone(field.data_type()))
        }
        _ => false,
    }
}

fn in_zone(expr: &mut Expr, zone: &Arc<str>, schema: &DFSchema) -> Option<()> {
    let move_to_zone = |operand: &mut Expr, unit: TimeUnit| {
        *operand = cast(std::mem::take(operand), DataType::Timestamp(unit, Some(zone.clone())));
    };
    let is_difference = matches!(expr, Expr::BinaryExpr(binary) if binary.op == Operator::Minus);
    let operands = match (is_difference, expr) {
        (true, Expr::BinaryExpr(binary)) => vec![&mut *binary.left, &mut *binary.right],
        (
            _,
            Expr::InSubquery(InSubquery { expr: operand, subquery, .. })
            | Expr::SetComparison(SetComparison { expr: operand, subquery, .. }),
        ) => {
            // Whichever side has no zone then takes that of the operand.
            let listed = subquery.subquery.schema().fields().first()?.data_type();
            return match (operand.get_type(schema).ok()?, listed) {
                (DataType::Timestamp(unit, own), DataType::Timestamp(_, other)) if own.is_some() != other.is_some() => {
                    move_to_zone(operand, unit);
                    Some(())
                }
                _ => None,
            };
        }
        (_, other) => compared(other)?,
    };
    let types: Vec<DataType> = operands.iter().map(|operand| operand.get_type(schema).ok()).collect::<Option<_>>()?;
    types.iter().any(has_zone).then_some(())?;
    let mut outcome = None;
    for (operand, data_type) in operands.into_iter().zip(types) {
        if let DataType::Timestamp(unit, None) = data_type {
            move_to_zone(operand, unit);
            outcome = Some(());
        }
    }
    outcome
}
