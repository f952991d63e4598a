//! Joins of a thousand relations, through the library.

use std::sync::Arc;
use std::time::{Duration, Instant};

use vaterite_algebra::{ColumnStatistics, DataType, JoinKind, KeyKind, NodeId, Nullability, Plan, Table};
use vaterite_engine_benches::Outcome;
use vaterite_metadata::{Providers, Query};
use vaterite_planner::{Pass, Phase, Planner};

pub(crate) const RELATIONS: usize = 1000;
pub(crate) const SHAPES: [Shape; 3] = [Shape::Chain, Shape::Star, Shape::Tree];
const RUNS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Chain,
    Star,
    Tree,
}

/// Each relation but the first is referred to by an earlier one, in a column of its own.
fn joins(plan: &Plan, shape: Shape) -> Outcome<NodeId> {
    let mut rng = fastrand::Rng::with_seed(1);
    let referrer = |relation: usize| match shape {
        Shape::Chain => relation - 1,
        Shape::Star => 0,
        Shape::Tree => rng.usize(..relation),
    };
    let referrers: Vec<usize> = std::iter::once(usize::MAX).chain((1..RELATIONS).map(referrer)).collect();
    let rows: Vec<f64> = (0..RELATIONS).map(|_| 10f64.powf(2.0 + 4.0 * rng.f64()).round()).collect();

    let mut scans = Vec::new();
    for relation in 0..RELATIONS {
        let references = (0..RELATIONS).filter(|&other| referrers[other] == relation);
        let references = references.map(|other| (format!("k{other}"), rows[other].min(rows[relation])));
        let (mut table, mut columns) = (Table::new(&format!("t{relation}")).with_rows(rows[relation]), Vec::new());
        for (name, distinct) in
            [("id".to_owned(), rows[relation]), ("v".to_owned(), 100.0)].into_iter().chain(references)
        {
            table = table.with_column(&name, DataType::Int64, Nullability::NotNull);
            let mut statistics = ColumnStatistics::default();
            statistics.distinct = Some(distinct);
            columns.push(statistics);
        }
        Arc::make_mut(&mut table.statistics).columns = columns;
        scans.push(plan.scan(&Arc::new(table.with_key(KeyKind::Primary, &["id"])?))?);
    }
    let mut joined = scans[0];
    for relation in 1..RELATIONS {
        let reference = scans[referrers[relation]].column(&format!("k{relation}"))?;
        let condition = plan.columns_equal(reference, scans[relation].column("id")?);
        joined = joined.join(JoinKind::Inner, scans[relation], condition)?;
    }
    let values = scans.iter().map(|scan| scan.column("v")).collect::<Result<Vec<_>, _>>()?;
    Ok(joined.keep(&values)?.node())
}

/// The times of join ordering alone, and of the standard planner.
pub(crate) fn times(shape: Shape) -> Outcome<[Vec<Duration>; 2]> {
    let (providers, mut times) = (Providers::built_in(), [Vec::new(), Vec::new()]);
    let planners = [Planner::from_phases([Phase::new("order").pass(Pass::join_order())]), Planner::new()];
    for _ in 0..RUNS {
        for (planner, times) in planners.iter().zip(&mut times) {
            let (plan, planner) = (Plan::new(), planner.clone().with_parallelism(8.try_into()?));
            let root = joins(&plan, shape)?;
            let start = Instant::now();
            planner.optimize(&Query::new(&plan, &providers), root)?;
            times.push(start.elapsed());
        }
    }
    Ok(times)
}
