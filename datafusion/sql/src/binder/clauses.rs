//! Clauses that the parser takes and the binder drops without a word. Each is carried out or refused.

use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, JoinOperator, LimitClause,
    OrderByExpr, OrderByKind, PipeOperator, Query, Select, SelectItem, SetExpr, TableAlias, TableFactor,
};

use super::{joins, tree};
use crate::{Error, Result};

/// Refuses the first of the clauses that is there.
fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses.into_iter().find(|(is_there, _)| *is_there).map_or(Ok(()), |(_, clause)| Err(Error::unsupported(clause)))
}

fn has_types(alias: &TableAlias) -> bool {
    alias.columns.iter().any(|column| column.data_type.is_some())
}

pub(super) fn of_query(query: &mut Query) -> Result<()> {
    let merges_in_outer_join = |operator: &PipeOperator| {
        matches!(operator, PipeOperator::Join(join) if joins::is_merging(join)
            && !matches!(join.join_operator, JoinOperator::Join(_) | JoinOperator::Inner(_)))
    };
    refuse([
        (query.for_clause.is_some(), "FOR XML, FOR JSON or FOR BROWSE"),
        (query.settings.is_some(), "SETTINGS in a query"),
        (query.format_clause.is_some(), "FORMAT in a query"),
        (query.with.iter().flat_map(|with| &with.cte_tables).any(|cte| has_types(&cte.alias)), "types in an alias"),
        (query.pipe_operators.iter().any(merges_in_outer_join), "USING or NATURAL in an outer join of a pipe"),
    ])?;
    fetch_as_limit(query)?;
    order_by_all(query)
}

fn fetch_as_limit(query: &mut Query) -> Result<()> {
    let Some(fetch) = query.fetch.take() else { return Ok(()) };
    refuse([(fetch.with_ties, "FETCH ... WITH TIES"), (fetch.percent, "FETCH ... PERCENT")])?;
    let unlimited = || LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
    let LimitClause::LimitOffset { limit: limit @ None, .. } = query.limit_clause.get_or_insert_with(unlimited) else {
        return Err(Error::sql("a query cannot have both LIMIT and FETCH"));
    };
    *limit = Some(fetch.quantity.unwrap_or_else(|| tree::number(1)));
    Ok(())
}

fn order_by_all(query: &mut Query) -> Result<()> {
    let Some(order) = &mut query.order_by else { return Ok(()) };
    let OrderByKind::All(options) = order.kind else { return Ok(()) };
    let items = tree::first_block(&mut query.body).map(|block| &block.projection);
    match items.filter(|items| items.iter().all(|item| tree::expr_of(item).is_some())).map(Vec::len) {
        Some(count) => {
            let key = |position| OrderByExpr { expr: tree::number(position), options, with_fill: None };
            order.kind = OrderByKind::Expressions((1..=count).map(key).collect());
            Ok(())
        }
        None => {
            refuse([(!matches!(*query.body, SetExpr::Select(_)), "ORDER BY ALL on VALUES, or a set operation of `*`")])
        }
    }
}

pub(super) fn of_select(select: &mut Select) -> Result<()> {
    if let Some(filter) = select.prewhere.take() {
        tree::conjoin(&mut select.selection, filter);
    }
    let has_pattern = |item: &SelectItem| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => options.opt_ilike.is_some(),
        _ => false,
    };
    refuse([
        (!select.connect_by.is_empty(), "CONNECT BY or START WITH"),
        (select.exclude.is_some(), "EXCLUDE after a select list"),
        (select.value_table_mode.is_some(), "SELECT AS STRUCT or AS VALUE"),
        (select.projection.iter().any(has_pattern), "ILIKE after `*`"),
    ])
}

/// `UNNEST` is lateral in any case. After the word `LATERAL`, the parser takes it for a table function.
pub(super) fn drop_lateral_of_unnest(relation: &mut TableFactor) {
    let TableFactor::Function { name, args, with_ordinality, alias, .. } = relation else { return };
    if !name.to_string().eq_ignore_ascii_case("unnest") {
        return;
    }
    let list = |arg: &FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(list)) => Some(list.clone()),
        _ => None,
    };
    let Some(array_exprs) = args.iter().map(list).collect::<Option<Vec<Expr>>>() else { return };
    *relation = TableFactor::UNNEST {
        alias: alias.take(),
        array_exprs,
        with_offset: false,
        with_offset_alias: None,
        with_ordinality: *with_ordinality,
    };
}

pub(super) fn of_relation(relation: &TableFactor) -> Result<()> {
    match relation {
        TableFactor::Table { alias, args, version, with_ordinality, partitions, json_path, sample, .. } => refuse([
            (sample.is_some(), "TABLESAMPLE"),
            (version.is_some(), "a version of a table"),
            (*with_ordinality, "WITH ORDINALITY"),
            (!partitions.is_empty(), "PARTITION after a table"),
            (json_path.is_some(), "a path after a table"),
            (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS of a table function"),
            (alias.as_ref().is_some_and(has_types), "types in an alias"),
        ]),
        TableFactor::Derived { alias, sample, .. } => {
            refuse([(sample.is_some(), "TABLESAMPLE"), (alias.as_ref().is_some_and(has_types), "types in an alias")])
        }
        TableFactor::Function { with_ordinality, .. } => refuse([(*with_ordinality, "WITH ORDINALITY")]),
        _ => Ok(()),
    }
}

pub(super) fn of_call(function: &Function) -> Result<()> {
    refuse([
        (function.parameters != FunctionArguments::None, "a call with two lists of arguments"),
        (
            matches!(function.args, FunctionArguments::Subquery(_)),
            "a query as an argument, without its own parentheses",
        ),
    ])
}

/// Refuses what only an aggregate or a window function can have.
pub(super) fn of_scalar_call(function: &Function) -> Result<()> {
    let has_clause_within = matches!(&function.args, FunctionArguments::List(list)
        if !list.clauses.is_empty() || list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
    let has_clause = has_clause_within
        || function.over.is_some()
        || function.filter.is_some()
        || function.null_treatment.is_some()
        || !function.within_group.is_empty();
    if has_clause {
        return Err(Error::sql(format!("`{function}` has a clause of an aggregate, but `{}` is none", function.name)));
    }
    Ok(())
}
