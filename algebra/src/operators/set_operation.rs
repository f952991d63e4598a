use super::require_lists;
use crate::{
    AggregateCall, Builder, ColumnId, Comparison, DataType, Frame, FrameBound, FrameUnit, Function, Join, JoinKind,
    Node, NodeId, Operator, Plan, Project, Quantifier, Value, Window, WindowCall,
};

/// `UNION`, `INTERSECT` or `EXCEPT` of two or more inputs. NULL equals NULL here.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SetOperation {
    /// Which operation.
    pub kind: SetKind,
    /// Whether duplicates count.
    pub quantifier: Quantifier,
    /// The output columns, which are new.
    pub columns: Vec<ColumnId>,
    /// For each input, the column that feeds each output column.
    pub input_columns: Vec<Vec<ColumnId>>,
}

/// Which set operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SetKind {
    /// The rows of any input.
    Union,
    /// The rows of every input.
    Intersect,
    /// The rows of the first input that are in no other.
    Except,
}

impl SetOperation {
    /// An operation whose output `columns` are fed by `input_columns`, a list for each input.
    pub fn new(
        kind: SetKind,
        quantifier: Quantifier,
        columns: Vec<ColumnId>,
        input_columns: Vec<Vec<ColumnId>>,
    ) -> Self {
        Self { kind, quantifier, columns, input_columns }
    }

    /// The column of the input at position `input` that feeds the output `column`.
    pub fn source(&self, column: ColumnId, input: usize) -> Option<ColumnId> {
        let position = self.columns.iter().position(|&output| output == column)?;
        self.input_columns.get(input)?.get(position).copied()
    }

    /// The same rows over `inputs`, for an engine whose only set operation is `UNION ALL`.
    ///
    /// `INTERSECT` and `EXCEPT` are semi and anti joins on all columns, each made by `implement`. With `ALL`, the copies
    /// of a row are numbered first, and the number is one more key: of three copies on the left and one on the right,
    /// just the first matches.
    pub fn to_joins<J: Operator>(
        &self,
        plan: &Plan,
        inputs: &[NodeId],
        implement: impl Fn(Join) -> J,
    ) -> crate::Result<NodeId> {
        let (keeps_copies, as_written) = (self.quantifier == Quantifier::All, plan.add(self.clone(), inputs)?);
        let kind = match self.kind {
            SetKind::Union if keeps_copies => return Ok(as_written),
            SetKind::Union => {
                let all = plan.add(Self { quantifier: Quantifier::All, ..self.clone() }, inputs)?;
                return Ok(plan.build_on(all).distinct()?.node());
            }
            SetKind::Intersect => JoinKind::Semi,
            SetKind::Except => JoinKind::Anti,
        };
        let renamed = |position: usize, columns: Vec<ColumnId>| {
            let sources = self.input_columns[position].iter().map(|&source| plan.reference(source));
            let computed = columns.iter().copied().zip(sources).collect();
            plan.build_on(inputs[position]).apply(Project::new(columns, computed))
        };
        let fresh = || self.columns.iter().map(|&column| plan.new_column_like(column)).collect::<Vec<_>>();

        let mut result = renamed(0, self.columns.clone())?;
        if !keeps_copies {
            result = result.distinct()?;
        }
        for position in 1..inputs.len() {
            let (mut left, mut right) = (result, renamed(position, fresh())?);
            if keeps_copies {
                (left, right) = (number_copies(plan, left)?, number_copies(plan, right)?);
            }
            let same = |(&a, &b)| plan.compare(Comparison::NotDistinct, plan.reference(a), plan.reference(b));
            let join = Join::new(kind, plan.and(left.columns().iter().zip(right.columns()).map(same)));
            result = plan.build_on(plan.add(implement(join), &[left.node(), right.node()])?).keep(&self.columns)?;
        }
        Ok(result.node())
    }
}

fn number_copies<'p>(plan: &'p Plan, input: Builder<'p>) -> crate::Result<Builder<'p>> {
    let unbounded = FrameBound::Preceding(plan.typed_literal(Value::Null, DataType::UInt64));
    let frame = Frame::new(FrameUnit::Rows, unbounded, FrameBound::CurrentRow);
    let call = WindowCall::new(AggregateCall::new(Function::new("row_number"), Vec::new()), frame);
    let number = plan.new_column("copy", DataType::UInt64);
    input.apply(Window::new(input.columns().to_vec(), Vec::new(), vec![(number, call)]))
}

impl Operator for SetOperation {
    const NAME: &'static str = "SetOperation";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        if inputs.len() < 2 {
            return Err(format!("it takes two or more inputs, not {}", inputs.len()));
        }
        require_lists(inputs, &self.input_columns)?;
        match self.input_columns.iter().find(|list| list.len() != self.columns.len()) {
            Some(list) => Err(format!("an input has {} columns, not {}", list.len(), self.columns.len())),
            None => Ok(self.columns.clone()),
        }
    }

    fn describe(&self, plan: &Plan) -> String {
        let operation = format!("{:?} {:?}", self.kind, self.quantifier).to_lowercase();
        format!("{operation} [{}]", plan.show_columns(self.columns.iter().copied()))
    }
}
