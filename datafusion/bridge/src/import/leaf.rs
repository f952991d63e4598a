//! Scans, views and `VALUES`.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{self as logical, Expr, TableProviderFilterPushDown, TableScan};
use vaterite_algebra::{ColumnId, Filter, NodeId, Scan, Value, Values};

use super::{Importer, Relation, Scope};
use crate::{Error, Result};

impl Importer<'_> {
    pub(super) fn scan(&mut self, scan: &TableScan) -> Result<(NodeId, Vec<ColumnId>)> {
        // A filter that the provider applies only in part is repeated above the scan, and imported there.
        let offered: Vec<&Expr> = scan.filters.iter().collect();
        let answers = scan.source.supports_filters_pushdown(&offered)?;
        let exact = offered.iter().zip(answers).filter(|(_, answer)| *answer == TableProviderFilterPushDown::Exact);
        let filters: Vec<&Expr> = exact.map(|(&filter, _)| filter).collect();

        let schema = scan.source.schema();
        let mut positions = scan.projection.clone().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let shown = positions.len();
        let mut filtered: Vec<usize> = (filters.iter().flat_map(|filter| filter.column_refs()))
            .filter_map(|column| schema.index_of(&column.name).ok())
            .filter(|position| !positions.contains(position))
            .collect();
        filtered.sort_unstable();
        filtered.dedup();
        positions.extend(filtered);

        let (mut node, mut columns) = self.source(scan, &positions)?;
        if !filters.is_empty() {
            let names = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &schema.project(&positions)?)?;
            let scope = Relation::new(node, &Arc::new(names), columns.clone())?.scope();
            let conjuncts = self.exprs(filters.iter().copied(), &scope)?;
            node = self.add(Filter::new(self.plan.and(conjuncts)), node)?;
        }
        if filters.len() == offered.len() {
            node = self.limit(node, 0, scan.fetch.map(|fetch| fetch as u64))?;
        }
        columns.truncate(shown);
        Ok((node, columns))
    }

    /// The columns at `positions` of a table or a view.
    fn source(&mut self, scan: &TableScan, positions: &[usize]) -> Result<(NodeId, Vec<ColumnId>)> {
        let beyond = || Error::unsupported(format!("a scan of a column that `{}` lacks", scan.table_name));
        if let Some(view) = scan.source.get_logical_plan() {
            let (node, all) = self.relation(&view)?.into_parts();
            let columns = positions.iter().map(|&position| all.get(position).copied().ok_or_else(beyond));
            return Ok((node, columns.collect::<Result<_>>()?));
        }
        let table = self.tables.description(&scan.table_name, &source_as_provider(&scan.source)?);
        let mut columns = Vec::with_capacity(positions.len());
        for &position in positions {
            let column = table.columns.get(position).ok_or_else(beyond)?;
            columns.push(self.plan.new_column(column.name.clone(), column.data_type.clone()));
        }
        let scan = Scan::new(table, columns.iter().copied().zip(positions.iter().copied()).collect());
        Ok((self.plan.add(scan, &[])?, columns))
    }

    pub(super) fn values(&mut self, values: &logical::Values) -> Result<(NodeId, Vec<ColumnId>)> {
        let columns = self.new_columns(&values.schema);
        let mut rows = Vec::with_capacity(values.values.len());
        for row in &values.values {
            let row = self.exprs(row, &Scope::default())?.into_iter().zip(&columns);
            rows.push(row.map(|(expr, &column)| self.converted(expr, self.plan.column(column).data_type())).collect());
        }
        Ok((self.plan.add(Values::new(columns.clone(), rows), &[])?, columns))
    }

    pub(super) fn empty(&self, empty: &logical::EmptyRelation) -> Result<(NodeId, Vec<ColumnId>)> {
        let columns = self.new_columns(&empty.schema);
        let null = |&column| self.plan.typed_literal(Value::Null, self.plan.column(column).data_type().clone());
        let rows = if empty.produce_one_row { vec![columns.iter().map(null).collect()] } else { Vec::new() };
        Ok((self.plan.add(Values::new(columns.clone(), rows), &[])?, columns))
    }
}
