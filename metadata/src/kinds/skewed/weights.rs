//! The rows for each value of a key, and their way through a graph.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use vaterite_algebra::{KeyCounts, RowSet, with_stack};

use super::graph::{End, Gate, GateKind, Graph};
use super::unseen::{complete, translate};
use crate::Query;
use crate::kinds::sampled::Cache;

/// Past so many numbers, the cache starts afresh: 256 MiB.
const MOST_CACHED_NUMBERS: usize = 1 << 26;
/// Products are summed in runs of this many slots, which stay in the first cache.
const RUN: usize = 1024;

/// Something that is known by its address. The cache keeps it alive.
#[derive(Debug)]
struct Shared<T: ?Sized>(Arc<T>);

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> Eq for Shared<T> {}

impl<T: ?Sized> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).addr().hash(state);
    }
}

/// A number for each slot of a column's [`KeyCounts`].
type Weights = Shared<[f32]>;

/// Weights that are to be multiplied, slot by slot, with the column that they are for.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Product {
    counts: Shared<KeyCounts>,
    factors: Vec<Weights>,
}

/// How weights are made. Equal steps are taken once, so the sets of a join search share most of their work.
#[derive(PartialEq, Eq, Hash)]
enum Step {
    /// The passing rows of a table by one key, each weighed by its other keys.
    Group { key: Shared<KeyCounts>, passing: Option<Shared<RowSet>>, others: Vec<Product> },
    /// For the equal values of another column.
    Translate { from: Product, to: Shared<KeyCounts> },
    /// The number is the bits of the other side's rows.
    Gate { kind: GateKind, from: Product, rows: u64, to: Shared<KeyCounts> },
}

#[derive(Default)]
pub(crate) struct WeightCache {
    row_sets: Cache<Arc<RowSet>, Arc<RowSet>>,
    weights: Cache<Step, Weights>,
    totals: Cache<Product, f64>,
    numbers: Cell<usize>,
}

impl WeightCache {
    /// The one object for all sets that are equal to `rows`.
    pub(super) fn shared(&self, rows: Arc<RowSet>) -> Arc<RowSet> {
        self.row_sets.get_or(rows, Arc::clone)
    }

    fn weights(&self, step: Step, make: impl FnOnce() -> Vec<f32>) -> Weights {
        if self.numbers.get() > MOST_CACHED_NUMBERS {
            self.weights.clear();
            self.totals.clear();
            self.numbers.set(0);
        }
        self.weights.get_or(step, |_| {
            let made = make();
            self.numbers.set(self.numbers.get() + made.len());
            Shared(made.into())
        })
    }
}

impl Product {
    fn multiplied(&self, slots: std::ops::Range<usize>) -> Vec<f32> {
        let mut product = vec![1.0; slots.len()];
        for factor in &self.factors {
            product.iter_mut().zip(&factor.0[slots.clone()]).for_each(|(product, factor)| *product *= factor);
        }
        product
    }

    fn all(&self) -> Vec<f32> {
        self.multiplied(0..self.counts.0.rows().len())
    }

    /// Over all values and NULL.
    fn total(&self) -> f64 {
        let listed = self.counts.0.listed();
        let of_run = |start: usize| sum(&self.multiplied(start..listed.min(start + RUN)));
        let last = self.multiplied(listed..listed + 2);
        (0..listed).step_by(RUN).map(of_run).sum::<f64>()
            + f64::from(last[0]) * self.counts.0.other_values()
            + f64::from(last[1])
    }
}

/// In several lanes, so that the additions need not wait for each other.
fn sum(numbers: &[f32]) -> f64 {
    let mut lanes = [0.0f32; 16];
    for run in numbers.chunks(lanes.len()) {
        lanes.iter_mut().zip(run).for_each(|(lane, number)| *lane += number);
    }
    lanes.into_iter().map(f64::from).sum()
}

pub(super) struct Weigher<'a>(&'a WeightCache);

impl<'a> Weigher<'a> {
    pub(super) fn of(query: &'a Query<'_>) -> Self {
        Self(&query.sample_cache().weights)
    }

    /// The share of the pairs of two graphs' rows that are equal at their ends.
    pub(super) fn equal_share(&self, mut sides: [(&Graph, End); 2]) -> Option<f64> {
        // The sum is over the values of the first. A complete list misses none, and a short one is quick.
        let [left, right] = sides.map(|(graph, end)| counts(graph, end));
        let rank = |counts: Shared<KeyCounts>| {
            let listed = counts.0.listed() as i64;
            if counts.0.other_values() == 0.0 { (0, listed) } else { (1, -listed) }
        };
        if rank(right?) < rank(left?) {
            sides.reverse();
        }
        let [(own, own_end), (other, other_end)] = sides;
        let mut pairs = self.rows(own, own_end)?;
        let all_pairs = self.total(pairs.clone()) * self.total(self.rows(other, other_end)?);
        for end in other.class_of(other_end) {
            pairs.factors.push(self.translated((other, end), (own, own_end))?);
        }
        Some(self.total(pairs) / all_pairs).filter(|share| share.is_finite() && all_pairs.is_finite())
    }

    /// The rows of `graph` with one more gate, as a share of those without it.
    pub(super) fn share_through(&self, graph: &Graph, gate: &Gate) -> Option<f64> {
        let mut rows = self.rows(graph, gate.at)?;
        let before = Some(self.total(rows.clone())).filter(|total| total.is_finite())?;
        rows.factors.push(self.gate(graph, gate)?);
        Some(self.total(rows) / before).filter(|share| share.is_finite())
    }

    pub(super) fn shares_by_value(&self, graph: &Graph, end: End) -> Option<Vec<f64>> {
        let rows = self.rows(graph, end)?;
        let total = Some(self.total(rows.clone())).filter(|total| total.is_normal())?;
        let mut by_slot = rows.all();
        by_slot.swap_remove(rows.counts.0.listed());
        Some(by_slot.into_iter().filter(|&rows| rows > 0.0).map(|rows| f64::from(rows) / total).collect())
    }

    fn total(&self, product: Product) -> f64 {
        self.0.totals.get_or(product, Product::total)
    }

    /// The rows of the whole graph, by the value at `end`.
    fn rows(&self, graph: &Graph, end: End) -> Option<Product> {
        let mut rows = self.on_own_side(graph, end)?;
        rows.factors.extend(self.of_equal_columns(graph, end)?);
        Some(rows)
    }

    /// Like [`rows`](Self::rows), without the tables that are joined at `end` itself.
    fn on_own_side(&self, graph: &Graph, end: End) -> Option<Product> {
        let mut factors = vec![with_stack(|| self.grouped(graph, end))?];
        factors.extend(self.of_gates(graph, end)?);
        Some(Product { counts: counts(graph, end)?, factors })
    }

    fn of_gates(&self, graph: &Graph, end: End) -> Option<Vec<Weights>> {
        graph.gates_at(end).map(|gate| self.gate(graph, gate)).collect()
    }

    fn of_equal_columns(&self, graph: &Graph, end: End) -> Option<Vec<Weights>> {
        let others = graph.class_of(end).into_iter().filter(|&other| other != end);
        others.map(|other| self.translated((graph, other), (graph, end))).collect()
    }

    fn translated(&self, from: (&Graph, End), to: (&Graph, End)) -> Option<Weights> {
        let matches = matches(from, to)?;
        let rows = self.on_own_side(from.0, from.1)?;
        let target = counts(to.0, to.1)?;
        let step = Step::Translate { from: rows.clone(), to: target.clone() };
        Some(self.0.weights(step, || translate(&rows.all(), &rows.counts.0, &target.0, &matches)))
    }

    fn gate(&self, graph: &Graph, gate: &Gate) -> Option<Weights> {
        let matches = matches((&gate.graph, gate.end), (graph, gate.at))?;
        let rows = self.rows(&gate.graph, gate.end)?;
        let target = counts(graph, gate.at)?;
        // Filters that were not counted have left this share of the rows.
        let kept = Some((gate.rows / self.total(rows.clone())) as f32).filter(|kept| kept.is_finite())?;
        let step = Step::Gate { kind: gate.kind, from: rows.clone(), rows: gate.rows.to_bits(), to: target.clone() };
        Some(self.0.weights(step, || {
            let by_slot = rows.all();
            let for_target = |of_rows: &dyn Fn(f32) -> f32| {
                let numbers: Vec<f32> = by_slot.iter().map(|&rows| of_rows(rows)).collect();
                translate(&numbers, &rows.counts.0, &target.0, &matches)
            };
            let any_is_kept = |rows: f32| {
                if rows <= 1.0 || kept >= 0.999 { (rows * kept).min(1.0) } else { 1.0 - (1.0 - kept).powf(rows) }
            };
            let matched = for_target(&any_is_kept);
            match gate.kind {
                GateKind::Matched => matched,
                GateKind::Unmatched => matched.into_iter().map(|matched| (1.0 - matched).max(0.0)).collect(),
                GateKind::AtLeastOnce => {
                    let partners = for_target(&|rows| rows * kept);
                    partners
                        .into_iter()
                        .zip(matched)
                        .map(|(partners, matched)| partners + (1.0 - matched).max(0.0))
                        .collect()
                }
            }
        }))
    }

    /// The rows of the member of `end` by that column, each counted as often as its other keys join it.
    fn grouped(&self, graph: &Graph, end: End) -> Option<Weights> {
        let member = &graph.members[end.member];
        let key = counts(graph, end)?;
        let mut others = Vec::new();
        for other in graph.keys_of(end.member).into_iter().filter(|&other| other != end) {
            let factors = [self.of_gates(graph, other)?, self.of_equal_columns(graph, other)?].concat();
            others.push(Product { counts: counts(graph, other)?, factors });
        }
        if others.is_empty() && member.passing.is_none() {
            return Some(Shared(key.0.rows().clone()));
        }
        let step =
            Step::Group { key: key.clone(), passing: member.passing.clone().map(Shared), others: others.clone() };
        Some(self.0.weights(step, || {
            let slots = key.0.slots();
            let mut of_row = match &member.passing {
                Some(passing) => (0..slots.len() as u32).map(|row| f32::from(passing.contains(row))).collect(),
                None => vec![1.0; slots.len()],
            };
            // What a row weighs on average, if its keys are independent.
            let mut expected = 1.0;
            for other in &others {
                let by_slot = other.all();
                of_row
                    .iter_mut()
                    .zip(other.counts.0.slots())
                    .for_each(|(weight, &slot)| *weight *= by_slot[slot as usize]);
                let own_rows =
                    Product { counts: other.counts.clone(), factors: vec![Shared(other.counts.0.rows().clone())] };
                let joined = Product { factors: [&own_rows.factors[..], &other.factors].concat(), ..own_rows.clone() };
                expected *= self.total(joined) / self.total(own_rows).max(1.0);
            }
            complete(&key.0, &of_row, member.uniform_rows, expected)
        }))
    }
}

fn counts(graph: &Graph, end: End) -> Option<Shared<KeyCounts>> {
    graph.members[end.member].frequencies.counts(end.position).map(Shared)
}

/// For each listed value of `to`, its slot in `from`.
fn matches(from: (&Graph, End), to: (&Graph, End)) -> Option<Arc<[u32]>> {
    let [source, target] = [from, to].map(|(graph, end)| &*graph.members[end.member].frequencies);
    target.matches(to.1.position, source, from.1.position)
}
