//! How rule sets run and stop, and how phases are put together.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use vaterite_algebra::{
    Builder, Comparison, DataType, Distribution, Exchange, Filter, HashJoin, Join, JoinKind, Limit, NodeId,
    Nullability, Plan, Scan, Side, Table,
};
use vaterite_metadata::{Providers, Query, RowCount};
use vaterite_planner::{Match, Operand, Optimized, Order, Phase, Planner, Result, Rule, RuleSet, StopReason};

static BUILT_IN: LazyLock<Providers> = LazyLock::new(Providers::built_in);

fn scan(plan: &Plan, rows: f64) -> Builder<'_> {
    plan.scan(&Arc::new(Table::new("t").with_column("n", DataType::Int64, Nullability::Nullable).with_rows(rows)))
        .unwrap()
}

fn run(query: &Query<'_>, root: NodeId, rules: RuleSet) -> Result<Optimized> {
    Planner::from_phases([Phase::new("only").rules(rules)]).optimize(query, root)
}

fn redistribute(name: &str, from: Distribution, to: Distribution) -> Rule {
    Rule::new(name, Operand::of::<Exchange>(), move |found| {
        Ok(Some(found.plan().add(Exchange::new(to.clone()), found.inputs(0))?))
    })
    .matches(move |found| Ok(found.operator::<Exchange>(0)?.distribution == from))
}

#[test]
fn rules_that_undo_each_other_are_named() -> Result<()> {
    let plan = Plan::new();
    let root = scan(&plan, 9.0).exchange(Distribution::Single)?.limit(0, Some(3))?.node();
    for order in [Order::BottomUp, Order::TopDown] {
        let rules = [
            redistribute("Spread", Distribution::Single, Distribution::RoundRobin),
            redistribute("Gather", Distribution::RoundRobin, Distribution::Single),
        ];
        let optimized = run(&Query::new(&plan, &BUILT_IN), root, RuleSet::new(order, rules))?;
        assert_eq!(optimized.phases[0].stop, StopReason::Cycle(vec!["Gather".into(), "Spread".into()]));
        assert_eq!(optimized.root, root);
    }
    Ok(())
}

#[test]
fn a_rule_that_never_ends_meets_the_match_limit() -> Result<()> {
    let plan = Plan::new();
    let grow = |found: &Match<'_>| {
        let fetch = found.operator::<Limit>(0)?.fetch.map(|fetch| fetch + 1);
        Ok(Some(found.plan().add(Limit::new(0, fetch), found.inputs(0))?))
    };
    let rules = RuleSet::new(Order::TopDown, [Rule::new("Grow", Operand::of::<Limit>(), grow)]).with_match_limit(5);
    let optimized = run(&Query::new(&plan, &BUILT_IN), scan(&plan, 1.0).limit(0, Some(10))?.node(), rules)?;
    assert_eq!(optimized.phases[0].stop, StopReason::MatchLimit(vec!["Grow".into()]));
    assert_eq!(optimized.phases[0].fired, [("Grow".to_owned(), 5)]);
    assert_eq!(plan.show_tree(optimized.root), "Limit 15\n  Scan t [n]\n");
    Ok(())
}

#[test]
fn a_rule_sees_only_its_class_and_the_sub_classes() -> Result<()> {
    let plan = Plan::new();
    let hash = plan.add(
        HashJoin::new(Join::new(JoinKind::Inner, plan.literal(true)), Side::Left),
        &[scan(&plan, 1.0).node(), scan(&plan, 1.0).node()],
    )?;
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let rule = Rule::new("Count", Operand::of::<Join>().over([Operand::any(), Operand::of::<Scan>()]), move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(None)
    });
    run(
        &Query::new(&plan, &BUILT_IN),
        plan.build_on(hash).limit(0, Some(1))?.node(),
        RuleSet::new(Order::BottomUp, [rule]),
    )?;
    assert_eq!(calls.load(Ordering::Relaxed), 1);
    Ok(())
}

#[test]
fn a_rule_that_loses_a_column_is_blamed() {
    let plan = Plan::new();
    let rule = Rule::new("Lose", Operand::of::<Limit>(), |found| {
        Ok(Some(found.plan().build_on(found.input(0, 0)).keep(&[])?.node()))
    });
    let root = scan(&plan, 1.0).limit(0, Some(1)).unwrap().node();
    let error = run(&Query::new(&plan, &BUILT_IN), root, RuleSet::new(Order::BottomUp, [rule])).unwrap_err();
    assert_eq!(error.to_string(), "the rule `Lose` is faulty: it turned the columns [n] into []");
}

#[test]
fn unknown_names_suggest_the_nearest_and_phases_can_be_emptied() -> Result<()> {
    let error = Planner::new().without_rule("FilterMerg").unwrap_err();
    assert_eq!(error.to_string(), "no rule is named `FilterMerg`; did you mean `FilterMerge`?");

    let plan = Plan::new();
    let root = scan(&plan, 1.0).join(JoinKind::Inner, scan(&plan, 1.0), plan.literal(true))?.node();
    let optimized =
        Planner::new().with_phase_replaced(Phase::new("physical"))?.optimize(&Query::new(&plan, &BUILT_IN), root)?;
    assert_eq!(optimized.root, root);
    assert!(optimized.phases.iter().map(|phase| &*phase.name).eq(["decorrelate", "normalize", "logical", "physical"]));
    Ok(())
}

#[test]
fn ancestors_of_a_replaced_leaf_have_fresh_metadata() -> Result<()> {
    let plan = Plan::new();
    let leaf = scan(&plan, 1000.0);
    let positive = plan.compare(Comparison::Gt, leaf.reference("n")?, plan.literal(0));
    let root = leaf
        .filter(positive)?
        .exchange(Distribution::Single)?
        .limit(1, None)?
        .exchange(Distribution::RoundRobin)?
        .node();
    let query = Query::new(&plan, &BUILT_IN);
    let before = query.get(RowCount, root)?;

    let larger = Rule::new("Remeasure", Operand::of::<Scan>(), |found| {
        let old = found.operator::<Scan>(0)?;
        Ok(Some(
            found
                .plan()
                .add(Scan::new(Arc::new(Table::clone(&old.table).with_rows(9000.0)), old.columns.clone()), &[])?,
        ))
    });
    let mut node = run(&query, root, RuleSet::new(Order::OnceBottomUp, [larger]))?.root;
    assert_ne!(query.get(RowCount, node)?, before);
    while let [input] = *plan.node(node).inputs() {
        assert_eq!(query.get(RowCount, node)?, Query::new(&plan, &BUILT_IN).get(RowCount, node)?);
        node = input;
    }
    Ok(())
}

#[test]
fn a_range_reaches_thirty_equal_columns_once() -> Result<()> {
    let plan = Plan::new();
    let first = scan(&plan, 100.0);
    let mut joins = first;
    let mut last = first.column("n")?;
    for _ in 1..30 {
        let next = scan(&plan, 100.0);
        joins = joins.join(JoinKind::Inner, next, plan.columns_equal(last, next.column("n")?))?;
        last = next.column("n")?;
    }
    let range = |bounds: [(Comparison, i64); 2]| {
        plan.and(bounds.map(|(op, value)| plan.compare(op, plan.reference(last), plan.literal(value))))
    };
    let normalize =
        Planner::from_phases(Planner::new().phases().iter().filter(|phase| phase.name() == "normalize").cloned());
    let query = Query::new(&plan, &BUILT_IN);

    let once =
        normalize.optimize(&query, joins.filter(range([(Comparison::GtEq, 5), (Comparison::LtEq, 9)]))?.node())?.root;
    assert_eq!(plan.show_tree(once).matches("Filter n >= 5 AND n <= 9\n").count(), 30);
    assert_eq!(normalize.optimize(&query, once)?.root, once);

    let respell = Rule::new("Respell", Operand::of::<Filter>(), move |found| {
        Ok(Some(found.plan().add(Filter::new(open_range(found, last)), found.inputs(0))?))
    })
    .matches(move |found| Ok(found.plan().node(found.node(0)).column_set().contains(last)));
    let respelled = run(&query, once, RuleSet::new(Order::OnceBottomUp, [respell]))?.root;
    assert_ne!(respelled, once);
    assert_eq!(normalize.optimize(&query, respelled)?.root, respelled);
    Ok(())
}

fn open_range(found: &Match<'_>, column: vaterite_algebra::ColumnId) -> vaterite_algebra::ExprId {
    let plan = found.plan();
    plan.and(
        [(Comparison::Gt, 4), (Comparison::Lt, 10)]
            .map(|(op, value)| plan.compare(op, plan.reference(column), plan.literal(value))),
    )
}
