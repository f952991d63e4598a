//! Distinct counts, from how often values repeat in a sample.

use super::Sampled;
use crate::estimation::Repeats;
use crate::{Call, DistinctRowCount, Estimate, Result, Source};

/// Spreads the codes of the columns so far over all bits. It leaves the code of a single column as small as it is.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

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
    let mut rows = Vec::with_capacity(view.count(view.passing()));
    rows.extend(view.sampled(view.passing()));
    let mut combinations = vec![0u64; rows.len()];
    for (member, codes) in &columns {
        for (combination, &row) in combinations.iter_mut().zip(&rows) {
            let code = codes.get(member.row(row) as usize).copied().unwrap_or(0);
            *combination = combination.wrapping_mul(MIXER).rotate_left(32) ^ u64::from(code);
        }
    }
    let repeats = Repeats::count(combinations);
    // Correlation and skew only ever lower the count, so the prior is a ceiling unless the sample refutes it.
    let ceiling = expected.max(repeats.blend_at_least(view.coverage(), expected));
    Ok(Estimate::new(repeats.blend(view.coverage(), expected).min(ceiling), Source::Sample))
}
