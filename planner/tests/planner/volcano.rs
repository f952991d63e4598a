//! The search: its memo, its bounds, its budget and its traits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use vaterite_algebra::{
    AggregateCall, AnyNode, Builder, DataType, Distribution, Exchange, Filter, Function, HashAggregate, HashJoin, Join,
    JoinKind, Limit, MergeJoin, NodeId, Operator, PartitionSort, Phases, Plan, Project, Scan, Shipping, Side, Sort,
    SortKey, Test,
};
use vaterite_metadata::{Bound, MaxRows, Provider, Providers, Query, RowCount};
use vaterite_planner::cost::{CostModel, Costs, CumulativeCost, LowerBoundCost, OwnCost, with_costs};
use vaterite_planner::{
    Alternative, Budget, Convention, Error, Implementation, Operand, Optimized, Phase, Planner, Rule, StopReason,
    Traits, Volcano, stages,
};

use crate::fixtures::{equi_join, scan, table};

fn searching(search: Volcano) -> Planner {
    Planner::from_phases([Phase::new("search").search(search)]).with_parallelism(4.try_into().unwrap())
}

fn optimize(planner: &Planner, plan: &Plan, providers: &Providers, root: NodeId) -> Optimized {
    planner.optimize(&Query::new(plan, providers), root).unwrap()
}

fn classes(plan: &Plan, root: NodeId) -> String {
    plan.show_tree(root).lines().filter_map(|line| line.split_whitespace().next()).collect::<Vec<_>>().join(" ")
}

fn cpu(figure: f64) -> Costs {
    Costs::new([Some(0.0), Some(0.0), Some(figure)], [0.0; 3])
}

fn counted<'p>(input: Builder<'p>, keys: &[usize]) -> Builder<'p> {
    let keys: Vec<_> = keys.iter().map(|&at| input.columns()[at]).collect();
    input.aggregate(&keys, vec![("n", DataType::Int64, AggregateCall::new(Function::new("count"), vec![]))]).unwrap()
}

/// Every physical plan for a tree of scans, inner joins on one key, and aggregates by one key, with the columns that
/// it is partitioned by and those that it is sorted by. It knows nothing of goals or bounds.
fn all_plans(plan: &Plan, id: NodeId) -> Vec<(NodeId, Layout)> {
    let node = plan.node(id);
    let exchanged = |input, distribution| plan.add(Exchange::new(distribution), &[input]).unwrap();
    let partitioned = |&(input, ref layout): &(NodeId, Layout), key| {
        let moved = (exchanged(input, Distribution::Hash(vec![key])), false);
        let kept = layout.partitioned.contains(&key).then_some((input, layout.sorted.contains(&key)));
        std::iter::once(moved).chain(kept).collect::<Vec<_>>()
    };
    let mut found = Vec::new();
    if let Some(join) = node.operator::<Join>() {
        let [left, right] = [0, 1].map(|at| plan.node(node.inputs()[at]).column_set());
        let key = join.equi_keys(plan, left, right).next().unwrap();
        let keys = [key.left, key.right].map(|operand| plan.expr(operand).as_column().unwrap());
        let rights = all_plans(plan, node.inputs()[1]);
        for pair in
            all_plans(plan, node.inputs()[0]).iter().flat_map(|left| rights.iter().map(move |right| [left, right]))
        {
            for build in [Side::Left, Side::Right] {
                let mut inputs = pair.map(|(input, _)| *input);
                inputs[build.index()] = exchanged(inputs[build.index()], Distribution::Broadcast);
                let layout = Layout { partitioned: pair[build.other().index()].1.partitioned.clone(), sorted: vec![] };
                found.push((plan.add(HashJoin::new(join.clone(), build), &inputs).unwrap(), layout));
            }
            for left in partitioned(pair[0], keys[0]) {
                for right in partitioned(pair[1], keys[1]) {
                    for build in [Side::Left, Side::Right] {
                        let hash = HashJoin::new(join.clone(), build).with_shipping(Shipping::Repartition);
                        found.push((
                            plan.add(hash, &[left.0, right.0]).unwrap(),
                            Layout { partitioned: keys.to_vec(), sorted: vec![] },
                        ));
                    }
                    let sorted = [(left, keys[0]), (right, keys[1])].map(|((input, is_sorted), key)| match is_sorted {
                        true => input,
                        false => {
                            plan.add(PartitionSort::new(Sort::new(vec![SortKey::ascending(key)])), &[input]).unwrap()
                        }
                    });
                    let layout = Layout { partitioned: keys.to_vec(), sorted: keys.to_vec() };
                    found.push((plan.add(MergeJoin::new(join.clone()), &sorted).unwrap(), layout));
                }
            }
        }
    } else if let Some(aggregate) = node.operator::<vaterite_algebra::Aggregate>() {
        let key = aggregate.grouping.input_columns()[0];
        for below in all_plans(plan, node.inputs()[0]) {
            let ones = partitioned(&below, key).into_iter().map(|(input, _)| (input, Phases::One));
            for (input, phases) in ones.chain([(below.0, Phases::Two)]) {
                let layout = Layout { partitioned: vec![key], sorted: vec![] };
                found.push((plan.add(HashAggregate::new(aggregate.clone(), phases), &[input]).unwrap(), layout));
            }
        }
    } else {
        found.push((id, Layout { partitioned: vec![], sorted: vec![] }));
    }
    found
}

struct Layout {
    partitioned: Vec<vaterite_algebra::ColumnId>,
    sorted: Vec<vaterite_algebra::ColumnId>,
}

#[test]
fn the_chosen_plan_costs_what_the_cheapest_of_all_does() {
    let providers = with_costs(&Providers::built_in());
    for seed in 0..40 {
        let (mut rng, plan) = (Rng::with_seed(seed), Plan::new());
        let mut leaf = |name| scan(&plan, table(name, 10f64.powf(2.0 + 5.0 * rng.f64()), 2));
        let (mut root, others) = (leaf("a"), [leaf("b"), leaf("c")]);
        for other in others {
            let key = root.columns()[rng.usize(..root.columns().len())];
            root = root.join(JoinKind::Inner, other, plan.columns_equal(key, other.columns()[0])).unwrap();
            if rng.bool() {
                root = counted(root, &[rng.usize(..root.columns().len())]);
            }
        }
        let model = if rng.bool() { CostModel::local() } else { CostModel::distributed() };
        let planner = searching(Volcano::physical()).with_cost_model(model.with_parallelism(8.try_into().unwrap()));
        let query = Query::new(&plan, &providers);
        let Optimized { root: chosen, pricing, .. } = planner.optimize(&query, root.node()).unwrap();

        let (cost, ranking) = (|node| query.ask(CumulativeCost, node, pricing.clone()).unwrap(), pricing.ranking());
        let all = all_plans(&plan, root.node());
        let least = all.iter().map(|&(node, _)| cost(node)).min_by(|a, b| ranking.compare(a, b)).unwrap();
        assert!(all.iter().any(|&(node, _)| node == chosen), "seed {seed}\n{}", plan.show_tree(chosen));
        assert!(ranking.compare(&cost(chosen), &(least * (1.0 + 1e-9))).is_le(), "seed {seed}");
    }
}

#[test]
fn an_existing_partitioning_and_order_are_used_again() {
    let plan = Plan::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| scan(&plan, table(name, 1e8, 2)));
    let root = counted(equi_join(&plan, equi_join(&plan, a, b), c), &[0, 1]).node();
    let planner = searching(Volcano::physical())
        .with_cost_model(CostModel::distributed().with_parallelism(8.try_into().unwrap()));
    let hashed =
        optimize(&planner.clone().without_rule("MergeJoin").unwrap(), &plan, &Providers::built_in(), root).root;
    assert_eq!(classes(&plan, hashed), "HashAggregate HashJoin HashJoin Exchange Scan Exchange Scan Exchange Scan");
    let listed = stages(&plan, hashed).unwrap();
    let ships: Vec<&str> = listed.iter().map(|stage| &*stage.ship_strategy).collect();
    assert_eq!(ships, ["hash [a0]", "hash [b0]", "hash [c0]", "forward"]);
    assert_eq!(listed[3].content[..2], ["Read stage 1", "Read stage 2"]);

    let merged = optimize(&planner, &plan, &Providers::built_in(), root).root;
    let sorted = "PartitionSort Exchange Scan";
    assert_eq!(classes(&plan, merged), format!("HashAggregate MergeJoin MergeJoin {sorted} {sorted} {sorted}"));
}

#[test]
fn a_sort_of_sorted_rows_costs_nothing() {
    let plan = Plan::new();
    let input = scan(&plan, table("t", 1e4, 2));
    let [first, second] = [0, 1].map(|at| SortKey::ascending(input.columns()[at]));
    let top = input.sort(&[first, second]).unwrap().limit(0, Some(100)).unwrap();
    let chosen = |key| {
        let root = top.sort(&[key]).unwrap().node();
        classes(&plan, optimize(&searching(Volcano::physical()), &plan, &Providers::built_in(), root).root)
    };
    assert_eq!(chosen(first), "Presorted Limit Sort Exchange Scan");
    assert_eq!(chosen(second), "Sort Limit Sort Exchange Scan");
}

/// m14: the projection joins the group of its own input.
#[test]
fn a_group_that_holds_a_projection_of_itself_is_searched_and_answers() {
    let plan = Plan::new();
    let input = scan(&plan, table("t", 100.0, 2));
    let root = plan.build_on(plan.add(Project::keep(input.columns().to_vec()), &[input.node()]).unwrap());
    let root = root.filter(plan.is(Test::NotNull, input.reference("t0").unwrap())).unwrap();
    let remove = Rule::new("Remove", Operand::of::<Project>(), |found| Ok(Some(found.input(0, 0))));
    let seen = Arc::new(AtomicUsize::new(0));
    let witness = seen.clone();
    let ask = Rule::new("Ask", Operand::of::<Filter>().over([Operand::of::<Scan>()]), move |found| {
        let group = found.query().get(RowCount, found.node(0)).and(found.query().get(RowCount, found.input(0, 0)))?;
        witness.store(group.value().unwrap_or(0.0) as usize, Ordering::Relaxed);
        Ok(None)
    });
    let optimized =
        optimize(&searching(Volcano::physical().with_rules([remove, ask])), &plan, &Providers::built_in(), root.node());
    assert_eq!((classes(&plan, optimized.root).as_str(), seen.load(Ordering::Relaxed)), ("Filter Scan", 100));

    for is_projection_first in [false, true] {
        let group = plan.add_group(input.node()).unwrap();
        let projection = plan.add(Project::keep(input.columns().to_vec()), &[group]).unwrap();
        let members = if is_projection_first { [projection, input.node()] } else { [input.node(), projection] };
        plan.set_members(group, members.to_vec()).unwrap();
        let query = Query::new(&plan, &with_costs(&Providers::built_in()));
        let optimized = searching(Volcano::physical()).optimize(&query, projection).unwrap();
        assert_eq!(optimized.root, input.node());
        let cost = |node| query.ask(CumulativeCost, node, optimized.pricing.clone()).unwrap();
        assert_eq!((query.get(RowCount, group).unwrap().value(), cost(group)), (Some(100.0), cost(input.node())));
    }
}

/// m16: a rule gives the lowest group a member that is cheaper, and proves more.
#[test]
fn a_new_member_reaches_every_ancestor() {
    let plan = Plan::new();
    let leaf = scan(&plan, table("t", 1e4, 2));
    let filter = |below: Builder<'_>, n: i64| {
        let predicate =
            plan.compare(vaterite_algebra::Comparison::NotEq, plan.reference(leaf.columns()[0]), plan.literal(n));
        plan.add(Filter::new(predicate), &[below.node()]).unwrap()
    };
    let root = (0..4).fold(leaf.node(), |below, n| filter(plan.build_on(below), n));
    let cached = Rule::new("Cached", Operand::of::<Scan>(), |found| {
        let scan = found.operator::<Scan>(0)?;
        let mut cache = table("cache", 7.0, 2);
        cache.fixed_rows = Some(7);
        let is_original = &*scan.table.name == "t";
        Ok(is_original.then(|| found.plan().add(Scan::new(Arc::new(cache), scan.columns.clone()), &[])).transpose()?)
    });
    let ask = Rule::new("Ask", Operand::of::<Filter>(), |found| {
        Ok(found.query().get(RowCount, found.node(0)).map(|_| None)?)
    });

    let providers = with_costs(&Providers::built_in());
    let (used, first_new) = (Query::new(&plan, &providers), plan.node_count());
    let optimized = searching(Volcano::new([ask, cached])).optimize(&used, root).unwrap();
    assert!(plan.show_tree(optimized.root).contains("Scan cache"));
    let (fresh, mut bounded_groups) = (Query::new(&plan, &providers), 0);
    for node in (first_new as u32..plan.node_count() as u32).map(NodeId::new) {
        let answers = |query: &Query<'_>| {
            let cost = query.ask(CumulativeCost, node, optimized.pricing.clone()).unwrap();
            (query.get(RowCount, node).unwrap(), query.get(MaxRows, node).unwrap(), cost)
        };
        assert_eq!(answers(&used), answers(&fresh), "node {node}");
        let is_group = plan.node(node).operator::<vaterite_algebra::Group>().is_some();
        bounded_groups += usize::from(is_group && answers(&used).1 == Bound::AtMost(7));
    }
    assert_eq!(bounded_groups, 5);
}

#[test]
fn groups_merge_when_their_inputs_do() {
    let plan = Plan::new();
    let input = scan(&plan, table("t", 1e4, 1));
    let [first, second] =
        [input, input.exchange(Distribution::RoundRobin).unwrap()].map(|it| it.limit(1, None).unwrap());
    let root =
        first.set_operation(vaterite_algebra::SetKind::Union, vaterite_algebra::Quantifier::All, &[second]).unwrap();
    let remove = Rule::new("Remove", Operand::of::<Exchange>(), |found| Ok(Some(found.input(0, 0))));
    let implemented = Arc::new(AtomicUsize::new(0));
    let counter = implemented.clone();
    let count = Implementation::of::<Limit>("Count", move |_, _| {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    let best = optimize(
        &searching(Volcano::new([remove]).with_implementations([count])),
        &plan,
        &Providers::built_in(),
        root.node(),
    );
    assert_eq!(plan.node(best.root).inputs(), [first.node(); 2]);
    assert_eq!(implemented.load(Ordering::Relaxed), 1);
}

#[test]
fn an_endless_rule_ends_at_the_budget_with_a_plan() {
    let plan = Plan::new();
    let root = scan(&plan, table("t", 10.0, 1)).limit(0, Some(u64::MAX)).unwrap().node();
    let endless = Rule::new("Endless", Operand::of::<Limit>(), |found| {
        let fetch = found.operator::<Limit>(0)?.fetch.map(|fetch| fetch - 1);
        Ok(Some(found.plan().add(Limit::new(0, fetch), found.inputs(0))?))
    });
    let planner = searching(Volcano::new([endless])).with_budget(Budget::default().with_search_steps(50));
    let optimized = optimize(&planner, &plan, &Providers::built_in(), root);
    assert_eq!((optimized.root, &optimized.phases[0].stop), (root, &StopReason::Budget(50)));

    let join = equi_join(&plan, scan(&plan, table("a", 1e6, 1)), scan(&plan, table("b", 1.0, 1))).node();
    let hasty = searching(Volcano::physical()).with_budget(Budget::default().with_search_steps(0));
    let optimized = optimize(&hasty, &plan, &Providers::built_in(), join);
    assert_eq!(classes(&plan, optimized.root), "HashJoin Scan Exchange Scan");
    assert_eq!(optimized.phases[0].stop, StopReason::Budget(0));
}

#[test]
fn each_cost_kind_can_overrule_the_search() {
    let plan = Plan::new();
    let root = equi_join(&plan, scan(&plan, table("a", 1e6, 1)), scan(&plan, table("b", 1e3, 1))).node();
    let chosen = |provider: Provider| {
        let best =
            optimize(&searching(Volcano::physical()), &plan, &Providers::built_in().with_first(provider), root).root;
        plan.node(best).operator::<HashJoin>().map(|join| join.build)
    };
    let unless_left = |join: &HashJoin| Ok((join.build != Side::Left).then_some(cpu(1e30)));
    assert_eq!(chosen(Provider::new("none")), Some(Side::Right));
    assert_eq!(chosen(Provider::new("own").constant::<OwnCost, HashJoin>(cpu(1e30))), None);
    assert_eq!(
        chosen(Provider::new("all").on::<CumulativeCost, HashJoin>(move |join, _| unless_left(join))),
        Some(Side::Left)
    );
    let prefers_left = || Provider::new("own").on::<OwnCost, HashJoin>(move |join, _| unless_left(join));
    assert_eq!(chosen(prefers_left()), Some(Side::Left));
    assert_eq!(chosen(prefers_left().constant::<LowerBoundCost, HashJoin>(cpu(1e31))), None);
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Transfer(Convention);

impl Operator for Transfer {
    const NAME: &'static str = "Transfer";
    type Parent = AnyNode;

    fn parent(&self) -> &AnyNode {
        &AnyNode
    }
}

/// The converters lead both ways, so goals form a cycle.
#[test]
fn a_convention_of_ones_own_is_entered_and_left_through_converters() {
    const DEVICE: Convention = Convention::new("device");
    let on_device = Implementation::of::<Filter>("DeviceFilter", |filter, request| {
        let inputs = request.inputs();
        request.offer(&Traits::of(DEVICE), |plan| Ok(Alternative::new(plan.add(DeviceFilter(filter.clone()), inputs)?)))
    });
    let converter = |from, to| {
        Implementation::enforcer("Transfer", move |request| {
            let group = request.node();
            request.offer(&Traits::of(to), |plan| {
                Ok(Alternative::new(plan.add(Transfer(to), &[group])?).needing(0, Traits::of(from)))
            })
        })
    };
    let plan = Plan::new();
    let input = scan(&plan, table("t", 1e6, 1));
    let test = |test| plan.is(test, input.reference("t0").unwrap());
    let root = input.filter(test(Test::NotNull)).unwrap().filter(test(Test::Null)).unwrap().node();

    let search = Volcano::physical().with_implementations([on_device]);
    let converting = search
        .clone()
        .with_implementations([converter(Convention::BATCH, DEVICE), converter(DEVICE, Convention::BATCH)]);
    let chosen = |transfer| {
        let prices = Provider::new("device")
            .constant::<OwnCost, DeviceFilter>(cpu(1.0))
            .constant::<OwnCost, Transfer>(cpu(transfer));
        classes(
            &plan,
            optimize(&searching(converting.clone()), &plan, &Providers::built_in().with_first(prices), root).root,
        )
    };
    assert_eq!(chosen(1.0), "Transfer DeviceFilter DeviceFilter Transfer Scan");
    assert_eq!(chosen(1e12), "Filter Filter Scan");

    let unreachable = Traits::batch().with_distribution(Distribution::Single);
    let planner = searching(search.requiring(unreachable)).without_rule("EnforceDistribution").unwrap();
    let error = planner.optimize(&Query::new(&plan, &Providers::built_in()), root).unwrap_err();
    assert!(matches!(&error, Error::NoPlan { .. }));
    assert_eq!(error.to_string(), "no plan for Filter has the required traits: convention batch, distribution single");
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct DeviceFilter(Filter);

impl Operator for DeviceFilter {
    const NAME: &'static str = "DeviceFilter";
    type Parent = Filter;

    fn parent(&self) -> &Filter {
        &self.0
    }
}
