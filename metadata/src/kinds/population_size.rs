//! How many values some columns could take.

use vaterite_algebra::{
    Aggregate, AnyNode, ColumnId, ColumnSet, DataType, Filter, Grouping, Limit, Project, Scan, SetOperation, Values,
};

use super::column_stats;
use super::support::overrides::has_stated_statistics;
use super::support::{branch_columns, fixed_columns, underlying_columns};
use crate::estimation::values_between;
use crate::{Answer, Call, Estimate, Kind, Nature, Provider, Result, RowCount, Selectivity, Source};

/// The estimated number of combinations, without NULLs, that some columns draw their values from.
/// It is unknown without statistics or a key, and in a cycle.
///
/// Unlike [`DistinctRowCount`](crate::DistinctRowCount), it shrinks only under predicates on those very
/// columns. That is what a join needs: other predicates thin its sides, but not the odds that two rows match.
#[derive(Clone, Copy, Debug)]
pub struct PopulationSize;

impl Kind for PopulationSize {
    const NAME: &'static str = "population_size";
    const NATURE: Nature = Nature::Estimate;
    type Args = ColumnSet;
    type Value = Estimate;

    fn unknown() -> Estimate {
        Estimate::UNKNOWN
    }
}

pub(super) fn register(provider: Provider) -> Provider {
    provider
        .on_class::<PopulationSize>(vaterite_algebra::ClassId::of::<AnyNode>(), any_node)
        .same_for_the_same_rows::<PopulationSize>()
        .same_as_input::<PopulationSize, Limit>()
        .on::<PopulationSize, Scan>(scan)
        .on::<PopulationSize, Values>(values)
        .on::<PopulationSize, Filter>(filter)
        .same_as_input_unless::<PopulationSize, Project>("computed_columns")
        .on::<PopulationSize, Project>(project)
        .on::<PopulationSize, Aggregate>(aggregate)
        .on::<PopulationSize, SetOperation>(set_operation)
}

/// Each input tells of its own columns, and they are taken as independent.
fn any_node(call: &Call<'_, PopulationSize>) -> Answer<PopulationSize> {
    let columns = call.args();
    if let Some(input) = call.input_with_all(&columns) {
        return call.forward(input).map(Some);
    }
    let (mut product, mut rest) = (Estimate::guess(1.0), columns);
    for (position, input) in call.inputs().enumerate() {
        let own = rest.intersection(call.input_columns(position));
        if !own.is_empty() {
            rest = rest.difference(&own);
            product = product * call.ask(PopulationSize, input, own)?;
        }
    }
    Ok(rest.is_empty().then_some(product))
}

fn scan(scan: &Scan, call: &Call<'_, PopulationSize>) -> Answer<PopulationSize> {
    let columns = call.args();
    let is_asked = |&position: &usize| scan.column_at(position).is_some_and(|column| columns.contains(column));
    let rows = || call.get(RowCount, call.node());
    let (table, statistics) = (&scan.table, &scan.table.statistics);
    // What was measured gives way to what a provider says.
    let is_measured = !has_stated_statistics(call, &columns)?;
    let likely_keys = statistics.likely_keys.iter().filter(|_| is_measured);
    if table.keys.iter().map(|key| &key.columns).chain(likely_keys).any(|key| key.iter().all(is_asked)) {
        return rows().map(Some);
    }
    let is_counted =
        |(positions, _): &&(Vec<usize>, f64)| positions.len() == columns.len() && positions.iter().all(is_asked);
    let population = match *columns.as_slice() {
        [column] => of_column(scan, call, column)?,
        _ if let Some(&(_, distinct)) = statistics.combinations.iter().find(is_counted).filter(|_| is_measured) => {
            Estimate::measured(Some(distinct))
        }
        _ => columns.iter().try_fold(Estimate::guess(1.0), |product, column| -> Result<Estimate> {
            Ok(product * call.ask(PopulationSize, call.node(), column.into())?)
        })?,
    };
    Ok(Some(if population.is_known() { population.zip(rows()?, f64::min) } else { population }))
}

fn of_column(scan: &Scan, call: &Call<'_, PopulationSize>, column: ColumnId) -> Result<Estimate> {
    let is_boolean = || scan.position(column).is_some_and(|at| scan.table.columns[at].data_type == DataType::Boolean);
    let measured = column_stats::of_scan(scan, call, column)?
        .and_then(|known| known.distinct.or_else(|| values_between(known.min.as_ref()?, known.max.as_ref()?)));
    Ok(Estimate::measured(measured.or_else(|| is_boolean().then_some(2.0))))
}

fn values(values: &Values, call: &Call<'_, PopulationSize>) -> Answer<PopulationSize> {
    let columns = call.args();
    let asked = |row: &Vec<_>| {
        row.iter()
            .zip(&values.columns)
            .filter(|(_, column)| columns.contains(**column))
            .map(|(&cell, _)| cell)
            .collect()
    };
    let combinations: hashbrown::HashSet<Vec<vaterite_algebra::ExprId>> = values.rows.iter().map(asked).collect();
    Ok(Some(Estimate::measured(Some(combinations.len() as f64))))
}

fn filter(filter: &Filter, call: &Call<'_, PopulationSize>) -> Answer<PopulationSize> {
    let (plan, input) = (call.plan(), call.input(0));
    let below = call.forward(input)?;
    if !below.is_known() {
        return Ok(Some(below));
    }
    let columns = call.args();
    let mut own = plan
        .conjuncts(filter.predicate)
        .filter(|&conjunct| {
            let read = plan.expr(conjunct).columns();
            !read.is_empty() && read.is_subset(&columns)
        })
        .peekable();
    if own.peek().is_none() {
        return Ok(Some(below));
    }
    let fixed: ColumnSet =
        fixed_columns(plan, filter.predicate, call.input_columns(0)).map(|(column, _)| column).collect();
    if columns.is_subset(&fixed) {
        return Ok(Some(below.map(|_| 1.0)));
    }
    let share = call.ask(Selectivity, input, plan.and(own))?;
    // The source stays: a guessed share does not make a measured combination a mere product.
    Ok(Some(below.map(|below| (below * share.value().unwrap_or(1.0)).max(1.0))))
}

fn project(project: &Project, call: &Call<'_, PopulationSize>) -> Answer<PopulationSize> {
    let (columns, source) = underlying_columns(project, call, &call.args());
    if columns.is_empty() {
        return Ok((source < Source::Default).then_some(Estimate::exact(1.0)));
    }
    Ok(Some(call.ask(PopulationSize, call.input(0), columns)? * Estimate::new(1.0, source)))
}

fn aggregate(aggregate: &Aggregate, call: &Call<'_, PopulationSize>) -> Answer<PopulationSize> {
    let columns = call.args();
    if let Grouping::Keys(keys) = &aggregate.grouping
        && columns.is_subset(call.input_columns(0))
    {
        let below = call.forward(call.input(0))?;
        let is_whole_key = keys.len() == columns.len();
        return Ok(Some(if is_whole_key && below.source() == Source::Default {
            call.get(RowCount, call.node())?
        } else {
            below
        }));
    }
    // A computed value may differ in every group, however few values went into it.
    call.get(RowCount, call.node()).map(Some)
}

fn set_operation(operation: &SetOperation, call: &Call<'_, PopulationSize>) -> Answer<PopulationSize> {
    // Branches are usually alike, so they are taken to draw from the values of the richest.
    let mut largest = Estimate::UNKNOWN;
    for (position, input) in call.inputs().enumerate() {
        largest = largest.max(call.ask(PopulationSize, input, branch_columns(operation, position, &call.args()))?);
    }
    Ok(Some(largest))
}
