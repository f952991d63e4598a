//! Computes a correlated sub-plan at once for every binding of the outer columns that it reads.
//!
//! The *domain* is the set of those bindings. [`Domain::push`] gives a plan without correlation, which has
//! a copy of each outer column, and for each binding in the domain exactly the rows that the sub-plan has.
//! Unless it can fail, it may have rows for other bindings too: the final join on the copies drops them.
//!
//! | File | Job |
//! |---|---|
//! | `mod` | filters, projections, joins, windows, limits and set operations |
//! | `bindings` | the domain itself |
//! | `aggregate` | aggregates |
//! | `opaque` | `UNNEST`, recursive queries and materialized nodes |
//! | `quota` | recursive queries that a limit ends |

mod aggregate;
mod bindings;
mod opaque;
mod quota;

use std::cell::RefCell;

use hashbrown::HashMap;
use vaterite_algebra::{
    Aggregate, AggregateCall, ColumnId, ColumnSet, Comparison, DataType, Exchange, ExprId, ExprKind, Filter, Frame,
    FrameBound, FrameUnit, Function, Hint, Join, JoinKind, Limit, Materialize, Node, NodeId, NullBehavior, Opaque,
    Plan, Project, Quantifier, RaiseError, SetKind, SetOperation, Sort, SortKey, Test, Value, Values, Window,
    WindowCall, with_stack,
};
use vaterite_metadata::{Collation, NotNull};

use self::bindings::Precision;
pub(super) use self::bindings::draws_for_each_row;
pub(super) use self::quota::needs_quota;
use super::guards::Guard;
use crate::effects::is_fence;
use crate::rewrite::{Conjuncts, extended, filtered, joined, new_columns_like};
use crate::{Context, Error, Result};

pub(super) struct Domain<'a> {
    context: &'a Context<'a>,
    plan: &'a Plan,
    left: NodeId,
    /// The columns of `left` that the right input reads, and the row number if there is one.
    outer: ColumnSet,
    precision: Precision,
    /// Only the left rows that pass it need their bindings.
    guard: Guard,
    /// The results for nodes whose readers must all get the same one.
    shared: RefCell<HashMap<NodeId, Bound>>,
}

/// A sub-plan without correlation, and its copies of the outer columns, in their order.
#[derive(Clone)]
struct Bound {
    node: NodeId,
    copies: Vec<ColumnId>,
}

impl Domain<'_> {
    /// The lateral join of the left input with `right`. It has the copies on top of its columns.
    pub(super) fn join(&self, kind: JoinKind, right: NodeId, condition: ExprId) -> Result<NodeId> {
        let right = self.push(right)?;
        let same = self.same_binding((self.left, self.outer.as_slice()), &right)?;
        joined(self.plan, kind, [self.left, right.node], same.into_iter().chain([condition]))
    }

    /// Each left row with its one row of `aggregate` over `input`, if that is global and its functions are known.
    pub(super) fn join_global_aggregate(&self, aggregate: &Aggregate, input: NodeId) -> Result<Option<NodeId>> {
        self.with_global_aggregate(&Bound { node: self.left, copies: self.outer.as_slice().to_vec() }, aggregate, input)
    }

    fn is_correlated(&self, node: NodeId) -> bool {
        let node = self.plan.node(node);
        !node.outer_columns().is_disjoint(&self.outer) || self.precision == Precision::EachRow && node.is_volatile()
    }

    fn new_copies(&self) -> Vec<ColumnId> {
        new_columns_like(self.plan, self.outer.as_slice())
    }

    /// `expr`, reading the copies in place of the outer columns.
    fn bind(&self, expr: ExprId, copies: &[ColumnId]) -> Result<ExprId> {
        let copy =
            |column| self.outer.iter().position(|outer| outer == column).map(|at| self.plan.reference(copies[at]));
        self.plan
            .substitute(expr, copy)
            .ok_or_else(|| Error::Correlated("a subquery in an operator that cannot be rewritten".into()))
    }

    fn bind_call(&self, call: &mut AggregateCall, copies: &[ColumnId]) -> Result<()> {
        call.args
            .iter_mut()
            .chain(&mut call.filter)
            .try_for_each(|expr| self.bind(*expr, copies).map(|bound| *expr = bound))
    }

    /// NULL is a binding like any other, so it matches itself.
    fn same_binding(&self, (left, columns): (NodeId, &[ColumnId]), right: &Bound) -> Result<Conjuncts> {
        let (plan, query) = (self.plan, self.context.query());
        if let (Precision::EachRow, Some((&a, &b))) = (self.precision, columns.last().zip(right.copies.last())) {
            return Ok(Conjuncts::from_slice(&[plan.columns_equal(a, b)]));
        }
        let (left_filled, right_filled) = (query.get(NotNull, left)?, query.get(NotNull, right.node)?);
        let same = |(&a, &b): (&ColumnId, &ColumnId)| {
            let op = if left_filled.contains(a) || right_filled.contains(b) {
                Comparison::Eq
            } else {
                Comparison::NotDistinct
            };
            plan.compare(op, plan.reference(a), plan.reference(b))
        };
        Ok(columns.iter().zip(&right.copies).map(same).collect())
    }

    fn push(&self, id: NodeId) -> Result<Bound> {
        with_stack(|| self.push_into(id, self.plan.node(id)))
    }

    fn push_into(&self, id: NodeId, node: &Node) -> Result<Bound> {
        let plan = self.plan;
        if !self.is_correlated(id) {
            return self.for_all_bindings(id);
        }
        if node.operator::<Materialize>().is_some() || self.shared.borrow().contains_key(&id) {
            self.shared(id)
        } else if let Some(filter) = node.operator::<Filter>() {
            self.filter(node.inputs()[0], filter.predicate)
        } else if let Some(project) = node.operator::<Project>() {
            self.project(project, self.push(node.inputs()[0])?)
        } else if let Some(join) = node.operator::<Join>() {
            self.push_join(join, [node.inputs()[0], node.inputs()[1]])
        } else if let Some(aggregate) = node.operator::<Aggregate>() {
            self.aggregate(aggregate, node.inputs()[0])
        } else if let Some(mut window) = node.operator::<Window>().cloned() {
            let Bound { node: input, copies } = self.push(node.inputs()[0])?;
            window.partition_by.extend(&copies);
            window.calls.iter_mut().try_for_each(|(_, windowed)| self.bind_call(&mut windowed.call, &copies))?;
            Ok(Bound { node: plan.add(window, &[input])?, copies })
        } else if let Some(limit) = node.operator::<Limit>() {
            self.limit(limit, node.inputs()[0])
        } else if let Some(mut operation) = node.operator::<SetOperation>().cloned() {
            let (copies, branches) =
                (self.new_copies(), node.inputs().iter().map(|&input| self.push(input)).collect::<Result<Vec<_>>>()?);
            operation.columns.extend(&copies);
            operation.input_columns.iter_mut().zip(&branches).for_each(|(list, branch)| list.extend(&branch.copies));
            Ok(Bound {
                node: plan.add(operation, &branches.iter().map(|branch| branch.node).collect::<Vec<_>>())?,
                copies,
            })
        } else if let Some(mut values) = node.operator::<Values>().cloned() {
            let (bindings, copies) = (self.bindings()?, self.new_copies());
            values
                .rows
                .iter_mut()
                .flatten()
                .try_for_each(|cell| self.bind(*cell, &bindings.copies).map(|bound| *cell = bound))?;
            let carried: Vec<_> = copies.iter().copied().zip(bindings.copies).collect();
            Ok(Bound { node: rows_over(plan, &values, bindings.node, &carried)?, copies })
        } else if node.operator::<RaiseError>().is_some() || is_fence(node) {
            let below = self.push(node.inputs()[0])?;
            Ok(Bound { node: plan.with_inputs(id, &[below.node])?, ..below })
        } else if node.operator::<Sort>().is_some()
            || node.operator::<Exchange>().is_some()
            || node.operator::<Hint>().is_some()
        {
            // Without a limit above, the order of a subquery means nothing. A hint describes one run, not all at once.
            self.push(node.inputs()[0])
        } else if let Some(unnest) = node.operator::<Opaque>().filter(|it| *it.name == *Opaque::UNNEST) {
            self.unnest(unnest, node.inputs()[0])
        } else if let (Some(query), &[start, step]) =
            (node.operator::<Opaque>().filter(|it| it.is_loop()), node.inputs())
        {
            self.recursive_query(query, [start, step])
        } else if node.outer_columns().is_disjoint(&self.outer) {
            self.for_all_bindings(id)
        } else {
            Err(Error::Correlated(format!(
                "a reference to the enclosing query below {} {}",
                node.class(),
                node.describe(plan)
            )))
        }
    }

    fn project(&self, project: &Project, Bound { node: input, copies }: Bound) -> Result<Bound> {
        let bound = |&(column, expr): &(ColumnId, ExprId)| Ok((column, self.bind(expr, &copies)?));
        let computed = project.computed().iter().map(bound).collect::<Result<_>>()?;
        let columns = [project.columns(), &copies].concat();
        Ok(Bound { node: self.plan.add(Project::new(columns, computed), &[input])?, copies })
    }

    fn for_all_bindings(&self, uncorrelated: NodeId) -> Result<Bound> {
        let bindings = self.bindings()?;
        Ok(Bound { node: joined(self.plan, JoinKind::Inner, [bindings.node, uncorrelated], [])?, ..bindings })
    }

    /// If each outer column is equated with a value of the input, that value can be its copy, and no domain is needed.
    fn filter(&self, input: NodeId, predicate: ExprId) -> Result<Bound> {
        let plan = self.plan;
        let equated = |column: ColumnId| {
            plan.conjuncts(predicate).find_map(|conjunct| {
                let (ExprKind::Compare(Comparison::Eq), &[a, b]) = plan.expr(conjunct).parts() else { return None };
                let (own, other) = [(a, b), (b, a)].into_iter().find(|&(own, _)| own == plan.reference(column))?;
                let (own, value) = (plan.expr(own), plan.expr(other));
                let is_exact = value.data_type() == own.data_type() && !own.data_type().has_distinct_equals();
                (is_exact && !value.is_volatile() && value.columns().is_disjoint(&self.outer))
                    .then_some((conjunct, other))
            })
        };
        let takes_any_binding = self.precision == Precision::Superset && !self.is_correlated(input);
        let Some(equalities) = self.outer.iter().map(equated).collect::<Option<Vec<_>>>().filter(|_| takes_any_binding)
        else {
            let input = self.push(input)?;
            return Ok(Bound { node: filtered(plan, input.node, [self.bind(predicate, &input.copies)?])?, ..input });
        };
        let copies = self.new_copies();
        let with_copies =
            extended(plan, input, copies.iter().copied().zip(equalities.iter().map(|&(_, value)| value)).collect())?;
        let rest =
            plan.and(plan.conjuncts(predicate).filter(|conjunct| !equalities.iter().any(|(used, _)| used == conjunct)));
        let filled = copies.iter().map(|&copy| plan.is(Test::NotNull, plan.reference(copy)));
        Ok(Bound { node: filtered(plan, with_copies, filled.chain([self.bind(rest, &copies)?]))?, copies })
    }

    fn push_join(&self, join: &Join, [left, right]: [NodeId; 2]) -> Result<Bound> {
        let plan = self.plan;
        let (kind, [first, second]) = match join.kind {
            JoinKind::Inner if !self.is_correlated(left) && !self.is_correlated(right) => {
                return self.filter(joined(plan, JoinKind::Inner, [left, right], [])?, join.condition);
            }
            JoinKind::Inner if !self.is_correlated(left) => (JoinKind::Inner, [right, left]),
            JoinKind::Right => (JoinKind::Left, [right, left]),
            kind => (kind, [left, right]),
        };
        let first = self.push(first)?;
        let condition = self.bind(join.condition, &first.copies)?;
        if kind != JoinKind::Full && !self.is_correlated(second) {
            return Ok(Bound { node: joined(plan, kind, [first.node, second], [condition])?, ..first });
        }
        let second = self.push(second)?;
        let same = self.same_binding((first.node, &first.copies), &second)?;
        let node = joined(plan, kind, [first.node, second.node], same.into_iter().chain([condition]))?;
        if kind != JoinKind::Full {
            return Ok(Bound { node, ..first });
        }
        let copies = self.new_copies();
        let either = |(&a, &b): (&ColumnId, &ColumnId)| or_else(plan, plan.reference(a), plan.reference(b));
        Ok(Bound {
            node: extended(
                plan,
                node,
                copies.iter().copied().zip(first.copies.iter().zip(&second.copies).map(either)).collect(),
            )?,
            copies,
        })
    }

    /// Numbers the rows of each binding in the order that they come in, and keeps the numbers in range.
    fn limit(&self, limit: &Limit, input: NodeId) -> Result<Bound> {
        let (plan, below) = (self.plan, self.plan.node(input));
        if below.operator::<Project>().is_some() {
            // The projection may drop the sort's keys, so the limit goes below it.
            return self.push(plan.with_inputs(input, &[plan.add(limit.clone(), below.inputs())?])?);
        }
        if let Some(inner) = below.operator::<Limit>() {
            let merged = Limit::new(
                inner.offset.saturating_add(limit.offset),
                inner.fetch.map(|rows| limit.apply(rows)).or(limit.fetch),
            );
            return self.limit(&merged, below.inputs()[0]);
        }
        let order = self.context.query().get(Collation, input)?.to_vec();
        let Bound { node, copies } = match limit.fetch {
            Some(fetch) if needs_quota(plan, input, &self.outer) => {
                self.with_quota(input, plan.literal(true), fetch.saturating_add(limit.offset))?
            }
            _ => self.push(input)?,
        };
        let (numbered, number) = numbered(plan, node, copies.clone(), order)?;
        let unsigned = |rows: u64| plan.typed_literal(Value::Integer(rows.into()), DataType::UInt64);
        let against = |op, rows| plan.compare(op, plan.reference(number), unsigned(rows));
        let first = (limit.offset > 0).then(|| against(Comparison::Gt, limit.offset));
        let last = limit.fetch.map(|fetch| against(Comparison::LtEq, fetch.saturating_add(limit.offset)));
        Ok(Bound { node: filtered(plan, numbered, first.into_iter().chain(last))?, copies })
    }
}

/// `input` with a new column that numbers the rows of each partition from 1.
fn numbered(plan: &Plan, input: NodeId, partition: Vec<ColumnId>, order: Vec<SortKey>) -> Result<(NodeId, ColumnId)> {
    let unbounded = FrameBound::Preceding(plan.typed_literal(Value::Null, DataType::UInt64));
    let frame = Frame::new(FrameUnit::Rows, unbounded, FrameBound::CurrentRow);
    let call = AggregateCall::new(Function::new("row_number").with_nulls(NullBehavior::Never), Vec::new());
    let number = plan.new_column("row_number", DataType::UInt64);
    let window = Window::new(partition, order, vec![(number, WindowCall::new(call, frame))]);
    Ok((plan.add(window, &[input])?, number))
}

/// `COALESCE(value, otherwise)`.
fn or_else(plan: &Plan, value: ExprId, otherwise: ExprId) -> ExprId {
    plan.make_expr(
        ExprKind::Case,
        &[plan.is(Test::Null, value), otherwise, value],
        plan.expr(value).data_type().clone(),
    )
}

/// The rows of `values`, computed for each row of `input`. Each pair in `carried` is a new column and the input's that it copies.
pub(super) fn rows_over(
    plan: &Plan,
    values: &Values,
    input: NodeId,
    carried: &[(ColumnId, ColumnId)],
) -> Result<NodeId> {
    let outputs: Vec<ColumnId> =
        values.columns.iter().copied().chain(carried.iter().map(|&(output, _)| output)).collect();
    let row_under = |columns: &[ColumnId], row: &[ExprId]| {
        let cells = row.iter().copied().chain(carried.iter().map(|&(_, source)| plan.reference(source)));
        plan.add(Project::new(columns.to_vec(), columns.iter().copied().zip(cells).collect()), &[input])
    };
    if let [row] = &values.rows[..] {
        return Ok(row_under(&outputs, row)?);
    }
    let lists: Vec<Vec<ColumnId>> =
        values.rows.iter().map(|_| outputs.iter().map(|&output| plan.new_column_like(output)).collect()).collect();
    let branches =
        lists.iter().zip(&values.rows).map(|(columns, row)| row_under(columns, row)).collect::<Result<Vec<_>, _>>()?;
    Ok(plan.add(SetOperation::new(SetKind::Union, Quantifier::All, outputs, lists), &branches)?)
}
