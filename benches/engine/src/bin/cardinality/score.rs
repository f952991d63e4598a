//! The q-error of estimates, and tables of it.

use std::io::{self, Write};

use crate::workload::Case;

/// An estimate, or none, for each case of a workload.
pub(crate) struct Estimator {
    pub(crate) name: &'static str,
    pub(crate) estimates: Vec<Option<f64>>,
    /// The median, where it was measured.
    pub(crate) planning_ms: Option<f64>,
}

/// By what factor an estimate is off. Both figures are first raised to one row.
fn q_error(estimate: f64, truth: f64) -> f64 {
    let ratio = estimate.max(1.0) / truth.max(1.0);
    ratio.max(ratio.recip())
}

pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// The geometric mean, the median, the 90th percentile by nearest rank, and the maximum.
fn summary(mut errors: Vec<f64>) -> Option<[f64; 4]> {
    errors.sort_by(f64::total_cmp);
    let (max, p90) = (*errors.last()?, errors[(errors.len() * 90).div_ceil(100) - 1]);
    let mean = (errors.iter().map(|error| error.ln()).sum::<f64>() / errors.len() as f64).exp();
    Some([mean, median(errors)?, p90, max])
}

fn figure(value: f64) -> String {
    if value < 100.0 { format!("{value:.2}") } else { format!("{value:.0}") }
}

/// A line for each estimator, over the cases of `class`, or over all.
pub(crate) fn table(
    title: &str,
    class: Option<&str>,
    cases: &[Case],
    estimators: &[Estimator],
    out: &mut impl Write,
) -> io::Result<()> {
    let is_scored = |case: &Case| class.is_none_or(|class| case.class == class);
    let count = cases.iter().filter(|case| is_scored(case)).count();
    let title = format!("{title}, {count} queries");
    writeln!(out, "{title:<38} {:>8} {:>8} {:>8} {:>10}", "geomean", "median", "p90", "max")?;
    for Estimator { name, estimates, planning_ms } in estimators {
        let scored = cases.iter().zip(estimates).filter(|(case, _)| is_scored(case));
        let errors: Vec<f64> = scored.filter_map(|(case, rows)| Some(q_error((*rows)?, case.true_rows))).collect();
        let missing = count - errors.len();
        let [mean, median, p90, max] = summary(errors).map_or(["-"; 4].map(String::from), |it| it.map(figure));
        write!(out, "  {name:<36} {mean:>8} {median:>8} {p90:>8} {max:>10}")?;
        if let (None, Some(planning)) = (class, planning_ms) {
            write!(out, "  median planning {planning:.2} ms")?;
        }
        if missing > 0 {
            write!(out, "  {missing} missing")?;
        }
        writeln!(out)?;
    }
    writeln!(out)
}

/// The `count` cases on which `estimator` is furthest off.
pub(crate) fn worst(count: usize, cases: &[Case], estimator: &Estimator, out: &mut impl Write) -> io::Result<()> {
    let estimated = cases.iter().zip(&estimator.estimates).filter_map(|(case, rows)| Some((case, (*rows)?)));
    let mut ranked: Vec<_> = estimated.map(|(case, rows)| (q_error(rows, case.true_rows), case, rows)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    writeln!(out, "Worst of {}:", estimator.name)?;
    for (error, Case { id, class, sql, true_rows, .. }, rows) in ranked.into_iter().take(count) {
        writeln!(out, "  {id} {class}: q-error {}, {rows:.1} rows for {true_rows}\n    {sql}", figure(error))?;
    }
    writeln!(out)
}

#[cfg(test)]
mod tests {
    use super::{q_error, summary};

    #[test]
    fn errors_are_symmetric_and_count_from_one_row() {
        let errors = [(5.0, 20.0), (20.0, 5.0), (0.0, 3.0), (0.2, 0.0)].map(|(a, b)| q_error(a, b));
        assert_eq!(errors, [4.0, 4.0, 3.0, 1.0]);
    }

    #[test]
    fn the_median_interpolates_and_the_percentile_does_not() {
        let [mean, rest @ ..] = summary((0..10).rev().map(|power| 4f64.powi(power)).collect()).unwrap();
        assert!((mean - 512.0).abs() < 1e-9);
        assert_eq!(rest, [640.0, 65536.0, 262144.0]);
        assert_eq!(summary(Vec::new()), None);
    }
}
