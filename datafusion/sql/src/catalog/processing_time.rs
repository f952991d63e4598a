//! A table with a column `AS PROCTIME()`. The binder sees a view that adds it.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use vaterite_bridge::{CatalogTable, ProcessingTime};

use crate::proctime;

#[derive(Debug)]
struct WithProcessingTime {
    table: Arc<CatalogTable>,
    view: ViewTable,
}

/// What queries read under the name of `table`.
pub(super) fn with_computed_column(table: Arc<CatalogTable>) -> Result<Arc<dyn TableProvider>> {
    let Some(ProcessingTime { name, position }) = table.processing_time() else { return Ok(table) };
    let reference = TableReference::bare(table.description().name.clone());
    let scan = LogicalPlanBuilder::scan(reference, provider_as_source(table.clone()), None)?;
    let mut columns: Vec<Expr> = scan.schema().iter().map(Expr::from).collect();
    columns.insert(position, proctime().alias(name));
    Ok(Arc::new(WithProcessingTime { table, view: ViewTable::new(scan.project(columns)?.build()?, None) }))
}

#[async_trait]
impl TableProvider for WithProcessingTime {
    fn schema(&self) -> SchemaRef {
        self.view.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        self.view.get_logical_plan()
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.table.get_column_default(column)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.view.scan(state, projection, filters, limit).await
    }
}
