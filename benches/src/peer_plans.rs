//! The plans that `peers/calcite/README.md` states, node for node.

use std::sync::Arc;

use vaterite_algebra::{
    AggregateCall, Builder, Comparison, DataType, Distribution, ExprId, Function, JoinKind, KeyKind, NullBehavior,
    Nullability, Plan, Result, SortKey, Table,
};

/// Table `ti`: 1000·(i+1) rows, keyed on `id`, without column statistics.
pub fn table(i: u32) -> Result<Arc<Table>> {
    let columns = [
        ("id", DataType::Int64),
        ("fk", DataType::Int64),
        ("a", DataType::Int32),
        ("b", DataType::Int32),
        ("c", DataType::Float64),
        ("s", DataType::TEXT),
    ];
    let empty = Table::new(&format!("t{i}")).with_rows(1000.0 * f64::from(i + 1));
    let table = columns
        .into_iter()
        .fold(empty, |table, (name, data_type)| table.with_column(name, data_type, Nullability::NotNull));
    Ok(Arc::new(table.with_key(KeyKind::Primary, &["id"])?))
}

/// `$column op value`.
pub fn compare(plan: &Plan, input: Builder<'_>, column: usize, op: Comparison, value: i64) -> ExprId {
    let column = input.columns()[column];
    let value = plan.typed_literal(value.into(), plan.column(column).data_type().clone());
    plan.compare(op, plan.reference(column), value)
}

/// A scan, a filter and a projection: 3 nodes.
pub fn branch(plan: &Plan, i: u32) -> Result<Builder<'_>> {
    let scan = plan.scan(&table(i)?)?;
    scan.filter(compare(plan, scan, 2, Comparison::Gt, 10))?.keep(&scan.columns()[..4])
}

/// Eight branches joined on keys: 31 nodes.
pub fn joins(plan: &Plan) -> Result<Builder<'_>> {
    let mut joins = branch(plan, 0)?;
    for i in 1..8 {
        let right = branch(plan, i)?;
        let on = plan.columns_equal(joins.columns()[4 * i as usize - 3], right.columns()[0]);
        joins = joins.join(JoinKind::Inner, right, on)?;
    }
    Ok(joins)
}

/// Those joins, grouped and sorted: 33 nodes.
pub fn root(plan: &Plan) -> Result<Builder<'_>> {
    let joins = joins(plan)?;
    let grouped = joins.aggregate(&[joins.columns()[2], joins.columns()[31]], vec![("n", DataType::Int64, count())])?;
    grouped.sort(&[SortKey::ascending(grouped.columns()[0])])
}

/// `COUNT(*)`.
pub fn count() -> AggregateCall {
    AggregateCall::new(Function::new("count").with_nulls(NullBehavior::Never), Vec::new())
}

/// A scan under 64 nodes that change nothing.
pub fn chain64(plan: &Plan) -> Result<Builder<'_>> {
    let scan = plan.scan(&table(0)?)?;
    let id = scan.columns()[0];
    (0..64).try_fold(scan, |top, i| match i % 3 {
        0 => top.keep(scan.columns()),
        1 => top.exchange(Distribution::Hash(vec![id])),
        _ => top.sort(&[SortKey::ascending(id)]),
    })
}

/// `$0 = 5 AND $1 < 100 AND $2 > 1`.
pub fn three_conjuncts(plan: &Plan, input: Builder<'_>) -> ExprId {
    let conjuncts = [(0, Comparison::Eq, 5), (1, Comparison::Lt, 100), (2, Comparison::Gt, 1)];
    plan.and(conjuncts.map(|(column, op, value)| compare(plan, input, column, op, value)))
}

/// The nodes from `root` down, each before its inputs.
pub fn pre_order(plan: &Plan, root: vaterite_algebra::NodeId) -> Vec<vaterite_algebra::NodeId> {
    let below = plan.node(root).inputs().iter().flat_map(|&input| pre_order(plan, input));
    std::iter::once(root).chain(below).collect()
}
