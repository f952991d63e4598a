use vaterite_algebra::Comparison::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
use vaterite_algebra::{Arithmetic, Builder, CaseSensitivity, DataType, ExprId, ExprKind, Plan, Test, Value};
use vaterite_metadata::*;

use crate::fixtures::*;

fn share(plan: &Plan, node: Builder<'_>, predicate: ExprId) -> Option<f64> {
    query(plan).ask(Selectivity, node.node(), predicate).unwrap().value()
}

#[test]
fn degenerate_statistics_give_numbers() -> Outcome {
    let plan = Plan::new();
    for size in [0.0, 100.0] {
        let table = measured(table(size), "a", |a| (a.distinct, a.null_fraction) = (Some(0.0), Some(1.0)));
        let t = scan(&plan, measured(table, "b", |b| (b.min, b.max) = (Some(i64::MIN.into()), Some(i64::MAX.into()))));
        assert_eq!(share(&plan, t, test(&plan, t, "a", Eq, 1)), Some(0.0));
        assert_near(
            share(&plan, t, plan.and([test(&plan, t, "b", GtEq, -i64::MAX), test(&plan, t, "b", LtEq, i64::MAX)])),
            1.0,
        );
        assert_eq!(query(&plan).ask(DistinctRowCount, t.node(), t.column("a")?.into())?.value(), Some(size.min(1.0)));
    }
    Ok(())
}

#[test]
fn unknown_is_not_empty() -> Outcome {
    let plan = Plan::new();
    let t = scan(&plan, table(1000.0));
    let sum =
        plan.make_expr(ExprKind::Arithmetic(Arithmetic::Add), &[t.reference("a")?, t.reference("b")?], DataType::Int64);
    let positive = query(&plan).get(RowCount, t.filter(plan.compare(Gt, sum, plan.literal(0)))?.node())?;
    assert_near(positive.value(), 1000.0 / 3.0);
    assert_eq!(positive.source(), Source::Default);
    Ok(())
}

#[test]
fn a_further_conjunct_never_raises_it() -> Outcome {
    let plan = Plan::new();
    let t = scan(&plan, measured(table(1000.0), "a", |a| a.distinct = Some(100.0)));
    let like = ExprKind::Like { escape: None, case: CaseSensitivity::Sensitive };
    let equal = test(&plan, t, "a", Eq, 3);
    let like = plan.make_expr(like, &[t.reference("s")?, plan.literal("%x%")], DataType::Boolean);
    assert_near(share(&plan, t, equal), 0.01);
    assert_near(share(&plan, t, plan.and([equal, like])), 0.001);
    Ok(())
}

#[test]
fn columns_are_followed_through_a_projection() -> Outcome {
    let plan = Plan::new();
    let t = scan(&plan, table(1000.0));
    let parity = plan.make_expr(
        ExprKind::Arithmetic(Arithmetic::Modulo),
        &[t.reference("b")?, plan.literal(2)],
        DataType::Int64,
    );
    let top = t.project(&[("parity", parity), ("id", t.reference("id")?), ("b", t.reference("b")?)])?;
    assert_eq!(query(&plan).get(UniqueKeys, top.node())?, Keys::new([top.columns()[1].into()], []));
    assert_eq!(share(&plan, top, test(&plan, top, "parity", Eq, 1)), Some(0.5));
    assert_eq!(share(&plan, t, plan.compare(Eq, parity, plan.literal(1))), Some(0.5));
    Ok(())
}

#[test]
fn common_values_histograms_and_nulls_add_up() -> Outcome {
    let plan = Plan::new();
    let skewed = measured(table(100_000.0), "a", |a| {
        (a.distinct, a.null_fraction, a.most_common) = (Some(5001.0), Some(0.1), vec![(Value::from(0), 0.4)]);
        (a.min, a.max, a.histogram) =
            (Some(0.into()), Some(90_000.into()), [1, 10_000, 90_000].map(Value::from).into());
    });
    let t = scan(&plan, skewed);
    let a = |op, value: i64| test(&plan, t, "a", op, value);
    for (predicate, expected) in [
        (a(Eq, 0), 0.4),
        (a(Eq, 17), 0.0001),
        (a(Eq, 100_000), 0.0),
        (a(NotEq, 0), 0.5),
        (a(Lt, 10_000), 0.65),
        (plan.and([a(Gt, 10_000), a(Lt, 50_000)]), 0.125),
        (plan.or([a(Eq, 0), a(Gt, 10_000)]), 0.65),
        (plan.is(Test::NotTrue, a(Eq, 0)), 0.6),
        (plan.is(Test::Null, t.reference("a")?), 0.1),
    ] {
        assert_near(share(&plan, t, predicate), expected);
    }
    assert_near(share(&plan, t.filter(a(Gt, 10_000))?, a(Gt, 50_000)), 0.5);
    Ok(())
}

#[test]
fn an_or_that_follows_from_another_is_not_counted_again() {
    let plan = Plan::new();
    let t = scan(&plan, measured(table(1000.0), "a", |a| a.distinct = Some(100.0)));
    let [one, two, other] = [("a", 1), ("a", 2), ("b", 3)].map(|(column, value)| test(&plan, t, column, Eq, value));
    let (strong, weak) = (plan.or([plan.and([one, other]), two]), plan.or([one, two]));
    assert_eq!(share(&plan, t, plan.and([weak, strong])), share(&plan, t, strong));
    assert!(share(&plan, t, plan.and([weak, plan.or([one, other])])) < share(&plan, t, weak));
}
