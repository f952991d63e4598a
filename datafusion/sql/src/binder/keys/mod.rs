//! Columns that a grouped key determines may be selected without being grouped.
//!
//! For that, the binder adds them to the `GROUP BY`. But it does not know the keys of an environment's tables, and
//! believes in keys that are none: above `UNNEST`, through a cast, or beside grouping sets. Adding those splits
//! groups. So what it concludes is checked against the keys that `dependencies` proves.

mod dependencies;

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, DFSchema, Dependency, FunctionalDependence, FunctionalDependencies, Result};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Expr as Bound, LogicalPlan, Projection};
use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, OrderByExpr, Select, SelectItem, Visitor};
use hashbrown::HashSet;
use vaterite_bridge::repair::{any_expr, outer_columns};

use self::dependencies::Dependencies;
use super::hook::Binder;
use super::{grouping, tree};
use crate::syntax::walk;

/// Whether the binder has relied on a key that is not proven, or has left a subquery without a grouped column.
pub(super) fn are_misused(bound: &LogicalPlan) -> Result<bool> {
    let look = |node: &LogicalPlan| {
        let is_found = match node {
            LogicalPlan::Aggregate(aggregate) => groups_by_false_key(aggregate)?,
            // The binder takes `ROWS` for the default frame if it believes the order to have no ties.
            LogicalPlan::Window(window) => {
                let believed = window.input.schema().functional_dependencies();
                let unique: Vec<_> = believed.iter().filter(|it| it.mode == Dependency::Single).collect();
                !unique.is_empty() && {
                    let proven = Dependencies::of(&window.input);
                    !unique.into_iter().all(|it| proven.is_unique(&it.source_indices))
                }
            }
            _ => reads_ungrouped_column(node)?,
        };
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(bound.apply_with_subqueries(look)? == TreeNodeRecursion::Stop)
}

fn groups_by_false_key(aggregate: &Aggregate) -> Result<bool> {
    let schema = aggregate.input.schema();
    if schema.functional_dependencies().is_empty() {
        return Ok(false);
    }
    let keys = grouping_set_to_exprlist(&aggregate.group_expr)?;
    // The binder matches by name, and a cast has that of its operand.
    let fields = schema.field_names();
    let named = |position: usize| -> Vec<&Bound> {
        keys.iter().copied().filter(|key| fields.get(position) == Some(&key.schema_name().to_string())).collect()
    };
    let is_used = |it: &&FunctionalDependence| it.source_indices.iter().all(|&source| !named(source).is_empty());
    let used: Vec<_> = schema.functional_dependencies().iter().filter(is_used).collect();
    if used.is_empty() {
        return Ok(false);
    }
    let has_sets = matches!(aggregate.group_expr[..], [Bound::GroupingSet(_)]);
    let proven = Dependencies::of(&aggregate.input);
    let is_sound = |it: &FunctionalDependence| {
        let is_plain = |&source: &usize| named(source).iter().any(|key| matches!(key, Bound::Column(_)));
        it.source_indices.iter().all(is_plain) && proven.implies(it)
    };
    Ok(has_sets || !used.into_iter().all(is_sound))
}

fn reads_ungrouped_column(node: &LogicalPlan) -> Result<bool> {
    let mut below = match node {
        LogicalPlan::Projection(projection) => &projection.input,
        LogicalPlan::Filter(filter) => &filter.input,
        LogicalPlan::Sort(sort) if let LogicalPlan::Projection(projection) = &*sort.input => &projection.input,
        _ => return Ok(false),
    };
    let aggregate = loop {
        below = match &**below {
            LogicalPlan::Aggregate(aggregate) => break aggregate,
            LogicalPlan::Filter(filter) => &filter.input,
            LogicalPlan::Window(window) => &window.input,
            _ => return Ok(false),
        };
    };
    let is_ungrouped = |it: &Column| !aggregate.schema.has_column(it) && aggregate.input.schema().has_column(it);
    any_expr(node, |expr| Ok(outer_columns(expr)?.iter().any(is_ungrouped)))
}

/// Adds to the `GROUP BY` of `select` the determined columns that it reads. Returns `from` without keys to misuse.
pub(super) fn apply(
    select: &mut Select,
    order_by: &[OrderByExpr],
    from: LogicalPlan,
    binder: &mut Binder<'_>,
) -> Result<LogicalPlan> {
    let schema = from.schema().clone();
    let is_grouped = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let believed = schema.functional_dependencies();
    if !is_grouped && believed.is_empty() {
        return Ok(from);
    }
    let proven = Dependencies::of(&from);
    add_determined_columns(select, order_by, &schema, &proven, binder);

    let is_kept = |it: &&FunctionalDependence| {
        !is_grouped && proven.implies(it) && (it.mode == Dependency::Multi || proven.is_unique(&it.source_indices))
    };
    let kept: Vec<_> = believed.iter().filter(is_kept).cloned().collect();
    if kept.len() == believed.len() {
        return Ok(from);
    }
    let columns = schema.iter().map(Bound::from).collect();
    let schema = DFSchema::clone(&schema).with_functional_dependencies(FunctionalDependencies::new(kept))?;
    Projection::try_new_with_schema(columns, Arc::new(from), Arc::new(schema)).map(LogicalPlan::Projection)
}

fn add_determined_columns(
    select: &mut Select,
    order_by: &[OrderByExpr],
    schema: &DFSchema,
    proven: &Dependencies,
    binder: &mut Binder<'_>,
) {
    // A column in a grouping set must stay NULL in the other sets.
    let in_sets: Vec<Expr> = grouping::keys_in_sets(&mut select.group_by).map(|key| key.clone()).collect();
    let in_sets: Vec<usize> = in_sets.iter().filter_map(|key| input_of(key, select, schema, binder)).collect();
    let keys = match &select.group_by {
        GroupByExpr::Expressions(keys, _) => keys,
        GroupByExpr::All(_) => return,
    };
    let in_every_set = keys.iter().flat_map(|key| match key {
        Expr::GroupingSets(sets) => {
            sets.iter().flatten().filter(|it| sets.iter().all(|set| set.contains(it))).collect()
        }
        key => vec![key],
    });
    let grouped: Vec<usize> = in_every_set.filter_map(|key| input_of(key, select, schema, binder)).collect();

    let mut mentions = Mentions { binder, names: HashSet::new(), open_aggregates: 0 };
    let ControlFlow::Continue(()) = mentions.collect(select, order_by);
    let is_needed = |position: &usize| {
        !grouped.contains(position)
            && !in_sets.contains(position)
            && mentions.names.contains(schema.field(*position).name())
    };
    let needed = proven.determined_by(&grouped).into_iter().filter(is_needed);
    if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
        keys.extend(needed.map(|position| tree::reference(&schema.qualified_field(position).into())));
    }
}

/// The input column that a grouping key is, by its name, by an alias or by the number of an output.
fn input_of(key: &Expr, select: &Select, schema: &DFSchema, binder: &mut Binder<'_>) -> Option<usize> {
    let item = match key {
        Expr::Identifier(name) if !schema.has_column_with_unqualified_name(&binder.normalize_ident(name.clone())) => {
            let name = binder.normalize_ident(name.clone());
            select.projection.iter().find(
                |item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if binder.normalize_ident(alias.clone()) == name),
            )
        }
        _ => tree::position(key).and_then(|position| select.projection.get(position)),
    };
    let key = Some(item.and_then(tree::expr_of).unwrap_or(key)).filter(|key| tree::is_column(key))?;
    schema.maybe_index_of_column(binder.sql_to_expr(key.clone(), schema).ok()?.try_as_col()?)
}

/// The names that are read outside of aggregates.
struct Mentions<'a, 'b> {
    binder: &'a Binder<'b>,
    names: HashSet<String>,
    open_aggregates: usize,
}

impl Mentions<'_, '_> {
    /// Visits all that is computed after grouping.
    fn collect(&mut self, select: &Select, order_by: &[OrderByExpr]) -> ControlFlow<Infallible> {
        walk(&select.projection, self)?;
        walk(&select.having, self)?;
        walk(&select.qualify, self)?;
        walk(&select.distinct, self)?;
        order_by.iter().try_for_each(|key| walk(key, self))
    }

    fn is_aggregate(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Function(call) if call.over.is_none()
            && self.binder.context_provider().get_aggregate_meta(&tree::name_of(call)).is_some())
    }
}

impl Visitor for Mentions<'_, '_> {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        self.open_aggregates += usize::from(self.is_aggregate(expr));
        let parts = match expr {
            _ if self.open_aggregates > 0 => &[][..],
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(parts) => parts,
            _ => &[],
        };
        self.names.extend(parts.iter().map(|part| self.binder.normalize_ident(part.clone())));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        self.open_aggregates -= usize::from(self.is_aggregate(expr));
        ControlFlow::Continue(())
    }
}
