//! Recorded statistics, for a table whose rows have changed since.

use vaterite_algebra::{ColumnStatistics, TableStatistics, Value};

/// A table that has grown or shrunk by more than this factor is no longer the one that was analyzed.
const MOST_GROWTH: f64 = 2.0;
/// A column with a value for at least this share of the rows gains values as its table gains rows.
const LEAST_GROWING_SHARE: f64 = 0.1;
/// A sample that misses more than this share of the rows is not trusted.
const MOST_UNSEEN_SHARE: f64 = 0.1;
const COMPARED_LETTERS: usize = 8;

/// By what factor the rows have changed, unless that is too much. Without a new count, they are taken to be as many.
pub(crate) fn growth(recorded_rows: u64, now: &TableStatistics) -> Option<f64> {
    let growth = now.rows.map_or(1.0, |rows| rows.max(1.0) / recorded_rows.max(1) as f64);
    (MOST_GROWTH.recip()..=MOST_GROWTH).contains(&growth).then_some(growth)
}

/// Whether the column may have many values that its histogram and the sample lack.
pub(crate) fn has_moved(recorded: &ColumnStatistics, now: &ColumnStatistics, growth: f64) -> bool {
    let differ = |recorded: &Option<Value>, now: &Option<Value>| match (recorded, now) {
        // Footers cut long text short, and may raise its last letter.
        (Some(Value::Text(a)), Some(Value::Text(b))) => {
            a.chars().zip(b.chars()).take(COMPARED_LETTERS).any(|(a, b)| a != b)
        }
        (Some(a), Some(b)) => a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| a != b),
        // Nothing tells what the new rows hold.
        (Some(_), None) => growth > 1.0 + MOST_UNSEEN_SHARE,
        (None, _) => false,
    };
    let nulls = recorded.null_fraction.zip(now.null_fraction);
    differ(&recorded.min, &now.min)
        || differ(&recorded.max, &now.max)
        || nulls.is_some_and(|(a, b)| (a - b).abs() > MOST_UNSEEN_SHARE)
}

pub(crate) fn adjust_column(column: &mut ColumnStatistics, now: &ColumnStatistics, recorded_rows: u64, growth: f64) {
    if has_moved(column, now, growth) {
        column.min.clone_from(&now.min);
        column.max.clone_from(&now.max);
        column.most_common.clear();
        column.histogram.clear();
    }
    column.null_fraction = now.null_fraction.or(column.null_fraction);
    if let Some(distinct) = column.distinct.as_mut().filter(|it| **it >= LEAST_GROWING_SHARE * recorded_rows as f64) {
        *distinct *= growth;
    }
}
