//! Making and walking syntax trees.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::Column;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, GroupByExpr,
    Ident, OrderByExpr, OrderByKind, Query, Select, SelectFlavor, SelectItem, SetExpr, Table, TableAlias, TableFactor,
    TableWithJoins, Value, VisitMut, VisitorMut,
};

pub(super) use crate::syntax::parenthesized;
use crate::syntax::{Part, contains, walk_mut};

pub(super) fn quoted(name: impl Into<String>) -> Ident {
    Ident::with_quote('"', name)
}

pub(super) fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

pub(super) fn text(value: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(value.into()))
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: left.into(), op, right: right.into() }
}

/// Adds `conjunct` to a condition that may be absent.
pub(super) fn conjoin(condition: &mut Option<Expr>, conjunct: Expr) {
    *condition = Some(match condition.take() {
        Some(rest) => binary(conjunct, BinaryOperator::And, rest),
        None => conjunct,
    });
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|it| FunctionArg::Unnamed(FunctionArgExpr::Expr(it))).collect();
    Expr::Function(Function {
        name: vec![quoted(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// The name by which the binder looks `function` up.
pub(super) fn name_of(function: &Function) -> String {
    match &function.name.0[..] {
        [only] if let Some(name) = only.as_ident() => {
            if name.quote_style.is_some() {
                name.value.clone()
            } else {
                name.value.to_ascii_lowercase()
            }
        }
        _ => function.name.to_string(),
    }
}

/// The arguments of `function`, if they are plain expressions.
pub(super) fn arguments(function: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Named { .. })) => None,
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

/// The expression that is bound to `column`.
pub(super) fn reference(column: &Column) -> Expr {
    match &column.relation {
        Some(table) => Expr::CompoundIdentifier(table.to_vec().iter().chain([&column.name]).map(quoted).collect()),
        None => Expr::Identifier(quoted(&column.name)),
    }
}

/// The place, from 0, of the output column that `expr` names by its number.
pub(super) fn position(expr: &Expr) -> Option<usize> {
    let Expr::Value(value) = expr else { return None };
    let Value::Number(digits, _) = &value.value else { return None };
    digits.parse::<usize>().ok()?.checked_sub(1)
}

pub(super) fn unnested(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

pub(super) fn is_column(expr: &Expr) -> bool {
    matches!(unnested(expr), Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

pub(super) fn has_column(expr: &Expr) -> bool {
    contains(expr, |part| matches!(part, Part::Expr(part) if is_column(part)))
}

pub(super) fn has_subquery(expr: &Expr) -> bool {
    contains(expr, |part| matches!(part, Part::Expr(Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. })))
}

pub(super) fn take(place: &mut Expr) -> Expr {
    std::mem::replace(place, Expr::value(Value::Null))
}

pub(super) fn take_body(place: &mut SetExpr) -> SetExpr {
    std::mem::replace(place, SetExpr::Table(Box::new(Table { table_name: None, schema_name: None })))
}

pub(super) fn take_query(place: &mut Query) -> Query {
    let empty = parenthesized(SetExpr::Table(Box::new(Table { table_name: None, schema_name: None })));
    std::mem::replace(place, empty)
}

pub(super) fn alias(name: &str) -> TableAlias {
    TableAlias { explicit: true, name: quoted(name), columns: Vec::new(), at: None }
}

pub(super) fn table(name: Ident) -> TableFactor {
    TableFactor::Table {
        name: vec![name].into(),
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

pub(super) fn derived(query: Query, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived { lateral: false, subquery: query.into(), alias, sample: None }
}

pub(super) fn alone(relation: TableFactor) -> TableWithJoins {
    TableWithJoins { relation, joins: Vec::new() }
}

/// `SELECT item FROM relation`.
pub(super) fn select(item: SelectItem, relation: TableFactor) -> Box<Select> {
    Box::new(Select {
        select_token: AttachedToken::empty(),
        optimizer_hints: Vec::new(),
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: false,
        projection: vec![item],
        exclude: None,
        into: None,
        from: vec![alone(relation)],
        lateral_views: Vec::new(),
        prewhere: None,
        selection: None,
        connect_by: Vec::new(),
        group_by: GroupByExpr::Expressions(Vec::new(), Vec::new()),
        cluster_by: Vec::new(),
        distribute_by: Vec::new(),
        sort_by: Vec::new(),
        having: None,
        named_window: Vec::new(),
        qualify: None,
        window_before_qualify: false,
        value_table_mode: None,
        flavor: SelectFlavor::Standard,
    })
}

/// `SELECT * FROM relation`.
pub(super) fn select_all(relation: TableFactor) -> Box<Select> {
    select(SelectItem::Wildcard(Default::default()), relation)
}

pub(super) fn expr_of(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

pub(super) fn sort_keys(kind: Option<&mut OrderByKind>) -> &mut [OrderByExpr] {
    match kind {
        Some(OrderByKind::Expressions(keys)) => keys,
        _ => &mut [],
    }
}

/// The query block that names the columns of `body`.
pub(super) fn first_block(mut body: &mut SetExpr) -> Option<&mut Select> {
    loop {
        body = match body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::Query(query) => &mut query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}

/// Visits the expressions in `tree` that are not within a subquery, each after its operands.
pub(super) fn each_own_expr(tree: &mut impl VisitMut, visit: impl FnMut(&mut Expr)) {
    let ControlFlow::Continue(()) = walk_mut(tree, &mut OwnExprs { visit, depth: 0 });
}

struct OwnExprs<F> {
    visit: F,
    depth: usize,
}

impl<F: FnMut(&mut Expr)> VisitorMut for OwnExprs<F> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if self.depth == 0 {
            (self.visit)(expr);
        }
        ControlFlow::Continue(())
    }
}

/// Calls its function for each query, after those within it.
pub(super) struct EachQuery<F>(pub(super) F);

impl<F: FnMut(&mut Query)> VisitorMut for EachQuery<F> {
    type Break = crate::Error;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<crate::Error> {
        (self.0)(query);
        ControlFlow::Continue(())
    }
}
