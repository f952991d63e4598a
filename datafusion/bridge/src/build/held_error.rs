//! The operators that hold the error of a subquery, and raise it.

use hashbrown::HashMap;
use vaterite_algebra::{ColumnId, Need, NodeId};

use super::request::Request;
use super::subplan::Subplan;
use super::{Builder, ProberSource};
use crate::Result;
use crate::operators::held_error::{HoldError, PendingError, RaiseError};
use crate::operators::relay::Relay;

impl<'a> Builder<'a> {
    pub(crate) fn with_prober(self, prober: &'a ProberSource<'a>) -> Self {
        Self { prober: Some(prober), ..self }
    }

    /// Those of the operators so far, by their flags. Stream operators above them must share them.
    pub fn pending_errors(&self) -> HashMap<ColumnId, PendingError> {
        self.pending_errors.clone()
    }

    pub(super) async fn hold_error(&mut self, need: Need, input: NodeId, request: Request) -> Result<Subplan> {
        let rows = self.node(input, request).await?;
        let (pending, outer_rows) = match (need, self.prober) {
            (Need::Flag(flag), _) => (self.pending_errors.entry(flag).or_default().clone(), None),
            (Need::Rows(outer), Some(prober)) => (PendingError::default(), Some((prober(), outer))),
            // Nothing could find out that it is not needed.
            (Need::Rows(_), None) => return Ok(rows),
        };
        Ok(Subplan { operator: HoldError { pending, outer_rows }.over(rows.operator), ..rows })
    }

    pub(super) async fn raise_error(&mut self, flag: ColumnId, input: NodeId, request: Request) -> Result<Subplan> {
        let rows = self.node(input, request.and_columns([flag])).await?;
        let pending = self.pending_errors.entry(flag).or_default().clone();
        let raise = RaiseError { pending, flag: rows.position(flag)? };
        Ok(Subplan { operator: raise.over(rows.operator), ..rows })
    }
}
