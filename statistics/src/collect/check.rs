//! Whether the data keeps its enforced constraints. Rules rely on those, so every row is looked at.

use arrow::array::ArrayRef;
use arrow::compute::cast;
use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType};
use arrow::util::display::array_value_to_string;
use hashbrown::HashMap;
use parking_lot::Mutex;
use vaterite_algebra::{Enforcement, ForeignKey, KeyKind, TableKey};

use super::combinations::{self, MOST_HASHES, Slice};
use super::profile::Profile;
use super::scan::{Chunk, Scanner, Visitor};
use crate::hashing::{self, Family};
use crate::{Error, Result};

pub(super) async fn check(scanner: &Scanner, table: &Profile, all: &[Profile]) -> Result<()> {
    for (position, column) in table.columns.iter().enumerate() {
        if table.table.is_not_null(position) && column.measures.nulls > 0 {
            let cause = format!("`{}` holds NULL", table.table.columns[position].name);
            return Err(Error::violation(&table.table, "NOT NULL", &[position], cause));
        }
    }
    for key in &table.table.keys {
        if key.enforcement == Enforcement::Enforced {
            check_key(scanner, table, key).await?;
        }
    }
    for key in &table.table.foreign_keys {
        // Nothing can be said against a parent that was declared without data.
        let parent = all.iter().find(|other| other.table.name == key.parent);
        if let (Enforcement::Enforced, Some(parent)) = (key.enforcement, parent) {
            check_reference(scanner, table, key, parent).await?;
        }
    }
    Ok(())
}

async fn check_key(scanner: &Scanner, table: &Profile, key: &TableKey) -> Result<()> {
    for slice in Slice::all(table.rows, MOST_HASHES) {
        let counts = combinations::count(scanner, table, std::slice::from_ref(&key.columns), slice).await?;
        let suspects: Vec<u64> = counts.into_iter().flat_map(|count| count.repeated).collect();
        if suspects.is_empty() {
            continue;
        }
        let pass = Duplicates { columns: key.columns.clone(), suspects, rows: Mutex::default() };
        let rows = scanner.scan(&table.source, pass).await?.rows.into_inner();
        if let Some(value) = rows.iter().filter(|&(_, &rows)| rows > 1).map(|(value, _)| value).min() {
            let kind = if key.kind == KeyKind::Primary { "PRIMARY KEY" } else { "UNIQUE" };
            return Err(Error::violation(&table.table, kind, &key.columns, format!("duplicate value ({value})")));
        }
    }
    Ok(())
}

/// Counts the rows of each value that has a suspect hash, since equal hashes do not prove equal values.
struct Duplicates {
    columns: Vec<usize>,
    suspects: Vec<u64>,
    rows: Mutex<HashMap<String, u64>>,
}

impl Visitor for Duplicates {
    fn columns(&self) -> Vec<usize> {
        self.columns.clone()
    }

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()> {
        for (row, hash) in chunk.hashes(&self.columns)?.iter().enumerate() {
            if self.suspects.binary_search(hash).is_ok() {
                *self.rows.lock().entry(show(chunk, &self.columns, row)?).or_insert(0) += 1;
            }
        }
        Ok(())
    }
}

async fn check_reference(scanner: &Scanner, table: &Profile, key: &ForeignKey, parent: &Profile) -> Result<()> {
    let mut types = Vec::new();
    for (&own, &referred) in key.columns.iter().zip(&key.parent_columns) {
        let own = table.schema.field(own).data_type();
        let referred = parent.schema.field(referred).data_type();
        let refusal = || Error::table(&table.table, format!("a foreign key of type {own} cannot refer to {referred}"));
        types.push(common_type(own, referred).ok_or_else(refusal)?);
    }
    for slice in Slice::all(parent.rows, MOST_HASHES) {
        let side = |columns: &[usize]| Side { columns: columns.to_vec(), types: types.clone(), slice };
        let pass = Referred { side: side(&key.parent_columns), hashes: Mutex::default() };
        let mut referred = scanner.scan(&parent.source, pass).await?.hashes.into_inner();
        referred.sort_unstable();
        let pass = Orphans { side: side(&key.columns), referred, first: Mutex::default() };
        if let Some((_, value)) = scanner.scan(&table.source, pass).await?.first.into_inner() {
            let cause = format!("({value}) is not in `{}`", key.parent);
            return Err(Error::violation(&table.table, "FOREIGN KEY", &key.columns, cause));
        }
    }
    Ok(())
}

/// The type in which SQL compares values of the two.
fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let scale = |data_type: &DataType| match *data_type {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) => scale.max(0),
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => scale.max(0),
        _ => 0,
    };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (DataType::Dictionary(_, values), other) | (other, DataType::Dictionary(_, values)) => {
            common_type(values, other)?
        }
        (DataType::Null, other) | (other, DataType::Null) => other.clone(),
        _ if a.is_integer() && b.is_integer() => DataType::Decimal128(20, 0),
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => DataType::Float64,
        _ if a.is_numeric() && b.is_numeric() => DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale(a).max(scale(b))),
        (DataType::Timestamp(unit, zone), DataType::Timestamp(other, same)) if zone.is_some() == same.is_some() => {
            DataType::Timestamp(*unit.max(other), zone.clone())
        }
        (DataType::Date32 | DataType::Date64, time @ DataType::Timestamp(_, None))
        | (time @ DataType::Timestamp(_, None), DataType::Date32 | DataType::Date64) => time.clone(),
        _ if Family::of(a) == Family::Text && Family::of(b) == Family::Text => DataType::Utf8View,
        _ if a.is_binary() && b.is_binary() => DataType::BinaryView,
        _ => return None,
    })
}

/// The columns at one end of a foreign key, and the types in which they compare with the other's.
struct Side {
    columns: Vec<usize>,
    types: Vec<DataType>,
    slice: Slice,
}

impl Side {
    /// The rows that fall into the slice, each with its hash.
    fn rows(&self, chunk: &Chunk<'_>) -> Result<impl Iterator<Item = (usize, u64)>> {
        let arrays = self.columns.iter().zip(&self.types).map(|(&column, target)| cast(chunk.column(column), target));
        let hashes = hashing::of_columns(&arrays.collect::<Result<Vec<ArrayRef>, _>>()?)?;
        Ok(hashes.into_iter().enumerate().filter(|&(_, hash)| self.slice.contains(hash)))
    }
}

struct Referred {
    side: Side,
    hashes: Mutex<Vec<u64>>,
}

impl Visitor for Referred {
    fn columns(&self) -> Vec<usize> {
        self.side.columns.clone()
    }

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()> {
        let rows = self.side.rows(chunk)?;
        self.hashes.lock().extend(rows.map(|(_, hash)| hash));
        Ok(())
    }
}

struct Orphans {
    side: Side,
    referred: Vec<u64>,
    /// The number and the value of the first row without a partner.
    first: Mutex<Option<(u64, String)>>,
}

impl Visitor for Orphans {
    fn columns(&self) -> Vec<usize> {
        self.side.columns.clone()
    }

    fn visit(&self, chunk: &Chunk<'_>) -> Result<()> {
        if let Some((row, _)) = self.side.rows(chunk)?.find(|(_, hash)| self.referred.binary_search(hash).is_err()) {
            let orphan = (chunk.first + row as u64, show(chunk, &self.side.columns, row)?);
            let mut first = self.first.lock();
            *first = first.take().into_iter().chain([orphan]).min();
        }
        Ok(())
    }
}

fn show(chunk: &Chunk<'_>, columns: &[usize], row: usize) -> Result<String> {
    let values = columns.iter().map(|&column| array_value_to_string(chunk.column(column), row));
    Ok(values.collect::<Result<Vec<_>, _>>()?.join(", "))
}
