//! Whether a plain `SessionContext` with a statistics file estimates as the command does.

use std::path::Path;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use vaterite_datafusion::{Statistics, VateriteContext, WithVaterite};
use vaterite_engine_benches::Outcome;

use crate::workload::Case;

/// Fails unless a session over the Parquet files in `data` gives the `expected` estimate of each case.
pub(crate) async fn check(data: &Path, file: &Path, cases: &[Case], expected: &[Option<f64>]) -> Outcome {
    let context = SessionContext::from(SessionStateBuilder::new_with_default_features().with_vaterite().build());
    let statistics = Statistics::read(file)?;
    for table in statistics.tables() {
        let path = data.join(format!("{}.parquet", table.name));
        context.register_parquet(&table.name, path.to_string_lossy(), ParquetReadOptions::new()).await?;
    }
    context.load_statistics(&statistics).await?;

    let mut differing = Vec::new();
    for (case, expected) in cases.iter().zip(expected) {
        let rows = context.explain(&context.sql(&case.sql).await?).await?.plan.rows;
        if rows != *expected {
            differing.push(format!("{}: {rows:?} in a session, and {expected:?} in the command", case.id));
        }
    }
    if !differing.is_empty() {
        return Err(differing.join("\n").into());
    }
    eprintln!("a session with {} gives the same {} estimates", file.display(), cases.len());
    Ok(())
}
