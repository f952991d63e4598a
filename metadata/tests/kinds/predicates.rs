use vaterite_algebra::Comparison::{Eq, Gt, GtEq, Lt, LtEq};
use vaterite_algebra::{DataType, Interval, JoinKind, Plan, Quantifier, SetKind, Side};
use vaterite_metadata::*;

use crate::fixtures::*;

#[test]
fn predicates_rise_from_the_sides_that_are_not_padded() -> Outcome {
    let plan = Plan::new();
    let (l, r) = (scan(&plan, table(10.0)), scan(&plan, table(10.0)));
    let (left, right) = (l.filter(test(&plan, l, "a", Gt, 5))?, r.filter(test(&plan, r, "s", Eq, "x"))?);
    let on = plan.columns_equal(l.column("a")?, r.column("b")?);
    let pulled =
        |node: vaterite_algebra::Builder<'_>| shown(&plan, &query(&plan).get(Predicates, node.node()).unwrap());
    assert_eq!(pulled(left.join(JoinKind::Inner, right, on)?), ["a > 5", "s = 'x'", "a = b"]);
    assert_eq!(pulled(left.join(JoinKind::Inner, right, on)?.keep(&[r.column("b")?])?), ["b > 5"]);
    assert_eq!(pulled(left.join(JoinKind::Left, right, on)?), ["a > 5"]);
    assert_eq!(pulled(left.join(JoinKind::Full, right, on)?), [""; 0]);
    assert_eq!(pulled(left.aggregate(&[], vec![("top", DataType::Int64, call("max", l.reference("a")?))])?), [""; 0]);
    Ok(())
}

#[test]
fn inference_reaches_only_rows_that_the_join_would_drop() -> Outcome {
    let plan = Plan::new();
    let (l, r) = (scan(&plan, table(10.0)), scan(&plan, table(10.0)));
    let (left, right) = (l.filter(test(&plan, l, "a", Gt, 5))?, r.filter(test(&plan, r, "b", Lt, 9))?);
    let on = plan.columns_equal(l.column("a")?, r.column("b")?);
    let inferred = |kind, right, side| {
        shown(&plan, &query(&plan).ask(InferredPredicates, left.join(kind, right, on).unwrap().node(), side).unwrap())
    };
    assert_eq!(inferred(JoinKind::Inner, right, Side::Left), ["a < 9"]);
    assert_eq!(inferred(JoinKind::Anti, right, Side::Right), ["b > 5"]);
    assert_eq!(inferred(JoinKind::Anti, right, Side::Left), [""; 0]);
    assert_eq!(inferred(JoinKind::Left, right, Side::Left), [""; 0]);
    // Between integers, this says the same as `b > 5`.
    assert_eq!(inferred(JoinKind::Inner, right.filter(test(&plan, r, "b", GtEq, 6))?, Side::Right), [""; 0]);
    Ok(())
}

#[test]
fn statistics_narrow_the_estimated_interval_but_not_the_proven_one() -> Outcome {
    let plan = Plan::new();
    let t = scan(&plan, measured(table(10.0), "a", |a| (a.min, a.max) = (Some(0.into()), Some(50.into()))));
    let (node, a, query) = (t.filter(test(&plan, t, "a", Gt, 9))?.node(), t.column("a")?, query(&plan));
    assert_eq!(Some(query.ask(ColumnInterval, node, a)?), Interval::satisfying(GtEq, &10.into()));
    assert_eq!(query.ask(EstimatedInterval, node, a)?, Interval::between(10.into(), 50.into()));
    assert!(query.is_always_true(node, test(&plan, t, "a", Gt, 3))?);
    assert!(query.is_never_true(node, test(&plan, t, "a", Lt, 10))?);
    assert!(!query.is_never_true(node, test(&plan, t, "a", Gt, 50))?);
    Ok(())
}

#[test]
fn intervals_pass_unions_and_an_aggregates_filter() -> Outcome {
    let plan = Plan::new();
    let both = integers(&plan, &[1, 4]).set_operation(SetKind::Union, Quantifier::All, &[integers(&plan, &[7, 9])])?;
    let mut top = call("max", both.reference("n")?);
    top.filter = Some(test(&plan, both, "n", LtEq, 5));
    let top = both.aggregate(&[], vec![("top", DataType::Int64, top)])?;
    assert_eq!(
        query(&plan).ask(ColumnInterval, both.node(), both.column("n")?)?,
        Interval::between(1.into(), 9.into())
    );
    assert_eq!(
        query(&plan).ask(ColumnInterval, top.node(), top.column("top")?)?,
        Interval::between(1.into(), 5.into())
    );
    Ok(())
}
