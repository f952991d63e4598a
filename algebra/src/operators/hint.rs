use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::pass_through;
use crate::{ColumnId, ColumnSet, Node, NodeId, Operator, Plan};

/// What the user says about the size of a sub-plan. Each figure replaces the estimate, and none is a fact.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Hints {
    /// The number of rows.
    pub rows: Option<f64>,
    /// The bytes of all rows.
    pub bytes: Option<f64>,
    /// The mean bytes of a row.
    pub width: Option<f64>,
    /// The share of its input that the sub-plan's topmost filter keeps. `rows` takes precedence.
    pub filter_factor: Option<f64>,
}

impl Hints {
    /// States the number of rows.
    #[must_use]
    pub fn with_rows(self, rows: f64) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// States the bytes of all rows.
    #[must_use]
    pub fn with_bytes(self, bytes: f64) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// States the mean bytes of a row.
    #[must_use]
    pub fn with_width(self, width: f64) -> Self {
        Self { width: Some(width), ..self }
    }

    /// States the share of rows that the topmost filter keeps.
    #[must_use]
    pub fn with_filter_factor(self, filter_factor: f64) -> Self {
        Self { filter_factor: Some(filter_factor), ..self }
    }

    fn named(&self) -> [(&'static str, Option<f64>); 4] {
        [("rows", self.rows), ("bytes", self.bytes), ("width", self.width), ("filter_factor", self.filter_factor)]
    }

    fn bits(&self) -> [Option<u64>; 4] {
        self.named().map(|(_, figure)| figure.map(f64::to_bits))
    }
}

impl PartialEq for Hints {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Hints {}

impl Hash for Hints {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

/// Passes its input on, and overrides the estimates of its size. Make one with [`Builder::hint`](crate::Builder::hint).
///
/// Column pruning passes it. Filters and join reordering do not, so the figures keep their meaning.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Hint {
    /// The figures.
    pub hints: Hints,
    /// The rows that a filter factor is a share of. It is kept as it was written, since rules move filters.
    pub unfiltered: NodeId,
    /// The relations that are joined first, in this order. Each has its name, and its columns as they were written.
    pub leading: Vec<(Arc<str>, ColumnSet)>,
}

impl Operator for Hint {
    const NAME: &'static str = "Hint";
    child_of_any_node!();

    fn output(&self, inputs: &[&Node]) -> Result<Vec<ColumnId>, String> {
        for (name, figure) in self.hints.named() {
            if let Some(figure) = figure.filter(|figure| !(0.0..f64::INFINITY).contains(figure)) {
                return Err(format!("{name} must be finite and not negative, not {figure}"));
            }
        }
        pass_through(inputs, [])
    }

    fn describe(&self, _: &Plan) -> String {
        let stated = self.hints.named().into_iter().filter_map(|(name, figure)| Some(format!("{name} {}", figure?)));
        let names: Vec<&str> = self.leading.iter().map(|(name, _)| &**name).collect();
        let order = (!names.is_empty()).then(|| format!("leading {}", names.join(" ")));
        stated.chain(order).collect::<Vec<_>>().join(", ")
    }
}
