//! Each side against stock, over all queries.

use std::process::ExitCode;

use crate::side::Timing;

/// How far stock may be from itself before the machine counts as too noisy.
const TOLERATED_DRIFT: f64 = 0.05;
/// Added to both times of a query before the worst is found, so that the shortest do not decide that.
const ALLOWANCE_MS: f64 = 20.0;

/// `all` has the name of each query and its timing on each side. The first two sides are stock.
pub(crate) fn print(names: &[&str], all: &[(String, Vec<Timing>)]) -> ExitCode {
    let seconds = |side: usize| all.iter().map(|(_, best)| best[side].total).sum::<f64>() / 1e3;
    let speed = |side: usize| seconds(0) / seconds(side);
    let mean_speed = |side: usize| {
        (all.iter().map(|(_, best)| (best[0].total / best[side].total).ln()).sum::<f64>() / all.len() as f64).exp()
    };
    println!();
    for (side, name) in names.iter().enumerate() {
        print!(
            "{name}: {:.2} s, {:.2}x in total, {:.2}x in geometric mean",
            seconds(side),
            speed(side),
            mean_speed(side)
        );
        let mut planning: Vec<f64> = all.iter().map(|(_, best)| best[side].planning).collect();
        planning.sort_by(f64::total_cmp);
        if let Some(median) = planning.get(planning.len() / 2).filter(|median| median.is_finite()) {
            print!("; median planning {median:.2} ms");
        }
        let stopped = all.iter().filter(|(_, best)| best[side].rows.is_none()).count();
        if stopped > 0 {
            print!("; {stopped} stopped");
        }
        let slowness = |best: &[Timing]| (best[side].total + ALLOWANCE_MS) / (best[0].total + ALLOWANCE_MS);
        match all.iter().map(|(query, best)| (query, slowness(best))).max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((query, slowness)) if side > 0 => println!("; at worst {slowness:.2}x stock's time, on {query}"),
            _ => println!(),
        }
    }
    if [speed(1), mean_speed(1)].iter().any(|ratio| (ratio - 1.0).abs() > TOLERATED_DRIFT) {
        eprintln!("compare: stock differs from itself, so the machine is too busy for these figures");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
