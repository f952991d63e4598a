//! Plain strings in place of Arrow's views. A batch of views is written with every buffer that it points into, which
//! can outgrow a message, so Ballista reads none. Planning keeps them, as statistics are recorded for those types.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::listing::{ListingTable, ListingTableConfig};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

/// The result is only fit to be encoded. Decoding works out its schemas again, and the scheduler coerces its types.
pub(crate) fn without_views(plan: LogicalPlan) -> Result<LogicalPlan> {
    let replaced = plan.transform_up(|node| {
        let node = match node {
            LogicalPlan::TableScan(scan) => LogicalPlan::TableScan(plain_scan(scan)?),
            other => other,
        };
        node.map_expressions(|expr| expr.transform_up(|part| Ok(Transformed::yes(plain_expr(part)))))
    });
    replaced.data()
}

fn plain_scan(mut scan: TableScan) -> Result<TableScan> {
    let provider = source_as_provider(&scan.source)?;
    if let Some(table) = provider.downcast_ref::<ListingTable>() {
        let schema = table.schema();
        let fields: Vec<_> = schema.fields().iter().map(plain_field).collect();
        let config = ListingTableConfig::new_with_multi_paths(table.table_paths().clone())
            .with_listing_options(table.options().clone());
        // The table adds the columns of its partitions again.
        let stored = &fields[..fields.len().saturating_sub(table.options().table_partition_cols.len())];
        let stored = Arc::new(Schema::new_with_metadata(stored, schema.metadata().clone()));
        scan.source = provider_as_source(Arc::new(ListingTable::try_new(config.with_schema(stored))?));
    }
    Ok(scan)
}

fn plain_expr(mut expr: Expr) -> Expr {
    match &mut expr {
        Expr::Literal(value, _) => match value {
            ScalarValue::Utf8View(text) => *value = ScalarValue::Utf8(text.take()),
            ScalarValue::BinaryView(bytes) => *value = ScalarValue::Binary(bytes.take()),
            _ => {}
        },
        Expr::Cast(cast) => cast.field = plain_field(&cast.field),
        Expr::TryCast(cast) => cast.field = plain_field(&cast.field),
        _ => {}
    }
    expr
}

fn plain_field(field: &FieldRef) -> FieldRef {
    let plain = match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(plain))
}
