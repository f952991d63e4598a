//! The tables below a node, and the keys that tie them. It has no cycle.

use std::sync::Arc;

use vaterite_algebra::{ColumnId, KeyFrequencies, RowSet, Scan};

use crate::Source;

#[derive(Clone, Debug)]
pub(super) struct Graph {
    pub(super) members: Vec<Member>,
    /// The node's columns that are a member's.
    pub(super) columns: Vec<(ColumnId, End)>,
    /// The sets of columns that inner joins have made equal.
    classes: Vec<Vec<End>>,
    gates: Vec<Gate>,
}

/// One occurrence of a table.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) frequencies: Arc<dyn KeyFrequencies>,
    /// How many of its first stored rows are a uniform sample.
    pub(super) uniform_rows: usize,
    /// The stored rows that pass its filters, if it has any. Equal sets are one object.
    pub(super) passing: Option<Arc<RowSet>>,
}

/// A column of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct End {
    pub(super) member: usize,
    pub(super) position: usize,
}

/// A semi, anti or outer join: each row counts by how many partners its key has in another graph.
#[derive(Clone, Debug)]
pub(super) struct Gate {
    pub(super) kind: GateKind,
    pub(super) at: End,
    pub(super) graph: Arc<Graph>,
    pub(super) end: End,
    /// The estimated rows of the other graph.
    pub(super) rows: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum GateKind {
    Matched,
    Unmatched,
    AtLeastOnce,
}

impl Graph {
    /// Each set of a join search takes a pass over stored rows, so larger joins are left to column statistics.
    pub(super) const MOST_MEMBERS: usize = 16;

    pub(super) fn of_scan(scan: &Scan) -> Option<Self> {
        let statistics = &scan.table.statistics;
        let uniform_rows = statistics.sample.as_ref().map_or(0, |sample| sample.uniform_rows());
        let member = Member { frequencies: statistics.frequencies.clone()?, uniform_rows, passing: None };
        let columns = scan.columns.iter().map(|&(column, position)| (column, End { member: 0, position })).collect();
        Some(Self { members: vec![member], columns, classes: Vec::new(), gates: Vec::new() })
    }

    pub(super) fn end_of(&self, column: ColumnId) -> Option<End> {
        self.columns.iter().find(|(own, _)| *own == column).map(|&(_, end)| end)
    }

    /// With new columns, each a copy of the column beside it.
    pub(super) fn with_copies(&self, copies: impl Iterator<Item = (ColumnId, ColumnId)>) -> Self {
        let mut graph = self.clone();
        graph.columns.extend(copies.filter_map(|(copy, original)| Some((copy, self.end_of(original)?))));
        graph
    }

    pub(super) fn with_gate(&self, gate: Gate) -> Self {
        let mut graph = self.clone();
        if graph.gates.len() < Self::MOST_MEMBERS {
            graph.gates.push(gate);
        }
        graph
    }

    /// Both graphs, tied by an end of each. Without `ends` they stay apart, and past the limit `right` is forgotten.
    pub(super) fn joined(&self, right: &Self, ends: Option<[End; 2]>) -> Self {
        let mut graph = self.clone();
        if self.members.len() + right.members.len() > Self::MOST_MEMBERS {
            return graph;
        }
        let moved = |end: End| End { member: end.member + self.members.len(), ..end };
        graph.members.extend_from_slice(&right.members);
        graph.columns.extend(right.columns.iter().map(|&(column, end)| (column, moved(end))));
        graph.classes.extend(right.classes.iter().map(|class| class.iter().copied().map(moved).collect()));
        graph.gates.extend(right.gates.iter().map(|gate| Gate { at: moved(gate.at), ..gate.clone() }));
        if let Some([left, right]) = ends {
            let class: Vec<End> = graph.class_of(left).into_iter().chain(graph.class_of(moved(right))).collect();
            graph.classes.retain(|other| !class.contains(&other[0]));
            graph.classes.push(class);
        }
        graph
    }

    /// `end`, and the columns that are equal to it.
    pub(super) fn class_of(&self, end: End) -> Vec<End> {
        self.classes.iter().find(|class| class.contains(&end)).cloned().unwrap_or_else(|| vec![end])
    }

    pub(super) fn are_equal(&self, a: End, b: End) -> bool {
        self.class_of(a).contains(&b)
    }

    pub(super) fn gates_at(&self, end: End) -> impl Iterator<Item = &Gate> {
        self.gates.iter().filter(move |gate| gate.at == end)
    }

    /// The columns of `member` that are in a class or have a gate, in their order.
    pub(super) fn keys_of(&self, member: usize) -> Vec<End> {
        let all = self.classes.iter().flatten().chain(self.gates.iter().map(|gate| &gate.at));
        let mut keys: Vec<End> = all.copied().filter(|end| end.member == member).collect();
        keys.sort_unstable_by_key(|end| end.position);
        keys.dedup();
        keys
    }

    /// Whether the rows may be spread unevenly over the values of `end`: it is skewed, or so is a key of the graph.
    pub(super) fn is_skewed_at(&self, end: End) -> bool {
        let is_skewed = |end: &End| self.members[end.member].frequencies.is_skewed(end.position);
        is_skewed(&end)
            || self.classes.iter().flatten().any(is_skewed)
            || self.gates.iter().any(|gate| {
                is_skewed(&gate.at) || gate.graph.members[gate.end.member].frequencies.is_skewed(gate.end.position)
            })
    }

    pub(super) fn source(&self) -> Source {
        if self.members.iter().any(|member| member.uniform_rows > 0) { Source::Sample } else { Source::Statistics }
    }
}
