//! Ranges of values.

use std::cmp::Ordering;
use std::ops::Bound;

use crate::{ColumnId, Comparison, ExprId, ExprKind, Plan, Test, Value, with_stack};

/// A range that holds every value of something, NULL aside.
///
/// Floats stay unbounded in what is derived here, since engines disagree on the order of NaN and -0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    /// The lower end.
    pub low: Bound<Value>,
    /// The upper end.
    pub high: Bound<Value>,
}

fn limit(bound: &Bound<Value>) -> Option<&Value> {
    match bound {
        Bound::Included(value) | Bound::Excluded(value) => Some(value),
        Bound::Unbounded => None,
    }
}

/// Whether the end `a` admits nothing that `b` does not. `inward` is the direction away from that end.
fn is_within(a: &Bound<Value>, b: &Bound<Value>, inward: Ordering) -> bool {
    let Some(outer) = limit(b) else { return true };
    match limit(a).and_then(|inner| inner.compare(outer)) {
        Some(Ordering::Equal) => matches!(a, Bound::Excluded(_)) || matches!(b, Bound::Included(_)),
        order => order == Some(inward),
    }
}

impl Interval {
    /// Every value.
    pub const ALL: Self = Self { low: Bound::Unbounded, high: Bound::Unbounded };

    /// From `low` to `high`, both included.
    pub fn between(low: Value, high: Value) -> Self {
        Self { low: Bound::Included(low), high: Bound::Included(high) }
    }

    /// The values `x` for which `x op value` is true, if they form a range.
    pub fn satisfying(op: Comparison, value: &Value) -> Option<Self> {
        // Between integers, `x > 4` is `x >= 5`. One spelling makes equal ranges look equal.
        let beyond = |step: i32| match *value {
            Value::Integer(number) => number.checked_add(step.into()).map(Value::Integer),
            Value::Date(day) => day.checked_add(step).map(Value::Date),
            _ => None,
        };
        let open = |step| beyond(step).map_or_else(|| Bound::Excluded(value.clone()), Bound::Included);
        let closed = || Bound::Included(value.clone());
        let (low, high) = match op {
            _ if matches!(value, Value::Null | Value::Float(_) | Value::Other(_)) => return None,
            Comparison::Eq | Comparison::NotDistinct => (closed(), closed()),
            Comparison::Lt => (Bound::Unbounded, open(-1)),
            Comparison::LtEq => (Bound::Unbounded, closed()),
            Comparison::Gt => (open(1), Bound::Unbounded),
            Comparison::GtEq => (closed(), Bound::Unbounded),
            Comparison::NotEq | Comparison::Distinct => return None,
        };
        Some(Self { low, high })
    }

    /// The value at the lower end, included or not.
    pub fn min(&self) -> Option<&Value> {
        limit(&self.low)
    }

    /// The value at the upper end, included or not.
    pub fn max(&self) -> Option<&Value> {
        limit(&self.high)
    }

    /// The one value that it holds, if there is just one.
    pub fn point(&self) -> Option<&Value> {
        match (&self.low, &self.high) {
            (Bound::Included(low), Bound::Included(high)) if low.compare(high) == Some(Ordering::Equal) => Some(low),
            _ => None,
        }
    }

    /// Whether it provably holds no value.
    pub fn is_empty(&self) -> bool {
        let order = self.min().zip(self.max()).and_then(|(low, high)| low.compare(high));
        order == Some(Ordering::Greater) || (order == Some(Ordering::Equal) && self.point().is_none())
    }

    /// Whether each of its values is provably in `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.is_empty()
            || (is_within(&self.low, &other.low, Ordering::Greater)
                && is_within(&self.high, &other.high, Ordering::Less))
    }

    /// A range that holds the values that are in both.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let tighter =
            |a: &Bound<Value>, b: &Bound<Value>, inward| if is_within(a, b, inward) { a.clone() } else { b.clone() };
        Self {
            low: tighter(&self.low, &other.low, Ordering::Greater),
            high: tighter(&self.high, &other.high, Ordering::Less),
        }
    }

    /// A range that holds the values of either.
    #[must_use]
    pub fn hull(&self, other: &Self) -> Self {
        let looser = |a: &Bound<Value>, b: &Bound<Value>, inward| match () {
            () if is_within(a, b, inward) => b.clone(),
            () if is_within(b, a, inward) => a.clone(),
            () => Bound::Unbounded,
        };
        Self {
            low: looser(&self.low, &other.low, Ordering::Greater),
            high: looser(&self.high, &other.high, Ordering::Less),
        }
    }
}

impl Plan {
    /// `predicate` as a comparison of a column with a constant, the column first.
    pub fn column_against_literal(&self, predicate: ExprId) -> Option<(ColumnId, Comparison, &Value)> {
        let (&ExprKind::Compare(op), &[left, right]) = self.expr(predicate).parts() else { return None };
        let (op, operand, literal) =
            if self.expr(right).as_literal().is_some() { (op, left, right) } else { (op.swapped(), right, left) };
        Some((self.widened_column(operand)?, op, self.literal_like(operand, literal)?))
    }

    /// The value of `literal`, unless the engine would have to coerce it to compare it with `operand`.
    fn literal_like(&self, operand: ExprId, literal: ExprId) -> Option<&Value> {
        let (own, other) = (self.expr(operand).data_type(), self.expr(literal).data_type());
        let is_alike = std::mem::discriminant(own) == std::mem::discriminant(other)
            || own.integer_range().and(other.integer_range()).is_some();
        self.expr(literal).as_literal().filter(|_| is_alike)
    }

    /// A range that holds `column`, unless it is NULL, on every row for which `predicate` is true.
    pub fn interval_under(&self, predicate: ExprId, column: ColumnId) -> Interval {
        let expr = self.expr(predicate);
        if !expr.columns().contains(column) {
            return Interval::ALL;
        }
        let operands = || expr.args().iter().map(|&operand| with_stack(|| self.interval_under(operand, column)));
        let found = match expr.parts() {
            (ExprKind::And, _) | (ExprKind::Is(Test::True), _) => operands().reduce(|a, b| a.intersection(&b)),
            (ExprKind::Or, _) => operands().reduce(|a, b| a.hull(&b)),
            (ExprKind::InList, [operand, candidates @ ..]) if self.widened_column(*operand) == Some(column) => {
                let point = |&candidate: &ExprId| {
                    self.literal_like(*operand, candidate).and_then(|value| Interval::satisfying(Comparison::Eq, value))
                };
                candidates.iter().map(|candidate| point(candidate).unwrap_or(Interval::ALL)).reduce(|a, b| a.hull(&b))
            }
            _ => self.column_against_literal(predicate).and_then(|(_, op, value)| Interval::satisfying(op, value)),
        };
        found.unwrap_or(Interval::ALL)
    }
}
