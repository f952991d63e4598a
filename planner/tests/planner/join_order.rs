//! The three algorithms of join ordering.

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use vaterite_algebra::{Builder, Comparison, ExprId, Filter, Join, JoinKind, NodeId, Plan, Scan, Test};
use vaterite_metadata::{Estimate, Provider, Providers, Query, RowCount, Source};
use vaterite_planner::cost::{CostModel, Costs, CumulativeCost, OwnCost, with_costs};
use vaterite_planner::{Budget, Pass, Phase, Planner};

use crate::fixtures::{scan, table};

/// DPhyp, linearized dynamic programming, and the greedy method.
fn algorithms() -> [Planner; 3] {
    let (planner, past_dphyp) = (
        Planner::from_phases([Phase::new("order").pass(Pass::join_order())]),
        Budget::default().with_connected_sets(0),
    );
    [Budget::default(), past_dphyp, past_dphyp.with_linearized_relations(0)]
        .map(|budget| planner.clone().with_budget(budget))
}

/// The tree as text: `((a b) c)`, with the sides of an inner join in the order of the alphabet.
fn outline(plan: &Plan, id: NodeId) -> String {
    let node = plan.node(id);
    let mut inputs: Vec<String> = node.inputs().iter().map(|&input| outline(plan, input)).collect();
    match (node.operator::<Scan>(), node.operator::<Join>().map(|join| join.kind)) {
        (Some(scan), _) => scan.table.name.to_string(),
        (_, Some(JoinKind::Inner)) => {
            inputs.sort_by_key(|text| text.replace('(', ""));
            format!("({})", inputs.join(" "))
        }
        (_, Some(kind)) => format!("({} {kind:?} {})", inputs[0], inputs[1]),
        _ => inputs.remove(0),
    }
}

#[track_caller]
fn check(plan: &Plan, providers: &Providers, root: Builder<'_>, expected: &str) {
    for (algorithm, planner) in algorithms().iter().enumerate() {
        let ordered = planner.optimize(&Query::new(plan, providers), root.node()).unwrap().root;
        assert_eq!(outline(plan, ordered), expected, "algorithm {algorithm}\n{}", plan.show_tree(ordered));
    }
}

fn on(plan: &Plan, left: Builder<'_>, right: Builder<'_>, column: usize) -> ExprId {
    plan.columns_equal(left.columns()[column], right.columns()[column])
}

/// Estimates that do not depend on the order: a join keeps a fixed share of the pairs for each of its conjuncts.
fn independent(shares: HashMap<ExprId, f64>) -> Providers {
    with_costs(&Providers::built_in().with_first(Provider::new("independent").on::<RowCount, Join>(
        move |join, call| {
            let share: f64 = call.plan().conjuncts(join.condition).map(|conjunct| shares[&conjunct]).product();
            Ok(Some(call.forward(call.input(0))? * call.forward(call.input(1))? * share))
        },
    )))
}

/// Every bushy tree over the relations in `set` that has a predicate at each join.
fn all_trees(plan: &Plan, scans: &[Builder<'_>], edges: &[(u32, ExprId)], set: u32) -> Vec<NodeId> {
    if set.is_power_of_two() {
        return vec![scans[set.trailing_zeros() as usize].node()];
    }
    let mut trees = Vec::new();
    for left in (1..set).filter(|left| left & set == *left && *left < set ^ left) {
        let crosses = |&&(span, _): &&(u32, ExprId)| span & !set == 0 && span & left != 0 && span & !left != 0;
        let conjuncts: Vec<ExprId> = edges.iter().filter(crosses).map(|&(_, conjunct)| conjunct).collect();
        if conjuncts.is_empty() {
            continue;
        }
        let (join, rights) =
            (Join::new(JoinKind::Inner, plan.and(conjuncts)), all_trees(plan, scans, edges, set ^ left));
        for left in all_trees(plan, scans, edges, left) {
            trees.extend(rights.iter().map(|&right| plan.add(join.clone(), &[left, right]).unwrap()));
        }
    }
    trees
}

#[test]
fn dphyp_finds_the_cost_that_exhaustive_search_does() {
    for seed in 0..60 {
        let (mut rng, plan) = (Rng::with_seed(seed), Plan::new());
        let count = rng.usize(3..=6);
        let rows = |rng: &mut Rng| 10f64.powf(1.0 + 5.0 * rng.f64());
        let scans: Vec<_> =
            (0..count).map(|at| scan(&plan, table(&format!("t{at}_"), rows(&mut rng), count + 1))).collect();
        let mut edges = Vec::new();
        for b in 1..count {
            let parent = rng.usize(..b);
            for a in (0..b).filter(|&a| a == parent || rng.u8(..4) == 0) {
                edges.push((1 << a | 1 << b, plan.columns_equal(scans[a].columns()[b], scans[b].columns()[a])));
            }
        }
        if rng.bool() {
            let is_null = |at: usize| plan.is(Test::Null, plan.reference(scans[at].columns()[count]));
            edges.push((1 | 2 | 1 << (count - 1), plan.or([is_null(0), is_null(1), is_null(count - 1)])));
        }
        let query = Query::new(&plan, &independent(edges.iter().map(|&(_, it)| (it, 1.0 / rows(&mut rng))).collect()));
        let trees = all_trees(&plan, &scans, &edges, (1 << count) - 1);

        let model = if rng.bool() { CostModel::local() } else { CostModel::distributed() };
        let planner = |planner: Planner| planner.with_cost_model(model.clone()).with_parallelism(4.try_into().unwrap());
        let [exact, others @ ..] = algorithms().map(|it| planner(it).optimize(&query, trees[0]).unwrap());
        let (pricing, ranking) = (exact.pricing, CostModel::pricing(&model, &query, trees[0]).unwrap().ranking());
        let cost = |tree| query.ask(CumulativeCost, tree, pricing.clone()).unwrap();
        let least = trees.iter().map(|&tree| cost(tree)).min_by(|a, b| ranking.compare(a, b)).unwrap();
        assert!(ranking.compare(&cost(exact.root), &(least * (1.0 + 1e-9))).is_le(), "seed {seed}");
        for found in others.iter().map(|other| other.root).chain([exact.root]) {
            assert!(ranking.compare(&cost(found), &(least * (1.0 - 1e-9))).is_ge(), "seed {seed}");
        }
    }
}

/// A fact table `f` with the dimensions `a` and `b`, of which `b` removes the most rows.
fn star(plan: &Plan) -> Builder<'_> {
    let sized = |name, rows: f64, distinct: [f64; 2]| {
        let mut table = table(name, rows, 2);
        let column = |distinct| {
            let mut column = vaterite_algebra::ColumnStatistics::default();
            column.distinct = Some(distinct);
            column
        };
        Arc::make_mut(&mut table.statistics).columns = distinct.map(column).to_vec();
        scan(plan, table)
    };
    let (f, a, b) = (sized("f", 1e6, [1000.0; 2]), sized("a", 1000.0, [1000.0, 2.0]), sized("b", 100.0, [100.0; 2]));
    let half = a.filter(plan.compare(Comparison::Eq, a.reference("a1").unwrap(), plan.literal(1))).unwrap();
    f.join(JoinKind::Inner, half, on(plan, f, a, 0)).unwrap().join(JoinKind::Inner, b, on(plan, f, b, 1)).unwrap()
}

#[test]
fn a_provider_of_row_counts_changes_the_order_under_each_algorithm() {
    let plan = Plan::new();
    let root = star(&plan);
    check(&plan, &Providers::built_in(), root, "(a (b f))");

    let rows = |rows| Estimate::new(rows, Source::Hint);
    let overrides = [
        Provider::new("scan").on::<RowCount, Scan>(move |scan, _| Ok((&*scan.table.name == "b").then(|| rows(5000.0)))),
        Provider::new("filter").constant::<RowCount, Filter>(rows(1.0)),
        Provider::new("join").on::<RowCount, Join>(move |_, call| {
            Ok((outline(call.plan(), call.node()) == "(a f)").then(|| rows(10.0)))
        }),
    ];
    for provider in overrides {
        check(&plan, &Providers::built_in().with_first(provider), root, "((a f) b)");
    }
}

#[test]
fn a_provider_of_costs_changes_the_order() {
    let plan = Plan::new();
    let root = star(&plan);
    let forbidding = Provider::new("forbidding").on::<OwnCost, Join>(|_, call| {
        Ok((outline(call.plan(), call.node()) == "(b f)").then_some(Costs::PROHIBITIVE))
    });
    let query = Query::new(&plan, &Providers::built_in().with_first(forbidding));
    for planner in algorithms() {
        assert_eq!(outline(&plan, planner.optimize(&query, root.node()).unwrap().root), "((a f) b)");
    }
}

/// Joins on column 0 keep one pair in a million, and those on column 1 one in ten.
fn by_column() -> Providers {
    Providers::built_in().with_first(Provider::new("by column").on::<RowCount, Join>(|join, call| {
        let (plan, left) = (call.plan(), call.forward(call.input(0))?);
        let share = if plan.show(join.condition).contains('0') { 1e-6 } else { 0.1 };
        let pairs = left * call.forward(call.input(1))? * share;
        Ok(Some(if join.kind == JoinKind::Left { pairs.max(left) } else { pairs }))
    }))
}

#[test]
fn one_sided_joins_move_where_their_columns_are() {
    let plan = Plan::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| scan(&plan, table(name, 1000.0, 2)));
    let providers = by_column();
    let late_filter =
        a.join(JoinKind::Left, b, on(&plan, a, b, 1)).unwrap().join(JoinKind::Inner, c, on(&plan, a, c, 0));
    check(&plan, &providers, late_filter.unwrap(), "((a c) Left b)");
    let late_semi = a.join(JoinKind::Inner, b, on(&plan, a, b, 1)).unwrap().join(JoinKind::Semi, c, on(&plan, b, c, 0));
    check(&plan, &providers, late_semi.unwrap(), "(a (b Semi c))");
}

#[test]
fn nothing_moves_into_a_padded_side_unless_padding_would_not_match() {
    let plan = Plan::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| scan(&plan, table(name, 1000.0, 2)));
    let (providers, padded) = (by_column(), a.join(JoinKind::Left, b, on(&plan, a, b, 1)).unwrap());
    let nulls_match = plan.compare(Comparison::NotDistinct, b.reference("b0").unwrap(), c.reference("c0").unwrap());
    check(&plan, &providers, padded.join(JoinKind::Left, c, on(&plan, b, c, 0)).unwrap(), "(a Left (b Left c))");
    check(&plan, &providers, padded.join(JoinKind::Left, c, nulls_match).unwrap(), "((a Left b) Left c)");
    check(&plan, &providers, padded.join(JoinKind::Inner, c, nulls_match).unwrap(), "((a Left b) c)");
    check(&plan, &providers, padded.join(JoinKind::Anti, c, on(&plan, b, c, 0)).unwrap(), "((a Left b) Anti c)");
}

#[test]
fn a_chain_of_equalities_lets_its_ends_join() {
    let plan = Plan::new();
    let [a, b, c] = [("a", 10.0), ("b", 1e6), ("c", 10.0)].map(|(name, rows)| scan(&plan, table(name, rows, 2)));
    let root = a.join(JoinKind::Inner, b, on(&plan, a, b, 1)).unwrap().join(JoinKind::Inner, c, on(&plan, b, c, 1));
    check(&plan, &by_column(), root.unwrap(), "((a c) b)");
}

#[test]
fn relations_without_a_predicate_are_crossed_smallest_first() {
    let plan = Plan::new();
    let [a, b, c] = [("a", 3.0), ("b", 1e4), ("c", 2.0)].map(|(name, rows)| scan(&plan, table(name, rows, 1)));
    let always = plan.literal(true);
    let root = a.join(JoinKind::Inner, b, always).unwrap().join(JoinKind::Inner, c, always).unwrap();
    check(&plan, &Providers::built_in(), root, "((a c) b)");
}

#[test]
fn hundreds_of_relations_keep_each_predicate() {
    let plan = Plan::new();
    let scans: Vec<_> =
        (0..200).map(|at| scan(&plan, table(&format!("t{at}_"), f64::from(1 + at * 37 % 101), 2))).collect();
    let root = (1..scans.len()).fold(scans[0], |joined, at| {
        let condition = plan.columns_equal(scans[at / 3].columns()[1], scans[at].columns()[0]);
        joined.join(if at % 7 == 0 { JoinKind::Left } else { JoinKind::Inner }, scans[at], condition).unwrap()
    });
    let ordered = algorithms()[0].optimize(&Query::new(&plan, &Providers::built_in()), root.node()).unwrap().root;
    let tree = plan.show_tree(ordered);
    assert_eq!([" = ", "Scan", "Join left"].map(|text| tree.matches(text).count()), [199, 200, 28]);
}
