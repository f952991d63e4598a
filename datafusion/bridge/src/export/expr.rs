//! Expressions. Each comes out with the type that the algebra states, by a cast if need be.

use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::binary::{BinaryTypeCoercer, comparison_coercion};
use datafusion::logical_expr::{Case, Expr, Like, Operator, binary_expr, cast, lit, try_cast};
use vaterite_algebra::{Arithmetic, CaseSensitivity, Comparison, ExprId, ExprKind, OnFailure, Test, Value, with_stack};

use super::Exporter;
use super::conditional::balanced;
use crate::functions::{ARITHMETIC, COMPARISONS};
use crate::guards::wrapping_arithmetic::Checked;
use crate::{Error, Result, types};

impl Exporter<'_> {
    /// The expression, over columns that are named as their [fields](Self::field) are.
    pub fn expr(&mut self, id: ExprId) -> Result<Expr> {
        with_stack(|| self.expr_here(id))
    }

    pub(crate) fn exprs(&mut self, ids: &[ExprId]) -> Result<Vec<Expr>> {
        ids.iter().map(|&id| self.expr(id)).collect()
    }

    pub(crate) fn expr_as(&mut self, id: ExprId, target: &ArrowType) -> Result<Expr> {
        Ok(convert(self.expr(id)?, &self.type_of(id)?, target))
    }

    pub(super) fn boolean(&mut self, id: ExprId) -> Result<Expr> {
        self.expr_as(id, &ArrowType::Boolean)
    }

    pub(crate) fn type_of(&self, id: ExprId) -> Result<ArrowType> {
        types::to_arrow(self.plan.expr(id).data_type())
    }

    /// Two operands, in a type in which they compare.
    pub(crate) fn comparable(&mut self, left: ExprId, right: ExprId) -> Result<(Expr, Expr)> {
        let common = self.common_type([left, right])?;
        Ok((self.expr_as(left, &common)?, self.expr_as(right, &common)?))
    }

    fn common_type(&self, operands: impl IntoIterator<Item = ExprId>) -> Result<ArrowType> {
        operands.into_iter().try_fold(ArrowType::Null, |common, operand| {
            let own = self.type_of(operand)?;
            if common == own || common == ArrowType::Null {
                return Ok(own);
            }
            comparison_coercion(&common, &own)
                .ok_or_else(|| Error::unsupported(format!("comparing {common} with {own}")))
        })
    }

    fn expr_here(&mut self, id: ExprId) -> Result<Expr> {
        let plan = self.plan;
        let expr = plan.expr(id);
        Ok(match expr.parts() {
            (ExprKind::Column(column), []) => self.column(*column)?,
            (ExprKind::Literal(value), []) => lit(types::to_scalar(value, expr.data_type())?),
            (ExprKind::Compare(op), &[left, right]) => self.compare(*op, left, right)?,
            (ExprKind::And, _) => self.connective(id, Operator::And)?,
            (ExprKind::Or, _) => self.connective(id, Operator::Or)?,
            (ExprKind::Coalesce, _) => self.coalesce(id)?,
            (ExprKind::Try, &[operand]) => self.tried(id, operand)?,
            (ExprKind::Prefilter, &[condition]) => self.prefilter(id, condition)?,
            (ExprKind::Recheck, &[condition]) => self.boolean(condition)?,
            // DataFusion prunes by the negated forms of IN and LIKE.
            (ExprKind::Not, &[operand]) => match self.boolean(operand)? {
                Expr::InList(list) => list.expr.in_list(list.list, !list.negated),
                Expr::Like(like) => Expr::Like(Like { negated: !like.negated, ..like }),
                other => Expr::Not(Box::new(other)),
            },
            (ExprKind::Is(Test::Null), &[operand]) => self.expr(operand)?.is_null(),
            (ExprKind::Is(Test::NotNull), &[operand]) => self.expr(operand)?.is_not_null(),
            (ExprKind::Is(Test::True), &[operand]) => self.predicate(operand)?.is_true(),
            (ExprKind::Is(Test::NotTrue), &[operand]) => self.predicate(operand)?.is_not_true(),
            (ExprKind::Is(Test::False), &[operand]) => self.boolean(operand)?.is_false(),
            (ExprKind::Is(Test::NotFalse), &[operand]) => self.boolean(operand)?.is_not_false(),
            (ExprKind::Arithmetic(op), &[left, right]) => self.arithmetic(id, *op, left, right)?,
            (ExprKind::Negate, &[operand]) if expr.may_fail_itself() => {
                Checked::Negate.function().call(vec![self.expr_as(operand, &self.type_of(id)?)?])
            }
            (ExprKind::Negate, &[operand]) => Expr::Negative(Box::new(self.expr_as(operand, &self.type_of(id)?)?)),
            (ExprKind::Cast(OnFailure::Error), &[operand]) => self.expr_as(operand, &self.type_of(id)?)?,
            (ExprKind::Cast(OnFailure::Null), &[operand]) => try_cast(self.expr(operand)?, self.type_of(id)?),
            (ExprKind::InList, all @ [operand, candidates @ ..]) => {
                let common = self.common_type(all.iter().copied())?;
                // DataFusion takes a list for constant if it yields scalars on no rows, as a `CASE` may.
                let varies = candidates.iter().any(|&it| !self.plan.expr(it).columns().is_empty());
                let mut candidates: Vec<_> =
                    candidates.iter().map(|&it| self.expr_as(it, &common)).collect::<Result<_>>()?;
                // Unlike `=`, a list compares the bits of floats.
                candidates.extend(candidates.iter().find_map(other_zero));
                let value = self.expr_as(*operand, &common)?;
                match varies && !self.plan.expr(*operand).is_volatile() {
                    true => balanced(candidates.into_iter().map(|it| value.clone().eq(it)).collect(), Operator::Or)
                        .unwrap_or(lit(false)),
                    false => value.in_list(candidates, false),
                }
            }
            (ExprKind::Like { escape, case }, &[operand, pattern]) => {
                let (operand, pattern) = match self.type_of(operand)? {
                    // The pattern is matched against a dictionary's values.
                    ArrowType::Dictionary(_, values) => (self.expr(operand)?, self.expr_as(pattern, &values)?),
                    _ => self.comparable(operand, pattern)?,
                };
                let ignores_case = *case == CaseSensitivity::Insensitive;
                Expr::Like(Like::new(false, Box::new(operand), Box::new(pattern), *escape, ignores_case))
            }
            (ExprKind::Case, [branches @ .., otherwise]) => self.case(id, None, branches, *otherwise)?,
            (ExprKind::SimpleCase, [operand, branches @ .., otherwise]) => {
                self.case(id, Some(*operand), branches, *otherwise)?
            }
            (ExprKind::Call { function, .. }, _) => self.scalar_call(id, function)?,
            (ExprKind::Subquery { .. }, _) => self.subquery(id)?,
            _ => return Err(Error::unsupported(format!("the expression `{}`", plan.show(id)))),
        })
    }

    fn compare(&mut self, op: Comparison, left: ExprId, right: ExprId) -> Result<Expr> {
        let is_circular = !self.plan.expr(left).columns().is_disjoint(self.plan.expr(right).columns());
        let (left, right) = self.comparable(left, right)?;
        // From `f(x) = x` DataFusion learns an equivalence that it applies without end, and then loses track of orders.
        if op == Comparison::Eq && is_circular {
            return Ok(!left.not_eq(right));
        }
        Ok(binary_expr(left, operator(&COMPARISONS, op)?, right))
    }

    fn arithmetic(&mut self, id: ExprId, op: Arithmetic, left: ExprId, right: ExprId) -> Result<Expr> {
        let op = operator(&ARITHMETIC, op)?;
        let left_type = self.type_of(left)?;
        let right_type = self.type_of(right)?;
        let coercer = BinaryTypeCoercer::new(&left_type, &op, &right_type);
        let (left_input, right_input) = coercer.get_input_types()?;
        let left = self.expr_as(left, &left_input)?;
        let right = self.expr_as(right, &right_input)?;
        let may_wrap = self.plan.expr(id).may_fail_itself() && left_input == right_input;
        let mut expr = match Checked::of(op, &left_input).filter(|_| may_wrap) {
            Some(checked) => checked.function().call(vec![left, right]),
            None => binary_expr(left, op, right),
        };
        let result = coercer.get_result_type()?;
        if self.plan.expr(id).may_fail_itself() {
            crate::guards::decimal_overflow::guard(&mut expr, &result)?;
        }
        Ok(convert(expr, &result, &self.type_of(id)?))
    }

    fn case(&mut self, id: ExprId, operand: Option<ExprId>, branches: &[ExprId], otherwise: ExprId) -> Result<Expr> {
        let result = self.type_of(id)?;
        let (branches, []) = branches.as_chunks::<2>() else {
            return Err(Error::unsupported("a CASE with a condition that has no result"));
        };
        if branches.is_empty() {
            return self.expr_as(otherwise, &result);
        }
        let tested = match operand {
            Some(operand) => self.common_type(branches.iter().map(|[when, _]| *when).chain([operand]))?,
            None => ArrowType::Boolean,
        };
        let operand = operand.map(|operand| self.expr_as(operand, &tested).map(Box::new)).transpose()?;
        let branches = branches.iter().map(|&[when, then]| {
            let when = if operand.is_some() { self.expr_as(when, &tested)? } else { self.predicate(when)? };
            Ok((Box::new(when), Box::new(self.expr_as(then, &result)?)))
        });
        let branches = branches.collect::<Result<_>>()?;
        // DataFusion has a faster path for a CASE without ELSE.
        let otherwise = match self.plan.expr(otherwise).as_literal() {
            Some(Value::Null) => None,
            _ => Some(Box::new(self.expr_as(otherwise, &result)?)),
        };
        Ok(Expr::Case(Case::new(operand, branches, otherwise)))
    }
}

fn operator<T: Copy + PartialEq + std::fmt::Debug>(table: &[(Operator, T)], op: T) -> Result<Operator> {
    let found = table.iter().find(|(_, known)| *known == op).map(|&(operator, _)| operator);
    found.ok_or_else(|| Error::unsupported(format!("the operator {op:?}")))
}

fn other_zero(candidate: &Expr) -> Option<Expr> {
    use datafusion::common::ScalarValue::{Float32, Float64};
    match candidate {
        Expr::Literal(Float64(Some(zero)), _) if *zero == 0.0 => Some(lit(-zero)),
        Expr::Literal(Float32(Some(zero)), _) if *zero == 0.0 => Some(lit(-zero)),
        _ => None,
    }
}

/// `expr`, whose type is `from`, as a value of type `to`.
pub fn convert(expr: Expr, from: &ArrowType, to: &ArrowType) -> Expr {
    match &expr {
        _ if from == to => expr,
        // Pruning and IN lists want plain constants. One that does not convert fails only if a row reaches it.
        Expr::Literal(value, None) => value.cast_to(to).map_or_else(|_| cast(expr.clone(), to.clone()), lit),
        _ => cast(expr, to.clone()),
    }
}
