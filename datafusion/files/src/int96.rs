//! The unit of a table's INT96 timestamps. Microseconds reach any year, and nanoseconds keep what Impala writes.

use std::fs::File;
use std::path::Path;

use datafusion::parquet::basic::Type;
use datafusion::parquet::column::reader::ColumnReader;
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::reader::{FileReader, SerializedFileReader};

const ROWS_SAMPLED: usize = 8192;

/// Whether an INT96 value among the first rows of a Parquet file has digits below the microsecond.
pub(super) fn has_nanoseconds(path: &Path) -> Result<bool> {
    let file = SerializedFileReader::new(File::open(path)?)?;
    if file.num_row_groups() == 0 {
        return Ok(false);
    }
    let group = file.get_row_group(0)?;
    for (position, chunk) in group.metadata().columns().iter().enumerate() {
        if chunk.column_type() == Type::INT96
            && let ColumnReader::Int96ColumnReader(mut column) = group.get_column_reader(position)?
        {
            let mut values = Vec::new();
            column.read_records(ROWS_SAMPLED, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut values)?;
            // The first two words are the nanoseconds of the day.
            let mut nanoseconds = values.iter().map(|it| u64::from(it.data()[1]) << 32 | u64::from(it.data()[0]));
            if nanoseconds.any(|it| it % 1000 != 0) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
