//! What a scan asks of its table provider.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, ColumnSet, DataType, ExprId, ExprKind, Plan, Scan, Table};

use super::conditional::runs;
use super::{Exporter, Target, convert};
use crate::field_metadata::needlessly_described;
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
    /// The conjuncts that must be applied to what it returns, in any order.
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
        let conjuncts: Vec<ExprId> = predicate.into_iter().flat_map(|predicate| plan.conjuncts(predicate)).collect();
        // A provider evaluates its filters in any order, so one that an earlier one guards goes to it as a copy.
        let unguarded = runs(plan, &conjuncts).first().map_or(0, |run| run.len());
        let is_guarded = |position: usize| position >= unguarded && plan.expr(conjuncts[position]).may_fail();
        let mut offers = Vec::new();
        for (position, &conjunct) in conjuncts.iter().enumerate().filter(|(_, conjunct)| can_offer(conjunct)) {
            let copy = || plan.make_expr(ExprKind::Prefilter, &[conjunct], DataType::Boolean);
            if !is_guarded(position) {
                offers.push((position, with_bare_columns(self.in_stored_names(conjunct, &values)?, &stored)?));
            } else if self.target == Target::Local {
                offers.push((position, self.in_stored_names(copy(), &values)?));
            }
        }
        let answers =
            provider.supports_filters_pushdown(&offers.iter().map(|(_, filter)| filter).collect::<Vec<_>>())?;

        let mut pushed = Vec::new();
        let mut is_applied = vec![false; conjuncts.len()];
        let mut has_exact_filter = false;
        for ((position, filter), answer) in offers.into_iter().zip(answers) {
            has_exact_filter |= answer == TableProviderFilterPushDown::Exact;
            is_applied[position] = answer == TableProviderFilterPushDown::Exact && !is_guarded(position);
            pushed.extend((answer != TableProviderFilterPushDown::Unsupported).then_some(filter));
        }
        let unapplied = conjuncts.iter().zip(is_applied).filter(|(_, is_applied)| !is_applied);
        let unapplied: Vec<ExprId> = unapplied.map(|(&conjunct, _)| conjunct).collect();
        let mut read = columns.clone();
        read.extend(unapplied.iter().flat_map(|&conjunct| plan.expr(conjunct).columns()));
        let remaining = separable(plan, unapplied).into_iter().map(|filter| self.in_stored_names(filter, &values));
        let remaining = remaining.collect::<Result<_>>()?;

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

fn with_bare_columns(filter: Expr, stored: &SchemaRef) -> Result<Expr> {
    if stored.fields().iter().all(|field| field.metadata().is_empty()) {
        return Ok(filter);
    }
    let schema = DFSchema::try_from(stored.clone())?;
    let bare = |part: Expr| match needlessly_described(&part, &schema) {
        Some(column) => Ok(Transformed::yes(column.clone())),
        None => Ok(Transformed::no(part)),
    };
    Ok(filter.transform_down(bare).data()?)
}

/// Conditions that say the same as `conjuncts`, and can be evaluated in any order.
///
/// The guards of a conjunct that may fail stay on their own too, where they can skip files.
fn separable(plan: &Plan, conjuncts: Vec<ExprId>) -> Vec<ExprId> {
    if runs(plan, &conjuncts).len() <= 1 {
        return conjuncts;
    }
    let is_plain = |&conjunct: &ExprId| !plan.expr(conjunct).may_fail() && !plan.expr(conjunct).is_volatile();
    let end = conjuncts.iter().rposition(|conjunct| !is_plain(conjunct)).map_or(0, |last| last + 1);
    let ordered = plan.and(conjuncts[..end].iter().copied());
    conjuncts.into_iter().filter(is_plain).chain([ordered]).collect()
}
