//! The distinct bindings of the outer columns, from a second reading of the left input.

use std::cell::RefCell;

use vaterite_algebra::{
    ColumnSet, DataType, ExprId, ExprKind, Filter, Join, JoinKind, Limit, Materialize, Node, NodeId, Opaque, Plan,
    Project, Side, Sort, Window, with_stack,
};

use super::{Bound, Domain, numbered};
use crate::decorrelate::guards::Guard;
use crate::decorrelate::twice::{
    OUTER_ROWS_VARY, can_materialize, guarded_rows, is_settled_top, readable_twice, varies,
};
use crate::effects::{any_node, can_fail};
use crate::rewrite::{Conjuncts, filtered, renamed};
use crate::{Context, Convention, Error, Result};

/// Which bindings the right input is computed for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    /// Those of the left input, and any others that make the plan cheaper.
    Superset,
    /// Just those, as it could fail for another.
    Exact,
    /// One for each left row, told apart by a row number, which is the last outer column.
    EachRow,
}

/// Whether a correlated `right` has to be computed anew for each left row, and not just for each binding.
pub(in crate::decorrelate) fn draws_for_each_row(context: &Context<'_>, right: NodeId) -> bool {
    context.convention == Convention::BATCH && context.plan().node(right).is_volatile()
}

/// Whether `id` may differ for 0 and -0 in one of `floats`. The two are one binding.
fn shows_sign_of_zero(plan: &Plan, id: ExprId, floats: &ColumnSet) -> bool {
    let expr = plan.expr(id);
    let in_operand = |test: fn(&Plan, ExprId, &ColumnSet) -> bool| {
        expr.args().iter().any(|&operand| with_stack(|| test(plan, operand, floats)))
    };
    match expr.kind() {
        _ if expr.columns().is_disjoint(floats) => false,
        ExprKind::Column(_) => true,
        ExprKind::Compare(_) | ExprKind::InList | ExprKind::Is(_) => in_operand(shows_more_than_a_sign),
        _ => in_operand(shows_sign_of_zero),
    }
}

/// Likewise, by more than the sign of a zero in its own value.
fn shows_more_than_a_sign(plan: &Plan, id: ExprId, floats: &ColumnSet) -> bool {
    use vaterite_algebra::Arithmetic::{Add, Multiply, Subtract};
    match plan.expr(id).parts() {
        (ExprKind::Column(_), _) => false,
        (ExprKind::Negate | ExprKind::Arithmetic(Add | Subtract | Multiply), operands) => {
            operands.iter().any(|&operand| with_stack(|| shows_more_than_a_sign(plan, operand, floats)))
        }
        _ => shows_sign_of_zero(plan, id, floats),
    }
}

impl<'a> Domain<'a> {
    pub(in crate::decorrelate) fn of(
        context: &'a Context<'a>,
        left: NodeId,
        right: NodeId,
        guard: Guard,
    ) -> Result<Self> {
        let plan = context.plan();
        let outer = plan.try_node(right)?.outer_columns().intersection(plan.node(left).column_set());
        let precision = Precision::Superset;
        let mut domain = Self { context, plan, left, outer, precision, guard, shared: RefCell::default() };
        domain.precision = domain.precision_for(right);
        match domain.precision {
            Precision::Superset => {}
            Precision::Exact if !context.strategies.materialize => {
                if varies(context, domain.exact_rows()?) {
                    return Err(Error::CannotGuard(OUTER_ROWS_VARY));
                }
            }
            Precision::Exact => domain.left = readable_twice(context, left)?,
            Precision::EachRow => {
                let (rows, number) = numbered(plan, left, Vec::new(), Vec::new())?;
                domain.left = plan.add(Materialize, &[rows])?;
                domain.outer.insert(number);
            }
        }
        Ok(domain)
    }

    fn precision_for(&self, right: NodeId) -> Precision {
        let plan = self.plan;
        let reads_outer = |node: &Node| !node.outer_columns().is_disjoint(&self.outer);
        // Comparing whole lists would cost more than unnesting them.
        let may_be_list = |column| matches!(plan.column(column).data_type(), DataType::Other(_));
        let unnests = |node: &Node| node.operator::<Opaque>().is_some_and(|it| *it.name == *Opaque::UNNEST);
        let unnests_binding = self.outer.iter().any(may_be_list) && any_node(plan, right, reads_outer, unnests);
        let floats: ColumnSet =
            self.outer.iter().filter(|&column| plan.column(column).data_type().is_float()).collect();
        let tells_zeros_apart = |node: &Node| {
            let mut is_so = false;
            node.for_each_expr(|expr| is_so |= shows_sign_of_zero(plan, expr, &floats));
            is_so
        };
        let shows_zeros = !floats.is_empty() && any_node(plan, right, reads_outer, tells_zeros_apart);
        if draws_for_each_row(self.context, right) || (unnests_binding || shows_zeros) && can_materialize(self.context)
        {
            return Precision::EachRow;
        }
        let is_risky = self.guard.is_some() || any_node(plan, right, reads_outer, |node| can_fail(plan, node));
        let is_drawn = plan.node(self.left).is_volatile() && self.repeatable(self.left, &self.outer).is_err();
        // A superset leaves limits out, and so may be far larger.
        let is_limit = |node: &Node| node.operator::<Limit>().is_some_and(|limit| limit.fetch.is_some());
        let is_limited = can_materialize(self.context) && any_node(plan, self.left, |_| true, is_limit);
        if is_drawn || is_limited || is_risky { Precision::Exact } else { Precision::Superset }
    }

    /// The left rows that need their bindings.
    fn exact_rows(&self) -> Result<NodeId> {
        if self.context.strategies.materialize {
            return filtered(self.plan, self.left, self.guard);
        }
        // They are computed a second time, so as little of them as will do.
        guarded_rows(self.context, self.left, self.guard, &self.outer)
    }

    /// The domain itself, or a superset of it.
    pub(super) fn bindings(&self) -> Result<Bound> {
        let plan = self.plan;
        let outer = self.outer.as_slice();
        let rows = match self.precision {
            Precision::Superset => self.repeatable(self.left, &self.outer)?,
            Precision::Exact | Precision::EachRow => self.exact_rows()?,
        };
        let distinct = match self.precision {
            Precision::EachRow => rows,
            _ if outer.is_empty() => plan.build_on(rows).limit(0, Some(1))?.node(),
            _ => plan.build_on(rows).aggregate(outer, Vec::new())?.node(),
        };
        let copies = self.new_copies();
        Ok(Bound { node: renamed(plan, distinct, &[], &copies, outer)?, copies })
    }

    /// A plan with at least the combinations of `columns` that `id` has, on every run.
    ///
    /// The left input is read a second time here, and a limit or a volatile filter might then keep other rows.
    /// Joins that only add to the rows of one side are left out too, which makes the second reading cheaper.
    fn repeatable(&self, id: NodeId, columns: &ColumnSet) -> Result<NodeId> {
        let (plan, node) = (self.plan, self.plan.node(id));
        let below = |input| with_stack(|| self.repeatable(input, columns));
        let has_all = |input: NodeId| columns.is_subset(plan.node(input).column_set());
        if let Some(filter) = node.operator::<Filter>() {
            // One that may fail is left out too, since its guard may be.
            let is_stable = |&conjunct: &ExprId| !plan.expr(conjunct).is_volatile() && !plan.expr(conjunct).may_fail();
            let stable: Conjuncts = plan.conjuncts(filter.predicate).filter(is_stable).collect();
            let needed =
                stable.iter().flat_map(|&conjunct| plan.expr(conjunct).columns()).chain(columns).collect::<ColumnSet>();
            let input = with_stack(|| self.repeatable(node.inputs()[0], &needed.intersection(node.column_set())));
            return input.and_then(|input| filtered(plan, input, stable)).or_else(|_| below(node.inputs()[0]));
        }
        if let Some(join) = node.operator::<Join>() {
            let only_adds = |side: Side| {
                join.kind != JoinKind::Inner && !join.kind.pads(side) && has_all(node.inputs()[side.index()])
            };
            if let Some(side) = [Side::Left, Side::Right].into_iter().find(|&side| only_adds(side)) {
                return below(node.inputs()[side.index()]);
            }
            if join.kind == JoinKind::Inner && !plan.expr(join.condition).is_volatile() {
                let needed = columns.union(plan.expr(join.condition).columns());
                let side = |&input: &NodeId| {
                    with_stack(|| self.repeatable(input, &needed.intersection(plan.node(input).column_set())))
                };
                return Ok(plan.with_inputs(id, &node.inputs().iter().map(side).collect::<Result<Vec<_>>>()?)?);
            }
        }
        if let Some(project) = node.operator::<Project>() {
            let computed: Vec<_> =
                project.computed().iter().copied().filter(|&(column, _)| columns.contains(column)).collect();
            if computed.iter().all(|&(_, definition)| !plan.expr(definition).is_volatile()) {
                let needed = computed
                    .iter()
                    .flat_map(|&(_, definition)| plan.expr(definition).columns())
                    .chain(columns)
                    .collect::<ColumnSet>();
                let needed = needed.intersection(plan.node(node.inputs()[0]).column_set());
                let input = with_stack(|| self.repeatable(node.inputs()[0], &needed))?;
                return Ok(plan.add(Project::new(columns.as_slice().to_vec(), computed), &[input])?);
            }
        }
        if is_settled_top(plan, node, columns) && !varies(self.context, node.inputs()[0]) {
            return Ok(id);
        }
        let only_drops_or_adds = node.operator::<Limit>().is_some()
            || node.operator::<Sort>().is_some()
            || node.operator::<Window>().is_some();
        match node.inputs() {
            &[input] if only_drops_or_adds && has_all(input) => below(input),
            _ if node.is_volatile() => {
                Err(Error::Correlated("a subquery that reads a value drawn by a volatile function".into()))
            }
            _ => Ok(id),
        }
    }
}
