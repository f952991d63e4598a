//! From `a.x = b.x` and `b.x = c.x` follows that `a` can join `c` directly.

use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, Comparison, ExprId, ExprKind, Plan};

use super::graph::{Edge, EdgeKind, Graph, Span};

/// A class of `n` columns has `n²` edges. Past this size, further equalities stay as they were written.
const LARGEST_CLASS: usize = 8;

/// The two columns that `predicate` equates, if equality of their type is transitive.
fn equated(plan: &Plan, predicate: ExprId) -> Option<[ColumnId; 2]> {
    let (ExprKind::Compare(Comparison::Eq), &[a, b]) = plan.expr(predicate).parts() else { return None };
    let (a, b) = (plan.expr(a), plan.expr(b));
    let is_plain = a.data_type() == b.data_type() && !a.data_type().has_distinct_equals();
    is_plain.then_some([a.as_column()?, b.as_column()?])
}

/// Turns the equalities between columns into classes, and adds the edges that they imply behind the written ones.
///
/// A class has at most one column of each relation. So within any set that has been joined, all its columns are equal.
pub(super) fn close(plan: &Plan, graph: &mut Graph) {
    let mut classes = Vec::<Vec<ColumnId>>::new();
    let mut class_of = HashMap::<ColumnId, usize>::new();
    let mut written = Vec::new();
    for (position, edge) in graph.edges.iter().enumerate() {
        let EdgeKind::Predicate(predicate) = edge.kind else { continue };
        let is_inner = edge.span.len() == 2 && !edge.span.iter().any(|&relation| graph.is_non_inner_input(relation));
        let Some(columns) = equated(plan, predicate).filter(|_| is_inner) else { continue };
        let [a, b] = columns.map(|column| {
            *class_of.entry(column).or_insert_with(|| {
                classes.push(vec![column]);
                classes.len() - 1
            })
        });
        if a != b {
            let shares_a_relation = |own| classes[b].iter().any(|other| graph.owners[own] == graph.owners[other]);
            if classes[a].len() + classes[b].len() > LARGEST_CLASS || classes[a].iter().any(shares_a_relation) {
                continue;
            }
            let moved = std::mem::take(&mut classes[b]);
            class_of.extend(moved.iter().map(|&column| (column, a)));
            classes[a].extend(moved);
        }
        written.push((position, predicate, columns));
    }

    for &(position, predicate, [column, _]) in &written {
        graph.edges[position].kind = EdgeKind::Equality { predicate, class: class_of[&column] };
    }
    for (class, columns) in classes.iter().enumerate().filter(|(_, columns)| columns.len() > 2) {
        for (&a, &b) in columns.iter().enumerate().flat_map(|(at, a)| columns[at + 1..].iter().map(move |b| (a, b))) {
            if !written.iter().any(|&(.., known)| known == [a, b] || known == [b, a]) {
                let span = Span::from([graph.owners[&a], graph.owners[&b]]);
                graph
                    .edges
                    .push(Edge { span, kind: EdgeKind::Equality { predicate: plan.columns_equal(a, b), class } });
            }
        }
    }
}
