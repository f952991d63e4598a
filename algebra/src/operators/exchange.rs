use super::pass_through;
use crate::{ColumnId, Node, Operator, Plan};

/// Moves rows between parallel partitions. The relation stays the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Exchange {
    /// Where the rows go.
    pub distribution: Distribution,
}

/// How the rows of a relation are spread over parallel partitions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Distribution {
    /// In no known way.
    Any,
    /// All in one partition.
    Single,
    /// Rows that agree on these columns are in one partition, chosen by their hash.
    Hash(Vec<ColumnId>),
    /// Each partition holds one range of these columns.
    Range(Vec<ColumnId>),
    /// Evenly, whatever their values.
    RoundRobin,
    /// Each partition holds every row.
    Broadcast,
}

impl Distribution {
    /// The columns that decide a row's partition.
    pub fn columns(&self) -> &[ColumnId] {
        match self {
            Self::Hash(columns) | Self::Range(columns) => columns,
            _ => &[],
        }
    }
}

impl Exchange {
    /// An exchange that establishes `distribution`.
    pub fn new(distribution: Distribution) -> Self {
        Self { distribution }
    }
}

impl Operator for Exchange {
    const NAME: &'static str = "Exchange";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        pass_through(inputs, self.distribution.columns().iter().copied())
    }

    fn describe(&self, plan: &Plan) -> String {
        let columns = plan.show_columns(self.distribution.columns().iter().copied());
        match self.distribution {
            Distribution::Any => "any".to_owned(),
            Distribution::Single => "single".to_owned(),
            Distribution::Hash(_) => format!("hash [{columns}]"),
            Distribution::Range(_) => format!("range [{columns}]"),
            Distribution::RoundRobin => "round robin".to_owned(),
            Distribution::Broadcast => "broadcast".to_owned(),
        }
    }
}
