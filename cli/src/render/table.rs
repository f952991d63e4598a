//! Rows as a table of text, printed as they come.

use std::io::Write;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;

use crate::failure::Failure;

/// The cells that are buffered to measure the column widths. A later, wider cell overflows its column.
const MEASURED_CELLS: usize = 100_000;
const OPTIONS: FormatOptions<'static> = FormatOptions::new().with_null("NULL");

/// A table that is being printed.
pub struct TextTable(State);

enum State {
    /// The header comes from the first batch, so there is always one.
    Measuring { batches: Vec<RecordBatch>, rows_wanted: usize },
    /// The border has the widths.
    Printing { border: String },
}

impl TextTable {
    /// A table with these columns.
    pub fn new(schema: SchemaRef) -> Self {
        let rows_wanted = MEASURED_CELLS.div_ceil(schema.fields().len().max(1));
        Self(State::Measuring { batches: vec![RecordBatch::new_empty(schema)], rows_wanted })
    }

    /// Prints the rows, or buffers them while the column widths are still being measured.
    pub fn add(&mut self, batch: RecordBatch, out: &mut impl Write) -> Result<(), Failure> {
        match &mut self.0 {
            State::Printing { border } => print_rows(&batch, border, out),
            State::Measuring { batches, rows_wanted } if batch.num_rows() < *rows_wanted => {
                *rows_wanted -= batch.num_rows();
                batches.push(batch);
                Ok(())
            }
            State::Measuring { batches, rows_wanted } => {
                let rest = batch.slice(*rows_wanted, batch.num_rows() - *rows_wanted);
                batches.push(batch.slice(0, *rows_wanted));
                self.0 = State::Printing { border: print_top(batches, out)? };
                self.add(rest, out)
            }
        }
    }

    /// Prints the buffered rows and the bottom border.
    pub fn finish(self, out: &mut impl Write) -> Result<(), Failure> {
        let border = match self.0 {
            State::Measuring { batches, .. } => print_top(&batches, out)?,
            State::Printing { border } => border,
        };
        Ok(writeln!(out, "{border}")?)
    }
}

/// Prints all of a table but its last line, which it returns.
fn print_top(batches: &[RecordBatch], out: &mut impl Write) -> Result<String, Failure> {
    let table = pretty_format_batches_with_options(batches, &OPTIONS)?.to_string();
    let (top, border) = table.split_at(table.rfind('\n').map_or(0, |end| end + 1));
    out.write_all(top.as_bytes())?;
    Ok(border.to_owned())
}

fn print_rows(batch: &RecordBatch, border: &str, out: &mut impl Write) -> Result<(), Failure> {
    let widths: Vec<usize> = border.split('+').skip(1).map(|dashes| dashes.len().saturating_sub(2)).collect();
    let columns = batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &OPTIONS));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let mut cell = String::new();
    for row in 0..batch.num_rows() {
        for (column, width) in columns.iter().zip(&widths) {
            cell.clear();
            column.value(row).write(&mut cell)?;
            write!(out, "| {cell}{} ", " ".repeat(width.saturating_sub(cell.chars().count())))?;
        }
        writeln!(out, "|")?;
    }
    Ok(out.flush()?)
}
