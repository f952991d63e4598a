//! Rows as lines of CSV that read back the same.
//!
//! NULL is an empty cell. Text that would read as something else, such as the empty text, has quotes. A row of NULLs
//! has `""` in a column that is not text, or else `\N`, and so differs from a spreadsheet's empty row.

use datafusion::arrow::array::{Array, RecordBatch, StringArray, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::config::CsvOptions as WriterOptions;

use super::convert::{HEX_PREFIX, is_binary, is_text};
use super::quoting::{NULLS, breaks_syntax, has_a_delimiter, is_mistakable};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct CsvLines {
    options: WriterOptions,
    names: Vec<String>,
    /// The column that marks a row of NULLs, and its cell.
    marker: (usize, String),
}

impl CsvLines {
    pub(crate) fn new(schema: &Schema, options: WriterOptions) -> Result<Self> {
        let fields = schema.fields();
        if let Some(nested) = fields.iter().find(|field| field.data_type().is_nested()) {
            let what = format!("column `{}` of the type {} in CSV", nested.name(), nested.data_type());
            return Err(Error::unsupported(what));
        }
        let has_values = |data_type: &DataType| !is_text(data_type) && !data_type.is_null();
        let marker = match fields.iter().position(|field| has_values(field.data_type())) {
            Some(position) => (position, char::from(options.quote).to_string().repeat(2)),
            None => (0, NULLS[0].to_owned()),
        };
        Ok(Self { options, names: fields.iter().map(|field| field.name().clone()).collect(), marker })
    }

    pub(crate) fn header(&self) -> String {
        let mut line = String::new();
        for (position, name) in self.names.iter().enumerate() {
            line.extend((position > 0).then_some(char::from(self.options.delimiter)));
            self.push(name, name.is_empty() || has_a_delimiter(name), &mut line);
        }
        line
    }

    /// A line for each row, without its line break.
    pub(crate) fn of(&self, batch: &RecordBatch) -> Result<StringArray> {
        let options = &self.options;
        let formats = FormatOptions::default()
            .with_date_format(options.date_format.as_deref())
            .with_datetime_format(options.datetime_format.as_deref())
            .with_timestamp_format(options.timestamp_format.as_deref())
            .with_timestamp_tz_format(options.timestamp_tz_format.as_deref())
            .with_time_format(options.time_format.as_deref());
        let mut columns = Vec::with_capacity(batch.num_columns());
        for array in batch.columns() {
            let prefix = if is_binary(array.data_type()) { HEX_PREFIX } else { "" };
            let may_be_mistaken = is_text(array.data_type());
            columns.push((ArrayFormatter::try_new(array, &formats)?, array.logical_nulls(), prefix, may_be_mistaken));
        }
        let null = options.null_value.as_deref().unwrap_or_default();
        let mut lines = StringBuilder::new();
        let mut line = String::new();
        let mut cell = String::new();
        for row in 0..batch.num_rows() {
            line.clear();
            let is_null = |position: usize| columns[position].1.as_ref().is_some_and(|nulls| nulls.is_null(row));
            let is_marked = null.is_empty() && (0..columns.len()).all(is_null);
            for (position, (formatter, _, prefix, may_be_mistaken)) in columns.iter().enumerate() {
                line.extend((position > 0).then_some(char::from(options.delimiter)));
                if is_null(position) {
                    line.push_str(if is_marked && position == self.marker.0 { &self.marker.1 } else { null });
                    continue;
                }
                cell.clear();
                cell.push_str(prefix);
                formatter.value(row).write(&mut cell)?;
                let is_special = cell == self.names[position] || (*may_be_mistaken && is_mistakable(&cell));
                self.push(&cell, is_special || cell == null, &mut line);
            }
            lines.append_value(&line);
        }
        Ok(lines.finish())
    }

    fn push(&self, cell: &str, is_special: bool, line: &mut String) {
        let WriterOptions { delimiter, quote, escape, double_quote, .. } = self.options;
        if !is_special && !breaks_syntax(cell, delimiter, quote) {
            return line.push_str(cell);
        }
        let escape = char::from(if double_quote == Some(false) { escape.unwrap_or(b'\\') } else { quote });
        let quote = char::from(quote);
        line.push(quote);
        for character in cell.chars() {
            line.extend((character == quote || character == escape).then_some(escape));
            line.push(character);
        }
        line.push(quote);
    }
}
