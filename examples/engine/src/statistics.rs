//! Statistics for the engine's tables: collected, written to a file, and read again.

use std::path::Path;
use std::sync::Arc;

use vaterite_algebra::{DataType, Table, Value};
use vaterite_statistics::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use vaterite_statistics::arrow::datatypes::{Field, Schema};
use vaterite_statistics::{AnalyzeOptions, Input, Loaded, NoFunctions, Statistics};

use crate::Result;
use crate::execute::Storage;

/// Reads all rows of `tables`, checks their keys, and writes `file`.
pub fn analyze(tables: &[Table], storage: &Storage, file: &Path) -> Result<()> {
    let mut inputs = Vec::new();
    for table in tables {
        let batch = as_batch(table, &storage[&*table.name])?;
        // An engine whose rows do not fit in memory implements `Reader` in the place of this list of batches.
        inputs.push(Input::new(Arc::new(table.clone()), batch.schema(), Some(Arc::new(vec![batch]))));
    }
    Ok(Statistics::collect_blocking(inputs, &AnalyzeOptions::default())?.write(file)?)
}

/// Gives `tables` the statistics and samples in `file`.
pub fn load(tables: &mut [Table], file: &Path) -> Result<()> {
    // The engine has only the algebra's own expressions, which Arrow's kernels evaluate on samples.
    let loaded = Loaded::new(&Statistics::read(file)?, Arc::new(NoFunctions));
    for table in tables {
        table.statistics = loaded.table(&table.name).ok_or("a table was not analyzed")?.statistics;
    }
    Ok(())
}

fn as_batch(table: &Table, rows: &[Vec<Value>]) -> Result<RecordBatch> {
    let mut fields = Vec::new();
    let mut arrays = Vec::new();
    for (position, column) in table.columns.iter().enumerate() {
        let values = rows.iter().map(|row| &row[position]);
        let array: ArrayRef = match column.data_type {
            DataType::Int64 => Arc::new(values.map(integer).collect::<Int64Array>()),
            _ => Arc::new(values.map(text).collect::<StringArray>()),
        };
        fields.push(Field::new(&*column.name, array.data_type().clone(), true));
        arrays.push(array);
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}

fn integer(value: &Value) -> Option<i64> {
    if let Value::Integer(number) = *value { number.try_into().ok() } else { None }
}

fn text(value: &Value) -> Option<&str> {
    if let Value::Text(text) = value { Some(text) } else { None }
}
