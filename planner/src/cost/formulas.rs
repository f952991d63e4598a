//! Costs in formula files.

use vaterite_metadata::{FormulaLoader, Kind};

use super::{Costs, CumulativeCost, Factor, LowerBoundCost, OwnCost, Pricing, Ranking};

/// A loader of formula files that may set costs, as well as estimates.
///
/// `own_cost`, `cumulative_cost` and `lower_bound_cost` set a total, and keep the proportions of its factors.
/// `network_cost`, `disk_cost` and `cpu_cost` set one factor of an operator's own cost.
///
/// ```
/// let file = "[[handler]] \n kind = 'own_cost' \n class = 'HashJoin' \n formula = 'rest * 50'";
/// let slow_hashing = vaterite_planner::cost::formula_loader().parse("costs.toml", file)?;
/// # Ok::<(), vaterite_metadata::FormulaFileError>(())
/// ```
pub fn formula_loader() -> FormulaLoader {
    let totals = FormulaLoader::new()
        .with_figure::<OwnCost>(OwnCost::NAME, total, with_total)
        .with_figure::<CumulativeCost>(CumulativeCost::NAME, total, with_total)
        .with_figure::<LowerBoundCost>(LowerBoundCost::NAME, total, with_total);
    ["network_cost", "disk_cost", "cpu_cost"].into_iter().zip(Factor::ALL).fold(totals, |loader, (name, factor)| {
        let write = move |costs, _: &Pricing, number| with_figure(costs, factor, number);
        loader.with_figure::<OwnCost>(name, move |costs, _| figure(costs, factor), write)
    })
}

fn figure(costs: &Costs, factor: Factor) -> f64 {
    costs.measured(factor).unwrap_or(costs.heuristic(factor))
}

/// A ranking may go by either figure of a factor, so both change.
fn with_figure(costs: Costs, changed: Factor, number: f64) -> Costs {
    let (old, at) = (figure(&costs, changed), changed as usize);
    let (mut measured, mut heuristic) =
        (Factor::ALL.map(|it| costs.measured(it)), Factor::ALL.map(|it| costs.heuristic(it)));
    measured[at] = measured[at].map(|_| number);
    heuristic[at] = if old > 0.0 { heuristic[at] / old * number } else { number };
    Costs::new(measured, heuristic)
}

fn weights(pricing: &Pricing) -> [f64; 3] {
    match pricing.ranking() {
        Ranking::Weighted(weights) => weights,
        Ranking::InOrder(_) => [1.0; 3],
    }
}

fn total(costs: &Costs, pricing: &Pricing) -> f64 {
    Factor::ALL.into_iter().zip(weights(pricing)).map(|(factor, weight)| figure(costs, factor) * weight).sum()
}

/// What was free has no proportions, and is charged to the CPU.
fn with_total(costs: Costs, pricing: &Pricing, number: f64) -> Costs {
    match (total(&costs, pricing), weights(pricing)[Factor::Cpu as usize]) {
        (old, _) if old > 0.0 => costs * (number / old),
        (_, weight) if weight > 0.0 => with_figure(costs, Factor::Cpu, number / weight),
        _ => costs,
    }
}
