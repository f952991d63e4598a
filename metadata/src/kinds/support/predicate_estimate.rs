//! The selectivity of a predicate from what is known of single columns, which are taken as independent.

use std::ops::Bound;

use smallvec::SmallVec;
use vaterite_algebra::{
    Arithmetic, CaseSensitivity, ColumnId, Comparison, DataType, Expr, ExprId, ExprKind, NodeId, Plan, Scan, Test,
    Value, with_stack,
};

use super::overrides::stated_values;
use crate::estimation::{ValueRange, defaults, equal_fraction, guesses_together, range_fraction, rough_order};
use crate::kinds::column_stats::{self, Statistics};
use crate::{Call, DistinctRowCount, Estimate, Kind, NullFraction, PopulationSize, Result, Source};

/// Where to learn about the columns that a predicate reads.
pub(crate) enum Columns<'a, 'q, K: Kind> {
    Scan(&'a Call<'q, K>, &'a Scan),
    Node(&'a Call<'q, K>),
    Inputs(&'a Call<'q, K>),
}

/// The shares of rows on which a predicate is true and on which it is NULL.
#[derive(Clone, Copy)]
struct Truth {
    holds: Estimate,
    null: f64,
}

impl Truth {
    fn two_valued(holds: Estimate) -> Self {
        Self { holds, null: 0.0 }
    }

    fn negated(self) -> Self {
        Self { holds: self.holds.map(|holds| 1.0 - holds - self.null), null: self.null }
    }
}

/// The share of rows on which all of `conjuncts` are true.
pub(crate) fn estimate<K: Kind>(columns: &Columns<'_, '_, K>, conjuncts: &[ExprId]) -> Result<Estimate> {
    let plan = columns.call().plan();
    let &[only] = conjuncts else { return Ok(columns.conjunction(conjuncts)?.holds) };
    if let (ExprKind::And, conjuncts) = plan.expr(only).parts() {
        return Ok(columns.conjunction(conjuncts)?.holds);
    }
    // One conjunct needs none of the bookkeeping.
    let truth = match as_range(plan, only) {
        Some((column, range)) => columns.range(column, range)?,
        None => columns.truth(only)?,
    };
    Ok(truth.holds)
}

/// The column that `expr` is, through any cast that keeps values roughly as they are.
#[inline(always)]
pub(super) fn plain_column(plan: &Plan, expr: ExprId) -> Option<ColumnId> {
    let expr = plan.expr(expr);
    let is_text = |expr: &Expr| matches!(expr.data_type(), DataType::Text(_));
    expr.as_column().or_else(|| match expr.parts() {
        (ExprKind::Cast(_), &[operand]) if is_text(plan.expr(operand)) == is_text(expr) => {
            plan.expr(operand).as_column()
        }
        _ => None,
    })
}

/// `conjunct` as a column within an interval.
#[inline(always)]
pub(super) fn as_range(plan: &Plan, conjunct: ExprId) -> Option<(ColumnId, ValueRange<'_>)> {
    let (&ExprKind::Compare(op), &[left, right]) = plan.expr(conjunct).parts() else { return None };
    let (op, operand, value) = match plan.expr(right).as_literal() {
        Some(value) => (op, left, value),
        None => (op.swapped(), right, plan.expr(left).as_literal()?),
    };
    let interval = match op {
        _ if value.is_null() => return None,
        Comparison::Lt => (Bound::Unbounded, Bound::Excluded(value)),
        Comparison::LtEq => (Bound::Unbounded, Bound::Included(value)),
        Comparison::Gt => (Bound::Excluded(value), Bound::Unbounded),
        Comparison::GtEq => (Bound::Included(value), Bound::Unbounded),
        _ => return None,
    };
    Some((plain_column(plan, operand)?, interval))
}

/// Whether `conjunct` is an OR that follows from another among `all`, as one that was derived to be pushed down does.
#[inline(always)]
fn adds_nothing(plan: &Plan, conjunct: ExprId, all: &[ExprId]) -> bool {
    /// Comparing takes quadratic time.
    const MOST_CONJUNCTS: usize = 16;
    let is_stronger =
        |&other: &ExprId| implies(plan, other, conjunct) && (other < conjunct || !implies(plan, conjunct, other));
    matches!(plan.expr(conjunct).kind(), ExprKind::Or) && all.len() <= MOST_CONJUNCTS && all.iter().any(is_stronger)
}

/// Whether both are ORs, and each disjunct of `strong` has all conjuncts of some disjunct of `weak`.
fn implies(plan: &Plan, strong: ExprId, weak: ExprId) -> bool {
    const MOST_TERMS: u32 = 256;
    let disjuncts = |id| Some(plan.expr(id)).filter(|it| *it.kind() == ExprKind::Or && it.size() <= MOST_TERMS);
    let Some((strong, weak)) = disjuncts(strong).zip(disjuncts(weak)) else { return false };
    let has_all = |own: ExprId, of: ExprId| plan.conjuncts(of).all(|part| plan.conjuncts(own).any(|it| it == part));
    strong.args().iter().all(|&own| weak.args().iter().any(|&of| has_all(own, of)))
}

/// The bound that lies further in the direction `inward`.
fn tighter<'a>(a: Bound<&'a Value>, b: Bound<&'a Value>, inward: std::cmp::Ordering) -> Bound<&'a Value> {
    match (a, b) {
        (Bound::Unbounded, only) | (only, Bound::Unbounded) => only,
        (Bound::Included(x) | Bound::Excluded(x), Bound::Included(y) | Bound::Excluded(y)) => match rough_order(x, y) {
            Some(order) if order == inward || (order.is_eq() && matches!(a, Bound::Excluded(_))) => a,
            _ => b,
        },
    }
}

impl<'q, K: Kind> Columns<'_, 'q, K> {
    fn call(&self) -> &Call<'q, K> {
        match self {
            Self::Scan(call, _) | Self::Node(call) | Self::Inputs(call) => call,
        }
    }

    fn statistics(&self, column: ColumnId) -> Result<Option<Statistics<'_>>> {
        if let Self::Scan(call, scan) = self { column_stats::of_scan(scan, call, column) } else { Ok(None) }
    }

    fn statistics_of(&self, operand: ExprId) -> Result<Option<Statistics<'_>>> {
        plain_column(self.call().plan(), operand).map_or(Ok(None), |column| self.statistics(column))
    }

    /// The distinct values that a provider gives a scan's column. They rank above its common values.
    fn stated_distinct(&self, operand: ExprId) -> Result<Estimate> {
        match (self, plain_column(self.call().plan(), operand)) {
            (Self::Scan(call, scan), Some(column)) if scan.position(column).is_some() => stated_values(call, column),
            _ => Ok(Estimate::UNKNOWN),
        }
    }

    /// The node that has `column`, unless an enclosing query does.
    fn owner(&self, column: ColumnId) -> Option<NodeId> {
        match self {
            Self::Inputs(call) => call.input_with(column),
            Self::Scan(call, scan) => scan.position(column).map(|_| call.node()),
            Self::Node(call) => Some(call.node()).filter(|&node| call.plan().node(node).column_set().contains(column)),
        }
    }

    #[inline(always)]
    fn null_fraction(&self, column: ColumnId) -> Result<Estimate> {
        match self {
            Self::Scan(_, scan) if scan.position(column).is_some_and(|at| scan.table.is_not_null(at)) => {
                Ok(Estimate::exact(0.0))
            }
            _ => self.owner(column).map_or(Ok(Estimate::UNKNOWN), |owner| self.call().ask(NullFraction, owner, column)),
        }
    }

    /// The share of rows on which `expr` is NULL, or 0 if that is not known.
    fn nulls(&self, expr: ExprId) -> Result<f64> {
        let column = plain_column(self.call().plan(), expr);
        Ok(column.map(|column| self.null_fraction(column)).transpose()?.and_then(Estimate::value).unwrap_or(0.0))
    }

    /// How many values `expr` takes over the rows. It is unknown if it does not depend on them.
    fn distinct(&self, expr: ExprId) -> Result<Estimate> {
        let call = self.call();
        let plan = self.call().plan();
        if let (ExprKind::Arithmetic(Arithmetic::Modulo), &[_, divisor]) = plan.expr(expr).parts()
            && let Some(Value::Integer(divisor)) = plan.expr(divisor).as_literal()
        {
            return Ok(Estimate::guess(divisor.unsigned_abs() as f64));
        }
        let Some((column, owner)) = plain_column(plan, expr).and_then(|column| Some((column, self.owner(column)?)))
        else {
            return Ok(Estimate::UNKNOWN);
        };
        match self {
            Self::Scan(..) => call.ask(PopulationSize, owner, column.into()),
            _ => call.ask(DistinctRowCount, owner, column.into()),
        }
    }

    fn conjunction(&self, conjuncts: &[ExprId]) -> Result<Truth> {
        let plan = self.call().plan();
        let mut ranges = SmallVec::<[(ColumnId, ValueRange<'_>); 4]>::new();
        let mut holds = Estimate::exact(1.0);
        let mut not_false = 1.0;
        let mut guesses = SmallVec::<[f64; 4]>::new();
        let mut include = |truth: Truth| {
            match truth.holds.value() {
                Some(share) if truth.holds.source() == Source::Default => guesses.push(share),
                _ => holds = holds * truth.holds,
            }
            not_false *= truth.holds.value().unwrap_or(0.0) + truth.null;
        };
        for &conjunct in conjuncts {
            let Some((column, (low, high))) = as_range(plan, conjunct) else {
                if !adds_nothing(plan, conjunct, conjuncts) {
                    include(self.truth(conjunct)?);
                }
                continue;
            };
            match ranges.iter_mut().find(|(known, _)| *known == column) {
                Some((_, known)) => {
                    *known = (
                        tighter(known.0, low, std::cmp::Ordering::Greater),
                        tighter(known.1, high, std::cmp::Ordering::Less),
                    );
                }
                None => ranges.push((column, (low, high))),
            }
        }
        for (column, interval) in ranges {
            include(self.range(column, interval)?);
        }
        if !guesses.is_empty() {
            holds = holds * Estimate::guess(guesses_together(&mut guesses));
        }
        Ok(Truth { holds, null: (not_false - holds.value().unwrap_or(0.0)).max(0.0) })
    }

    #[inline(always)]
    fn range(&self, column: ColumnId, interval: ValueRange<'_>) -> Result<Truth> {
        let null = self.null_fraction(column)?.value().unwrap_or(0.0);
        let measured =
            Estimate::measured(self.statistics(column)?.and_then(|statistics| range_fraction(&statistics, interval)));
        let share = |bound: Bound<&Value>| if matches!(bound, Bound::Unbounded) { 1.0 } else { defaults::RANGE };
        Ok(Truth { holds: measured.or(Estimate::guess(share(interval.0) * share(interval.1) * (1.0 - null))), null })
    }

    fn truth(&self, predicate: ExprId) -> Result<Truth> {
        let plan = self.call().plan();
        let inner = |operand| with_stack(|| self.conjunction(&[operand]));
        Ok(match plan.expr(predicate).parts() {
            (ExprKind::Literal(Value::Boolean(value)), _) => Truth::two_valued(Estimate::exact(f64::from(*value))),
            (ExprKind::Literal(_), _) => Truth { holds: Estimate::exact(0.0), null: 1.0 },
            (ExprKind::And, conjuncts) => with_stack(|| self.conjunction(conjuncts))?,
            (ExprKind::Or, disjuncts) => self.disjunction(disjuncts)?,
            (ExprKind::Not, &[operand]) => inner(operand)?.negated(),
            (ExprKind::Prefilter, &[condition]) => inner(condition)?,
            (ExprKind::Recheck, _) => Truth::two_valued(Estimate::exact(1.0)),
            (&ExprKind::Is(test), &[operand]) => {
                let holds = match test {
                    Test::True | Test::NotTrue => inner(operand)?.holds,
                    Test::False | Test::NotFalse => inner(operand)?.negated().holds,
                    _ => {
                        let known = plain_column(plan, operand).map(|column| self.null_fraction(column)).transpose()?;
                        known.unwrap_or(Estimate::UNKNOWN).or(Estimate::guess(defaults::NULL))
                    }
                };
                let is_negated = matches!(test, Test::NotNull | Test::NotTrue | Test::NotFalse);
                Truth::two_valued(if is_negated { holds.complement() } else { holds })
            }
            (&ExprKind::Compare(op), &[left, right]) => self.comparison(op, left, right)?,
            (ExprKind::InList, [operand, candidates @ ..]) => {
                let mut candidates = candidates.to_vec();
                candidates.sort_unstable();
                candidates.dedup();
                self.one_of(*operand, candidates.into_iter())?
            }
            (ExprKind::Like { case, .. }, &[operand, pattern]) => self.like(operand, pattern, *case)?,
            (ExprKind::Column(_), _) => self.equal(predicate, plan.literal(true))?,
            _ => Truth::two_valued(Estimate::guess(defaults::PREDICATE)),
        })
    }

    fn disjunction(&self, disjuncts: &[ExprId]) -> Result<Truth> {
        let plan = self.call().plan();
        // Tests of one column seldom overlap, while those of different columns are independent.
        let columns = |&disjunct: &ExprId| plan.expr(disjunct).columns();
        let is_one_column =
            disjuncts.iter().map(columns).all(|read| read.len() == 1 && Some(read) == disjuncts.first().map(columns));
        let mut sum = Estimate::exact(0.0);
        let mut none_holds = Estimate::exact(1.0);
        let mut all_false = 1.0;
        let mut null = 1.0f64;
        for &disjunct in disjuncts {
            let truth = with_stack(|| self.conjunction(&[disjunct]))?;
            sum = sum + truth.holds;
            none_holds = none_holds * truth.holds.complement();
            all_false *= truth.negated().holds.value().unwrap_or(0.0);
            null = null.min(truth.null);
        }
        Ok(if is_one_column && sum.source() < Source::Default {
            Truth { holds: sum.map(|sum| sum.min(1.0 - null)), null }
        } else {
            Truth { holds: none_holds.complement(), null: (none_holds.value().unwrap_or(0.0) - all_false).max(0.0) }
        })
    }

    fn comparison(&self, op: Comparison, left: ExprId, right: ExprId) -> Result<Truth> {
        let plan = self.call().plan();
        let (left, right) = if plan.expr(left).as_literal().is_some() { (right, left) } else { (left, right) };
        let is_null = plan.expr(right).as_literal().is_some_and(Value::is_null);
        Ok(match op {
            Comparison::NotDistinct if is_null => self.truth(plan.is(Test::Null, left))?,
            Comparison::NotDistinct => Truth::two_valued(self.equal(left, right)?.holds),
            Comparison::Distinct => self.comparison(op.negated(), left, right)?.negated(),
            _ if is_null => Truth { holds: Estimate::exact(0.0), null: 1.0 },
            Comparison::Eq => self.equal(left, right)?,
            Comparison::NotEq => self.equal(left, right)?.negated(),
            _ => Truth::two_valued(Estimate::guess(defaults::RANGE)),
        })
    }

    fn equal(&self, left: ExprId, right: ExprId) -> Result<Truth> {
        self.one_of(left, std::iter::once(right))
    }

    fn one_of(&self, operand: ExprId, candidates: impl Iterator<Item = ExprId>) -> Result<Truth> {
        let plan = self.call().plan();
        let stated = self.stated_distinct(operand)?;
        let distinct = if stated.is_known() { stated } else { self.distinct(operand)? };
        let null = self.nulls(operand)?;
        let statistics = self.statistics_of(operand)?.filter(|_| !stated.is_known());
        let mut known = Estimate::exact(0.0);
        let mut guessed_misses = Estimate::exact(1.0);
        for candidate in candidates {
            let share = match (plan.expr(candidate).as_literal(), &statistics) {
                (Some(Value::Null), _) => Estimate::exact(0.0),
                (Some(value), Some(statistics)) => {
                    Estimate::measured(equal_fraction(statistics, distinct.value(), value))
                }
                (Some(_), None) => distinct.map(|distinct| (1.0 - null) / distinct.max(1.0)),
                (None, _) => distinct.max(self.distinct(candidate)?).map(|distinct| (1.0 - null) / distinct.max(1.0)),
            };
            if share.is_known() {
                known = known + share;
            } else {
                guessed_misses = guessed_misses * Estimate::guess(1.0 - defaults::EQUAL);
            }
        }
        Ok(Truth {
            holds: (known + guessed_misses.complement() * (1.0 - null)).map(|holds| holds.min(1.0 - null)),
            null,
        })
    }

    fn like(&self, operand: ExprId, pattern: ExprId, case: CaseSensitivity) -> Result<Truth> {
        let plan = self.call().plan();
        let null = self.nulls(operand)?;
        let guess = Truth { holds: Estimate::guess(defaults::LIKE * (1.0 - null)), null };
        let Some(Value::Text(text)) = plan.expr(pattern).as_literal() else { return Ok(guess) };
        let Some(wildcard) = text.find(['%', '_', '\\']) else { return self.equal(operand, pattern) };
        let (prefix, rest) = text.split_at(wildcard);
        if prefix.is_empty() && rest.bytes().all(|byte| byte == b'%') {
            return Ok(Truth { holds: Estimate::measured(Some(1.0 - null)), null });
        }
        // Between just a least and a greatest string, a prefix would look far too rare.
        let statistics = self.statistics_of(operand)?;
        let statistics = statistics.filter(|known| !known.histogram.is_empty() || !known.most_common.is_empty());
        let Some(statistics) = statistics.filter(|_| !prefix.is_empty() && case == CaseSensitivity::Sensitive) else {
            return Ok(guess);
        };
        let (first, last) = (Value::from(prefix), Value::from(&*format!("{prefix}{}", char::MAX)));
        let with_prefix =
            Estimate::measured(range_fraction(&statistics, (Bound::Included(&first), Bound::Included(&last))));
        let holds = if rest == "%" { with_prefix } else { with_prefix * Estimate::guess(defaults::PREDICATE) };
        Ok(Truth { holds: holds.or(guess.holds), null })
    }
}
