use std::sync::{Arc, LazyLock};

use vaterite_algebra::{
    AggregateCall, Builder, ColumnStatistics, Comparison, DataType, ExprId, Function, KeyKind, Nullability, Plan,
    Table, Value,
};
use vaterite_metadata::{Providers, Query, RowCount};

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

pub static BUILT_IN: LazyLock<Providers> = LazyLock::new(Providers::built_in);

pub fn query(plan: &Plan) -> Query<'_> {
    Query::new(plan, &BUILT_IN)
}

pub fn rows(query: &Query<'_>, node: Builder<'_>) -> f64 {
    query.get(RowCount, node.node()).unwrap().value().unwrap()
}

#[track_caller]
pub fn assert_near(actual: Option<f64>, expected: f64) {
    assert!(
        actual.is_some_and(|actual| (actual - expected).abs() <= expected * 1e-3),
        "{actual:?} is not near {expected}"
    );
}

/// A table with the key `id`, the nullable integers `a` and `b`, and the text `s`.
pub fn table(rows: f64) -> Table {
    let integers = ["id", "a", "b"].into_iter();
    let table =
        integers.fold(Table::new("t"), |table, name| table.with_column(name, DataType::Int64, Nullability::Nullable));
    table
        .with_column("s", DataType::TEXT, Nullability::Nullable)
        .with_key(KeyKind::Primary, &["id"])
        .unwrap()
        .with_rows(rows)
}

pub fn measured(mut table: Table, column: &str, fill: impl FnOnce(&mut ColumnStatistics)) -> Table {
    let (position, width) = (table.position(column).unwrap(), table.columns.len());
    let columns = &mut Arc::make_mut(&mut table.statistics).columns;
    columns.resize_with(width, ColumnStatistics::default);
    fill(&mut columns[position]);
    table
}

pub fn scan(plan: &Plan, table: Table) -> Builder<'_> {
    plan.scan(&Arc::new(table)).unwrap()
}

/// `column op value`.
pub fn test(plan: &Plan, input: Builder<'_>, column: &str, op: Comparison, value: impl Into<Value>) -> ExprId {
    plan.compare(op, input.reference(column).unwrap(), plan.literal(value))
}

pub fn call(name: &str, argument: ExprId) -> AggregateCall {
    AggregateCall::new(Function::new(name), vec![argument])
}

pub fn integers<'p>(plan: &'p Plan, values: &[i64]) -> Builder<'p> {
    plan.values(&[("n", DataType::Int64)], values.iter().map(|&value| vec![value.into()]).collect()).unwrap()
}

pub fn shown(plan: &Plan, exprs: &[ExprId]) -> Vec<String> {
    exprs.iter().map(|&expr| plan.show(expr)).collect()
}
