//! What a scan asks of its table provider.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, ColumnSet, ExprId, Scan, Table};

use super::{Exporter, convert};
use crate::functions::has_async_call;
use crate::table::Source;
use crate::{Error, Result};

/// What reads `table`.
pub fn provider_of(table: &Table) -> Result<&Arc<dyn TableProvider>> {
    let source = table.source.as_ref().and_then(|handle| handle.get()).map(|Source(provider)| provider);
    source.ok_or_else(|| Error::unsupported(format!("reading `{}`, which has no table provider", table.name)))
}

/// A scan and the filter above it. All expressions are in the provider's own names.
pub(crate) struct ScanSpec {
    pub(crate) provider: Arc<dyn TableProvider>,
    /// The ascending positions of the columns to read.
    pub(crate) projection: Vec<usize>,
    /// The conjuncts that the provider takes.
    pub(crate) pushed: Vec<Expr>,
    /// Whether it applies one of those to every row.
    pub(crate) has_exact_filter: bool,
    /// The conjuncts that must be applied to what it returns.
    pub(crate) remaining: Vec<Expr>,
    /// The value of each column of the scan.
    pub(crate) values: HashMap<ColumnId, Expr>,
}

impl Exporter<'_> {
    /// Reads `columns` of the rows of `scan` for which `predicate` is true.
    pub(crate) fn scan(&mut self, scan: &Scan, columns: &ColumnSet, predicate: Option<ExprId>) -> Result<ScanSpec> {
        let plan = self.plan;
        let provider = provider_of(&scan.table)?.clone();
        let stored = provider.schema();
        let mut values = HashMap::with_capacity(scan.columns.len());
        for &(column, position) in &scan.columns {
            let lacking = || Error::unsupported(format!("a scan of a column that `{}` lacks", scan.table.name));
            let source = stored.fields().get(position).ok_or_else(lacking)?;
            let value = Expr::Column(Column::new_unqualified(source.name()));
            values.insert(column, convert(value, source.data_type(), self.field(column)?.data_type()));
        }

        let can_offer = |&conjunct: &ExprId| {
            let expr = plan.expr(conjunct);
            !(expr.is_volatile() || expr.has_subquery() || expr.columns().is_empty() || has_async_call(plan, conjunct))
        };
        let conjuncts = predicate.into_iter().flat_map(|predicate| plan.conjuncts(predicate));
        let (offered, withheld): (Vec<_>, Vec<_>) = conjuncts.partition(can_offer);
        let filters = offered.iter().chain(&withheld).map(|&conjunct| self.in_stored_names(conjunct, &values));
        let filters = filters.collect::<Result<Vec<_>>>()?;
        let answers = provider.supports_filters_pushdown(&filters.iter().take(offered.len()).collect::<Vec<_>>())?;
        let mut answers = answers.into_iter().take(offered.len());

        let mut read = columns.clone();
        let mut pushed = Vec::new();
        let mut remaining = Vec::new();
        let mut has_exact_filter = false;
        for (&conjunct, filter) in offered.iter().chain(&withheld).zip(filters) {
            match answers.next() {
                Some(TableProviderFilterPushDown::Exact) => {
                    has_exact_filter = true;
                    pushed.push(filter);
                    continue;
                }
                Some(TableProviderFilterPushDown::Inexact) => pushed.push(filter.clone()),
                Some(TableProviderFilterPushDown::Unsupported) | None => {}
            }
            remaining.push(filter);
            read.extend(plan.expr(conjunct).columns());
        }

        let positions = scan.columns.iter().filter(|(column, _)| read.contains(*column));
        let mut projection: Vec<usize> = positions.map(|&(_, position)| position).collect();
        projection.sort_unstable();
        projection.dedup();
        Ok(ScanSpec { provider, projection, pushed, has_exact_filter, remaining, values })
    }

    fn in_stored_names(&mut self, conjunct: ExprId, values: &HashMap<ColumnId, Expr>) -> Result<Expr> {
        let mut by_name = HashMap::new();
        for column in self.plan.expr(conjunct).columns() {
            by_name.insert(self.field(column)?.name().clone(), values.get(&column));
        }
        let rename = |expr: Expr| match &expr {
            Expr::Column(column) if let Some(&Some(value)) = by_name.get(&column.name) => {
                Ok(Transformed::yes(value.clone()))
            }
            _ => Ok(Transformed::no(expr)),
        };
        Ok(self.predicate(conjunct)?.transform_up(rename).data()?)
    }
}
