//! A plan as a graph, in which a node with several readers occurs once.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use vaterite_algebra::{Job, Operator};
use vaterite_datafusion::{ActualRows, Explanation, PlanNode, Role};

/// Pale enough for black text. They repeat.
const BLOCK_COLOURS: [&str; 6] = ["#d9ecff", "#dcf3dc", "#ece0fa", "#d3f1ef", "#fbe0ef", "#eeeccd"];
/// Red, green and blue of the slowest node.
const HOTTEST: [u8; 3] = [255, 176, 102];
/// Operators that only choose columns or move rows: Vaterite's, then DataFusion's.
const PLUMBING: [&str; 5] = ["Project", "Exchange", "ProjectionExec", "RepartitionExec", "CoalescePartitionsExec"];
const THINNEST_EDGE: f64 = 1.0;
const WIDEST_EDGE: f64 = 22.0;
/// So that a plan of three rows does not look like a flood.
const FEWEST_ROWS_OF_WIDEST_EDGE: f64 = 1000.0;

/// Vertices and edges name each other by position. The root is first, and each vertex follows its first reader.
pub(super) struct Graph<'a> {
    pub(super) vertices: Vec<Vertex<'a>>,
    pub(super) edges: Vec<Edge>,
    /// The vertex whose estimate is furthest from its count.
    pub(super) worst_miss: Option<(usize, Miss)>,
    /// The vertex that took the most time, if any was measured.
    pub(super) slowest: Option<usize>,
    /// Whether it lacks some nodes of the plan.
    pub(super) is_outline: bool,
    most_rows: f64,
}

pub(super) struct Vertex<'a> {
    pub(super) node: &'a PlanNode,
    /// Below the root, by way of first readers.
    pub(super) depth: usize,
    /// The shared block that computes it.
    pub(super) block: Option<Block>,
    /// The edges to its inputs, in order.
    pub(super) inputs: Vec<usize>,
    /// The edges to its readers.
    pub(super) readers: Vec<usize>,
}

pub(super) struct Edge {
    pub(super) reader: usize,
    pub(super) input: usize,
    pub(super) role: Role,
}

/// A sub-plan that is computed once for several readers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Block {
    /// As in the text format.
    pub(super) number: usize,
    pub(super) root: usize,
}

/// The ratio of estimated to actual rows, each taken as at least one.
#[derive(Clone, Copy)]
pub(super) struct Miss(f64);

impl<'a> Graph<'a> {
    pub(super) fn of(explanation: &'a Explanation) -> Self {
        Self::without(explanation, |_| false)
    }

    /// Without the projections and exchanges that have the figures of their input, and no part in sharing.
    pub(super) fn outline(explanation: &'a Explanation) -> Self {
        let mut seen = HashSet::new();
        let repeated = explanation.plan.walk().map(|(_, node)| node.id).filter(|&id| !seen.insert(id));
        let kept: HashSet<u32> = repeated.chain(explanation.blocks.iter().copied()).collect();
        Self::without(explanation, |node| {
            let passes_on =
                matches!(&node.inputs[..], [input] if (input.rows, input.actual) == (node.rows, node.actual));
            let stands_out = kept.contains(&node.id) || node.role == Role::Subquery || !node.overrides.is_empty();
            PLUMBING.contains(&node.op.as_str()) && passes_on && !stands_out
        })
    }

    /// The reader of a node that is left out reads its inputs instead. The root always stays.
    fn without(explanation: &'a Explanation, is_left_out: impl Fn(&PlanNode) -> bool) -> Self {
        let numbers: HashMap<u32, usize> = explanation.blocks.iter().copied().zip(1..).collect();
        let (mut vertices, mut edges) = (Vec::<Vertex<'a>>::new(), Vec::new());
        let mut positions = HashMap::new();
        let mut path = Vec::<usize>::new();
        let mut is_outline = false;
        for (depth, node) in explanation.plan.walk() {
            path.truncate(depth);
            let reader = path.last().copied();
            if let Some(reader) = reader.filter(|_| is_left_out(node)) {
                is_outline = true;
                path.push(reader);
                continue;
            }
            let depth = reader.map_or(0, |reader| vertices[reader].depth + 1);
            let position = *positions.entry(node.id).or_insert_with(|| {
                // The query and the sinks are numbered too, but nothing shares them.
                let above = reader.map(|reader| &vertices[reader]).filter(|above| above.node.op != Job::NAME);
                let own = numbers.get(&node.id).map(|&number| Block { number, root: vertices.len() });
                let block = above.and_then(|above| own.or(above.block));
                vertices.push(Vertex { node, depth, block, inputs: Vec::new(), readers: Vec::new() });
                vertices.len() - 1
            });
            if let Some(reader) = reader {
                vertices[reader].inputs.push(edges.len());
                vertices[position].readers.push(edges.len());
                edges.push(Edge { reader, input: position, role: node.role });
            }
            path.push(position);
        }
        // Of equal misses this takes the last, which is where a miss begins that its readers only pass on.
        let misses = vertices.iter().enumerate().filter_map(|(position, vertex)| Some((position, vertex.miss()?)));
        let worst_miss = misses.max_by(|(_, one), (_, other)| one.factor().total_cmp(&other.factor()));
        let most_rows = vertices.iter().filter_map(Vertex::rows).fold(FEWEST_ROWS_OF_WIDEST_EDGE, f64::max);
        let timed = (0..vertices.len()).filter(|&position| !vertices[position].elapsed().is_zero());
        let slowest = timed.max_by_key(|&position| vertices[position].elapsed());
        Self { vertices, edges, worst_miss, slowest, is_outline, most_rows }
    }

    /// From white for no time to orange for that of the slowest vertex, if times were measured.
    pub(super) fn heat(&self, vertex: &Vertex<'_>) -> Option<String> {
        let share = vertex.elapsed().div_duration_f64(self.vertices[self.slowest?].elapsed());
        let [red, green, blue] = HOTTEST.map(|hottest| (255.0 - share * f64::from(255 - hottest)).round() as u8);
        Some(format!("#{red:02x}{green:02x}{blue:02x}"))
    }

    /// The vertices whose filters or limits have cut the rows of `vertex`.
    pub(super) fn filtering(&self, vertex: &Vertex<'_>) -> Vec<usize> {
        let position = |id: &u32| self.vertices.iter().position(|other| other.node.id == *id);
        vertex.node.filtered_by.iter().filter_map(position).collect()
    }

    /// By the cube root of its rows, since those of one plan span many powers of ten.
    pub(super) fn width(&self, edge: &Edge) -> f64 {
        let share = self.vertices[edge.input].rows().unwrap_or(0.0) / self.most_rows;
        THINNEST_EDGE + (WIDEST_EDGE - THINNEST_EDGE) * share.cbrt()
    }

    /// The shared blocks, by number.
    pub(super) fn blocks(&self) -> Vec<Block> {
        let mut blocks: Vec<Block> = self.vertices.iter().filter_map(|vertex| vertex.block).collect();
        blocks.sort_by_key(|block| block.number);
        blocks.dedup();
        blocks
    }

    /// As in `block 1, 2 readers`.
    pub(super) fn caption(&self, block: Block) -> String {
        match self.vertices[block.root].readers.len() {
            1 => format!("block {}, 1 reader", block.number),
            readers => format!("block {}, {readers} readers", block.number),
        }
    }

    pub(super) fn worst_miss_at(&self, position: usize) -> Option<Miss> {
        self.worst_miss.filter(|&(worst, _)| worst == position).map(|(_, miss)| miss)
    }
}

impl Vertex<'_> {
    fn elapsed(&self) -> Duration {
        self.node.usage.map_or(Duration::ZERO, |usage| usage.elapsed)
    }

    /// As counted, or else as estimated.
    fn rows(&self) -> Option<f64> {
        self.node.actual.map(|actual| actual.seen() as f64).or(self.node.rows)
    }

    /// There is none if the estimate was right, or if the node did not run to its end.
    pub(super) fn miss(&self) -> Option<Miss> {
        let actual = self.node.actual.and_then(ActualRows::complete)? as f64;
        let estimate = self.node.rows?.round().max(1.0);
        let actual = actual.max(1.0);
        (estimate != actual).then_some(Miss(estimate / actual))
    }
}

impl Block {
    pub(super) fn colour(self) -> &'static str {
        BLOCK_COLOURS[(self.number - 1) % BLOCK_COLOURS.len()]
    }
}

impl Miss {
    pub(super) fn factor(self) -> f64 {
        self.0.max(self.0.recip())
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let direction = if self.0 > 1.0 { "high" } else { "low" };
        match self.factor() {
            factor @ ..1.1 => write!(f, "{factor:.2}× too {direction}"),
            factor => write!(f, "{}× too {direction}", super::figures::count(factor)),
        }
    }
}
