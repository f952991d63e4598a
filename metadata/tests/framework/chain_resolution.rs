//! Which handler answers: the first provider's, of the nearest class, that does not decline.

use vaterite_algebra::{AnyNode, HashJoin, Join, JoinKind, Plan, Side};
use vaterite_metadata::{ErrorKind, Estimate, Formula, Provider, Providers, Query, RowCount, Source};

use crate::fixtures::{CLASSES, Graph, Spy, ahead_of_arithmetic, hint, on_both_backends, rows, scan};

/// Asks about a `Read` of 100 rows.
#[track_caller]
fn check(providers: &Providers<Graph>, expected: Estimate) {
    let graph = Graph::default();
    let read = graph.read(100.0);
    on_both_backends(|backend| {
        assert_eq!(Query::with_backend(&graph, providers, backend).get(RowCount, read).unwrap(), expected);
    });
}

fn formula(formula: Formula) -> Provider<Graph> {
    Provider::for_host("formula").class_formula::<RowCount>(CLASSES.read, formula).unwrap()
}

fn rest_times(factor: f64) -> Provider<Graph> {
    Provider::for_host("times").on_class::<RowCount>(CLASSES.read, move |call| Ok(Some(call.rest()? * factor)))
}

#[test]
fn an_earlier_provider_beats_a_nearer_class() {
    let catch_all = || Provider::for_host("catch-all").class_constant::<RowCount>(CLASSES.weighted, hint(5.0));
    check(&ahead_of_arithmetic([]).with_first(catch_all()), hint(5.0));
    check(&ahead_of_arithmetic([]).with_last(catch_all()), hint(100.0));
}

#[test]
fn within_a_provider_the_nearest_class_comes_first_and_then_the_oldest_handler() {
    let provider = Provider::for_host("three")
        .class_constant::<RowCount>(CLASSES.weighted, hint(1.0))
        .class_constant::<RowCount>(CLASSES.read, hint(2.0))
        .class_constant::<RowCount>(CLASSES.read, hint(3.0));
    check(&Providers::new([provider]), hint(2.0));
}

#[test]
fn a_handler_serves_sub_classes_and_sees_them_as_its_own_class() {
    let plan = Plan::new();
    let inputs = [scan(&plan, 10.0).node(), scan(&plan, 10.0).node()];
    let join = |kind| Join::new(kind, plan.literal(true));
    let hashed = |kind| plan.add(HashJoin::new(join(kind), Side::Left), &inputs).unwrap();
    let provider = Provider::for_host("joins")
        .constant::<RowCount, AnyNode>(hint(1.0))
        .on::<RowCount, Join>(|join, _| Ok((join.kind == JoinKind::Inner).then_some(hint(2.0))))
        .on::<RowCount, HashJoin>(|hash, _| Ok((hash.join.kind == JoinKind::Semi).then_some(hint(3.0))));
    let providers = Providers::new([provider]);
    on_both_backends(|backend| {
        let query = Query::with_backend(&plan, &providers, backend);
        assert_eq!(rows(&query, hashed(JoinKind::Semi)), Some(3.0));
        assert_eq!(rows(&query, hashed(JoinKind::Inner)), Some(2.0));
        assert_eq!(rows(&query, hashed(JoinKind::Left)), Some(1.0));
        assert_eq!(rows(&query, plan.add(join(JoinKind::Semi), &inputs).unwrap()), Some(1.0));
    });
}

#[test]
fn declining_goes_on_and_answering_stops() {
    let (before, after) = (Spy::default(), Spy::default());
    check(&ahead_of_arithmetic([before.on(RowCount), formula(4.0.into()), after.on(RowCount)]), hint(4.0));
    assert_eq!((before.take().len(), after.take().len()), (2, 0), "once for each back end, and never");
}

#[test]
fn a_formula_declines_unless_its_result_is_finite_and_not_negative() {
    let declining = [(-1.0).into(), Formula::from(1.0) / 0.0, Formula::input(RowCount), f64::NAN.into()];
    check(&ahead_of_arithmetic(declining.map(formula)), hint(100.0));
}

#[test]
fn the_answer_is_unknown_if_every_handler_declines() {
    check(&Providers::new([Spy::default().on(RowCount)]), Estimate::UNKNOWN);
}

#[test]
fn rust_handlers_and_formulas_build_on_each_other_in_chain_order() {
    let chain = [formula(Formula::rest() + 1.0), rest_times(2.0), formula(Formula::rest() + 10.0), rest_times(3.0)];
    check(&ahead_of_arithmetic(chain), hint(621.0));
}

#[test]
fn the_rest_of_an_ended_chain_is_unknown() {
    check(&Providers::new([rest_times(2.0)]), Estimate::UNKNOWN);
    check(&Providers::new([formula(Formula::rest() + 1.0)]), Estimate::UNKNOWN);
}

#[test]
fn a_formula_that_reads_the_rest_and_declines_runs_it_once() {
    let spy = Spy::default();
    check(&ahead_of_arithmetic([formula(-Formula::rest() - Formula::rest()), spy.on(RowCount)]), hint(100.0));
    assert_eq!(spy.take().len(), 2, "once for each back end");
}

#[test]
fn a_formula_takes_the_weakest_source_that_it_reads() {
    let sampled = || formula(Formula::from(8.0).with_source(Source::Sample));
    check(&Providers::new([formula(Formula::rest() * 2.0), sampled()]), Estimate::new(16.0, Source::Sample));
    let guessed = formula((Formula::rest() * 2.0).with_source(Source::Default));
    check(&Providers::new([guessed, sampled()]), Estimate::guess(16.0));
}

#[test]
fn a_formula_with_an_undeclared_field_is_refused() {
    let error = Provider::<Graph>::for_host("slip").class_formula::<RowCount>(CLASSES.read, Formula::field("wieght"));
    let error = error.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::UnknownField { .. }));
    assert_eq!(error.to_string(), "the node class `Read` has no field `wieght`; did you mean `weight`?");
}
