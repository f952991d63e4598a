//! A program that depends on `vaterite-metadata` alone, for `check-packages`.

use std::sync::Arc;

use vaterite_metadata::algebra::{DataType, Nullability, Plan, Table};
use vaterite_metadata::{FormulaLoader, Providers, Query, RowCount};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let docks = Table::new("docks").with_column("id", DataType::Int64, Nullability::NotNull).with_rows(400.0);
    let plan = Plan::new();
    let scan = plan.scan(&Arc::new(docks))?.node();

    let file = "[[handler]] \n kind = 'row_count' \n class = 'Scan' \n formula = 'rest / 5'";
    let providers = Providers::built_in().with_first(FormulaLoader::new().parse("fifth", file)?);
    println!("{}", Query::new(&plan, &providers).get(RowCount, scan)?.value().ok_or("the count is unknown")?);
    Ok(())
}
