//! Carries `SELECT /*+ ROWS(1000) */` through DataFusion's binder, which drops comments.
//!
//! A hinted query block gets a placeholder in its `OFFSET`. That clause changes no name and no scope, and is bound
//! right above the block. In the bound plan the placeholder is taken out again, and a [`HintNode`] is put in.

mod comment;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, Limit, LogicalPlan};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, LimitClause, SetExpr, VisitorMut};
use datafusion::sql::sqlparser::tokenizer::Location;
use vaterite_bridge::{BlockHints, HintNode};

use crate::syntax::walk_statement;
use crate::{Result, Statement};

/// No placeholder in SQL text has a space.
const MARK: &str = "$hint ";

/// The hints of one statement, while it is bound.
#[derive(Default)]
pub(crate) struct Marks {
    /// By the start of their `SELECT`.
    written: BTreeMap<Location, BlockHints>,
    /// By the number in their placeholder.
    blocks: Vec<Block>,
}

struct Block {
    hints: BlockHints,
    is_ordered: bool,
}

impl Marks {
    /// Marks the hinted blocks of `parsed`, which was parsed from `statement`.
    pub(crate) fn put(statement: &Statement, parsed: &mut parser::Statement) -> Result<Self> {
        let mut marks = Self { written: comment::find(statement.tokens())?, blocks: Vec::new() };
        if marks.written.is_empty() {
            return Ok(marks);
        }
        let ControlFlow::Continue(()) = walk_statement(parsed, &mut marks);
        Ok(marks)
    }

    /// Replaces the marks in the bound statement by hint nodes.
    pub(crate) fn resolve(&self, bound: LogicalPlan) -> Result<LogicalPlan> {
        if self.blocks.is_empty() {
            return Ok(bound);
        }
        let resolved = bound.transform_up_with_subqueries(|node| {
            let LogicalPlan::Limit(limit) = &node else { return Ok(Transformed::no(node)) };
            let Some((block, skip)) = limit.skip.as_deref().and_then(|skip| self.unmarked(skip)) else {
                return Ok(Transformed::no(node));
            };
            let input = block.hint(limit.input.clone());
            Ok(Transformed::yes(match (skip, limit.fetch.clone()) {
                (None, None) => Arc::unwrap_or_clone(input),
                (skip, fetch) => LogicalPlan::Limit(Limit { skip, fetch, input }),
            }))
        });
        Ok(resolved?.data)
    }

    /// The block that a bound offset marks, and the offset as it was written.
    fn unmarked(&self, offset: &Expr) -> Option<(&Block, Option<Box<Expr>>)> {
        let (mark, written) = match offset {
            Expr::BinaryExpr(sum) => (&*sum.left, Some(sum.right.clone())),
            other => (other, None),
        };
        let Expr::Placeholder(placeholder) = mark else { return None };
        Some((self.blocks.get(placeholder.id.strip_prefix(MARK)?.parse::<usize>().ok()?)?, written))
    }

    fn hints_of(&self, body: &SetExpr) -> Option<BlockHints> {
        self.written.get(&body.as_select()?.select_token.0.span.start).cloned()
    }

    fn mark(&mut self, query: &mut ast::Query, hints: BlockHints) {
        let mark = ast::Expr::value(ast::Value::Placeholder(format!("{MARK}{}", self.blocks.len())));
        self.blocks.push(Block { hints, is_ordered: query.order_by.is_some() });
        let unlimited = || LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
        let offset = match query.limit_clause.get_or_insert_with(unlimited) {
            LimitClause::LimitOffset { offset: Some(offset), .. } => &mut offset.value,
            LimitClause::OffsetCommaLimit { offset, .. } => offset,
            LimitClause::LimitOffset { offset, .. } => {
                *offset = Some(ast::Offset { value: mark, rows: ast::OffsetRows::None });
                return;
            }
        };
        let right = Box::new(ast::Expr::Nested(Box::new(offset.clone())));
        *offset = ast::Expr::BinaryOp { left: Box::new(mark), op: ast::BinaryOperator::Plus, right };
    }
}

impl VisitorMut for Marks {
    type Break = Infallible;

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Infallible> {
        if let Some(hints) = self.hints_of(&query.body) {
            self.mark(query, hints);
            return ControlFlow::Continue(());
        }
        let mut branches = vec![&mut *query.body];
        while let Some(branch) = branches.pop() {
            if let Some(hints) = self.hints_of(branch) {
                let stand_in = SetExpr::Table(Box::new(ast::Table { table_name: None, schema_name: None }));
                let mut own = parenthesized(mem::replace(branch, stand_in));
                self.mark(&mut own, hints);
                *branch = SetExpr::Query(Box::new(own));
            } else if let SetExpr::SetOperation { left, right, .. } = branch {
                branches.extend([&mut **left, &mut **right]);
            }
        }
        ControlFlow::Continue(())
    }
}

impl Block {
    /// Puts the hint below the sort of the block, which is under a projection if it needs hidden columns.
    fn hint(&self, bound: Arc<LogicalPlan>) -> Arc<LogicalPlan> {
        let mut top = LogicalPlan::clone(&bound);
        match &mut top {
            LogicalPlan::Sort(sort) if self.is_ordered => {
                sort.input = HintNode::over(sort.input.clone(), self.hints.clone())
            }
            LogicalPlan::Projection(visible) if self.is_ordered && matches!(*visible.input, LogicalPlan::Sort(_)) => {
                visible.input = self.hint(visible.input.clone());
            }
            _ => return HintNode::over(bound, self.hints.clone()),
        }
        Arc::new(top)
    }
}

pub(crate) fn parenthesized(body: SetExpr) -> ast::Query {
    ast::Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}
