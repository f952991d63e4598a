//! Simplifies the expressions of filters, joins and projections.

use vaterite_algebra::{ColumnSet, Comparison, ExprId, ExprKind, Filter, Join, NodeId, Project, Test, with_stack};
use vaterite_metadata::NotNull;

use super::Offer;
use crate::simplify::Truth;
use crate::{Match, Result, Rule};

pub(crate) fn by_shape() -> Vec<Rule> {
    vec![
        Rule::of("FilterSimplify", |found, _: &Filter| simplify(found, Truth::OnlyTrue)),
        Rule::of("JoinSimplify", |found, _: &Join| simplify(found, Truth::OnlyTrue)),
        Rule::of("ProjectSimplify", |found, _: &Project| simplify(found, Truth::ThreeValued)),
    ]
}

pub(crate) fn by_facts() -> Vec<Rule> {
    vec![
        Rule::of("FilterReduceByFacts", |found, _: &Filter| decide(found, Truth::OnlyTrue)),
        Rule::of("ProjectReduceByFacts", |found, _: &Project| decide(found, Truth::ThreeValued)),
        Rule::of("JoinReduceByFacts", without_null_handling),
    ]
}

fn simplify(found: &Match<'_>, truth: Truth) -> Offer {
    map(found, |expr| Ok(found.simplify(expr, truth)))
}

fn decide(found: &Match<'_>, truth: Truth) -> Offer {
    map(found, |expr| decided(found, found.input(0, 0), expr, truth))
}

fn map(found: &Match<'_>, rewrite: impl Fn(ExprId) -> Result<ExprId>) -> Offer {
    let (mut old, mut changes) = (Vec::new(), hashbrown::HashMap::new());
    found.plan().node(found.node(0)).for_each_expr(|expr| old.push(expr));
    for expr in old {
        changes.extend(Some((expr, rewrite(expr)?)).filter(|(old, new)| old != new));
    }
    if changes.is_empty() {
        return Ok(None);
    }
    Ok(Some(found.plan().map_expressions(found.node(0), &mut |expr| changes.get(&expr).copied().unwrap_or(expr))?))
}

/// Replaces each test that the facts about `input` decide. With `x > 5` known, `x < 3` is false, but only
/// where `x` is not NULL: so unless just truth matters, that must be known too.
fn decided(found: &Match<'_>, input: NodeId, id: ExprId, truth: Truth) -> Result<ExprId> {
    let (plan, query) = (found.plan(), found.query());
    let expr = plan.expr(id);
    if expr.args().is_empty() || expr.size() > super::LARGEST_INLINED {
        return Ok(id);
    }
    if *expr.data_type() == vaterite_algebra::DataType::Boolean && !expr.is_volatile() {
        if query.is_always_true(input, id)? {
            return Ok(plan.literal(true));
        }
        if query.is_never_true(input, id)?
            && (truth == Truth::OnlyTrue || plan.is_never_null(id, &*query.get(NotNull, input)?))
        {
            return Ok(plan.literal(false));
        }
    }
    let operand = |(position, &arg)| with_stack(|| decided(found, input, arg, truth.of_operand(expr, position)));
    let args = expr.args().iter().enumerate().map(operand).collect::<Result<Vec<_>>>()?;
    Ok(plan.with_args(id, &args))
}

/// Without NULLs, `NOT IN` is a plain anti join and `IS NOT DISTINCT FROM` a plain equality.
fn without_null_handling(found: &Match<'_>, _: &Join) -> Offer {
    let plan = found.plan();
    let never_null = |operand| -> Result<bool> {
        let [left, right] = found.sides(0).map(|input| found.query().get(NotNull, input));
        let not_null: ColumnSet = left?.union(&*right?);
        Ok(plan.is_never_null(operand, &not_null))
    };
    let plain = |conjunct| {
        Ok(match plan.expr(conjunct).parts() {
            (ExprKind::Is(Test::NotFalse), &[test]) if never_null(test)? => test,
            (ExprKind::Compare(Comparison::NotDistinct), &[a, b]) if never_null(a)? || never_null(b)? => {
                plan.compare(Comparison::Eq, a, b)
            }
            _ => conjunct,
        })
    };
    map(found, |condition| Ok(plan.and(plan.conjuncts(condition).map(plain).collect::<Result<Vec<_>>>()?)))
}
