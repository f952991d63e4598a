//! The binder's calls for the relations that we have marked.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::sqlparser::ast::{Ident, TableFactor};
use hashbrown::HashMap;
use parking_lot::Mutex;
use vaterite_bridge::repair::Sealed;

use super::prepare::Feature;
use super::scope::Scope;
use super::{Repair, block, ctes, joins, tree};

/// The table that stands for the rows which a statement stores, if those are bound beforehand.
pub(crate) const ROWS: &str = "#rows";
/// The table that stands for the plan that was last [put aside](Hook::stand_in).
const BOUND: &str = "#bound";

/// The binder, at some place in a statement.
pub(super) type Binder<'a> = dyn RelationPlannerContext + 'a;

/// The state of one attempt at binding. No lock is held while the binder runs.
#[derive(Debug)]
pub(super) struct Hook {
    pub(super) features: Vec<Feature>,
    pub(super) repairs: Vec<Repair>,
    rows: Option<LogicalPlan>,
    aside: Mutex<Option<LogicalPlan>>,
    /// The names of the enclosing query blocks, the innermost last.
    pub(super) scopes: Mutex<Vec<Arc<Scope>>>,
    /// The names of the joins in parentheses that were bound last.
    pub(super) last_joins: Mutex<Option<Scope>>,
    /// How many qualifiers have been made up.
    qualifiers: Mutex<usize>,
    /// For each name that tells a repeated output column from the first, the name as written.
    pub(super) renamed: Mutex<HashMap<String, String>>,
}

fn is_mark(name: &Ident, mark: &str) -> bool {
    name.value == mark && name.span == Ident::new("").span
}

fn is_table(relation: &TableFactor, mark: &str) -> bool {
    let TableFactor::Table { name, .. } = relation else { return false };
    matches!(&name.0[..], [only] if only.as_ident().is_some_and(|name| name.value == mark))
}

impl Hook {
    pub(super) fn new(features: &[Feature], repairs: &[Repair], rows: Option<&LogicalPlan>) -> Self {
        Self {
            features: features.to_vec(),
            repairs: repairs.to_vec(),
            rows: rows.cloned(),
            aside: Mutex::default(),
            scopes: Mutex::default(),
            last_joins: Mutex::default(),
            qualifiers: Mutex::default(),
            renamed: Mutex::default(),
        }
    }

    /// A table for `plan`, which must be the next relation that the binder meets.
    pub(super) fn stand_in(&self, plan: LogicalPlan) -> TableFactor {
        *self.aside.lock() = Some(plan);
        tree::table(tree::quoted(BOUND))
    }

    pub(super) fn new_qualifier(&self, kind: &str) -> String {
        let mut count = self.qualifiers.lock();
        *count += 1;
        format!("{kind}#{count}")
    }

    /// Does `work` with `scope` as the innermost one.
    pub(super) fn within<T>(&self, scope: Arc<Scope>, work: impl FnOnce() -> T) -> T {
        self.scopes.lock().push(scope);
        let outcome = work();
        self.scopes.lock().pop();
        outcome
    }
}

impl RelationPlanner for Hook {
    fn plan_relation(
        &self,
        relation: TableFactor,
        binder: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let planned = |plan, alias| Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))));
        match relation {
            _ if is_table(&relation, BOUND) => {
                let plan = self.aside.lock().take();
                planned(plan.ok_or_else(|| internal_datafusion_err!("no plan stands behind {BOUND}"))?, None)
            }
            _ if let Some(rows) = self.rows.as_ref().filter(|_| is_table(&relation, ROWS)) => {
                planned(rows.clone(), None)
            }
            TableFactor::Derived { subquery, alias: Some(alias), .. } if is_mark(&alias.name, block::BLOCK) => {
                planned(self.bind_block(*subquery, binder)?, None)
            }
            TableFactor::Derived { subquery, alias: Some(alias), .. } if is_mark(&alias.name, ctes::DEFINITION) => {
                planned(ctes::for_readers(binder.plan(tree::derived(*subquery, None))?)?, None)
            }
            TableFactor::Derived { subquery, alias: Some(alias), .. } if is_mark(&alias.name, ctes::SEALED) => {
                planned(Sealed::around(binder.plan(tree::derived(*subquery, None))?), None)
            }
            TableFactor::NestedJoin { table_with_joins: joins, alias }
                if joins::merges_columns(&joins) && !is_table(&joins.relation, BOUND) =>
            {
                let (plan, scope) = self.bind_joins(*joins, binder)?;
                let plan = if alias.is_some() { scope.project(plan)? } else { plan };
                *self.last_joins.lock() = Some(scope);
                planned(plan, alias)
            }
            other => Ok(RelationPlanning::Original(Box::new(other))),
        }
    }
}
