//! Plans with several outputs, and results with several readers.

use std::sync::Arc;

use super::{exactly, pass_through, require_columns};
use crate::{ColumnId, Node, Operator, Plan, Project};

/// Reads a *block*: a plan that is computed once for all the `Ref`s that have it as their input.
///
/// It is a projection that gives the block's columns the ids that its reader knows, so all metadata crosses it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Ref {
    /// The renaming.
    pub project: Project,
}

impl Ref {
    /// Outputs the first column of each pair, with the values of the block's second one.
    pub fn new(plan: &Plan, columns: impl IntoIterator<Item = (ColumnId, ColumnId)> + Clone) -> Self {
        let renamed = columns.clone().into_iter().filter(|(own, source)| own != source);
        let copies = renamed.map(|(own, source)| (own, plan.reference(source))).collect();
        Self { project: Project::new(columns.into_iter().map(|(own, _)| own).collect(), copies) }
    }

    /// The block's column that `column` has the values of.
    pub fn source(&self, plan: &Plan, column: ColumnId) -> ColumnId {
        self.project.definition(column).and_then(|copy| plan.expr(copy).as_column()).unwrap_or(column)
    }
}

impl Operator for Ref {
    const NAME: &'static str = "Ref";
    type Parent = Project;

    fn parent(&self) -> &Project {
        &self.project
    }

    fn describe(&self, plan: &Plan) -> String {
        format!("[{}]", plan.show_columns(self.project.columns().iter().copied()))
    }
}

/// Has the same rows for all that read this very node, even if its input is volatile. The planner makes a block of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Materialize;

impl Operator for Materialize {
    const NAME: &'static str = "Materialize";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        pass_through(inputs, [])
    }
}

/// Writes the rows of its input somewhere. It has no columns, and stands for as many rows as it writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sink {
    /// Where the rows go, as text for people.
    pub target: Arc<str>,
    /// The columns of the input that are written, in order.
    pub columns: Vec<ColumnId>,
    /// Which changes it can take, if its input is a stream.
    pub accepts: Accepts,
}

/// Which changes a [`Sink`] can take.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accepts {
    /// Rows are only ever added, as to a file.
    Inserts,
    /// All. It finds the old row of an update by these columns, where they are an upsert key.
    Upserts(Vec<ColumnId>),
}

impl Sink {
    /// Appends `columns` to `target`.
    pub fn new(target: &str, columns: Vec<ColumnId>) -> Self {
        Self { target: target.into(), columns, accepts: Accepts::Inserts }
    }

    /// States which changes it can take.
    #[must_use]
    pub fn accepting(self, accepts: Accepts) -> Self {
        Self { accepts, ..self }
    }
}

impl Operator for Sink {
    const NAME: &'static str = "Sink";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        let [input] = exactly(inputs)?;
        require_columns(input, self.columns.iter().copied()).map(|()| Vec::new())
    }

    fn describe(&self, plan: &Plan) -> String {
        format!("{} [{}]", self.target, plan.show_columns(self.columns.iter().copied()))
    }
}

/// The root above [`Sink`]s that are planned and run together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Job;

impl Operator for Job {
    const NAME: &'static str = "Job";
    child_of_any_node!();
}
