//! A chain of providers, with a dispatcher for each kind that it knows.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use hashbrown::HashMap;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use vaterite_algebra::Plan;
use vaterite_jit::{MemoTableId, Step};

use crate::dispatcher::{Dispatcher, Link};
use crate::erased::ErasedKind;
use crate::formula::BoundFormula;
use crate::memo_tables::{BUCKETS, bucket, fixed_kinds};
use crate::provider::Action;
use crate::{Host, Kind, MaxRows, MinRows, Provider, Range};

/// An ordered chain of [`Provider`]s, and the machine code that dispatches to their handlers.
///
/// The first provider with a handler for a node's class or an ancestor is asked first, even if a later
/// one has a handler for a nearer class. If it declines, the next is asked.
///
/// A chain never changes, and clones share its code. Make one and use it for every query, on any
/// thread: a new chain compiles its dispatchers again. They are freed with its last clone and query.
pub struct Providers<H: Host = Plan>(pub(crate) Arc<Chain<H>>);

pub(crate) struct Chain<H: Host> {
    providers: Vec<Arc<Provider<H>>>,
    /// Indexed by memo table.
    pub(crate) dispatchers: Vec<Dispatcher<H>>,
    tables: HashMap<TypeId, MemoTableId>,
    /// The memo table that a kind most likely has, by its `bucket`. That saves hashing on each question.
    pub(crate) likely_tables: [u8; BUCKETS],
    /// Why no code can be generated, once that has been found.
    pub(crate) no_code: OnceCell<vaterite_jit::Error>,
    /// Longer chains, by the name of the provider that they add.
    completed: Mutex<HashMap<String, Providers<H>>>,
}

impl<H: Host> Providers<H> {
    /// A chain of `providers`, the first of which is asked first.
    pub fn new(providers: impl IntoIterator<Item = Provider<H>>) -> Self {
        Self::link(providers.into_iter().map(Arc::new).collect())
    }

    /// A new chain, with `provider` ahead of all in this one.
    #[must_use]
    pub fn with_first(&self, provider: Provider<H>) -> Self {
        Self::link(std::iter::once(Arc::new(provider)).chain(self.0.providers.iter().cloned()).collect())
    }

    /// A new chain, with `provider` behind all in this one.
    #[must_use]
    pub fn with_last(&self, provider: Provider<H>) -> Self {
        Self::link(self.0.providers.iter().cloned().chain([Arc::new(provider)]).collect())
    }

    /// This chain if it has a provider called `name`, or else with the one that `make` gives behind all others.
    ///
    /// A library that brings kinds of its own can call this for each query: the longer chain is made once, and kept.
    #[must_use]
    pub fn completed_by(&self, name: &str, make: impl FnOnce() -> Provider<H>) -> Self {
        if self.names().any(|known| known == name) {
            return self.clone();
        }
        self.0.completed.lock().entry_ref(name).or_insert_with(|| self.with_last(make())).clone()
    }

    /// The names of the providers, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.providers.iter().map(|provider| provider.name())
    }

    /// The Cranelift IR of the kind's current dispatcher, or `None` if no query has needed one yet.
    pub fn generated_ir<K: Kind>(&self, _kind: K) -> Option<String> {
        self.0.dispatcher(self.0.table(TypeId::of::<K>())?).published()?.ir().ok()
    }

    /// Why queries use the portable back end though they ask for compiled dispatch, if they do.
    pub fn fallback_reason(&self) -> Option<String> {
        self.0.no_code.get().map(ToString::to_string)
    }

    fn link(providers: Vec<Arc<Provider<H>>>) -> Self {
        let mut kinds = Kinds::default();
        fixed_kinds().into_iter().for_each(|kind| _ = kinds.table(kind));
        let mut links: Vec<Vec<Link<H>>> = kinds.all.iter().map(|_| Vec::new()).collect();
        // The last provider's kinds come first, so that adding a provider ahead moves no memo table.
        for (rank, provider) in providers.iter().enumerate().rev() {
            for entry in &provider.entries {
                let table = kinds.table(entry.kind);
                let step = match &entry.action {
                    Action::Constant(word) => Step::Constant(*word),
                    Action::SameAsInput => Step::SameAsInput,
                    Action::SameAsInputUnless(field) => Step::SameAsInputUnless(*field),
                    Action::Rust(bind) => Step::Call(bind(table)),
                    Action::Formula(bound) => Step::Formula(kinds.link(bound), bound.source as u32),
                    Action::Figure(bound, interpret) => Step::Call(interpret(kinds.link(bound))(table)),
                };
                links.resize_with(kinds.all.len(), Vec::new);
                links[table.0 as usize].push(Link { rank, class: entry.class, step });
            }
        }

        let mut likely_tables = [0; BUCKETS];
        for (table, kind) in (0..=u8::MAX).zip(&kinds.all).collect::<Vec<_>>().into_iter().rev() {
            likely_tables[bucket(kind.type_id)] = table;
        }
        let tables = (0..).map(MemoTableId);
        let dispatchers =
            tables.zip(kinds.all).zip(links).map(|((table, kind), links)| Dispatcher::new(table, kind, links));
        let dispatchers = dispatchers.collect();
        let no_code = OnceCell::new();
        let completed = Mutex::default();
        Self(Arc::new(Chain { providers, dispatchers, tables: kinds.tables, likely_tables, no_code, completed }))
    }
}

impl Providers {
    /// A new chain of the one built-in provider, which has every built-in kind for every class.
    pub fn built_in() -> Self {
        Self::new([Provider::built_in()])
    }
}

impl Default for Providers {
    fn default() -> Self {
        Self::built_in()
    }
}

/// Gives each kind a memo table.
#[derive(Default)]
struct Kinds {
    all: Vec<ErasedKind>,
    tables: HashMap<TypeId, MemoTableId>,
}

impl Kinds {
    fn link(&mut self, bound: &BoundFormula) -> vaterite_jit::Formula {
        bound.formula.map_tables(|local| self.table(bound.kinds[local.0 as usize]))
    }

    fn table(&mut self, kind: ErasedKind) -> MemoTableId {
        *self.tables.entry(kind.type_id).or_insert_with(|| {
            self.all.push(kind);
            MemoTableId(self.all.len() as u32 - 1)
        })
    }
}

impl<H: Host> Chain<H> {
    pub(crate) fn provider_name(&self, rank: usize) -> &str {
        self.providers[rank].name()
    }

    #[inline(never)]
    pub(crate) fn table(&self, kind: TypeId) -> Option<MemoTableId> {
        self.tables.get(&kind).copied()
    }

    #[inline]
    pub(crate) fn dispatcher(&self, table: MemoTableId) -> &Dispatcher<H> {
        &self.dispatchers[table.0 as usize]
    }

    /// The dispatchers of the lower and the upper bound that hold estimates of this range, where the chain has them.
    pub(crate) fn bounds_of(&self, range: Range) -> [Option<&Dispatcher<H>>; 2] {
        let find =
            |kind: TypeId, applies: bool| self.table(kind).filter(|_| applies).map(|table| self.dispatcher(table));
        [
            find(TypeId::of::<MinRows>(), range == Range::Rows),
            find(TypeId::of::<MaxRows>(), matches!(range, Range::Rows | Range::UpToRows)),
        ]
    }
}

impl<H: Host> Clone for Providers<H> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<H: Host> fmt::Debug for Providers<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
