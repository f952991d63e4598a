//! `NOT NULL` in `CREATE TABLE ... AS`. The binder gives the table the nullability of its query instead.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, ColumnOption};

use crate::{Error, Result};

/// The positions of the columns that are declared so.
pub(crate) struct NotNull(Vec<usize>);

impl NotNull {
    /// Takes them out of `parsed`, or the binder would believe them of a `VALUES` without looking.
    pub(crate) fn take(parsed: &mut parser::Statement) -> Self {
        let mut positions = Vec::new();
        if let parser::Statement::Statement(inner) = parsed
            && let ast::Statement::CreateTable(create) = &mut **inner
            && create.query.is_some()
        {
            for (position, column) in create.columns.iter_mut().enumerate() {
                let count = column.options.len();
                column.options.retain(|definition| definition.option != ColumnOption::NotNull);
                positions.extend((column.options.len() < count).then_some(position));
            }
        }
        Self(positions)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `schema` with these columns `NOT NULL`, if the `rows` of the new `table` keep that.
    pub(crate) fn enforce(&self, table: &str, schema: &Schema, rows: &[RecordBatch]) -> Result<SchemaRef> {
        let field = |(position, field): (usize, &FieldRef)| {
            if !self.0.contains(&position) {
                return Ok(field.clone());
            }
            if rows.iter().any(|batch| batch.column(position).logical_null_count() > 0) {
                return Err(Error::Constraint {
                    table: table.to_owned(),
                    constraint: format!("NOT NULL ({})", field.name()),
                    cause: format!("`{}` would hold NULL", field.name()),
                });
            }
            Ok(Arc::new(Field::clone(field).with_nullable(false)))
        };
        let fields = schema.fields().iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())))
    }
}
