//! A query's memo, which can outlive the borrow of its host.

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use vaterite_algebra::{Plan, PlanId};
use vaterite_jit::{Machine, MemoTableId, Question, SlotIndex};

use super::Hosted;
use super::cycles::Cycles;
use super::graph::Graph;
use crate::chain::Chain;
use crate::dispatcher::Dispatcher;
use crate::erased::Stores;
use crate::memo_tables::BUCKETS;
use crate::{Error, Host, Providers};

/// How a question finds its handlers. All give the same answers, to the bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Each kind is interpreted until its chain has been asked about it so often that compiling pays.
    #[default]
    Auto,
    /// Machine code, which Cranelift generates at a kind's first question.
    Jit,
    /// An interpreter, for machines where code cannot be generated, and as an oracle in tests.
    Portable,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Jit => "jit",
            Self::Portable => "portable",
        })
    }
}

/// Counts of a query's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Questions, from the user and from handlers: `hits` plus `computations`.
    pub calls: u64,
    /// Questions that the memo answered, or that closed a cycle.
    pub hits: u64,
    /// Questions that the memo lacked, so that handlers ran.
    pub computations: u64,
    /// Times that the chain's dispatcher lacked a node's class.
    pub misses: u64,
    /// Dispatchers that this query compiled. Another thread may have handled a miss first.
    pub regenerations: u64,
    /// The time that those took.
    pub compile_time: Duration,
}

/// A query's answers, detached from its plan. See [`Query::detach`](crate::Query::detach).
pub struct Memo<H: Host = Plan> {
    pub(super) state: State<H>,
    pub(super) chain: Arc<Chain<H>>,
}

/// All of a memo but its chain, which takes this back for a later query.
pub(super) struct State<H: Host> {
    pub(super) machine: Machine<Hosted<H>>,
    pub(super) tables: Box<[TableState]>,
    pub(super) stores: Stores,
    pub(super) likely_tables: [u8; BUCKETS],
    pub(super) engine: Cell<Engine>,
    /// The addresses, as a start and a length, at which the running call has stack to spare. Empty between calls.
    pub(super) checked_stack: Cell<(usize, usize)>,
    pub(super) cycles: RefCell<Cycles>,
    pub(super) graph: RefCell<Graph>,
    /// The extra slots made since the last invalidation, each with its node.
    pub(super) new_slots: RefCell<Vec<(u32, MemoTableId, SlotIndex)>>,
    /// The cause of the failure that is on its way up.
    pub(super) error: Cell<Option<Error>>,
    /// Only misses, regenerations and compile time: the machine counts the rest.
    pub(super) counters: Cell<Counters>,
    #[cfg(feature = "baseline")]
    pub(super) function_tables: Vec<super::baseline::FunctionTable<H>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Engine {
    /// Compiled where the machine has code.
    Tiered,
    Compiled,
    Interpreted,
    #[cfg(feature = "baseline")]
    Table,
}

/// One kind's share of the memo, beyond its slots in the machine.
pub(super) struct TableState {
    pub(super) type_id: TypeId,
    /// The questions that were interpreted while waiting for code.
    pub(super) interpreted: Cell<u32>,
    /// For a kind with arguments, the slot of each question that does not have its node's own.
    pub(super) slots: RefCell<HashMap<u64, SlotIndex>>,
}

impl<H: Host> Memo<H> {
    /// An empty memo for the graph that has this `identity`.
    #[inline]
    pub(super) fn new(providers: &Providers<H>, backend: Backend, identity: Option<PlanId>) -> Self {
        let chain = providers.0.clone();
        let mut state =
            chain.pool.take(identity).unwrap_or_else(|| State::new(&chain.dispatchers, chain.likely_tables));
        state.graph.get_mut().switch_to(identity, &mut state.machine);
        state.engine.set(match backend {
            _ if chain.no_code.get().is_some() => Engine::Interpreted,
            Backend::Auto => Engine::Tiered,
            Backend::Jit => Engine::Compiled,
            Backend::Portable => Engine::Interpreted,
        });
        Self { state, chain }
    }
}

impl<H: Host> Drop for Memo<H> {
    fn drop(&mut self) {
        /// Emptying the hash tables of a larger memo would slow down each small query after it.
        const MOST_COMPUTATIONS: u64 = 1 << 18;
        let state = &mut self.state;
        if state.machine.next_dfs_index() <= MOST_COMPUTATIONS {
            state.clear();
            state.machine.reset_counts();
            state.counters.take();
            self.chain.pool.put(std::mem::replace(state, State::new(&[], [0; BUCKETS])));
        }
    }
}

impl<H: Host> State<H> {
    #[inline]
    fn new(dispatchers: &[Arc<Dispatcher<H>>], likely_tables: [u8; BUCKETS]) -> Self {
        let table = |type_id| TableState { type_id, interpreted: Cell::new(0), slots: RefCell::default() };
        Self {
            machine: Machine::new(dispatchers.len()),
            tables: dispatchers.iter().map(|dispatcher| table(dispatcher.kind.type_id)).collect(),
            stores: Stores::new(dispatchers.len()),
            likely_tables,
            engine: Cell::new(Engine::Interpreted),
            checked_stack: Cell::new((0, 0)),
            cycles: RefCell::default(),
            graph: RefCell::default(),
            new_slots: RefCell::default(),
            error: Cell::new(None),
            counters: Cell::default(),
            #[cfg(feature = "baseline")]
            function_tables: Vec::new(),
        }
    }

    pub(super) fn backend(&self) -> Backend {
        match self.engine.get() {
            Engine::Tiered => Backend::Auto,
            Engine::Compiled => Backend::Jit,
            _ => Backend::Portable,
        }
    }

    pub(super) fn counters(&self) -> Counters {
        let hits = self.machine.hits();
        let computations = self.machine.next_dfs_index();
        Counters { calls: hits + computations, hits, computations, ..self.counters.get() }
    }

    pub(super) fn count(&self, change: impl FnOnce(&mut Counters)) {
        let mut counters = self.counters.get();
        change(&mut counters);
        self.counters.set(counters);
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.machine.forget_all();
        self.stores.clear();
        let older = &mut self.graph.get_mut().extra_slots;
        if !older.is_empty() {
            older.clear();
            self.tables.iter_mut().for_each(|table| table.slots.get_mut().clear());
        }
        for (_, table, _) in self.new_slots.get_mut().drain(..) {
            self.tables[table.0 as usize].slots.get_mut().clear();
        }
    }

    /// The slot of a question that does not have its node's own, made on first use.
    #[inline]
    pub(super) fn extra_slot(&self, table: MemoTableId, question: Question) -> SlotIndex {
        let mut slots = self.tables[table.0 as usize].slots.borrow_mut();
        let next = SlotIndex(2 * slots.len() as u32 + 1);
        *slots.entry(u64::from(question.argument) << 32 | u64::from(question.node)).or_insert_with(|| {
            self.machine.reserve_slot(table, next);
            self.new_slots.borrow_mut().push((question.node, table, next));
            next
        })
    }
}

impl<H: Host> fmt::Debug for Memo<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo")
            .field("backend", &self.state.backend())
            .field("counters", &self.state.counters())
            .finish()
    }
}
