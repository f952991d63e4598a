//! `USING` and `NATURAL`. The binder keeps both columns, and lets the name stand for either or for neither.
//!
//! Here such a join gets an `ON`, and its scope one merged column: that of the side which is never padded, or else
//! a new one. The two stay in the plan for qualified names.

use std::sync::Arc;

use datafusion::common::{Column, ExprSchema, JoinType, Result, internal_err, not_impl_err, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::expr_rewriter::normalize_col_with_schemas_and_ambiguity_check;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{self as logical, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Expr, Join, JoinConstraint, JoinOperator, TableFactor, TableWithJoins, Value};

use super::hook::{Binder, Hook};
use super::scope::{Meaning, Scope, Visible};
use super::{Repair, tree};

/// Matches the joins that the binder knows and that can have a condition.
macro_rules! with_constraint {
    ($constraint:pat) => {
        JoinOperator::Join($constraint)
            | JoinOperator::Inner($constraint)
            | JoinOperator::Left($constraint)
            | JoinOperator::LeftOuter($constraint)
            | JoinOperator::Right($constraint)
            | JoinOperator::RightOuter($constraint)
            | JoinOperator::FullOuter($constraint)
            | JoinOperator::LeftSemi($constraint)
            | JoinOperator::RightSemi($constraint)
            | JoinOperator::LeftAnti($constraint)
            | JoinOperator::RightAnti($constraint)
    };
}

pub(super) fn is_merging(join: &Join) -> bool {
    matches!(join.join_operator, with_constraint!(JoinConstraint::Using(_) | JoinConstraint::Natural))
}

/// Whether one of these joins, or of those in parentheses among them, has `USING` or `NATURAL`.
pub(super) fn merges_columns(from: &TableWithJoins) -> bool {
    let is_within = |relation: &TableFactor| match relation {
        TableFactor::NestedJoin { table_with_joins, .. } => merges_columns(table_with_joins),
        _ => false,
    };
    is_within(&from.relation) || from.joins.iter().any(|join| is_merging(join) || is_within(&join.relation))
}

/// A `FROM` clause as one chain of joins.
pub(super) fn chain(from: Vec<TableWithJoins>) -> Option<TableWithJoins> {
    let cross_join = |item: TableWithJoins| {
        let relation = if item.joins.is_empty() { item.relation } else { parenthesized(item) };
        Join { relation, global: false, join_operator: JoinOperator::CrossJoin(JoinConstraint::None) }
    };
    let mut items = from.into_iter();
    let mut first = items.next()?;
    first.joins.extend(items.map(cross_join));
    Some(first)
}

fn parenthesized(joins: TableWithJoins) -> TableFactor {
    TableFactor::NestedJoin { table_with_joins: joins.into(), alias: None }
}

fn is_lateral(relation: &TableFactor) -> bool {
    match relation {
        TableFactor::Derived { lateral, .. } | TableFactor::Function { lateral, .. } => *lateral,
        other => matches!(other, TableFactor::UNNEST { .. }),
    }
}

/// Whether the hook will leave the scope of `relation` behind.
fn has_own_scope(relation: &TableFactor) -> bool {
    matches!(relation, TableFactor::NestedJoin { table_with_joins, alias: None } if merges_columns(table_with_joins))
}

impl Hook {
    pub(super) fn bind_joins(&self, mut from: TableWithJoins, binder: &mut Binder<'_>) -> Result<(LogicalPlan, Scope)> {
        if self.repairs.contains(&Repair::Names) && merges_columns(&from) {
            // A schema cannot hold two columns of one name unless both have qualifiers.
            for relation in from.joins.iter_mut().map(|join| &mut join.relation).chain([&mut from.relation]) {
                if let TableFactor::Derived { alias: alias @ None, .. } = relation {
                    *alias = Some(tree::alias(&self.new_qualifier("subquery")));
                }
            }
        }
        let has_own_scope = has_own_scope(&from.relation);
        self.scopes().resolve(&mut from.relation, Meaning::Value, &[], binder)?;
        let first = if is_lateral(&from.relation) { parenthesized(tree::alone(from.relation)) } else { from.relation };
        let mut plan = binder.plan(first)?;
        let mut scope = self.scope_of(&plan, has_own_scope);
        for join in from.joins {
            (plan, scope) = self.bind_join(plan, scope, join, binder)?;
        }
        Ok((plan, scope))
    }

    fn scope_of(&self, plan: &LogicalPlan, has_own_scope: bool) -> Scope {
        self.last_joins.lock().take().filter(|_| has_own_scope).unwrap_or_else(|| Scope::of(plan.schema()))
    }

    fn bind_join(
        &self,
        plan: LogicalPlan,
        left: Scope,
        mut join: Join,
        binder: &mut Binder<'_>,
    ) -> Result<(LogicalPlan, Scope)> {
        // The binder joins on TRUE. The condition follows when the columns of the right side are known.
        let constraint = match &mut join.join_operator {
            with_constraint!(JoinConstraint::None) => JoinConstraint::None,
            with_constraint!(it) => std::mem::replace(it, JoinConstraint::On(Expr::value(Value::Boolean(true)))),
            _ => JoinConstraint::None,
        };
        let has_own_scope = has_own_scope(&join.relation);
        let siblings = if is_lateral(&join.relation) { left.clone() } else { Scope::default() };
        let joined = self.within(Arc::new(siblings), || {
            if is_lateral(&join.relation) {
                self.scopes().resolve(&mut join.relation, Meaning::Value, &[], binder)?;
            }
            binder.plan(parenthesized(TableWithJoins { relation: self.stand_in(plan), joins: vec![join] }))
        });
        let LogicalPlan::Join(mut join) = joined? else { return internal_err!("a join was not bound as one") };
        let right = self.scope_of(&join.right, has_own_scope);

        let names = match constraint {
            JoinConstraint::None => Vec::new(),
            JoinConstraint::On(condition) => {
                join.filter = Some(self.bind_condition(condition, &join, left.beside(&right), binder)?);
                Vec::new()
            }
            JoinConstraint::Natural => {
                let names = left.0.iter().map(|visible| visible.column.name.clone());
                names.filter(|name| !right.named(name).is_empty()).collect()
            }
            JoinConstraint::Using(names) => {
                let plain = names.iter().map(|name| match &name.0[..] {
                    [only] if let Some(only) = only.as_ident() => Ok(binder.normalize_ident(only.clone())),
                    _ => not_impl_err!("the qualified name `{name}` in USING"),
                });
                plain.collect::<Result<_>>()?
            }
        };
        self.merge(join, left, right, &names)
    }

    fn bind_condition(
        &self,
        mut condition: Expr,
        join: &logical::Join,
        scope: Scope,
        binder: &mut Binder<'_>,
    ) -> Result<logical::Expr> {
        let schema = join.left.schema().join(join.right.schema())?;
        let bound = self.within(Arc::new(scope), || {
            self.scopes().resolve(&mut condition, Meaning::Value, &[], binder)?;
            binder.sql_to_expr(condition, &schema)
        });
        normalize_col_with_schemas_and_ambiguity_check(bound?, &[&[&schema]], &[])
    }

    /// Joins on the columns of these `names`. They come first in the scope, as in PostgreSQL.
    fn merge(
        &self,
        mut join: logical::Join,
        left: Scope,
        right: Scope,
        names: &[String],
    ) -> Result<(LogicalPlan, Scope)> {
        let mut equalities = Vec::new();
        let mut merged: Vec<Visible> = Vec::new();
        let mut computed = Vec::new();
        for name in names {
            let own = left.only(name)?;
            let other = &right.only(name)?.column;
            if merged.iter().any(|visible| visible.column.name == *name) {
                return plan_err!("USING names `{name}` twice");
            }
            equalities.push(logical::Expr::Column(own.column.clone()).eq(other.clone().into()));
            let sides = if join.join_type == JoinType::Right { [other, &own.column] } else { [&own.column, other] };
            let mut column = sides[0].clone();
            if join.join_type == JoinType::Full || needs_common_type(&join, &own.column, other)? {
                column = Column::new(Some(self.new_qualifier("using")), name);
                let value = coalesce(sides.map(|side| side.clone().into()).to_vec());
                // The merged column has an extension type if both sides have the same.
                let [first, second] = sides.map(|side| logical::Expr::from(side.clone()).metadata(&join.schema).ok());
                let metadata = first.filter(|first| !first.is_empty() && second.as_ref() == Some(first));
                computed.push(value.alias_qualified_with_metadata(column.relation.clone(), name, metadata));
            }
            merged.push(Visible { column, merged_from: Some(own.merged_from.as_ref().unwrap_or(&own.column).clone()) });
        }
        join.filter = conjunction(equalities).or(join.filter);
        let scope = match join.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti => return Ok((LogicalPlan::Join(join), left)),
            JoinType::RightSemi | JoinType::RightAnti => return Ok((LogicalPlan::Join(join), right)),
            _ => {
                let rest = left.0.into_iter().chain(right.0).filter(|visible| !names.contains(&visible.column.name));
                Scope(merged.into_iter().chain(rest).collect())
            }
        };
        let mut plan = LogicalPlan::Join(join);
        if !computed.is_empty() {
            let columns: Vec<_> = plan.schema().iter().map(logical::Expr::from).chain(computed).collect();
            plan = LogicalPlanBuilder::from(plan).project(columns)?.build()?;
        }
        Ok((plan, scope))
    }
}

/// Whether the merged column must be computed to have the type of both. Integers of any width are the same values.
fn needs_common_type(join: &logical::Join, left: &Column, right: &Column) -> Result<bool> {
    let left = join.left.schema().data_type(left)?;
    let right = join.right.schema().data_type(right)?;
    let are_numbers = left.is_numeric() && right.is_numeric();
    Ok(left != right && are_numbers && !(left.is_integer() && right.is_integer()))
}
