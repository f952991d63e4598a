//! Divides a condition between its place and the places below, so that no conjunct overtakes what guards it.

use vaterite_algebra::{DataType, EquiKey, ExprId, ExprKind, Filter, Join, JoinKind, NodeId, Plan, Project};

use crate::rewrite::Conjuncts;
use crate::{Context, Convention};

/// What a conjunct would see below.
#[derive(Clone, Copy)]
pub(super) enum Rows {
    /// The values that it sees where it stands.
    Same,
    /// Also values that the operator drops from this input.
    More(NodeId),
    /// Also values without a partner, in this input of the join of this kind whose condition it is part of.
    Unmatched(NodeId, JoinKind),
}

/// Takes the conjuncts of one condition in their order.
pub(super) struct Pushdown<'a> {
    context: &'a Context<'a>,
    /// What stays.
    pub(super) kept: Conjuncts,
}

impl<'a> Pushdown<'a> {
    pub(super) fn new(context: &'a Context<'a>) -> Self {
        Self { context, kept: Conjuncts::new() }
    }

    pub(super) fn keep(&mut self, conjunct: ExprId) {
        self.kept.push(conjunct);
    }

    /// What goes down for `conjunct`, which is spelled `below` there.
    ///
    /// In `kind = 'n' AND CAST(value AS INT) > 5`, the second stays if the first does, and a copy of it goes.
    pub(super) fn push(&mut self, conjunct: ExprId, below: ExprId, rows: Rows) -> Option<ExprId> {
        let plan = self.context.plan();
        let is_first = self.kept.is_empty();
        match rows {
            _ if !plan.expr(below).may_fail() => return Some(below),
            Rows::Same if is_first => return Some(below),
            Rows::More(input) | Rows::Unmatched(input, _) if let Some(sides) = joined_by(plan, input, below) => {
                let [left, right] = sides.map(|side| plan.node(side).column_set());
                let is_unguarded = is_first && matches!(rows, Rows::Unmatched(..));
                // Left above, it would leave a cross join below, or a stream's join without a bound in time.
                let is_stream = self.context.convention == Convention::STREAM;
                let has_no_copy = self.context.prefiltered(below).is_none();
                if is_unguarded || is_first && has_no_copy || is_stream && compares_times(plan, below) {
                    return Some(below);
                }
                if EquiKey::of(plan, below, left, right).is_some() {
                    if let Some(keys) = self.context.tried_keys(below) {
                        return Some(keys);
                    }
                    // Join ordering will bring its guards below it.
                    if matches!(rows, Rows::Unmatched(_, JoinKind::Inner)) && self.context.strategies.reorder_joins {
                        self.keep(conjunct);
                        return None;
                    }
                }
            }
            _ => {}
        }
        let copy = self.context.prefiltered(below).filter(|_| !plan.expr(below).is_volatile());
        let recheck = || plan.make_expr(ExprKind::Recheck, &[conjunct], DataType::Boolean);
        self.keep(if copy.is_some() { recheck() } else { conjunct });
        copy.map(|[prefilter, _]| prefilter)
    }
}

fn compares_times(plan: &Plan, conjunct: ExprId) -> bool {
    let is_time = |&operand: &ExprId| matches!(plan.expr(operand).data_type(), DataType::Timestamp(..));
    matches!(plan.expr(conjunct).parts(), (ExprKind::Compare(_), operands) if operands.iter().all(is_time))
}

/// The inputs of the join within `input` that brings together the columns which `conjunct` reads.
fn joined_by(plan: &Plan, mut input: NodeId, conjunct: ExprId) -> Option<[NodeId; 2]> {
    if *plan.expr(conjunct).kind() == ExprKind::Recheck {
        return None;
    }
    let read = plan.expr(conjunct).columns();
    loop {
        let node = plan.node(input);
        let has_all = |&below: &NodeId| read.is_subset(plan.node(below).column_set());
        let is_join = node.operator::<Join>().is_some();
        if !is_join && node.operator::<Filter>().is_none() && node.operator::<Project>().is_none() {
            return None;
        }
        match node.inputs().iter().copied().find(has_all) {
            Some(below) => input = below,
            None => return node.inputs().try_into().ok(),
        }
    }
}
