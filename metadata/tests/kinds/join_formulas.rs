//! The formulas for a join on one key give what the handler in Rust does.

use fastrand::Rng;
use vaterite_algebra::{AnyNode, Builder, Comparison, JoinKind, Plan};
use vaterite_metadata::{Backend, PopulationSize, Provider, Query, RowCount};

use crate::fixtures::{BUILT_IN, Outcome, measured, scan, table, test};

fn random_side<'p>(plan: &'p Plan, rng: &mut Rng) -> Builder<'p> {
    let [rows, distinct] = [(); 2].map(|()| [0.0, 0.5, 1.0, 7.0, 90.0, 1e3, 3e7, 1e90][rng.usize(..8)]);
    let described = measured(table(rows), "a", |column| {
        column.distinct = (rng.u8(..4) > 0).then_some(distinct);
        column.null_fraction = [None, Some(0.0), Some(0.3), Some(1.0)][rng.usize(..4)];
    });
    let all = scan(plan, described);
    match rng.choice([None, Some("a"), Some("b")]).flatten() {
        Some(column) => all.filter(test(plan, all, column, Comparison::Gt, 5)).unwrap(),
        None => all,
    }
}

#[test]
fn to_the_bit_and_with_the_same_source() -> Outcome {
    // With a rival for the values of keys, joins are left to Rust.
    let in_rust = BUILT_IN.with_first(Provider::new("declines").on::<PopulationSize, AnyNode>(|_, _| Ok(None)));
    let mut by_formulas = 0;
    for seed in 0..1000 {
        let (plan, rng) = (Plan::new(), &mut Rng::with_seed(seed));
        let [left, right] = [(); 2].map(|()| random_side(&plan, rng));
        let [a, b] = [left, right].map(|side| side.columns()[[0, 1, 1][rng.usize(..3)]]);
        let join = left.join(JoinKind::Inner, right, plan.columns_equal(a, b))?.node();
        let expected = Query::new(&plan, &in_rust).get(RowCount, join)?;
        for backend in [Backend::Jit, Backend::Portable] {
            let rows = Query::with_backend(&plan, &BUILT_IN, backend).get(RowCount, join)?;
            assert_eq!((rows.value(), rows.source()), (expected.value(), expected.source()), "seed {seed}, {backend}");
        }
        let population = |side: Builder<'_>, key: vaterite_algebra::ColumnId| {
            Query::new(&plan, &BUILT_IN).ask(PopulationSize, side.node(), key.into()).map(|it| it.value())
        };
        by_formulas += usize::from(population(left, a)? > Some(0.0) && population(right, b)? > Some(0.0));
    }
    assert!(by_formulas > 300, "only {by_formulas} joins have the values of both keys");
    Ok(())
}
