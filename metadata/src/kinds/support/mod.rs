//! Helpers shared by the handlers of several kinds.

mod decide;
pub(super) mod from_columns;
pub(super) mod group_sizes;
pub(super) mod group_tests;
pub(super) mod join_estimate;
pub(super) mod join_facts;
pub(super) mod keys;
pub(super) mod overrides;
mod population_source;
pub(super) mod predicate_estimate;
mod range_join;
pub(super) mod unfiltered_rows;
mod value_points;

use std::sync::Arc;

use vaterite_algebra::{
    ColumnId, ColumnSet, Comparison, ExprId, ExprKind, NodeId, Plan, Project, SetOperation, Side, Test,
};

use self::join_estimate::MatchFraction;
use crate::{Answer, Call, Estimate, Kind, Result, RowCount, Source};

impl<'q, K: Kind> Call<'q, K> {
    /// The columns of the input at `position`.
    #[inline]
    pub(super) fn input_columns(&self, position: usize) -> &'q ColumnSet {
        self.plan().node(self.input(position)).column_set()
    }

    /// The input that `column` comes from, if it is passed on from one.
    #[inline]
    pub(super) fn input_with(&self, column: ColumnId) -> Option<NodeId> {
        self.inputs().find(|&input| self.plan().node(input).column_set().contains(column))
    }

    /// The input that all of `columns` come from, if there is one.
    #[inline]
    pub(super) fn input_with_all(&self, columns: &ColumnSet) -> Option<NodeId> {
        // The last input first: in a left-deep plan it is the narrow one.
        let mut inputs = (0..self.inputs().len()).rev().map(|position| self.input(position));
        inputs.find(|&input| columns.is_subset(self.plan().node(input).column_set()))
    }

    /// Asks each input of a set operation about what feeds `column`.
    pub(super) fn ask_branches<'a, Q: Kind<Args = ColumnId>>(
        &'a self,
        kind: Q,
        operation: &'a SetOperation,
        column: ColumnId,
    ) -> impl Iterator<Item = Result<Q::Value>> + 'a {
        self.inputs().enumerate().map(move |(position, input)| {
            operation.source(column, position).map_or(Ok(Q::unknown()), |source| self.ask(kind, input, source))
        })
    }
}

/// The columns of the input at `position` that feed the output `columns` of a set operation.
pub(super) fn branch_columns(operation: &SetOperation, position: usize, columns: &ColumnSet) -> ColumnSet {
    columns.iter().filter_map(|column| operation.source(column, position)).collect()
}

/// The columns among `own` that `predicate` fixes to one value, each with the comparison that does so.
///
/// The value may depend on an enclosing query, since facts about a subquery hold for each of its runs.
pub(super) fn fixed_columns<'a>(
    plan: &'a Plan,
    predicate: ExprId,
    own: &'a ColumnSet,
) -> impl Iterator<Item = (ColumnId, Comparison)> + 'a {
    let fixed = move |column: ExprId, value: ExprId| {
        let value = plan.expr(value);
        // Two floats can be equal and yet distinct.
        let is_fixed = !value.is_volatile() && !value.data_type().is_float() && value.columns().is_disjoint(own);
        plan.widened_column(column).filter(|&column| is_fixed && own.contains(column))
    };
    plan.conjuncts(predicate).filter_map(move |conjunct| match plan.expr(conjunct).parts() {
        (&ExprKind::Compare(op @ (Comparison::Eq | Comparison::NotDistinct)), &[a, b]) => {
            Some((fixed(a, b).or_else(|| fixed(b, a))?, op))
        }
        (ExprKind::Is(Test::Null), &[operand]) => {
            Some((plan.widened_column(operand).filter(|&column| own.contains(column))?, Comparison::NotDistinct))
        }
        _ => None,
    })
}

/// The share of an outer join's rows in which `side` is padded with NULLs.
pub(super) fn padded_fraction<K: Kind>(call: &Call<'_, K>, side: Side) -> Result<Estimate> {
    let other = side.other();
    let unmatched =
        call.get(RowCount, call.input(other.index()))? * call.ask(MatchFraction, call.node(), other)?.complement();
    Ok(unmatched.zip(call.get(RowCount, call.node())?, |unmatched, rows| (unmatched / rows.max(1.0)).min(1.0)))
}

/// The answer of the input that passes the column on. It declines if the node itself makes the column.
pub(super) fn as_in_input<K: Kind<Args = ColumnId>>(call: &Call<'_, K>) -> Answer<K> {
    call.input_with(call.args()).map(|input| call.forward(input)).transpose()
}

/// The mean of an estimate about `column` over the branches of a union, weighted by their rows.
/// Any other set operation takes the first input's.
pub(super) fn mean_over_branches<K: Kind<Args = ColumnId, Value = Estimate>>(
    kind: K,
    operation: &SetOperation,
    call: &Call<'_, K>,
) -> Result<Estimate> {
    let branches = if operation.kind == vaterite_algebra::SetKind::Union { usize::MAX } else { 1 };
    let mut total = Estimate::exact(0.0);
    let mut weights = Estimate::exact(0.0);
    for (input, value) in call.inputs().zip(call.ask_branches(kind, operation, call.args())).take(branches) {
        let weight = call.get(RowCount, input)?.map(|rows| rows.max(1.0));
        total = total + value? * weight;
        weights = weights + weight;
    }
    Ok(total.zip(weights, |total, weights| total / weights))
}

/// The input columns that `columns` are computed from, and how well their distinct count tells that of `columns`.
pub(super) fn underlying_columns<K: Kind>(
    project: &Project,
    call: &Call<'_, K>,
    columns: &ColumnSet,
) -> (ColumnSet, Source) {
    let plan = call.plan();
    let mut underlying = ColumnSet::new();
    let mut source = Source::Exact;
    for column in columns {
        let definition = project.definition(column).unwrap_or_else(|| plan.reference(column));
        let read = plan.expr(definition).columns().intersection(call.input_columns(0));
        if plan.expr(definition).is_volatile() || (!read.is_empty() && plan.widened_column(definition).is_none()) {
            source = Source::Default;
        }
        underlying.extend(&read);
    }
    (underlying, source)
}

/// The two columns that `predicate` proves to hold the very same value.
pub(super) fn equal_columns(plan: &Plan, predicate: ExprId) -> Option<(ColumnId, ColumnId)> {
    let (ExprKind::Compare(Comparison::Eq | Comparison::NotDistinct), &[a, b]) = plan.expr(predicate).parts() else {
        return None;
    };
    let (a, b) = (plan.expr(a), plan.expr(b));
    // Equal floats, or equal values of a type that we do not know, may still differ.
    let is_exact = a.data_type() == b.data_type()
        && !a.data_type().is_float()
        && !matches!(a.data_type(), vaterite_algebra::DataType::Other(_));
    a.as_column().zip(b.as_column()).filter(|_| is_exact)
}

/// The output column that holds the values of the input's `column`, perhaps widened.
pub(super) fn output_of<K: Kind>(call: &Call<'_, K>, project: &Project, column: ColumnId) -> Option<ColumnId> {
    let plan = call.plan();
    let copy = || {
        project.computed().iter().find(|&&(_, expr)| plan.widened_column(expr) == Some(column)).map(|&(copy, _)| copy)
    };
    plan.node(call.node()).column_set().contains(column).then_some(column).or_else(copy)
}

/// The items of all lists, sorted and without repeats, unless a list is unknown.
pub(super) fn united<T: Copy + Ord>(lists: Vec<Option<Arc<[T]>>>) -> Option<Arc<[T]>> {
    if let [only] = &lists[..] {
        return only.clone();
    }
    let mut all: Vec<T> =
        lists.into_iter().collect::<Option<Vec<_>>>()?.iter().flat_map(|list| list.iter().copied()).collect();
    all.sort_unstable();
    all.dedup();
    Some(all.into())
}
