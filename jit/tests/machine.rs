//! Generated code under a runtime of the tests' own, which is free to misbehave.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use vaterite_jit::{
    Binary, Bounds, Callback, Code, Error, Escape, Formula, Keying, Lend, MAX_FIELDS, Machine, MemoTable, MemoTableId,
    NO_NODE, NodeData, Operand, Program, Question, Runtime, Slot, SlotIndex, Step, Term, Unary, Word,
};

const TABLE: MemoTableId = MemoTableId(0);
const UNKNOWN: Word = Word::new(-1.0, 0);

/// Fails on every escape, and takes a question's argument for its slot.
struct Bench {
    machine: Machine<Self>,
    escape: Cell<Option<Escape>>,
}

impl Lend<'_> for Bench {
    type Context = Self;
}

impl Runtime for Bench {
    fn slot(_: &Self, _: MemoTableId, question: Question) -> SlotIndex {
        SlotIndex(question.argument)
    }

    fn escape(bench: &Self, table: MemoTableId, reason: Escape) -> Word {
        if let Escape::Finish(slot, _) = reason {
            bench.machine.forget(table, slot);
        }
        bench.escape.set(bench.escape.get().or(Some(reason)));
        Word::FAILED
    }
}

fn compile(table: MemoTableId, keying: Keying, step: Step<Bench>, bounds: Bounds) -> Arc<Code<Bench>> {
    let program = Arc::new(Program::new(vec![step], bounds));
    Arc::new(Code::compile(MemoTable::new(table, keying, UNKNOWN, f64::MAX), vec![program]).unwrap())
}

fn code(step: Step<Bench>) -> Arc<Code<Bench>> {
    compile(TABLE, Keying::ByNode, step, Bounds::None)
}

fn constant(value: f64) -> Step<Bench> {
    Step::Constant(Word::new(value, 0))
}

fn formula(terms: &[Term]) -> Step<Bench> {
    Step::Formula(Formula::new(terms.to_vec()).unwrap(), 0)
}

fn data<'a>(class: u32, inputs: &'a [u32], fields: &'a [f64]) -> NodeData<'a> {
    NodeData { class, inputs, fields, links: &[] }
}

impl Bench {
    /// One memo table with `code`, and one node of the only class.
    fn new(code: Arc<Code<Self>>) -> Self {
        let machine = Machine::new(1);
        machine.install(code).unwrap();
        machine.set_node(0, data(0, &[], &[])).unwrap();
        Self { machine, escape: Cell::new(None) }
    }

    fn ask(&self, node: u32, argument: u32) -> Option<f64> {
        let word = self.machine.run(self, TABLE, Question { node, argument });
        (!word.is_failed()).then_some(word.value)
    }
}

#[test]
fn malformed_formulas_are_refused() {
    let one = Term::Constant(1.0);
    let add = Term::Binary(Binary::Add);
    let nested = |depth| [vec![one; depth], vec![add; depth - 1]].concat();
    let malformed = [
        vec![],
        vec![one, one],
        vec![one, add],
        vec![Term::Unary(Unary::Ln)],
        vec![one, one, Term::Choose],
        vec![Term::Operand(Operand::Field(MAX_FIELDS as u32))],
        nested(Formula::MAX_DEPTH + 1),
    ];
    for terms in malformed {
        assert!(matches!(Formula::new(terms.clone()), Err(Error::Malformed(_))), "{terms:?}");
    }
    assert_eq!(Bench::new(code(formula(&nested(Formula::MAX_DEPTH)))).ask(0, 0), Some(Formula::MAX_DEPTH as f64));
}

#[test]
fn code_that_names_a_foreign_table_is_refused() {
    let bench = Bench::new(code(constant(5.0)));
    for foreign in [MemoTableId(1), MemoTableId(u32::MAX)] {
        let operands = [Operand::Own(foreign), Operand::Input(foreign, 0), Operand::Fold(foreign, Binary::Add, 0.0)];
        let bounds = [Bounds::AtLeast(foreign), Bounds::AtMost(foreign), Bounds::Between(TABLE, foreign)];
        let reading = operands.map(|operand| code(formula(&[Term::Operand(operand)])));
        let bounded = bounds.map(|bounds| compile(TABLE, Keying::ByNode, constant(1.0), bounds));
        let own = compile(foreign, Keying::ByNode, constant(1.0), Bounds::None);
        for code in reading.into_iter().chain(bounded).chain([own]) {
            assert!(matches!(bench.machine.install(code), Err(Error::Malformed(_))));
        }
        assert!(bench.machine.run(&bench, foreign, Question { node: 0, argument: 0 }).is_failed());
    }
    assert_eq!(bench.ask(0, 0), Some(5.0));
}

#[test]
fn unknown_nodes_and_classes_are_left_to_the_runtime() {
    let bench = Bench::new(code(Step::SameAsInput));
    assert!(matches!(bench.machine.set_node(1 << 31, NodeData::default()), Err(Error::Malformed(_))));
    bench.machine.set_node(1, data(u32::MAX, &[], &[])).unwrap();
    bench.machine.set_node(2, data(0, &[1 << 31], &[])).unwrap();
    for (asked, missed) in [(0, NO_NODE), (1, 1), (2, 1 << 31), (3, 3), (1000, 1000)] {
        assert_eq!(bench.ask(asked, 0), None);
        assert!(matches!(bench.escape.take(), Some(Escape::Retry(question)) if question.node == missed));
    }
}

#[test]
fn a_node_that_reads_itself_is_a_cycle() {
    let bench = Bench::new(code(Step::SameAsInput));
    bench.machine.set_node(0, data(0, &[0], &[])).unwrap();
    assert_eq!(bench.ask(0, 0), None);
    assert!(matches!(bench.escape.take(), Some(Escape::Cycle(SlotIndex(0)))));
}

#[test]
fn a_slot_that_does_not_exist_is_a_failure() {
    let bench = Bench::new(compile(TABLE, Keying::ByNodeAndArgument, constant(5.0), Bounds::None));
    bench.machine.reserve_slot(TABLE, SlotIndex(3));
    assert_eq!([3, 1 << 20, u32::MAX].map(|slot| bench.ask(0, slot)), [Some(5.0), None, None]);
}

#[test]
fn every_operator_agrees_with_the_interpreter_on_awkward_numbers() {
    use Binary::{Add, Divide, Equal, Less, LessOrEqual, Max, Min, Multiply, Pow, Subtract};
    let numbers = [0.0, -0.0, 1.0, -1.0, 0.3, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let [a, b] = [0, 1].map(|position| Term::Operand(Operand::Field(position)));
    let binary = [Add, Subtract, Multiply, Divide, Min, Max, Pow, Less, LessOrEqual, Equal];
    let others = [vec![a, Term::Unary(Unary::Ln)], vec![a, b, Term::Constant(2.0), Term::Choose]];
    for terms in binary.map(|op| vec![a, b, Term::Binary(op)]).into_iter().chain(others) {
        // Only finite results that are not negative come out. These endings also reveal the rest, and the sign of 0.
        let negated = [&terms[..], &[Term::Unary(Unary::Negate)]].concat();
        let sign =
            [&[Term::Constant(0.0), Term::Constant(1.0)], &terms[..], &[Divide, Less].map(Term::Binary)].concat();
        for terms in [terms, negated, sign] {
            let mut bench = Bench::new(code(formula(&terms)));
            let interpreted = Formula::new(terms.clone()).unwrap();
            for fields in numbers.into_iter().flat_map(|a| numbers.map(|b| [a, b])) {
                bench.machine.set_node(0, data(0, &[], &fields)).unwrap();
                bench.machine.forget_all();
                let result = interpreted.evaluate(|operand| match operand {
                    Operand::Field(position) => Some(fields[position as usize]),
                    _ => None,
                });
                let expected = Formula::accept(result.unwrap(), f64::MAX).unwrap_or(UNKNOWN.value);
                assert_eq!(bench.ask(0, 0).map(f64::to_bits), Some(expected.to_bits()), "{terms:?} of {fields:?}");
            }
        }
    }
}

#[test]
fn a_panic_continues_beyond_generated_frames() {
    let bench = Bench::new(code(Step::Call(Callback::new(|_: &Bench, _, _| resume_unwind(Box::new(17u8))))));
    let payload = catch_unwind(AssertUnwindSafe(|| bench.ask(0, 0))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&17u8));
    assert!(matches!(bench.machine.slot(TABLE, SlotIndex(0)), Some(Slot::Empty)));
}

#[test]
fn code_that_is_replaced_while_it_runs_is_freed_when_it_returns() {
    let replacing = code(Step::Call(Callback::new(|bench: &Bench, _, _| {
        bench.machine.install(code(constant(2.0))).unwrap();
        // The arrays move, and a nested run ends while this one is still going on.
        (1..500).for_each(|node| bench.machine.set_node(node, data(0, &[0, 0, 0], &[1.0])).unwrap());
        Word::new(bench.ask(499, 0).unwrap() + 1.0, 0)
    })));
    let watched = Arc::downgrade(&replacing);
    let bench = Bench::new(replacing);
    assert_eq!(watched.strong_count(), 1);
    assert_eq!([0, 0, 1].map(|node| bench.ask(node, 0)), [Some(3.0), Some(3.0), Some(2.0)]);
    assert_eq!(watched.strong_count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn dropped_code_gives_its_executable_pages_back() {
    const GENERATIONS: u64 = 200;
    let executable_pages = || -> u64 {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let pages = |line: &str| {
            let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
            (u64::from_str_radix(end, 16).unwrap() - u64::from_str_radix(start, 16).unwrap()) / 4096
        };
        maps.lines().filter(|line| line.contains(" r-xp ")).map(pages).sum()
    };
    let generations: Vec<_> = (0..GENERATIONS).map(|_| code(constant(1.0))).collect();
    let before = executable_pages();
    drop(generations);
    // Other tests hold a few pages at a time.
    assert!(executable_pages() + GENERATIONS / 2 < before);
}
