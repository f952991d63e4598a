//! The baseline that benchmarks hold compiled dispatch against: a table of Rust function pointers.
//!
//! It does the same work over the same memo, with no interpreter in between: one indirect call for a
//! class, and one more only if that declines. A run of nodes that repeat their input is one loop here too.
//! It takes no formula, so each needs a hand-written twin.

use vaterite_algebra::ClassId;
use vaterite_jit::{Bounds, Callback, Keying, MemoTableId, Program, Question, SlotIndex, Step, Word};

use super::Hosted;
use super::memo::Engine;
use crate::{Backend, Host, Providers, Query};

pub(super) struct FunctionTable<H: Host> {
    keying: Keying,
    /// Indexed by class.
    rows: Vec<Row<H>>,
    /// A bit for each of the first classes that only repeats its input.
    repeating: u64,
}

struct Row<H: Host> {
    first: Callback<Hosted<H>>,
    others: Vec<Callback<Hosted<H>>>,
    bounds: Bounds,
}

impl<'p, H: Host> Query<'p, H> {
    /// A query that dispatches through tables, for the classes registered so far. It is for benchmarks only.
    ///
    /// It passes over every formula.
    #[doc(hidden)]
    pub fn with_tables(plan: &'p H, providers: &Providers<H>) -> Self {
        let mut query = Self::with_backend(plan, providers, Backend::Portable);
        let chain = &*providers.0;
        let classes = ClassId::all().len() as u32;
        // A memo from the pool has them from its last query.
        let known = &query.memo.state.function_tables;
        if !known.is_empty() && known.iter().all(|table| table.rows.len() == classes as usize) {
            query.memo.state.engine.set(Engine::Table);
            return query;
        }
        query.memo.state.function_tables.clear();
        for dispatcher in &chain.dispatchers {
            dispatcher.resolve();
            let table = dispatcher.table;
            let rows = (0..classes).filter_map(|class| dispatcher.program(class)).map(|program| {
                let mut others: Vec<_> = program.steps().iter().map(|step| function(table.id, step)).collect();
                others.push(function(table.id, &Step::Constant(table.unknown)));
                Row { first: others.remove(0), others, bounds: program.bounds() }
            });
            let repeats = |&class: &u32| dispatcher.program(class).is_some_and(Program::only_repeats_input);
            let repeating = (0..u64::BITS).filter(repeats).fold(0, |mask, class| mask | 1 << class);
            let repeating = if table.keying == Keying::ByNode { repeating } else { 0 };
            query.memo.state.function_tables.push(FunctionTable {
                keying: table.keying,
                rows: rows.collect(),
                repeating,
            });
        }
        query.memo.state.engine.set(Engine::Table);
        query
    }

    #[inline(never)]
    pub(super) fn look_up(&self, table: MemoTableId, question: Question) -> Word {
        let functions = &self.memo.state.function_tables[table.0 as usize];
        self.memoized(table, functions.keying, question, |class| {
            if functions.repeats(class) {
                return self.skip_repeating(table, functions, question.node);
            }
            let row = &functions.rows[class as usize];
            let mut word = row.first.call(self, question, 0);
            let mut others = row.others.iter().zip(1..);
            while word.is_declined()
                && let Some((next, step)) = others.next()
            {
                word = next.call(self, question, step);
            }
            row.bounds.apply(word, |bound| self.number(bound, question.node))
        })
    }

    #[inline(never)]
    fn skip_repeating(&self, table: MemoTableId, functions: &FunctionTable<H>, node: u32) -> Word {
        let machine = self.machine();
        let mut run = [0; 64];
        let (length, below) =
            machine.open_run(table, machine.input(node, 0), |class| functions.repeats(class), &mut run);
        let word = self.number(table, below);
        let slots = run[..length].iter().rev().map(|&node| SlotIndex(node));
        if word.is_failed() || machine.is_cycle_pending() {
            return slots.fold(word, |word, slot| self.finish(table, slot, word));
        }
        slots.for_each(|slot| machine.commit(table, slot, word));
        word
    }
}

impl<H: Host> FunctionTable<H> {
    #[inline]
    fn repeats(&self, class: u32) -> bool {
        self.repeating.checked_shr(class).is_some_and(|bits| bits & 1 == 1)
    }
}

fn function<H: Host>(table: MemoTableId, step: &Step<Hosted<H>>) -> Callback<Hosted<H>> {
    match step {
        Step::Call(callback) => callback.clone(),
        &Step::Constant(word) => Callback::new(move |_: &Query<'_, H>, _, _| word),
        Step::SameAsInput => {
            Callback::new(move |query: &Query<'_, H>, question, _| query.ask_first_input(table, question))
        }
        &Step::SameAsInputUnless(field) => Callback::new(move |query: &Query<'_, H>, question: Question, _| {
            if query.machine().field(question.node, field) == 0.0 {
                query.ask_first_input(table, question)
            } else {
                Word::DECLINED
            }
        }),
        _ => Callback::new(|_: &Query<'_, H>, _, _| Word::DECLINED),
    }
}
