//! From rows of cells to batches. Each cell is respelled as Arrow expects it, and Arrow parses it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BinaryArray, Decimal128Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::array::{StringArray, StringBuilder, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cast_utils::parse_decimal;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, SchemaRef};
use datafusion::arrow::error::ArrowError;

use super::candidates::{MARKS, ORDERS};
use super::dates::{self, ShortYears};
use super::quoting::{NULLS, null_spelling};
use super::records::{Patience, Record};
use super::rows::Rows;
use super::{CsvOptions, DateOrder, DecimalMark, numbers};

const MOST_BYTES_PER_BATCH: usize = 16 << 20;
/// As in PostgreSQL, it is followed by two digits for each byte.
pub(super) const HEX_PREFIX: &str = "\\x";

/// How a column is written. What is unknown is learnt from the first cell that shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Spelling {
    pub(super) mark: Option<DecimalMark>,
    pub(super) order: Option<DateOrder>,
    /// Those that hold in text too.
    pub(super) nulls: Vec<String>,
}

pub(super) fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        other => other.is_string() || other.is_binary(),
    }
}

pub(super) fn is_binary(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_binary(values),
        other => other.is_binary(),
    }
}

pub(super) fn number_doubt() -> String {
    "may have a fraction or grouped thousands; set --csv decimal=point or --csv decimal=comma".to_owned()
}

pub(super) fn date_doubt() -> String {
    "may have the day or the month first; set --csv dates=dmy or --csv dates=mdy, or --csv dates=iso for text"
        .to_owned()
}

/// The reading that the `known` way gives, or else the only one there is, whose way is then known.
fn settle<W: Copy, T: PartialEq>(
    known: &mut Option<W>,
    ways: [W; 2],
    read: impl Fn(W) -> Option<T>,
    doubt: fn() -> String,
) -> Result<Option<(W, T)>, String> {
    if known.is_none() {
        match ways.map(&read) {
            [Some(_), None] => *known = Some(ways[0]),
            [None, Some(_)] => *known = Some(ways[1]),
            [one, other] if one != other => return Err(doubt()),
            _ => {}
        }
    }
    let way = known.unwrap_or(ways[0]);
    match read(way) {
        None if ways.iter().any(|&other| read(other).is_some()) => {
            Err("is not written as the column's other values are, or as --csv states".to_owned())
        }
        reading => Ok(reading.map(|it| (way, it))),
    }
}

impl Spelling {
    pub(super) fn stated(options: &CsvOptions) -> Self {
        let nulls = options.null.clone().unwrap_or_else(|| vec![NULLS[0].to_owned()]);
        Self { mark: options.decimal, order: options.dates, nulls }
    }

    pub(super) fn is_null(&self, cell: &str) -> bool {
        cell.is_empty() || self.nulls.iter().any(|null| null == cell.trim())
    }

    fn respell<'a>(&mut self, cell: &'a str, to: &DataType, out: &'a mut String) -> Result<Option<&'a str>, String> {
        if is_text(to) {
            return Ok(Some(cell).filter(|_| !self.is_null(cell)));
        }
        let cell = cell.trim();
        if self.is_null(cell) || null_spelling(cell).is_some() {
            return Ok(None);
        }
        out.clear();
        let is_plain = |(_, fraction)| fraction == 0 || self.mark == Some(DecimalMark::Point);
        if to.is_numeric() && !numbers::plain(cell).is_some_and(is_plain) {
            if let Some((mark, _)) = settle(&mut self.mark, MARKS, |mark| numbers::read(cell, mark), number_doubt)? {
                numbers::write(cell, mark, out);
            }
        } else if matches!(to, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..)) {
            let read = |order| dates::read(cell, order, ShortYears::Read);
            if let Some((_, moment)) = settle(&mut self.order, ORDERS, read, date_doubt)?.filter(|it| !it.1.is_iso) {
                moment.write(out);
            }
        }
        Ok(Some(if out.is_empty() { cell } else { out }))
    }
}

/// Some columns of a text, batch by batch.
pub(crate) struct Batches {
    pub(super) rows: Rows,
    pub(super) schema: SchemaRef,
    /// For each field, the position of its cell if the text has one.
    pub(super) columns: Vec<(Option<usize>, Spelling)>,
    pub(super) most_rows: usize,
    /// For the rows of a batch after its first.
    pub(super) patience: Patience,
    pub(super) fault: Option<String>,
}

impl Batches {
    /// The next rows up to the first faulty one, which fails the call after.
    pub(crate) fn next(&mut self) -> Result<Option<RecordBatch>, String> {
        self.next_watched(|_| {})
    }

    /// Likewise, and shows each row to `watch` before it is converted.
    pub(super) fn next_watched(&mut self, watch: impl FnMut(Record<'_>)) -> Result<Option<RecordBatch>, String> {
        let mut cells: Vec<_> = self.columns.iter().map(|_| StringBuilder::new()).collect();
        let mut lines = Vec::new();
        if self.fault.is_none() {
            self.fault = self.gather(&mut cells, &mut lines, watch).err();
        }
        let mut arrays = Vec::with_capacity(cells.len());
        let mut rows = lines.len();
        for (cells, field) in cells.iter_mut().zip(self.schema.fields()) {
            let cells = cells.finish();
            let array = parse(&cells, field.data_type()).map_err(|cause| cause.to_string())?;
            if let Some((row, cause)) = first_misfit(&cells, &array, field).filter(|(row, _)| *row < rows) {
                (rows, self.fault) = (row, Some(format!("line {}: {cause}", lines[row])));
            }
            arrays.push(array);
        }
        if rows == 0 {
            return self.fault.clone().map_or(Ok(None), Err);
        }
        let arrays = arrays.iter().map(|array| array.slice(0, rows)).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map(Some).map_err(|it| it.to_string())
    }

    fn gather(
        &mut self,
        cells: &mut [StringBuilder],
        lines: &mut Vec<u64>,
        mut watch: impl FnMut(Record<'_>),
    ) -> Result<(), String> {
        let mut scratch = String::new();
        let mut bytes = 0;
        let is_padded = self.rows.layout.is_padded();
        // Without a sign of decimal commas so far, `1.234` is what programs mean by it.
        let assumes_point = self.rows.layout.delimiter != b';';
        while lines.len() < self.most_rows && bytes < MOST_BYTES_PER_BATCH {
            let patience = if lines.is_empty() { Patience::Wait } else { self.patience };
            let Some(record) = self.rows.next(patience)? else { break };
            watch(record);
            for (((position, spelling), field), cells) in
                self.columns.iter_mut().zip(self.schema.fields()).zip(&mut *cells)
            {
                let Some(position) = *position else {
                    cells.append_null();
                    continue;
                };
                let to = field.data_type();
                let cell = record.cell(position);
                if record.is_quoted(position) && is_text(to) {
                    cells.append_value(cell);
                    continue;
                }
                let cell = if is_padded { unpadded(cell) } else { cell };
                if spelling.mark.is_none() && assumes_point && is_fraction(cell, to) {
                    spelling.mark = Some(DecimalMark::Point);
                }
                let blame = |cause| format!("line {}: `{cell}` in column `{}` {cause}", record.line, field.name());
                cells.append_option(spelling.respell(cell, to, &mut scratch).map_err(blame)?);
            }
            lines.push(record.line);
            bytes += record.bytes();
        }
        Ok(())
    }
}

fn is_fraction(cell: &str, to: &DataType) -> bool {
    to.is_numeric() && !to.is_integer() && cell.contains('.') && cell.trim().parse::<f64>().is_ok()
}

/// The bytes that `cell` spells out, or else its own.
fn bytes_of(cell: &str) -> Vec<u8> {
    let byte = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().filter(|_| digits.len() == 2);
    let spelled = cell.strip_prefix(HEX_PREFIX).and_then(|digits| digits.as_bytes().chunks(2).map(byte).collect());
    spelled.unwrap_or_else(|| cell.into())
}

/// After a space, the parser takes quotes for text.
pub(super) fn unpadded(cell: &str) -> &str {
    let trimmed = cell.trim();
    let quoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.filter(|_| cell.starts_with(' ')).unwrap_or(trimmed)
}

/// A cell that is not of the type becomes NULL.
fn parse(cells: &StringArray, to: &DataType) -> Result<ArrayRef, ArrowError> {
    match *to {
        DataType::Null => Ok(new_null_array(to, cells.len())),
        // A cast would round where Arrow's reader cuts off.
        DataType::Decimal128(precision, scale) => {
            let values = cells.iter().map(|cell| parse_decimal::<Decimal128Type>(cell?, precision, scale).ok());
            Ok(Arc::new(values.collect::<Decimal128Array>().with_precision_and_scale(precision, scale)?))
        }
        _ if is_binary(to) => cast(&cells.iter().map(|cell| cell.map(bytes_of)).collect::<BinaryArray>(), to),
        _ => cast(cells, to),
    }
}

fn first_misfit(cells: &StringArray, parsed: &ArrayRef, field: &Field) -> Option<(usize, String)> {
    let allowed = if field.is_nullable() { cells.null_count() } else { 0 };
    let nulls = parsed.logical_nulls().filter(|nulls| nulls.null_count() > allowed)?;
    let row = (0..cells.len()).find(|&row| nulls.is_null(row) && (cells.is_valid(row) || !field.is_nullable()))?;
    let name = field.name();
    let data_type = field.data_type();
    Some(match cells.is_valid(row) {
        true => (row, format!("'{}' in column `{name}` is not of the type {data_type}", cells.value(row))),
        false => (row, format!("column `{name}` is NOT NULL, but has no value")),
    })
}
