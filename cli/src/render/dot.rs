//! A Graphviz graph for each query.

use std::io::{self, Write};

use vaterite_datafusion::{Explanation, Role};

use super::figures::{cost, overridden, rows, size, summary};
use super::graph::Graph;
use super::label::wrapped;

const COLUMNS: usize = 60;
/// Of each text in a label. Graphviz refuses very long strings.
const MOST_LINES: usize = 12;

pub(super) fn explanation(place: &str, explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    let graph = Graph::of(explanation);
    let title = label([place.to_owned()].into_iter().chain(summary(explanation)));
    writeln!(out, "digraph plan {{\n  graph [label={title}, labelloc=t, fontname=Helvetica, ordering=out];")?;
    writeln!(out, r#"  node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica, fontsize=11];"#)?;
    writeln!(out, r##"  edge [dir=none, color="#8b98a9"];"##)?;
    for (position, vertex) in graph.vertices.iter().enumerate() {
        let node = vertex.node;
        let miss = graph.worst_miss_at(position);
        let priced = explanation.ranking.zip(node.cost).map(|(ranking, it)| format!("cost {}", cost(ranking, &it)));
        let figures = [Some(rows(node)), node.source.map(|source| source.to_string()), node.bytes.map(size), priced];
        let texts = [
            Some(node.op.clone()),
            Some(node.detail.clone()),
            Some(figures.into_iter().flatten().collect::<Vec<_>>().join("; ")),
            node.changes.map(|changes| format!("emits {changes}")),
            overridden(node),
            miss.map(|miss| format!("worst miss: {miss}")),
        ];
        let mark = if miss.is_some() { r##", color="#c62828", penwidth=3"## } else { "" };
        writeln!(out, "  n{} [label={}{mark}];", node.id, label(texts.into_iter().flatten()))?;
    }
    for block in graph.blocks() {
        let caption = label([graph.caption(block)]);
        let colour = block.colour();
        write!(out, r#"  subgraph cluster_{} {{ label={caption}; labeljust=l; bgcolor="{colour}";"#, block.number)?;
        for member in graph.vertices.iter().filter(|vertex| vertex.block == Some(block)) {
            write!(out, " n{};", member.node.id)?;
        }
        writeln!(out, " }}")?;
    }
    for edge in &graph.edges {
        let [reader, input] = [edge.reader, edge.input].map(|position| graph.vertices[position].node.id);
        let style = if edge.role == Role::Subquery { ", style=dashed" } else { "" };
        writeln!(out, "  n{reader} -> n{input} [penwidth={:.1}{style}];", graph.width(edge))?;
    }
    writeln!(out, "}}")
}

/// A quoted string, with each text on lines of its own. Graphviz expands entities too, as well as `\N` and its like.
fn label(texts: impl IntoIterator<Item = String>) -> String {
    let lines = texts.into_iter().flat_map(|text| wrapped(&text, COLUMNS, MOST_LINES));
    let escaped = lines.map(|line| line.replace('\\', r"\\").replace('"', r#"\""#).replace('&', "&amp;"));
    format!("\"{}\"", escaped.collect::<Vec<_>>().join(r"\n"))
}
