//! Walks over syntax trees. The parser's own walk is generic in its visitor and is about a megabyte of code for each,
//! so all of ours go through one trait object.

use std::ops::ControlFlow::{self, Break, Continue};

use datafusion::sql::parser::{self, CopyToSource};
use datafusion::sql::sqlparser::ast::{
    Expr, ObjectName, Query, Select, Statement, TableFactor, ValueWithSpan, Visit, VisitMut, Visitor, VisitorMut,
};

/// Keeps the value with which its visitor stopped, so that all visitors stop with one type.
struct Catcher<'a, V, B> {
    visitor: &'a mut V,
    outcome: ControlFlow<B>,
}

struct Erased<'a, V: ?Sized>(&'a mut V);

macro_rules! forward_hooks {
    ($($pre:ident, $post:ident: $node:ty;)*) => {
        forward_hooks!(@to Visitor, $($pre: &$node, $post: &$node,)*);
        forward_hooks!(@to VisitorMut, $($pre: &mut $node, $post: &mut $node,)*);
    };
    (@to $visitor:ident, $($hook:ident: $node:ty,)*) => {
        impl<V: $visitor> $visitor for Catcher<'_, V, V::Break> {
            type Break = ();

            $(fn $hook(&mut self, node: $node) -> ControlFlow<()> {
                self.outcome = self.visitor.$hook(node);
                if self.outcome.is_break() { Break(()) } else { Continue(()) }
            })*
        }

        impl $visitor for Erased<'_, dyn $visitor<Break = ()> + '_> {
            type Break = ();

            $(fn $hook(&mut self, node: $node) -> ControlFlow<()> {
                self.0.$hook(node)
            })*
        }
    };
}

forward_hooks! {
    pre_visit_statement, post_visit_statement: Statement;
    pre_visit_query, post_visit_query: Query;
    pre_visit_select, post_visit_select: Select;
    pre_visit_table_factor, post_visit_table_factor: TableFactor;
    pre_visit_relation, post_visit_relation: ObjectName;
    pre_visit_expr, post_visit_expr: Expr;
    pre_visit_value, post_visit_value: ValueWithSpan;
}

pub(crate) fn walk<V: Visitor>(tree: &impl Visit, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut catcher = Catcher { visitor, outcome: Continue(()) };
    let _ = tree.visit(&mut Erased::<dyn Visitor<Break = ()>>(&mut catcher));
    catcher.outcome
}

pub(crate) fn walk_mut<V: VisitorMut>(tree: &mut impl VisitMut, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut catcher = Catcher { visitor, outcome: Continue(()) };
    let _ = tree.visit(&mut Erased::<dyn VisitorMut<Break = ()>>(&mut catcher));
    catcher.outcome
}

/// Walks the parts of `parsed` that may hold expressions.
pub(crate) fn walk_statement<V: VisitorMut>(parsed: &mut parser::Statement, visitor: &mut V) -> ControlFlow<V::Break> {
    match parsed {
        parser::Statement::Statement(inner) => walk_mut(inner, visitor),
        parser::Statement::CopyTo(parser::CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            walk_mut(query, visitor)
        }
        parser::Statement::Explain(explain) => walk_statement(&mut explain.statement, visitor),
        parser::Statement::CreateExternalTable(create) => walk_mut(&mut create.columns, visitor),
        _ => Continue(()),
    }
}

/// A part of a tree that [`contains`] shows to its test.
pub(crate) enum Part<'a> {
    Expr(&'a Expr),
    Table(&'a ObjectName),
}

struct Search<F>(F);

impl<F: Fn(Part<'_>) -> bool> Visitor for Search<F> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if self.0(Part::Expr(expr)) { Break(()) } else { Continue(()) }
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        if self.0(Part::Table(name)) { Break(()) } else { Continue(()) }
    }
}

pub(crate) fn contains(tree: &impl Visit, is_sought: impl Fn(Part<'_>) -> bool) -> bool {
    walk(tree, &mut Search(is_sought)).is_break()
}
