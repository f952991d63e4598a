//! The columns of a `FROM` clause that a name without a qualifier, or a `*`, stands for.

use std::sync::Arc;

use datafusion::common::{Column, DFSchema, DataFusionError, Result, SchemaError};
use datafusion::logical_expr::{Expr as Bound, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Expr, VisitMut};

use super::hook::{Binder, Hook};
use super::tree;

/// In the order of `*`.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope(pub(super) Vec<Visible>);

#[derive(Clone, Debug)]
pub(super) struct Visible {
    pub(super) column: Column,
    /// If a join has merged it from two, the left one, after which the binder would name an expression.
    pub(super) merged_from: Option<Column>,
}

/// What a merged column is replaced by.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Value,
    Name,
}

impl Visible {
    pub(super) fn reference(&self, meaning: Meaning) -> Expr {
        match (meaning, &self.merged_from) {
            (Meaning::Name, Some(left)) => tree::reference(left),
            _ => tree::reference(&self.column),
        }
    }
}

fn schema_error(cause: SchemaError) -> DataFusionError {
    DataFusionError::SchemaError(Box::new(cause), Box::new(None))
}

fn ambiguous(name: &str) -> DataFusionError {
    schema_error(SchemaError::AmbiguousReference { field: Box::new(Column::new_unqualified(name)) })
}

impl Scope {
    pub(super) fn of(schema: &DFSchema) -> Self {
        Self(schema.columns().into_iter().map(|column| Visible { column, merged_from: None }).collect())
    }

    pub(super) fn beside(&self, other: &Self) -> Self {
        Self([&self.0[..], &other.0[..]].concat())
    }

    pub(super) fn named<'a>(&'a self, name: &str) -> Vec<&'a Visible> {
        self.0.iter().filter(|visible| visible.column.name == name).collect()
    }

    /// The one column of this name.
    pub(super) fn only(&self, name: &str) -> Result<&Visible> {
        match self.named(name)[..] {
            [only] => Ok(only),
            [] => Err(schema_error(SchemaError::FieldNotFound {
                field: Box::new(Column::new_unqualified(name)),
                valid_fields: self.0.iter().map(|visible| visible.column.clone()).collect(),
            })),
            _ => Err(ambiguous(name)),
        }
    }

    /// Just these columns of `plan`.
    pub(super) fn project(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        LogicalPlanBuilder::from(plan).project(self.0.iter().map(|it| Bound::Column(it.column.clone())))?.build()
    }
}

/// The scopes at some place in a statement, the innermost last.
pub(super) struct Scopes(Vec<Arc<Scope>>);

impl Hook {
    pub(super) fn scopes(&self) -> Scopes {
        Scopes(self.scopes.lock().clone())
    }
}

impl Scopes {
    /// The merged column that `name` stands for. Any other name is left to the binder.
    pub(super) fn merged(&self, name: &str) -> Result<Option<&Visible>> {
        let found = self.0.iter().rev().map(|scope| scope.named(name)).find(|found| !found.is_empty());
        match &found.unwrap_or_default()[..] {
            found if found.iter().all(|visible| visible.merged_from.is_none()) => Ok(None),
            [only] => Ok(Some(*only)),
            _ => Err(ambiguous(name)),
        }
    }

    /// Qualifies the merged columns in `tree`, but for those in subqueries and those that are `shadowed`.
    pub(super) fn resolve(
        &self,
        tree: &mut impl VisitMut,
        meaning: Meaning,
        shadowed: &[String],
        binder: &Binder<'_>,
    ) -> Result<()> {
        let mut parameters = Vec::new();
        tree::each_own_expr(tree, |expr| {
            if let Expr::Lambda(lambda) = expr {
                parameters.extend(lambda.params.iter().map(|it| binder.normalize_ident(it.name.clone())));
            }
        });
        let mut outcome = Ok(());
        tree::each_own_expr(tree, |expr| {
            let Expr::Identifier(name) = expr else { return };
            let name = binder.normalize_ident(name.clone());
            match self.merged(&name) {
                _ if shadowed.contains(&name) || parameters.contains(&name) => {}
                Ok(Some(merged)) => *expr = merged.reference(meaning),
                Ok(None) => {}
                Err(error) => outcome = Err(error),
            }
        });
        outcome
    }
}
