//! A question gets its kind's declared answer exactly if it can reach itself.
//!
//! The oracle finds that by a plain search from each question, and shares no code with the query.

use std::collections::HashSet;
use std::hash::Hash;

use fastrand::Rng;
use vaterite_algebra::{ClassId, NodeId};
use vaterite_metadata::{Estimate, Host, Kind, Nature, Provider, Providers, Query, Result};

use crate::fixtures::{BACKENDS, CLASSES, Graph, ahead_of_arithmetic, arithmetic, nodes, rows};
use crate::random::{pick, shuffled};

const TOTAL_IN_CYCLE: f64 = 7.0;
const TRAIL_IN_CYCLE: f64 = 1000.0;

/// Crosses generated code as a number.
#[derive(Clone, Copy)]
struct Total;

impl Kind for Total {
    const NAME: &'static str = "total";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }

    fn in_cycle() -> Estimate {
        Estimate::guess(TOTAL_IN_CYCLE)
    }
}

/// Has an argument, and crosses generated code as a handle.
#[derive(Clone, Copy)]
struct Trail;

impl Kind for Trail {
    const NAME: &'static str = "trail";
    const NATURE: Nature = Nature::Estimate;
    type Args = bool;
    type Value = f64;

    fn unknown() -> f64 {
        f64::NAN
    }

    fn in_cycle() -> f64 {
        TRAIL_IN_CYCLE
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Question {
    Total(NodeId),
    Trail(NodeId, bool),
}

/// The answer is this number plus the answers of these questions.
fn definition(graph: &Graph, question: Question) -> (f64, Vec<Question>) {
    let (Question::Total(node) | Question::Trail(node, _)) = question;
    let vertex = graph.vertex(node);
    let inputs = vertex.inputs.iter().copied();
    match question {
        Question::Total(_) if vertex.class == CLASSES.read => (vertex.weight, vec![]),
        Question::Total(_) if vertex.class == CLASSES.add => (vertex.weight, inputs.map(Question::Total).collect()),
        Question::Total(_) if vertex.class == CLASSES.pass => (0.0, vec![Question::Total(vertex.inputs[0])]),
        Question::Total(_) => (vertex.weight, inputs.map(|input| Question::Trail(input, true)).collect()),
        Question::Trail(_, flag) if vertex.class == CLASSES.pass => {
            (0.0, vec![Question::Trail(vertex.inputs[0], flag)])
        }
        Question::Trail(_, true) => (1.0, inputs.map(|input| Question::Trail(input, false)).collect()),
        Question::Trail(_, false) => (2.0, vec![Question::Total(node)]),
    }
}

fn reaches<T: Copy + Eq + Hash>(mut pending: Vec<T>, target: T, next: impl Fn(T) -> Vec<T>) -> bool {
    let mut seen = HashSet::new();
    while let Some(item) = pending.pop() {
        if seen.insert(item) {
            pending.extend(next(item));
        }
    }
    seen.contains(&target)
}

fn oracle(graph: &Graph, question: Question) -> f64 {
    let (own, needed) = definition(graph, question);
    match (reaches(needed.clone(), question, |question| definition(graph, question).1), question) {
        (true, Question::Total(_)) => TOTAL_IN_CYCLE,
        (true, Question::Trail(..)) => TRAIL_IN_CYCLE,
        (false, _) => own + needed.into_iter().map(|question| oracle(graph, question)).sum::<f64>(),
    }
}

fn ask(query: &Query<'_, Graph>, question: Question) -> Result<f64> {
    match question {
        Question::Total(node) => Ok(query.get(Total, node)?.value().unwrap()),
        Question::Trail(node, flag) => query.ask(Trail, node, flag),
    }
}

fn compute(query: &Query<'_, Graph>, question: Question) -> Result<f64> {
    let (own, needed) = definition(query.plan(), question);
    needed.into_iter().try_fold(own, |sum, question| Ok(sum + ask(query, question)?))
}

#[test]
fn across_kinds_and_arguments() {
    let in_rust = Provider::for_host("in Rust")
        .on_class::<Total>(CLASSES.other, |call| {
            Ok(Some(Estimate::exact(compute(call.query(), Question::Total(call.node()))?)))
        })
        .class_same_as_input::<Trail>(CLASSES.pass)
        .on_class::<Trail>(ClassId::ANY, |call| {
            compute(call.query(), Question::Trail(call.node(), call.args())).map(Some)
        });
    let providers = Providers::new([arithmetic(Total), in_rust]);
    let (mut asked, mut in_cycles) = (0, 0);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (graph, size) = (Graph::default(), rng.u32(1..12));
        for _ in 0..size {
            let inputs: Vec<_> = (0..rng.u8(1..4)).map(|_| NodeId::new(rng.u32(..size))).collect();
            let class = pick(rng, &[CLASSES.read, CLASSES.add, CLASSES.pass, CLASSES.other]);
            graph.add(class, &inputs, rng.u8(10..).into());
        }
        let about = |node| [Question::Total(node), Question::Trail(node, true), Question::Trail(node, false)];
        let expected: Vec<_> =
            nodes(&graph).into_iter().flat_map(about).map(|question| (question, oracle(&graph, question))).collect();
        asked += expected.len();
        in_cycles += expected.iter().filter(|(_, value)| [TOTAL_IN_CYCLE, TRAIL_IN_CYCLE].contains(value)).count();

        for backend in BACKENDS.repeat(2) {
            let query = Query::with_backend(&graph, &providers, backend);
            for (question, value) in shuffled(rng, expected.clone()) {
                assert_eq!(ask(&query, question).unwrap(), value, "seed {seed}, {backend}, {question:?}");
            }
            assert_eq!(query.counters().computations, expected.len() as u64, "seed {seed}, {backend}");
        }
    }
    assert!((asked / 10..asked * 9 / 10).contains(&in_cycles), "{in_cycles} of {asked} questions are in cycles");
}

/// Each group keeps a member that stands on earlier nodes alone, and gains others from anywhere.
#[test]
fn groups_with_a_way_out_always_have_an_answer() {
    let providers = ahead_of_arithmetic([]);
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut graph = Graph::default();
        graph.read(100.0);
        for node in 1..rng.u32(2..16) {
            let class = pick(rng, &[ClassId::GROUP, ClassId::GROUP, CLASSES.add, CLASSES.read]);
            let inputs: Vec<_> = (0..rng.u8(1..3)).map(|_| NodeId::new(rng.u32(..node))).collect();
            graph.add(class, &inputs, rng.u8(..).into());
        }
        let all = nodes(&graph);
        let groups: Vec<_> = all.iter().copied().filter(|&node| graph.class(node) == ClassId::GROUP).collect();

        let mut memos = BACKENDS.map(|backend| Query::with_backend(&graph, &providers, backend).detach());
        for &changed in &shuffled(rng, groups.clone()) {
            let members = &mut graph.vertex_mut(changed).inputs;
            members.insert(rng.usize(..=members.len()), pick(rng, &all));

            let fresh = Query::new(&graph, &providers);
            for &group in &groups {
                let leads_back = |member| reaches(vec![member], group, |node| graph.vertex(node).inputs);
                if let Some(oldest) = graph.vertex(group).inputs.into_iter().find(|&member| !leads_back(member)) {
                    assert_eq!(rows(&fresh, group), rows(&fresh, oldest), "seed {seed}, group {group}");
                }
            }
            memos = memos.map(|memo| {
                let query = memo.attach(&graph);
                query.invalidate(changed).unwrap();
                for node in shuffled(rng, all.clone()) {
                    assert!(rows(&query, node).is_some(), "seed {seed}, node {node}");
                    assert_eq!(rows(&query, node), rows(&fresh, node), "seed {seed}, node {node}");
                }
                query.detach()
            });
        }
    }
}
