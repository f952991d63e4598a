//! Writes two Delta tables, and joins them in a session that Vaterite plans. It fails unless the estimates hold.

use std::error::Error;
use std::path::Path;

use deltalake_core::datafusion::arrow::util::pretty::pretty_format_batches;
use deltalake_core::datafusion::execution::SessionStateBuilder;
use deltalake_core::datafusion::prelude::SessionContext;
use deltalake_core::{DeltaTable, ensure_table_uri};
use vaterite_datafusion::{VateriteContext, WithVaterite};

const QUERY: &str = "SELECT count(*) AS rides FROM rides JOIN docks ON dock = docks.id WHERE docks.id < 10";

/// Makes a Delta table of the rows of `query`.
async fn write(context: &SessionContext, folder: &Path, name: &str, query: &str) -> Result<(), Box<dyn Error>> {
    let rows = context.sql(query).await?.collect().await?;
    let location = ensure_table_uri(folder.join(name).to_string_lossy())?;
    let table = DeltaTable::try_from_url(location).await?.write(rows).await?;
    context.register_table(name, table.table_provider().await?)?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let state = SessionStateBuilder::new_with_default_features().with_vaterite().build();
    let context = SessionContext::new_with_state(state);
    write(&context, folder.path(), "rides", "SELECT value AS id, value % 500 AS dock FROM range(200000)").await?;
    write(&context, folder.path(), "docks", "SELECT value AS id FROM range(500)").await?;

    let frame = context.sql(QUERY).await?;
    let explanation = context.explain(&frame).await?;
    let rows = pretty_format_batches(&frame.collect().await?)?.to_string();
    println!("{explanation}\n{rows}");

    let scans = explanation.plan.walk().filter(|(_, node)| node.op == "Scan");
    let mut sizes: Vec<f64> = scans.filter_map(|(_, scan)| scan.rows).collect();
    sizes.sort_by(f64::total_cmp);
    assert_eq!((&explanation.fallback, &sizes[..]), (&None, &[500.0, 200_000.0][..]));
    assert!(rows.contains("| 4000 "));
    Ok(())
}
