//! Expressions and their subqueries.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::{Between, BinaryExpr, Case, Expr, ExprSchemable, Like, Operator, Subquery};
use vaterite_algebra::{
    CaseSensitivity, ColumnId, Comparison, DataType, ExprId, ExprKind, Failure, NodeId, NullBehavior, OnFailure,
    Project, SubqueryKind, Test, Value, with_stack,
};

use super::{Importer, Scope};
use crate::field_metadata::described;
use crate::functions::{self, ARITHMETIC, COMPARISONS, Template, is_regex};
use crate::guards::volatile_between;
use crate::rewrite::subquery_of;
use crate::{Error, Result, types};

impl Importer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr, scope: &Scope) -> Result<ExprId> {
        with_stack(|| self.expr_here(expr, scope))
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        scope: &Scope,
    ) -> Result<Vec<ExprId>> {
        exprs.into_iter().map(|expr| self.expr(expr, scope)).collect()
    }

    pub(super) fn literal(&self, value: &ScalarValue) -> ExprId {
        self.plan.typed_literal(types::from_scalar(value), types::from_arrow(&value.data_type()))
    }

    /// `expr`, cast if it does not have this type.
    pub(super) fn converted(&self, expr: ExprId, data_type: &DataType) -> ExprId {
        let operand = self.plan.expr(expr);
        if operand.data_type() == data_type {
            return expr;
        }
        // Coercion casts most literals. One that does not convert fails only if a row reaches it.
        let constant = operand.as_literal().and_then(|value| {
            types::to_scalar(value, operand.data_type()).ok()?.cast_to(&types::to_arrow(data_type).ok()?).ok()
        });
        match constant {
            Some(constant) => self.plan.typed_literal(types::from_scalar(&constant), data_type.clone()),
            None => self.plan.make_expr(ExprKind::Cast(OnFailure::Error), &[expr], data_type.clone()),
        }
    }

    fn expr_here(&mut self, expr: &Expr, scope: &Scope) -> Result<ExprId> {
        let plan = self.plan;
        let negated_if = |negated: bool, test: ExprId| if negated { plan.not(test) } else { test };
        Ok(match expr {
            Expr::Alias(alias) => self.expr(&alias.expr, scope)?,
            Expr::Column(column) => plan.reference(scope.resolve(column).ok_or_else(|| unresolved(column))?),
            Expr::OuterReferenceColumn(field, column) => {
                // The reference keeps the type it had when it was bound, and its user was coerced for that.
                self.converted(plan.reference(self.outer_column(column)?), &types::from_arrow(field.data_type()))
            }
            Expr::Literal(value, metadata) if metadata.as_ref().is_none_or(|it| it.is_empty()) => self.literal(value),
            Expr::BinaryExpr(binary) => self.binary(expr, binary, scope)?,
            Expr::Not(operand) => plan.not(self.expr(operand, scope)?),
            Expr::IsNull(operand) | Expr::IsUnknown(operand) => plan.is(Test::Null, self.expr(operand, scope)?),
            Expr::IsNotNull(operand) | Expr::IsNotUnknown(operand) => {
                plan.is(Test::NotNull, self.expr(operand, scope)?)
            }
            Expr::IsTrue(operand) => plan.is(Test::True, self.expr(operand, scope)?),
            Expr::IsNotTrue(operand) => plan.is(Test::NotTrue, self.expr(operand, scope)?),
            Expr::IsFalse(operand) => plan.is(Test::False, self.expr(operand, scope)?),
            Expr::IsNotFalse(operand) => plan.is(Test::NotFalse, self.expr(operand, scope)?),
            Expr::Negative(operand) => {
                let operand = self.expr(operand, scope)?;
                plan.make_expr(ExprKind::Negate, &[operand], plan.expr(operand).data_type().clone())
            }
            Expr::Between(between) => negated_if(between.negated, self.between(between, scope)?),
            Expr::Like(like) => negated_if(like.negated, self.like(like, scope)?),
            Expr::InList(list) => {
                let args = self.exprs(std::iter::once(&*list.expr).chain(&list.list), scope)?;
                negated_if(list.negated, plan.make_expr(ExprKind::InList, &args, DataType::Boolean))
            }
            Expr::Case(case) => self.case(case, scope)?,
            Expr::Cast(cast) if cast.field.metadata().is_empty() => {
                let operand = self.expr(&cast.expr, scope)?;
                self.converted(operand, &types::from_arrow(cast.field.data_type()))
            }
            Expr::TryCast(cast) if cast.field.metadata().is_empty() => {
                let operand = self.expr(&cast.expr, scope)?;
                plan.make_expr(ExprKind::Cast(OnFailure::Null), &[operand], types::from_arrow(cast.field.data_type()))
            }
            Expr::ScalarFunction(call) => self.call(expr, call, scope)?,
            Expr::Exists(exists) => {
                negated_if(exists.negated, plan.exists(self.subquery(&exists.subquery.subquery, scope)?.node))
            }
            Expr::ScalarSubquery(subquery) => {
                let (node, column) = self.one_column(subquery, scope)?;
                let kind = ExprKind::Subquery { kind: SubqueryKind::Scalar, node };
                plan.make_expr(kind, &[], plan.column(column).data_type().clone())
            }
            Expr::InSubquery(test) => {
                negated_if(test.negated, self.any(&test.expr, Comparison::Eq, &test.subquery, scope)?)
            }
            Expr::SetComparison(test) => {
                let op = comparison(test.op).ok_or_else(|| Error::unsupported(format!("`{} ANY`", test.op)))?;
                match test.quantifier {
                    SetQuantifier::Any => self.any(&test.expr, op, &test.subquery, scope)?,
                    SetQuantifier::All => plan.not(self.any(&test.expr, op.negated(), &test.subquery, scope)?),
                }
            }
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::GroupingSet(_) | Expr::Unnest(_) => {
                return Err(Error::unsupported(format!("`{expr}` in this position")));
            }
            _ => self.template(expr, scope)?,
        })
    }

    /// The binder copies qualifier and name from the field it found, looking from the inside out.
    fn outer_column(&self, column: &Column) -> Result<ColumnId> {
        let scopes = || self.outer.iter().rev();
        let exact = scopes().find_map(|scope| scope.exact(column));
        exact.or_else(|| scopes().find_map(|scope| scope.resolve(column))).ok_or_else(|| unresolved(column))
    }

    fn binary(&mut self, whole: &Expr, binary: &BinaryExpr, scope: &Scope) -> Result<ExprId> {
        let plan = self.plan;
        if let Operator::And | Operator::Or = binary.op {
            let operands = self.exprs(chain(whole, binary.op), scope)?;
            return Ok(if binary.op == Operator::And { plan.and(operands) } else { plan.or(operands) });
        }
        if let Some(op) = comparison(binary.op) {
            return Ok(plan.compare(op, self.expr(&binary.left, scope)?, self.expr(&binary.right, scope)?));
        }
        let Some(&(_, op)) = ARITHMETIC.iter().find(|(operator, _)| *operator == binary.op) else {
            return self.template(whole, scope);
        };
        let args = [self.expr(&binary.left, scope)?, self.expr(&binary.right, scope)?];
        let [left, right] = args.map(|arg| types::to_arrow(plan.expr(arg).data_type()));
        let result = BinaryTypeCoercer::new(&left?, &binary.op, &right?).get_result_type()?;
        Ok(plan.make_expr(ExprKind::Arithmetic(op), &args, types::from_arrow(&result)))
    }

    fn between(&mut self, between: &Between, scope: &Scope) -> Result<ExprId> {
        let plan = self.plan;
        let operand = self.expr(&between.expr, scope)?;
        let low = self.expr(&between.low, scope)?;
        let high = self.expr(&between.high, scope)?;
        if plan.expr(operand).is_volatile() {
            let function = functions::scalar(&Arc::new(volatile_between::function()), &[], Default::default());
            return Ok(plan.call(&function, &[operand, low, high], DataType::Boolean));
        }
        Ok(plan.and([plan.compare(Comparison::GtEq, operand, low), plan.compare(Comparison::LtEq, operand, high)]))
    }

    fn like(&mut self, like: &Like, scope: &Scope) -> Result<ExprId> {
        let args = self.exprs([&*like.expr, &*like.pattern], scope)?;
        let case = if like.case_insensitive { CaseSensitivity::Insensitive } else { CaseSensitivity::Sensitive };
        Ok(self.plan.make_expr(ExprKind::Like { escape: like.escape_char, case }, &args, DataType::Boolean))
    }

    fn case(&mut self, case: &Case, scope: &Scope) -> Result<ExprId> {
        let plan = self.plan;
        let mut args = self.exprs(case.expr.as_deref(), scope)?;
        let mut results = Vec::new();
        for (when, then) in &case.when_then_expr {
            args.extend([self.expr(when, scope)?, self.expr(then, scope)?]);
            results.extend(args.last().copied());
        }
        let otherwise = case.else_expr.as_deref().map(|expr| self.expr(expr, scope)).transpose()?;
        let mut result_types = results.into_iter().chain(otherwise).map(|result| plan.expr(result).data_type());
        let data_type = result_types.find(|it| **it != DataType::Null).cloned().unwrap_or(DataType::Null);
        args.push(otherwise.unwrap_or_else(|| plan.typed_literal(Value::Null, data_type.clone())));
        Ok(plan.make_expr(if case.expr.is_some() { ExprKind::SimpleCase } else { ExprKind::Case }, &args, data_type))
    }

    fn any(&mut self, operand: &Expr, op: Comparison, subquery: &Subquery, scope: &Scope) -> Result<ExprId> {
        let operand = self.expr(operand, scope)?;
        let (node, _) = self.one_column(subquery, scope)?;
        Ok(self.plan.make_expr(ExprKind::Subquery { kind: SubqueryKind::Any(op), node }, &[operand], DataType::Boolean))
    }

    fn one_column(&mut self, subquery: &Subquery, scope: &Scope) -> Result<(NodeId, ColumnId)> {
        let (node, columns) = self.subquery(&subquery.subquery, scope)?.into_parts();
        let [column] = columns[..] else {
            return Err(Error::unsupported(format!("a subquery with {} columns as a value", columns.len())));
        };
        let is_alone = self.plan.node(node).columns() == columns;
        Ok((if is_alone { node } else { self.add(Project::keep(columns), node)? }, column))
    }

    /// A call that rebuilds `expr` from its arguments.
    fn template(&mut self, expr: &Expr, scope: &Scope) -> Result<ExprId> {
        let mut operands = Vec::new();
        let mut cut = |operand: Expr| {
            let mut hole = Template::hole(operands.len());
            // The body of a lambda may call a user's function.
            if let Expr::HigherOrderFunction(_) = expr {
                hole = described(hole, &operand.metadata(scope)?);
            }
            operands.push(operand);
            Ok(Transformed::new(hole, true, TreeNodeRecursion::Jump))
        };
        let shape = match expr {
            // The body of a lambda means nothing outside it, so only what it reads from outside is an argument.
            Expr::HigherOrderFunction(_) => expr.clone().transform_down(|part| match part {
                Expr::Column(_) | Expr::OuterReferenceColumn(..) => cut(part),
                _ if subquery_of(&part).is_some() => cut(part),
                _ => Ok(Transformed::no(part)),
            }),
            _ => expr.clone().map_children(cut),
        };
        let shape = Template(shape?.data);
        let data_type = types::from_arrow(&expr.get_type(scope)?);
        let (name, nulls) = match expr {
            Expr::BinaryExpr(binary) if is_strict(binary.op, &data_type) => {
                (binary.op.to_string(), NullBehavior::Propagates)
            }
            Expr::BinaryExpr(binary) => (binary.op.to_string(), NullBehavior::Unknown),
            Expr::HigherOrderFunction(call) => (call.func.name().to_owned(), NullBehavior::Unknown),
            _ => (expr.variant_name().to_owned(), NullBehavior::Unknown),
        };
        let args = self.exprs(&operands, scope)?;
        let has_constant_right = args.last().is_some_and(|&right| self.plan.expr(right).as_literal().is_some());
        let failure = match expr {
            Expr::BinaryExpr(binary) if is_regex(binary.op) && !has_constant_right => Failure::Possible,
            Expr::BinaryExpr(_) if nulls == NullBehavior::Propagates => Failure::Never,
            _ => Failure::Possible,
        };
        Ok(self.plan.call(&functions::template(&name, nulls, shape).with_failure(failure), &args, data_type))
    }
}

fn is_strict(op: Operator, result: &DataType) -> bool {
    use Operator as O;
    match op {
        // On arrays, `||` skips NULLs.
        O::StringConcat => matches!(result, DataType::Text(_)),
        O::BitwiseAnd | O::BitwiseOr | O::BitwiseXor | O::BitwiseShiftLeft | O::BitwiseShiftRight => true,
        _ => is_regex(op),
    }
}

fn comparison(op: Operator) -> Option<Comparison> {
    COMPARISONS.iter().find(|(operator, _)| *operator == op).map(|&(_, comparison)| comparison)
}

/// The operands of nested uses of `op`, from left to right.
fn chain(expr: &Expr, op: Operator) -> Vec<&Expr> {
    let mut pending = vec![expr];
    let mut operands = Vec::new();
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::BinaryExpr(binary) if binary.op == op => pending.extend([&*binary.right, &*binary.left]),
            _ => operands.push(expr),
        }
    }
    operands
}

fn unresolved(column: &Column) -> Error {
    Error::unsupported(format!("the reference to `{column}`, which no input provides"))
}
