//! Distinct counts, from how often values repeat in a sample.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::Sampled;
use crate::estimation::Repeats;
use crate::{Call, DistinctRowCount, Estimate, Result, Source};

/// Corrects `prior`, which takes columns and predicates as independent, if the node has a view.
#[inline]
pub(crate) fn refine_distinct(call: &Call<'_, DistinctRowCount>, prior: Estimate) -> Result<Estimate> {
    if call.plan().has_samples() { from_repeats(call, prior) } else { Ok(prior) }
}

fn from_repeats(call: &Call<'_, DistinctRowCount>, prior: Estimate) -> Result<Estimate> {
    let (Some(view), Some(expected)) = (call.get(Sampled, call.node())?, prior.value()) else { return Ok(prior) };
    let plan = call.plan();
    let coded = |column| {
        let (member, position) = view.find(plan.widened_column(view.expanded(plan, plan.reference(column))?)?)?;
        Some((member, member.sample.codes(position)?))
    };
    let Some(columns) = call.args().iter().map(coded).collect::<Option<Vec<_>>>() else { return Ok(prior) };
    if columns.is_empty() || view.count(view.passing()) == 0 {
        return Ok(prior);
    }
    let combination = |row| {
        let codes = columns.iter().map(|(member, codes)| codes.get(member.row(row) as usize).copied().unwrap_or(0));
        codes.fold(0, |hash, code| FixedState::default().hash_one((hash, code)))
    };
    let repeats = Repeats::count(view.sampled(view.passing()).map(combination));
    // Correlation and skew only ever lower the count, so the prior is a ceiling unless the sample refutes it.
    let ceiling = expected.max(repeats.blend_at_least(view.coverage(), expected));
    Ok(Estimate::new(repeats.blend(view.coverage(), expected).min(ceiling), Source::Sample))
}
