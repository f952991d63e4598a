//! Tables and joins for small plans.

use std::sync::Arc;

use vaterite_algebra::{Builder, DataType, JoinKind, Nullability, Plan, Table};

/// A table of `width` columns of eight bytes, each named after it and its position.
pub fn table(name: &str, rows: f64, width: usize) -> Table {
    let table = Table::new(name).with_rows(rows);
    (0..width)
        .fold(table, |table, at| table.with_column(&format!("{name}{at}"), DataType::Int64, Nullability::Nullable))
}

pub fn scan(plan: &Plan, table: Table) -> Builder<'_> {
    plan.scan(&Arc::new(table)).unwrap()
}

/// Joins on the first column of each.
pub fn equi_join<'p>(plan: &'p Plan, left: Builder<'p>, right: Builder<'p>) -> Builder<'p> {
    left.join(JoinKind::Inner, right, plan.columns_equal(left.columns()[0], right.columns()[0])).unwrap()
}
