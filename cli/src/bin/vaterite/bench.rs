//! `vaterite bench`: metadata calls on the user's plans and providers, timed on both back ends.

use std::io::Write;
use std::time::Duration;

use serde_json::json;
use vaterite::failure::{Failure, warn};
use vaterite::interrupt::Interrupt;
use vaterite::script::Script;
use vaterite_algebra::{ColumnSet, ExprId, NodeId, Plan};
use vaterite_datafusion::{Error, Trace};
use vaterite_metadata::harness::{Harness, Report};
use vaterite_metadata::{
    Collation, ColumnUniqueness, DistinctRowCount, MaxRows, OutputBytes, Predicates, Providers, Query, RowCount,
    RowWidth, Selectivity, UniqueKeys,
};
use vaterite_planner::cost::{CostModel, OwnCost, with_costs};

use crate::arguments::{LocalInput, TimingFormat};
use crate::commands::{Figures, warn_of_idle_handlers};
use crate::{demo, setup};

const NO_QUERY: &str = "there is no query to time";

pub(crate) async fn bench(
    input: &LocalInput,
    time: Duration,
    format: TimingFormat,
    interrupt: &Interrupt,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let shared = &input.shared;
    let has_sql = shared.sql.is_some() || shared.file.is_some();
    if !has_sql && (!shared.tables.data.is_empty() || !shared.tables.schema.is_empty() || shared.stats.is_some()) {
        return Err(Failure::other(NO_QUERY));
    }
    let script = if has_sql { Script::of(shared)? } else { Script::inline(demo::QUERY) };
    let feedback = setup::feedback(input, Figures::Estimated)?;
    let environment = setup::environment(input, Figures::Estimated, Trace::Off, feedback.as_ref(), interrupt).await?;
    if !has_sql {
        demo::generate(&environment).await?;
    }
    let mut plans = Vec::new();
    for statement in &script.statements {
        let plan = Plan::new();
        let root = environment.optimize(&plan, statement).await.map_err(script.blame(statement))?;
        plans.extend(root.map(|root| (plan, root)));
    }
    if plans.is_empty() {
        return Err(Failure::other(NO_QUERY));
    }
    if cfg!(debug_assertions) {
        warn("this is a debug build, so the figures say little");
    }
    let report = measure(&with_costs(environment.providers()), &input.cost_model.into(), &plans, time)?;
    warn_of_idle_handlers(input, &environment);
    match format {
        TimingFormat::Text => write!(out, "{report}")?,
        TimingFormat::Json => {
            for it in report.timings {
                let line = json!({"kind": it.kind, "dispatch": it.backend.to_string(), "calls": it.calls,
                    "cold_ns": it.cold_nanos, "memoized_ns": it.memoized_nanos});
                writeln!(out, "{line}")?;
            }
        }
    }
    Ok(())
}

fn measure(
    providers: &Providers,
    costs: &CostModel,
    plans: &[(Plan, NodeId)],
    time: Duration,
) -> Result<Report, Error> {
    let pricing = costs.pricing(&Query::new(&plans[0].0, providers), plans[0].1)?;
    let harness = plans.iter().fold(Harness::new(providers), |harness, (plan, root)| harness.plan(plan, *root));
    let harness = harness
        .time_per_figure(time)
        .kind(RowCount)
        .kind(MaxRows)
        .kind(RowWidth)
        .kind(OutputBytes)
        .kind(UniqueKeys)
        .kind(Predicates)
        .kind(Collation)
        .kind_with(Selectivity, first_column_is_set)
        .kind_with(DistinctRowCount, first_column)
        .kind_with(ColumnUniqueness, first_column)
        .kind_with(OwnCost, move |_, _| Some(pricing.clone()));
    Ok(harness.run()?)
}

fn first_column(plan: &Plan, node: NodeId) -> Option<ColumnSet> {
    plan.node(node).columns().first().map(|&column| column.into())
}

fn first_column_is_set(plan: &Plan, node: NodeId) -> Option<ExprId> {
    plan.node(node).columns().first().map(|&column| plan.is(vaterite_algebra::Test::NotNull, plan.reference(column)))
}
