//! Scans, with what is pushed into them, and `VALUES`.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, TableProviderFilterPushDown, TableScanBuilder};
use hashbrown::HashMap;
use vaterite_algebra::{ExprId, Filter, Scan, Table, Values};

use super::expr::conjunction;
use super::{Exporter, convert, filtered, no_rows, one_row, projected};
use crate::catalog::Source;
use crate::{Error, Result};

pub(super) fn provider_of(table: &Table) -> Result<&Arc<dyn TableProvider>> {
    let source = table.source.as_ref().and_then(|handle| handle.get()).map(|Source(provider)| provider);
    source.ok_or_else(|| Error::unsupported(format!("reading `{}`, which has no table provider", table.name)))
}

impl Exporter<'_> {
    /// The rows of `scan` for which `predicate` is true. The provider may stop after `fetch` rows, if it does all the
    /// filtering.
    pub(super) fn scan(
        &mut self,
        scan: &Scan,
        predicate: Option<ExprId>,
        fetch: Option<usize>,
    ) -> Result<Arc<LogicalPlan>> {
        let (name, provider) = (&scan.table.name, provider_of(&scan.table)?);
        let stored = provider.schema();
        let (mut outputs, mut stored_names) = (Vec::new(), HashMap::new());
        for &(column, position) in &scan.columns {
            let lacking = || Error::unsupported(format!("a scan of a column that `{name}` lacks"));
            let (source, target) = (stored.fields().get(position).ok_or_else(lacking)?, self.field(column)?);
            let read = Expr::Column(Column::new_unqualified(source.name()));
            let read = convert(read, source.data_type(), target.data_type());
            stored_names.insert(target.name().clone(), read.clone());
            outputs.push(read);
        }

        // The filter goes below the renaming, in the provider's own names.
        let (mut offered, mut kept) = (Vec::new(), Vec::new());
        let plan = self.plan;
        for conjunct in predicate.into_iter().flat_map(|predicate| plan.conjuncts(predicate)) {
            let renamed = self.predicate(conjunct)?.transform_up(|expr| match &expr {
                Expr::Column(column) => {
                    Ok(stored_names.get(&column.name).cloned().map_or(Transformed::no(expr), Transformed::yes))
                }
                _ => Ok(Transformed::no(expr)),
            });
            let expr = plan.expr(conjunct);
            let is_ours = expr.is_volatile() || expr.has_subquery() || expr.columns().is_empty();
            if is_ours { &mut kept } else { &mut offered }.push(renamed.data()?);
        }
        let mut answers = provider.supports_filters_pushdown(&offered.iter().collect::<Vec<_>>())?.into_iter();
        let (mut pushed, mut remaining) = (Vec::new(), Vec::new());
        for filter in offered {
            match answers.next() {
                Some(TableProviderFilterPushDown::Exact) => pushed.push(filter),
                Some(TableProviderFilterPushDown::Inexact) => {
                    pushed.push(filter.clone());
                    remaining.push(filter);
                }
                Some(TableProviderFilterPushDown::Unsupported) | None => remaining.push(filter),
            }
        }
        remaining.extend(kept);

        let mut projection: Vec<usize> = scan.columns.iter().map(|&(_, position)| position).collect();
        projection.sort_unstable();
        projection.dedup();
        let read = TableScanBuilder::new(TableReference::bare(name.clone()), provider_as_source(provider.clone()))
            .with_projection(Some(projection))
            .with_filters(pushed)
            .with_fetch(fetch.filter(|_| remaining.is_empty()))
            .build()?;
        let mut rows = Arc::new(LogicalPlan::TableScan(read));
        let table = plan.add(scan.clone(), &[])?;
        self.origins.push((rows.clone(), table));
        if let Some((remaining, predicate)) = conjunction(remaining).zip(predicate) {
            rows = filtered(rows, remaining);
            self.origins.push((rows.clone(), plan.add(Filter::new(predicate), &[table])?));
        }
        let columns: Vec<_> = scan.columns.iter().map(|&(column, _)| column).collect();
        projected(rows, outputs, self.schema(&columns)?)
    }

    pub(super) fn values(&mut self, values: &Values) -> Result<Arc<LogicalPlan>> {
        let schema = self.schema(&values.columns)?;
        let mut rows = Vec::with_capacity(values.rows.len());
        for row in &values.rows {
            let cells = row.iter().zip(schema.fields()).map(|(&cell, field)| self.expr_as(cell, field.data_type()));
            rows.push(cells.collect::<Result<Vec<_>>>()?);
        }
        // DataFusion evaluates VALUES while it plans, when no subquery has run yet.
        if values.rows.iter().flatten().any(|&cell| self.plan.expr(cell).has_subquery()) {
            let inputs =
                rows.into_iter().map(|row| projected(one_row(), row, schema.clone())).collect::<Result<_>>()?;
            return Ok(Arc::new(LogicalPlan::Union(logical::Union { inputs, schema })));
        }
        Ok(match rows.len() {
            0 => no_rows(schema),
            1 if values.columns.is_empty() => one_row(),
            _ => Arc::new(LogicalPlan::Values(logical::Values { schema, values: rows })),
        })
    }
}
