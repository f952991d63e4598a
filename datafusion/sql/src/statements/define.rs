//! `CREATE TABLE` and `ALTER TABLE`.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::MemTable;
use datafusion::logical_expr::{CreateExternalTable, CreateMemoryTable, LogicalPlan};
use datafusion::sql::sqlparser::ast::{AlterTable, AlterTableOperation, Ident};
use vaterite_algebra::{Enforcement, ForeignKey, KeyKind, Nullability, Table, TableKey, TableStatistics};
use vaterite_bridge::types::nullable;
use vaterite_bridge::{CatalogTable, Storage};
use vaterite_files::{Declaration, FileTable, Need, Pipe};

use super::constraints::{Declared, Promise};
use super::insert::with_schema;
use super::{Interpreter, NotNull, Purpose};
use crate::catalog::Entry;
use crate::{Error, Mode, Place, Result};

impl Interpreter<'_> {
    pub(super) async fn create_table(
        &self,
        create: CreateMemoryTable,
        declared: &[Declared],
        not_null: &NotNull,
    ) -> Result<()> {
        let name = self.own_name(&create.name)?;
        let name = if self.purpose == Purpose::Declare { self.catalog.spelled(&name) } else { name };
        let is_bare = matches!(&*create.input, LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row);
        match self.catalog.get(&name) {
            Some(Entry::Unopened(files)) if self.purpose == Purpose::Declare && is_bare => {
                let schema = create.input.schema().inner();
                let table = Declaration::Files(FileTable::clone(&files), Some(schema.clone()));
                let table = table.open(&name, Need::Tentative, self.state()).await?;
                return self.describe(Arc::new(table), "files", schema, declared).await;
            }
            Some(Entry::Table(table))
                if self.purpose == Purpose::Declare && is_bare && matches!(table.storage(), Storage::Absent(_)) =>
            {
                return self.describe(table, "statistics", create.input.schema().inner(), declared).await;
            }
            Some(_) if create.if_not_exists => return Ok(()),
            Some(_) if !create.or_replace => return Err(Error::sql(format!("table `{name}` already exists"))),
            _ => {}
        }

        let is_skipped = self.must_not_run(&create.input)?;
        let source = Arc::unwrap_or_clone(create.input);
        let (schema, batches) = if is_bare {
            (source.schema().inner().clone(), Vec::new())
        } else if is_skipped {
            (nullable(self.pipeline.analyze(source)?.schema().inner()), Vec::new())
        } else {
            let result = self.pipeline.in_mode(Mode::Batch).prepare(source).await?.collect().await?;
            // That a query returned no NULL is no reason to refuse one later.
            (nullable(&result.schema), result.batches)
        };
        let mut names = hashbrown::HashSet::new();
        if let Some(repeated) = schema.fields().iter().find(|field| !names.insert(field.name().clone())) {
            return Err(Error::sql(format!("table `{name}` would have two columns named `{}`", repeated.name())));
        }
        let schema = not_null.enforce(&name, &schema, &batches)?;
        let batches = batches.iter().map(|batch| with_schema(batch, &schema)).collect::<Result<_>>()?;
        let defaults = create.column_defaults.into_iter().collect();
        let memory = MemTable::try_new(schema, vec![batches])?.with_column_defaults(defaults);
        let table = CatalogTable::new(&name, Storage::Memory(Arc::new(memory)));
        self.constrain(&table, declared).await?;
        if is_skipped || (is_bare && self.purpose == Purpose::Declare) {
            table.set_statistics(TableStatistics::default());
        }
        self.catalog.remove(&name)?;
        self.catalog.insert(&name, Entry::Table(Arc::new(table)))
    }

    /// Gives a table the constraints that a schema declares. It keeps the types that its `origin` gave it.
    async fn describe(
        &self,
        table: Arc<CatalogTable>,
        origin: &str,
        schema: &SchemaRef,
        declared: &[Declared],
    ) -> Result<()> {
        let name = table.description().name.clone();
        for field in schema.fields() {
            let position = position_in_any_case(&table.description(), field.name());
            let position =
                position.map_err(|cause| Error::sql(format!("in the {origin} of table `{name}`, {cause}")))?;
            if !field.is_nullable() {
                table.update(|table| table.columns[position].nullability = Nullability::NotNull);
            }
        }
        self.constrain(&table, declared).await?;
        self.catalog.supersede(table);
        Ok(())
    }

    pub(super) async fn create_external_table(
        &self,
        create: Box<CreateExternalTable>,
        declared: &[Declared],
    ) -> Result<()> {
        let name = self.own_name(&create.name)?;
        if create.if_not_exists && self.catalog.get(&name).is_some() {
            return Ok(());
        }
        let replaces = create.or_replace;
        let table = if create.unbounded && !self.pipeline.is_stock() {
            CatalogTable::new(&name, Storage::Foreign(Arc::new(Pipe::new(&create, self.state())?)))
        } else {
            Declaration::External(create).open(&name, Need::Tentative, self.state()).await?
        };
        self.constrain(&table, declared).await?;
        if replaces {
            self.catalog.remove(&name)?;
        }
        self.catalog.insert(&name, Entry::Table(Arc::new(table)))
    }

    pub(super) async fn alter_table(&self, alter: &AlterTable) -> Result<()> {
        let name = self.catalog.spelled(&self.name_of(&alter.name)?);
        if alter.if_exists && self.catalog.get(&name).is_none() {
            return Ok(());
        }
        let declare = |operation: &AlterTableOperation| match operation {
            AlterTableOperation::AddConstraint { constraint, not_valid: false } => Declared::of(constraint),
            // The rows that are there already may violate it.
            AlterTableOperation::AddConstraint { constraint, not_valid: true } => {
                Ok(Declared { enforcement: Enforcement::NotEnforced, ..Declared::of(constraint)? })
            }
            other => Err(Error::unsupported(format!("ALTER TABLE ... {other}"))),
        };
        let declared = alter.operations.iter().map(declare).collect::<Result<Vec<_>>>()?;
        self.constrain(&*self.catalog.open_table(&name, self.state()).await?, &declared).await
    }

    /// Adds all of `declared`, or nothing. Rows in memory are checked, and for others it is the user's promise.
    async fn constrain(&self, table: &CatalogTable, declared: &[Declared]) -> Result<()> {
        let mut description = Table::clone(&table.description());
        // Keys come first, since a foreign key may refer to one of its own table.
        for constraint in declared {
            let Promise::Key(kind) = constraint.promise else { continue };
            if kind == KeyKind::Primary && primary_key(&description).is_some() {
                return Err(Error::sql(format!("table `{}` has a primary key already", description.name)));
            }
            let columns = self.positions(&description, &constraint.columns)?;
            description.keys.push(TableKey::new(columns, kind, constraint.enforcement));
        }
        for constraint in declared {
            let Promise::Reference { parent, columns } = &constraint.promise else { continue };
            let parent = match self.name_of(parent)? {
                name if *name == *description.name => Arc::new(description.clone()),
                name => self.catalog.open_table(&self.catalog.spelled(&name), self.state()).await?.description(),
            };
            let referred = match (&columns[..], primary_key(&parent)) {
                ([], Some(key)) => key.columns.clone(),
                ([], None) => {
                    return Err(Error::sql(format!("table `{}` has no primary key to refer to", parent.name)));
                }
                (columns, _) => self.positions(&parent, columns)?,
            };
            let columns = self.positions(&description, &constraint.columns)?;
            if columns.len() != referred.len() {
                let own = columns.len();
                let other = referred.len();
                return Err(Error::sql(format!("a foreign key of {own} columns cannot refer to {other}")));
            }
            description.foreign_keys.push(ForeignKey::new(columns, &parent.name, referred, constraint.enforcement));
        }
        let processing_time = self.declare_time(&mut description, table.processing_time(), declared)?;
        if let Storage::Memory(memory) = table.storage() {
            let rows = memory.batches[0].read().await.clone();
            self.check(&description, None, &rows).await?;
        }
        let Table { keys, foreign_keys, watermark, .. } = description;
        table.update(|table| (table.keys, table.foreign_keys, table.watermark) = (keys, foreign_keys, watermark));
        table.set_processing_time(processing_time);
        Ok(())
    }

    pub(super) fn column_name(&self, name: &Ident) -> String {
        let is_folded = name.quote_style.is_none() && self.normalizes_names();
        if is_folded { name.value.to_ascii_lowercase() } else { name.value.clone() }
    }

    pub(super) fn positions(&self, table: &Table, names: &[Ident]) -> Result<Vec<usize>> {
        let mut positions = Vec::with_capacity(names.len());
        for name in names {
            let place = Some(Place::from(name.span.start));
            let fault = |cause: String| Error::Sql { place, message: format!("in table `{}`, {cause}", table.name) };
            let name = self.column_name(name);
            let position = position_in_any_case(table, &name).map_err(|cause| fault(cause.to_string()))?;
            if positions.contains(&position) {
                return Err(fault(format!("a constraint names `{name}` twice")));
            }
            positions.push(position);
        }
        Ok(positions)
    }
}

/// The column of this name, or else the only one that differs in case alone.
fn position_in_any_case(table: &Table, name: &str) -> Result<usize, vaterite_algebra::Error> {
    table.position(name).or_else(|fault| {
        let mut alike =
            (0..table.columns.len()).filter(|&it| table.columns[it].name.to_lowercase() == name.to_lowercase());
        alike.next().filter(|_| alike.next().is_none()).ok_or(fault)
    })
}

fn primary_key(table: &Table) -> Option<&TableKey> {
    table.keys.iter().find(|key| key.kind == KeyKind::Primary)
}
