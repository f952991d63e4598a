//! Making a literal such as `261.66` mean what was written, whatever it is compared with.
//!
//! The parser reads it as a double, which is right beside a double. Beside a decimal, DataFusion casts that double
//! to 15 decimal places, and gets 261.660000000000032. Reading every literal as a decimal only moves the fault to
//! float columns. So a literal stays a double until its use is known, and a decimal is then made from its digits.

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Case, Cast, Distinct, Expr, ExprSchemable, LogicalPlan, TryCast, lit};
use hashbrown::HashSet;
use indexmap::IndexMap;
use vaterite_algebra::with_stack;

use super::exact::{DIGITS_OF_A_DOUBLE, Exact, long_literal};
use super::{alternatives, any_expr, compared, rewrite_exprs};

fn is_double_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(ScalarValue::Float64(Some(_)), _)) || long_literal(expr).is_some()
}

/// Gives the constants of a comparison a type in which coercion loses nothing.
pub(super) fn before_coercion(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    rewrite_exprs(node, is_double_literal, |expr, schema| {
        expr.transform_down(|mut part| {
            let has_changed = compared(&mut part).and_then(|operands| retype(operands, schema)).is_some();
            Ok(Transformed::new_transformed(part, has_changed))
        })
    })
}

fn retype(mut operands: Vec<&mut Expr>, schema: &DFSchema) -> Option<()> {
    let double =
        |operand: &Expr| Exact::of(operand).filter(|_| operand.get_type(schema).ok() == Some(DataType::Float64));
    let constants: Vec<Option<Exact>> = operands.iter().map(|operand| double(operand)).collect();
    constants.iter().flatten().next()?;
    let subject = operands[constants.iter().position(Option::is_none).unwrap_or(0)].get_type(schema).ok()?;
    if subject == DataType::Float32 {
        // The literal is rounded as that float was.
        for (operand, constant) in operands.iter_mut().zip(constants) {
            let narrow = constant.filter(|_| is_double_literal(operand)).map(|it| it.double as f32);
            if let Some(narrow) = narrow.filter(|it| it.is_normal()) {
                **operand = lit(narrow);
            }
        }
        return Some(());
    }
    let has_long_literal = operands.iter().any(|operand| long_literal(operand).is_some());
    let target = wider_decimal(&subject, &constants, has_long_literal)?;
    for (operand, constant) in operands.into_iter().zip(constants) {
        if let Some(value) = constant.and_then(|it| it.as_decimal(&target)) {
            *operand = lit(value);
        }
    }
    Some(())
}

/// A type that holds `subject` and all `constants`, if the one that coercion would choose does not.
fn wider_decimal(subject: &DataType, constants: &[Option<Exact>], has_long_literal: bool) -> Option<DataType> {
    let whole = constants.iter().flatten().map(|it| it.whole_digits()).max()?;
    let scale = constants.iter().flatten().map(|it| it.scale).max()?;
    let most = i32::from(DECIMAL128_MAX_PRECISION);
    let (own_whole, own_scale) = match *subject {
        DataType::Decimal128(precision, own_scale) | DataType::Decimal256(precision, own_scale) => {
            let own_scale = i32::from(own_scale);
            let own_whole = i32::from(precision) - own_scale;
            // Coercion gives a double 15 digits on each side of the point.
            let coerced = own_whole.max(DIGITS_OF_A_DOUBLE) + own_scale.max(DIGITS_OF_A_DOUBLE);
            if whole.max(scale) <= DIGITS_OF_A_DOUBLE && coerced <= most {
                return None;
            }
            (own_whole, own_scale)
        }
        _ if has_long_literal && subject.is_integer() => (20, 0),
        DataType::Float64 if has_long_literal && constants.iter().all(Option::is_some) => (1, 0),
        _ => return None,
    };
    let scale = scale.max(own_scale);
    let precision = u8::try_from(whole.max(own_whole).checked_add(scale)?).ok()?;
    let decimal = if precision <= DECIMAL128_MAX_PRECISION { DataType::Decimal128 } else { DataType::Decimal256 };
    (precision <= DECIMAL256_MAX_PRECISION).then_some(decimal(precision, i8::try_from(scale).ok()?))
}

/// The operand and the type of a cast to a decimal.
fn cast_to_decimal(expr: &Expr) -> Option<(&Expr, &DataType)> {
    let (Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })) = expr else { return None };
    field.data_type().is_decimal().then_some((expr, field.data_type()))
}

/// A constant that is cast from a double to a decimal is computed from its digits.
pub(super) fn after_coercion(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let matters = |part: &Expr| cast_to_decimal(part).is_some();
    if !any_expr(&node, |expr| expr.exists(|part| Ok(matters(part))))? {
        return Ok(Transformed::no(node));
    }
    let inputs: Vec<LogicalPlan> = node.inputs().into_iter().cloned().collect();
    let inputs: Vec<&LogicalPlan> = inputs.iter().collect();
    rewrite_exprs(node, matters, |expr, schema| {
        expr.transform_up(|part| {
            Ok(from_digits(&part, schema, &inputs).map_or_else(|| Transformed::no(part), Transformed::yes))
        })
    })
}

fn from_digits(cast: &Expr, schema: &DFSchema, inputs: &[&LogicalPlan]) -> Option<Expr> {
    let (operand, target) = cast_to_decimal(cast)?;
    if operand.get_type(schema).ok()? != DataType::Float64 || operand.is_volatile() {
        return None;
    }
    if let Some(exact) = Exact::of(operand) {
        return exact.as_decimal(target).map(lit);
    }
    // The constant may also come from a column, as of `VALUES`. It is then looked up by its double.
    let mut origins = Origins::default();
    origins.of_expr(operand, inputs);
    let correction = |exact: Exact| {
        let right = exact.as_decimal(target)?;
        let is_wrong = ScalarValue::from(exact.double).cast_to(target).ok().is_none_or(|cast| cast != right);
        is_wrong.then(|| (Box::new(lit(exact.double)), Box::new(lit(right))))
    };
    let corrections: Vec<_> = origins.constants.into_values().filter_map(correction).collect();
    let has_any = !corrections.is_empty();
    has_any.then(|| Expr::Case(Case::new(Some(operand.clone().into()), corrections, Some(cast.clone().into()))))
}

/// The constants that a double may be a copy of.
#[derive(Default)]
struct Origins {
    /// By the bits of their doubles.
    constants: IndexMap<u64, Exact>,
    visited: HashSet<(*const LogicalPlan, usize)>,
}

impl Origins {
    fn of_expr(&mut self, expr: &Expr, inputs: &[&LogicalPlan]) {
        match expr {
            _ if let Some(exact) = Exact::of(expr) => _ = self.constants.insert(exact.double.to_bits(), exact),
            Expr::Column(column) => self.of_column(column, inputs),
            Expr::Alias(alias) => self.of_expr(&alias.expr, inputs),
            Expr::ScalarSubquery(subquery) => self.of_output(&subquery.subquery, 0),
            Expr::Case(_) | Expr::ScalarFunction(_) => {
                alternatives(&mut expr.clone()).into_iter().for_each(|it| with_stack(|| self.of_expr(it, inputs)));
            }
            _ => {}
        }
    }

    fn of_column(&mut self, column: &Column, inputs: &[&LogicalPlan]) {
        for input in inputs {
            if let Some(position) = input.schema().maybe_index_of_column(column) {
                self.of_output(input, position);
            }
        }
    }

    fn of_output(&mut self, plan: &LogicalPlan, position: usize) {
        if position >= plan.schema().fields().len() || !self.visited.insert((plan, position)) {
            return;
        }
        let inputs = plan.inputs();
        let mut of_nth = |exprs: &[Expr]| exprs.get(position).into_iter().for_each(|it| self.of_expr(it, &inputs));
        match plan {
            LogicalPlan::Projection(projection) => with_stack(|| of_nth(&projection.expr)),
            LogicalPlan::Distinct(Distinct::On(distinct)) => with_stack(|| of_nth(&distinct.select_expr)),
            LogicalPlan::Values(values) => values.values.iter().for_each(|row| of_nth(row)),
            LogicalPlan::Subquery(lateral) => self.of_output(&lateral.subquery, position),
            LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => {
                inputs.iter().for_each(|input| with_stack(|| self.of_output(input, position)));
            }
            _ => with_stack(|| self.of_column(&plan.schema().qualified_field(position).into(), &inputs)),
        }
    }
}
