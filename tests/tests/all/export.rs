//! Plans that no SQL leads to yet, built by hand and run as they stand.

use datafusion::arrow::datatypes::DataType as ArrowType;
use vaterite_algebra::{
    Aggregate, AggregateCall, Builder, Comparison, DataType, Distribution, ExprKind, Function, Grouping, GroupingSets,
    HashJoin, Join, JoinKind, NestedLoopJoin, Plan, Quantifier, SetKind, Side, SubqueryKind, Test, Value, Values,
};
use vaterite_datafusion::Error;
use vaterite_tests::{Fixture, PETS, show};

fn numbers<'p>(plan: &'p Plan, values: &[Option<i64>]) -> Builder<'p> {
    let rows = values.iter().map(|value| vec![value.map_or(Value::Null, Value::from)]).collect();
    plan.values(&[("n", DataType::Int64)], rows).unwrap()
}

#[track_caller]
fn check(db: &Fixture, plan: &Plan, root: Builder<'_>, expected: &[&str]) {
    assert_eq!(db.sorted_rows(db.prepare_plan(plan, root.node())), expected, "{}", plan.show_tree(root.node()));
}

#[test]
fn every_kind_of_join_with_every_algorithm_and_build_side() {
    let (db, plan) = (Fixture::new(""), Plan::new());
    let (left, right) = (numbers(&plan, &[Some(1), Some(2), None]), numbers(&plan, &[Some(1), Some(1), Some(3), None]));
    let condition = plan.columns_equal(left.columns()[0], right.columns()[0]);
    let cases: [(JoinKind, &[&str]); 7] = [
        (JoinKind::Inner, &["1 1", "1 1"]),
        (JoinKind::Left, &["1 1", "1 1", "2 NULL", "NULL NULL"]),
        (JoinKind::Right, &["1 1", "1 1", "NULL 3", "NULL NULL"]),
        (JoinKind::Full, &["1 1", "1 1", "2 NULL", "NULL 3", "NULL NULL", "NULL NULL"]),
        (JoinKind::Semi, &["1"]),
        (JoinKind::Anti, &["2", "NULL"]),
        (JoinKind::Mark(plan.new_column("found", DataType::Boolean)), &["1 true", "2 false", "NULL false"]),
    ];
    for (kind, expected) in cases {
        for build in [Side::Left, Side::Right] {
            let (join, inputs) = (Join::new(kind, condition), [left.node(), right.node()]);
            let hash = plan.add(HashJoin::new(join.clone(), build), &inputs).unwrap();
            let nested = plan.add(NestedLoopJoin::new(join, build), &inputs).unwrap();
            for (root, operator) in [(hash, "HashJoinExec"), (nested, "NestedLoopJoinExec")] {
                assert!(show(db.prepare_plan(&plan, root).physical_plan()).contains(operator));
                check(&db, &plan, plan.build_on(root), expected);
            }
        }
    }
}

#[test]
fn one_key_matches_nulls_and_the_other_does_not() {
    let (db, plan) = (Fixture::new(""), Plan::new());
    let pairs = || {
        let rows = vec![vec![1.into(), Value::Null], vec![Value::Null, 2.into()]];
        plan.values(&[("a", DataType::Int64), ("b", DataType::Int64)], rows).unwrap()
    };
    let (left, right) = (pairs(), pairs());
    let key = |op, name| plan.compare(op, left.reference(name).unwrap(), right.reference(name).unwrap());
    let condition = plan.and([key(Comparison::Eq, "a"), key(Comparison::NotDistinct, "b")]);
    for build in [Side::Left, Side::Right] {
        let join = HashJoin::new(Join::new(JoinKind::Left, condition), build);
        let root = plan.build_on(plan.add(join, &[left.node(), right.node()]).unwrap());
        check(&db, &plan, root, &["1 NULL 1 NULL", "NULL 2 NULL NULL"]);
    }
}

#[test]
fn set_operations_of_every_kind_and_quantifier() {
    let (db, plan) = (Fixture::new(""), Plan::new());
    let first = numbers(&plan, &[Some(1), Some(1), Some(1), Some(2), Some(2), None, None]);
    let others = [numbers(&plan, &[Some(1), Some(1), None, Some(3)]), numbers(&plan, &[Some(1), Some(1), None])];
    let cases: [(SetKind, Quantifier, &[&str]); 5] = [
        (SetKind::Union, Quantifier::Distinct, &["1", "2", "3", "NULL"]),
        (SetKind::Intersect, Quantifier::Distinct, &["1", "NULL"]),
        (SetKind::Intersect, Quantifier::All, &["1", "1", "NULL"]),
        (SetKind::Except, Quantifier::Distinct, &["2"]),
        (SetKind::Except, Quantifier::All, &["2", "2"]),
    ];
    for (kind, quantifier, expected) in cases {
        check(&db, &plan, first.set_operation(kind, quantifier, &others).unwrap(), expected);
    }
    let once = first.set_operation(SetKind::Except, Quantifier::All, &others[..1]).unwrap();
    check(&db, &plan, once, &["1", "2", "2", "NULL"]);
    let twice = others[1].set_operation(SetKind::Union, Quantifier::All, &others[1..]).unwrap();
    check(&db, &plan, twice, &["1", "1", "1", "1", "NULL", "NULL"]);
}

#[test]
fn relations_without_rows_or_columns() {
    let (db, plan) = (Fixture::new(PETS), Plan::new());
    let bare = |rows: usize| plan.build_on(plan.add(Values::new(Vec::new(), vec![Vec::new(); rows]), &[]).unwrap());
    check(&db, &plan, numbers(&plan, &[]), &[]);
    for rows in 0..4 {
        check(&db, &plan, bare(rows), &vec![""; rows]);
    }
    let pets = plan.scan(&db.table("pets")).unwrap().keep(&[]).unwrap();
    check(&db, &plan, pets.join(JoinKind::Inner, bare(2), plan.literal(true)).unwrap(), &[""; 10]);
    check(&db, &plan, pets.set_operation(SetKind::Except, Quantifier::All, &[bare(2)]).unwrap(), &[""; 3]);
    check(&db, &plan, bare(0).aggregate(&[], Vec::new()).unwrap(), &[""]);
}

#[test]
fn named_functions_are_found_and_types_are_those_of_the_algebra() {
    let (db, plan) = (Fixture::new(PETS), Plan::new());
    let pets = plan.scan(&db.table("pets")).unwrap();
    let age = pets.reference("age").unwrap();
    let known = plan.call(&Function::new("coalesce"), &[age, plan.literal(2)], DataType::Int16);
    let calls = vec![
        ("total", DataType::Float64, AggregateCall::new(Function::new("sum"), vec![known])),
        ("pets", DataType::Int32, AggregateCall::new(Function::new("count"), Vec::new())),
    ];
    let root = pets.aggregate(&[], calls).unwrap();
    let schema = db.prepare_plan(&plan, root.node()).schema();
    assert_eq!([schema.field(0).data_type(), schema.field(1).data_type()], [&ArrowType::Float64, &ArrowType::Int32]);
    check(&db, &plan, root, &["20.0 5"]);
}

#[test]
fn grouping_sets_with_an_unused_key_and_no_input() {
    let (db, plan) = (Fixture::new(""), Plan::new());
    for (values, expected) in [(&[Some(4)][..], &["NULL 4", "NULL NULL"][..]), (&[], &["NULL NULL"])] {
        let input = numbers(&plan, values);
        let keys = [(); 2].map(|()| (plan.new_column("key", DataType::Int64), input.columns()[0]));
        let sets = GroupingSets::new(keys.to_vec(), vec![vec![1], vec![]], plan.new_column("set", DataType::Int64));
        let grouped = input.apply(Aggregate::new(Grouping::Sets(sets), Vec::new())).unwrap();
        check(&db, &plan, grouped.keep(&keys.map(|(key, _)| key)).unwrap(), expected);
    }
}

#[test]
fn quantified_comparisons_follow_three_valued_logic() {
    use Comparison::{Distinct, Eq, Gt, GtEq, Lt, LtEq, NotDistinct, NotEq};
    let (db, plan) = (Fixture::new(""), Plan::new());
    let operands = [Some(1), Some(2), Some(4), None];
    let ops = [Eq, NotEq, Lt, LtEq, Gt, GtEq, Distinct, NotDistinct];
    let compare = |op: Comparison, a: Option<i64>, b: Option<i64>| {
        (!op.propagates_null() || a.and(b).is_some()).then(|| op.holds(a.cmp(&b)))
    };
    for values in [&[][..], &[None], &[Some(2)], &[Some(2), None], &[Some(2), Some(3)]] {
        let (input, node) = (numbers(&plan, &operands), numbers(&plan, values).node());
        let operand = input.reference("n").unwrap();
        let any = |op| {
            plan.make_expr(ExprKind::Subquery { kind: SubqueryKind::Any(op), node }, &[operand], DataType::Boolean)
        };
        let root = input.project(&ops.map(|op| ("any", any(op)))).unwrap();
        let answer = |op, operand| {
            let results: Vec<_> = values.iter().map(|&value| compare(op, operand, value)).collect();
            if results.contains(&Some(true)) {
                "true"
            } else if results.contains(&None) {
                "NULL"
            } else {
                "false"
            }
        };
        let expected = operands.map(|operand| ops.map(|op| answer(op, operand)).join(" "));
        assert_eq!(db.rows(db.prepare_plan(&plan, root.node())), expected, "{values:?}");
    }
}

#[test]
fn values_may_hold_subqueries() {
    let (db, plan) = (Fixture::new(""), Plan::new());
    let rows = [&[][..], &[None]].map(|values| vec![plan.exists(numbers(&plan, values).node())]);
    let values = Values::new(vec![plan.new_column("found", DataType::Boolean)], rows.to_vec());
    check(&db, &plan, plan.build_on(plan.add(values, &[]).unwrap()), &["false", "true"]);
}

#[test]
fn exchanges_and_huge_limits_keep_the_rows() {
    let (db, plan) = (Fixture::new(""), Plan::new());
    let input = numbers(&plan, &[Some(1), None]);
    for distribution in
        [Distribution::Hash(input.columns().to_vec()), Distribution::RoundRobin, Distribution::Broadcast]
    {
        check(&db, &plan, input.exchange(distribution).unwrap(), &["1", "NULL"]);
    }
    check(&db, &plan, input.limit(0, Some(u64::MAX)).unwrap(), &["1", "NULL"]);
    check(&db, &plan, input.limit(u64::MAX, Some(u64::MAX)).unwrap(), &[]);
}

#[test]
fn a_correlated_subquery_is_refused() {
    let (db, plan) = (Fixture::new(""), Plan::new());
    let outer = numbers(&plan, &[Some(1)]);
    let inner = numbers(&plan, &[Some(1)]).filter(plan.is(Test::Null, outer.reference("n").unwrap())).unwrap();
    let root = outer.filter(plan.exists(inner.node())).unwrap().node();
    let error = db.wait(db.environment.run_plan(&plan, root)).unwrap_err();
    assert!(matches!(&error, Error::Unsupported(what) if what.contains("correlated")), "{error}");
}
