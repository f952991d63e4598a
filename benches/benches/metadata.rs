//! Times metadata calls. `docs/benchmarks.md` describes the cases, and `compare-metadata` puts them beside Calcite's.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;
use vaterite_algebra::{Builder, ExprId, NodeId, Plan};
use vaterite_benches::chains::Dispatch;
use vaterite_benches::peer_plans::{branch, chain64, joins, pre_order, root, table, three_conjuncts};
use vaterite_benches::random_plans::mixed;
use vaterite_metadata::{
    Backend, MaxRows, MinRows, Providers, Query, Result, RowCount, RowWidth, Selectivity, UniqueKeys,
};

/// Times `ask` on each of `queries`, from an emptied memo.
fn cold<T>(
    criterion: &mut Criterion,
    id: [&str; 2],
    queries: &mut [(Query<'_>, NodeId)],
    ask: impl Fn(&Query<'_>, NodeId) -> Result<T>,
) {
    criterion.benchmark_group(id[0]).bench_function(id[1], |bencher| {
        bencher.iter(|| {
            for (query, node) in queries.iter_mut() {
                query.clear();
                black_box(ask(query, black_box(*node)).expect("the question has an answer"));
            }
        });
    });
    assert!(
        id[0] != "jit" || queries.iter().all(|(query, _)| query.backend() == Backend::Jit),
        "no code was generated"
    );
}

/// Times one of Calcite's cases: from an emptied memo, from a new query, and from the first query on a plan.
fn peer_case<T>(
    criterion: &mut Criterion,
    case: &str,
    build: impl Fn(&Plan) -> vaterite_algebra::Result<Builder<'_>>,
    ask: impl Fn(&Query<'_>, NodeId, ExprId) -> Result<T>,
) -> Result<()> {
    let plans = [Plan::new(), Plan::new()];
    let [top, _] = [build(&plans[0])?, build(&plans[1])?];
    let [predicate, _] = plans.each_ref().map(|plan| three_conjuncts(plan, plan.build_on(top.node())));
    let ask = |query: &Query<'_>, node| ask(query, node, predicate);
    for (dispatch, name) in Dispatch::ALL {
        let providers = dispatch.built_in();
        cold(criterion, [name, case], &mut [(dispatch.query(&plans[0], &providers), top.node())], ask);
    }
    let providers = Providers::built_in();
    // A memo keeps the nodes of its last plan, so two plans in turn are each new to it.
    for (name, turns) in [("new", &plans[..1]), ("first", &plans[..])] {
        let mut turns = turns.iter().cycle();
        criterion.benchmark_group(name).bench_function(case, |bencher| {
            bencher.iter(|| {
                let query = Query::new(turns.next().expect("it cycles"), &providers);
                ask(&query, black_box(top.node())).expect("the question has an answer")
            });
        });
    }
    Ok(())
}

fn peer_cases(criterion: &mut Criterion) -> Result<()> {
    let plan = Plan::new();
    let nodes = pre_order(&plan, root(&plan)?.node());
    for (dispatch, name) in Dispatch::ALL {
        let filled = dispatch.query(&plan, &dispatch.built_in());
        criterion.benchmark_group(name).bench_function("memo_hit", |bencher| {
            let rows = |&node| filled.get(RowCount, node).expect("the question has an answer").value().unwrap_or(0.0);
            bencher.iter(|| black_box(&nodes).iter().map(rows).sum::<f64>());
        });
    }
    let rows = |query: &Query<'_>, node, _| query.get(RowCount, node);
    let keys = |query: &Query<'_>, node, _| query.get(UniqueKeys, node);
    let selectivity = |query: &Query<'_>, node, predicate| query.ask(Selectivity, node, predicate);
    let width = |query: &Query<'_>, node, _| query.get(RowWidth, node);
    peer_case(criterion, "chain64", chain64, rows)?;
    peer_case(criterion, "row_count.root", root, rows)?;
    peer_case(criterion, "row_count.joins", joins, rows)?;
    peer_case(criterion, "unique_keys.root", root, keys)?;
    peer_case(criterion, "unique_keys.branch", |plan| branch(plan, 0), keys)?;
    peer_case(criterion, "selectivity.root", root, selectivity)?;
    peer_case(criterion, "selectivity.branch", |plan| branch(plan, 0), selectivity)?;
    peer_case(criterion, "row_size.root", root, width)?;
    peer_case(criterion, "row_size.joins", joins, width)
}

/// A new query about the last of so many scans.
fn one_scan(criterion: &mut Criterion) -> Result<()> {
    for count in [10, 100_000] {
        let (plan, providers, table) = (Plan::new(), Providers::built_in(), table(0)?);
        let mut scan = plan.scan(&table)?.node();
        while plan.node_count() < count {
            scan = plan.scan(&table)?.node();
        }
        criterion.benchmark_group("new").bench_function(format!("scan_among_{count}"), |bencher| {
            bencher.iter(|| Query::new(&plan, &providers).get(RowCount, black_box(scan)).expect("it has an answer"));
        });
    }
    Ok(())
}

fn mixed_cases(criterion: &mut Criterion) -> Result<()> {
    type Chain = fn(Dispatch) -> Result<Providers>;
    let cases: [(&str, Chain); 6] = [
        ("mixed", |by| Ok(by.built_in())),
        ("formulas", Dispatch::with_formulas),
        ("closure", |by| Ok(by.with_closures())),
        ("decline1", |by| Ok(by.with_decliners(1))),
        ("decline4", |by| Ok(by.with_decliners(4))),
        ("decline16", |by| Ok(by.with_decliners(16))),
    ];
    let plans = mixed()?;
    for (case, chain) in cases {
        for (dispatch, name) in Dispatch::ALL {
            let providers = chain(dispatch)?;
            let mut queries: Vec<_> =
                plans.iter().map(|(plan, root)| (dispatch.query(plan, &providers), *root)).collect();
            cold(criterion, [name, case], &mut queries, |query, node| query.get(RowCount, node));
        }
    }
    Ok(())
}

/// A chain's first row count misses, resolves every class, compiles, publishes and retries.
fn regenerate(criterion: &mut Criterion) -> Result<()> {
    let plan = Plan::new();
    let scan = plan.scan(&table(0)?)?.node();
    let once = || -> Result<Duration> {
        let query = Query::with_backend(&plan, &Providers::built_in(), Backend::Jit);
        query.get(MinRows, scan)?;
        query.get(MaxRows, scan)?;
        let before = query.counters().regenerations;
        let start = Instant::now();
        query.get(RowCount, scan)?;
        let elapsed = start.elapsed();
        assert_eq!(query.counters().regenerations, before + 1);
        Ok(elapsed)
    };
    criterion.benchmark_group("jit").bench_function("regenerate", |bencher| {
        bencher.iter_custom(|laps| (0..laps).map(|_| once().expect("the question has an answer")).sum());
    });
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .configure_from_args();
    peer_cases(&mut criterion)?;
    one_scan(&mut criterion)?;
    mixed_cases(&mut criterion)?;
    regenerate(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}
