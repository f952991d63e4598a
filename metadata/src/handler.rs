//! Handlers written in Rust, and what they are handed.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use vaterite_algebra::{ColumnId, ExprId, Join, NodeId, Plan, Side};
use vaterite_jit::{Callback, Formula, MemoTableId, Question, Word};

use crate::memo_tables::fixed_table;
use crate::provider::Figure;
use crate::query::Hosted;
use crate::{Host, Kind, Nature, Query, Result, WindowColumn};

/// What a handler returns: `Ok(None)` declines, and the rest of the chain is asked.
pub type Answer<K> = Result<Option<<K as Kind>::Value>>;

/// Answers the kind `K` for nodes of the class `C` and its sub-classes.
///
/// A closure also does: see [`Provider::on`](crate::Provider::on).
pub trait Handler<K: Kind, C, H: Host = Plan>: Send + Sync + 'static {
    /// The answer for the node of `call`, whose operator is `operator`.
    ///
    /// It must depend only on the plan and on other answers, since it is memoized.
    fn answer(&self, operator: &C, call: &Call<'_, K, H>) -> Answer<K>;
}

/// The question that a handler is answering, and its way to ask others.
pub struct Call<'q, K: Kind, H: Host = Plan> {
    query: &'q Query<'q, H>,
    table: MemoTableId,
    question: Question,
    step: u32,
    kind: PhantomData<K>,
}

impl<'q, K: Kind, H: Host> Call<'q, K, H> {
    /// The node that is asked about.
    #[inline]
    pub fn node(&self) -> NodeId {
        NodeId::new(self.question.node)
    }

    /// The arguments of the question.
    #[inline(always)]
    pub fn args(&self) -> K::Args {
        self.query.values(self.table).argument::<K>(self.question.argument)
    }

    /// The plan.
    #[inline]
    pub fn plan(&self) -> &'q H {
        self.query.plan()
    }

    /// The node's input at `position`. If there is none, every kind is unknown for the id returned.
    #[inline]
    pub fn input(&self, position: usize) -> NodeId {
        NodeId::new(self.query.machine().input(self.question.node, u32::try_from(position).unwrap_or(u32::MAX)))
    }

    /// The node's inputs.
    #[inline]
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone {
        (0..self.query.machine().input_count(self.question.node) as usize).map(|position| self.input(position))
    }

    /// For a group, those of its members that can be asked without coming back to it, the oldest first.
    pub fn members(&self) -> Result<Vec<NodeId>> {
        Ok(self.query.representatives(self.question.node).iter().map(|&member| NodeId::new(member)).collect())
    }

    /// As [`Query::get`]. The handler of a fact that asks for an estimate does not compile.
    ///
    /// ```compile_fail,E0080
    /// # use vaterite_algebra::Scan;
    /// # use vaterite_metadata::{Bound, MaxRows, Provider, RowCount};
    /// let provider = Provider::new("unsound").on::<MaxRows, Scan>(|_, call| {
    ///     Ok(call.get(RowCount, call.node())?.value().map(|rows| Bound::AtMost(rows as u64)))
    /// });
    /// ```
    #[inline(always)]
    pub fn get<Q: Kind<Args = ()>>(&self, kind: Q, node: NodeId) -> Result<Q::Value> {
        self.ask(kind, node, ())
    }

    /// As [`Query::ask`]. The handler of a fact that asks for an estimate does not compile.
    #[inline(always)]
    pub fn ask<Q: Kind>(&self, kind: Q, node: NodeId, args: Q::Args) -> Result<Q::Value> {
        const {
            let is_sound = matches!(K::NATURE, Nature::Estimate) || matches!(Q::NATURE, Nature::Fact);
            assert!(is_sound, "a fact may not rest on an estimate");
        }
        self.query.ask(kind, node, args)
    }

    /// Asks this same question, with the same arguments, about another node.
    #[inline(always)]
    pub fn forward(&self, node: NodeId) -> Result<K::Value> {
        self.query.answer::<K>(fixed_table::<K>().unwrap_or(self.table), Question { node: node.get(), ..self.question })
    }

    /// What the rest of the chain answers to this question. It is computed on each call.
    pub fn rest(&self) -> Result<K::Value> {
        self.query.deliver::<K>(self.table, self.query.interpret_after(self.table, self.question, self.step))
    }

    /// The result of a formula for this node, unless it declines.
    pub(crate) fn evaluate(&self, formula: &Formula, mut rest: impl FnMut() -> Result<f64>) -> Result<Option<f64>> {
        let rest = || rest().map_or_else(|error| self.query.fail(error), |number| Word::new(number, 0));
        match self.query.evaluate(self.table, self.question.node, formula, 0, rest) {
            failed if failed.is_failed() => Err(self.query.take_error()),
            word => Ok((!word.is_declined()).then_some(word.value)),
        }
    }

    /// The query, for helpers that take one. The handler of a fact that calls this does not compile, as it could ask
    /// that for an estimate.
    ///
    /// ```compile_fail,E0080
    /// # use vaterite_algebra::Scan;
    /// # use vaterite_metadata::{Bound, MaxRows, Provider, RowCount};
    /// let provider = Provider::new("unsound").on::<MaxRows, Scan>(|_, call| {
    ///     Ok(call.query().get(RowCount, call.node())?.value().map(|rows| Bound::AtMost(rows as u64)))
    /// });
    /// ```
    #[inline]
    pub fn query(&self) -> &'q Query<'q, H> {
        const { assert!(matches!(K::NATURE, Nature::Estimate), "a fact may not rest on an estimate, so it has no query") };
        self.query
    }
}

/// The helpers of a [`Query`] that ask for facts alone.
impl<K: Kind> Call<'_, K> {
    /// As [`Query::matches_at_most_one`].
    pub fn matches_at_most_one(&self, join: &Join, inputs: [NodeId; 2], side: Side) -> Result<bool> {
        self.query.matches_at_most_one(join, inputs, side)
    }

    /// As [`Query::is_always_true`].
    pub fn is_always_true(&self, node: NodeId, predicate: ExprId) -> Result<bool> {
        self.query.is_always_true(node, predicate)
    }

    /// As [`Query::is_never_true`].
    pub fn is_never_true(&self, node: NodeId, predicate: ExprId) -> Result<bool> {
        self.query.is_never_true(node, predicate)
    }

    /// As [`Query::closing_window`].
    pub fn closing_window(&self, keys: &[ColumnId], input: NodeId) -> Result<Option<(ColumnId, WindowColumn)>> {
        self.query.closing_window(keys, input)
    }
}

/// Makes the callback for a handler, once a chain has given its kind a memo table. That sets the flag when it answers.
pub(crate) type Binder<H> = dyn Fn(MemoTableId, Option<Arc<AtomicBool>>) -> Callback<Hosted<H>> + Send + Sync;

pub(crate) fn binder<K: Kind, H: Host>(
    handler: impl Fn(&Call<'_, K, H>) -> Answer<K> + Send + Sync + 'static,
) -> Box<Binder<H>> {
    let handler = Arc::new(handler);
    Box::new(move |table, answered| {
        let handler = handler.clone();
        Callback::new(
            #[inline(always)]
            move |query: &Query<'_, H>, question, step| {
                let table = fixed_table::<K>().unwrap_or(table);
                match handler(&Call { query, table, question, step, kind: PhantomData }) {
                    Ok(Some(value)) => {
                        // Threads share the flag, so it is written only once.
                        if let Some(answered) = answered.as_ref().filter(|it| !it.load(Ordering::Relaxed)) {
                            answered.store(true, Ordering::Relaxed);
                        }
                        query.values(table).encode::<K>(value)
                    }
                    Ok(None) => Word::DECLINED,
                    Err(error) => query.fail(error),
                }
            },
        )
    })
}

/// The callbacks that read and write `figure`, for an [`Amendment`](vaterite_jit::Amendment).
pub(crate) fn amender<K: Kind, H: Host>(table: MemoTableId, figure: &Arc<Figure<K>>) -> [Callback<Hosted<H>>; 2] {
    let [reader, writer] = [figure.clone(), figure.clone()];
    let read = move |query: &Query<'_, H>, question: Question, _| {
        let (values, (rest, _)) = (query.values(table), query.machine().amendment());
        Word::new((reader.read)(&values.decode::<K>(rest), &values.argument::<K>(question.argument)), 0)
    };
    let write = move |query: &Query<'_, H>, question: Question, _| {
        let (values, (rest, number)) = (query.values(table), query.machine().amendment());
        values.encode::<K>((writer.write)(values.decode::<K>(rest), &values.argument::<K>(question.argument), number))
    };
    [Callback::new(read), Callback::new(write)]
}
