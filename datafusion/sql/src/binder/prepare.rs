//! The rewrites that need nothing but the syntax, in one walk.

use std::ops::ControlFlow::{self, Break, Continue};

use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::sql::parser;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, Function, Query, Select, SetExpr, TableFactor, VisitorMut};
use datafusion::sql::sqlparser::tokenizer::Span;
use vaterite_bridge::session::SessionPlanner;

use super::marks::Mark;
use super::{aliases, clauses, ctes, grouping, joins, numbers, rows, tree, unions, windows};
use crate::syntax::visit;
use crate::{Error, Result};

/// What a statement has that decides how it is bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Feature {
    Select,
    Cte,
    /// One of our marks.
    Mark,
    /// A comparison of row values.
    Row,
    /// A join with `USING` or `NATURAL`.
    MergedColumns,
    /// The number of an output column, where the binder would take it for a constant.
    Position,
    /// Volatile calls in aggregates or windows, which the binder merges if they look alike.
    Draws,
    /// Many queries, of which only the outermost may have an `ORDER BY`.
    ManyUnsorted,
    ManyCtes,
}

/// With fewer queries, the binder's search for needless sorts takes less time than turning it off.
const MANY_QUERIES: usize = 32;

impl Feature {
    /// Whether the query blocks must be rewritten once their columns are known.
    pub(super) fn needs_columns(self) -> bool {
        matches!(self, Self::MergedColumns | Self::Position | Self::Draws)
    }
}

pub(super) fn prepare(parsed: &mut parser::Statement, state: &SessionState) -> Result<Vec<Feature>> {
    let mut preparer = Preparer {
        state,
        names: IdentNormalizer::new(state.config_options().sql_parser.enable_ident_normalization),
        features: Vec::new(),
        queries: 0,
        has_inner_sort: false,
        open_queries: 0,
        open_aggregates: 0,
        draws: 0,
        frame_bounds: Vec::new(),
    };
    visit(parsed, &mut preparer)?;
    preparer.note(Feature::Draws, preparer.draws > 1);
    preparer.note(Feature::ManyUnsorted, preparer.queries >= MANY_QUERIES && !preparer.has_inner_sort);
    Ok(preparer.features)
}

struct Preparer<'a> {
    state: &'a SessionState,
    names: IdentNormalizer,
    features: Vec<Feature>,
    queries: usize,
    has_inner_sort: bool,
    open_queries: usize,
    /// Windows count too.
    open_aggregates: usize,
    /// The volatile calls within aggregates and windows.
    draws: usize,
    /// The binder takes nothing but plain literals there.
    frame_bounds: Vec<Span>,
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(Break, Continue)
}

impl Preparer<'_> {
    fn note(&mut self, feature: Feature, is_there: bool) {
        if is_there && !self.features.contains(&feature) {
            self.features.push(feature);
        }
    }

    fn is_over_rows(&self, function: &Function) -> bool {
        function.over.is_some() || self.state.aggregate_functions().contains_key(&tree::name_of(function))
    }

    fn query(&mut self, query: &mut Query) -> Result<()> {
        self.note(Feature::Cte, query.with.is_some());
        self.note(Feature::ManyCtes, query.with.as_ref().is_some_and(|with| with.cte_tables.len() > ctes::SHORT_CHAIN));
        clauses::of_query(query)?;
        ctes::keep_clauses(query, &self.names)?;
        let keys = tree::sort_keys(query.order_by.as_mut().map(|order| &mut order.kind));
        match &mut *query.body {
            _ if keys.is_empty() => {}
            SetExpr::Select(select) => {
                let has_position = keys.iter().any(|key| tree::position(&key.expr).is_some());
                self.note(Feature::Position, has_position && matches!(select.distinct, Some(Distinct::On(_))));
                aliases::number_distinct_keys(select, keys, &self.names);
                let has_marked = aliases::hide_reused_names(select, &self.names);
                self.note(Feature::Mark, has_marked);
                windows::inline(select, keys, &self.names)?;
            }
            // The binder would put this order in the place of the one that picks the rows of a `DISTINCT ON`.
            body @ SetExpr::Query(_) => {
                let block = tree::first_block(body);
                let is_distinct_on = block.is_some_and(|block| matches!(block.distinct, Some(Distinct::On(_))));
                if is_distinct_on {
                    Mark::Fence.put_around(body);
                }
                self.note(Feature::Mark, is_distinct_on);
            }
            _ => {}
        }
        Ok(())
    }

    fn select(&mut self, select: &mut Select) -> Result<()> {
        self.note(Feature::Select, true);
        self.note(Feature::MergedColumns, select.from.iter().any(joins::merges_columns));
        clauses::of_select(select)?;
        windows::inline(select, &mut [], &self.names)?;
        grouping::flatten(select)?;
        let has_position = grouping::keys_in_sets(&mut select.group_by).any(|key| tree::position(key).is_some())
            || matches!(&select.distinct, Some(Distinct::On(keys)) if keys.iter().any(|it| tree::position(it).is_some()));
        self.note(Feature::Position, has_position);
        Ok(())
    }

    fn function(&mut self, function: &Function) -> Result<()> {
        let scalar = self.state.scalar_functions().get(&tree::name_of(function));
        clauses::of_call(function)?;
        if let Some(scalar) = scalar {
            clauses::of_scalar_call(function)?;
            self.draws +=
                usize::from(self.open_aggregates > 0 && scalar.signature().volatility == Volatility::Volatile);
        }
        windows::check_inlined(function)?;
        self.frame_bounds.extend(windows::frame_bounds(function));
        self.open_aggregates += usize::from(self.is_over_rows(function));
        Ok(())
    }
}

impl VisitorMut for Preparer<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.queries += 1;
        self.has_inner_sort |= self.open_queries > 0 && query.order_by.is_some();
        self.open_queries += 1;
        flow(self.query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.open_queries -= 1;
        let has_marked = unions::mark(&mut query.body);
        self.note(Feature::Mark, has_marked);
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(self.select(select))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        clauses::drop_lateral_of_unnest(factor);
        // A session's own planner of relations may know more clauses than the binder. One planner is Vaterite's.
        let ours = || usize::from(SessionPlanner::of(self.state).is_ok());
        flow(
            clauses::of_relation(factor)
                .or_else(|refusal| if self.state.relation_planners().len() > ours() { Ok(()) } else { Err(refusal) }),
        )
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.open_queries > 0 {
            self.note(Feature::Row, rows::mark(expr));
        }
        match expr {
            Expr::Function(function) => flow(self.function(function)),
            _ => Continue(()),
        }
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::Function(function) => self.open_aggregates -= usize::from(self.is_over_rows(function)),
            // The binder looks for the columns of a list in brackets in its own query block alone.
            Expr::Array(list) if list.elem.iter().any(tree::has_column) => {
                *expr = tree::call("make_array", std::mem::take(&mut list.elem));
            }
            Expr::Value(value) if self.frame_bounds.contains(&value.span) => {}
            _ if self.open_queries > 0 && !self.state.config_options().sql_parser.parse_float_as_decimal => {
                self.note(Feature::Mark, numbers::keep_digits(expr));
            }
            _ => {}
        }
        Continue(())
    }
}
