use super::{exactly, require_columns};
use crate::{ColumnId, ExprId, Node, Operator, Plan};

/// Chooses, orders and computes columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Project {
    columns: Vec<ColumnId>,
    /// Sorted by column, for lookup and so that equal projections are equal.
    computed: Vec<(ColumnId, ExprId)>,
}

impl Project {
    /// Outputs `columns`. Those in `computed` are new and defined there; the others come from the input.
    pub fn new(columns: Vec<ColumnId>, mut computed: Vec<(ColumnId, ExprId)>) -> Self {
        computed.sort_unstable();
        Self { columns, computed }
    }

    /// Outputs `columns` of the input, and computes nothing.
    pub fn keep(columns: Vec<ColumnId>) -> Self {
        Self::new(columns, Vec::new())
    }

    /// The output columns, in order.
    #[inline]
    pub fn columns(&self) -> &[ColumnId] {
        &self.columns
    }

    /// The new columns, with their definitions over the input.
    #[inline]
    pub fn computed(&self) -> &[(ColumnId, ExprId)] {
        &self.computed
    }

    /// The definition of `column`, if it is computed here.
    #[inline]
    pub fn definition(&self, column: ColumnId) -> Option<ExprId> {
        let position = self.computed.binary_search_by_key(&column, |&(id, _)| id).ok()?;
        Some(self.computed[position].1)
    }
}

impl Operator for Project {
    const NAME: &'static str = "Project";
    const FIELDS: &'static [&'static str] = &["computed_columns"];
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        let [input] = exactly(inputs)?;
        let kept = || self.columns.iter().copied().filter(|&column| self.definition(column).is_none());
        require_columns(input, kept())?;
        if kept().count() + self.computed.len() != self.columns.len() {
            return Err("each computed column must be defined once, and be output".into());
        }
        match self.computed.iter().find(|(column, _)| input.column_set().contains(*column)) {
            Some((column, _)) => Err(format!("it redefines column {} of its input", column.index())),
            None => Ok(self.columns.clone()),
        }
    }

    fn expressions(&self, visit: &mut dyn FnMut(ExprId)) {
        self.computed.iter().for_each(|&(_, expr)| visit(expr));
    }

    fn map_expressions(&self, map: &mut dyn FnMut(ExprId) -> ExprId) -> Option<Self> {
        Some(Self::new(self.columns.clone(), self.computed.iter().map(|&(column, expr)| (column, map(expr))).collect()))
    }

    fn field(&self, name: &str, _: &Plan) -> Option<f64> {
        (name == "computed_columns").then_some(self.computed.len() as f64)
    }

    fn describe(&self, plan: &Plan) -> String {
        let item = |&column: &ColumnId| {
            let name = plan.label(column);
            match self.definition(column).map(|expr| plan.show(expr)) {
                Some(definition) if definition != name => format!("{definition} AS {name}"),
                _ => name.into_owned(),
            }
        };
        self.columns.iter().map(item).collect::<Vec<_>>().join(", ")
    }
}
