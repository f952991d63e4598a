//! A chain of providers, with a dispatcher for each kind that it knows.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use hashbrown::HashMap;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use vaterite_algebra::Plan;
use vaterite_jit::MemoTableId;

use crate::dispatcher::Dispatcher;
use crate::family::Family;
use crate::memo_tables::{BUCKETS, bucket};
use crate::query::Pool;
use crate::{Host, IdleHandler, Kind, Provider};

/// An ordered chain of [`Provider`]s, and the machine code that dispatches to their handlers.
///
/// The first provider with a handler for a node's class or an ancestor is asked first, even if a later
/// one has a handler for a nearer class. If it declines, the next is asked.
///
/// A chain never changes, and clones share its code. Make one and use it for every query, on any
/// thread. A chain that is made from another shares the code of each kind for which it has the same handlers. Code is
/// freed with the last chain and query that use it.
pub struct Providers<H: Host = Plan>(pub(crate) Arc<Chain<H>>);

pub(crate) struct Chain<H: Host> {
    providers: Vec<Arc<Provider<H>>>,
    /// Indexed by memo table.
    pub(crate) dispatchers: Vec<Arc<Dispatcher<H>>>,
    family: Arc<Mutex<Family<H>>>,
    pub(crate) pool: Pool<H>,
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
        Self::link(Arc::new(Mutex::new(Family::new())), providers.into_iter().map(Arc::new).collect())
    }

    /// A new chain, with `provider` ahead of all in this one.
    #[must_use]
    pub fn with_first(&self, provider: Provider<H>) -> Self {
        Self::link(self.0.family.clone(), [&[Arc::new(provider)], &self.0.providers[..]].concat())
    }

    /// A new chain, with `provider` behind all in this one.
    #[must_use]
    pub fn with_last(&self, provider: Provider<H>) -> Self {
        self.followed_by(Arc::new(provider))
    }

    fn followed_by(&self, provider: Arc<Provider<H>>) -> Self {
        Self::link(self.0.family.clone(), [&self.0.providers[..], &[provider]].concat())
    }

    /// This chain if it has a provider called `name`, or else with the one that `make` gives behind all others.
    ///
    /// A library that brings kinds of its own can call this for each query: the longer chain is made once, and kept.
    #[must_use]
    pub fn completed_by(&self, name: &str, make: impl FnOnce() -> Provider<H>) -> Self {
        if self.names().any(|known| known == name) {
            return self.clone();
        }
        let complete = || {
            let provider = self.0.family.lock().completions.entry_ref(name).or_insert_with(|| make().into()).clone();
            self.followed_by(provider)
        };
        self.0.completed.lock().entry_ref(name).or_insert_with(complete).clone()
    }

    /// The names of the providers, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.providers.iter().map(|provider| provider.name())
    }

    /// The formulas and Rust handlers that have not answered any question yet, as one for a misspelt table never does.
    ///
    /// Those of the built-in provider, and of others that are [`unwatched`](Provider::unwatched), are left out.
    pub fn idle_handlers(&self) -> Vec<IdleHandler> {
        self.0.providers.iter().flat_map(|provider| provider.idle_handlers()).collect()
    }

    /// The Cranelift IR of the kind's current dispatcher, or `None` if the kind has not been compiled yet.
    pub fn generated_ir<K: Kind>(&self, _kind: K) -> Option<String> {
        self.0.dispatcher(self.0.table(TypeId::of::<K>())?).published()?.ir().ok()
    }

    /// Why queries use the portable back end though they ask for compiled dispatch, if they do.
    pub fn fallback_reason(&self) -> Option<String> {
        self.0.no_code.get().map(ToString::to_string)
    }

    fn link(family: Arc<Mutex<Family<H>>>, providers: Vec<Arc<Provider<H>>>) -> Self {
        let (dispatchers, tables) = {
            let mut family = family.lock();
            (family.dispatchers(&providers), family.kinds.tables.clone())
        };
        let mut likely_tables = [0; BUCKETS];
        for (table, dispatcher) in dispatchers.iter().enumerate().take(BUCKETS).rev() {
            likely_tables[bucket(dispatcher.kind.type_id)] = table as u8;
        }
        let (pool, no_code, completed) = (Pool::new(), OnceCell::new(), Mutex::default());
        Self(Arc::new(Chain { providers, dispatchers, family, pool, tables, likely_tables, no_code, completed }))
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

impl<H: Host> Chain<H> {
    #[inline(never)]
    pub(crate) fn table(&self, kind: TypeId) -> Option<MemoTableId> {
        self.tables.get(&kind).copied()
    }

    #[inline]
    pub(crate) fn dispatcher(&self, table: MemoTableId) -> &Dispatcher<H> {
        &self.dispatchers[table.0 as usize]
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
