//! Times metadata calls. `docs/benchmarks.md` describes the cases, and `compare-metadata` puts them beside Calcite's.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;
use vaterite_algebra::{NodeId, Plan};
use vaterite_benches::chains::Dispatch;
use vaterite_benches::peer_plans::{branch, chain64, pre_order, root, three_conjuncts};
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

fn peer_cases(criterion: &mut Criterion) -> Result<()> {
    let plan = Plan::new();
    let (root, chain, branch) = (root(&plan)?.node(), chain64(&plan)?.node(), branch(&plan, 0)?);
    let (nodes, predicate, branch) = (pre_order(&plan, root), three_conjuncts(&plan, branch), branch.node());
    for (dispatch, name) in Dispatch::ALL {
        let providers = dispatch.built_in();
        let at = |node| [(dispatch.query(&plan, &providers), node)];

        let filled = dispatch.query(&plan, &providers);
        criterion.benchmark_group(name).bench_function("memo_hit", |bencher| {
            let rows = |&node| filled.get(RowCount, node).expect("the question has an answer").value().unwrap_or(0.0);
            bencher.iter(|| black_box(&nodes).iter().map(rows).sum::<f64>());
        });
        cold(criterion, [name, "chain64"], &mut at(chain), |query, node| query.get(RowCount, node));
        cold(criterion, [name, "row_count.root"], &mut at(root), |query, node| query.get(RowCount, node));
        cold(criterion, [name, "unique_keys.branch"], &mut at(branch), |query, node| query.get(UniqueKeys, node));
        cold(criterion, [name, "selectivity.branch"], &mut at(branch), |query, node| {
            query.ask(Selectivity, node, predicate)
        });
        cold(criterion, [name, "row_size.root"], &mut at(root), |query, node| query.get(RowWidth, node));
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
    let scan = plan.scan(&vaterite_benches::peer_plans::table(0)?)?.node();
    let once = || -> Result<Duration> {
        let query = Query::new(&plan, &Providers::built_in());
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
    mixed_cases(&mut criterion)?;
    regenerate(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}
