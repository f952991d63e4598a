//! Operators and subqueries that DataFusion cannot run, restated with those it can.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType as ArrowType, Field};
use datafusion::logical_expr::binary::comparison_coercion;
use vaterite_algebra::{
    AggregateCall, Builder, ColumnId, Comparison, DataType, ExprId, ExprKind, Frame, FrameBound, FrameUnit, Function,
    HashJoin, Join, JoinKind, NodeId, OnFailure, Plan, Project, Quantifier, SetKind, SetOperation, Shipping, Side,
    SubqueryKind, Test, Value, Window, WindowCall,
};

use crate::{Error, Result, types};

/// Any set operation but `UNION ALL`.
///
/// `INTERSECT` and `EXCEPT` are semi and anti joins on all columns. With `ALL`, the copies of a row are numbered
/// first, and the number is one more key: of three copies on the left and one on the right, just the first matches.
pub(super) fn set_operation(plan: &Plan, operation: &SetOperation, inputs: &[NodeId]) -> Result<NodeId> {
    let kind = match operation.kind {
        SetKind::Union => {
            let mut all = operation.clone();
            all.quantifier = Quantifier::All;
            return Ok(plan.build_on(plan.add(all, inputs)?).distinct()?.node());
        }
        SetKind::Intersect => JoinKind::Semi,
        SetKind::Except => JoinKind::Anti,
        other => return Err(Error::unsupported(format!("the set operation {other:?}"))),
    };
    let keeps_copies = operation.quantifier == Quantifier::All;
    let renamed = |position: usize, columns: Vec<ColumnId>| {
        let sources = operation.input_columns[position].iter().map(|&source| plan.reference(source));
        let computed = columns.iter().copied().zip(sources).collect();
        plan.build_on(inputs[position]).apply(Project::new(columns, computed))
    };
    let fresh = || operation.columns.iter().map(|&column| plan.new_column_like(column)).collect::<Vec<_>>();

    let mut result = renamed(0, operation.columns.clone())?;
    if !keeps_copies {
        result = result.distinct()?;
    }
    for position in 1..inputs.len() {
        let (mut left, mut right) = (result, renamed(position, fresh())?);
        if keeps_copies {
            (left, right) = (number_copies(plan, left)?, number_copies(plan, right)?);
        }
        let same = |(&a, &b)| plan.compare(Comparison::NotDistinct, plan.reference(a), plan.reference(b));
        let join = Join::new(kind, plan.and(left.columns().iter().zip(right.columns()).map(same)));
        let joined = plan
            .add(HashJoin::new(join, Side::Right).with_shipping(Shipping::Repartition), &[left.node(), right.node()])?;
        result = plan.build_on(joined).keep(&operation.columns)?;
    }
    Ok(result.node())
}

fn number_copies<'p>(plan: &'p Plan, input: Builder<'p>) -> Result<Builder<'p>> {
    let unbounded = FrameBound::Preceding(plan.typed_literal(Value::Null, DataType::UInt64));
    let frame = Frame::new(FrameUnit::Rows, unbounded, FrameBound::CurrentRow);
    let call = WindowCall::new(AggregateCall::new(Function::new("row_number"), Vec::new()), frame);
    let number = plan.new_column("copy", DataType::UInt64);
    Ok(input.apply(Window::new(input.columns().to_vec(), Vec::new(), vec![(number, call)]))?)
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
    let (operand, value) = (cast(operand), cast(plan.reference(column)));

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
