//! The output columns of a marked block: what `*` stands for, and a name of its own for each.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, Result, TableReference, plan_err};
use datafusion::logical_expr::{Expr as Bound, LogicalPlan, Projection};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use hashbrown::HashMap;

use super::hook::{Binder, Hook};
use super::scope::{Meaning, Scope};
use super::{Repair, tree};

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

    /// Resolves and tags `items` under the names that they had, each made unique. Returns the names as written.
    pub(super) fn rewrite_items(
        &self,
        items: &mut [SelectItem],
        schema: &DFSchema,
        binder: &mut Binder<'_>,
    ) -> Result<Vec<String>> {
        let mut names = Vec::with_capacity(items.len());
        let mut taken = Taken::default();
        for item in items {
            let Some(output) = self.rewrite_item(item, schema, binder)? else {
                names.push(String::new());
                continue;
            };
            if let Some(unique) = taken.insert(&output)
                && let Some(expr) = tree::expr_of(item).cloned()
            {
                *item = SelectItem::ExprWithAlias { expr, alias: tree::quoted(&unique) };
                self.renamed.lock().insert(unique, output.name.clone());
            }
            names.push(output.name);
        }
        Ok(names)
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

/// The qualifiers under which each name is in use.
#[derive(Default)]
struct Taken(HashMap<String, Vec<Option<TableReference>>>);

impl Taken {
    /// Another name for `column` if a schema cannot hold it beside the others. It is one that the binder would give.
    fn insert(&mut self, column: &Column) -> Option<String> {
        let tables = self.0.entry_ref(column.name.as_str()).or_default();
        if tables.iter().all(|table| table.is_some() && column.relation.is_some() && *table != column.relation) {
            tables.push(column.relation.clone());
            return None;
        }
        let unique =
            (1..=self.0.len()).map(|it| format!("{}:{it}", column.name)).find(|it| !self.0.contains_key(it))?;
        self.0.insert(unique.clone(), vec![None]);
        Some(unique)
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
pub(super) fn with_repeated_names(query: LogicalPlan, renamed: &HashMap<String, String>) -> Result<LogicalPlan> {
    let schema = query.schema();
    let repeated: Vec<&String> = schema.fields().iter().filter_map(|field| renamed.get(field.name())).collect();
    if repeated.is_empty() || matches!(query, LogicalPlan::Ddl(_)) {
        return Ok(query);
    }
    let restore = |(position, column): (usize, Column)| {
        let name = renamed.get(&column.name).unwrap_or(&column.name).clone();
        match repeated.contains(&&name) {
            true => Bound::Column(column).alias_qualified(Some(TableReference::bare(format!("#{position}"))), name),
            false => Bound::Column(column),
        }
    };
    let columns = schema.columns().into_iter().enumerate().map(restore).collect();
    Projection::try_new(columns, Arc::new(query)).map(LogicalPlan::Projection)
}
