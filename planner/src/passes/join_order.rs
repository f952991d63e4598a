//! Orders each tree of inner joins so that it has no needless cross join.
//!
//! This is greedy operator ordering (Fegaras, 1998): of the pairs that a predicate connects, join the one
//! with the fewest estimated rows, and repeat. Only the choice among valid plans rests on estimates.

use hashbrown::HashMap;
use vaterite_algebra::{ColumnSet, EquiKey, ExprId, Join, JoinKind, NodeId, Plan, Project, with_stack};
use vaterite_metadata::RowCount;

use crate::rewrite::{filtered, joined, map_children, narrowed};
use crate::{Context, Result};

pub(crate) fn order_joins(context: &Context<'_>, root: NodeId) -> Result<NodeId> {
    Orderer { context, done: HashMap::new() }.visit(root)
}

struct Orderer<'a> {
    context: &'a Context<'a>,
    done: HashMap<NodeId, NodeId>,
}

/// The inputs and conjuncts of a tree of inner joins.
#[derive(Default)]
struct Graph {
    relations: Vec<NodeId>,
    conjuncts: Vec<ExprId>,
}

/// A join of two relations that is on offer. Better ones sort first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Candidate {
    lacks_a_key: bool,
    rows: f64,
    node: NodeId,
}

/// A volatile condition must see the very pairs that it was written for.
fn movable_join(plan: &Plan, id: NodeId) -> Option<&Join> {
    plan.node(id)
        .exact_operator::<Join>()
        .filter(|join| join.kind == JoinKind::Inner && !plan.expr(join.condition).is_volatile())
}

impl Graph {
    fn of(plan: &Plan, root: NodeId) -> Option<Self> {
        let (mut graph, mut pending) = (Self::default(), vec![root]);
        while let Some(id) = pending.pop() {
            let node = plan.node(id);
            let only_narrows = node.exact_operator::<Project>().is_some_and(|project| project.computed().is_empty());
            if let Some(join) = movable_join(plan, id) {
                graph.conjuncts.extend(plan.conjuncts(join.condition));
                pending.extend(node.inputs().iter().rev());
            } else if only_narrows && movable_join(plan, node.inputs()[0]).is_some() {
                pending.extend(node.inputs());
            } else {
                graph.relations.push(id);
            }
            if graph.relations.len() > plan.node_count() {
                return None;
            }
        }
        // A projection may have hidden a second use of a column, and a lateral input must stay to the right of its source.
        let nodes = || graph.relations.iter().map(|&relation| plan.node(relation));
        let all: ColumnSet = nodes().flat_map(|node| node.column_set()).collect();
        let is_free = all.len() == nodes().map(|node| node.columns().len()).sum::<usize>()
            && nodes().all(|node| node.outer_columns().is_disjoint(&all));
        (is_free && graph.relations.len() > 2).then_some(graph)
    }
}

impl Orderer<'_> {
    fn visit(&mut self, id: NodeId) -> Result<NodeId> {
        if let Some(&done) = self.done.get(&id) {
            return Ok(done);
        }
        let plan = self.context.plan();
        let result = match movable_join(plan, id).and_then(|_| Graph::of(plan, id)) {
            Some(mut graph) => {
                for relation in &mut graph.relations {
                    *relation = with_stack(|| self.visit(*relation))?;
                }
                narrowed(plan, self.order(graph)?, plan.node(id).column_set())?
            }
            None => map_children(plan, id, &mut |child| with_stack(|| self.visit(child)))?,
        };
        self.done.insert(id, result);
        Ok(result)
    }

    fn order(&self, Graph { mut relations, conjuncts }: Graph) -> Result<NodeId> {
        let plan = self.context.plan();
        // Each conjunct, with the positions of the relations that it still spans.
        let mut spans: Vec<(ExprId, Vec<usize>)> = Vec::new();
        for conjunct in conjuncts {
            let is_read =
                |&at: &usize| !plan.expr(conjunct).columns().is_disjoint(plan.node(relations[at]).column_set());
            let span: Vec<usize> = (0..relations.len()).filter(is_read).collect();
            match span[..] {
                [] | [_] => {
                    let at = span.first().copied().unwrap_or(0);
                    relations[at] = filtered(plan, relations[at], [conjunct])?;
                }
                _ => spans.push((conjunct, span)),
            }
        }

        let mut live: Vec<usize> = (0..relations.len()).collect();
        let mut offers = HashMap::new();
        while live.len() > 1 {
            let mut best: Option<(Candidate, [usize; 2])> = None;
            for pair in spans.iter().filter_map(|(_, span)| <[usize; 2]>::try_from(&span[..]).ok()) {
                let inputs = pair.map(|at| relations[at]);
                let candidate = match offers.get(&inputs) {
                    Some(&known) => known,
                    None => *offers.entry(inputs).or_insert(
                        self.candidate(inputs, spans.iter().filter(|(_, span)| *span == pair).map(|(it, _)| *it))?,
                    ),
                };
                best = Some(best.filter(|(known, _)| *known <= candidate).unwrap_or((candidate, pair)));
            }
            let (node, [kept, gone]) = match best {
                Some((candidate, pair)) => (candidate.node, pair),
                None => self.smallest_product(&relations, &live)?,
            };
            relations[kept] = node;
            live.retain(|&at| at != gone);
            spans.retain_mut(|(_, span)| {
                span.iter_mut().filter(|at| **at == gone).for_each(|at| *at = kept);
                span.sort_unstable();
                span.dedup();
                span.len() > 1
            });
        }
        Ok(relations[live[0]])
    }

    fn rows(&self, node: NodeId) -> Result<f64> {
        Ok(self.context.query().get(RowCount, node)?.value().unwrap_or(f64::INFINITY))
    }

    fn candidate(&self, inputs: [NodeId; 2], conjuncts: impl Iterator<Item = ExprId> + Clone) -> Result<Candidate> {
        let plan = self.context.plan();
        let [left, right] = inputs.map(|input| plan.node(input).column_set());
        let lacks_a_key = !conjuncts.clone().any(|conjunct| EquiKey::of(plan, conjunct, left, right).is_some());
        let node = joined(plan, JoinKind::Inner, inputs, conjuncts)?;
        Ok(Candidate { lacks_a_key, rows: self.rows(node)?, node })
    }

    /// For when no predicate connects just two relations.
    fn smallest_product(&self, relations: &[NodeId], live: &[usize]) -> Result<(NodeId, [usize; 2])> {
        let mut sizes = live.iter().map(|&at| Ok((self.rows(relations[at])?, at))).collect::<Result<Vec<_>>>()?;
        sizes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let pair = [sizes[0].1.min(sizes[1].1), sizes[0].1.max(sizes[1].1)];
        Ok((joined(self.context.plan(), JoinKind::Inner, pair.map(|at| relations[at]), [])?, pair))
    }
}
