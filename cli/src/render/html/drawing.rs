//! The graph, as SVG.

use std::io::{self, Write};

use dagre::Point;
use vaterite_datafusion::Role;

use super::escaped::Escaped;
use super::layout::{Layout, NODE_HEIGHT, NODE_WIDTH};
use crate::render::figures::{overridden, rows, skipped, time};
use crate::render::graph::Graph;
use crate::render::label::{shortened, wrapped};

/// What fits a node, in the fonts of `page.css`.
const COLUMNS: usize = 33;
const TITLE_COLUMNS: usize = 27;
const TIME_COLUMNS: usize = 8;
const DISTANT_COLUMNS: usize = 13;
const BADGE_COLUMNS: usize = 34;
const BADGE_COLUMN_WIDTH: f64 = 6.1;
/// Around the nodes, with room for badges.
const MARGIN: f64 = 24.0;
/// An estimate that is off by less is not worth the reader's attention.
const NOTABLE_FACTOR: f64 = 2.0;

pub(super) fn write(graph: &Graph<'_>, out: &mut impl Write) -> io::Result<()> {
    let layout = Layout::of(graph);
    let span = |coordinate: fn(&Point) -> f64, size: f64| {
        let all = || layout.centres.iter().chain(layout.passages.iter().flatten()).map(coordinate);
        let least = all().fold(f64::MAX, f64::min);
        let most = all().fold(f64::MIN, f64::max);
        (least - size / 2.0 - MARGIN, most - least + size + 2.0 * MARGIN)
    };
    let ((left, width), (top, height)) = (span(|it| it.x, NODE_WIDTH), span(|it| it.y, NODE_HEIGHT));
    writeln!(out, r#"<svg class="graph" viewBox="{left:.0} {top:.0} {width:.0} {height:.0}" aria-label="Plan">"#)?;
    (0..graph.vertices.len()).try_for_each(|reader| edges(graph, &layout, reader, out))?;
    layout.centres.iter().enumerate().try_for_each(|(position, centre)| node(graph, position, centre, out))?;
    writeln!(out, "</svg>")
}

/// They leave the reader side by side, in the order of where they go. If that is not their own, they are numbered.
fn edges(graph: &Graph<'_>, layout: &Layout, reader: usize, out: &mut impl Write) -> io::Result<()> {
    let heading = |edge: usize| layout.passages[edge].first().unwrap_or(&layout.centres[graph.edges[edge].input]).x;
    let mut leaving: Vec<(usize, usize)> = graph.vertices[reader].inputs.iter().copied().zip(1..).collect();
    leaving.sort_by(|&(one, _), &(other, _)| heading(one).total_cmp(&heading(other)));
    let is_in_order = leaving.is_sorted();
    for (port, &(position, number)) in leaving.iter().enumerate() {
        let edge = &graph.edges[position];
        let from = &layout.centres[reader];
        let input = edge.input;
        let half = NODE_HEIGHT / 2.0;
        let offset = NODE_WIDTH * ((port as f64 + 0.5) / leaving.len() as f64 - 0.5);
        let mut x = from.x + offset;
        let mut y = from.y + half;
        if !is_in_order {
            // Towards the middle of the reader, since the edge mostly bends away from it.
            let x = x - offset.signum() * (graph.width(edge) / 2.0 + 10.0);
            let y = y + 13.0;
            write!(out, r#"<text class="port" x="{x:.0}" y="{y:.0}">{number}</text>"#)?;
        }
        let class = if edge.role == Role::Subquery { "edge subquery" } else { "edge" };
        write!(out, r#"<path class="{class}" data-reader="{reader}" data-input="{input}" d="M{x:.0} {y:.0}"#)?;
        let passages = layout.passages[position].iter().map(|point| (point, point.y + half));
        for (point, bottom) in passages.chain([(&layout.centres[input], layout.centres[input].y)]) {
            let next = point.x;
            let top = point.y - half;
            let middle = y.midpoint(top);
            write!(out, "C{x:.0} {middle:.0} {next:.0} {middle:.0} {next:.0} {top:.0}V{bottom:.0}")?;
            (x, y) = (next, bottom);
        }
        let width = graph.width(edge);
        let title = Escaped(rows(graph.vertices[input].node));
        writeln!(out, r#"" style="--width:{width:.1}px"><title>{title}</title></path>"#)?;
    }
    Ok(())
}

fn node(graph: &Graph<'_>, position: usize, centre: &Point, out: &mut impl Write) -> io::Result<()> {
    let vertex = &graph.vertices[position];
    let worst = graph.worst_miss_at(position);
    let node = vertex.node;
    let rows = rows(vertex.node);
    let class = match vertex.miss() {
        _ if worst.is_some() => "node worst",
        Some(miss) if miss.factor() >= NOTABLE_FACTOR => "node missed",
        _ => "node",
    };
    let x = centre.x - NODE_WIDTH / 2.0;
    let y = centre.y - NODE_HEIGHT / 2.0;
    let name = Escaped(format!("{}, {rows}", node.op));
    let heat = graph.heat(vertex);
    let fill = heat.as_deref().or(vertex.block.map(|block| block.colour())).unwrap_or("#fff");
    write!(out, r#"<g class="{class}" transform="translate({x:.0} {y:.0})" "#)?;
    write!(out, r#"tabindex="0" role="button" aria-label="{name}">"#)?;
    write!(out, r#"<rect class="box" width="{NODE_WIDTH}" height="{NODE_HEIGHT}" rx="6" fill="{fill}"/>"#)?;
    if let Some(colour) = vertex.block.filter(|_| heat.is_some()).map(|block| block.colour()) {
        write!(out, r#"<rect x="1" y="3" width="6" height="{}" rx="3" fill="{colour}"/>"#, NODE_HEIGHT - 6.0)?;
    }
    if let Some(time) = node.usage.map(time) {
        write!(out, r#"<text class="detail" x="{}" y="18" text-anchor="end">{time}</text>"#, NODE_WIDTH - 7.0)?;
    }
    let title_columns = if node.usage.is_some() { TITLE_COLUMNS - TIME_COLUMNS } else { TITLE_COLUMNS };
    let mut text = |class: &str, y: u32, text: String| {
        write!(out, r#"<text class="{class}" x="9" y="{y}">{}</text>"#, Escaped(text))
    };
    text("op", 18, shortened(&node.op, title_columns))?;
    wrapped(&node.detail, COLUMNS, 2).into_iter().zip([33, 46]).try_for_each(|(line, y)| text("detail", y, line))?;
    text("rows", 63, shortened(&rows, COLUMNS))?;
    // From afar, a scan is better known by its table.
    let table = node.detail.split(' ').next().filter(|_| node.op.ends_with("Scan"));
    text("distant", 46, shortened(table.unwrap_or(&node.op), DISTANT_COLUMNS))?;

    let block = vertex.block.filter(|block| block.root == position).map(|block| ("block", graph.caption(block)));
    let miss = worst.map(|miss| ("miss", format!("worst miss: {miss}")));
    let provider = overridden(node).map(|providers| ("provider", providers));
    let skipped = skipped(node).map(|rows| ("skipped", rows));
    for ((class, text), row) in [block, miss, provider, skipped].into_iter().flatten().zip(0..) {
        badge(class, &text, row, out)?;
    }
    writeln!(out, "</g>")
}

/// Badges pile up on a node's top right corner.
fn badge(class: &str, text: &str, row: u8, out: &mut impl Write) -> io::Result<()> {
    let text = shortened(text, BADGE_COLUMNS);
    let width = text.chars().count() as f64 * BADGE_COLUMN_WIDTH + 12.0;
    let x = NODE_WIDTH - width - 4.0;
    let y = -10 - 16 * i32::from(row);
    write!(out, r#"<g class="badge {class}" transform="translate({x:.0} {y})">"#)?;
    write!(out, r#"<rect width="{width:.0}" height="15" rx="7"/><text x="6" y="11">{}</text></g>"#, Escaped(text))
}
