//! Estimates of joins on skewed keys, from how often each value occurs on both sides.
//!
//! The rows of a join on `k` are the sum, over the values of `k`, of the product of each side's rows with that value.
//! In a tree of joins, each table passes such counts on from one of its keys to the next, through its stored rows
//! (Yannakakis, 1981). With tables that are stored whole the result is exact, and else it leans on averages.
//!
//! | File | Job |
//! |---|---|
//! | `graph` | the tables below a node, and the keys that tie them |
//! | `weights` | the rows for each value of a key, and their way through the graph |
//! | `unseen` | what is assumed of rows and values that are not stored |
//!
//! A result is always a share of what the inputs' row counts say, so providers are not bypassed.

mod graph;
mod unseen;
mod weights;

use std::sync::Arc;

use vaterite_algebra::{
    AnyNode, ColumnId, Comparison, EquiKey, Exchange, ExprId, Filter, Hint, Join, JoinKind, NodeId, Project, Scan,
    Side, Sort, Window,
};

use self::graph::{End, Gate, GateKind, Graph};
use self::weights::Weigher;
pub(crate) use self::weights::WeightCache;
use super::sampled::passing_rows;
use super::support::from_columns::Conjuncts;
use super::support::join_estimate::is_condition_stated;
use crate::{Answer, Call, Estimate, Kind, Nature, Provider, Result, RowCount};

/// The tables that a node's rows are joined from, as far as their key frequencies are known.
#[derive(Clone, Copy, Debug)]
struct KeyGraph;

impl Kind for KeyGraph {
    const NAME: &'static str = "key_graph";
    const NATURE: Nature = Nature::Estimate;
    type Args = ();
    type Value = Option<Arc<Graph>>;

    fn unknown() -> Self::Value {
        None
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .unknown::<KeyGraph, AnyNode>()
        .same_as_input::<KeyGraph, Sort>()
        .same_as_input::<KeyGraph, Exchange>()
        .same_as_input::<KeyGraph, Window>()
        .same_as_input::<KeyGraph, Hint>()
        .on::<KeyGraph, Scan>(|scan, _| Ok(Some(Graph::of_scan(scan).map(Arc::new))))
        .on::<KeyGraph, Filter>(filter)
        .same_as_input_unless::<KeyGraph, Project>("computed_columns")
        .on::<KeyGraph, Project>(|project, call| {
            let copy = |&(column, expr): &(ColumnId, ExprId)| Some((column, call.plan().widened_column(expr)?));
            let copies = project.computed().iter().filter_map(copy);
            Ok(Some(call.forward(call.input(0))?.map(|graph| Arc::new(graph.with_copies(copies)))))
        })
        .on::<KeyGraph, Join>(join)
}

fn filter(filter: &Filter, call: &Call<'_, KeyGraph>) -> Answer<KeyGraph> {
    let Some(graph) = call.forward(call.input(0))? else { return Ok(None) };
    let mut graph = Graph::clone(&graph);
    match passing_rows(call, call.node())? {
        Some(rows) if graph.members.len() == 1 => {
            graph.members[0].passing = Some(call.query().sample_cache().weights.shared(rows))
        }
        // Any other filter is taken to drop rows at random. One on a key does not, so its frequencies no longer hold.
        _ => {
            let plan = call.plan();
            let is_tested = |column| {
                plan.conjuncts(filter.predicate).any(|it| {
                    let expr = plan.expr(it);
                    expr.columns().as_slice() == [column]
                        && *expr.kind() != vaterite_algebra::ExprKind::Is(vaterite_algebra::Test::NotNull)
                })
            };
            graph.columns.retain(|&(column, _)| !is_tested(column));
        }
    }
    Ok(Some(Some(Arc::new(graph))))
}

fn join(join: &Join, call: &Call<'_, KeyGraph>) -> Answer<KeyGraph> {
    let kept = match join.kind {
        JoinKind::Full => return Ok(None),
        JoinKind::Right => Side::Right,
        _ => Side::Left,
    };
    let graphs = [call.forward(call.input(0))?, call.forward(call.input(1))?];
    let keys = SkewedKeys::linking(join.condition, call)?;
    let kind = match (join.kind, graphs) {
        (JoinKind::Inner, [Some(left), Some(right)]) => {
            return Ok(Some(Some(Arc::new(left.joined(&right, keys.map(|keys| keys.ends))))));
        }
        (JoinKind::Inner, [left, right]) => return Ok(Some(left.or(right))),
        (JoinKind::Semi, _) => GateKind::Matched,
        (JoinKind::Anti, _) => GateKind::Unmatched,
        (JoinKind::Left | JoinKind::Right, _) => GateKind::AtLeastOnce,
        _ => return call.forward(call.input(0)).map(Some),
    };
    // With more to the condition, it is not known which rows have a match.
    let is_only_key = call.plan().conjuncts(join.condition).count() == 1;
    let other = kept.other().index();
    let Some((keys, rows)) = keys.filter(|_| is_only_key).zip(call.get(RowCount, call.input(other))?.value()) else {
        return call.forward(call.input(kept.index())).map(Some);
    };
    let gate =
        Gate { kind, at: keys.ends[kept.index()], graph: keys.graphs[other].clone(), end: keys.ends[other], rows };
    Ok(Some(Some(Arc::new(keys.graphs[kept.index()].with_gate(gate)))))
}

/// The equality of a join by which the graphs of its inputs are tied.
pub(crate) struct SkewedKeys {
    graphs: [Arc<Graph>; 2],
    ends: [End; 2],
    /// The other equalities of keys, which close cycles.
    pub(crate) others: Conjuncts,
}

impl SkewedKeys {
    /// The keys of `condition` between the inputs of `call`, if one of them is skewed.
    #[inline]
    pub(crate) fn of<K: Kind>(condition: ExprId, call: &Call<'_, K>) -> Result<Option<Self>> {
        if !call.plan().has_samples() {
            return Ok(None);
        }
        let keys = Self::linking(condition, call)?
            .filter(|keys| (0..2).any(|side| keys.graphs[side].is_skewed_at(keys.ends[side])));
        Ok(if keys.is_some() && is_condition_stated(condition, call)? { None } else { keys })
    }

    fn linking<K: Kind>(condition: ExprId, call: &Call<'_, K>) -> Result<Option<Self>> {
        let Some(left) = call.get(KeyGraph, call.input(0))? else { return Ok(None) };
        let Some(right) = call.get(KeyGraph, call.input(1))? else { return Ok(None) };
        let plan = call.plan();
        let mut ends = None::<[End; 2]>;
        let mut others = Conjuncts::new();
        for conjunct in plan.conjuncts(condition) {
            let Some(key) = EquiKey::of(plan, conjunct, call.input_columns(0), call.input_columns(1)) else { continue };
            let end = |graph: &Graph, operand| graph.end_of(plan.widened_column(operand)?);
            let own = end(&left, key.left).zip(end(&right, key.right)).filter(|_| key.comparison == Comparison::Eq);
            match (ends, own) {
                (None, Some(own)) => ends = Some(own.into()),
                (Some([a, b]), Some((c, d))) if left.are_equal(a, c) && right.are_equal(b, d) => {}
                // The parts of a composite key are far from independent.
                (Some([a, b]), Some((c, d))) if a.member == c.member && b.member == d.member => return Ok(None),
                (_, None) if plan.widened_column(key.left).and(plan.widened_column(key.right)).is_some() => {
                    return Ok(None);
                }
                _ => others.push(conjunct),
            }
        }
        let fits = left.members.len() + right.members.len() <= Graph::MOST_MEMBERS;
        Ok(ends.filter(|_| fits).map(|ends| Self { graphs: [left, right], ends, others }))
    }

    fn estimate(&self, share: f64) -> Estimate {
        Estimate::new(share, self.graphs[0].source().max(self.graphs[1].source()))
    }

    /// The share of all pairs of rows whose keys are equal.
    pub(crate) fn equal_share<K: Kind>(&self, call: &Call<'_, K>) -> Option<Estimate> {
        let sides = [0, 1].map(|side| (&*self.graphs[side], self.ends[side]));
        Some(self.estimate(Weigher::of(call.query()).equal_share(sides)?))
    }

    /// The share of the rows of `side` whose key is among so many rows of the other.
    pub(crate) fn matched_share<K: Kind>(
        &self,
        side: Side,
        other_rows: Estimate,
        call: &Call<'_, K>,
    ) -> Option<Estimate> {
        let [own, other] = [side, side.other()].map(Side::index);
        let gate = Gate {
            kind: GateKind::Matched,
            at: self.ends[own],
            graph: self.graphs[other].clone(),
            end: self.ends[other],
            rows: other_rows.value()?,
        };
        let share = Weigher::of(call.query()).share_through(&self.graphs[own], &gate)?;
        Some(self.estimate(share) * other_rows.map(|_| 1.0))
    }
}

/// The share of the rows of `node` that each listed value of `key` has, and NULL, if skew makes a difference to that.
pub(crate) fn shares_by_key<K: Kind>(call: &Call<'_, K>, node: NodeId, key: ColumnId) -> Result<Option<Vec<f64>>> {
    let graph = if call.plan().has_samples() { call.get(KeyGraph, node)? } else { None };
    Ok(graph.and_then(|graph| {
        let end = graph.end_of(key).filter(|&end| graph.is_skewed_at(end))?;
        Weigher::of(call.query()).shares_by_value(&graph, end)
    }))
}
