//! What is assumed of rows that are not stored, and of values that are not listed.

use vaterite_algebra::KeyCounts;

/// For the unseen rows of a value, the mean of similar values counts as so many of its own sampled rows.
const PRIOR_ROWS: f32 = 2.0;
/// Likewise for the mean of all rows, in that of similar values.
const PRIOR_ROWS_OF_CLASS: f64 = 8.0;

/// The weight of all rows in each slot of `counts`, from that of each stored row.
///
/// An unseen row weighs as the sampled rows of its value do, or those of values with about as many rows. Before any row
/// is seen, one is `expected` to weigh so much.
pub(super) fn complete(counts: &KeyCounts, of_row: &[f32], uniform_rows: usize, expected: f64) -> Vec<f32> {
    let rows = counts.rows();
    let other = counts.listed();
    let by_slot = |weights: &mut dyn Iterator<Item = f32>| {
        let mut sums = vec![0.0f32; rows.len()];
        counts.slots().iter().zip(weights).for_each(|(&slot, weight)| sums[slot as usize] += weight);
        sums
    };
    let mut sums = vec![0.0f32; rows.len()];
    counts.slots().iter().zip(of_row).for_each(|(&slot, weight)| sums[slot as usize] += weight);
    let table_rows = counts.table_rows();
    if of_row.len() as f64 >= table_rows - 0.5 {
        return sums;
    }

    let uniform = &of_row[..uniform_rows.min(of_row.len())];
    let stored = by_slot(&mut of_row.iter().map(|_| 1.0));
    let sampled = by_slot(&mut uniform.iter().map(|_| 1.0));
    let sampled_sums = by_slot(&mut uniform.iter().copied());
    let total = |weights: &[f32]| weights.iter().copied().map(f64::from).sum::<f64>();
    let mean = (total(uniform) + expected) / (uniform.len() as f64 + 1.0);
    let class_of = |slot: usize| (rows[slot].max(1.0) as u64).ilog2() as usize;
    let mut classes = [(mean * PRIOR_ROWS_OF_CLASS, PRIOR_ROWS_OF_CLASS); u64::BITS as usize];
    for slot in 0..other {
        let (sum, count) = &mut classes[class_of(slot)];
        *sum += f64::from(sampled_sums[slot]);
        *count += f64::from(sampled[slot]);
    }
    let of_unseen = |slot: usize| {
        let (sum, count) = classes[class_of(slot)];
        let weight = (sampled_sums[slot] + PRIOR_ROWS * (sum / count) as f32) / (sampled[slot] + PRIOR_ROWS);
        weight * (rows[slot] - stored[slot]).max(0.0)
    };
    let unseen: Vec<f32> = (0..rows.len()).map(of_unseen).collect();

    // Rows that are stored because others refer to them are the heavy ones, so the unseen ones weigh less than the mean.
    let mut discount = 1.0;
    if of_row.len() > uniform.len() {
        let assumed = total(&unseen) + f64::from(unseen[other]) * (counts.other_values() - 1.0);
        discount = ((mean * table_rows - total(of_row)) / assumed.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0) as f32;
    }
    sums.iter_mut().zip(unseen).for_each(|(sum, unseen)| *sum += discount * unseen);
    sums
}

/// `weights` for the slots of `from`, as weights for the equal values of `to`. NULL equals nothing.
///
/// `matches` has the slot in `from` of each listed value of `to`. Of the values that one list lacks, the fewer are
/// taken to be among the more.
pub(super) fn translate(weights: &[f32], from: &KeyCounts, to: &KeyCounts, matches: &[u32]) -> Vec<f32> {
    let listed = &weights[..from.listed()];
    let of_listed = |other: f32| {
        (0..to.listed())
            .map(move |slot| matches.get(slot).and_then(|&it| listed.get(it as usize)).map_or(other, |&it| it))
    };
    if from.other_values() == 0.0 && to.other_values() == 0.0 {
        return of_listed(0.0).chain([0.0, 0.0]).collect();
    }
    let shared = matches.iter().filter(|&&slot| (slot as usize) < listed.len()).count();
    let only_in_from = listed.len().saturating_sub(shared) as f64;
    let only_in_to = to.listed().saturating_sub(shared) as f64;
    let in_neither = (to.other_values() - only_in_from).max(0.0);
    let is_there = (from.other_values() / (only_in_to + in_neither).max(1.0)).min(1.0);
    let of_unlisted = f64::from(weights[from.listed()]) * is_there;

    let unshared = listed.iter().copied().map(f64::from).sum::<f64>() - of_listed(0.0).map(f64::from).sum::<f64>();
    let reaching = unshared.max(0.0) * (to.other_values() / only_in_from.max(1.0)).min(1.0);
    let of_other = (reaching + of_unlisted * in_neither) / to.other_values().max(1.0);
    of_listed(of_unlisted as f32).chain([of_other as f32, 0.0]).collect()
}
