//! The expressions that stock planning may evaluate on rows which the query as written keeps from them.
//!
//! It evaluates the operands of `AND` and `OR` in any order, rewrites a boolean `CASE` into those, moves conditions
//! below filters and joins, and runs a subquery whether or not a row needs it.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, LogicalPlan, Operator, Subquery};
use vaterite_algebra::{ExprId, ExprKind, OnFailure, Plan, with_stack};

use crate::functions::{self, ARITHMETIC};
use crate::rewrite::{any_expr, has_subquery, subquery_of};
use crate::types;

/// Whether `query` has an expression that may fail, behind a guard that stock planning does not respect.
pub(super) fn loses_a_guard(query: &LogicalPlan) -> Result<bool> {
    loses_a_guard_within(query, Above::Nothing)
}

/// What is above a node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Above {
    Nothing,
    /// A condition that may be pushed down, and take copies of the node's expressions along.
    Condition,
}

fn loses_a_guard_within(node: &LogicalPlan, above: Above) -> Result<bool> {
    let is_top_n = matches!(node, LogicalPlan::Limit(limit) if matches!(*limit.input, LogicalPlan::Sort(_)));
    let above = if is_top_n || drops_rows(node) { Above::Condition } else { above };
    let is_guarded =
        matches!(node, LogicalPlan::Join(_)) || any(node.inputs(), |input| input.exists(|it| Ok(drops_rows(it))))?;
    let risks = Risks::in_expressions_of(node);
    let is_exposed = |part: &Expr| {
        if let Some(subquery) = subquery_of(part) {
            let is_correlated = !subquery.outer_ref_columns.is_empty();
            return Ok((is_guarded || is_correlated) && risks.fails_itself(part)? || loses_a_guard(&subquery.subquery)?);
        }
        any(guarded_operands(part, &risks.schema)?, |operand| risks.may_fail(operand))
    };
    let is_moved = |expr: &Expr| -> Result<bool> {
        let is_over_rows = expr.exists(|it| Ok(matches!(it, Expr::AggregateFunction(_) | Expr::WindowFunction(_))))?;
        Ok(is_guarded && above == Above::Condition && !is_over_rows && risks.may_fail(expr)?)
    };
    Ok(any_expr(node, |expr| Ok(is_moved(expr)? || expr.exists(is_exposed)?))?
        || any(node.inputs(), |input| with_stack(|| loses_a_guard_within(input, above)))?)
}

fn drops_rows(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_))
}

/// The operands that `expr` evaluates on only some rows, and stock planning perhaps on all.
fn guarded_operands<'e>(expr: &'e Expr, schema: &DFSchema) -> Result<Vec<&'e Expr>> {
    let is_boolean = || expr.get_type(schema).map(|it| it == DataType::Boolean);
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, right, .. }) => vec![right],
        Expr::ScalarFunction(call) if call.func.short_circuits() && is_boolean()? => call.args.iter().skip(1).collect(),
        Expr::Case(Case { when_then_expr: branches, else_expr, .. }) => {
            let is_boolean = is_boolean()?;
            let results = branches.iter().map(|(_, then)| then).chain(else_expr);
            let results = results.filter(|result| is_boolean || has_subquery(result));
            branches.iter().skip(1).map(|(when, _)| when).chain(results).map(|it| &**it).collect()
        }
        Expr::AggregateFunction(call) if call.params.filter.is_some() => call.params.args.iter().collect(),
        Expr::WindowFunction(call) if call.params.filter.is_some() => call.params.args.iter().collect(),
        _ => Vec::new(),
    })
}

fn any<T>(items: impl IntoIterator<Item = T>, test: impl Fn(T) -> Result<bool>) -> Result<bool> {
    items.into_iter().map(test).find(|found| !matches!(found, Ok(false))).unwrap_or(Ok(false))
}

/// Asks the algebra which operations may fail, one at a time.
struct Risks {
    plan: Plan,
    schema: DFSchema,
}

impl Risks {
    fn in_expressions_of(node: &LogicalPlan) -> Self {
        let schema = match node {
            LogicalPlan::TableScan(scan) => DFSchema::clone(&scan.projected_schema),
            _ => merge_schema(&node.inputs()),
        };
        Self { plan: Plan::new(), schema }
    }

    fn may_fail(&self, expr: &Expr) -> Result<bool> {
        expr.exists(|part| self.fails_itself(part))
    }

    fn fails_itself(&self, expr: &Expr) -> Result<bool> {
        let plan = &self.plan;
        let operation = match expr {
            Expr::Cast(_) => self.operand(expr)?,
            Expr::Negative(value) => plan.make_expr(ExprKind::Negate, &[self.operand(value)?], self.type_of(expr)?),
            Expr::BinaryExpr(binary) if let Some(&(_, op)) = ARITHMETIC.iter().find(|(op, _)| *op == binary.op) => {
                let operands = [self.operand(&binary.left)?, self.operand(&binary.right)?];
                plan.make_expr(ExprKind::Arithmetic(op), &operands, self.type_of(expr)?)
            }
            Expr::BinaryExpr(binary) if functions::is_regex(binary.op) => {
                return Ok(plan.expr(self.operand(&binary.right)?).as_literal().is_none());
            }
            Expr::ScalarFunction(call) if call.func.short_circuits() && functions::is_built_in(&call.func) => {
                return Ok(false);
            }
            Expr::ScalarFunction(call) => {
                let args = call.args.iter().map(|arg| self.operand(arg)).collect::<Result<Vec<_>>>()?;
                let operands: Vec<_> = args.iter().map(|&arg| plan.expr(arg)).collect();
                plan.call(&functions::scalar(&call.func, &operands, Default::default()), &args, self.type_of(expr)?)
            }
            Expr::HigherOrderFunction(_) => return Ok(true),
            Expr::ScalarSubquery(it) if it.subquery.max_rows().is_none_or(|rows| rows > 1) => return Ok(true),
            _ if let Some(Subquery { subquery, .. }) = subquery_of(expr) => {
                return subquery.exists(|node| {
                    let risks = Self::in_expressions_of(node);
                    any_expr(node, |inner| risks.may_fail(inner))
                });
            }
            _ => return Ok(false),
        };
        Ok(plan.expr(operation).may_fail_itself())
    }

    /// `expr` if it is a constant or a cast, and else any value of its type.
    fn operand(&self, expr: &Expr) -> Result<ExprId> {
        let plan = &self.plan;
        let data_type = self.type_of(expr)?;
        Ok(match expr {
            Expr::Literal(value, _) => plan.typed_literal(types::from_scalar(value), data_type),
            Expr::Cast(cast) => match cast.expr.as_literal().and_then(|it| it.cast_to(cast.field.data_type()).ok()) {
                Some(value) => plan.typed_literal(types::from_scalar(&value), data_type),
                None => plan.make_expr(ExprKind::Cast(OnFailure::Error), &[self.operand(&cast.expr)?], data_type),
            },
            _ => plan.reference(plan.new_column("operand", data_type)),
        })
    }

    fn type_of(&self, expr: &Expr) -> Result<vaterite_algebra::DataType> {
        Ok(types::from_arrow(&expr.get_type(&self.schema)?))
    }
}
