//! What each way to run a join costs. Join ordering prices pairs with this, before they are nodes.

use vaterite_algebra::{ColumnId, ColumnSet, EquiKey, ExprId, Join, JoinKind, NodeId, OnFailure, Plan, Shipping, Side};
use vaterite_metadata::{Query, Result};

use super::{Costs, Driver, HashTable, LocalStrategy, Pricing, Setting, ShipStrategy, Size, Unmatched};

pub(crate) const SIDES: [Side; 2] = [Side::Left, Side::Right];

/// What a join's condition lets it hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keys {
    None,
    Some,
    /// That of a `NOT IN`. One NULL on the right decides for every left row, so those must wait, all in one table.
    NullAware,
}

impl Keys {
    pub(crate) fn of(plan: &Plan, join: &Join, inputs: [NodeId; 2]) -> Self {
        Self::between(plan, join, plan.node(inputs[0]).column_set(), plan.node(inputs[1]).column_set())
    }

    pub(crate) fn between(plan: &Plan, join: &Join, left: &ColumnSet, right: &ColumnSet) -> Self {
        if join.null_aware_key(plan, left, right).is_some() {
            Self::NullAware
        } else {
            hashable(plan, join, [left, right]).equi_keys(plan, left, right).next().map_or(Self::None, |_| Self::Some)
        }
    }

    /// The hash joins that can run on such keys.
    pub(crate) fn hash_joins(self, pricing: &Pricing, kind: JoinKind) -> impl Iterator<Item = (Side, Shipping)> {
        const ALL: &[(Side, Shipping)] = &[
            (Side::Left, Shipping::Broadcast),
            (Side::Right, Shipping::Broadcast),
            (Side::Right, Shipping::Repartition),
            (Side::Left, Shipping::Repartition),
        ];
        ALL.iter().copied().filter(move |&(build, shipping)| match (self, shipping) {
            (Self::None, _) => false,
            (Self::NullAware, _) => (build, shipping) == ALL[0],
            // Gathering moves as much as repartitioning does, and leaves all but one worker idle.
            (Self::Some, Shipping::Broadcast) => !(pricing.is_parallel() && must_gather(pricing, kind, build)),
            (Self::Some, _) => pricing.is_parallel(),
        })
    }
}

/// `join`, with just the keys that a hash table can have.
pub(crate) fn hashable(plan: &Plan, join: &Join, sides: [&ColumnSet; 2]) -> Join {
    join.with_guarded_keys(plan, sides, OnFailure::Null)
}

/// Whether the fate of a row of `side` is known only once it has met all rows of the other.
pub(crate) fn awaits_all_matches(kind: JoinKind, side: Side) -> bool {
    kind.preserves(side) || (side == Side::Left && !kind.outputs_right())
}

/// Whether a join that loads all of `build` must run in one partition, since copies of a row cannot agree on its fate.
pub(crate) fn must_gather(pricing: &Pricing, kind: JoinKind, build: Side) -> bool {
    pricing.is_cluster() && awaits_all_matches(kind, build)
}

/// A join, as far as its cost depends on it.
pub(crate) struct JoinShape<'a> {
    pub(crate) pricing: &'a Pricing,
    pub(crate) kind: JoinKind,
    pub(crate) inputs: [Size; 2],
    /// The input that stays the same while the other changes with each round of a loop.
    pub(crate) unchanging: Option<Side>,
    pub(crate) setting: Setting,
}

impl JoinShape<'_> {
    fn size(&self, side: Side) -> Size {
        self.inputs[side.index()]
    }

    /// All copies of a broadcast input.
    fn replicated(&self, build: Side) -> Size {
        let is_copied = self.pricing.is_cluster() && !must_gather(self.pricing, self.kind, build);
        self.size(build).times(if is_copied { self.setting.parallelism.get().into() } else { 1.0 })
    }

    /// Runs `driver`, and on a cluster stores the unchanging input for later rounds, unless `kept` is that.
    fn run(&self, driver: Driver, kept: Option<Side>) -> Costs {
        let estimator = self.pricing.estimator();
        let cached = self.unchanging.filter(|&side| self.pricing.is_cluster() && Some(side) != kept);
        let dam = cached.map_or(Costs::ZERO, |side| estimator.local(LocalStrategy::Dam, self.size(side)));
        dam + estimator.driver(driver, self.setting)
    }

    /// `table` is what it builds, unless that is kept for later rounds.
    pub(crate) fn hash(&self, build: Side, shipping: Shipping, table: HashTable) -> Costs {
        let unmatched = match [build, build.other()].map(|side| awaits_all_matches(self.kind, side)) {
            [false, false] => Unmatched::Neither,
            [true, false] => Unmatched::Build,
            [false, true] => Unmatched::Probe,
            [true, true] => Unmatched::Both,
        };
        let is_cached = self.pricing.is_cluster() && self.unchanging == Some(build);
        let driver = Driver::HashJoin {
            build: if shipping == Shipping::Broadcast { self.replicated(build) } else { self.size(build) },
            probe: self.size(build.other()),
            unmatched,
            shipping,
            table: if is_cached { HashTable::Cached } else { table },
        };
        self.run(driver, Some(build))
    }

    pub(crate) fn merge(&self) -> Costs {
        self.run(Driver::MergeJoin { inputs: self.inputs }, None)
    }

    pub(crate) fn loops(&self, build: Side) -> Costs {
        let (outer, inner) = (self.size(build.other()), self.replicated(build));
        let blocked = self.pricing.is_cluster().then_some(Driver::BlockedLoops { outer, inner });
        let drivers = std::iter::once(Driver::StreamedLoops { outer, inner }).chain(blocked);
        self.pricing.cheapest(drivers.map(|driver| self.run(driver, None)))
    }

    /// The exchanges below a join whose inputs are spread in no known way.
    pub(crate) fn exchanges(&self, build: Side, shipping: Shipping) -> Costs {
        let ship = |strategy, side| {
            let rounds = if self.unchanging == Some(side) { 1.0 } else { self.setting.weight };
            self.pricing.estimator().ship(strategy, self.size(side)) * rounds
        };
        let both = |strategy| ship(strategy, Side::Left) + ship(strategy, Side::Right);
        match shipping {
            _ if !self.pricing.is_parallel() => Costs::ZERO,
            Shipping::Broadcast if must_gather(self.pricing, self.kind, build) => both(ShipStrategy::Gather),
            Shipping::Broadcast => ship(ShipStrategy::Broadcast(self.setting.parallelism), build),
            _ => both(ShipStrategy::Hash),
        }
    }

    /// The cheapest algorithm with its exchanges, for inputs in no known order.
    pub(crate) fn cheapest(&self, keys: Keys) -> Costs {
        if keys == Keys::None {
            return self
                .pricing
                .cheapest(SIDES.map(|side| self.loops(side) + self.exchanges(side, Shipping::Broadcast)));
        }
        let price =
            |(build, shipping)| self.hash(build, shipping, HashTable::Rebuilt) + self.exchanges(build, shipping);
        self.pricing.cheapest(keys.hash_joins(self.pricing, self.kind).map(price))
    }
}

/// The residual condition is evaluated on every pair whose keys match, however few pass it.
pub(crate) fn residual_cost(
    query: &Query<'_>,
    pricing: &Pricing,
    setting: Setting,
    join: &Join,
    sides: [NodeId; 2],
) -> Result<Costs> {
    let plan = query.plan();
    let [left, right] = sides.map(|side| plan.node(side).column_set());
    let is_key = |conjunct: &ExprId| EquiKey::of(plan, *conjunct, left, right).is_some();
    let condition = hashable(plan, join, [left, right]).condition;
    let (keys, rest): (Vec<_>, Vec<_>) = plan.conjuncts(condition).partition(is_key);
    if keys.is_empty() || rest.is_empty() {
        return Ok(Costs::ZERO);
    }
    let pairs = pricing.size(query, plan.add(Join::new(JoinKind::Inner, plan.and(keys)), &sides)?)?;
    let terms = plan.expr(plan.and(rest)).size();
    let run = |driver| pricing.estimator().driver(driver, setting);
    Ok(run(Driver::Output { output: pairs }) + run(Driver::Map { input: pairs, terms }))
}

/// The columns that each input of a join is partitioned by, if every key is a plain column.
///
/// An exchange cannot state any other key, so a join on one repartitions its inputs itself.
pub(crate) fn key_columns(plan: &Plan, join: &Join, inputs: [NodeId; 2]) -> Option<[Vec<ColumnId>; 2]> {
    let [left, right] = inputs.map(|input| plan.node(input).column_set());
    let mut columns = [Vec::new(), Vec::new()];
    for key in join.equi_keys(plan, left, right) {
        let [left, right] = [plan.expr(key.left), plan.expr(key.right)];
        columns[0].push(left.as_column().filter(|_| left.data_type() == right.data_type())?);
        columns[1].push(right.as_column()?);
    }
    Some(columns).filter(|[left, _]| !left.is_empty())
}
