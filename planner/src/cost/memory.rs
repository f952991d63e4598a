//! What an operator may load under a memory limit.

use vaterite_algebra::NodeId;

use super::GuessRisk;
use crate::{Context, Result};

/// A join loads at most this share of the limit whole. Its table takes several times as much.
pub(crate) const HASHED_SHARE: f64 = 1.0 / 16.0;
/// An index takes less. One that does not fit reads the other input once for each of its parts.
pub(crate) const SORTED_SHARE: f64 = 1.0 / 3.0;

/// Whether `input` stays within that `share`, even if the guesses in its estimate are wrong.
pub(crate) fn fits(context: &Context<'_>, input: NodeId, share: f64) -> Result<bool> {
    let Some(limit) = context.strategies.memory_limit else { return Ok(true) };
    let risk = context.query().get(GuessRisk, input)?.value().unwrap_or(1.0);
    Ok(context.pricing().size(context.query(), input)?.bytes() * risk <= limit as f64 * share)
}
