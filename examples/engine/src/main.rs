//! An engine with its own operators, convention and cost estimator, and without DataFusion.
//!
//! It plans one query for two devices, and runs both plans. Then it analyzes its tables, for which alone it needs Arrow.

mod costs;
mod data;
mod execute;
mod operators;
mod statistics;
#[cfg(test)]
mod tests;

use std::io::Write;

use vaterite_algebra::{NodeId, Plan};
use vaterite_metadata::{Providers, Query, RowCount};
use vaterite_planner::cost::CostModel;
use vaterite_planner::{Order, Pass, Phase, Planner, RuleSet, Share};

use crate::costs::Device;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// All standard logical phases, and then the engine's operators. It has none that reads a shared result.
fn full_planner() -> Result<Planner> {
    let physical = Phase::new("physical").search(operators::search());
    Ok(Planner::new().with_phase_replaced(physical)?.with_share(Share::Never))
}

/// Just two standard rules and join ordering, and then the engine's operators.
fn small_planner() -> Result<Planner> {
    let standard = Planner::new();
    let push_down =
        RuleSet::new(Order::TopDown, [standard.rule("FilterIntoJoin")?, standard.rule("JoinConditionPush")?]);
    let logical = Phase::new("logical").rules(push_down).pass(Pass::join_order());
    Ok(Planner::from_phases([logical, Phase::new("physical").search(operators::search())]))
}

fn optimize(planner: Planner, device: Device, plan: &Plan, root: NodeId) -> Result<NodeId> {
    let providers = Providers::built_in().with_first(costs::provider());
    Ok(planner.with_cost_model(CostModel::new(device)).optimize(&Query::new(plan, &providers), root)?.root)
}

fn run(out: &mut impl Write) -> Result<()> {
    let (plan, storage) = (Plan::new(), data::storage());
    let query = data::long_rides(&plan, data::tables(&storage)?)?.node();
    writeln!(out, "As written:\n{}", plan.show_tree(query))?;
    for (name, planner, index_rows) in [("full", full_planner()?, 1000), ("small", small_planner()?, 0)] {
        let root = optimize(planner, Device { index_rows }, &plan, query)?;
        write!(out, "By the {name} planner, with memory for {index_rows} indexed rows:\n{}", plan.show_tree(root))?;
        for row in execute::execute(&plan, root, &storage)? {
            writeln!(out, "=> {}", row.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))?;
        }
        writeln!(out)?;
    }

    let folder = tempfile::tempdir()?;
    let file = folder.path().join("bikes.stats");
    let mut tables = data::tables(&storage)?;
    statistics::analyze(&tables, &storage, &file)?;
    statistics::load(&mut tables, &file)?;
    for (name, query) in [("sizes alone", query), ("a statistics file", data::long_rides(&plan, tables)?.node())] {
        let root = optimize(full_planner()?, Device { index_rows: 1000 }, &plan, query)?;
        let rows = Query::new(&plan, &Providers::built_in()).get(RowCount, root)?;
        writeln!(out, "Estimated from {name}: {:.1} rows", rows.value().unwrap_or(f64::NAN))?;
    }
    Ok(())
}

fn main() -> Result<()> {
    run(&mut std::io::stdout())
}
