//! Puts the relations in the best left-deep order for a spanning tree, and finds the best bushy plan that keeps it.
//!
//! The order is that of IKKBZ (Ibaraki and Kameda, 1984; Krishnamurthy, Boral and Zaniolo, 1986).

use vaterite_algebra::NodeId;

use super::joiner::{Joiner, Shape};
use super::relations::Partition;
use super::table::Table;
use crate::Result;
use crate::cost::Rank;

pub(super) fn order(joiner: &Joiner<'_>) -> Result<Option<NodeId>> {
    let tree = Tree::spanning(joiner)?;
    let roots = (0..joiner.parts.len()).filter(|&relation| !joiner.graph.is_non_inner_input(relation));
    let best = roots.map(|root| tree.order_from(root)).min_by(|a, b| a.cost.total_cmp(&b.cost));
    let order = joinable(joiner, best.map(|run| run.relations).unwrap_or_default());

    let mut before = vec![0u64];
    order.iter().for_each(|relation| before.push(before[before.len() - 1] | 1 << relation));
    let mut table = Table::new(joiner);
    for length in 2..=order.len() {
        for (start, end) in (0..=order.len() - length).map(|start| (start, start + length)) {
            (start + 1..end)
                .try_for_each(|cut| table.offer([before[cut] ^ before[start], before[end] ^ before[cut]]))?;
        }
    }
    table.best()
}

/// Moves each relation back until those before it can take it: a spanning tree knows nothing of hyperedges.
fn joinable(joiner: &Joiner<'_>, mut rest: Vec<usize>) -> Vec<usize> {
    let mut order = Vec::new();
    let mut joined = Shape { relations: Default::default(), pending_join: None };
    while !rest.is_empty() {
        let fits = |&relation: &usize| joiner.link([&joined, &joiner.parts[relation].shape]).is_some();
        let next = rest.remove(rest.iter().position(fits).unwrap_or(0));
        joined.relations = joined.relations.union(&joiner.parts[next].shape.relations);
        order.push(next);
    }
    order
}

struct Tree {
    rows: Vec<f64>,
    /// For each relation, its neighbors with the selectivity of the edge.
    neighbors: Vec<Vec<(usize, f64)>>,
}

/// Relations that stay together, in this order.
struct Run {
    relations: Vec<usize>,
    /// The rows that come out for each that goes in.
    growth: f64,
    /// The rows of all its joins, for each that goes in.
    cost: f64,
}

impl Run {
    /// Of two runs that may come in either order, the one with the lower rank is better first.
    fn rank(&self) -> f64 {
        (self.growth - 1.0) / self.cost.max(f64::MIN_POSITIVE)
    }

    fn then(mut self, next: Run) -> Self {
        self.relations.extend(next.relations);
        self.cost = (self.cost + self.growth * next.cost).min(f64::MAX);
        Self { growth: (self.growth * next.growth).min(f64::MAX), ..self }
    }
}

impl Tree {
    /// Keeps the edges that yield the fewest rows.
    fn spanning(joiner: &Joiner<'_>) -> Result<Self> {
        let rows: Vec<f64> = joiner.parts.iter().map(|part| part.size.rows().max(1.0)).collect();
        let mut edges = Vec::new();
        for span in joiner.graph.edges.iter().map(|edge| &edge.span) {
            let parts = [span[0], span[span.len() - 1]].map(|relation| &joiner.parts[relation]);
            match joiner.link(parts.map(|part| &part.shape)).filter(|_| span.len() == 2) {
                Some(link) => {
                    let a = span[0];
                    let b = span[1];
                    let joined = joiner.join(parts, link, Rank::default())?.size.rows();
                    let joined = joined * joiner.cost_ratio(parts, link)?;
                    edges.push((joined, a, b, joined / (rows[a] * rows[b])));
                }
                None => edges.extend(span[1..].iter().map(|&b| (f64::INFINITY, span[0], b, 1.0 / rows[b]))),
            }
        }
        edges.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut parts = Partition::new(rows.len());
        let mut neighbors = vec![Vec::new(); rows.len()];
        for (_, a, b, selectivity) in edges.into_iter().filter(|&(_, a, b, _)| parts.merge(a, b)) {
            neighbors[a].push((b, selectivity));
            neighbors[b].push((a, selectivity));
        }
        Ok(Self { rows, neighbors })
    }

    fn order_from(&self, root: usize) -> Run {
        let start = Run { relations: vec![root], growth: self.rows[root], cost: 0.0 };
        self.runs_below(root, root).into_iter().fold(start, Run::then)
    }

    /// All that hangs from `relation`, away from `parent`, as runs of rising rank.
    fn runs_below(&self, relation: usize, parent: usize) -> Vec<Run> {
        let mut all = Vec::new();
        for &(child, selectivity) in self.neighbors[relation].iter().filter(|&&(child, _)| child != parent) {
            let growth = selectivity * self.rows[child];
            let mut head = Run { relations: vec![child], growth, cost: growth };
            let mut rest = self.runs_below(child, relation).into_iter().peekable();
            // IKKBZ's normalization: a run that ranks before its parent has to follow it, so the two merge.
            while let Some(next) = rest.next_if(|next| next.rank() < head.rank()) {
                head = head.then(next);
            }
            all.push(head);
            all.extend(rest);
        }
        all.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
        all
    }
}
