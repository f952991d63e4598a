//! How many distinct combinations some columns hold.

use smallvec::{SmallVec, smallvec};
use vaterite_algebra::{
    Aggregate, AnyNode, Arithmetic, ColumnSet, DataType, Exchange, ExprId, ExprKind, Filter, Grouping, Join, NodeId,
    Plan, Project, Scan, SetKind, SetOperation, Sort, Value, Values,
};

use super::sampled::{has_view, refine_distinct};
use super::support::overrides::{is_any_column_stated, stated_population};
use super::support::{branch_columns, fixed_columns, underlying_columns};
use crate::estimation::{defaults, distinct_after_draws, distinct_after_thinning};
use crate::{
    Answer, Call, Estimate, Kind, Nature, NullFraction, PopulationSize, Provider, Range, Result, RowCount, Selectivity,
    Source,
};

/// The estimated number of groups that some columns form among a node's rows: NULL counts as a value.
/// In a cycle it is unknown.
///
/// For the count among the rows that satisfy a predicate, ask about a filter on top of the node.
#[derive(Clone, Copy, Debug)]
pub struct DistinctRowCount;

impl Kind for DistinctRowCount {
    const NAME: &'static str = "distinct_row_count";
    const NATURE: Nature = Nature::Estimate;
    const RANGE: Range = Range::UpToRows;
    type Args = ColumnSet;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on_class::<DistinctRowCount>(vaterite_algebra::ClassId::of::<AnyNode>(), any_node)
        .on::<DistinctRowCount, Sort>(|_, call| within_rows(call, call.forward(call.input(0))?))
        .on::<DistinctRowCount, Exchange>(|_, call| within_rows(call, call.forward(call.input(0))?))
        .on::<DistinctRowCount, Scan>(scan)
        .on::<DistinctRowCount, Values>(|_, call| {
            within_rows(call, call.ask(PopulationSize, call.node(), call.args())?)
        })
        .on::<DistinctRowCount, Filter>(filter)
        .on::<DistinctRowCount, Project>(project)
        .on::<DistinctRowCount, Aggregate>(aggregate)
        .on::<DistinctRowCount, SetOperation>(set_operation)
}

/// From one, if there is a row, up to the node's rows.
#[inline]
fn within_rows(call: &Call<'_, DistinctRowCount>, distinct: Estimate) -> Answer<DistinctRowCount> {
    Ok(Some(distinct.zip(call.get(RowCount, call.node())?, |distinct, rows| distinct.max(1.0).min(rows))))
}

fn surviving_distinct(distinct: Estimate, rows: Estimate, kept: Estimate) -> Estimate {
    let source = distinct.source().max(rows.source()).max(kept.source());
    match (distinct.value(), rows.value(), kept.value()) {
        (Some(distinct), Some(rows), Some(kept)) => {
            Estimate::new(distinct_after_thinning(distinct, rows, kept), source)
        }
        _ => Estimate::UNKNOWN,
    }
}

/// The nodes below that `columns` come from, each with its part of them.
///
/// Where a sample will correct the result, the joins between are passed over, since each would count on it again.
#[inline]
fn sources(call: &Call<'_, DistinctRowCount>, columns: &ColumnSet) -> Result<SmallVec<[(NodeId, ColumnSet); 2]>> {
    let plan = call.plan();
    let skips_joins = has_view(call)? && call.query().has_one_provider::<DistinctRowCount>();
    if let Some(input) = call.input_with_all(columns).filter(|_| !skips_joins) {
        return Ok(smallvec![(input, columns.clone())]);
    }
    let mut sources = SmallVec::new();
    let mut pending: SmallVec<[NodeId; 8]> = call.inputs().collect();
    while let Some(id) = pending.pop() {
        let node = plan.node(id);
        let own = columns.intersection(node.column_set());
        let passes_on = node.operator::<Join>().is_some()
            || node.operator::<Project>().is_some()
            || node.operator::<Exchange>().is_some();
        let is_from_below = |column| node.inputs().iter().any(|&input| plan.node(input).column_set().contains(column));
        match own.len() {
            0 => {}
            _ if skips_joins && passes_on && own.iter().all(is_from_below) => pending.extend_from_slice(node.inputs()),
            _ => sources.push((id, own)),
        }
    }
    Ok(sources)
}

/// Each input's values are scaled down to the node's rows, and the inputs are taken as independent.
fn any_node(call: &Call<'_, DistinctRowCount>) -> Answer<DistinctRowCount> {
    let columns = call.args();
    let rows = call.get(RowCount, call.node())?;
    let sources = sources(call, &columns)?;
    if let [(input, own)] = &sources[..]
        && own.len() == columns.len()
    {
        let input = *input;
        let distinct =
            refine_distinct(call, surviving_distinct(call.forward(input)?, call.get(RowCount, input)?, rows))?;
        return Ok(Some(distinct.zip(rows, |distinct, rows| distinct.max(1.0).min(rows))));
    }
    let mut product = Estimate::exact(1.0);
    let mut largest = Estimate::exact(1.0);
    let mut covered = 0;
    for (input, own) in sources {
        covered += own.len();
        let below = call.ask(DistinctRowCount, input, own)?;
        let distinct = surviving_distinct(below, call.get(RowCount, input)?, rows);
        product = product * distinct;
        largest = largest.max(distinct);
    }
    if covered < columns.len() {
        product = product * rows * Estimate::guess(defaults::DISTINCT);
    }
    if product.value() > largest.value() {
        product = product.zip(rows, distinct_after_draws).zip(largest, f64::max);
    }
    within_rows(call, refine_distinct(call, product)?)
}

fn scan(_: &Scan, call: &Call<'_, DistinctRowCount>) -> Answer<DistinctRowCount> {
    let node = call.node();
    let columns = call.args();
    let rows = call.get(RowCount, node)?;
    let of_column = |column| -> Result<Estimate> {
        let population = call.ask(PopulationSize, node, ColumnSet::from(column))?;
        if !population.is_known() {
            return Ok(rows.zip(Estimate::guess(defaults::DISTINCT), |rows, share| {
                (rows * share).max(defaults::FEWEST_DISTINCT)
            }));
        }
        let has_nulls = call.ask(NullFraction, node, column)?.value().is_some_and(|nulls| nulls > 0.0);
        Ok(population.map(|population| population + f64::from(has_nulls)))
    };
    if let [column] = *columns.as_slice() {
        return within_rows(call, of_column(column)?);
    }
    let together = call.ask(PopulationSize, node, columns.clone())?;
    if together.source() < Source::Default && !is_any_column_stated(call, node, &columns)? {
        return within_rows(call, together);
    }
    let mut product = Estimate::exact(1.0);
    let mut largest = Estimate::exact(1.0);
    for column in &columns {
        let distinct = stated_population(call, node, &column.into())?.or(of_column(column)?);
        product = product * distinct;
        largest = largest.max(distinct);
    }
    within_rows(call, refine_distinct(call, product.zip(rows, distinct_after_draws))?.zip(largest, f64::max))
}

fn filter(filter: &Filter, call: &Call<'_, DistinctRowCount>) -> Answer<DistinctRowCount> {
    let plan = call.plan();
    let input = call.input(0);
    let mut columns = call.args();
    let asked = columns.len();
    fixed_columns(plan, filter.predicate, call.input_columns(0)).for_each(|(column, _)| _ = columns.remove(column));
    let mut rows = call.get(RowCount, input)?;
    let mut distinct =
        if columns.len() == asked { call.forward(input)? } else { call.ask(DistinctRowCount, input, columns.clone())? };

    // A predicate on the columns themselves removes whole groups. Any other only thins them.
    let mut own = plan
        .conjuncts(filter.predicate)
        .filter(|&conjunct| plan.expr(conjunct).columns().is_subset(&columns))
        .peekable();
    if own.peek().is_some() {
        let share = call.ask(Selectivity, input, plan.and(own))?;
        (rows, distinct) = (rows * share, distinct * share);
    }
    within_rows(call, refine_distinct(call, surviving_distinct(distinct, rows, call.get(RowCount, call.node())?))?)
}

fn project(project: &Project, call: &Call<'_, DistinctRowCount>) -> Answer<DistinctRowCount> {
    if project.computed().is_empty() {
        return within_rows(call, call.forward(call.input(0))?);
    }
    let plan = call.plan();
    let columns = call.args();
    if columns
        .iter()
        .filter_map(|column| project.definition(column))
        .any(|definition| plan.expr(definition).is_volatile())
    {
        return Ok(None);
    }
    let (underlying, source) = underlying_columns(project, call, &columns);
    let of_underlying = call.ask(DistinctRowCount, call.input(0), underlying)? * Estimate::new(1.0, source);
    if source < Source::Default {
        return within_rows(call, of_underlying);
    }
    let mut product = Estimate::guess(1.0);
    for column in &columns {
        let definition = project.definition(column).unwrap_or_else(|| plan.reference(column));
        let read = plan.expr(definition).columns().intersection(call.input_columns(0));
        let most = Estimate::measured(most_values(plan, definition));
        product = product * call.ask(DistinctRowCount, call.input(0), read)?.min(most);
    }
    within_rows(call, refine_distinct(call, of_underlying.min(product))?)
}

/// How many values an expression can take, whatever its columns hold.
fn most_values(plan: &Plan, id: ExprId) -> Option<f64> {
    let expr = plan.expr(id);
    let of_operand = |&operand: &ExprId| vaterite_algebra::with_stack(|| most_values(plan, operand));
    match expr.parts() {
        (ExprKind::Literal(_), _) => Some(1.0),
        _ if *expr.data_type() == DataType::Boolean => Some(2.0),
        (ExprKind::Cast(_), [operand]) => of_operand(operand),
        (ExprKind::Arithmetic(Arithmetic::Modulo), &[_, divisor]) => match plan.expr(divisor).as_literal()? {
            Value::Integer(divisor) => Some(divisor.unsigned_abs() as f64),
            _ => None,
        },
        (ExprKind::Case, branches) | (ExprKind::SimpleCase, [_, branches @ ..]) => {
            branches.chunks(2).map(|branch| of_operand(branch.last()?)).sum()
        }
        _ => None,
    }
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, DistinctRowCount>) -> Answer<DistinctRowCount> {
    let columns = call.args();
    let keys = match &aggregate.grouping {
        Grouping::Sets(sets) => {
            columns.iter().map(|column| sets.keys.iter().find(|(key, _)| *key == column).map(|&(_, key)| key)).collect()
        }
        _ => columns.is_subset(call.input_columns(0)).then_some(columns),
    };
    match keys {
        Some(keys) => within_rows(call, call.ask(DistinctRowCount, call.input(0), keys)?),
        // A sum may differ in every group, however few values went into it.
        None => call.get(RowCount, call.node()).map(Some),
    }
}

fn set_operation(operation: &SetOperation, call: &Call<'_, DistinctRowCount>) -> Answer<DistinctRowCount> {
    let in_branch =
        |position| call.ask(DistinctRowCount, call.input(position), branch_columns(operation, position, &call.args()));
    let mut distinct = in_branch(0)?;
    if operation.kind == SetKind::Union {
        for position in 1..call.inputs().len() {
            distinct = distinct + in_branch(position)?;
        }
    }
    within_rows(call, distinct)
}
