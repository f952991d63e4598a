//! The share of a node's rows that satisfy a predicate.

use std::ops::{Add, Mul};

use vaterite_algebra::{Aggregate, AnyNode, ExprId, Filter, Join, Limit, Project, Scan, SetKind, SetOperation, Window};

use super::sampled::{SampledShare, has_view};
use super::support::from_columns::{self, Conjuncts, take_within};
use super::support::group_tests;
use super::support::overrides::{self, Connective, IsPredicateStated};
use super::support::predicate_estimate::{Columns, estimate};
use crate::{Answer, Call, Estimate, Kind, Nature, NullFraction, Provider, Range, Result, RowCount};

/// The estimated share of a node's rows, from 0 to 1, for which a predicate over its columns is true.
/// In a cycle it is unknown.
///
/// A handler need only know simple predicates. If it declines `a = 1 AND b < 2`, it is asked about each part of an
/// `AND`, an `OR`, a `NOT` and an `IN`, and about `a = 1` for `a <> 1`.
#[derive(Clone, Copy, Debug)]
pub struct Selectivity;

impl Kind for Selectivity {
    const NAME: &'static str = "selectivity";
    const NATURE: Nature = Nature::Estimate;
    const RANGE: Range = Range::Fraction;
    type Args = ExprId;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on::<Selectivity, AnyNode>(|_, call| by_parts(call, |asked| estimate(&Columns::Node(call), &[asked])))
        .on::<Selectivity, Scan>(|scan, call| sampled_or(call, |asked| from_columns::scan(scan, call, asked)))
        .same_for_the_same_rows::<Selectivity>()
        .same_as_input::<Selectivity, Limit>()
        .on::<Selectivity, Filter>(|filter, call| sampled_or(call, |asked| from_columns::filter(filter, call, asked)))
        .same_as_input_unless::<Selectivity, Project>("computed_columns")
        .on::<Selectivity, Project>(project)
        .on::<Selectivity, Join>(|join, call| sampled_or(call, |asked| from_columns::join(join, call, asked)))
        .on::<Selectivity, Aggregate>(|aggregate, call| {
            by_parts(call, |asked| partly_below(call, asked, |tests| group_tests::having(aggregate, call, tests)))
        })
        .on::<Selectivity, Window>(|window, call| {
            by_parts(call, |asked| partly_below(call, asked, |tests| group_tests::on_window(window, call, tests)))
        })
        .on::<Selectivity, SetOperation>(set_operation)
}

/// `own` is our estimate, for a predicate in none of whose parts a provider has a say.
#[inline]
fn by_parts(call: &Call<'_, Selectivity>, own: impl Fn(ExprId) -> Result<Estimate>) -> Answer<Selectivity> {
    let is_open = call.query().has_rival_rust_handlers::<Selectivity>();
    let combined = if is_open { from_stated_parts(call, &own)? } else { None };
    combined.map_or_else(|| own(call.args()), Ok).map(Some)
}

#[inline(never)]
fn from_stated_parts(call: &Call<'_, Selectivity>, own: &dyn Fn(ExprId) -> Result<Estimate>) -> Answer<Selectivity> {
    let plan = call.plan();
    let Some((connective, parts)) = overrides::parts_of(plan, call.args()) else { return Ok(None) };
    let mut stated = Vec::new();
    let mut others = Conjuncts::new();
    for part in parts {
        match call.ask(IsPredicateStated, call.node(), part)? {
            true => stated.push(call.ask(Selectivity, call.node(), part)?),
            false => others.push(part),
        }
    }
    if stated.is_empty() {
        return Ok(None);
    }
    let mut shares = stated;
    if !others.is_empty() {
        shares.push(own(if connective == Connective::And { plan.and(others) } else { plan.or(others) })?);
    }
    let shares = shares.into_iter();
    let one = Estimate::exact(1.0);
    Ok(Some(match (connective, plan.expr(call.args()).columns().as_slice()) {
        (Connective::And, _) => shares.fold(one, Mul::mul),
        // Tests of one column seldom overlap, while those of different columns are independent.
        (Connective::Or, [_]) => shares.fold(Estimate::exact(0.0), Add::add),
        (Connective::Or, _) => shares.map(Estimate::complement).fold(one, Mul::mul).complement(),
        (Connective::Not, &[column]) if plan.is_null_when(call.args(), &column.into()) => {
            let nulls = call.ask(NullFraction, call.node(), column)?.value().unwrap_or(0.0);
            shares.fold(one, Mul::mul).map(|holds| 1.0 - holds - nulls)
        }
        (Connective::Not, _) => shares.fold(one, Mul::mul).complement(),
    }))
}

/// Counts on a sample, if there is one, all conjuncts but those in which a provider has a say.
#[inline]
fn sampled_or(call: &Call<'_, Selectivity>, from_columns: impl Fn(ExprId) -> Result<Estimate>) -> Answer<Selectivity> {
    by_parts(call, |asked| {
        if !has_view(call)?
            || call.query().has_rival_rust_handlers::<Selectivity>() && overrides::is_stated_below(call, asked)?
        {
            return from_columns(asked);
        }
        let plan = call.plan();
        let mut stated = Conjuncts::new();
        for conjunct in plan.conjuncts(asked).filter(|_| overrides::may_state_columns(call)) {
            if overrides::is_any_column_stated(call, call.node(), plan.expr(conjunct).columns())? {
                stated.push(conjunct);
            }
        }
        if stated.is_empty() {
            return call.ask(SampledShare, call.node(), asked);
        }
        let others = plan.and(plan.conjuncts(asked).filter(|conjunct| !stated.contains(conjunct)));
        let counted = match plan.expr(others).as_literal() {
            Some(_) => from_columns(others)?,
            None => call.ask(SampledShare, call.node(), others)?,
        };
        Ok(counted * from_columns(plan.and(stated))?)
    })
}

fn project(project: &Project, call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    let below = call.plan().substitute(call.args(), |column| project.definition(column));
    below.map(|predicate| call.ask(Selectivity, call.input(0), predicate)).transpose()
}

/// Conjuncts on columns that are passed on are judged by the input. `own` takes those of the others that it can judge.
fn partly_below(
    call: &Call<'_, Selectivity>,
    asked: ExprId,
    own: impl FnOnce(&mut Conjuncts) -> Result<Estimate>,
) -> Result<Estimate> {
    let mut conjuncts: Conjuncts = call.plan().conjuncts(asked).collect();
    let passed_on = take_within(call, &mut conjuncts, call.input_columns(0));
    let below = passed_on.map_or(Ok(Estimate::exact(1.0)), |part| call.ask(Selectivity, call.input(0), part))?;
    Ok(below * own(&mut conjuncts)? * estimate(&Columns::Node(call), &conjuncts)?)
}

fn set_operation(operation: &SetOperation, call: &Call<'_, Selectivity>) -> Answer<Selectivity> {
    let plan = call.plan();
    let in_branch = |position: usize| -> Result<Option<Estimate>> {
        let renamed = plan
            .substitute(call.args(), |column| operation.source(column, position).map(|source| plan.reference(source)));
        renamed.map(|predicate| call.ask(Selectivity, call.input(position), predicate)).transpose()
    };
    if operation.kind != SetKind::Union {
        return in_branch(0);
    }
    let (mut passing, mut all) = (Estimate::exact(0.0), Estimate::exact(0.0));
    for (position, input) in call.inputs().enumerate() {
        let (Some(share), rows) = (in_branch(position)?, call.get(RowCount, input)?) else { return Ok(None) };
        passing = passing + share * rows;
        all = all + rows;
    }
    Ok(Some(passing.zip(all, |passing, all| passing / all)).filter(|share| share.is_known()))
}
