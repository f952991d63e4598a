//! Plans many different queries on eight threads through one shared chain, while classes and providers are added.

mod classes;
mod usage;

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock};
use std::thread;

use fastrand::Rng;
use vaterite_algebra::{ClassId, Comparison, Filter, Plan};
use vaterite_metadata::{Backend, Estimate, Provider, Providers, Query, RowCount, Source};
use vaterite_planner::Planner;
use vaterite_planner::cost::with_costs;

pub use self::usage::{Usage, check_level};
use crate::peer_plans::compare;
use crate::random_plans::tree;

const THREADS: usize = 8;
const MOST_NODES: usize = 5;

/// Why a soak stopped.
pub type Failure = Box<dyn Error + Send + Sync>;

/// How long a soak is.
#[derive(Clone, Copy, Debug)]
pub struct Soak {
    /// Each round adds a provider and two classes, and ends in a measurement. There can be 64.
    pub rounds: usize,
    /// The queries of each round.
    pub queries_per_round: u64,
}

impl Soak {
    /// What the process uses after each round, which `report` hears at once.
    pub fn run(self, mut report: impl FnMut(usize, Usage)) -> Result<Vec<Usage>, Failure> {
        let (planner, shared) = (Planner::new(), RwLock::new(with_costs(&Providers::built_in())));
        let mut usages = Vec::new();
        for round in 0..self.rounds {
            let first = round as u64 * self.queries_per_round;
            let (next, end) = (AtomicU64::new(first), first + self.queries_per_round);
            let work = || loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                if number >= end {
                    return Ok(());
                }
                // Both happen while other threads are in the code that they replace.
                if number == first + self.queries_per_round / 4 {
                    let mut chain = shared.write().unwrap_or_else(PoisonError::into_inner);
                    *chain = chain.with_first(provider(round));
                }
                let has_new_class = number >= first + self.queries_per_round * 3 / 4;
                let chain = shared.read().unwrap_or_else(PoisonError::into_inner).clone();
                plan_query(&planner, &chain, number, if has_new_class { round } else { round / 2 })?;
            };
            thread::scope(|scope| {
                let workers: Vec<_> = (0..THREADS).map(|_| scope.spawn(work)).collect();
                workers.into_iter().try_for_each(|it| it.join().unwrap_or_else(|_| Err(Failure::from("a panic"))))
            })?;
            let usage = Usage::now()?;
            report(round, usage);
            usages.push(usage);
        }
        Ok(usages)
    }
}

/// It brings a class of its own, as a plug-in would.
fn provider(round: usize) -> Provider {
    let name = format!("round {round}");
    let class = ClassId::register(&name, ClassId::of::<Filter>(), &[]);
    Provider::new(&name).class_constant::<RowCount>(class, Estimate::new(round as f64, Source::Hint))
}

/// The query's number is one of its literals, so no two are alike.
fn plan_query(planner: &Planner, chain: &Providers, number: u64, class: usize) -> Result<(), Failure> {
    let (plan, mut rng) = (Plan::new(), Rng::with_seed(number));
    let nodes = rng.usize(1..=MOST_NODES);
    let input = tree(&plan, &mut rng, nodes)?;
    let predicate = compare(&plan, input, 0, Comparison::Lt, i64::try_from(number)?);
    let (plain, own) = (input.filter(predicate)?, classes::filter(class, input, Filter::new(predicate))?);

    let query = Query::with_backend(&plan, chain, Backend::Jit);
    if query.get(RowCount, own.node())? != query.get(RowCount, plain.node())? {
        return Err(format!("query {number}: a sub-class of Filter has other rows than Filter").into());
    }
    let optimized = planner.optimize(&query, plain.node())?;
    if plan.node(optimized.root).columns() != plain.columns() {
        return Err(format!("query {number}: the plan has other columns than the query").into());
    }
    chain.fallback_reason().map_or(Ok(()), |reason| Err(reason.into()))
}
