//! The distribution of a number, as equally likely points.

use vaterite_algebra::{ColumnStatistics, ExprId, NodeId};

use super::predicate_estimate::plain_column;
use crate::{Call, ColumnStats, Kind, Result};

const POINTS: usize = 256;

/// Ascending points for a column, perhaps cast, on the scale of [`Value::as_f64`](vaterite_algebra::Value::as_f64).
pub(super) fn from_statistics<K: Kind>(call: &Call<'_, K>, node: NodeId, expr: ExprId) -> Result<Option<Vec<f64>>> {
    let Some(column) = plain_column(call.plan(), expr) else { return Ok(None) };
    Ok(call.ask(ColumnStats, node, column)?.and_then(|statistics| points(&statistics)))
}

fn points(statistics: &ColumnStatistics) -> Option<Vec<f64>> {
    let filled = 1.0 - statistics.null_fraction.unwrap_or(0.0);
    let mut points = Vec::with_capacity(POINTS);
    let mut share_so_far = 0.0;
    for (value, share) in &statistics.most_common {
        share_so_far += share / filled;
        points.resize(((share_so_far * POINTS as f64).round() as usize).min(POINTS), value.as_f64()?);
    }
    let others = POINTS - points.len();
    if others > 0 {
        let bounds: Vec<f64> = match &statistics.histogram[..] {
            [] | [_] => vec![statistics.min.as_ref()?.as_f64()?, statistics.max.as_ref()?.as_f64()?],
            bounds => bounds.iter().map(|bound| bound.as_f64()).collect::<Option<_>>()?,
        };
        points.extend((0..others).map(|point| {
            let place = (point as f64 + 0.5) / others as f64 * (bounds.len() - 1) as f64;
            let bucket = place as usize;
            bounds[bucket] + (bounds[bucket + 1] - bounds[bucket]) * place.fract()
        }));
    }
    points.sort_unstable_by(f64::total_cmp);
    Some(points)
}
