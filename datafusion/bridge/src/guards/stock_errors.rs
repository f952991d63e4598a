//! The expressions that stock planning may evaluate on rows which the query as written keeps from them.
//!
//! It evaluates the operands of `AND` and `OR` in any order, rewrites a boolean `CASE` into those, moves conditions
//! below filters and joins, and runs a subquery whether or not a row needs it.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Subquery};
use vaterite_algebra::{ExprId, ExprKind, OnFailure, Plan, with_stack};

use crate::functions::{self, ARITHMETIC};
use crate::rewrite::subquery_of;
use crate::types;

/// A part of `query` that may fail, behind a guard that stock planning does not respect.
pub(super) fn exposed_part(query: &LogicalPlan) -> Result<Option<Expr>> {
    let mut search = Search::default();
    search.node(query, Place::Top)?;
    Ok(search.found)
}

/// Where a node is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Top,
    /// Below a condition that may be pushed down, and take copies of the node's expressions along.
    BelowCondition,
    /// In a subquery that may run for rows which do not need it.
    NeedlessSubquery,
}

/// Which parts of an expression stock planning may evaluate despite a guard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exposure {
    None,
    /// Subqueries and casts of constants, which it evaluates ahead of all rows.
    Ahead,
    All,
}

#[derive(Default)]
struct Search {
    found: Option<Expr>,
}

impl Search {
    /// Searches `node` and all below it, and tells whether one of those drops rows.
    fn node(&mut self, node: &LogicalPlan, mut place: Place) -> Result<bool> {
        let has_condition = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        let is_top_n = matches!(node, LogicalPlan::Limit(limit) if matches!(*limit.input, LogicalPlan::Sort(_)));
        if let LogicalPlan::Subquery(_) = node {
            place = Place::NeedlessSubquery;
        } else if has_condition || is_top_n {
            place = place.max(Place::BelowCondition);
        }
        let mut is_guarded = matches!(node, LogicalPlan::Join(_));
        for input in node.inputs() {
            is_guarded |= with_stack(|| self.node(input, place))?;
        }
        let risks = Risks::in_expressions_of(node);
        node.apply_expressions(|expr| {
            let exposure = match place {
                Place::NeedlessSubquery => Exposure::All,
                _ if !is_guarded => Exposure::None,
                Place::BelowCondition if !expr.exists(|part| Ok(is_over_rows(part)))? => Exposure::All,
                _ => Exposure::Ahead,
            };
            self.expr(expr, exposure, &risks)
        })?;
        Ok(is_guarded || has_condition || matches!(node, LogicalPlan::Unnest(_)))
    }

    fn expr(&mut self, expr: &Expr, exposure: Exposure, risks: &Risks) -> Result<TreeNodeRecursion> {
        let subquery = subquery_of(expr);
        let is_ahead = subquery.is_some() || matches!(expr, Expr::Cast(cast) if !cast.expr.any_column_refs());
        let is_exposed = exposure >= if is_ahead { Exposure::Ahead } else { Exposure::All };
        if is_exposed && self.found.is_none() && risks.fails_itself(expr)? {
            self.found = Some(expr.clone());
        }
        if let Some(Subquery { subquery, outer_ref_columns, .. }) = subquery {
            let is_needless = is_exposed || !outer_ref_columns.is_empty();
            self.node(subquery, if is_needless { Place::NeedlessSubquery } else { Place::Top })?;
        }
        expr.apply_children(|operand| {
            let exposure = exposure.max(exposure_of(operand, expr, &risks.schema)?);
            with_stack(|| self.expr(operand, exposure, risks))
        })
    }
}

fn is_over_rows(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_))
}

/// How far stock planning disregards the guard that `expr` is for its `operand`.
fn exposure_of(operand: &Expr, expr: &Expr, schema: &DFSchema) -> Result<Exposure> {
    let is = |other: &Expr| std::ptr::eq(operand, other);
    let behind = |filter: &Option<Box<Expr>>| filter.as_deref().is_some_and(|filter| !is(filter));
    let of_a_result =
        || expr.get_type(schema).map(|it| if it == DataType::Boolean { Exposure::All } else { Exposure::Ahead });
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, right, .. }) if is(right) => Exposure::All,
        Expr::AggregateFunction(call) if behind(&call.params.filter) => Exposure::All,
        Expr::WindowFunction(call) if behind(&call.params.filter) => Exposure::All,
        Expr::ScalarFunction(call) if call.func.short_circuits() && !is(&call.args[0]) => of_a_result()?,
        Expr::Case(case) => match case.when_then_expr.iter().position(|(when, _)| is(when)) {
            Some(0) => Exposure::None,
            Some(_) => Exposure::All,
            None if case.expr.as_deref().is_some_and(is) => Exposure::None,
            None => of_a_result()?,
        },
        _ => Exposure::None,
    })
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
            Expr::ScalarSubquery(it) => return Ok(it.subquery.max_rows().is_none_or(|rows| rows > 1)),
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
