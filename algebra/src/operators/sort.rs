use super::pass_through;
use crate::{ColumnId, Node, Operator, Plan};

/// Orders rows. A top-N is a [`Limit`](crate::Limit) over a sort.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sort {
    /// The keys, the most significant first.
    pub keys: Vec<SortKey>,
}

/// One column of an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SortKey {
    /// The column.
    pub column: ColumnId,
    /// Whether small values come first.
    pub direction: Direction,
    /// Where NULLs go.
    pub nulls: NullOrder,
}

/// Whether small values come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// They do.
    Ascending,
    /// Large values do.
    Descending,
}

/// Where NULLs go in an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NullOrder {
    /// Before all values.
    First,
    /// After all values.
    Last,
}

impl SortKey {
    /// An order on `column`.
    pub fn new(column: ColumnId, direction: Direction, nulls: NullOrder) -> Self {
        Self { column, direction, nulls }
    }

    /// Ascending, with NULLs last: SQL's default.
    pub fn ascending(column: ColumnId) -> Self {
        Self::new(column, Direction::Ascending, NullOrder::Last)
    }

    /// Descending, with NULLs first: SQL's default for `DESC`.
    pub fn descending(column: ColumnId) -> Self {
        Self::new(column, Direction::Descending, NullOrder::First)
    }

    pub(super) fn describe_all(keys: &[Self], plan: &Plan) -> String {
        let describe = |key: &Self| {
            let suffix = match (key.direction, key.nulls) {
                (Direction::Ascending, NullOrder::Last) => "",
                (Direction::Ascending, NullOrder::First) => " NULLS FIRST",
                (Direction::Descending, NullOrder::First) => " DESC",
                (Direction::Descending, NullOrder::Last) => " DESC NULLS LAST",
            };
            format!("{}{suffix}", plan.label(key.column))
        };
        keys.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

impl Sort {
    /// A sort by `keys`.
    pub fn new(keys: Vec<SortKey>) -> Self {
        Self { keys }
    }
}

impl Operator for Sort {
    const NAME: &'static str = "Sort";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        pass_through(inputs, self.keys.iter().map(|key| key.column))
    }

    fn describe(&self, plan: &Plan) -> String {
        SortKey::describe_all(&self.keys, plan)
    }
}
