//! Spark, Hive and Impala write timestamps as INT96: a day and its nanoseconds. DataFusion reads them as nanoseconds
//! since 1970, which wrap around outside the years 1677 to 2262, as the common 9999-12-31 does.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::Result;
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::SessionState;
use datafusion::parquet::basic::Type;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;

use super::footers::ParquetScan;

const MICROSECONDS: &str = "us";
const NANOSECONDS: &str = "ns";

/// Gives the tables that are registered from now on microseconds for INT96, unless `config` names a unit.
pub fn read_int96_as_microseconds(config: &mut SessionConfig) {
    config.options_mut().execution.parquet.coerce_int96.get_or_insert_with(|| MICROSECONDS.to_owned());
}

/// The columns that `scan` reads from INT96, and that its table has in nanoseconds or its options leave so.
pub(crate) fn columns_in_nanoseconds(scan: &ParquetScan) -> Vec<usize> {
    let is_coerced = scan.options().and_then(|it| it.coerce_int96.as_deref()).is_some_and(|unit| unit != NANOSECONDS);
    let mut columns = scan.columns_read();
    columns.retain(|&position| {
        let field = scan.config.file_schema().field(position);
        (!is_coerced || is_in_nanoseconds(field)) && is_int96(scan, field)
    });
    columns
}

/// Such columns have no bounds, so they are read once to see whether nanoseconds hold them.
///
/// If so, the scan keeps every digit. If not, it reads microseconds, and fails at a value that its table cannot hold.
pub(super) async fn guard(scan: &mut ParquetScan, state: &SessionState) -> Result<()> {
    let columns = columns_in_nanoseconds(scan);
    if columns.is_empty() {
        return Ok(());
    }
    let converting = scan.with_options(|options| options.coerce_int96 = Some(MICROSECONDS.to_owned()));
    // One unit holds for all columns of a scan.
    let has_coarser_column = scan.columns_read().into_iter().any(|position| {
        let field = scan.config.file_schema().field(position);
        is_int96(scan, field) && !field.data_type().is_nested() && !is_in_nanoseconds(field)
    });
    let fits = !has_coarser_column && can_read(&converting, columns, state).await?;
    scan.config =
        if fits { scan.with_options(|it| it.coerce_int96 = Some(NANOSECONDS.to_owned())) } else { converting };
    Ok(())
}

async fn can_read(config: &FileScanConfig, columns: Vec<usize>, state: &SessionState) -> Result<bool> {
    let Some(source) = config.file_source.downcast_ref::<ParquetSource>() else { return Ok(false) };
    let unprojected = ParquetSource::new(config.file_source.table_schema().clone())
        .with_table_parquet_options(source.table_parquet_options().clone());
    let trial = FileScanConfigBuilder::from(config.clone())
        .with_source(Arc::new(unprojected))
        .with_limit(None)
        .with_projection_indices(Some(columns))?;
    let batches = execute_stream(DataSourceExec::from_data_source(trial.build()), state.task_ctx())?;
    Ok(batches.try_for_each(|_| std::future::ready(Ok(()))).await.is_ok())
}

fn is_in_nanoseconds(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _))
}

fn is_int96(scan: &ParquetScan, field: &Field) -> bool {
    let mut leaves = scan.footers.iter().flatten().flat_map(|footer| footer.file_metadata().schema_descr().columns());
    (field.data_type().is_temporal() || field.data_type().is_nested())
        && leaves.any(|leaf| leaf.physical_type() == Type::INT96 && leaf.path().parts().first() == Some(field.name()))
}
