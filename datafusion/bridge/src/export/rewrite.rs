//! Operators and subqueries that DataFusion cannot run, rewritten into those it can.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType as ArrowType, Field};
use datafusion::logical_expr::binary::comparison_coercion;
use vaterite_algebra::{
    AggregateCall, Comparison, DataType, ExprId, ExprKind, Function, HashJoin, NodeId, OnFailure, Plan, SetOperation,
    Shipping, Side, SubqueryKind, Test, Value,
};

use crate::{Error, Result, types};

/// Any set operation but `UNION ALL`.
pub(crate) fn set_operation(plan: &Plan, operation: &SetOperation, inputs: &[NodeId]) -> Result<NodeId> {
    Ok(operation
        .to_joins(plan, inputs, |join| HashJoin::new(join, Side::Right).with_shipping(Shipping::Repartition))?)
}

/// An uncorrelated `EXISTS`, as `(SELECT true ... LIMIT 1) IS NOT NULL`.
pub(super) fn exists(plan: &Plan, node: NodeId) -> Result<ExprId> {
    let found = plan.build_on(node).limit(0, Some(1))?.project(&[("found", plan.literal(true))])?;
    Ok(plan.is(Test::NotNull, scalar(plan, found.node(), DataType::Boolean)))
}

/// An uncorrelated `operand op ANY (node)`, over aggregates of the subquery's values.
pub(super) fn any(plan: &Plan, operand: ExprId, op: Comparison, node: NodeId) -> Result<ExprId> {
    let &[column] = plan.node(node).columns() else {
        return Err(Error::unsupported("a comparison with a subquery that has not exactly one column"));
    };
    let arrow_type = |expr| types::to_arrow(plan.expr(expr).data_type());
    let common = comparison_coercion(&arrow_type(operand)?, &arrow_type(plan.reference(column))?)
        .ok_or_else(|| Error::unsupported("a comparison with a subquery of an unlike type"))?;
    let value_type = types::from_arrow(&common);
    let cast = |expr| plan.make_expr(ExprKind::Cast(OnFailure::Error), &[expr], value_type.clone());
    let operand = cast(operand);
    let value = cast(plan.reference(column));

    let summary = |call: AggregateCall, data_type: &DataType| -> Result<ExprId> {
        let aggregate = plan.build_on(node).aggregate(&[], vec![("summary", data_type.clone(), call)])?;
        Ok(scalar(plan, aggregate.node(), data_type.clone()))
    };
    let call = |name: &str, argument: ExprId| AggregateCall::new(Function::new(name), vec![argument]);
    let against = |op, extreme: &str| -> Result<ExprId> {
        Ok(plan.compare(op, operand, summary(call(extreme, value), &value_type)?))
    };
    // Whether some value that is not NULL compares so. It is NULL if the operand is, or if there is no such value.
    let matched = match op {
        Comparison::Lt | Comparison::LtEq => against(op, "max")?,
        Comparison::Gt | Comparison::GtEq => against(op, "min")?,
        Comparison::NotEq | Comparison::Distinct => {
            plan.or([against(Comparison::NotEq, "min")?, against(Comparison::NotEq, "max")?])
        }
        Comparison::Eq | Comparison::NotDistinct => {
            let mut gather = call("array_agg", value);
            gather.filter = Some(plan.is(Test::NotNull, value));
            let list = types::from_arrow(&ArrowType::List(Arc::new(Field::new_list_field(common, true))));
            plan.call(&Function::new("array_has"), &[summary(gather, &list)?, operand], DataType::Boolean)
        }
        other => return Err(Error::unsupported(format!("`{other:?} ANY`"))),
    };
    // NULL if the subquery has no rows.
    let has_null = summary(call("bool_or", plan.is(Test::Null, value)), &DataType::Boolean)?;
    let if_operand_is_null = |then, otherwise| {
        plan.make_expr(ExprKind::Case, &[plan.is(Test::Null, operand), then, otherwise], DataType::Boolean)
    };
    Ok(match op {
        Comparison::NotDistinct => if_operand_is_null(plan.is(Test::True, has_null), plan.is(Test::True, matched)),
        Comparison::Distinct => {
            let has_value = plan.is(Test::NotNull, summary(call("min", value), &value_type)?);
            if_operand_is_null(has_value, plan.is(Test::True, plan.or([has_null, matched])))
        }
        _ => {
            let unknown = plan.and([has_null, plan.typed_literal(Value::Null, DataType::Boolean)]);
            plan.and([plan.is(Test::NotNull, has_null), plan.or([matched, unknown])])
        }
    })
}

fn scalar(plan: &Plan, node: NodeId, data_type: DataType) -> ExprId {
    plan.make_expr(ExprKind::Subquery { kind: SubqueryKind::Scalar, node }, &[], data_type)
}

/// The union of `inputs`, as a tree of unions by `unite`. DataFusion's time for one grows with the square of its inputs.
pub(crate) fn in_narrow_unions<T: Clone>(mut inputs: Vec<T>, unite: impl Fn(Vec<T>) -> Result<T>) -> Result<T> {
    const WIDEST_UNION: usize = 64;
    let united = |part: &[T]| if let [only] = part { Ok(only.clone()) } else { unite(part.to_vec()) };
    while inputs.len() > WIDEST_UNION {
        let size = inputs.len().div_ceil(inputs.len().div_ceil(WIDEST_UNION));
        inputs = inputs.chunks(size).map(united).collect::<Result<_>>()?;
    }
    united(&inputs)
}
