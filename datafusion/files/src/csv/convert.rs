//! From rows of cells to batches. Each cell is respelled as Arrow expects it, and Arrow parses it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Decimal128Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::array::{StringArray, StringBuilder, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cast_utils::parse_decimal;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, SchemaRef};
use datafusion::arrow::error::ArrowError;

use super::candidates::{MARKS, NULLS, ORDERS};
use super::dates::{self, ShortYears};
use super::records::Patience;
use super::rows::Rows;
use super::{CsvOptions, DateOrder, DecimalMark, numbers};

const MOST_BYTES_PER_BATCH: usize = 16 << 20;

/// How a column is written. What is unknown is learnt from the first cell that shows it.
#[derive(Clone, Debug)]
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
        if self.is_null(cell) || NULLS.contains(&cell) {
            return Ok(None);
        }
        out.clear();
        if to.is_numeric() && !cell.bytes().all(|byte| byte.is_ascii_digit()) {
            // Without a sign of decimal commas so far, `1.234` is what programs mean by it.
            if self.mark.is_none() && !to.is_integer() && cell.contains('.') && cell.parse::<f64>().is_ok() {
                self.mark = Some(DecimalMark::Point);
            }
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
    /// For each field, the position of its cell.
    pub(super) columns: Vec<(usize, Spelling)>,
    pub(super) is_padded: bool,
    pub(super) most_rows: usize,
    /// For the rows of a batch after its first.
    pub(super) patience: Patience,
    pub(super) fault: Option<String>,
}

impl Batches {
    /// The next rows up to the first faulty one, which fails the call after.
    pub(crate) fn next(&mut self) -> Result<Option<RecordBatch>, String> {
        let mut cells: Vec<_> = self.columns.iter().map(|_| StringBuilder::new()).collect();
        let mut lines = Vec::new();
        if self.fault.is_none() {
            self.fault = self.gather(&mut cells, &mut lines).err();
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

    fn gather(&mut self, cells: &mut [StringBuilder], lines: &mut Vec<u64>) -> Result<(), String> {
        let mut scratch = String::new();
        let mut bytes = 0;
        while lines.len() < self.most_rows && bytes < MOST_BYTES_PER_BATCH {
            let patience = if lines.is_empty() { Patience::Wait } else { self.patience };
            let Some(record) = self.rows.next(patience)? else { break };
            for (((position, spelling), field), cells) in
                self.columns.iter_mut().zip(self.schema.fields()).zip(&mut *cells)
            {
                let cell = record.cell(*position);
                let cell = if self.is_padded { unpadded(cell) } else { cell };
                let blame = |cause| format!("line {}: `{cell}` in column `{}` {cause}", record.line, field.name());
                cells.append_option(spelling.respell(cell, field.data_type(), &mut scratch).map_err(blame)?);
            }
            lines.push(record.line);
            bytes += record.bytes();
        }
        Ok(())
    }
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
