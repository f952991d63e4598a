//! One page for all plans of a script. Names and literals reach it only as [`Escaped`] markup, never in its script.
//!
//! | File | Job |
//! |---|---|
//! | `layout` | Where nodes and edges go |
//! | `drawing` | The graph, as SVG |
//! | `details` | What a click on a node shows |
//! | `phases` | The plan before and after each phase |
//! | `page.css`, `page.js` | Looks; panning, zooming, finding and selecting |

mod details;
mod drawing;
mod escaped;
mod layout;
mod phases;

use std::io::{self, Write};

use vaterite_datafusion::Explanation;
use vaterite_planner::Stage;

use self::escaped::Escaped;
use super::figures::{summary, time};
use super::graph::Graph;

/// A smaller plan is easy to take in as it is.
const FEWEST_NODES_FOR_OUTLINE: usize = 25;

/// The script comes first, and HTML's end tags are optional, so the page works even if a later statement fails.
pub(super) fn start(out: &mut impl Write) -> io::Result<()> {
    write!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Vaterite plan</title>
<style>
{}</style>
<script>
{}</script>
</head>
<body>
<nav class="statements" aria-label="Statements" hidden></nav>
"#,
        include_str!("page.css"),
        include_str!("page.js"),
    )
}

pub(super) fn end(out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "</body>\n</html>")
}

pub(super) fn empty_page(out: &mut impl Write) -> io::Result<()> {
    start(out)?;
    writeln!(out, r#"<p class="sheet">The script has no query.</p>"#)?;
    end(out)
}

pub(super) fn explanation(place: &str, explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    let class = if explanation.fallback.is_some() { "summary fallback" } else { "summary" };
    writeln!(out, r#"<article class="statement"><header><h1>{}</h1><nav aria-label="Views"></nav>"#, Escaped(place))?;
    writeln!(out, r#"<p class="{class}">{}</p></header>"#, Escaped(summary(explanation).join(" ")))?;
    let whole = Graph::of(explanation);
    let outline = Graph::outline(explanation);
    plan("Plan", &whole, explanation, out)?;
    if whole.vertices.len() >= FEWEST_NODES_FOR_OUTLINE && outline.is_outline {
        plan("Outline", &outline, explanation, out)?;
    }
    if !explanation.phases.is_empty() {
        phases::write(&explanation.phases, out)?;
    }
    if !explanation.stages.is_empty() {
        stages(&explanation.stages, out)?;
    }
    writeln!(out, "</article>")
}

fn plan(view: &str, graph: &Graph<'_>, explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        r#"<section class="plan" data-view="{view}"><div class="tools">
<button data-action="out" aria-label="Zoom out">−</button><button data-action="in" aria-label="Zoom in">+</button>
<button data-action="fit">Fit</button>
<input type="search" placeholder="Find a table, column or operator" aria-label="Find"><output></output>"#
    )?;
    if let Some((position, miss)) = graph.worst_miss {
        let op = Escaped(&graph.vertices[position].node.op);
        writeln!(out, r#"<button class="worst" data-goto="{position}">Worst miss: {op}, {miss}</button>"#)?;
    }
    if let Some(position) = graph.slowest {
        let node = graph.vertices[position].node;
        let time = node.usage.map(time).unwrap_or_default();
        writeln!(out, r#"<button data-goto="{position}">Slowest: {}, {time}</button>"#, Escaped(&node.op))?;
    }
    for block in graph.blocks() {
        let root = block.root;
        let colour = block.colour();
        let caption = graph.caption(block);
        writeln!(out, r#"<button data-goto="{root}" style="background:{colour}">Shared {caption}</button>"#)?;
    }
    writeln!(out, r#"</div><div class="canvas">"#)?;
    drawing::write(graph, out)?;
    writeln!(out, r#"<svg class="map" aria-hidden="true"></svg></div><aside aria-live="polite">"#)?;
    details::write(graph, explanation, out)?;
    writeln!(out, "</aside></section>")
}

fn stages(stages: &[Stage], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, r#"<section class="sheet" data-view="Stages">"#)?;
    for stage in stages {
        let strategy = Escaped(&stage.ship_strategy);
        let content = Escaped(stage.content.join("\n"));
        writeln!(out, "<h2>Stage {} <small>{strategy}</small></h2><pre>{content}</pre>", stage.number)?;
    }
    writeln!(out, "</section>")
}
