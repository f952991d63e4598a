//! Handlers written in Rust, and what they are handed.

use std::marker::PhantomData;

use vaterite_algebra::{NodeId, Plan};
use vaterite_jit::{Callback, Formula, MemoTableId, Question, Word};

use crate::memo_tables::fixed_table;
use crate::query::Hosted;
use crate::{Host, Kind, Nature, Query, Result};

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
        Ok(self.query.representatives(self.question.node)?.iter().map(|&member| NodeId::new(member)).collect())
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

    /// The query, for helpers that take one. Nothing checks here that facts rest on facts alone.
    #[inline]
    pub fn query(&self) -> &'q Query<'q, H> {
        self.query
    }
}

/// Makes the callback for a handler, once a chain has given its kind a memo table.
pub(crate) type Binder<H> = dyn Fn(MemoTableId) -> Callback<Hosted<H>> + Send + Sync;

pub(crate) fn binder<K: Kind, H: Host>(
    handler: impl Fn(&Call<'_, K, H>) -> Answer<K> + Send + Sync + 'static,
) -> Box<Binder<H>> {
    let handler = std::sync::Arc::new(handler);
    Box::new(move |table| {
        let handler = handler.clone();
        Callback::new(
            #[inline(always)]
            move |query: &Query<'_, H>, question, step| match handler(&Call {
                query,
                table,
                question,
                step,
                kind: PhantomData,
            }) {
                Ok(Some(value)) => query.values(table).encode::<K>(value),
                Ok(None) => Word::DECLINED,
                Err(error) => query.fail(error),
            },
        )
    })
}
