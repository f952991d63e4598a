//! Distinct counts, from how often values repeat in a sample.

use super::Sampled;
use super::cache::{Path, PerRow};
use super::view::follow_all;
use crate::estimation::Repeats;
use crate::{Call, DistinctRowCount, Estimate, Result, Source};

/// Spreads the codes of the columns so far over all bits.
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
        Some((member.path.clone(), PerRow(member.sample.codes(position)?)))
    };
    let Some(columns) = call.args().iter().map(coded).collect::<Option<Vec<_>>>() else { return Ok(prior) };
    let sampled = view.count(view.passing());
    if columns.is_empty() || sampled == 0 {
        return Ok(prior);
    }
    let repeats =
        call.query().sample_cache().repeats.get_or((columns, view.passing().clone(), sampled), |(columns, ..)| {
            Repeats::count(combinations(columns, &view.sampled(view.passing())))
        });
    // Correlation and skew only ever lower the count, so the prior is a ceiling unless the sample refutes it.
    let ceiling = expected.max(repeats.blend_at_least(view.coverage(), expected));
    Ok(Estimate::new(repeats.blend(view.coverage(), expected).min(ceiling), Source::Sample))
}

/// For each of `rows`, a number that is equal where all `columns` are. It is as small as their codes allow.
fn combinations(columns: &[(Path, PerRow)], rows: &[u32]) -> Vec<u64> {
    let mut combined = vec![0u64; rows.len()];
    let mut range = Some(1u64);
    for of_one_table in columns.chunk_by(|a, b| a.0 == b.0) {
        let reached = follow_all(&of_one_table[0].0, rows.to_vec());
        for (_, PerRow(codes)) in of_one_table {
            let own: Vec<u32> = reached.iter().map(|&row| codes.get(row as usize).copied().unwrap_or(0)).collect();
            let radix = u64::from(own.iter().copied().fold(0, u32::max)) + 1;
            range = range.and_then(|range| range.checked_mul(radix));
            let pairs = combined.iter_mut().zip(own);
            match range {
                Some(_) => pairs.for_each(|(all, code)| *all = *all * radix + u64::from(code)),
                None => pairs.for_each(|(all, code)| *all = all.wrapping_mul(MIXER).rotate_left(32) ^ u64::from(code)),
            }
        }
    }
    combined
}
