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
    /// Rows that agree on these columns are in one partition, by whatever means.
    Clustered(Vec<ColumnId>),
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
            Self::Hash(columns) | Self::Clustered(columns) | Self::Range(columns) => columns,
            _ => &[],
        }
    }

    /// Whether rows that are spread this way are also spread as `required` says.
    pub fn satisfies(&self, required: &Self) -> bool {
        match (self, required) {
            (_, Self::Any) | (Self::Single, Self::Clustered(_)) => true,
            (Self::Hash(own) | Self::Clustered(own) | Self::Range(own), Self::Clustered(all)) => {
                own.iter().all(|column| all.contains(column))
            }
            _ => self == required,
        }
    }

    /// The same, on the columns that `rename` gives. It is `None` if that gives none for one of them.
    pub fn renamed(&self, rename: impl Fn(ColumnId) -> Option<ColumnId>) -> Option<Self> {
        let columns = self.columns().iter().map(|&column| rename(column)).collect::<Option<_>>()?;
        Some(match self {
            Self::Hash(_) => Self::Hash(columns),
            Self::Clustered(_) => Self::Clustered(columns),
            Self::Range(_) => Self::Range(columns),
            other => other.clone(),
        })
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
            Distribution::Clustered(_) => format!("clustered [{columns}]"),
            Distribution::Range(_) => format!("range [{columns}]"),
            Distribution::RoundRobin => "round robin".to_owned(),
            Distribution::Broadcast => "broadcast".to_owned(),
        }
    }
}
