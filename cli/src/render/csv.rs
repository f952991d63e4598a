//! Rows as CSV. NULL is an empty field, and empty text is `""`.

use std::io::{self, Write};

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::failure::Failure;

/// Prints the line of column names.
pub fn header(schema: &Schema, out: &mut impl Write) -> io::Result<()> {
    for (position, column) in schema.fields().iter().enumerate() {
        field(position, Some(column.name()), out)?;
    }
    writeln!(out)
}

/// Prints a line for each row.
pub fn rows(batch: &RecordBatch, out: &mut impl Write) -> Result<(), Failure> {
    let options = FormatOptions::default();
    let mut columns = Vec::with_capacity(batch.num_columns());
    for array in batch.columns() {
        columns.push((ArrayFormatter::try_new(array, &options)?, array.logical_nulls()));
    }
    let mut text = String::new();
    for row in 0..batch.num_rows() {
        for (position, (formatter, nulls)) in columns.iter().enumerate() {
            text.clear();
            formatter.value(row).write(&mut text)?;
            field(position, nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(&text), out)?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn field(position: usize, text: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    if position > 0 {
        out.write_all(b",")?;
    }
    match text {
        None => Ok(()),
        Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
            write!(out, "\"{}\"", text.replace('"', "\"\""))
        }
        Some(text) => out.write_all(text.as_bytes()),
    }
}
