//! What a click on a node shows.

use std::io::{self, Write};

use vaterite_datafusion::{Explanation, PlanNode, Role};
use vaterite_metadata::Source;
use vaterite_planner::cost::{Costs, Factor, Ranking};

use super::escaped::Escaped;
use crate::render::figures::{actual, count, reasons, rows, size, spilled, time};
use crate::render::graph::{Graph, Vertex};

pub(super) fn write(graph: &Graph<'_>, explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    legend(graph, explanation, out)?;
    for vertex in &graph.vertices {
        let node = vertex.node;
        write!(
            out,
            r#"<section class="details" hidden><h2>{} <small>node {}</small></h2>"#,
            Escaped(&node.op),
            node.id
        )?;
        if !node.detail.is_empty() {
            write!(out, "<pre>{}</pre>", Escaped(&node.detail))?;
        }
        facts("Result", result(vertex), out)?;
        facts("Provenance", provenance(graph, vertex), out)?;
        if !node.reasons.is_empty() {
            write!(out, "<h3>Why this estimate</h3><ul>")?;
            reasons(node).try_for_each(|reason| write!(out, "<li>{}</li>", Escaped(reason)))?;
            write!(out, "</ul>")?;
        }
        links("Filtered by", graph, graph.filtering(vertex).into_iter().map(|it| (it, Role::Input)), out)?;
        if let Some(ranking) = explanation.ranking {
            costs(ranking, node, &explanation.plan, out)?;
        }
        let inputs = vertex.inputs.iter().map(|&edge| (graph.edges[edge].input, graph.edges[edge].role));
        links("Inputs", graph, inputs, out)?;
        links("Readers", graph, vertex.readers.iter().map(|&edge| (graph.edges[edge].reader, Role::Input)), out)?;
        writeln!(out, "</section>")?;
    }
    Ok(())
}

fn legend(graph: &Graph<'_>, explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    let is_counted = explanation.plan.actual.is_some();
    let nodes = graph.vertices.len();
    let rows = if is_counted { "actual" } else { "estimated" };
    writeln!(out, r#"<section class="legend"><h2>{nodes} node{}</h2>"#, if nodes == 1 { "" } else { "s" })?;
    if graph.is_outline {
        writeln!(out, "<p>Projections and exchanges that only pass rows on are left out.</p>")?;
    }
    writeln!(out, "<p>Select a node for its metadata, provenance and cost.</p>")?;
    writeln!(out, "<p>Rows flow upward. The wider an edge, the more {rows} rows. A dashed one is a subquery.</p>")?;
    if !graph.blocks().is_empty() {
        writeln!(out, "<p>Nodes of one colour are a shared block, which is computed once.</p>")?;
    }
    if graph.slowest.is_some() {
        writeln!(
            out,
            "<p>The more orange a node, the longer it took. A green badge counts the rows that a scan skipped.</p>"
        )?;
    }
    if graph.worst_miss.is_some() {
        writeln!(out, "<p>The worst estimate is red. Others that are off by a factor of 2 or more are amber.</p>")?;
    } else if is_counted {
        writeln!(out, "<p>No estimate differs from the count of a node that ran to its end.</p>")?;
    }
    let controls = [
        ("Drag, scroll", "Pan"),
        ("Ctrl + scroll, +, −", "Zoom"),
        ("0", "Fit"),
        ("Tab, Enter", "Select a node"),
        ("Arrows", "Go to a reader, an input or a neighbour"),
        ("Esc", "Select none"),
    ];
    facts("Controls", controls.map(|(keys, effect)| (keys, Some(effect.to_owned()))), out)?;
    writeln!(out, "</section>")
}

/// A name, and its value if there is one.
type Fact<'a> = (&'a str, Option<String>);

fn result(vertex: &Vertex<'_>) -> [Fact<'static>; 11] {
    let node = vertex.node;
    let keys: Vec<String> = node.unique_keys.iter().map(|key| format!("({})", key.join(", "))).collect();
    [
        ("Estimated rows", Some(node.rows.map_or("unknown".into(), count))),
        ("Actual rows", node.actual.map(actual)),
        ("Skipped rows", node.skipped_rows().map(|rows| count(rows as f64))),
        ("Miss", vertex.miss().map(|miss| miss.to_string())),
        ("Time", node.usage.map(time)),
        ("Peak memory", node.usage.map(|usage| size(usage.peak_bytes as f64))),
        ("Spilled", spilled(node)),
        ("Estimated size", node.bytes.map(size)),
        ("Unique keys", (!keys.is_empty()).then(|| keys.join("\n"))),
        ("Time attributes", (!node.time_attributes.is_empty()).then(|| node.time_attributes.join(", "))),
        ("Emits", node.changes.map(|changes| changes.to_string())),
    ]
}

fn provenance<'a>(graph: &Graph<'_>, vertex: &Vertex<'a>) -> impl Iterator<Item = Fact<'a>> {
    let source = vertex.node.source.map_or("DataFusion's estimate".to_owned(), |source| match source {
        Source::Exact => format!("{source}: it follows from the plan"),
        Source::Hint => format!("{source}: stated by a hint or a provider"),
        Source::Default => format!("{source}: a constant stands in for missing statistics"),
        _ => source.to_string(),
    });
    let overrides = vertex.node.overrides.iter().map(|it| (it.kind.as_str(), Some(format!("by {}", it.provider))));
    let block = ("Computed in", vertex.block.map(|block| graph.caption(block)));
    [("Source of rows", Some(source))].into_iter().chain(overrides).chain([block])
}

fn facts<'a>(title: &str, facts: impl IntoIterator<Item = Fact<'a>>, out: &mut impl Write) -> io::Result<()> {
    write!(out, "<h3>{title}</h3><dl>")?;
    for (name, value) in facts.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        write!(out, "<dt>{}</dt><dd>{}</dd>", Escaped(name), Escaped(value))?;
    }
    write!(out, "</dl>")
}

fn costs(ranking: Ranking, node: &PlanNode, root: &PlanNode, out: &mut impl Write) -> io::Result<()> {
    let Some((own, all)) = node.own_cost.zip(node.cost) else { return Ok(()) };
    write!(out, "<h3>Cost</h3><table><tr><td><th>Own<th>With inputs")?;
    let mut row = |name: &str, figure: &dyn Fn(&Costs) -> String| {
        write!(out, "<tr><th>{name}<td>{}<td>{}", figure(&own), figure(&all))
    };
    for factor in Factor::ALL {
        let heuristic = |costs: &Costs| format!("~{}", count(costs.heuristic(factor)));
        row(&factor.to_string(), &|costs| costs.measured(factor).map_or_else(|| heuristic(costs), count))?;
    }
    if let Some(whole) = root.cost.and_then(|costs| ranking.total(&costs)).filter(|&whole| whole > 0.0) {
        row("total", &|costs| ranking.total(costs).map_or("?".into(), count))?;
        row("of the plan", &|costs| {
            ranking.total(costs).map_or("?".into(), |it| format!("{:.1} %", 100.0 * it / whole))
        })?;
    }
    write!(out, "</table>")
}

fn links(
    title: &str,
    graph: &Graph<'_>,
    targets: impl ExactSizeIterator<Item = (usize, Role)>,
    out: &mut impl Write,
) -> io::Result<()> {
    if targets.len() == 0 {
        return Ok(());
    }
    write!(out, "<h3>{title}</h3><ol>")?;
    for (position, role) in targets {
        let node = graph.vertices[position].node;
        let role = if role == Role::Subquery { format!("subquery {}, ", node.id) } else { String::new() };
        let op = Escaped(&node.op);
        let rows = Escaped(rows(node));
        write!(out, r#"<li><button data-goto="{position}">{op}</button> {role}{rows}</li>"#)?;
    }
    write!(out, "</ol>")
}
