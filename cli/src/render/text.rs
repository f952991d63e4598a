//! Plans and changes as plain text.

use std::io::{self, Write};

use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use vaterite_datafusion::{ChangeBatch, Explanation, Role};
use vaterite_planner::cost::Ranking;

use super::figures::{actual, cost, count, fired, overridden, reasons, size, skipped, spilled, summary, time};
use crate::failure::Failure;

/// Deeper nodes state their depth instead, which keeps the text linear in the size of the plan.
const DEEPEST_INDENT: usize = 64;
const MOST_KEYS_SHOWN: usize = 3;

/// Prints the phases, the plan, the stages and a summary.
pub fn explanation(explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    for phase in &explanation.phases {
        writeln!(out, "Phase {} {}: {}\n{}", phase.name, phase.stop, fired(phase), phase.plan)?;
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
    summary(explanation).iter().try_for_each(|sentence| writeln!(out, "{sentence}"))?;
    writeln!(out)
}

fn plan(explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    let root = &explanation.plan;
    let ranking = explanation.ranking;
    let blocks = &explanation.blocks;
    let column = |text: Option<String>| text.map_or_else(String::new, |text| format!("{text:>18}  "));
    let is_metered = root.walk().any(|(_, node)| node.usage.is_some());
    let usage =
        |time: &str, memory: &str| if is_metered { format!("{time:>10}  {memory:>10}  ") } else { String::new() };
    let heading = column(root.actual.map(|_| "actual".to_owned())) + &usage("time", "memory");
    let (title, width) = match ranking {
        Some(Ranking::InOrder(_)) => ("network, disk, cpu  ", 28),
        Some(_) => ("cost  ", 11),
        None => ("", 0),
    };
    writeln!(out, "{:>13}  {heading}{:<10}  {:>10}  {title:>width$}plan", "rows", "source", "size")?;
    for (depth, node) in root.walk() {
        let source = node.source.map_or_else(String::new, |source| source.to_string());
        let rows = node.rows.map_or("?".into(), count);
        let memory = node.usage.map(|usage| size(usage.peak_bytes as f64)).unwrap_or_default();
        let size = node.bytes.map_or("?".into(), size);
        let actual = column(node.actual.map(actual)) + &usage(&node.usage.map(time).unwrap_or_default(), &memory);
        let cost = ranking.zip(node.cost).map_or_else(String::new, |(ranking, costs)| cost(ranking, &costs) + "  ");
        let indent = "  ".repeat(depth.min(DEEPEST_INDENT));
        let figures = format!("{rows:>13}  {actual}{source:<10}  {size:>10}  {cost:>width$}{indent}");
        write!(out, "{figures}")?;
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
        if let Some(spilled) = spilled(node) {
            write!(out, "  spilled {spilled}")?;
        }
        if let Some(skipped) = skipped(node) {
            write!(out, "  {skipped}")?;
        }
        if let Some(overridden) = overridden(node) {
            write!(out, "  [{overridden}]")?;
        }
        writeln!(out)?;
        for reason in reasons(node) {
            writeln!(out, "{:width$}| {}", "", reason.replace('\n', "\\n"), width = figures.len())?;
        }
    }
    Ok(())
}

/// Prints a line for each change, as in `+I (1, 3)`.
pub fn changes(changes: &ChangeBatch, out: &mut impl Write) -> Result<(), Failure> {
    let options = FormatOptions::default().with_null("NULL");
    let columns = changes.rows.columns().iter().map(|array| ArrayFormatter::try_new(array, &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    for (row, kind) in changes.kinds.iter().enumerate() {
        let values = columns.iter().map(|column| column.value(row).try_to_string()).collect::<Result<Vec<_>, _>>()?;
        writeln!(out, "{kind} ({})", values.join(", ").replace('\n', "\\n"))?;
    }
    Ok(())
}
