use vaterite_algebra::Comparison::{Eq, Gt};
use vaterite_algebra::{DataType, Distribution, HashJoin, Join, JoinKind, Plan, Quantifier, SetKind, Side, SortKey};
use vaterite_metadata::estimation::{Repeats, distinct_after_draws, share_from_sample};
use vaterite_metadata::*;

use crate::fixtures::*;

#[test]
fn a_union_may_shrink_to_one_row() -> Outcome {
    let plan = Plan::new();
    let union =
        integers(&plan, &[7, 7, 7]).set_operation(SetKind::Union, Quantifier::Distinct, &[integers(&plan, &[7, 7])])?;
    assert_eq!(query(&plan).get(MinRows, union.node())?, AtLeast(1));
    Ok(())
}

#[test]
fn a_fixed_column_forms_one_group() -> Outcome {
    let plan = Plan::new();
    let t = scan(&plan, table(5000.0));
    let zones = t.filter(test(&plan, t, "s", Eq, "east"))?.keep(&[t.column("s")?])?.distinct()?;
    let query = query(&plan);
    assert_eq!(query.get(MaxRows, zones.node())?, Bound::AtMost(1));
    assert_eq!(rows(&query, zones), 1.0);
    Ok(())
}

#[test]
fn limits_keep_all_their_bits() -> Outcome {
    let plan = Plan::new();
    let mut exact = table(3.0);
    exact.fixed_rows = Some(10_000_000_000);
    let t = scan(&plan, exact);
    let query = query(&plan);
    for (offset, expected) in [(5_000_000_000, 5_000_000_000), (20_000_000_000, 0), (u64::MAX, 0)] {
        let page = t.limit(offset, Some(6_000_000_000))?.node();
        assert_eq!(query.get(MinRows, page)?, AtLeast(expected));
        assert_eq!(query.get(MaxRows, page)?, Bound::AtMost(expected));
        assert_eq!(query.get(RowCount, page)?, Estimate::exact(expected as f64));
    }
    Ok(())
}

#[test]
fn huge_joins_saturate() -> Outcome {
    let plan = Plan::new();
    let huge = 2f64.powi(40);
    let input = || {
        let mut table = measured(table(huge), "a", |column| column.distinct = Some(huge));
        table.fixed_rows = Some(1 << 40);
        scan(&plan, table)
    };
    let left = input();
    let right = input();
    let query = query(&plan);
    assert_eq!(
        rows(&query, left.join(JoinKind::Inner, right, plan.columns_equal(left.column("a")?, right.column("a")?))?),
        huge
    );

    let product = (1..30).try_fold(input(), |product, _| product.join(JoinKind::Inner, input(), plan.literal(true)))?;
    assert_eq!(rows(&query, product), Estimate::MAX);
    assert_eq!(query.get(MaxRows, product.node())?, Bound::Unknown);
    assert!(query.get(OutputBytes, product.node())?.is_known());
    Ok(())
}

#[test]
fn an_estimate_of_zero_is_no_bound() -> Outcome {
    let plan = Plan::new();
    let (left, right) = (scan(&plan, table(0.0)), scan(&plan, table(0.0)));
    let joined = left.join(JoinKind::Inner, right, plan.columns_equal(left.column("a")?, right.column("a")?))?;
    let top = joined.sort(&[SortKey::ascending(left.column("b")?)])?.limit(0, Some(10))?;
    let query = query(&plan);
    assert_eq!(rows(&query, top), 0.0);
    assert_ne!(query.get(RowCount, top.node())?.source(), Source::Exact);
    assert_eq!(query.get(MaxRows, top.node())?, Bound::AtMost(10));
    Ok(())
}

#[test]
fn few_draws_from_a_vast_domain_all_differ() {
    let distinct = distinct_after_draws(1e19, 500.0);
    assert!((499.5..=500.0).contains(&distinct), "{distinct}");
}

#[test]
fn sums_of_a_constant_differ_by_group() -> Outcome {
    let plan = Plan::new();
    let table = measured(measured(table(10.0), "a", |a| a.distinct = Some(4.0)), "b", |b| b.distinct = Some(1.0));
    let t = scan(&plan, table);
    let sums = t.aggregate(&[t.column("a")?], vec![("total", DataType::Int64, call("sum", t.reference("b")?))])?;
    assert_eq!(query(&plan).ask(DistinctRowCount, sums.node(), sums.column("total")?.into())?.value(), Some(4.0));
    Ok(())
}

#[test]
fn every_kind_of_join_follows_from_the_share_that_matches() -> Outcome {
    let plan = Plan::new();
    let child = measured(table(1000.0), "a", |a| (a.distinct, a.null_fraction) = (Some(100.0), Some(0.2)));
    let (child, parent) = (scan(&plan, child), scan(&plan, table(100.0)));
    let on = plan.columns_equal(child.column("a")?, parent.column("id")?);
    let query = query(&plan);
    for (kind, expected) in
        [(JoinKind::Inner, 800.0), (JoinKind::Left, 1000.0), (JoinKind::Semi, 800.0), (JoinKind::Anti, 200.0)]
    {
        assert_near(Some(rows(&query, child.join(kind, parent, on)?)), expected);
    }
    let padded = child.join(JoinKind::Left, parent, on)?.node();
    assert_near(query.ask(NullCount, padded, parent.column("id")?)?.value(), 200.0);
    assert_near(query.ask(OriginNullCount, padded, child.column("a")?)?.value(), 200.0);
    assert_eq!(query.ask(OriginNullCount, padded, parent.column("id")?)?, Estimate::UNKNOWN);
    Ok(())
}

#[test]
fn a_filter_thins_distinct_values_but_not_their_population() -> Outcome {
    let plan = Plan::new();
    let t = scan(&plan, measured(table(1000.0), "a", |a| a.distinct = Some(100.0)));
    let few = t.filter(test(&plan, t, "a", Eq, 3))?.node();
    let query = query(&plan);
    assert_near(query.ask(DistinctRowCount, few, t.column("id")?.into())?.value(), 10.0);
    assert_near(query.ask(PopulationSize, few, t.column("id")?.into())?.value(), 1000.0);
    assert_near(query.ask(PopulationSize, few, t.column("a")?.into())?.value(), 1.0);
    assert_near(query.get(PercentageOriginalRows, few)?.value(), 0.01);
    Ok(())
}

#[test]
fn memory_and_parallelism_follow_the_physical_plan() -> Outcome {
    let plan = Plan::new();
    let (big, small) = (scan(&plan, table(1e8)), scan(&plan, table(10.0)));
    let join = Join::new(JoinKind::Inner, plan.compare(Gt, big.reference("a")?, small.reference("a")?));
    let sorted = small.sort(&[SortKey::ascending(small.column("a")?)])?;
    let joined = plan.add(HashJoin::new(join, Side::Right), &[big.node(), sorted.node()])?;
    let gathered = plan.build_on(joined).exchange(Distribution::Single)?.node();
    let query = query(&plan);
    assert_eq!(query.get(Memory, joined)?.value(), Some(440.0));
    assert_eq!(query.get(PhaseMemory, joined)?.value(), Some(880.0));
    assert_eq!(query.get(PhaseMemory, gathered)?.value(), Some(0.0));
    assert_eq!(query.get(Parallelism, joined)?.value(), Some(33.0));
    assert_eq!(query.get(Parallelism, gathered)?.value(), Some(1.0));
    Ok(())
}

#[test]
fn a_sample_without_a_hit_falls_back_on_the_prior() {
    assert_near(Some(share_from_sample(0, 1000, 0.0, 1e-7, 1.0)), 1e-7);
    assert!((1e-4..1e-3).contains(&share_from_sample(0, 1000, 0.0, 0.5, 1.0)));
    assert_near(Some(share_from_sample(5000, 10_000, 0.0, 1e-7, 1.0)), 0.5);
    assert_eq!(share_from_sample(3, 10, 1.0, 0.9, 1.0), 0.3);
}

#[test]
fn repeats_in_a_sample_tell_the_distinct_values_of_the_whole() {
    let mut rng = fastrand::Rng::with_seed(1);
    // 20,000 values, five times each, of which every tenth row is seen.
    let repeats = Repeats::count((0..100_000).filter(|_| rng.u8(0..10) == 0).map(|row| row / 5));
    assert!((18_000.0..22_000.0).contains(&repeats.blend(0.1, 1.0)), "{repeats:?}");
}
