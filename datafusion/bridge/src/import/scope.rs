//! Finding the column that a name stands for.

use std::rc::Rc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{Column, DFSchemaRef, ExprSchema, plan_datafusion_err};
use vaterite_algebra::{ColumnId, NodeId};

use crate::{Error, Result};

/// A schema, with the column that each of its fields stands for. Two fields may stand for one column.
#[derive(Debug)]
struct Names {
    schema: DFSchemaRef,
    columns: Vec<ColumnId>,
}

/// An imported operator. Its node may have more columns than its schema shows, such as computed sort keys.
pub(super) struct Relation {
    pub(super) node: NodeId,
    names: Rc<Names>,
}

/// The names that an expression may use: those of its operator's inputs.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope(Vec<Rc<Names>>);

impl Relation {
    pub(super) fn new(node: NodeId, schema: &DFSchemaRef, columns: Vec<ColumnId>) -> Result<Self> {
        if columns.len() != schema.fields().len() {
            return Err(Error::unsupported("an operator whose schema does not fit its expressions"));
        }
        Ok(Self { node, names: Rc::new(Names { schema: schema.clone(), columns }) })
    }

    pub(super) fn schema(&self) -> &DFSchemaRef {
        &self.names.schema
    }

    pub(super) fn columns(&self) -> Vec<ColumnId> {
        self.names.columns.clone()
    }

    pub(super) fn into_parts(self) -> (NodeId, Vec<ColumnId>) {
        (self.node, self.columns())
    }

    pub(super) fn scope(&self) -> Scope {
        Scope(vec![self.names.clone()])
    }
}

impl Scope {
    /// This scope and the names of `relation`, which win.
    pub(super) fn with(&self, relation: &Relation) -> Self {
        Self(std::iter::once(&relation.names).chain(&self.0).cloned().collect())
    }

    /// The column with just this qualifier, or lack of one, and name.
    pub(super) fn exact(&self, column: &Column) -> Option<ColumnId> {
        self.find_exact(column).map(|(names, position)| names.columns[position])
    }

    /// The column that DataFusion would take: a qualifier may be partial or missing.
    pub(super) fn resolve(&self, column: &Column) -> Option<ColumnId> {
        self.find(column).map(|(names, position)| names.columns[position])
    }

    pub(super) fn has(&self, column: ColumnId) -> bool {
        self.0.iter().any(|names| names.columns.contains(&column))
    }

    fn find_exact(&self, column: &Column) -> Option<(&Names, usize)> {
        self.0.iter().find_map(|names| {
            let mut fields = names.schema.iter();
            let position = fields.position(|(q, f)| *f.name() == column.name && q == column.relation.as_ref())?;
            Some((&**names, position))
        })
    }

    fn find(&self, column: &Column) -> Option<(&Names, usize)> {
        let loosely = || self.0.iter().find_map(|names| Some((&**names, names.schema.maybe_index_of_column(column)?)));
        self.find_exact(column).or_else(loosely)
    }
}

impl ExprSchema for Scope {
    fn field_from_column(&self, column: &Column) -> datafusion::common::Result<&FieldRef> {
        let (names, position) = self.find(column).ok_or_else(|| plan_datafusion_err!("no column is named {column}"))?;
        Ok(&names.schema.fields()[position])
    }
}
