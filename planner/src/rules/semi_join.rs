//! Semi, anti and mark joins ask only whether a partner exists, yet a hash join visits every pair with equal keys.

use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnSet, Comparison, DataType, EquiKey, ExprId, ExprKind, Function, Grouping, Join,
    JoinKind, NodeId, Plan, Test,
};
use vaterite_metadata::{ColumnUniqueness, DistinctRowCount, NotNull, RowCount, Source};

use super::Offer;
use crate::cost::memory::{HASHED_SHARE, fits};
use crate::rewrite::{Conjuncts, extended, filtered, is_lateral, joined};
use crate::{Convention, Match, Result, Rule};

/// With so many pairs for each row of both inputs, reading the right one again or grouping it pays.
const MANY_PAIRS: f64 = 4.0;

pub(crate) fn rules() -> Vec<Rule> {
    vec![Rule::of("NotInSplit", split_not_in), Rule::of("SemiJoinGroupRight", group_right)]
}

fn is_candidate(found: &Match<'_>, join: &Join) -> bool {
    found.convention == Convention::BATCH
        && !join.kind.outputs_right()
        && !found.plan().expr(join.condition).is_volatile()
        && !is_lateral(found.plan(), found.sides(0))
}

/// How many pairs the matched join visits for each row of its inputs. It is a guess if the keys' values are.
fn pairs_per_row(found: &Match<'_>, join: &Join) -> Result<vaterite_metadata::Estimate> {
    let (plan, query) = (found.plan(), found.query());
    let [left, right] = found.sides(0);
    let is_key = |&it: &ExprId| EquiKey::of(plan, it, found.columns_of(left), found.columns_of(right)).is_some();
    let pairs = joined(plan, JoinKind::Inner, [left, right], plan.conjuncts(join.condition).filter(is_key))?;
    let rows = query.get(RowCount, left)? + query.get(RowCount, right)?;
    Ok(query.get(RowCount, pairs)?.zip(rows, |pairs, rows| pairs / rows.max(1.0)))
}

/// `(a = b) IS NOT FALSE` beside other conjuncts is no key. It holds if `a = b`, if `b` is NULL, or if `a` is.
fn split_not_in(found: &Match<'_>, join: &Join) -> Offer {
    if !is_candidate(found, join) {
        return Ok(None);
    }
    let plan = found.plan();
    let [left, right] = found.sides(0);
    let key_of = |conjunct| match plan.expr(conjunct).parts() {
        (ExprKind::Is(Test::NotFalse), &[equality]) => {
            let key = EquiKey::of(plan, equality, found.columns_of(left), found.columns_of(right))?;
            (key.comparison == Comparison::Eq).then_some((conjunct, equality, key))
        }
        _ => None,
    };
    let Some((null_aware, equality, key)) = plan.conjuncts(join.condition).find_map(key_of) else { return Ok(None) };
    let others: Conjuncts = plan.conjuncts(join.condition).filter(|&conjunct| conjunct != null_aware).collect();
    // On its own, a key is evaluated on every row anyway.
    let is_guarded = !others.is_empty() && plan.expr(join.condition).may_fail();
    if join.kind != JoinKind::Anti || is_guarded || plan.node(right).is_volatile() {
        return Ok(None);
    }
    let pays = if others.is_empty() {
        // On its own it is hashed, but by a join that holds all left rows, and cannot spill.
        !fits(found, left, HASHED_SHARE)? || found.is_endless(left)
    } else {
        let pairs = pairs_per_row(found, join)?;
        pairs.source() == Source::Default || pairs.value().is_none_or(|pairs| pairs > MANY_PAIRS)
    };
    if !pays {
        return Ok(None);
    }

    let anti = |inputs, more: Option<ExprId>| joined(plan, JoinKind::Anti, inputs, others.iter().copied().chain(more));
    let read = others.iter().flat_map(|&it| plan.expr(it).columns()).collect::<ColumnSet>();
    let read = read.intersection(found.columns_of(right));
    let distinct = |rows| match read.iter().any(|column| plan.column(column).data_type().has_distinct_equals()) {
        false if read.is_empty() => Ok(plan.build_on(rows).limit(0, Some(1))?.node()),
        false => Ok(plan.build_on(rows).aggregate(read.as_slice(), Vec::new())?.node()),
        true => Result::<_>::Ok(rows),
    };
    let may_be_null = |value, side| found.query().get(NotNull, side).map(|filled| !plan.is_never_null(value, &filled));
    let mut result = anti([left, right], Some(equality))?;
    if may_be_null(key.right, right)? {
        result = anti([result, distinct(filtered(plan, right, [plan.is(Test::Null, key.right)])?)?], None)?;
    }
    if may_be_null(key.left, left)? {
        result = anti([result, distinct(right)?], Some(plan.is(Test::Null, key.left)))?;
    }
    Ok(Some(result))
}

/// A comparison `left op right` that holds of some row of a group if it holds of the least or the greatest.
struct Inequality {
    conjunct: ExprId,
    op: Comparison,
    operands: [ExprId; 2],
    /// Whether a NULL satisfies it too, as in `ALL`.
    is_null_aware: bool,
}

impl Inequality {
    fn of(plan: &Plan, conjunct: ExprId, right: &ColumnSet) -> Option<Self> {
        let (comparison, is_null_aware) = match plan.expr(conjunct).parts() {
            (ExprKind::Is(Test::NotFalse), &[comparison]) => (comparison, true),
            _ => (conjunct, false),
        };
        let (&ExprKind::Compare(op), &[a, b]) = plan.expr(comparison).parts() else { return None };
        let is_left = |operand| plan.expr(operand).columns().is_disjoint(right);
        let (op, operands) = if is_left(a) { (op, [a, b]) } else { (op.swapped(), [b, a]) };
        let value = plan.expr(operands[1]);
        let is_valid = op.propagates_null()
            && op != Comparison::Eq
            && is_left(operands[0])
            && !value.columns().is_empty()
            && value.columns().is_subset(right)
            && !matches!(value.data_type(), DataType::Other(_) | DataType::Null)
            && !plan.expr(operands[1]).may_fail();
        is_valid.then_some(Self { conjunct, op, operands, is_null_aware })
    }

    fn extremes(&self) -> &'static [&'static str] {
        match self.op {
            Comparison::Lt | Comparison::LtEq => &["max"],
            Comparison::Gt | Comparison::GtEq => &["min"],
            _ => &["min", "max"],
        }
    }
}

/// Groups the right input by what the condition reads, and keeps only the extremes of one inequality.
fn group_right(found: &Match<'_>, join: &Join) -> Offer {
    if !is_candidate(found, join) {
        return Ok(None);
    }
    let (plan, query) = (found.plan(), found.query());
    let [left, right] = found.sides(0);
    let columns = found.columns_of(right);
    let inequality = plan.conjuncts(join.condition).find_map(|conjunct| Inequality::of(plan, conjunct, columns));
    let is_other = |&conjunct: &ExprId| inequality.as_ref().is_none_or(|it| it.conjunct != conjunct);
    let mut conjuncts: Conjuncts = plan.conjuncts(join.condition).filter(is_other).collect();
    let read = conjuncts.iter().flat_map(|&it| plan.expr(it).columns()).collect::<ColumnSet>().intersection(columns);
    if read.is_empty() && inequality.is_none()
        || plan.expr(join.condition).may_fail() && inequality.is_some()
        || read.iter().any(|column| plan.column(column).data_type().has_distinct_equals())
        || query.ask(ColumnUniqueness, right, read.clone())?
        || pairs_per_row(found, join)?.value().is_none_or(|pairs| pairs <= MANY_PAIRS)
    {
        return Ok(None);
    }
    if !read.is_empty() {
        let groups = query.ask(DistinctRowCount, right, read.clone())?;
        let share = groups.zip(query.get(RowCount, right)?, |groups, rows| groups / rows.max(1.0));
        // `NOT IN` probes in one partition, so its repeats cost the most, and a guess is not relied on.
        let is_not_in = join.null_aware_key(plan, found.columns_of(left), columns).is_some();
        let may_repeat = is_not_in && groups.source() == Source::Default;
        if !may_repeat && share.value().is_none_or(|share| share > 1.0 / MANY_PAIRS) {
            return Ok(None);
        }
    }

    let mut keys: Vec<_> = read.iter().collect();
    let mut calls = Vec::new();
    let mut input = right;
    if let Some(inequality @ Inequality { op, operands: [own, value], .. }) = inequality {
        let mut alternatives = Vec::new();
        for &name in inequality.extremes() {
            let extreme = plan.new_column(name, plan.expr(value).data_type().clone());
            calls.push((extreme, AggregateCall::new(Function::new(name), vec![value])));
            alternatives.push(plan.compare(op, own, plan.reference(extreme)));
        }
        let holds = plan.or(alternatives);
        conjuncts.push(if inequality.is_null_aware { plan.is(Test::NotFalse, holds) } else { holds });
        // The NULLs form a group of their own, and no rows form none.
        if inequality.is_null_aware {
            let is_null = plan.new_column("is_null", DataType::Boolean);
            input = extended(plan, right, vec![(is_null, plan.is(Test::Null, value))])?;
            keys.push(is_null);
        }
    }
    let groups: NodeId = plan.add(Aggregate::new(Grouping::by(keys), calls), &[input])?;
    joined(plan, join.kind, [left, groups], conjuncts).map(Some)
}
