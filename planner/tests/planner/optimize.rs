//! What the planner makes of small plans, on both metadata back ends.

use vaterite_algebra::{
    AggregateCall, Builder, ClassId, Comparison, DataType, Enforcement, Error as AlgebraError, Function, HashJoin,
    JoinKind, KeyKind, NodeId, Plan, Scan, Table, TableKey, Test,
};
use vaterite_metadata::{Backend, Error as MetadataError, Estimate, Provider, Providers, Query, RowCount, Source};
use vaterite_planner::{Error, Planner};

use crate::fixtures::{equi_join, scan, table};

fn keyed(kind: KeyKind) -> Table {
    table("t", 100.0, 2).with_key(kind, &["t0"]).unwrap()
}

fn optimize(plan: &Plan, providers: &Providers, root: Builder<'_>) -> NodeId {
    let [jit, portable] = [Backend::Jit, Backend::Portable].map(|backend| {
        Planner::new().optimize(&Query::with_backend(plan, providers, backend), root.node()).unwrap().root
    });
    assert_eq!(jit, portable);
    assert_eq!(plan.node(jit).columns(), root.columns());
    jit
}

/// Checks the classes of the optimized plan from the top down, and the build side of each join.
#[track_caller]
fn check_with(providers: &Providers, plan: &Plan, root: Builder<'_>, expected: &str) {
    let tree = plan.show_tree(optimize(plan, providers, root));
    let outline = |line: &str| {
        let class = line.split_whitespace().next().unwrap();
        line.split_once(", build ").map_or_else(|| class.to_owned(), |(_, side)| format!("{class}({side})"))
    };
    assert_eq!(tree.lines().map(outline).collect::<Vec<_>>().join(" "), expected, "\n{tree}");
}

#[track_caller]
fn check(plan: &Plan, root: Builder<'_>, expected: &str) {
    check_with(&Providers::built_in(), plan, root, expected);
}

#[test]
fn distinct_is_dropped_over_a_strict_key() {
    let plan = Plan::new();
    let input = scan(&plan, keyed(KeyKind::Primary));
    let &[key, other] = input.columns() else { panic!("the table has two columns") };
    check(&plan, input.distinct().unwrap(), "Scan");
    check(&plan, input.aggregate(&[other, key], vec![]).unwrap(), "Project Scan");
    check(&plan, input.aggregate(&[other], vec![]).unwrap(), "HashAggregate Scan");
    let count = ("n", DataType::Int64, AggregateCall::new(Function::new("count"), vec![]));
    check(&plan, input.aggregate(&[key], vec![count]).unwrap(), "HashAggregate Scan");
}

#[test]
fn distinct_stays_over_a_unique_column_until_its_nulls_are_gone() {
    let plan = Plan::new();
    let input = scan(&plan, keyed(KeyKind::Unique));
    check(&plan, input.distinct().unwrap(), "HashAggregate Scan");
    let not_null = input.filter(plan.is(Test::NotNull, input.reference("t0").unwrap())).unwrap();
    check(&plan, not_null.distinct().unwrap(), "Filter Scan");
}

#[test]
fn distinct_stays_where_uniqueness_is_only_estimated() {
    let plan = Plan::new();
    let mut promised = table("t", 1.0, 1);
    promised.keys.push(TableKey::new(vec![0], KeyKind::Primary, Enforcement::NotEnforced));
    check(&plan, scan(&plan, promised).distinct().unwrap(), "HashAggregate Scan");
}

#[test]
fn distinct_stays_over_a_key_that_an_outer_join_pads() {
    let plan = Plan::new();
    let (left, right) = (scan(&plan, keyed(KeyKind::Primary)), scan(&plan, keyed(KeyKind::Primary)));
    let joined = left.join(JoinKind::Left, right, plan.columns_equal(left.columns()[0], right.columns()[0])).unwrap();
    check(&plan, joined.aggregate(&left.columns()[..1], vec![]).unwrap(), "Scan");
    check(
        &plan,
        joined.aggregate(&right.columns()[..1], vec![]).unwrap(),
        "HashAggregate Project HashJoin(right) Scan Scan",
    );
}

#[test]
fn a_much_narrower_side_is_built_though_it_has_more_rows() {
    let plan = Plan::new();
    let (narrow, wide) = (scan(&plan, table("n", 300.0, 1)), scan(&plan, table("w", 200.0, 32)));
    check(&plan, equi_join(&plan, narrow, wide), "HashJoin(left) Scan Scan");
    check(&plan, equi_join(&plan, wide, narrow), "HashJoin(right) Scan Scan");
    let less = plan.compare(Comparison::Lt, narrow.reference("n0").unwrap(), wide.reference("w0").unwrap());
    check(&plan, narrow.join(JoinKind::Inner, wide, less).unwrap(), "NestedLoopJoin(left) Scan Scan");
}

#[test]
fn a_provider_flips_the_build_side() {
    let plan = Plan::new();
    let root = equi_join(&plan, scan(&plan, table("small", 10.0, 1)), scan(&plan, table("large", 1000.0, 1)));
    check(&plan, root, "HashJoin(left) Scan Scan");
    for rows in [Estimate::new(1e6, Source::Hint), Estimate::UNKNOWN] {
        let grown = Provider::new("grown")
            .on::<RowCount, Scan>(move |scan, _| Ok((&*scan.table.name == "small").then_some(rows)));
        check_with(&Providers::built_in().with_first(grown), &plan, root, "HashJoin(right) Scan Scan");
    }
}

#[test]
fn not_in_builds_its_left_side_whatever_the_sizes() {
    let plan = Plan::new();
    let (left, right) = (scan(&plan, table("l", 1e6, 1)), scan(&plan, table("r", 1.0, 1)));
    let condition = plan.is(Test::NotFalse, plan.columns_equal(left.columns()[0], right.columns()[0]));
    check(&plan, left.join(JoinKind::Anti, right, condition).unwrap(), "HashJoin(left) Scan Scan");
}

/// Its right input has other rows for each left row, so it can neither be loaded nor streamed once.
#[test]
fn a_lateral_join_is_hashed_only_once_it_is_decorrelated() {
    let plan = Plan::new();
    let (left, right) = (scan(&plan, table("l", 1000.0, 2)), scan(&plan, table("r", 10.0, 2)));
    let correlated = right.filter(plan.columns_equal(left.columns()[1], right.columns()[1])).unwrap();
    let (lateral, query) = (equi_join(&plan, left, correlated).node(), Query::new(&plan, &Providers::built_in()));
    let class = |planner: Planner| plan.node(planner.optimize(&query, lateral).unwrap().root).class();
    assert_eq!(class(Planner::new().without_rule("Decorrelate").unwrap()), ClassId::of::<vaterite_algebra::Join>());
    assert_eq!(class(Planner::new()), ClassId::of::<HashJoin>());
}

#[test]
fn subqueries_are_optimized_at_any_depth() {
    let plan = Plan::new();
    let innermost = scan(&plan, keyed(KeyKind::Primary)).distinct().unwrap();
    let small = scan(&plan, table("s", 1.0, 1)).filter(plan.exists(innermost.node())).unwrap();
    let subquery = equi_join(&plan, small, scan(&plan, table("l", 1000.0, 1)));
    let root = scan(&plan, table("o", 5.0, 1)).filter(plan.not(plan.exists(subquery.node()))).unwrap();
    check(&plan, root, "Filter Scan HashJoin(left) Filter Scan Scan Scan");
}

#[test]
fn a_deep_plan_is_optimized_and_a_second_pass_changes_nothing() {
    let (plan, providers) = (Plan::new(), Providers::built_in());
    let bottom = equi_join(&plan, scan(&plan, table("a", 1.0, 1)), scan(&plan, table("b", 2.0, 1)));
    let root = (0..10_000).fold(bottom, |below, _| below.keep(below.columns()).unwrap());
    let optimized = optimize(&plan, &providers, root);
    assert_ne!(optimized, root.node());
    assert_eq!(optimize(&plan, &providers, plan.build_on(optimized)), optimized);
}

#[test]
fn failures_reach_the_caller() {
    let plan = Plan::new();
    let root = equi_join(&plan, scan(&plan, table("a", 1.0, 1)), scan(&plan, table("b", 2.0, 1)));
    let failing = Provider::new("failing").on::<RowCount, Scan>(|_, _| Err(MetadataError::handler("no catalog")));
    let query = Query::new(&plan, &Providers::built_in().with_first(failing));
    let error = |root| Planner::new().optimize(&query, root).unwrap_err();
    assert!(matches!(error(root.node()), Error::Metadata(error) if error.to_string() == "no catalog"));
    assert!(matches!(error(NodeId::new(99)), Error::Algebra(AlgebraError::UnknownNode(_))));
}
