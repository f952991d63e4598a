//! Hides nullable `UNIQUE` constraints from DataFusion's SQL binder.
//!
//! It adds to a `GROUP BY` every column that a key determines, which splits the rows whose key is NULL. The bound plan
//! is then that of a query which groups by those columns itself, so no later rule could repair it.

use std::sync::Arc;

use datafusion::common::{Constraint, DFSchema, FunctionalDependencies, Result};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{LogicalPlan, TableSource};
use datafusion::sql::sqlparser::ast::{Expr, Ident, TableFactor};

#[derive(Debug)]
pub(super) struct HideNullableKeys;

impl RelationPlanner for HideNullableKeys {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Table { name, alias, args: None, with_hints, .. } = &mut relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        // Only the binder knows whether a CTE has this name, and asking it leads here again, so the request is marked.
        let mark = Expr::Identifier(Ident::new("seen by Vaterite"));
        let is_marked = with_hints.pop_if(|hint| *hint == mark).is_some();
        let source = context.object_name_to_table_reference(name.clone());
        let source = source.and_then(|name| context.context_provider().get_table_source(name));
        if is_marked || !source.is_ok_and(|source| has_nullable_key(&*source)) {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        }
        with_hints.push(mark);
        let alias = alias.take();
        let mut plan = context.plan(relation)?;
        if let LogicalPlan::TableScan(scan) = &mut plan {
            scan.projected_schema = Arc::new(without_nullable_keys(&scan.projected_schema)?);
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

fn has_nullable_key(source: &dyn TableSource) -> bool {
    let schema = source.schema();
    let is_nullable = |&position: &usize| schema.fields().get(position).is_some_and(|field| field.is_nullable());
    let mut constraints = source.constraints().into_iter().flat_map(|all| all.iter());
    constraints.any(|constraint| matches!(constraint, Constraint::Unique(columns) if columns.iter().any(is_nullable)))
}

fn without_nullable_keys(schema: &DFSchema) -> Result<DFSchema> {
    let is_not_null = |&position: &usize| schema.fields().get(position).is_some_and(|field| !field.is_nullable());
    let mut kept = schema.functional_dependencies().to_vec();
    kept.retain(|key| !key.nullable || key.source_indices.iter().all(is_not_null));
    schema.clone().with_functional_dependencies(FunctionalDependencies::new(kept))
}
