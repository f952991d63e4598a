//! The constants that stand in for missing statistics. Whatever rests on one has [`Source::Default`](crate::Source).

/// The rows of a table of unknown size: large enough not to be chosen as the small side of anything.
pub const TABLE_ROWS: f64 = 1_000_000.0;
/// The share of rows that equal a constant, as in System R.
pub const EQUAL: f64 = 0.1;
/// The share of rows on one side of a bound, as in System R: queries tend to ask for the smaller part.
pub const RANGE: f64 = 1.0 / 3.0;
/// The share of rows that match a pattern: about as narrow as an equality.
pub const LIKE: f64 = 0.1;
/// The share of NULLs in a column that a query tests for them.
pub const NULL: f64 = 0.1;
/// The share of rows that pass a predicate about which nothing is known.
pub const PREDICATE: f64 = 0.5;
/// The distinct values of a column as a share of the rows: grouping is usually meant to shrink.
pub const DISTINCT: f64 = 0.1;
/// The distinct values of a column, at least, as in PostgreSQL: in a small table every row tends to differ.
pub const FEWEST_DISTINCT: f64 = 200.0;
/// The bytes of a value of variable size: a short string with its offset.
pub const WIDTH: f64 = 20.0;
/// The bytes that are worth a partition of their own: about a Parquet row group.
pub const PARTITION_BYTES: f64 = 128.0 * 1024.0 * 1024.0;
