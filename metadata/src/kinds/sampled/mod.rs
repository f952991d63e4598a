//! Estimates from row samples and join synopses.
//!
//! A join along a foreign key has at most one row for each row of the child. So a tree of such joins,
//! with its filters, is a subset of the rows of one *root* table, and that table's sample is a sample of it.
//! A [`View`] is that subset. The kinds here are private: the public ones use them where a view exists.
//!
//! What a sample yields is always a share of what the inputs' row counts say, so providers are not bypassed.

mod cache;
mod distinct;
mod join;
mod pairs;
mod share;
mod view;

use std::sync::Arc;

use vaterite_algebra::{AnyNode, Exchange, Filter, Hint, Join, NodeId, Project, RowSet, Scan, Sort, Window};

pub(crate) use self::cache::{Cache, SampleCache};
pub(crate) use self::distinct::{refine_distinct, sampled_groups};
use self::join::SampledJoin;
pub(crate) use self::join::sampled_join;
pub(crate) use self::pairs::{Inequality, sampled_numbers, sampled_pairs};
use self::share::Matching;
pub(crate) use self::share::SampledShare;
use self::view::View;
use crate::{Answer, Call, Kind, Nature, Provider, Result};

/// The node's rows as a subset of a table's sample, if they are one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sampled;

impl Kind for Sampled {
    const NAME: &'static str = "sampled";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Option<Arc<View>>;

    fn unknown() -> Self::Value {
        None
    }
}

/// Whether the node of `call` has a view.
#[inline]
pub(crate) fn has_view<K: Kind>(call: &Call<'_, K>) -> Result<bool> {
    Ok(call.plan().has_samples() && call.get(Sampled, call.node())?.is_some())
}

/// The stored rows of its one table that are in `node`, if a sample has told of some.
pub(crate) fn passing_rows<K: Kind>(call: &Call<'_, K>, node: NodeId) -> Result<Option<Arc<RowSet>>> {
    let view = call.get(Sampled, node)?.filter(|view| view.members().len() == 1 && view.count(view.passing()) > 0);
    Ok(view.map(|view| view.passing().clone()))
}

pub(super) fn register(provider: Provider) -> Provider {
    let provider = provider
        .unknown::<Sampled, AnyNode>()
        .same_as_input::<Sampled, Sort>()
        .same_as_input::<Sampled, Exchange>()
        .same_as_input::<Sampled, Window>()
        .same_as_input::<Sampled, Hint>()
        .on::<Sampled, Scan>(|scan, _| Ok(View::of_scan(scan).map(|view| Some(Arc::new(view)))))
        .on::<Sampled, Filter>(filter)
        .on::<Sampled, Project>(project)
        .on::<Sampled, Join>(|join, call| Ok(call.get(SampledJoin, call.node())?.map(|joined| joined.view(join.kind))));
    join::register(share::register(provider))
}

fn filter(filter: &Filter, call: &Call<'_, Sampled>) -> Answer<Sampled> {
    let input = call.input(0);
    let Some(view) = call.forward(input)? else { return Ok(None) };
    let share = call.ask(SampledShare, input, filter.predicate)?.value();
    // A predicate that cannot be evaluated is assumed to drop rows at random, so the sample stays uniform.
    let passing =
        call.ask(Matching, input, filter.predicate)?.map_or_else(|| view.passing().clone(), |found| found.rows);
    Ok(share.map(|share| Some(Arc::new(view.narrowed(passing, share)))))
}

fn project(project: &Project, call: &Call<'_, Sampled>) -> Answer<Sampled> {
    let view = call.forward(call.input(0))?;
    Ok(view.map(|view| {
        Some(if project.computed().is_empty() {
            view
        } else {
            Arc::new(view.with_computed(call.plan(), project.computed()))
        })
    }))
}
