//! The output columns of a marked block: what `*` stands for, and a name of its own for each.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, Result, TableReference, plan_err};
use datafusion::logical_expr::{Expr as Bound, LogicalPlan, Projection};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, OrderByExpr, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use hashbrown::{HashMap, HashSet};

use super::hook::{Binder, Hook};
use super::scope::{Meaning, Scope};
use super::{Repair, rows, tree};

impl Hook {
    /// `items`, with the columns that each `*` stands for. One that the binder will refuse stays.
    pub(super) fn expand_wildcards(
        &self,
        items: Vec<SelectItem>,
        scope: &Scope,
        schema: &DFSchema,
        binder: &Binder<'_>,
    ) -> Result<Vec<SelectItem>> {
        let mut expanded = Vec::with_capacity(items.len());
        for item in items {
            let (columns, options) = match &item {
                SelectItem::Wildcard(options) => (scope.0.iter().map(|it| it.column.clone()).collect(), options),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    let positions =
                        schema.fields_indices_with_qualified(&binder.object_name_to_table_reference(table.clone())?);
                    (
                        positions.into_iter().map(|it| Column::from(schema.qualified_field(it))).collect::<Vec<_>>(),
                        options,
                    )
                }
                _ => {
                    expanded.push(item);
                    continue;
                }
            };
            if columns.is_empty() || options.opt_rename.is_some() || options.opt_alias.is_some() {
                expanded.push(item);
            } else {
                expanded.extend(with_options(columns, options, binder)?);
            }
        }
        Ok(expanded)
    }

    /// Resolves and tags `items` under the names that they had, each made unique. Returns their columns as written.
    pub(super) fn rewrite_items(
        &self,
        items: &mut [SelectItem],
        schema: &DFSchema,
        binder: &mut Binder<'_>,
    ) -> Result<Vec<Option<Column>>> {
        let mut outputs = Vec::with_capacity(items.len());
        let mut taken = Taken::default();
        for item in items {
            let Some(output) = self.rewrite_item(item, schema, binder)? else {
                outputs.push(None);
                continue;
            };
            if let Some(unique) = taken.insert(&output)
                && let Some(expr) = tree::expr_of(item).cloned()
            {
                *item = SelectItem::ExprWithAlias { expr, alias: tree::quoted(&unique) };
                self.renamed.lock().insert(unique, output.name.clone());
            }
            outputs.push(Some(output));
        }
        Ok(outputs)
    }

    /// Returns the column that `item` makes, unless it would take binding a subquery to know.
    fn rewrite_item(
        &self,
        item: &mut SelectItem,
        schema: &DFSchema,
        binder: &mut Binder<'_>,
    ) -> Result<Option<Column>> {
        let (expr, alias) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(binder.normalize_ident(alias.clone()))),
            _ => return Ok(None),
        };
        let scopes = self.scopes();
        let names_all = self.repairs.contains(&Repair::Names);
        let mut written = expr.clone();
        scopes.resolve(&mut written, Meaning::Name, &[], binder)?;
        scopes.resolve(expr, Meaning::Value, &[], binder)?;
        self.tag(expr, binder.context_provider());

        // An error is left to the binder, which knows where it lies.
        if tree::is_column(expr)
            && let Ok(Bound::Column(column)) = binder.sql_to_expr(expr.clone(), schema)
            && alias.as_ref().is_none_or(|alias| *alias == column.name)
        {
            return Ok(Some(column));
        }
        let name = match alias {
            Some(alias) => return Ok(Some(Column::new_unqualified(alias))),
            None if tree::has_subquery(expr) && !names_all => return Ok(None),
            None if tree::has_subquery(expr) => "subquery".to_owned(),
            None => {
                let Ok(bound) = binder.sql_to_expr(written.clone(), schema) else { return Ok(None) };
                let name = bound.schema_name().to_string();
                // An unnested struct makes several columns.
                if (written == *expr && !names_all) || bound.exists(|part| Ok(matches!(part, Bound::Unnest(_))))? {
                    return Ok(Some(Column::new_unqualified(name)));
                }
                name
            }
        };
        *item = SelectItem::ExprWithAlias { expr: tree::take(expr), alias: tree::quoted(&name) };
        Ok(Some(Column::new_unqualified(name)))
    }
}

/// The names that are in use.
#[derive(Default)]
struct Taken {
    /// With their qualifiers, if they have one. The name of a cast of `t.x` is `t.x` too.
    whole: HashSet<String>,
    /// Without their qualifiers.
    bare: HashSet<String>,
}

impl Taken {
    /// Another name for `column` if a schema cannot hold it beside the others. It is one that the binder would give.
    fn insert(&mut self, column: &Column) -> Option<String> {
        let rivals = if column.relation.is_some() { &self.whole } else { &self.bare };
        if !rivals.contains(&column.name) && self.whole.insert(column.flat_name()) {
            self.bare.insert(column.name.clone());
            return None;
        }
        let mut names = (1..=self.bare.len() + 1).map(|count| format!("{}:{count}", column.name));
        let unique = names.find(|name| !self.bare.contains(name))?;
        self.whole.insert(unique.clone());
        self.bare.insert(unique.clone());
        Some(unique)
    }
}

/// The aliases that are set aside while a block is bound, by the names that stand in for them.
#[derive(Default)]
pub(super) struct SetAside(HashMap<String, String>);

impl SetAside {
    /// In `SELECT -x AS x ... ORDER BY t.x`, the sort needs both columns, and no schema can hold them by these names.
    pub(super) fn aliases(items: &mut [SelectItem], order_by: &mut [OrderByExpr], binder: &Binder<'_>) -> Self {
        let mut qualified = HashSet::new();
        for key in &mut *order_by {
            tree::each_own_expr(key, |expr| {
                if let Expr::CompoundIdentifier(parts) = expr {
                    qualified.extend(parts.last().map(|name| binder.normalize_ident(name.clone())));
                }
            });
        }
        let mut set_aside = Self::default();
        for item in items {
            let SelectItem::ExprWithAlias { alias, .. } = item else { continue };
            let name = binder.normalize_ident(alias.clone());
            if !qualified.contains(&name) {
                continue;
            }
            *alias = tree::quoted(format!("#{name}"));
            for key in &mut *order_by {
                if matches!(&key.expr, Expr::Identifier(own) if binder.normalize_ident(own.clone()) == name) {
                    key.expr = Expr::Identifier(alias.clone());
                }
            }
            set_aside.0.insert(alias.value.clone(), name);
        }
        set_aside
    }

    /// Gives them back to the columns of `block`, below its mark.
    pub(super) fn restore(&self, mut block: LogicalPlan) -> Result<LogicalPlan> {
        if let LogicalPlan::Limit(mark) = &mut block
            && !self.0.is_empty()
        {
            let restore = |column: Column| match self.0.get(&column.name) {
                Some(name) => Bound::Column(column).alias(name),
                None => Bound::Column(column),
            };
            let columns = mark.input.schema().columns().into_iter().map(restore).collect();
            mark.input = Arc::new(LogicalPlan::Projection(Projection::try_new(columns, mark.input.clone())?));
        }
        Ok(block)
    }
}

/// The items for `columns`, after `EXCLUDE`, `EXCEPT` and `REPLACE`.
fn with_options(
    mut columns: Vec<Column>,
    options: &WildcardAdditionalOptions,
    binder: &Binder<'_>,
) -> Result<Vec<SelectItem>> {
    let is_named = |column: &Column, name: &Ident| {
        column.name == name.value || column.name == binder.normalize_ident(name.clone())
    };
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let mut left_out: Vec<&Ident> = Vec::new();
    for name in excluded {
        match &name.0[..] {
            [only] => left_out.extend(only.as_ident()),
            _ => return plan_err!("EXCLUDE takes no qualified name such as `{name}`"),
        }
    }
    if let Some(except) = &options.opt_except {
        left_out.extend(except.additional_elements.iter().chain([&except.first_element]));
    }
    for name in left_out {
        let count = columns.len();
        columns.retain(|column| !is_named(column, name));
        if columns.len() == count {
            return plan_err!("`*` has no column `{name}` to leave out");
        }
    }
    let item = |column: Column| {
        let mut replacements = options.opt_replace.iter().flat_map(|replace| &replace.items);
        match replacements.find(|replacement| is_named(&column, &replacement.column_name)) {
            Some(it) => SelectItem::ExprWithAlias { expr: it.expr.clone(), alias: tree::quoted(column.name) },
            None => SelectItem::UnnamedExpr(tree::reference(&column)),
        }
    };
    Ok(columns.into_iter().map(item).collect())
}

/// Gives the columns of a result the names that were written. Qualifiers, which no batch shows, tell them apart.
pub(super) fn with_written_names(query: LogicalPlan, renamed: &HashMap<String, String>) -> Result<LogicalPlan> {
    let written = |name: &String| rows::unmarked_name(renamed.get(name).unwrap_or(name));
    let names = query.schema().fields().iter().map(|field| field.name());
    let restored: Vec<String> = names.filter(|&name| written(name) != *name).map(written).collect();
    if restored.is_empty() || matches!(query, LogicalPlan::Ddl(_)) {
        return Ok(query);
    }
    let restore = |(position, column): (usize, Column)| {
        let name = written(&column.name);
        match restored.contains(&name) {
            true => Bound::Column(column).alias_qualified(Some(TableReference::bare(format!("#{position}"))), name),
            false => Bound::Column(column),
        }
    };
    let columns = query.schema().columns().into_iter().enumerate().map(restore).collect();
    Projection::try_new(columns, Arc::new(query)).map(LogicalPlan::Projection)
}
