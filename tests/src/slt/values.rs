//! Values as sqllogictest files spell them.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// The files round floats to this many places.
const FLOAT_PLACES: usize = 12;

/// A result as text.
#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    /// The names of the columns. A result without rows may have none.
    pub(super) columns: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
}

impl Table {
    pub(super) fn new(batches: &[RecordBatch]) -> Result<Self, ArrowError> {
        let mut table = Self::default();
        for batch in batches {
            table.columns = batch.schema().fields().iter().map(|field| field.name().clone()).collect();
            let columns: Vec<_> = batch.columns().iter().map(|array| show_column(array)).collect::<Result<_, _>>()?;
            let row = |row: usize| columns.iter().map(|column| column[row].clone()).collect();
            table.rows.extend((0..batch.num_rows()).map(row));
        }
        Ok(table)
    }
}

fn show_column(array: &dyn Array) -> Result<Vec<String>, ArrowError> {
    let options = FormatOptions::default().with_null("NULL");
    let formatter = ArrayFormatter::try_new(array, &options)?;
    let show = |text: String| match array.data_type() {
        _ if text.is_empty() => "(empty)".to_owned(),
        data_type if data_type.is_floating() => show_float(&text),
        data_type if data_type.is_numeric() => without_trailing_zeros(&text).to_owned(),
        _ => text.replace('\0', "\\0"),
    };
    (0..array.len()).map(|row| formatter.value(row).try_to_string().map(show)).collect()
}

fn show_float(text: &str) -> String {
    let Ok(number) = text.parse::<f64>() else { return text.to_owned() };
    if number.is_infinite() {
        return text.replace("inf", "Infinity");
    }
    let mut digits = number.to_string();
    if digits.split_once('.').is_some_and(|(_, fraction)| fraction.len() > FLOAT_PLACES) {
        digits = format!("{number:.FLOAT_PLACES$}");
    }
    match without_trailing_zeros(&digits) {
        "-0" => "0".to_owned(),
        digits => digits.to_owned(),
    }
}

fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
