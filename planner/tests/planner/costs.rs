//! The worked examples of Flink's cost model, less its quirks, and costs as metadata.

use std::cmp::Ordering;
use std::num::NonZeroU32;

use vaterite_algebra::{
    Distribution, Handle, HashJoin, Join, JoinKind, Opaque, Plan, Quantifier, Scan, SetKind, Shipping, Side, TableKind,
};
use vaterite_metadata::{Backend, Provider, Providers, Query};
use vaterite_planner::Error;
use vaterite_planner::cost::{
    Basis, CostEstimator, CostModel, Costs, CumulativeCost, Distributed, Driver, Factor, HashTable, Local,
    LocalStrategy, LowerBoundCost, OwnCost, Ranking, Setting, ShipStrategy, Size, Unmatched, with_costs,
};

use crate::fixtures::{equi_join, scan, table};

const MEASURED: Ranking = Ranking::InOrder([Basis::Measured; 3]);

fn bytes(bytes: f64) -> Size {
    Size::new(bytes / 10.0, bytes)
}

fn ship(strategy: ShipStrategy, size: Size) -> Costs {
    Distributed::default().ship(strategy, size)
}

fn local(strategy: LocalStrategy, size: Size) -> Costs {
    Distributed::default().local(strategy, size)
}

fn run(driver: Driver, setting: Setting) -> Costs {
    Distributed::default().driver(driver, setting)
}

fn hash_join(build: Size, probe: Size, table: HashTable) -> Driver {
    Driver::HashJoin { build, probe, unmatched: Unmatched::Neither, shipping: Shipping::Repartition, table }
}

/// The heuristic figures are in units of 10^9.
#[track_caller]
fn check(costs: Costs, measured: [f64; 3], heuristic: [f64; 3]) {
    let is_close = |a: f64, b: f64| (a - b).abs() <= b * 1e-9;
    for (at, factor) in Factor::ALL.into_iter().enumerate() {
        assert!(costs.measured(factor).is_some_and(|figure| is_close(figure, measured[at])), "{factor} of {costs:?}");
        assert!(is_close(costs.heuristic(factor), heuristic[at] * 1e9), "heuristic {factor} of {costs:?}");
    }
}

#[test]
fn example_1_a_hash_join_beats_a_merge_join_on_disk() {
    let (small, large) = (bytes(1e3), bytes(1e6));
    let shipped = ship(ShipStrategy::Hash, small) + ship(ShipStrategy::Hash, large);
    let hash = shipped + run(hash_join(small, large, HashTable::Rebuilt), Setting::default());
    let sorted = local(LocalStrategy::Sort, small) + local(LocalStrategy::Sort, large);
    let merge = shipped + sorted + run(Driver::MergeJoin { inputs: [small, large] }, Setting::default());
    check(hash, [1_001_000.0, 1_002_000.0, 4_008_000.0], [2.0, 2.0, 8.0]);
    check(merge, [1_001_000.0, 2_002_000.0, 9_009_000.0], [2.0, 4.0, 18.0]);
    assert_eq!(MEASURED.compare(&hash, &merge), Ordering::Less);
}

#[test]
fn example_2_a_broadcast_is_charged_once_for_each_receiver() {
    let (plan, model) = (Plan::new(), CostModel::distributed().with_parallelism(8.try_into().unwrap()));
    let small = scan(&plan, table("s", 125.0, 1)).exchange(Distribution::Broadcast).unwrap();
    let large = scan(&plan, table("l", 125_000.0, 1));
    let join = Join::new(JoinKind::Inner, plan.columns_equal(small.columns()[0], large.columns()[0]));
    let join = plan.add(HashJoin::new(join, Side::Left), &[small.node(), large.node()]).unwrap();

    let query = Query::new(&plan, &with_costs(&Providers::built_in()));
    let own = |node| query.ask(OwnCost, node, model.pricing(&query, join).unwrap()).unwrap();
    check(own(small.node()) + own(join), [8_000.0, 1_016_000.0, 4_064_000.0], [80.0, 2.0, 8.0]);
}

#[test]
fn example_3_a_dam_adds_to_the_cpu_of_a_sort() {
    let (size, sort) = (bytes(1e6), local(LocalStrategy::CombiningSort, bytes(1e6)));
    check(ship(ShipStrategy::Range, size) + sort, [1.1e6, 2e6, 9e6], [1.1, 2.2, 9.0]);
    check(sort + local(LocalStrategy::Dam, size), [0.0, 4e6, 1e7], [0.0, 4.0, 10.0]);
}

#[test]
fn example_4_a_cached_table_is_built_once() {
    let ten_times = |table| run(hash_join(bytes(1e3), bytes(1e6), table), Setting::default().with_weight(10.0));
    check(ten_times(HashTable::Rebuilt), [0.0, 10_020_000.0, 40_080_000.0], [0.0, 20.0, 80.0]);
    check(ten_times(HashTable::Cached), [0.0, 10_002_000.0, 40_008_000.0], [0.0, 11.0, 44.0]);
}

#[test]
fn example_5_streamed_loops_win_while_the_inner_side_fits() {
    let (outer, inner) = (Size::new(100.0, 10_000.0), bytes(2_000.0));
    let within = |memory| Setting::default().with_memory(memory);
    let streamed = run(Driver::StreamedLoops { outer, inner }, within(4096.0));
    let blocked = run(Driver::BlockedLoops { outer, inner }, within(4096.0));
    check(streamed, [0.0, 0.0, 200_000.0], [0.0, 1e5, 1e5]);
    check(blocked, [0.0, 4_000.0, 4_000.0], [0.0, 1e3, 1e3]);
    assert_eq!(MEASURED.compare(&streamed, &blocked), Ordering::Less);
    check(run(Driver::StreamedLoops { outer, inner }, within(1024.0)), [0.0, 2e5, 2e5], [0.0, 1e5, 1e5]);
}

#[test]
fn example_6_four_readers_share_the_cost_of_a_file() {
    let plan = Plan::new();
    let lines = table("file", 5000.0, 2).with_column(
        "c",
        vaterite_algebra::DataType::Int32,
        vaterite_algebra::Nullability::NotNull,
    );
    let file = scan(&plan, lines);
    let readers = [1, 2, 3, 4].map(|rows| file.limit(0, Some(rows)).unwrap());
    let all = readers[0].set_operation(SetKind::Union, Quantifier::All, &readers[1..]).unwrap().node();

    let query = Query::new(&plan, &with_costs(&Providers::built_in()));
    let pricing = CostModel::distributed().pricing(&query, all).unwrap();
    check(
        query.ask(CumulativeCost, readers[2].node(), pricing.clone()).unwrap(),
        [0.0, 25_000.0, 0.0],
        [0.0, 0.25, 0.0],
    );
    check(query.ask(CumulativeCost, all, pricing).unwrap(), [0.0, 100_000.0, 0.0], [0.0, 1.0, 0.0]);
}

#[test]
fn example_8_one_choice_of_figures_leaves_no_circle() {
    let a = ship(ShipStrategy::Hash, bytes(10.0)) * 3.0;
    let b = ship(ShipStrategy::Hash, bytes(100.0));
    let c = ship(ShipStrategy::Hash, Size::guess(1.0, 1.0)) * 2.0;
    assert_eq!(Ranking::in_order_for([a, b]).compare(&a, &b), Ordering::Less);

    let ranking = Ranking::in_order_for([a, b, c]);
    assert_eq!(ranking, Ranking::InOrder([Basis::Heuristic, Basis::Measured, Basis::Measured]));
    assert_eq!([ranking.compare(&b, &c), ranking.compare(&c, &a), ranking.compare(&b, &a)], [Ordering::Less; 3]);
}

#[test]
fn an_empty_input_is_known_and_one_without_statistics_is_not() {
    assert_eq!(ship(ShipStrategy::Random, bytes(0.0)).measured(Factor::Network), Some(0.0));
    let plan = Plan::new();
    let mut unmeasured = table("u", 1.0, 1);
    unmeasured.statistics = Default::default();
    let root = equi_join(&plan, scan(&plan, table("t", 10.0, 1)), scan(&plan, unmeasured)).node();
    let query = Query::new(&plan, &with_costs(&Providers::built_in()));
    let pricing = CostModel::distributed().with_parallelism(2.try_into().unwrap()).pricing(&query, root).unwrap();
    assert_eq!(pricing.ranking(), Ranking::InOrder([Basis::Heuristic; 3]));
    let local = query.ask(CumulativeCost, root, CostModel::local().pricing(&query, root).unwrap()).unwrap();
    assert!(local.measured(Factor::Cpu) > Some(0.0));
}

#[test]
fn arithmetic_keeps_a_figure_unknown_and_refuses_to_go_negative() {
    let known = Costs::new([Some(8.0), Some(4.0), Some(2.0)], [3.0; 3]);
    let partly = Costs::new([None, Some(1.0), Some(2.0)], [1.0; 3]);
    assert_eq!((known + partly) * 3.0 / 2.0, Costs::new([None, Some(7.5), Some(6.0)], [6.0; 3]));
    assert_eq!(known.checked_sub(partly).unwrap(), Costs::new([Some(8.0), Some(3.0), Some(0.0)], [2.0; 3]));
    assert!(matches!(partly.checked_sub(known), Err(Error::NegativeCost(Factor::Network))));
    assert!(matches!(ShipStrategy::broadcast(0), Err(Error::ZeroReplication)));
    check(ship(ShipStrategy::broadcast(3).unwrap(), bytes(10.0)), [30.0, 0.0, 0.0], [30.0, 0.0, 0.0]);
}

#[test]
fn the_recursive_part_of_a_query_is_weighted_and_caches_its_table() {
    let plan = Plan::new();
    let mut last_round = table("work", 125_000.0, 1);
    last_round.kind = TableKind::LoopVariable;
    let (edges, last_round) = (scan(&plan, table("edges", 125.0, 1)), scan(&plan, last_round));
    let join = Join::new(JoinKind::Inner, plan.columns_equal(edges.columns()[0], last_round.columns()[0]));
    let step = plan.add(HashJoin::new(join, Side::Left), &[edges.node(), last_round.node()]).unwrap();
    let start = scan(&plan, table("start", 1.0, 1));
    let (output, lists) =
        (plan.new_column_like(start.columns()[0]), vec![start.columns().to_vec(), edges.columns().to_vec()]);
    let recursion = Opaque::new(Opaque::RECURSIVE_QUERY, Handle::new(()), vec![output], lists);
    let root = plan
        .build_on(plan.add(recursion, &[start.node(), step]).unwrap())
        .exchange(Distribution::Single)
        .unwrap()
        .node();

    let query = Query::new(&plan, &with_costs(&Providers::built_in()));
    let own = |node, model: CostModel| query.ask(OwnCost, node, model.pricing(&query, root).unwrap()).unwrap();
    let rounds = |rounds: u32| CostModel::distributed().with_rounds(rounds.try_into().unwrap());
    check(own(step, rounds(10)), [0.0, 10_002_000.0, 40_008_000.0], [0.0, 11.0, 44.0]);
    assert_eq!(own(step, rounds(100)), own(step, rounds(5000)));
    let outside = |model: CostModel| own(root, model.with_parallelism(2.try_into().unwrap()));
    assert_eq!(outside(rounds(10)), outside(rounds(1)));
}

#[test]
fn the_other_costs_follow_a_provider_of_the_own_cost() {
    let plan = Plan::new();
    let root = scan(&plan, table("t", 100.0, 1)).limit(0, Some(1)).unwrap().node();
    let remote = Provider::new("remote").on::<OwnCost, Scan>(|_, call| Ok(Some(call.rest()? * 10.0)));
    let query = Query::new(&plan, &with_costs(&Providers::built_in().with_first(remote)));
    let pricing = CostModel::distributed().pricing(&query, root).unwrap();
    check(query.ask(CumulativeCost, root, pricing.clone()).unwrap(), [0.0, 8000.0, 0.0], [0.0, 10.0, 0.0]);
    check(query.ask(LowerBoundCost, root, pricing).unwrap(), [0.0, 8000.0, 0.0], [0.0, 10.0, 0.0]);
}

#[test]
fn a_cost_in_a_file_is_called_what_the_file_calls_it() {
    let file = |formula| format!("[[handler]]\nkind = 'cpu_cost'\nclass = 'Sort'\nformula = '{formula}'");
    let loader = vaterite_planner::cost::formula_loader();
    let providers = vaterite_metadata::Providers::new([loader.parse("slow.toml", &file("rest * 2")).unwrap()]);
    assert_eq!(providers.idle_handlers()[0].kind, "cpu_cost");
    let refusal = loader.parse("slow.toml", &file("own_cost * 2")).unwrap_err().to_string();
    assert!(refusal.contains("`own_cost` can be set, but not read"), "{refusal}");
}

#[test]
fn the_local_model_prices_a_hash_join_by_its_rates() {
    let (build, probe) = (Size::new(131_072.0, 1e6), Size::new(1e6, 8e6));
    let cpu = |table| Local::default().driver(hash_join(build, probe, table), Setting::default()).measured(Factor::Cpu);
    // The table is two doublings past the cache.
    let building = 131_072.0 * (10.0 + 14.0) + 1e6 * 0.07;
    assert_eq!(cpu(HashTable::Rebuilt), Some(building + 1e6 * (5.7 + 14.0)));
    assert_eq!(cpu(HashTable::Indexed), Some(building + 1e6 * (5.7 + 3.5)));
}

/// A price for each kind of step, from random sizes.
fn prices(estimator: &dyn CostEstimator, seed: u64) -> Vec<Costs> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let [a, b] = [(); 2].map(|()| {
        let rows = (10f64.powf(rng.f64() * 10.0) - 1.5).max(0.0);
        [Size::new, Size::new, Size::guess][rng.usize(..3)](rows, rows * rng.f64() * 200.0)
    });
    let mut setting = Setting::default().with_weight([1.0, 20.0][rng.usize(..2)]);
    setting.parallelism = NonZeroU32::new(rng.u32(1..9)).unwrap();
    let drivers = [
        Driver::Free,
        Driver::Scan { output: a },
        Driver::Map { input: a, terms: rng.u32(..50) },
        Driver::Output { output: a },
        Driver::Aggregate { input: a, groups: b },
        Driver::MergeJoin { inputs: [a, b] },
        Driver::HashJoin {
            build: a,
            probe: b,
            unmatched: rng.choice([Unmatched::Neither, Unmatched::Build, Unmatched::Probe, Unmatched::Both]).unwrap(),
            shipping: rng.choice([Shipping::Broadcast, Shipping::Repartition]).unwrap(),
            table: rng.choice([HashTable::Rebuilt, HashTable::Cached, HashTable::Indexed]).unwrap(),
        },
        Driver::StreamedLoops { outer: a, inner: b },
        Driver::BlockedLoops { outer: a, inner: b },
    ];
    let shipping = [
        ShipStrategy::Forward,
        ShipStrategy::Random,
        ShipStrategy::Hash,
        ShipStrategy::Custom,
        ShipStrategy::Range,
        ShipStrategy::Broadcast(setting.parallelism),
        ShipStrategy::ForcedRebalance,
        ShipStrategy::Gather,
    ];
    let preparing = [LocalStrategy::Sort, LocalStrategy::CombiningSort, LocalStrategy::Dam];
    let mut prices = drivers.map(|driver| estimator.driver(driver, setting)).to_vec();
    prices.extend(shipping.map(|strategy| estimator.ship(strategy, a)));
    prices.extend(preparing.map(|strategy| estimator.local(strategy, a)));
    prices
}

#[test]
fn compiled_prices_are_the_interpreted_ones() {
    for interpreted in [&Local::default() as &dyn CostEstimator, &Distributed::default()] {
        let compiled = interpreted.on_backend(Backend::Jit).unwrap();
        (0..2000).for_each(|seed| assert_eq!(prices(&*compiled, seed), prices(interpreted, seed), "seed {seed}"));
    }
}
