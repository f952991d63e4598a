use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::exactly;
use crate::{ColumnId, ColumnStatistics, Node, Operator, Plan, Table};

/// Reads some columns of a table. Each occurrence of a table has column ids of its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scan {
    /// The table.
    pub table: Arc<Table>,
    /// Each output column, with its position in the table.
    pub columns: Vec<(ColumnId, usize)>,
}

impl Scan {
    /// Reads `columns`, each given with its position in `table`.
    pub fn new(table: Arc<Table>, columns: Vec<(ColumnId, usize)>) -> Self {
        Self { table, columns }
    }

    /// A new occurrence of `table` that reads all its columns.
    pub fn all(plan: &Plan, table: &Arc<Table>) -> Self {
        let ids = table.columns.iter().map(|column| plan.new_column(column.name.clone(), column.data_type.clone()));
        Self::new(table.clone(), ids.zip(0..).collect())
    }

    /// The position in the table of an output column.
    #[inline]
    pub fn position(&self, column: ColumnId) -> Option<usize> {
        self.columns.iter().find(|(id, _)| *id == column).map(|&(_, position)| position)
    }

    /// The statistics of an output column, if there are any.
    #[inline]
    pub fn statistics(&self, column: ColumnId) -> Option<&ColumnStatistics> {
        self.table.statistics.columns.get(self.position(column)?)
    }

    /// The output column that reads the table's column at `position`.
    #[inline]
    pub fn column_at(&self, position: usize) -> Option<ColumnId> {
        self.columns.iter().find(|(_, at)| *at == position).map(|&(id, _)| id)
    }
}

impl PartialEq for Scan {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.table, &other.table) && self.columns == other.columns
    }
}

impl Eq for Scan {}

impl Hash for Scan {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.table.name, &self.columns).hash(state);
    }
}

impl Operator for Scan {
    const NAME: &'static str = "Scan";
    const FIELDS: &'static [&'static str] = &["table_rows", "fixed_rows"];
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        let [] = exactly(inputs)?;
        match self.columns.iter().find(|(_, position)| *position >= self.table.columns.len()) {
            Some((_, position)) => Err(format!("table `{}` has no column {position}", self.table.name)),
            None => Ok(self.columns.iter().map(|&(id, _)| id).collect()),
        }
    }

    fn field(&self, name: &str, _: &Plan) -> Option<f64> {
        match name {
            "table_rows" => self.table.statistics.rows,
            "fixed_rows" => self.table.fixed_rows.map(|rows| rows as f64),
            _ => None,
        }
    }

    fn describe(&self, plan: &Plan) -> String {
        let table = &self.table.name;
        let names: Vec<&str> = self.columns.iter().map(|&(id, _)| plan.column(id).name()).collect();
        match self.columns.first().and_then(|&(id, _)| plan.relation_of(id)).filter(|alias| alias != table) {
            Some(alias) => format!("{table} AS {alias} [{}]", names.join(", ")),
            None => format!("{table} [{}]", names.join(", ")),
        }
    }
}
