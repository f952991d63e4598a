//! The baseline that benchmarks hold compiled dispatch against: a table of Rust function pointers.
//!
//! It does the same work over the same memo, with no interpreter in between: one indirect call for a
//! class, and one more only if that declines. It takes no formula, so each needs a hand-written twin.

use vaterite_algebra::ClassId;
use vaterite_jit::{Bounds, Callback, Keying, MemoTableId, Question, Step, Word};

use super::Hosted;
use super::memo::Engine;
use crate::{Backend, Error, Host, Providers, Query};

pub(super) struct FunctionTable<H: Host> {
    keying: Keying,
    /// Indexed by class.
    rows: Vec<Row<H>>,
}

struct Row<H: Host> {
    first: Callback<Hosted<H>>,
    others: Vec<Callback<Hosted<H>>>,
    bounds: Bounds,
}

impl<'p, H: Host> Query<'p, H> {
    /// A query that dispatches through tables, for the classes registered so far. It is for benchmarks only.
    ///
    /// A question fails if it reaches a formula.
    #[doc(hidden)]
    pub fn with_tables(plan: &'p H, providers: &Providers<H>) -> Self {
        let mut query = Self::with_backend(plan, providers, Backend::Portable);
        let chain = &*providers.0;
        let classes = ClassId::all().len() as u32;
        for dispatcher in &chain.dispatchers {
            dispatcher.resolve(chain);
            let table = dispatcher.table;
            let rows = (0..classes).filter_map(|class| dispatcher.program(class)).map(|program| {
                let mut others: Vec<_> = program.steps().iter().map(|step| function(table.id, step)).collect();
                others.push(function(table.id, &Step::Constant(table.unknown)));
                Row { first: others.remove(0), others, bounds: program.bounds() }
            });
            query.memo.function_tables.push(FunctionTable { keying: table.keying, rows: rows.collect() });
        }
        query.memo.engine.set(Engine::Table);
        query
    }

    #[inline(never)]
    pub(super) fn look_up(&self, table: MemoTableId, question: Question) -> Word {
        let functions = &self.memo.function_tables[table.0 as usize];
        self.memoized(table, functions.keying, question, |class| {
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
        _ => Callback::new(|query: &Query<'_, H>, _, _| query.fail(Error::handler("a table cannot run a formula"))),
    }
}
