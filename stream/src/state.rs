//! What operators keep: rows as bytes, for a limited time.

use std::time::Duration;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use smallvec::SmallVec;

use crate::Time;
use crate::keys::{comparable, loses_meaning};

/// A row in Arrow's row format. A key of one number needs no allocation.
pub(crate) type Bytes = SmallVec<[u8; 16]>;

/// The bytes that `row` takes beyond its own size.
pub(crate) fn heap_bytes(row: &[u8]) -> usize {
    if row.len() > 16 { row.len() } else { 0 }
}

/// Turns some columns into bytes that compare as the rows do, and back. It may have no column at all.
pub(crate) struct Codec {
    converter: RowConverter,
    positions: Vec<usize>,
    types: Vec<DataType>,
}

/// The bytes of each row of a batch.
pub(crate) struct Encoded(Option<Rows>);

impl Encoded {
    #[inline]
    pub(crate) fn row(&self, position: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(position).data())
    }
}

impl Codec {
    pub(crate) fn all(schema: &Schema) -> Result<Self> {
        Self::of(schema, 0..schema.fields().len())
    }

    pub(crate) fn of(schema: &Schema, positions: impl IntoIterator<Item = usize>) -> Result<Self> {
        Self::sorted(schema, positions.into_iter().map(|position| (position, SortOptions::default())))
    }

    pub(crate) fn sorted(schema: &Schema, keys: impl IntoIterator<Item = (usize, SortOptions)>) -> Result<Self> {
        let (positions, options): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        let types: Vec<DataType> =
            schema.project(&positions)?.fields().iter().map(|it| it.data_type().clone()).collect();
        let fields = types.iter().cloned().zip(options).map(|(it, options)| SortField::new_with_options(it, options));
        Ok(Self { converter: RowConverter::new(fields.collect())?, positions, types })
    }

    /// Whether a value that is decoded from its [`keys`](Self::keys) may mean something else.
    pub(crate) fn keys_lose_meaning(&self) -> bool {
        self.types.iter().any(loses_meaning)
    }

    /// Its columns among `columns`, in the form in which equal values have equal bytes.
    pub(crate) fn key_columns(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        self.positions.iter().map(|&position| comparable(&columns[position])).collect()
    }

    /// Rows that are equal in SQL get the same bytes.
    pub(crate) fn keys(&self, columns: &[ArrayRef]) -> Result<Encoded> {
        self.encode(&self.key_columns(columns)?)
    }

    /// Rows come back from these bytes exactly as they were.
    pub(crate) fn rows(&self, columns: &[ArrayRef]) -> Result<Encoded> {
        self.encode(&self.positions.iter().map(|&position| columns[position].clone()).collect::<Vec<_>>())
    }

    /// `own` are just its columns.
    pub(crate) fn encode(&self, own: &[ArrayRef]) -> Result<Encoded> {
        Ok(Encoded((!own.is_empty()).then(|| self.converter.convert_columns(own)).transpose()?))
    }

    /// The bytes of the row in which every column is NULL.
    pub(crate) fn nulls(&self) -> Result<Bytes> {
        let columns: Vec<_> = self.types.iter().map(|it| datafusion::arrow::array::new_null_array(it, 1)).collect();
        Ok(self.encode(&columns)?.row(0).into())
    }

    pub(crate) fn decode<'a>(&self, rows: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        let columns = self.converter.convert_rows(rows.into_iter().map(|row| parser.parse(row)).collect::<Vec<_>>())?;
        // The row format does not keep dictionaries.
        Ok(columns.iter().zip(&self.types).map(|(column, target)| cast(column, target)).collect::<Result<_, _>>()?)
    }
}

/// Says when to look for state that has not been touched for its time to live.
#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    time_to_live: Option<Duration>,
    next_sweep: Time,
}

/// A sweep visits all state, so it waits for this part of the time to live.
const SWEEPS_PER_LIFE: u32 = 4;

impl Expiry {
    pub(crate) fn new(time_to_live: Option<Duration>) -> Self {
        Self { time_to_live, next_sweep: Time::START }
    }

    /// If a sweep is due, the instant up to which untouched state goes.
    pub(crate) fn due(&mut self, now: Time) -> Option<i64> {
        let time_to_live = self.time_to_live.filter(|_| now >= self.next_sweep)?;
        self.next_sweep = now.after(time_to_live / SWEEPS_PER_LIFE);
        Some(now.before(time_to_live).nanoseconds())
    }
}
