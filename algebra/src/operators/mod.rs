//! The built-in operators.

/// States that an operator's parent is the root class.
macro_rules! child_of_any_node {
    () => {
        type Parent = $crate::AnyNode;

        fn parent(&self) -> &$crate::AnyNode {
            &$crate::AnyNode
        }
    };
}

/// States that an operator is a sub-class of the one in its field `$parent`.
macro_rules! computes {
    ($parent:ident: $class:ty) => {
        type Parent = $class;

        fn parent(&self) -> &$class {
            &self.$parent
        }

        fn map_expressions(&self, map: &mut dyn FnMut(ExprId) -> ExprId) -> Option<Self> {
            let mut mapped = self.clone();
            mapped.$parent = self.$parent.map_expressions(map)?;
            Some(mapped)
        }
    };
}

mod aggregate;
mod exchange;
mod filter;
mod group;
mod guarded_keys;
mod held_error;
mod hint;
mod index_join;
mod join;
mod limit;
mod opaque;
mod pass_through;
mod physical;
mod project;
mod scan;
mod set_operation;
mod sharing;
mod sort;
mod stream;
mod values;
mod window;

pub use self::aggregate::{Aggregate, AggregateCall, Grouping, GroupingSets, NullTreatment, Quantifier};
pub use self::exchange::{Distribution, Exchange};
pub use self::filter::Filter;
pub use self::group::{Cut, Group};
pub use self::held_error::{HoldError, Need, RaiseError};
pub use self::hint::{Hint, Hints};
pub use self::index_join::{IndexJoin, Lookup, Restriction};
pub use self::join::{EquiKey, Join, JoinKind, Side};
pub use self::limit::Limit;
pub use self::opaque::{Opaque, Quota};
pub use self::pass_through::{PassThrough, RowEffect};
pub use self::physical::{
    HashAggregate, HashJoin, MergeJoin, NestedLoopJoin, PartitionSort, Phases, Presorted, Shipping,
};
pub use self::project::Project;
pub use self::scan::Scan;
pub use self::set_operation::{SetKind, SetOperation};
pub use self::sharing::{Accepts, Job, Materialize, Ref, Sink};
pub use self::sort::{Direction, NullOrder, Sort, SortKey};
pub use self::stream::{
    StreamCalc, StreamExchange, StreamGroupAggregate, StreamIntervalJoin, StreamJoin, StreamScan, StreamSink,
    StreamTableJoin, StreamTopN, StreamUnion, StreamWindowAggregate,
};
pub use self::values::Values;
pub use self::window::{Frame, FrameBound, FrameUnit, Window, WindowCall};
use crate::class::Registry;
use crate::{ColumnId, Node};

pub(crate) fn register_built_in(registry: &mut Registry) {
    // First, as `ClassId::GROUP` says.
    registry.register::<Group>();
    registry.register::<Scan>();
    registry.register::<Values>();
    registry.register::<Filter>();
    registry.register::<Project>();
    registry.register::<Join>();
    registry.register::<HashJoin>();
    registry.register::<NestedLoopJoin>();
    registry.register::<MergeJoin>();
    registry.register::<Aggregate>();
    registry.register::<HashAggregate>();
    registry.register::<Window>();
    registry.register::<Sort>();
    registry.register::<PartitionSort>();
    registry.register::<Presorted>();
    registry.register::<Limit>();
    registry.register::<SetOperation>();
    registry.register::<Exchange>();
    registry.register::<Hint>();
    registry.register::<Opaque>();
    registry.register::<Ref>();
    registry.register::<Cut>();
    registry.register::<Sink>();
    registry.register::<Job>();
    registry.register::<StreamScan>();
    registry.register::<StreamCalc>();
    registry.register::<StreamExchange>();
    registry.register::<StreamGroupAggregate>();
    registry.register::<StreamWindowAggregate>();
    registry.register::<StreamJoin>();
    registry.register::<StreamTableJoin>();
    registry.register::<StreamIntervalJoin>();
    registry.register::<StreamTopN>();
    registry.register::<StreamUnion>();
    registry.register::<StreamSink>();
    registry.register::<IndexJoin>();
    registry.register::<PassThrough>();
    registry.register::<HoldError>();
    registry.register::<RaiseError>();
}

fn exactly<'a, const N: usize>(inputs: &[&'a Node]) -> Result<[&'a Node; N], String> {
    inputs.try_into().map_err(|_| format!("it takes {N} inputs, not {}", inputs.len()))
}

fn require_columns(input: &Node, columns: impl IntoIterator<Item = ColumnId>) -> Result<(), String> {
    match columns.into_iter().find(|&column| !input.column_set().contains(column)) {
        Some(missing) => Err(format!("its input lacks column {}", missing.index())),
        None => Ok(()),
    }
}

/// The output of an operator that reads `needed` and passes on every column of its one input.
fn pass_through(inputs: &[&Node], needed: impl IntoIterator<Item = ColumnId>) -> Result<Vec<ColumnId>, String> {
    let [input] = exactly(inputs)?;
    require_columns(input, needed)?;
    Ok(input.columns().to_vec())
}

/// Checks that each input has the columns that are listed for it.
fn require_lists(inputs: &[&Node], lists: &[Vec<ColumnId>]) -> Result<(), String> {
    if inputs.len() != lists.len() {
        return Err(format!("it has {} inputs, but lists columns for {}", inputs.len(), lists.len()));
    }
    inputs.iter().zip(lists).try_for_each(|(input, list)| require_columns(input, list.iter().copied()))
}
