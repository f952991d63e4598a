//! The names that a query gives to its relations, and to the results of aggregate and window functions.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, Projection, SubqueryAlias};
use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, ColumnSet, NodeId, nearest_name};

use super::{Importer, Relation, Scope};
use crate::{HintNode, Result};

type Imported = (NodeId, Vec<ColumnId>);

#[derive(Default)]
pub(super) struct Aliases {
    /// For the select list at hand, by the name that the binder has made of each call's text.
    results: HashMap<String, String>,
    /// The relations that have been imported below a hint of an order, an inner one before those around it.
    relations: Option<Vec<(Arc<str>, NodeId)>>,
}

impl Aliases {
    pub(super) fn of_result<'a>(&'a self, name: &'a str) -> &'a str {
        self.results.get(name).map_or(name, String::as_str)
    }
}

fn result_and_alias(expr: &Expr) -> Option<(String, String)> {
    let Expr::Alias(alias) = expr else { return None };
    let mut inner = &*alias.expr;
    while let Expr::Alias(alias) = inner {
        inner = &alias.expr;
    }
    Some((inner.try_as_col().filter(|column| column.relation.is_none())?.name.clone(), alias.name.clone()))
}

impl Importer<'_> {
    pub(super) fn input_of(&mut self, projection: &Projection) -> Result<Relation> {
        let results = projection.expr.iter().rev().filter_map(result_and_alias).collect();
        let outer = std::mem::replace(&mut self.aliases.results, results);
        let input = self.relation(&projection.input);
        self.aliases.results = outer;
        input
    }

    pub(super) fn aliased(&mut self, alias: &SubqueryAlias, siblings: &Scope) -> Result<Imported> {
        let rows = match &*alias.input {
            // A table's alias hides its name.
            LogicalPlan::TableScan(scan) => self.scan(scan)?,
            input => self.relation_beside(input, siblings)?.into_parts(),
        };
        Ok(self.named(alias.alias.table(), rows))
    }

    pub(super) fn named(&mut self, name: &str, (node, columns): Imported) -> Imported {
        let name: Arc<str> = name.into();
        self.aliases.relations.iter_mut().for_each(|relations| relations.push((name.clone(), node)));
        self.plan.name_relation(name, columns.clone());
        (node, columns)
    }

    pub(super) fn hinted(&mut self, hint: &HintNode) -> Result<Imported> {
        let outer = self.aliases.relations.replace(Vec::new());
        let (input, columns) = self.relation(&hint.input)?.into_parts();
        let relations = std::mem::replace(&mut self.aliases.relations, outer).unwrap_or_default();
        let find = |name: &String| {
            let found = relations.iter().rev().find(|(known, _)| known.eq_ignore_ascii_case(name));
            let (name, node) = found.ok_or_else(|| {
                let nearest = nearest_name(name, relations.iter().map(|(known, _)| &**known));
                vaterite_planner::Error::UnknownName {
                    what: "table or alias in the block of the hint LEADING",
                    name: name.clone(),
                    nearest: nearest.map(Into::into),
                }
            })?;
            Ok((name.clone(), self.all_columns(*node)))
        };
        let leading = hint.hints.leading.iter().map(find).collect::<Result<_>>()?;
        Ok((self.plan.build_on(input).hint_leading(hint.hints.figures, leading)?.node(), columns))
    }

    /// Those of `root` and of all nodes below it.
    fn all_columns(&self, root: NodeId) -> ColumnSet {
        let mut columns = ColumnSet::new();
        let mut pending = vec![root];
        let mut seen = hashbrown::HashSet::new();
        while let Some(node) = pending.pop().map(|id| self.plan.node(id)) {
            columns.extend(node.column_set());
            pending.extend(node.inputs().iter().filter(|&&input| seen.insert(input)));
        }
        columns
    }
}
