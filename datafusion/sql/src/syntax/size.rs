//! The depth of a parsed statement, and the size that it will have once it is bound.

use std::ops::ControlFlow::{self, Break, Continue};

use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, Insert, Query, Select, SetExpr, SetOperator, SetQuantifier, Statement, TableFactor,
    Value, VisitorMut,
};
use hashbrown::HashMap;

use vaterite_bridge::Extent;

use super::precedence::fix_precedence;
use super::walk_statement;
use crate::{Error, Limit, Result};

pub(crate) fn visit(parsed: &mut parser::Statement, visitor: &mut impl VisitorMut<Break = Error>) -> Result<()> {
    walk_statement(parsed, visitor).break_value().map_or(Ok(()), Err)
}

fn within(limit: Limit, count: usize) -> ControlFlow<Error> {
    limit.check(count).map_err(Error::from).map_or_else(Break, Continue)
}

/// Makes balanced trees of long lists of `AND`s, `OR`s and `UNION ALL`s, and refuses an expression that is still too deep.
///
/// The parser leans them to the left, and DataFusion's time grows with the square of a tree's depth. The same
/// walk corrects the parser's precedence.
pub(crate) fn flatten(parsed: &mut parser::Statement) -> Result<()> {
    visit(parsed, &mut Flattener { depth: 0 })
}

struct Flattener {
    depth: usize,
}

impl VisitorMut for Flattener {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = expr {
            let op = op.clone();
            rebalance(expr, &Connective(op));
        }
        self.depth += 1;
        within(Limit::ExpressionDepth, self.depth)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        fix_precedence(expr);
        self.depth -= 1;
        Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let mut pending = vec![(&mut *query.body, 0)];
        while let Some((body, depth)) = pending.pop() {
            within(Limit::PlanDepth, depth)?;
            rebalance(body, &UnionAll);
            if let SetExpr::SetOperation { left, right, .. } = body {
                pending.extend([left, right].map(|operand| (&mut **operand, depth + 1)));
            }
        }
        Continue(())
    }
}

/// An operator for which the grouping of operands makes no difference.
trait Associative {
    type Tree;
    /// Shorter lists stay as they are written.
    const SHORTEST_BALANCED: usize;

    fn operands<'a>(&self, tree: &'a mut Self::Tree) -> Option<[&'a mut Self::Tree; 2]>;
    fn join(&self, left: Self::Tree, right: Self::Tree) -> Self::Tree;
    /// Fills a place for a moment.
    fn filler() -> Self::Tree;
}

struct Connective(BinaryOperator);

impl Associative for Connective {
    type Tree = Expr;
    const SHORTEST_BALANCED: usize = 32;

    fn operands<'a>(&self, mut tree: &'a mut Expr) -> Option<[&'a mut Expr; 2]> {
        while let Expr::Nested(inner) = tree {
            tree = inner;
        }
        match tree {
            Expr::BinaryOp { left, op, right } if *op == self.0 => Some([left, right]),
            _ => None,
        }
    }

    fn join(&self, left: Expr, right: Expr) -> Expr {
        Expr::BinaryOp { left: left.into(), op: self.0.clone(), right: right.into() }
    }

    fn filler() -> Expr {
        Expr::value(Value::Null)
    }
}

struct UnionAll;

impl Associative for UnionAll {
    type Tree = SetExpr;
    /// Grouping does matter to the types, so `binder::unions` restores them in the bound plan.
    const SHORTEST_BALANCED: usize = 1_000;

    fn operands<'a>(&self, tree: &'a mut SetExpr) -> Option<[&'a mut SetExpr; 2]> {
        match tree {
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier: SetQuantifier::All, right } => {
                Some([left, right])
            }
            _ => None,
        }
    }

    fn join(&self, left: SetExpr, right: SetExpr) -> SetExpr {
        let op = SetOperator::Union;
        let set_quantifier = SetQuantifier::All;
        SetExpr::SetOperation { left: left.into(), op, set_quantifier, right: right.into() }
    }

    fn filler() -> SetExpr {
        SetExpr::Table(Box::new(datafusion::sql::sqlparser::ast::Table { table_name: None, schema_name: None }))
    }
}

fn rebalance<A: Associative>(tree: &mut A::Tree, operator: &A) {
    if (0..A::SHORTEST_BALANCED).try_fold(&mut *tree, |tree, _| operator.operands(tree).map(|[left, _]| left)).is_none()
    {
        return;
    }
    let take = |place: &mut A::Tree| std::mem::replace(place, A::filler());
    let mut rest = take(tree);
    let mut operands = Vec::new();
    while let Some([left, right]) = operator.operands(&mut rest) {
        operands.push(take(right));
        rest = take(left);
    }
    operands.push(rest);
    operands.reverse();
    while operands.len() > 1 {
        let mut level = operands.into_iter();
        let pair = || level.next().map(|left| (left, level.next()));
        let joined = |(left, right): (_, Option<_>)| right.into_iter().fold(left, |a, b| operator.join(a, b));
        operands = std::iter::from_fn(pair).map(joined).collect();
    }
    *tree = operands.remove(0);
}

/// Refuses a statement that is sure to be past a limit once each use of a name is expanded.
pub(crate) fn check_expansion(parsed: &mut parser::Statement, views: &HashMap<String, Extent>) -> Result<()> {
    let named = views.iter().map(|(name, view)| (name.to_lowercase(), Size { nodes: view.nodes(), ..Size::default() }));
    visit(parsed, &mut Expander { named: named.collect(), open: Vec::new() })
}

/// No more than the bound plan of a query will have.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    joins: usize,
    depth: usize,
}

struct Expander {
    named: HashMap<String, Size>,
    /// The queries being visited, the innermost last.
    open: Vec<OpenQuery>,
}

struct OpenQuery {
    size: Size,
    /// The common table expressions that are still to be visited, the next one last. They come ahead of all else.
    definitions: Vec<String>,
    /// What their names stood for outside.
    shadowed: Vec<(String, Option<Size>)>,
}

fn folded(name: &Ident) -> String {
    name.value.to_lowercase()
}

impl Expander {
    fn add(&mut self, part: Size) -> ControlFlow<Error> {
        let Some(OpenQuery { size, .. }) = self.open.last_mut() else { return Continue(()) };
        *size =
            Size { nodes: size.nodes + part.nodes, joins: size.joins + part.joins, depth: size.depth.max(part.depth) };
        within(Limit::PlanNodes, size.nodes)?;
        within(Limit::Joins, size.joins)?;
        within(Limit::PlanDepth, size.depth)
    }
}

impl VisitorMut for Expander {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let definitions = query.with.iter().flat_map(|with| &with.cte_tables).rev().map(|it| folded(&it.alias.name));
        self.open.push(OpenQuery { size: Size::default(), definitions: definitions.collect(), shadowed: Vec::new() });
        Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        let Some(OpenQuery { size, shadowed, .. }) = self.open.pop() else { return Continue(()) };
        for (name, outside) in shadowed.into_iter().rev() {
            self.named.remove(&name);
            self.named.extend(outside.map(|size| (name, size)));
        }
        let size = Size { depth: size.depth + 1, ..size };
        match self.open.last_mut().and_then(|outer| Some((outer.definitions.pop()?, outer))) {
            Some((name, outer)) => outer.shadowed.push((name.clone(), self.named.insert(name, size))),
            None => self.add(size)?,
        }
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        within(Limit::Columns, select.projection.len())?;
        let joins = select.from.iter().map(|it| 1 + it.joins.len()).sum::<usize>().saturating_sub(1);
        self.add(Size { nodes: 1 + joins, joins, depth: 0 })
    }

    /// An `INSERT` is bound as a select list of all the table's columns.
    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        let Statement::Insert(Insert { source: Some(query), .. }) = statement else { return Continue(()) };
        let SetExpr::Values(values) = &*query.body else { return Continue(()) };
        within(Limit::Columns, values.rows.first().map_or(0, |row| row.len()))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, .. } = factor else { return Continue(()) };
        let known = name.0.last().and_then(|part| self.named.get(&folded(part.as_ident()?)));
        self.add(known.copied().unwrap_or_default())
    }
}
