//! Whether new rows keep a table's enforced constraints. Rules rely on those, so they must hold.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::catalog::TableProvider;
use datafusion::common::utils::normalize_float_zero;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use hashbrown::HashSet;
use vaterite_algebra::{Enforcement, ForeignKey, KeyKind, Table, TableKey};
use vaterite_bridge::{CatalogTable, types};

use super::Interpreter;
use crate::{Error, Result};

/// Turns the values of some columns into bytes that are equal where the values are.
struct Encoder {
    converter: RowConverter,
    types: Vec<DataType>,
}

impl Encoder {
    fn new(types: Vec<DataType>) -> Result<Self> {
        Ok(Self { converter: RowConverter::new(types.iter().cloned().map(SortField::new).collect())?, types })
    }

    /// Visits the rows without a NULL in `columns`. No constraint but `NOT NULL` says anything about the others.
    fn each(&self, batch: &RecordBatch, columns: &[usize], mut visit: impl FnMut(&[u8])) -> Result<()> {
        let arrays = columns.iter().zip(&self.types).map(|(&column, target)| cast(batch.column(column), target));
        let arrays = arrays.map(|array| Ok(normalize_float_zero(&array?))).collect::<Result<Vec<ArrayRef>>>()?;
        let nulls: Vec<_> = columns.iter().filter_map(|&column| batch.column(column).logical_nulls()).collect();
        for (position, row) in self.converter.convert_columns(&arrays)?.iter().enumerate() {
            if nulls.iter().all(|nulls| nulls.is_valid(position)) {
                visit(row.as_ref());
            }
        }
        Ok(())
    }

    fn show(&self, key: &[u8]) -> Result<String> {
        let arrays = self.converter.convert_rows([self.converter.parser().parse(key)])?;
        let values = arrays.iter().map(|array| array_value_to_string(array, 0));
        Ok(values.collect::<Result<Vec<_>, _>>()?.join(", "))
    }
}

impl Interpreter<'_> {
    /// Checks `rows`, which are about to join those of `stored`.
    pub(super) async fn check(&self, table: &Table, stored: Option<&CatalogTable>, rows: &[RecordBatch]) -> Result<()> {
        if rows.iter().all(|batch| batch.num_rows() == 0) {
            return Ok(());
        }
        for position in (0..table.columns.len()).filter(|&position| table.is_not_null(position)) {
            if rows.iter().any(|batch| batch.column(position).logical_null_count() > 0) {
                let cause = format!("`{}` would hold NULL", table.columns[position].name);
                return Err(Error::violation(table, "NOT NULL", &[position], cause));
            }
        }
        for key in table.keys.iter().filter(|key| key.enforcement == Enforcement::Enforced) {
            self.check_key(table, key, stored, rows).await?;
        }
        for key in table.foreign_keys.iter().filter(|key| key.enforcement == Enforcement::Enforced) {
            self.check_reference(table, key, stored, rows).await?;
        }
        Ok(())
    }

    async fn check_key(
        &self,
        table: &Table,
        key: &TableKey,
        stored: Option<&CatalogTable>,
        rows: &[RecordBatch],
    ) -> Result<()> {
        let encoder = Encoder::new(column_types(table, &key.columns)?)?;
        let mut new = HashSet::<Box<[u8]>>::new();
        let mut repeated = None;
        for batch in rows {
            encoder.each(batch, &key.columns, |value| {
                if !new.insert(value.into()) {
                    repeated.get_or_insert_with(|| value.to_vec());
                }
            })?;
        }
        if let Some(stored) = stored.filter(|_| repeated.is_none()) {
            let compare = |value: &[u8]| {
                if new.contains(value) {
                    repeated.get_or_insert_with(|| value.to_vec());
                }
            };
            self.each_stored(stored, &key.columns, &encoder, compare).await?;
        }
        let Some(value) = repeated else { return Ok(()) };
        let kind = if key.kind == KeyKind::Primary { "PRIMARY KEY" } else { "UNIQUE" };
        Err(Error::violation(table, kind, &key.columns, format!("duplicate value ({})", encoder.show(&value)?)))
    }

    async fn check_reference(
        &self,
        table: &Table,
        key: &ForeignKey,
        stored: Option<&CatalogTable>,
        rows: &[RecordBatch],
    ) -> Result<()> {
        let other = match key.parent == table.name {
            true => None,
            false => Some(self.catalog.open_table(&key.parent, self.state()).await?),
        };
        let parent = other.as_ref().map(|other| other.description());
        let parent_types = column_types(parent.as_deref().unwrap_or(table), &key.parent_columns)?;
        let common = column_types(table, &key.columns)?.into_iter().zip(parent_types).map(|(own, referred)| {
            comparison_coercion(&own, &referred)
                .ok_or_else(|| Error::sql(format!("a foreign key of type {own} cannot refer to {referred}")))
        });
        let encoder = Encoder::new(common.collect::<Result<_>>()?)?;

        let mut missing = HashSet::<Box<[u8]>>::new();
        for batch in rows {
            encoder.each(batch, &key.columns, |value| _ = missing.insert(value.into()))?;
        }
        // A row may refer to another that arrives with it.
        for batch in rows.iter().filter(|_| other.is_none()) {
            encoder.each(batch, &key.parent_columns, |value| _ = missing.remove(value))?;
        }
        if let Some(parent) = other.as_deref().or(stored).filter(|_| !missing.is_empty()) {
            self.each_stored(parent, &key.parent_columns, &encoder, |value| _ = missing.remove(value)).await?;
        }
        let Some(value) = missing.iter().min() else { return Ok(()) };
        let cause = format!("({}) is not in `{}`", encoder.show(value)?, key.parent);
        Err(Error::violation(table, "FOREIGN KEY", &key.columns, cause))
    }

    async fn each_stored(
        &self,
        table: &CatalogTable,
        columns: &[usize],
        encoder: &Encoder,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        table.measure(self.state()).await?;
        if table.is_stream() {
            let name = &table.description().name;
            return Err(Error::unsupported(format!("checking a constraint against the unbounded table `{name}`")));
        }
        let scan = table.scan(self.state(), Some(&columns.to_vec()), &[], None).await?;
        let mut batches = execute_stream(scan, self.state().task_ctx())?;
        let all: Vec<usize> = (0..columns.len()).collect();
        while let Some(batch) = batches.try_next().await? {
            encoder.each(&batch, &all, &mut visit)?;
        }
        Ok(())
    }
}

fn column_types(table: &Table, columns: &[usize]) -> Result<Vec<DataType>> {
    columns.iter().map(|&position| types::to_arrow(&table.columns[position].data_type)).collect()
}
