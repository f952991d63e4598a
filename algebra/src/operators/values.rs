use super::exactly;
use crate::{ColumnId, ExprId, Node, Operator, Plan};

/// Rows that are written out in the query. Without rows, it is the empty relation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Values {
    /// The output columns.
    pub columns: Vec<ColumnId>,
    /// One expression for each column in each row.
    pub rows: Vec<Vec<ExprId>>,
}

impl Values {
    /// These rows, under these columns.
    pub fn new(columns: Vec<ColumnId>, rows: Vec<Vec<ExprId>>) -> Self {
        Self { columns, rows }
    }
}

impl Operator for Values {
    const NAME: &'static str = "Values";
    const FIELDS: &'static [&'static str] = &["row_count"];
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        let [] = exactly(inputs)?;
        match self.rows.iter().find(|row| row.len() != self.columns.len()) {
            Some(row) => Err(format!("a row has {} values for {} columns", row.len(), self.columns.len())),
            None => Ok(self.columns.clone()),
        }
    }

    fn expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        self.rows.iter().flatten().copied().for_each(visit);
    }

    fn map_expressions(&self, map: &mut dyn FnMut(ExprId) -> ExprId) -> Option<Self> {
        let mut mapped = self.clone();
        mapped.rows.iter_mut().flatten().for_each(|cell| *cell = map(*cell));
        Some(mapped)
    }

    fn field(&self, name: &str, _: &Plan) -> Option<f64> {
        (name == "row_count").then_some(self.rows.len() as f64)
    }

    fn describe(&self, plan: &Plan) -> String {
        let noun = if self.rows.len() == 1 { "row" } else { "rows" };
        format!("{} {noun} [{}]", self.rows.len(), plan.show_columns(self.columns.iter().copied()))
    }
}
