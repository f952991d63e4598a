//! Planners that must all give the same answers.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use fastrand::Rng;
use vaterite_planner::cost::{
    CostEstimator, CostModel, Costs, Driver, LocalStrategy, Setting, ShipStrategy, Size, Topology,
};
use vaterite_planner::{Budget, Planner, Share};

/// Without this pass, a correlated subquery cannot run at all.
const REQUIRED_PASS: &str = "Decorrelate";

static STANDARD: LazyLock<Planner> = LazyLock::new(Planner::new);

/// How a planner differs from the standard one.
#[derive(Debug, Default)]
pub(super) struct Setup {
    pub(super) rules_off: Vec<String>,
    prices: Prices,
    budget: Budget,
    share: Share,
}

#[derive(Debug, Default)]
enum Prices {
    #[default]
    Local,
    Distributed,
    Random(RandomCosts),
}

impl Setup {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let percent = [0, 10, 10, 30, 60, 100][rng.usize(..6)];
        let optional = STANDARD.rule_names().into_iter().filter(|&name| name != REQUIRED_PASS);
        let rules_off = optional.filter(|_| rng.u32(..100) < percent).map(str::to_owned).collect();
        let prices = match rng.u8(..6) {
            0 => Prices::Local,
            1 => Prices::Distributed,
            2 => Prices::Random(RandomCosts { seed: rng.u64(..), topology: Topology::Cluster }),
            _ => Prices::Random(RandomCosts { seed: rng.u64(..), topology: Topology::OneProcess }),
        };
        let budget = match rng.u8(..6) {
            0 => Budget::default().with_connected_sets(0),
            1 => Budget::default().with_connected_sets(0).with_linearized_relations(0),
            2 => Budget::default().with_search_steps(rng.usize(..40)),
            _ => Budget::default(),
        };
        Self { rules_off, prices, budget, share: if rng.bool() { Share::Always } else { Share::Cost } }
    }

    pub(super) fn planner(&self) -> Planner {
        let model = match self.prices {
            Prices::Local => CostModel::local(),
            Prices::Distributed => CostModel::distributed(),
            Prices::Random(estimator) => CostModel::new(estimator),
        };
        let planner = STANDARD.clone().with_cost_model(model).with_budget(self.budget).with_share(self.share);
        let planner = self.rules_off.iter().try_fold(planner, |planner, rule| planner.without_rule(rule));
        planner.expect("the planner named these rules")
    }
}

/// Gives each step a price that has nothing to do with it, so that any valid plan may be chosen.
#[derive(Clone, Copy, Debug)]
struct RandomCosts {
    seed: u64,
    topology: Topology,
}

impl RandomCosts {
    fn price(&self, step: impl std::fmt::Debug) -> Costs {
        let mut hasher = DefaultHasher::new();
        (self.seed, format!("{step:?}")).hash(&mut hasher);
        // Prices span many powers of ten, or a plan with more steps would seldom win.
        Costs::new([Some(0.0), Some(0.0), Some(f64::from(1 << (hasher.finish() % 30)))], [0.0; 3])
    }
}

impl CostEstimator for RandomCosts {
    fn ship(&self, strategy: ShipStrategy, input: Size) -> Costs {
        self.price((strategy, input))
    }

    fn local(&self, strategy: LocalStrategy, input: Size) -> Costs {
        self.price((strategy, input))
    }

    fn driver(&self, driver: Driver, _: Setting) -> Costs {
        self.price(driver)
    }

    fn weights(&self) -> Option<[f64; 3]> {
        Some([1.0; 3])
    }

    fn topology(&self) -> Topology {
        self.topology
    }
}
