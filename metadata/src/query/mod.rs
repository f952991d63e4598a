//! The memoizing query.
//!
//! | File | Job |
//! |---|---|
//! | `memo.rs` | What a query remembers, apart from its host |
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
mod portable;
mod provenance;

use std::any::TypeId;
use std::fmt;

use vaterite_algebra::{NodeId, Plan};
use vaterite_jit::{LaneId, Machine, NO_NODE, Question, SlotIndex, Word};

pub(crate) use self::dispatch::Hosted;
pub use self::memo::{Backend, Counters, Memo};
use crate::chain::bucket;
use crate::erased::{Store, from_number, is};
use crate::{Error, ErrorKind, Host, Kind, Providers, Result};

/// Answers questions about the nodes of one plan, and remembers the answers.
///
/// Answers never depend on the order of questions, and neither cycles nor depth are errors. A panic
/// in a handler reaches the caller, and leaves the query usable. A query belongs to one thread; make
/// one for each, from the same [`Providers`]. The plan may grow while it is in use.
pub struct Query<'p, H: Host = Plan> {
    plan: &'p H,
    memo: Memo<H>,
}

impl<'p, H: Host> Query<'p, H> {
    /// A query with an empty memo, on compiled dispatch where that can be had.
    pub fn new(plan: &'p H, providers: &Providers<H>) -> Self {
        Self::with_backend(plan, providers, Backend::default())
    }

    /// A query with an empty memo, on the given back end.
    pub fn with_backend(plan: &'p H, providers: &Providers<H>, backend: Backend) -> Self {
        Memo::new(providers, backend).attach(plan)
    }

    /// The plan that it answers about.
    #[inline]
    pub fn plan(&self) -> &'p H {
        self.plan
    }

    /// The answer for `node`, of a kind without arguments.
    #[inline]
    pub fn get<K: Kind<Args = ()>>(&self, kind: K, node: NodeId) -> Result<K::Value> {
        self.ask(kind, node, ())
    }

    /// The answer for `node` and `args`.
    #[inline]
    pub fn ask<K: Kind>(&self, _kind: K, node: NodeId, args: K::Args) -> Result<K::Value> {
        let type_id = TypeId::of::<K>();
        let mut lane = LaneId(self.memo.likely_lanes[bucket(type_id)].into());
        if self.memo.lanes.get(lane.0 as usize).is_none_or(|lane| lane.type_id != type_id) {
            lane = self.find_lane(type_id, K::NAME, node)?;
        }
        self.answer::<K>(lane, Question { node: node.get(), argument: self.store(lane).intern::<K>(args) })
    }

    /// The back end in use, which is the portable one if no code can be generated.
    pub fn backend(&self) -> Backend {
        self.memo.backend()
    }

    /// What this query has done so far.
    pub fn counters(&self) -> Counters {
        self.memo.counters()
    }

    /// Forgets every answer, but keeps the nodes that were read and the dispatchers.
    #[inline]
    pub fn clear(&mut self) {
        self.memo.clear();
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
        let (type_id, chain) = (TypeId::of::<K>(), &self.memo.chain);
        let likely = chain
            .dispatchers
            .get(usize::from(self.memo.likely_lanes[bucket(type_id)]))
            .filter(|it| it.kind.type_id == type_id);
        likely
            .or_else(|| Some(chain.dispatcher(chain.lane(type_id)?)))
            .is_some_and(|dispatcher| dispatcher.has_one_provider)
    }

    #[inline(never)]
    fn find_lane(&self, kind: TypeId, name: &'static str, node: NodeId) -> Result<LaneId> {
        self.memo.chain.lane(kind).ok_or_else(|| self.no_handler(name, node.get()))
    }

    #[inline(always)]
    pub(crate) fn answer<K: Kind>(&self, lane: LaneId, question: Question) -> Result<K::Value> {
        if is::<K::Args, ()>()
            && let Some(word) = self.machine().probe(lane, SlotIndex(question.node))
        {
            return Ok(self.decode::<K>(lane, word));
        }
        self.deliver::<K>(lane, self.compute(lane, question))
    }

    #[inline(always)]
    pub(crate) fn deliver<K: Kind>(&self, lane: LaneId, word: Word) -> Result<K::Value> {
        if word.is_failed() { Err(self.take_error()) } else { Ok(self.decode::<K>(lane, word)) }
    }

    #[inline(always)]
    fn decode<K: Kind>(&self, lane: LaneId, word: Word) -> K::Value {
        from_number(word).unwrap_or_else(|| self.store(lane).decode::<K>(word))
    }

    /// One copy of the way into a back end, for all callers.
    #[inline(never)]
    fn compute(&self, lane: LaneId, question: Question) -> Word {
        self.dispatch(lane, question)
    }

    #[inline]
    pub(crate) fn machine(&self) -> &Machine<Hosted<H>> {
        &self.memo.machine
    }

    #[inline]
    pub(crate) fn store(&self, lane: LaneId) -> &Store {
        &self.memo.lanes[lane.0 as usize].store
    }

    /// Keeps `error` for the Rust caller that the failure will reach next.
    #[cold]
    pub(crate) fn fail(&self, error: Error) -> Word {
        self.memo.error.set(Some(error));
        Word::FAILED
    }

    #[cold]
    pub(crate) fn take_error(&self) -> Error {
        self.memo.error.take().expect("a failure is made by `fail`, or by a panic that has been resumed")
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
    pub fn attach(self, plan: &H) -> Query<'_, H> {
        Query { plan, memo: self }
    }
}

impl<H: Host> fmt::Debug for Query<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Query").field(&self.memo).finish()
    }
}
