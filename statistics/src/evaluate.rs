//! Expressions over stored rows. Arrow's kernels evaluate the algebra's own, and the engine all others.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::{cmp, comparison, numeric, zip::zip};
use arrow::compute::{CastOptions, and_kleene, cast_with_options, is_not_null, not, or_kleene, take};
use hashbrown::HashSet;
use vaterite_algebra::{
    Arithmetic, CaseSensitivity, Comparison, ExprId, ExprKind, OnFailure, Plan, Test, Value, with_stack,
};

use crate::{hashing, types};

/// Up to here, comparing with each candidate of an `IN` is faster than hashing.
const MOST_COMPARED_CANDIDATES: usize = 8;

/// What only an engine knows. Where it declines, an estimate rests on column statistics.
pub trait Functions: Debug + Send + Sync {
    /// The value of `expr` for each of so many `rows`. `columns` are those that it reads, in the order of their ids.
    ///
    /// It is asked about calls of functions, and about a whole expression that Arrow's kernels fail on.
    fn evaluate(&self, plan: &Plan, expr: ExprId, columns: Vec<ArrayRef>, rows: usize) -> Option<ArrayRef>;

    /// The constant for a value of a type that the algebra lacks, such as a time of day.
    fn constant(&self, _array: &ArrayRef, _row: usize) -> Option<Value> {
        None
    }
}

/// For an engine whose functions are not evaluated on samples.
#[derive(Clone, Copy, Debug)]
pub struct NoFunctions;

impl Functions for NoFunctions {
    fn evaluate(&self, _: &Plan, _: ExprId, _: Vec<ArrayRef>, _: usize) -> Option<ArrayRef> {
        None
    }
}

/// Like [`Functions::evaluate`], for any expression.
pub(crate) fn evaluate(
    functions: &dyn Functions,
    plan: &Plan,
    expr: ExprId,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Option<ArrayRef> {
    let evaluator = Evaluator { functions, plan, root: expr, columns, rows };
    let is_call = matches!(plan.expr(expr).kind(), ExprKind::Call { .. });
    evaluator.array(expr).or_else(|| (!is_call).then(|| evaluator.by_engine(expr))?)
}

/// Where `truths` are true, and not false or NULL.
pub(crate) fn true_rows(truths: &BooleanArray) -> BooleanBuffer {
    truths.nulls().map_or_else(|| truths.values().clone(), |nulls| truths.values() & nulls.inner())
}

struct Evaluator<'a> {
    functions: &'a dyn Functions,
    plan: &'a Plan,
    root: ExprId,
    columns: Vec<ArrayRef>,
    rows: usize,
}

/// The values of all rows, or one that they share.
enum Operand {
    Array(ArrayRef),
    Constant(ArrayRef),
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        match self {
            Self::Array(values) => (values, false),
            Self::Constant(value) => (value, true),
        }
    }
}

impl Evaluator<'_> {
    fn column(&self, id: vaterite_algebra::ColumnId) -> Option<ArrayRef> {
        let position = self.plan.expr(self.root).columns().as_slice().binary_search(&id).ok()?;
        self.columns.get(position).cloned()
    }

    fn by_engine(&self, expr: ExprId) -> Option<ArrayRef> {
        let columns = self.plan.expr(expr).columns().iter().map(|id| self.column(id)).collect::<Option<_>>()?;
        self.functions.evaluate(self.plan, expr, columns, self.rows).filter(|values| values.len() == self.rows)
    }

    fn operand(&self, id: ExprId) -> Option<Operand> {
        let expr = self.plan.expr(id);
        Some(match expr.as_literal() {
            Some(value) => Operand::Constant(types::array_of(value, expr.data_type())?),
            None => Operand::Array(self.array(id)?),
        })
    }

    fn truths(&self, expr: ExprId) -> Option<BooleanArray> {
        self.array(expr)?.as_boolean_opt().cloned()
    }

    fn array(&self, id: ExprId) -> Option<ArrayRef> {
        let values = with_stack(|| self.computed(id))?;
        // Kernels give one value for constants.
        if values.len() == self.rows {
            Some(values)
        } else {
            take(&values, &UInt32Array::from_value(0, self.rows), None).ok()
        }
    }

    fn computed(&self, id: ExprId) -> Option<ArrayRef> {
        let expr = self.plan.expr(id);
        let target = || types::to_arrow(expr.data_type());
        Some(match expr.parts() {
            (&ExprKind::Column(column), _) => self.column(column)?,
            (ExprKind::Literal(value), _) => types::array_of(value, expr.data_type())?,
            (ExprKind::Call { .. }, _) => self.by_engine(id)?,
            (ExprKind::Try | ExprKind::Prefilter | ExprKind::Recheck, &[operand]) => self.array(operand)?,
            (&ExprKind::Cast(on_failure), &[operand]) => {
                let options = CastOptions { safe: on_failure == OnFailure::Null, ..CastOptions::default() };
                cast_with_options(&self.array(operand)?, &target()?, &options).ok()?
            }
            (ExprKind::Negate, &[operand]) => numeric::neg(&self.array(operand)?).ok()?,
            (&ExprKind::Arithmetic(op), &[left, right]) => {
                let kernel = match op {
                    Arithmetic::Add => numeric::add,
                    Arithmetic::Subtract => numeric::sub,
                    Arithmetic::Multiply => numeric::mul,
                    Arithmetic::Divide => numeric::div,
                    Arithmetic::Modulo => numeric::rem,
                    _ => return None,
                };
                let values = kernel(&self.operand(left)?, &self.operand(right)?).ok()?;
                (*values.data_type() == target()?).then_some(values)?
            }
            (ExprKind::Case, [branches @ .., otherwise]) => {
                branches.chunks_exact(2).try_rfold(self.array(*otherwise)?, |later, branch| {
                    zip(&self.truths(branch[0])?, &self.operand(branch[1])?, &later).ok()
                })?
            }
            (ExprKind::Coalesce, [earlier @ .., last]) => {
                earlier.iter().try_rfold(self.array(*last)?, |later, &operand| {
                    let values = self.array(operand)?;
                    zip(&is_not_null(&values).ok()?, &values, &later).ok()
                })?
            }
            _ => Arc::new(self.condition(id)?),
        })
    }

    fn condition(&self, id: ExprId) -> Option<BooleanArray> {
        match self.plan.expr(id).parts() {
            (&ExprKind::Compare(op), &[left, right]) => compare(op, &self.operand(left)?, &self.operand(right)?),
            (kind @ (ExprKind::And | ExprKind::Or), [first, others @ ..]) => {
                let kernel = if *kind == ExprKind::And { and_kleene } else { or_kleene };
                others.iter().try_fold(self.truths(*first)?, |all, &next| kernel(&all, &self.truths(next)?).ok())
            }
            (ExprKind::Not, &[operand]) => not(&self.truths(operand)?).ok(),
            (&ExprKind::Is(test), &[operand]) => {
                let holds = match test {
                    Test::Null | Test::NotNull => !is_not_null(&self.array(operand)?).ok()?.values(),
                    Test::True | Test::NotTrue => true_rows(&self.truths(operand)?),
                    _ => true_rows(&not(&self.truths(operand)?).ok()?),
                };
                let is_negated = matches!(test, Test::NotNull | Test::NotTrue | Test::NotFalse);
                Some(if is_negated { !&holds } else { holds }.into())
            }
            (ExprKind::InList, [operand, candidates @ ..]) => self.one_of(self.array(*operand)?, candidates),
            (&ExprKind::Like { escape: None | Some('\\'), case }, &[operand, pattern]) => {
                let kernel = if case == CaseSensitivity::Sensitive { comparison::like } else { comparison::ilike };
                kernel(&self.operand(operand)?, &self.operand(pattern)?).ok()
            }
            _ => None,
        }
    }

    fn one_of(&self, values: ArrayRef, candidates: &[ExprId]) -> Option<BooleanArray> {
        let candidates = candidates.iter().map(|&candidate| self.operand(candidate)).collect::<Option<Vec<_>>>()?;
        let hash = |candidate: &Operand| match candidate {
            Operand::Constant(value) if value.data_type() == values.data_type() && value.is_valid(0) => {
                hashing::of_column(value).ok()?.pop()
            }
            _ => None,
        };
        if candidates.len() > MOST_COMPARED_CANDIDATES
            && let Some(wanted) = candidates.iter().map(hash).collect::<Option<HashSet<u64>>>()
        {
            let found = hashing::of_column(&values).ok()?.into_iter().map(|hash| wanted.contains(&hash));
            return Some(BooleanArray::new(found.collect(), values.logical_nulls()));
        }
        let none = BooleanArray::from(BooleanBuffer::new_unset(self.rows));
        candidates.iter().try_fold(none, |any, candidate| or_kleene(&any, &cmp::eq(&values, candidate).ok()?).ok())
    }
}

fn compare(op: Comparison, left: &Operand, right: &Operand) -> Option<BooleanArray> {
    let kernel = match op {
        Comparison::Eq => cmp::eq,
        Comparison::NotEq => cmp::neq,
        Comparison::Lt => cmp::lt,
        Comparison::LtEq => cmp::lt_eq,
        Comparison::Gt => cmp::gt,
        Comparison::GtEq => cmp::gt_eq,
        Comparison::Distinct => cmp::distinct,
        Comparison::NotDistinct => cmp::not_distinct,
        _ => return None,
    };
    kernel(left, right).ok()
}

/// Numbers that compare and subtract as the values do, with NaN for NULL. Dates count days, and all else nanoseconds.
pub(crate) fn numbers(values: &ArrayRef) -> Option<Vec<f64>> {
    use arrow::datatypes::{DataType, Float64Type, IntervalMonthDayNanoType, TimeUnit};
    use arrow::temporal_conversions::NANOSECONDS_IN_DAY;
    const DAYS_IN_MONTH: f64 = 30.0;
    let cast = |values: &ArrayRef, target| arrow::compute::cast(values, &target).ok();
    let (counts, factor) = match values.data_type() {
        DataType::Timestamp(unit, _) | DataType::Duration(unit) | DataType::Time64(unit) => {
            let factor = match unit {
                TimeUnit::Second => 1e9,
                TimeUnit::Millisecond => 1e6,
                TimeUnit::Microsecond => 1e3,
                TimeUnit::Nanosecond => 1.0,
            };
            (cast(values, DataType::Int64)?, factor)
        }
        DataType::Date32 => (cast(values, DataType::Int32)?, 1.0),
        DataType::Interval(_) => {
            let intervals = values.as_primitive_opt::<IntervalMonthDayNanoType>()?;
            let lengths = intervals.unary::<_, Float64Type>(|it| {
                let days = f64::from(it.months) * DAYS_IN_MONTH + f64::from(it.days);
                days * NANOSECONDS_IN_DAY as f64 + it.nanoseconds as f64
            });
            (Arc::new(lengths) as ArrayRef, 1.0)
        }
        numeric if numeric.is_numeric() => (values.clone(), 1.0),
        _ => return None,
    };
    let floats = cast(&counts, DataType::Float64)?;
    Some(floats.as_primitive::<Float64Type>().iter().map(|it| it.map_or(f64::NAN, |it| it * factor)).collect())
}
