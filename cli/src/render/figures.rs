//! Numbers and summaries as text, shared by the text, HTML and Graphviz formats.

use vaterite_datafusion::{ActualRows, Explanation, PhasePlan, PlanNode, Role, Usage};
use vaterite_planner::cost::{Basis, Costs, Factor, Ranking};

use super::milliseconds;

/// Sentences on how the query was planned and run.
pub(super) fn summary(explanation: &Explanation) -> Vec<String> {
    let cut_short = explanation.cut_short.iter().map(|(phase, reason)| format!("The {phase} phase {reason}."));
    let planning = milliseconds(explanation.planning);
    let counters = &explanation.counters;
    let planned = match (&explanation.fallback, explanation.plan.source) {
        (Some(reason), _) => format!("Left to stock planning, in {planning:.1} ms: {reason}"),
        (None, None) => format!("Planned by DataFusion in {planning:.1} ms."),
        (None, Some(_)) => format!(
            "Planned in {planning:.1} ms. Metadata: {} dispatch, {} calls, {} hits, {} regenerations in {:.1} ms.",
            explanation.backend,
            counters.calls,
            counters.hits,
            counters.regenerations,
            milliseconds(counters.compile_time),
        ),
    };
    let ran = explanation.execution.map(|time| format!("Ran and counted in {:.1} ms.", milliseconds(time)));
    cut_short.chain([planned]).chain(ran).collect()
}

pub(super) fn fired(phase: &PhasePlan) -> String {
    let fired: Vec<String> = phase.fired.iter().map(|(rule, times)| format!("{rule} x{times}")).collect();
    if fired.is_empty() { "no rule fired".to_owned() } else { fired.join(", ") }
}

/// As in `row_count by planes.toml`.
pub(super) fn overridden(node: &PlanNode) -> Option<String> {
    let each: Vec<String> = node.overrides.iter().map(|it| format!("{} by {}", it.kind, it.provider)).collect();
    (!each.is_empty()).then(|| each.join(", "))
}

/// A line for each answer that the node's row count follows from.
pub(super) fn reasons(node: &PlanNode) -> impl Iterator<Item = String> {
    let input_rows: Vec<String> =
        node.inputs.iter().filter(|it| it.role == Role::Input).map(|it| it.rows.map_or("?".into(), count)).collect();
    node.reasons.iter().map(move |reason| {
        let figure = |value: f64| if value < 1.0 { significant(value) } else { count(value) };
        let mut line = match &*reason.subject {
            "" => reason.kind.clone(),
            subject => format!("{} of {subject}", reason.kind),
        };
        line += &format!(": {} ({})", reason.value.map_or("unknown".into(), figure), reason.source);
        line += &match &reason.handler {
            Some((provider, class)) => format!(", by {provider} for {class}"),
            None => ", by no handler".to_owned(),
        };
        if reason.subject.is_empty() && !input_rows.is_empty() {
            line += &format!(", from {} rows", input_rows.join(" and "));
        }
        if !reason.missing.is_empty() {
            line += &format!("; missing: {}", reason.missing.join(", "));
        }
        line
    })
}

/// A share, with two digits after its leading zeros.
fn significant(share: f64) -> String {
    format!("{share:.1e}").parse::<f64>().unwrap_or(share).to_string()
}

/// As in `skipped 5,900 rows`.
pub(super) fn skipped(node: &PlanNode) -> Option<String> {
    node.skipped_rows().map(|rows| format!("skipped {} rows", count(rows as f64)))
}

/// The estimate, and beside it the count if there is one.
pub(super) fn rows(node: &PlanNode) -> String {
    let estimate = node.rows.map_or("?".into(), count);
    match node.actual {
        Some(counted @ ActualRows::NotRun) => format!("est. {estimate}, {}", actual(counted)),
        Some(counted) => format!("est. {estimate}, got {}", actual(counted)),
        None if estimate == "1" => "1 row".to_owned(),
        None => format!("{estimate} rows"),
    }
}

/// The figures that the ranking compares. A heuristic one is marked with `~`.
pub(super) fn cost(ranking: Ranking, costs: &Costs) -> String {
    let short = |figure: f64| if figure < 1e4 { format!("{figure:.0}") } else { format!("{figure:.1e}") };
    let Ranking::InOrder(bases) = ranking else { return ranking.total(costs).map_or("?".into(), short) };
    let figure = |(factor, basis)| match costs.measured(factor).filter(|_| basis == Basis::Measured) {
        Some(measured) => short(measured),
        None => format!("~{}", short(costs.heuristic(factor))),
    };
    Factor::ALL.into_iter().zip(bases).map(figure).collect::<Vec<_>>().join(", ")
}

pub(super) fn actual(actual: ActualRows) -> String {
    let seen = count(actual.seen() as f64);
    match actual {
        ActualRows::Complete(_) => seen,
        ActualRows::Repeated(_) => format!("{seen} in all"),
        ActualRows::Filtered(_) => format!("{seen} filtered"),
        ActualRows::NotRun => "not run".to_owned(),
        _ => format!(">= {seen}"),
    }
}

pub(super) fn time(usage: Usage) -> String {
    format!("{:.1} ms", milliseconds(usage.elapsed))
}

/// The bytes that a node has spilled, if any.
pub(super) fn spilled(node: &PlanNode) -> Option<String> {
    node.usage.filter(|usage| usage.spilled_bytes > 0).map(|usage| size(usage.spilled_bytes as f64))
}

/// A number of rows, with thousands separators.
pub fn count(rows: f64) -> String {
    if rows >= 1e10 {
        return format!("{rows:.2e}");
    }
    if rows < 10.0 && rows.fract() != 0.0 {
        return format!("{rows:.1}");
    }
    let mut text = format!("{rows:.0}");
    for position in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(position, ',');
    }
    text
}

pub(super) fn size(bytes: f64) -> String {
    let units = ["KiB", "MiB", "GiB", "TiB"].into_iter().zip(1..);
    let mut scaled = units.map(|(unit, power)| (bytes / 1024f64.powi(power), unit));
    match scaled.find(|(value, _)| *value < 1024.0) {
        _ if bytes < 1024.0 => format!("{bytes:.0} B"),
        Some((value, unit)) => format!("{value:.1} {unit}"),
        None => format!("{bytes:.1e} B"),
    }
}

#[cfg(test)]
mod tests {
    use super::{count, size};

    #[test]
    fn figures_stay_short_and_readable() {
        assert_eq!([0.0, 0.26, 999.6, 1_234_567.0, 2.5e12].map(count), ["0", "0.3", "1,000", "1,234,567", "2.50e12"]);
        assert_eq!([0.0, 1023.0, 1536.0, 3e9, 1e30].map(size), ["0 B", "1023 B", "1.5 KiB", "2.8 GiB", "1.0e30 B"]);
    }
}
