//! Where nodes and edges go: the root on top, and each input below its readers.

use dagre::graph::GraphOptions;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, Point};

use crate::render::graph::{Edge, Graph};

pub(super) const NODE_WIDTH: f64 = 236.0;
pub(super) const NODE_HEIGHT: f64 = 72.0;
const COLUMN_GAP: f64 = 24.0;
const ROW_GAP: f64 = 40.0;
/// The time of `dagre` grows faster than the number of rows that edges cross, and it recurses along them.
const MOST_ROWS_CROSSED: usize = 600;

pub(super) struct Layout {
    /// The centre of each vertex.
    pub(super) centres: Vec<Point>,
    /// For each edge, where it passes the rows between its ends, from the top.
    pub(super) passages: Vec<Vec<Point>>,
}

impl Layout {
    pub(super) fn of(graph: &Graph<'_>) -> Self {
        let crossed = |edge: &Edge| graph.vertices[edge.reader].depth.abs_diff(graph.vertices[edge.input].depth).max(1);
        let is_affordable = graph.edges.iter().map(crossed).sum::<usize>() <= MOST_ROWS_CROSSED;
        is_affordable.then(|| Self::layered(graph)).flatten().unwrap_or_else(|| Self::grid(graph))
    }

    fn layered(graph: &Graph<'_>) -> Option<Self> {
        let mut layers = dagre::graph::Graph::with_options(GraphOptions { multigraph: true, ..Default::default() });
        for position in 0..graph.vertices.len() {
            let size = NodeLabel { width: NODE_WIDTH, height: NODE_HEIGHT, ..Default::default() };
            layers.set_node(position.to_string(), Some(size));
        }
        let names = || graph.edges.iter().enumerate().map(|(at, it)| [it.reader, it.input, at].map(|n| n.to_string()));
        for [reader, input, name] in names() {
            layers.set_edge(reader, input, Some(EdgeLabel::default()), Some(&name));
        }
        // The first order that is tried is that of the inputs, so keeping it leaves a join's left input on the left.
        let options =
            LayoutOptions { nodesep: COLUMN_GAP, ranksep: ROW_GAP, tie_keep_first: true, ..Default::default() };
        dagre::layout(&mut layers, Some(options));
        let centres = (0..graph.vertices.len()).map(|position| {
            let node = layers.node(&position.to_string())?;
            Some(Point::new(node.x?, node.y?))
        });
        let passages = names().map(|[reader, input, name]| {
            // Between its two ends, an edge has a point in each gap and in each row, in turn.
            let (_, points) = layers.edge(&reader, &input, Some(&name))?.points.split_last()?;
            Some(points.iter().skip(2).step_by(2).cloned().collect())
        });
        Some(Self { centres: centres.collect::<Option<_>>()?, passages: passages.collect::<Option<_>>()? })
    }

    /// A row for each depth, and a column for each leaf. An edge to a shared node may pass behind others.
    fn grid(graph: &Graph<'_>) -> Self {
        let mut column = 0.0;
        let mut depth_before = None;
        let centres = graph.vertices.iter().map(|vertex| {
            if depth_before.replace(vertex.depth) >= Some(vertex.depth) {
                column += 1.0;
            }
            Point::new(column * (NODE_WIDTH + COLUMN_GAP), vertex.depth as f64 * (NODE_HEIGHT + ROW_GAP))
        });
        Self { centres: centres.collect(), passages: vec![Vec::new(); graph.edges.len()] }
    }
}
