//! Three small tables, and a query on them.

use std::sync::Arc;

use vaterite_algebra::{Builder, Comparison, DataType, JoinKind, KeyKind, Nullability, Plan, Table, Value};

use crate::Result;
use crate::execute::Storage;

/// Ride `n` lasts `n` minutes, and is on bike `n % 8` from dock `n % 6`. The last one has lost its bike.
pub fn storage() -> Storage {
    let named = |names: &[&str]| (0..).zip(names).map(|(id, &name)| vec![Value::Integer(id), name.into()]).collect();
    let bike = |n| if n == 60 { Value::Null } else { Value::Integer(n % 8) };
    let ride = |n| vec![Value::Integer(n), bike(n), Value::Integer(n % 6)];
    Storage::from([
        ("rides", (1..=60).map(ride).collect()),
        ("bikes", named(&["amber", "blue", "coral", "dun", "ebony", "fawn", "green", "hazel"])),
        ("docks", named(&["abbey", "bridge", "castle", "depot", "exchange", "ferry"])),
    ])
}

/// The bikes, the docks and the rides, of which only the sizes are known.
pub fn tables(storage: &Storage) -> Result<[Table; 3]> {
    let table = |name| Table::new(name).with_rows(storage[name].len() as f64);
    let named = |name, id, label| {
        let table = table(name).with_column(id, DataType::Int64, Nullability::NotNull);
        table.with_column(label, DataType::TEXT, Nullability::NotNull).with_key(KeyKind::Primary, &[id])
    };
    let rides = table("rides")
        .with_column("minutes", DataType::Int64, Nullability::NotNull)
        .with_column("bike", DataType::Int64, Nullability::Nullable)
        .with_column("dock", DataType::Int64, Nullability::NotNull);
    Ok([named("bikes", "bike_id", "colour")?, named("docks", "dock_id", "place")?, rides])
}

/// `SELECT minutes, colour, place FROM bikes, docks, rides WHERE bike = bike_id AND dock = dock_id AND minutes > 56`
pub fn long_rides(plan: &Plan, [bikes, docks, rides]: [Table; 3]) -> Result<Builder<'_>> {
    let mut all = plan.scan(&Arc::new(bikes))?;
    for table in [docks, rides] {
        all = all.join(JoinKind::Inner, plan.scan(&Arc::new(table))?, plan.literal(true))?;
    }
    let condition = plan.and([
        plan.columns_equal(all.column("bike")?, all.column("bike_id")?),
        plan.columns_equal(all.column("dock")?, all.column("dock_id")?),
        plan.compare(Comparison::Gt, all.reference("minutes")?, plan.literal(56)),
    ]);
    Ok(all.filter(condition)?.keep(&[all.column("minutes")?, all.column("colour")?, all.column("place")?])?)
}
