//! A marked query block. It is rewritten when the columns of its `FROM` clause are known.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result, internal_err};
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{LogicalPlan, Volatility};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, OrderByExpr, Query, Select, SetExpr, Spanned, VisitMut};

use super::hook::{Binder, Hook};
use super::marks::{self, Mark};
use super::prepare::Feature;
use super::scope::{Meaning, Scope};
use super::select_list::SetAside;
use super::tree::{self, EachQuery};
use super::{Repair, grouping, joins, keys};
use crate::syntax::visit;

/// The alias of a marked block.
pub(super) const BLOCK: &str = "#block";

/// Makes a derived table of each `SELECT`, with its `ORDER BY`.
pub(super) fn mark_all(parsed: &mut parser::Statement) -> crate::Result<()> {
    let mark = |query: &mut Query| {
        let mut order_by = query.order_by.take_if(|_| matches!(*query.body, SetExpr::Select(_)));
        let mut pending = vec![&mut *query.body];
        while let Some(body) = pending.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => pending.extend([&mut **left, &mut **right]),
                SetExpr::Select(select) => {
                    let into = select.into.take();
                    let block = Query { order_by: order_by.take(), ..Mark::Fence.on(tree::take_body(body)) };
                    let mut all = tree::select_all(tree::derived(block, Some(tree::alias(BLOCK))));
                    all.into = into;
                    *body = SetExpr::Select(all);
                }
                _ => {}
            }
        }
    };
    visit(parsed, &mut EachQuery(mark))
}

impl Hook {
    pub(super) fn bind_block(&self, mut block: Query, binder: &mut Binder<'_>) -> Result<LogicalPlan> {
        let SetExpr::Select(select) = &mut *block.body else { return internal_err!("a marked block is no SELECT") };
        let from = joins::chain(std::mem::take(&mut select.from)).map(|from| self.bind_joins(from, binder));
        let (from, scope) = from.transpose()?.unzip();
        let scope = Arc::new(scope.unwrap_or_default());
        self.within(scope.clone(), || {
            let SetExpr::Select(select) = &mut *block.body else { return internal_err!("a marked block is no SELECT") };
            let order_by = tree::sort_keys(block.order_by.as_mut().map(|order| &mut order.kind));
            let schema = from.as_ref().map_or_else(|| Arc::new(DFSchema::empty()), |from| from.schema().clone());
            self.rewrite_block(select, order_by, &scope, &schema, binder)?;
            let set_aside =
                match self.repairs.contains(&Repair::Names) && !matches!(select.distinct, Some(Distinct::On(_))) {
                    true => SetAside::aliases(&mut select.projection, order_by, binder),
                    false => SetAside::default(),
                };
            if let Some(from) = from {
                let from = keys::apply(select, order_by, from, binder)?;
                select.from = vec![tree::alone(self.stand_in(from))];
            }
            set_aside.restore(binder.plan(tree::derived(block, None))?)
        })
    }

    fn rewrite_block(
        &self,
        select: &mut Select,
        order_by: &mut [OrderByExpr],
        scope: &Scope,
        schema: &DFSchema,
        binder: &mut Binder<'_>,
    ) -> Result<()> {
        let mut items = self.expand_wildcards(std::mem::take(&mut select.projection), scope, schema, binder)?;
        if self.features.contains(&Feature::Draws) {
            // A key that repeats an item is that item, and no further draw.
            for key in order_by.iter_mut().filter(|key| matches!(key.expr, Expr::Function(_) | Expr::BinaryOp { .. })) {
                if let Some(position) = items.iter().position(|item| tree::expr_of(item) == Some(&key.expr)) {
                    key.expr = tree::number(position + 1);
                }
            }
        }
        let outputs = self.rewrite_items(&mut items, schema, binder)?;

        let scopes = self.scopes();
        let aliases = outputs.iter().flatten().filter(|output| output.relation.is_none());
        let mut aliases: Vec<String> = aliases.map(|output| output.name.clone()).collect();
        let mut filter = select.selection.take();
        scopes.resolve(&mut filter, Meaning::Value, &[], binder)?;

        let mut distinct = select.distinct.take();
        let distinct_keys = if let Some(Distinct::On(keys)) = &mut distinct { &mut keys[..] } else { &mut [] };
        let is_distinct_on = !distinct_keys.is_empty();
        let item_at = |position: usize| items.get(position).and_then(tree::expr_of).cloned();
        for key in order_by.iter_mut().map(|key| &mut key.expr).chain(distinct_keys) {
            // Here a bare name is an output column before it is an input.
            if let Expr::Identifier(name) = key {
                let name = binder.normalize_ident(name.clone());
                if let Some(position) =
                    outputs.iter().position(|output| output.as_ref().is_some_and(|it| it.name == name))
                {
                    if !matches!(scopes.merged(&name), Ok(None)) {
                        *key = tree::number(position + 1);
                    }
                } else {
                    scopes.resolve(key, Meaning::Value, &[], binder)?;
                }
            } else {
                scopes.resolve(key, Meaning::Value, &aliases, binder)?;
                self.tag(key, binder.context_provider());
            }
            if is_distinct_on && let Some(item) = tree::position(key).and_then(item_at) {
                *key = item;
            }
        }

        // In the other clauses an input of this block hides an alias, which hides only the columns of enclosing blocks.
        aliases.retain(|alias| scope.named(alias).is_empty());
        scopes.resolve(select, Meaning::Value, &aliases, binder)?;
        self.tag(select, binder.context_provider());
        for key in grouping::keys_in_sets(&mut select.group_by) {
            if let Some(item) = tree::position(key).and_then(item_at) {
                *key = item;
            }
        }
        select.projection = items;
        select.selection = filter;
        select.distinct = distinct;
        Ok(())
    }

    /// The binder tells aggregates, windows and grouping keys apart by their names, which show no casts, and merges
    /// those that are equal. This puts each cast into the name, and the place of each volatile call.
    pub(super) fn tag(&self, tree: &mut impl VisitMut, functions: &dyn ContextProvider) {
        if self.features.contains(&Feature::Draws) {
            tree::each_own_expr(tree, |expr| {
                if matches!(expr, Expr::Function(call)
                    if call.over.is_some() || functions.get_aggregate_meta(&tree::name_of(call)).is_some())
                {
                    tree::each_own_expr(expr, |operand| tag_draw(operand, functions));
                }
            });
        }
        if self.repairs.contains(&Repair::Names) {
            tree::each_own_expr(tree, |expr| {
                if matches!(expr, Expr::Cast { .. } | Expr::TypedString(_) | Expr::AtTimeZone { .. }) {
                    *expr = marks::tagged(tree::take(expr), String::new());
                }
            });
        }
    }
}

fn tag_draw(expr: &mut Expr, functions: &dyn ContextProvider) {
    let Expr::Function(call) = expr else { return };
    let function = functions.get_function_meta(&tree::name_of(call));
    if function.is_some_and(|function| function.signature().volatility == Volatility::Volatile) {
        let place = call.name.span().start;
        *expr = marks::tagged(tree::take(expr), format!(" at {}:{}", place.line, place.column));
    }
}
