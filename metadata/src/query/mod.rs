//! The memoizing query.
//!
//! | File | Job |
//! |---|---|
//! | `memo.rs` | What a query remembers, apart from its host |
//! | `pool.rs` | Memos that wait for the next query |
//! | `dispatch.rs` | From a question that the memo lacks to a back end; misses |
//! | `portable.rs` | The back end that interprets what the other compiles |
//! | `cycles.rs` | Finding and closing strongly connected components |
//! | `graph.rs` | The validated copy of the host's nodes; invalidation |
//! | `groups.rs` | Which members answer for a group |
//! | `provenance.rs` | Which provider is behind an answer |

#[cfg(feature = "baseline")]
mod baseline;
mod cycles;
mod dispatch;
mod graph;
mod groups;
mod memo;
mod pool;
mod portable;
mod provenance;

use std::any::TypeId;
use std::cell::OnceCell;
use std::fmt;

use vaterite_algebra::{NodeId, Plan};
use vaterite_jit::{Machine, MemoTableId, NO_NODE, Question, SlotIndex, Word};

pub(crate) use self::dispatch::Hosted;
pub use self::memo::{Backend, Counters, Memo};
pub(crate) use self::pool::Pool;
use crate::erased::{Values, is};
use crate::kinds::sampled::SampleCache;
use crate::memo_tables::{bucket, fixed_table};
use crate::{Error, ErrorKind, Host, Kind, Providers, Result};

/// Answers questions about the nodes of one plan, and remembers the answers.
///
/// Answers never depend on the order of questions, and neither cycles nor depth are errors. A panic
/// in a handler reaches the caller, and leaves the query usable. A query belongs to one thread; make
/// one for each, from the same [`Providers`]. The plan may grow while it is in use.
pub struct Query<'p, H: Host = Plan> {
    plan: &'p H,
    memo: Memo<H>,
    sample_cache: OnceCell<Box<SampleCache>>,
}

impl<'p, H: Host> Query<'p, H> {
    /// A query with an empty memo, on the back end [`Backend::Auto`]. Its cost does not depend on the size of the plan.
    #[inline]
    pub fn new(plan: &'p H, providers: &Providers<H>) -> Self {
        Self::with_backend(plan, providers, Backend::default())
    }

    /// A query with an empty memo, on the given back end.
    #[inline]
    pub fn with_backend(plan: &'p H, providers: &Providers<H>, backend: Backend) -> Self {
        Memo::new(providers, backend, plan.identity()).attach(plan)
    }

    /// The plan that it answers about.
    #[inline]
    pub fn plan(&self) -> &'p H {
        self.plan
    }

    /// The answer for `node`, of a kind without arguments.
    #[inline(always)]
    pub fn get<K: Kind<Args = ()>>(&self, kind: K, node: NodeId) -> Result<K::Value> {
        self.ask(kind, node, ())
    }

    /// The answer for `node` and `args`.
    #[inline(always)]
    pub fn ask<K: Kind>(&self, _kind: K, node: NodeId, args: K::Args) -> Result<K::Value> {
        let table = match fixed_table::<K>() {
            Some(table) => table,
            None => self.table_of(TypeId::of::<K>()).ok_or_else(|| self.no_handler(K::NAME, node.get()))?,
        };
        self.answer::<K>(table, Question { node: node.get(), argument: self.values(table).intern::<K>(args) })
    }

    /// The back end in use, which is the portable one if no code can be generated.
    pub fn backend(&self) -> Backend {
        self.memo.state.backend()
    }

    /// What this query has done so far.
    pub fn counters(&self) -> Counters {
        self.memo.state.counters()
    }

    /// Forgets every answer, but keeps the nodes that were read and the dispatchers.
    #[inline]
    pub fn clear(&mut self) {
        self.memo.state.clear();
        self.sample_cache.take();
    }

    pub(crate) fn sample_cache(&self) -> &SampleCache {
        self.sample_cache.get_or_init(Box::default)
    }

    /// Lets go of the plan, so that a host without interior mutability can change.
    pub fn detach(self) -> Memo<H> {
        self.memo
    }

    /// The chain that it asks.
    pub fn providers(&self) -> Providers<H> {
        Providers(self.memo.chain.clone())
    }

    /// Whether one provider has every handler of the kind, so that none of its answers can be overridden.
    #[inline]
    pub fn has_one_provider<K: Kind>(&self) -> bool {
        let table = fixed_table::<K>().or_else(|| self.table_of(TypeId::of::<K>()));
        table.is_some_and(|table| self.memo.chain.dispatcher(table).has_one_provider)
    }

    /// Whether handlers in Rust, which can tell the arguments of questions apart, come from several providers.
    #[inline]
    pub(crate) fn has_rival_rust_handlers<K: Kind>(&self) -> bool {
        let table = fixed_table::<K>().or_else(|| self.table_of(TypeId::of::<K>()));
        table.is_some_and(|table| !self.memo.chain.dispatcher(table).has_one_rust_provider)
    }

    #[inline(always)]
    fn table_of(&self, kind: TypeId) -> Option<MemoTableId> {
        let likely = self.memo.state.likely_tables[bucket(kind)];
        let is_right = self.memo.state.tables.get(usize::from(likely)).is_some_and(|table| table.type_id == kind);
        if is_right { Some(MemoTableId(likely.into())) } else { self.memo.chain.table(kind) }
    }

    #[inline(always)]
    pub(crate) fn answer<K: Kind>(&self, table: MemoTableId, question: Question) -> Result<K::Value> {
        if is::<K::Args, ()>()
            && let Some(word) = self.machine().probe(table, SlotIndex(question.node))
        {
            return Ok(self.decode::<K>(table, word));
        }
        self.deliver::<K>(table, self.compute(table, question))
    }

    #[inline(always)]
    pub(crate) fn deliver<K: Kind>(&self, table: MemoTableId, word: Word) -> Result<K::Value> {
        if word.is_failed() { Err(self.take_error()) } else { Ok(self.decode::<K>(table, word)) }
    }

    #[inline(always)]
    fn decode<K: Kind>(&self, table: MemoTableId, word: Word) -> K::Value {
        self.values(table).decode::<K>(word)
    }

    /// One copy of the way into a back end, for all callers.
    #[inline(never)]
    fn compute(&self, table: MemoTableId, question: Question) -> Word {
        self.dispatch(table, question)
    }

    #[inline]
    pub(crate) fn machine(&self) -> &Machine<Hosted<H>> {
        &self.memo.state.machine
    }

    #[inline(always)]
    pub(crate) fn values(&self, table: MemoTableId) -> Values<'_> {
        self.memo.state.stores.of(table)
    }

    /// Keeps `error` for the Rust caller that the failure will reach next.
    #[cold]
    pub(crate) fn fail(&self, error: Error) -> Word {
        self.memo.state.error.set(Some(error));
        Word::FAILED
    }

    #[cold]
    pub(crate) fn take_error(&self) -> Error {
        self.memo.state.error.take().expect("a failure is made by `fail`, or by a panic that has been resumed")
    }

    #[cold]
    pub(crate) fn no_handler(&self, kind: &'static str, node: u32) -> Error {
        let node = NodeId::new(node);
        if node.get() == NO_NODE || node.index() >= self.plan.node_count() {
            return ErrorKind::UnknownNode(node).into();
        }
        ErrorKind::NoHandler { kind, class: self.plan.class(node) }.into()
    }
}

impl<H: Host> Memo<H> {
    /// Goes on answering about `plan`, which must be the one that the memo was detached from.
    ///
    /// Call [`Query::invalidate`] for each node that has changed since.
    #[inline]
    pub fn attach(self, plan: &H) -> Query<'_, H> {
        Query { plan, memo: self, sample_cache: OnceCell::new() }
    }
}

impl<H: Host> fmt::Debug for Query<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Query").field(&self.memo).finish()
    }
}
