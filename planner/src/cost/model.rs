//! An estimator with its settings, and one run's use of it.

use std::hash::{Hash, Hasher};
use std::num::NonZeroU32;
use std::sync::Arc;

use hashbrown::HashMap;
use vaterite_algebra::{NodeId, Plan, Ref};
use vaterite_metadata::Query;

use super::{
    Basis, CostEstimator, Costs, CumulativeCost, Distributed, Driver, Local, Rank, Ranking, Setting, ShipStrategy,
    Topology,
};
use crate::Result;

/// A [`CostEstimator`], and what the plans that it prices will run with.
#[derive(Clone, Debug)]
#[must_use]
pub struct CostModel {
    estimator: Arc<dyn CostEstimator>,
    setting: Setting,
    rounds: NonZeroU32,
}

/// What Flink assumes of a loop without a maximum, and the most that it lets one weigh.
const DEFAULT_ROUNDS: NonZeroU32 = NonZeroU32::new(20).unwrap();
const HEAVIEST_LOOP: u32 = 100;

impl Default for CostModel {
    fn default() -> Self {
        Self::local()
    }
}

impl CostModel {
    /// Prices plans for one partition with `estimator`.
    pub fn new(estimator: impl CostEstimator + 'static) -> Self {
        Self { estimator: Arc::new(estimator), setting: Setting::default(), rounds: DEFAULT_ROUNDS }
    }

    /// The [`Local`] model, which is the default.
    pub fn local() -> Self {
        Self::new(Local::default())
    }

    /// The [`Distributed`] model.
    pub fn distributed() -> Self {
        Self::new(Distributed::default())
    }

    /// Plans for so many partitions. With one, plans have no exchanges.
    pub fn with_parallelism(mut self, parallelism: NonZeroU32) -> Self {
        self.setting.parallelism = parallelism;
        self
    }

    /// Gives each operator so many bytes of memory, instead of 128 MiB.
    pub fn with_memory(mut self, bytes: u64) -> Self {
        self.setting.memory = bytes.max(1) as f64;
        self
    }

    /// Takes a recursive query to run so many rounds, instead of 20. No more than 100 count.
    pub fn with_rounds(self, rounds: NonZeroU32) -> Self {
        Self { rounds, ..self }
    }

    /// The number of partitions.
    pub fn parallelism(&self) -> NonZeroU32 {
        self.setting.parallelism
    }

    /// The argument for asking what the nodes below `root` cost. The query needs [`with_costs`](super::with_costs).
    pub fn pricing(&self, query: &Query<'_>, root: NodeId) -> Result<Pricing> {
        query.plan().try_node(root)?;
        Ok(self.for_search(query, root)?.for_plan(query.plan(), root))
    }

    /// Prices for any plan that computes `root`. A search counts an input once for each reader.
    pub(crate) fn for_search(&self, query: &Query<'_>, root: NodeId) -> Result<Pricing> {
        let estimator = self.estimator.on_backend(query.backend()).unwrap_or_else(|| self.estimator.clone());
        let model = Self { estimator, ..*self };
        let ranking = match model.estimator.weights() {
            Some(weights) => Ranking::Weighted(weights),
            None => {
                let trial = Pricing::new(model.clone(), Ranking::InOrder([Basis::Heuristic; 3]), HashMap::new());
                // A physical plan also has the exchanges that sorts and limits need.
                let gathering = model.estimator.ship(ShipStrategy::Gather, trial.size(query, root)?);
                Ranking::in_order_for([query.ask(CumulativeCost, root, trial)?, gathering])
            }
        };
        Ok(Pricing::new(model, ranking, HashMap::new()))
    }
}

/// The argument of the cost kinds: a [`CostModel`], and the [`Ranking`] of one planning run.
#[derive(Clone, Debug)]
pub struct Pricing {
    run: Arc<Run>,
    result: Option<NodeId>,
}

#[derive(Debug)]
struct Run {
    model: CostModel,
    ranking: Ranking,
    topology: Topology,
    /// For each result that is computed once for several readers, their number.
    readers: HashMap<NodeId, u32>,
}

impl Pricing {
    fn new(model: CostModel, ranking: Ranking, readers: HashMap<NodeId, u32>) -> Self {
        Self { run: Arc::new(Run { topology: model.estimator.topology(), model, ranking, readers }), result: None }
    }

    /// The estimator.
    pub fn estimator(&self) -> &dyn CostEstimator {
        &*self.run.model.estimator
    }

    /// How costs compare.
    pub fn ranking(&self) -> Ranking {
        self.run.ranking
    }

    /// What an operator outside any loop runs with.
    pub fn setting(&self) -> Setting {
        self.run.model.setting
    }

    /// The node to ask about the result of `node`: in a search its group, so that all alternatives have one size.
    pub fn result_of(&self, node: NodeId) -> NodeId {
        self.result.unwrap_or(node)
    }

    /// The same prices, for a member of `group`, or for a node that stands for itself.
    pub(crate) fn within(&self, group: Option<NodeId>) -> Self {
        Self { run: self.run.clone(), result: group }
    }

    /// The same prices, with the cost of each shared result below `root` divided among its readers.
    pub(crate) fn for_plan(&self, plan: &Plan, root: NodeId) -> Self {
        let is_shared = |reader| self.is_cluster() || plan.node(reader).operator::<Ref>().is_some();
        let readers = crate::sharing::count_readers(plan, root, is_shared);
        Self::new(self.run.model.clone(), self.run.ranking, readers)
    }

    pub(super) fn readers_of(&self, node: NodeId) -> u32 {
        self.run.readers.get(&node).copied().unwrap_or(1)
    }

    pub(crate) fn rank(&self, costs: &Costs) -> Rank {
        self.run.ranking.rank(costs)
    }

    pub(crate) fn is_cluster(&self) -> bool {
        self.run.topology == Topology::Cluster
    }

    pub(crate) fn is_parallel(&self) -> bool {
        self.setting().parallelism.get() > 1
    }

    pub(super) fn loop_weight(&self) -> f64 {
        f64::from(self.run.model.rounds.get().min(HEAVIEST_LOOP))
    }

    pub(crate) fn driver(&self, driver: Driver) -> Costs {
        self.estimator().driver(driver, self.setting())
    }

    /// The first of the cheapest.
    pub(super) fn cheapest(&self, choices: impl IntoIterator<Item = Costs>) -> Costs {
        let ranked = choices.into_iter().map(|costs| (self.rank(&costs), costs));
        let best = ranked.reduce(|best, next| if next.0.beats(best.0) { next } else { best });
        best.map_or(Costs::PROHIBITIVE, |(_, costs)| costs)
    }
}

impl PartialEq for Pricing {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.run, &other.run) && self.result == other.result
    }
}

impl Eq for Pricing {}

impl Hash for Pricing {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.run), self.result).hash(state);
    }
}
