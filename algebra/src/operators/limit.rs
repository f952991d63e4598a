use super::pass_through;
use crate::{ColumnId, Node, Operator, Plan};

/// Skips some rows, and passes on at most so many of the rest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limit {
    /// The rows to skip.
    pub offset: u64,
    /// The most rows to pass on, or `None` for all.
    pub fetch: Option<u64>,
}

impl Limit {
    /// `OFFSET offset LIMIT fetch`.
    pub fn new(offset: u64, fetch: Option<u64>) -> Self {
        Self { offset, fetch }
    }

    /// The rows that come out when `rows` go in.
    pub fn apply(&self, rows: u64) -> u64 {
        rows.saturating_sub(self.offset).min(self.fetch.unwrap_or(u64::MAX))
    }
}

impl Operator for Limit {
    const NAME: &'static str = "Limit";
    const FIELDS: &'static [&'static str] = &["offset", "fetch"];
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        pass_through(inputs, [])
    }

    fn field(&self, name: &str, _: &Plan) -> Option<f64> {
        match name {
            "offset" => Some(self.offset as f64),
            "fetch" => Some(self.fetch.map_or(f64::INFINITY, |fetch| fetch as f64)),
            _ => None,
        }
    }

    fn describe(&self, _: &Plan) -> String {
        match (self.fetch, self.offset) {
            (Some(fetch), 0) => fetch.to_string(),
            (Some(fetch), offset) => format!("{fetch} offset {offset}"),
            (None, offset) => format!("offset {offset}"),
        }
    }
}
