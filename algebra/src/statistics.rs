//! What was measured about a table. Data changes, so none of it is ever a fact.

use std::sync::Arc;

use crate::{KeyFrequencies, Sample, Value};

/// Measurements of a table. Anything may be missing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableStatistics {
    /// The number of rows.
    pub rows: Option<f64>,
    /// One entry for each column, by position; it may be shorter than the table is wide.
    pub columns: Vec<ColumnStatistics>,
    /// Sets of columns, by position, that were unique when they were measured, though nobody promised it.
    pub likely_keys: Vec<Vec<usize>>,
    /// Sets of several columns, by position, each with its number of distinct combinations that hold no NULL.
    pub combinations: Vec<(Vec<usize>, f64)>,
    /// Sampled rows.
    pub sample: Option<Arc<dyn Sample>>,
    /// How often each value of a join key occurs.
    pub frequencies: Option<Arc<dyn KeyFrequencies>>,
}

/// Measurements of a column. Anything may be missing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ColumnStatistics {
    /// The share of rows that hold NULL, from 0 to 1.
    pub null_fraction: Option<f64>,
    /// The number of distinct values, NULL not counted.
    pub distinct: Option<f64>,
    /// The least value.
    pub min: Option<Value>,
    /// The greatest value.
    pub max: Option<Value>,
    /// The mean bytes that a row spends on this column, uncompressed.
    pub average_width: Option<f64>,
    /// The most common values, each with the share of all rows that hold it.
    pub most_common: Vec<(Value, f64)>,
    /// Ascending bounds that cut the remaining values into buckets with equally many rows.
    pub histogram: Vec<Value>,
}
