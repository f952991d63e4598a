//! Both back ends give the same answers, to the bit, in any order of questions.

use std::collections::BTreeMap;

use fastrand::Rng;
use vaterite_algebra::{ClassId, NodeId};
use vaterite_metadata::{
    AtLeast, Backend, Bound, Estimate, Kind, MaxRows, MinRows, Provider, Providers, Query, RowCount, RowWidth,
};

use crate::fixtures::{BACKENDS, CLASSES, Graph, hint, nodes};
use crate::random::{self, all_answers, exactly, pick, shuffled};

fn check_plans(has_groups: bool) {
    let providers = Providers::built_in();
    for seed in 0..40 {
        // Questions add expressions to a plan, so each order gets a plan of its own.
        let answers = |backend, order| {
            let plan = random::plan(seed, has_groups);
            let query = Query::with_backend(&plan, &providers, backend);
            let answers = all_answers(&query, order);
            assert_eq!(query.backend(), backend);
            answers
        };
        let expected = answers(Backend::Portable, 0);
        for (backend, order) in [(Backend::Jit, 1), (Backend::Jit, 2), (Backend::Portable, 3), (Backend::Auto, 4)] {
            for (question, answer) in answers(backend, order) {
                assert_eq!(answer, expected[&question], "seed {seed}, {backend}, order {order}, {question:?}");
            }
        }
    }
}

#[test]
fn on_random_plans() {
    check_plans(false);
}

#[test]
fn on_random_plans_with_cyclic_groups() {
    check_plans(true);
}

fn class(rng: &mut Rng) -> ClassId {
    pick(rng, &[CLASSES.weighted, CLASSES.read, CLASSES.add, CLASSES.pass, CLASSES.other])
}

fn with_handler<K: Kind<Value = Estimate>>(provider: Provider<Graph>, rng: &mut Rng) -> Provider<Graph> {
    let (class, number) = (class(rng), random::number(rng));
    match rng.u8(..12) {
        0 => provider.class_constant::<K>(class, hint(number)),
        1 => provider.class_same_as_input::<K>(class),
        2 => provider.on_class::<K>(class, move |call| Ok(Some(call.rest()? * number))),
        3 => provider.on_class::<K>(class, move |call| {
            let input = call.forward(call.input(1))?;
            Ok(input.value().is_some_and(|value| value > number).then_some(input))
        }),
        _ => provider.class_formula::<K>(class, random::formula(rng, 3)).unwrap(),
    }
}

fn chain(rng: &mut Rng) -> Providers<Graph> {
    let last = Provider::for_host("last")
        .class_constant::<RowCount>(ClassId::ANY, Estimate::guess(9.0))
        .class_constant::<RowWidth>(ClassId::ANY, Estimate::guess(2.0))
        .class_constant::<MinRows>(ClassId::ANY, AtLeast(0))
        .class_constant::<MaxRows>(ClassId::ANY, Bound::Unknown)
        .class_constant::<MinRows>(class(rng), AtLeast(rng.u64(..5)))
        .class_constant::<MaxRows>(class(rng), Bound::AtMost(rng.u64(4..12)));
    let count = rng.usize(1..5);
    let provider = |_| {
        (0..3).fold(Provider::for_host("random"), |provider, _| {
            with_handler::<RowWidth>(with_handler::<RowCount>(provider, rng), rng)
        })
    };
    Providers::new((0..count).map(provider).chain([last]))
}

fn graph(rng: &mut Rng, has_cycles: bool) -> Graph {
    const SIZE: u32 = 24;
    let graph = Graph::default();
    for node in 0..SIZE {
        let count = rng.u32(..4).min(node);
        let mut input = || NodeId::new(if has_cycles && rng.u8(..6) == 0 { rng.u32(..SIZE) } else { rng.u32(..node) });
        let inputs: Vec<_> = (0..count).map(|_| input()).collect();
        let class = if has_cycles && rng.u8(..6) == 0 { ClassId::GROUP } else { class(rng) };
        graph.add(class, &inputs, random::number(rng));
    }
    graph
}

#[test]
fn on_random_chains_of_random_formulas() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let providers = chain(rng);
        for has_cycles in [false, false, true, true] {
            let graph = graph(rng, has_cycles);
            let questions: Vec<_> = nodes(&graph).into_iter().flat_map(|node| [(node, true), (node, false)]).collect();
            let [jit, portable] = BACKENDS.map(|backend| {
                let query = Query::with_backend(&graph, &providers, backend);
                let answer = |(node, is_rows)| {
                    let estimate = if is_rows { query.get(RowCount, node) } else { query.get(RowWidth, node) };
                    let value = estimate.as_ref().unwrap().value();
                    assert!(
                        value.is_none_or(|value| value.is_sign_positive() && value <= Estimate::MAX),
                        "seed {seed}"
                    );
                    ((node, is_rows), exactly(estimate))
                };
                shuffled(rng, questions.clone()).into_iter().map(answer).collect::<BTreeMap<_, _>>()
            });
            assert_eq!(jit, portable, "seed {seed}");
        }
        assert_eq!(providers.fallback_reason(), None);
    }
}
