//! Plans and rows for people.

use std::io::{self, Write};

use datafusion::arrow::record_batch::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;
use vaterite_datafusion::{ActualRows, ChangeBatch, Explanation, QueryResult, Role};
use vaterite_planner::cost::{Basis, Costs, Factor, Ranking};

use super::milliseconds;
use crate::failure::Failure;

/// Deeper nodes state their depth instead, which keeps the text linear in the size of the plan.
const DEEPEST_INDENT: usize = 64;
const MOST_KEYS_SHOWN: usize = 3;

pub(crate) fn explanation(explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    for phase in &explanation.phases {
        let fired: Vec<String> = phase.fired.iter().map(|(rule, times)| format!("{rule} x{times}")).collect();
        let fired = if fired.is_empty() { "no rule fired".to_owned() } else { fired.join(", ") };
        writeln!(out, "Phase {} {}: {fired}\n{}", phase.name, phase.stop, phase.plan)?;
    }
    plan(explanation, out)?;
    for stage in &explanation.stages {
        let content = stage.content.join("\n                 ");
        writeln!(
            out,
            "\nStage {}\n  content:       {content}\n  ship strategy: {}",
            stage.number, stage.ship_strategy
        )?;
    }
    if !explanation.stages.is_empty() {
        writeln!(out)?;
    }
    for (phase, reason) in &explanation.cut_short {
        writeln!(out, "The {phase} phase {reason}.")?;
    }
    let planning = milliseconds(explanation.planning);
    let counters = &explanation.counters;
    match (&explanation.fallback, explanation.plan.source) {
        (Some(reason), _) => writeln!(out, "Left to stock planning, in {planning:.1} ms: {reason}"),
        (None, None) => writeln!(out, "Planned by DataFusion in {planning:.1} ms."),
        (None, Some(_)) => writeln!(
            out,
            "Planned in {planning:.1} ms. Metadata: {} dispatch, {} calls, {} hits, {} regenerations in {:.1} ms.",
            explanation.backend,
            counters.calls,
            counters.hits,
            counters.regenerations,
            milliseconds(counters.compile_time),
        ),
    }?;
    if let Some(execution) = explanation.execution {
        writeln!(out, "Ran and counted in {:.1} ms.", milliseconds(execution))?;
    }
    writeln!(out)
}

fn plan(explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    let (root, ranking, blocks) = (&explanation.plan, explanation.ranking, &explanation.blocks);
    let column = |text: Option<String>| text.map_or_else(String::new, |text| format!("{text:>16}  "));
    let heading = column(root.actual.map(|_| "actual".to_owned()));
    let (title, width) = match ranking {
        Some(Ranking::InOrder(_)) => ("network, disk, cpu  ", 28),
        Some(_) => ("cost  ", 11),
        None => ("", 0),
    };
    writeln!(out, "{:>13}  {heading}{:<10}  {:>10}  {title:>width$}plan", "rows", "source", "size")?;
    for (depth, node) in root.walk() {
        let source = node.source.map_or_else(String::new, |source| source.to_string());
        let (rows, size) = (node.rows.map_or("?".into(), count), node.bytes.map_or("?".into(), size));
        let actual = column(node.actual.map(actual));
        let cost = ranking.zip(node.cost).map_or_else(String::new, |(ranking, costs)| cost(ranking, &costs) + "  ");
        let indent = "  ".repeat(depth.min(DEEPEST_INDENT));
        write!(out, "{rows:>13}  {actual}{source:<10}  {size:>10}  {cost:>width$}{indent}")?;
        if depth > DEEPEST_INDENT {
            write!(out, "(depth {depth}) ")?;
        }
        if let Some(position) = blocks.iter().position(|&block| block == node.id).filter(|_| blocks.len() > 1) {
            write!(out, "block {}: ", position + 1)?;
        }
        if node.role == Role::Subquery {
            write!(out, "subquery {}: ", node.id)?;
        }
        write!(out, "{}", format!("{} {}", node.op, node.detail.replace('\n', "\\n")).trim_end())?;
        if !node.unique_keys.is_empty() {
            let shown = node.unique_keys.iter().take(MOST_KEYS_SHOWN);
            let keys: Vec<String> = shown.map(|key| format!("({})", key.join(", "))).collect();
            let more = if node.unique_keys.len() > MOST_KEYS_SHOWN { " ..." } else { "" };
            write!(out, "  unique {}{more}", keys.join(" "))?;
        }
        if !node.time_attributes.is_empty() {
            write!(out, "  time ({})", node.time_attributes.join(", "))?;
        }
        if let Some(changes) = node.changes {
            write!(out, "  emits {changes}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// The figures that the ranking compares. A heuristic one is marked with `~`.
fn cost(ranking: Ranking, costs: &Costs) -> String {
    let short = |figure: f64| if figure < 1e4 { format!("{figure:.0}") } else { format!("{figure:.1e}") };
    let Ranking::InOrder(bases) = ranking else { return ranking.total(costs).map_or("?".into(), short) };
    let figure = |(factor, basis)| match costs.measured(factor).filter(|_| basis == Basis::Measured) {
        Some(measured) => short(measured),
        None => format!("~{}", short(costs.heuristic(factor))),
    };
    Factor::ALL.into_iter().zip(bases).map(figure).collect::<Vec<_>>().join(", ")
}

fn actual(actual: ActualRows) -> String {
    let seen = count(actual.seen() as f64);
    match actual {
        ActualRows::Complete(_) => seen,
        ActualRows::Repeated(_) => format!("{seen} in all"),
        ActualRows::NotRun => "not run".to_owned(),
        _ => format!(">= {seen}"),
    }
}

/// A number of rows, with its thousands apart.
pub(crate) fn count(rows: f64) -> String {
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

fn size(bytes: f64) -> String {
    let units = ["KiB", "MiB", "GiB", "TiB"].into_iter().zip(1..);
    let mut scaled = units.map(|(unit, power)| (bytes / 1024f64.powi(power), unit));
    match scaled.find(|(value, _)| *value < 1024.0) {
        _ if bytes < 1024.0 => format!("{bytes:.0} B"),
        Some((value, unit)) => format!("{value:.1} {unit}"),
        None => format!("{bytes:.1e} B"),
    }
}

pub(crate) fn result(result: &QueryResult, out: &mut impl Write) -> Result<(), Failure> {
    // The header comes from the first batch, so there has to be one.
    let batches = [&[RecordBatch::new_empty(result.schema.clone())][..], &result.batches].concat();
    let table = pretty_format_batches_with_options(&batches, &FormatOptions::default().with_null("NULL"))?;
    Ok(writeln!(out, "{table}")?)
}

/// A line for each, as in `+I (1, 3)`.
pub(crate) fn changes(changes: &ChangeBatch, out: &mut impl Write) -> Result<(), Failure> {
    let options = FormatOptions::default().with_null("NULL");
    let columns = changes.rows.columns().iter().map(|array| ArrayFormatter::try_new(array, &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    for (row, kind) in changes.kinds.iter().enumerate() {
        let values = columns.iter().map(|column| column.value(row).try_to_string()).collect::<Result<Vec<_>, _>>()?;
        writeln!(out, "{kind} ({})", values.join(", ").replace('\n', "\\n"))?;
    }
    Ok(())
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
