//! Classes and rules of one's own among the standard ones, and plans that are not well formed.

use vaterite_algebra::{
    Builder, Comparison, DataType, Filter, Function, KeyKind, NodeId, Operator, PassThrough, Plan, RowEffect,
};
use vaterite_metadata::{Bound, MaxRows, Providers, Query, RowCount, UniqueKeys};
use vaterite_planner::{Planner, Rule};

use crate::fixtures::{equi_join, scan, table};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Score(PassThrough);

impl Operator for Score {
    const NAME: &'static str = "Score";
    type Parent = PassThrough;

    fn parent(&self) -> &PassThrough {
        &self.0
    }
}

/// Reads the second column, and adds `score`.
fn scored<'p>(plan: &'p Plan, input: Builder<'p>, rows: RowEffect) -> Builder<'p> {
    let own = PassThrough::new(rows).reading([input.columns()[1]]).adding([plan.new_column("score", DataType::Int64)]);
    input.apply(Score(own)).unwrap()
}

fn optimized(planner: &Planner, plan: &Plan, root: NodeId) -> Result<String, String> {
    let optimized = planner.optimize(&Query::new(plan, &Providers::built_in()), root);
    optimized.map(|it| plan.show_tree(it.root)).map_err(|error| error.to_string())
}

#[test]
fn columns_and_filters_pass_a_class_as_it_declares() {
    let moved = "Project a0\n  Filter score > 5\n    Score\n      Project a0, a1\n        Filter a2 > 5\n          Scan a [a0, a1, a2]\n";
    let kept = "Project a0\n  Filter a2 > 5 AND score > 5\n    Score\n      Scan a [a0, a1, a2]\n";
    for (rows, expected) in [(RowEffect::Maps, moved), (RowEffect::Expands, moved), (RowEffect::Chooses, kept)] {
        let plan = Plan::new();
        let rows = scored(&plan, scan(&plan, table("a", 100.0, 4)), rows);
        let above = |name| plan.compare(Comparison::Gt, rows.reference(name).unwrap(), plan.literal(5));
        let root = rows.filter(plan.and([above("a2"), above("score")])).unwrap().keep(&rows.columns()[..1]).unwrap();
        assert_eq!(optimized(&Planner::new(), &plan, root.node()).unwrap(), expected);
    }
}

#[test]
fn facts_and_estimates_follow_from_the_declaration() {
    let plan = Plan::new();
    let keyed = scan(&plan, table("a", 100.0, 2).with_key(KeyKind::Primary, &["a0"]).unwrap());
    let input = keyed.limit(0, Some(80)).unwrap();
    let query = Query::new(&plan, &Providers::built_in());
    for (effect, rows, bound) in [
        (RowEffect::Maps, 80.0, Bound::AtMost(80)),
        (RowEffect::Filters, 40.0, Bound::AtMost(80)),
        (RowEffect::Expands, 80.0, Bound::Unknown),
    ] {
        let node = scored(&plan, input, effect).node();
        assert_eq!(query.get(RowCount, node).unwrap().value(), Some(rows));
        assert_eq!(query.get(MaxRows, node).unwrap(), bound);
        let is_unique = query.get(UniqueKeys, node).unwrap().is_unique(&input.columns()[0].into());
        assert_eq!(is_unique, effect != RowEffect::Expands);
    }
}

/// Once it has split the call, the standard rules push each part to its table.
#[test]
fn a_rule_of_ones_own_joins_the_fixed_point() {
    let split = Rule::of("SplitBothPositive", |found, filter: &Filter| {
        let plan = found.plan();
        let call = plan.expr(filter.predicate);
        let parts = call.args().iter().map(|&it| plan.compare(Comparison::Gt, it, plan.literal(0)));
        let is_call = plan.show(filter.predicate).starts_with("both_positive");
        Ok(is_call.then(|| plan.add(Filter::new(plan.and(parts)), found.inputs(0))).transpose()?)
    });
    let plan = Plan::new();
    let joined = equi_join(&plan, scan(&plan, table("a", 100.0, 2)), scan(&plan, table("b", 10.0, 2)));
    let args = ["a1", "b1"].map(|name| joined.reference(name).unwrap());
    let above = scored(&plan, joined, RowEffect::Filters);
    let root = above.filter(plan.call(&Function::new("both_positive"), &args, DataType::Boolean)).unwrap();
    let text = optimized(&Planner::new().with_rule_beside("FilterMerge", split.clone()).unwrap(), &plan, root.node());
    let text = text.unwrap();
    assert!(text.contains("Filter a1 > 0\n") && text.contains("Filter b1 > 0\n"), "{text}");

    let error = Planner::new().with_rule_beside("FilterMerg", split).unwrap_err();
    assert_eq!(error.to_string(), "no rule is named `FilterMerg`; did you mean `FilterMerge`?");
}

#[test]
fn a_plan_that_is_not_well_formed_is_refused() {
    let plan = Plan::new();
    let (a, b) = (scan(&plan, table("a", 100.0, 1)), scan(&plan, table("b", 10.0, 1)));
    let correlated = a.filter(plan.columns_equal(a.columns()[0], b.columns()[0])).unwrap();
    let refusal = |root: Builder<'_>| optimized(&Planner::new(), &plan, root.limit(0, Some(1)).unwrap().node()).err();
    assert_eq!(refusal(correlated).unwrap(), "invalid Filter: it reads the column `b0`, which none of its inputs has");
    assert_eq!(refusal(b.filter(plan.exists(correlated.node())).unwrap()), None);

    let number = a.filter(a.reference("a0").unwrap()).unwrap();
    for root in [number, b.filter(plan.exists(number.node())).unwrap()] {
        assert_eq!(refusal(root).unwrap(), "invalid Filter: the condition `a0` is of the type Int64, and no boolean");
    }
}

#[cfg(debug_assertions)]
#[test]
fn a_rule_that_makes_a_number_a_condition_is_named() {
    let faulty = Rule::of("Faulty", |found, filter: &Filter| {
        let first = found.plan().expr(filter.predicate).args().first();
        Ok(first.map(|&operand| found.plan().add(Filter::new(operand), found.inputs(0))).transpose()?)
    });
    let plan = Plan::new();
    let a = scan(&plan, table("a", 100.0, 1));
    let root = a.filter(plan.compare(Comparison::Gt, a.reference("a0").unwrap(), plan.literal(1))).unwrap();
    let error = optimized(&Planner::new().with_rule_beside("FilterMerge", faulty).unwrap(), &plan, root.node());
    assert!(error.unwrap_err().starts_with("the rule `Faulty` is faulty: it made an invalid Filter"));
}
