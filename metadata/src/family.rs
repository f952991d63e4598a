//! What the chains have in common that were made from one another: memo tables, and dispatchers with their code.

use std::any::TypeId;
use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use vaterite_jit::MemoTableId;

use crate::dispatcher::Dispatcher;
use crate::erased::ErasedKind;
use crate::formula::BoundFormula;
use crate::memo_tables::fixed_kinds;
use crate::{Host, Kind, MaxRows, MinRows, Provider, Range};

pub(crate) struct Family<H: Host> {
    pub(crate) kinds: Kinds,
    dispatchers: HashMap<Recipe, Weak<Dispatcher<H>>>,
    /// The providers that have [completed](crate::Providers::completed_by) a chain, by their names.
    pub(crate) completions: HashMap<String, Arc<Provider<H>>>,
}

/// All that a dispatcher is made from, as addresses. It keeps those alive, so they are not used again meanwhile.
#[derive(PartialEq, Eq, Hash)]
struct Recipe {
    table: MemoTableId,
    providers: Vec<usize>,
    bounds: [Option<usize>; 2],
}

/// Gives each kind a memo table.
#[derive(Default)]
pub(crate) struct Kinds {
    all: Vec<ErasedKind>,
    pub(crate) tables: HashMap<TypeId, MemoTableId>,
}

impl Kinds {
    pub(crate) fn link(&mut self, bound: &BoundFormula) -> vaterite_jit::Formula {
        bound.formula.map_tables(|local| self.table(bound.kinds[local.0 as usize]))
    }

    fn table(&mut self, kind: ErasedKind) -> MemoTableId {
        *self.tables.entry(kind.type_id).or_insert_with(|| {
            self.all.push(kind);
            MemoTableId(self.all.len() as u32 - 1)
        })
    }
}

impl<H: Host> Family<H> {
    pub(crate) fn new() -> Self {
        let mut kinds = Kinds::default();
        fixed_kinds().into_iter().for_each(|kind| _ = kinds.table(kind));
        Self { kinds, dispatchers: HashMap::new(), completions: HashMap::new() }
    }

    /// For each memo table, the dispatcher of a chain of `providers`.
    pub(crate) fn dispatchers(&mut self, providers: &[Arc<Provider<H>>]) -> Vec<Arc<Dispatcher<H>>> {
        let mut serving: HashMap<MemoTableId, Vec<Arc<Provider<H>>>> = HashMap::new();
        for provider in providers {
            for entry in &provider.entries {
                entry.kinds_read().iter().for_each(|&kind| _ = self.kinds.table(kind));
                let own = serving.entry(self.kinds.table(entry.kind)).or_default();
                if !own.last().is_some_and(|last| Arc::ptr_eq(last, provider)) {
                    own.push(provider.clone());
                }
            }
        }
        self.dispatchers.retain(|_, dispatcher| dispatcher.strong_count() > 0);

        let providers_of = |table| serving.get(&table).map_or(&[][..], Vec::as_slice);
        let [lower, upper] = [self.table_of::<MinRows>(), self.table_of::<MaxRows>()]
            .map(|table| self.dispatcher(table, providers_of(table), [None, None]));
        let dispatcher = |table: MemoTableId| {
            let bounds = match self.kinds.all[table.0 as usize].range {
                Range::Rows => [Some(lower.clone()), Some(upper.clone())],
                Range::UpToRows => [None, Some(upper.clone())],
                _ => [None, None],
            };
            (table, bounds)
        };
        let tables: Vec<_> = (0..self.kinds.all.len() as u32).map(MemoTableId).map(dispatcher).collect();
        tables.into_iter().map(|(table, bounds)| self.dispatcher(table, providers_of(table), bounds)).collect()
    }

    fn table_of<K: Kind>(&mut self) -> MemoTableId {
        self.kinds.table(ErasedKind::of::<K>())
    }

    fn dispatcher(
        &mut self,
        table: MemoTableId,
        providers: &[Arc<Provider<H>>],
        bounds: [Option<Arc<Dispatcher<H>>>; 2],
    ) -> Arc<Dispatcher<H>> {
        let recipe = Recipe {
            table,
            providers: providers.iter().map(|provider| Arc::as_ptr(provider).addr()).collect(),
            bounds: bounds.each_ref().map(|bound| bound.as_ref().map(|bound| Arc::as_ptr(bound).addr())),
        };
        self.dispatchers.get(&recipe).and_then(Weak::upgrade).unwrap_or_else(|| {
            let kind = self.kinds.all[table.0 as usize];
            let made = Arc::new(Dispatcher::new(table, kind, providers.to_vec(), bounds, &mut self.kinds));
            self.dispatchers.insert(recipe, Arc::downgrade(&made));
            made
        })
    }
}
