//! Making a literal such as `261.66` mean what was written, whatever it is compared with.
//!
//! The parser reads it as a double, which is right beside a double. Beside a decimal, DataFusion casts that double
//! to 15 decimal places, and gets 261.660000000000032. Reading every literal as a decimal only moves the fault to
//! float columns. So a literal stays a double until its use is known. The shortest text that reads back as that
//! double is what was written, up to 15 digits, and a decimal is made from that text.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, lit};
use vaterite_algebra::{Value, with_stack};

use crate::functions::COMPARISONS;

/// Before coercion: a literal that is compared with a 32-bit float is rounded as that float was.
pub(crate) fn narrow_beside_floats(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite_node = |node: LogicalPlan| {
        let inputs = node.inputs();
        let mut fields = inputs.iter().flat_map(|input| input.schema().fields());
        if !fields.any(|field| *field.data_type() == DataType::Float32) {
            return Ok(Transformed::no(node));
        }
        let schema = merge_schema(&inputs);
        rewrite_exprs(node, |expr| narrow_operands(expr, &schema))
    };
    plan.transform_up_with_subqueries(rewrite_node).data()
}

fn narrow_operands(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_narrow = |operand: &Expr| operand.get_type(schema).is_ok_and(|it| it == DataType::Float32);
    let compares_narrow = match &expr {
        Expr::BinaryExpr(binary) if COMPARISONS.iter().any(|(op, _)| *op == binary.op) => {
            is_narrow(&binary.left) || is_narrow(&binary.right)
        }
        Expr::Between(between) => is_narrow(&between.expr),
        Expr::InList(list) => is_narrow(&list.expr),
        _ => false,
    };
    if !compares_narrow {
        return Ok(Transformed::no(expr));
    }
    expr.map_children(|operand| match operand {
        Expr::Literal(ScalarValue::Float64(Some(wide)), None) if (wide as f32).is_normal() => {
            Ok(Transformed::yes(lit(wide as f32)))
        }
        _ => Ok(Transformed::no(operand)),
    })
}

/// After coercion: a constant that is cast from a double to a decimal is computed from its digits.
pub(crate) fn exact_beside_decimals(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |expr: Expr| {
        if let Expr::Cast(cast) = &expr
            && let DataType::Decimal128(precision, scale) = *cast.field.data_type()
            && let Some(unscaled) = Exact::of(&cast.expr).and_then(|exact| exact.rounded(scale.into()))
            && unscaled.unsigned_abs().checked_ilog10().is_none_or(|digits| digits < precision.into())
        {
            return Ok(Transformed::yes(lit(ScalarValue::Decimal128(Some(unscaled), precision, scale))));
        }
        Ok(Transformed::no(expr))
    };
    plan.transform_up_with_subqueries(|node| rewrite_exprs(node, rewrite)).data()
}

fn rewrite_exprs(
    node: LogicalPlan,
    rewrite: impl Fn(Expr) -> Result<Transformed<Expr>> + Copy,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    node.map_expressions(|expr| {
        if !expr.exists(|part| Ok(matches!(part, Expr::Literal(ScalarValue::Float64(Some(_)), _))))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(expr.transform_down(rewrite)?.update_data(|expr| name.restore(expr)))
    })
}

/// `unscaled` divided by ten to the power of `scale`.
#[derive(Clone, Copy)]
struct Exact {
    unscaled: i128,
    scale: i32,
}

impl Exact {
    /// The value of a double made of literals by `+`, `-` and `*`, such as `0.06 - 0.01`.
    fn of(expr: &Expr) -> Option<Self> {
        match expr {
            Expr::Literal(ScalarValue::Float64(Some(value)), _) => {
                let text = value.to_string();
                let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
                Some(Self { unscaled: format!("{whole}{fraction}").parse().ok()?, scale: fraction.len() as i32 })
            }
            Expr::Cast(cast) if *cast.field.data_type() == DataType::Float64 => match &*cast.expr {
                Expr::Literal(value, _) => match crate::types::from_scalar(value) {
                    Value::Integer(unscaled) => Some(Self { unscaled, scale: 0 }),
                    _ => None,
                },
                _ => None,
            },
            Expr::Negative(operand) => {
                let operand = with_stack(|| Self::of(operand))?;
                Some(Self { unscaled: operand.unscaled.checked_neg()?, ..operand })
            }
            Expr::BinaryExpr(binary) => {
                let (a, b) = with_stack(|| Self::of(&binary.left).zip(Self::of(&binary.right)))?;
                let scale = a.scale.max(b.scale);
                let (unscaled, scale) = match binary.op {
                    Operator::Plus => (a.rounded(scale)?.checked_add(b.rounded(scale)?)?, scale),
                    Operator::Minus => (a.rounded(scale)?.checked_sub(b.rounded(scale)?)?, scale),
                    Operator::Multiply => (a.unscaled.checked_mul(b.unscaled)?, a.scale.checked_add(b.scale)?),
                    _ => return None,
                };
                Some(Self { unscaled, scale })
            }
            _ => None,
        }
    }

    /// The digits at `scale`, with halves rounded away from zero.
    fn rounded(self, scale: i32) -> Option<i128> {
        let factor = 10i128.checked_pow(scale.abs_diff(self.scale))?;
        if scale >= self.scale {
            return self.unscaled.checked_mul(factor);
        }
        Some(self.unscaled.checked_add(self.unscaled.signum() * (factor / 2))? / factor)
    }
}
