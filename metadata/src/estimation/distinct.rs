//! How distinct values survive sampling, filtering and joining.

/// The expected number of distinct values among `draws` independent draws from `domain` equally likely ones.
///
/// ```
/// # use vaterite_metadata::estimation::distinct_after_draws;
/// assert_eq!(distinct_after_draws(1e19, 500.0).round(), 500.0);
/// assert_eq!(distinct_after_draws(4.0, 500.0).round(), 4.0);
/// ```
pub fn distinct_after_draws(domain: f64, draws: f64) -> f64 {
    if domain <= 1.0 || draws <= 1.0 {
        return domain.min(draws).max(0.0);
    }
    // Written with `ln_1p` and `exp_m1`, since `1 - 1 / domain` rounds to 1 for a large domain.
    (-domain * (draws * (-1.0 / domain).ln_1p()).exp_m1()).min(draws)
}

/// The expected number of values left when `rows` with `distinct` equally common values shrink to `kept` at random.
pub fn distinct_after_thinning(distinct: f64, rows: f64, kept: f64) -> f64 {
    if kept >= rows || distinct <= 1.0 || kept <= 1.0 {
        return distinct.min(kept).max(0.0);
    }
    if distinct >= rows {
        return kept;
    }
    // Each value is then lost with odds below one in a billion.
    if kept > 21.0 * distinct {
        return distinct;
    }
    (-distinct * (rows / distinct * (-kept / rows).ln_1p()).exp_m1()).min(kept)
}

/// The number of values that the keys of an equi-join are drawn from: one in so many pairs of rows matches.
///
/// Each side is given as its key's number of values before any filter, if known, and its rows now.
pub fn join_key_domain(left: (Option<f64>, f64), right: (Option<f64>, f64)) -> f64 {
    // `kinds/links.rs` has the same as formulas.
    let domain = match (left, right) {
        ((Some(left), left_rows), (Some(right), right_rows)) => {
            let ((fewer, its_rows), (more, other_rows)) = if left < right {
                ((left, left_rows), (right, right_rows))
            } else {
                ((right, right_rows), (left, left_rows))
            };
            // Many rows over few values refer to a part of a larger table, as sales do to a calendar.
            // A filter on that table is taken to aim at the part in use.
            let refers_to_a_part = its_rows >= 2.0 * fewer;
            if refers_to_a_part { fewer.max(more.min(other_rows)) } else { more }
        }
        ((Some(known), _), _) | (_, (Some(known), _)) => known,
        // The smaller side is taken for a key.
        ((None, left_rows), (None, right_rows)) => left_rows.min(right_rows),
    };
    domain.max(1.0)
}
