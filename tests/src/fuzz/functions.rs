//! Casts and functions of one argument, with what computes the same in SQLite.

use super::sql::{Dialect, Sql, sql};
use super::values::Type::{self, Boolean, Date, Decimal, Double, Int, Text, Timestamp};

/// In both spellings, `$` stands for the argument.
#[derive(Clone, Copy)]
pub(super) struct Function {
    pub(super) argument: Type,
    pub(super) result: Type,
    ours: &'static str,
    sqlite: &'static str,
}

pub(super) const FUNCTIONS: [Function; 23] = [
    // DataFusion's casts to an integer cut the fraction off.
    Function::new(Decimal, Int, "CAST($ AS INT)", "($ / 100)"),
    Function::new(Double, Int, "CAST($ AS INT)", "CAST($ AS INT)"),
    Function::new(Boolean, Int, "CAST($ AS INT)", "CAST($ AS INT)"),
    Function::new(Text, Int, "length($)", "length($)"),
    Function::new(Date, Int, "EXTRACT(MONTH FROM $)", "CAST(strftime('%m', $) AS INT)"),
    Function::new(Timestamp, Int, "EXTRACT(HOUR FROM $)", "CAST(strftime('%H', $) AS INT)"),
    Function::new(Int, Text, "CAST($ AS TEXT)", "CAST($ AS TEXT)"),
    Function::new(Text, Text, "substr($, 1, 1)", "substr($, 1, 1)"),
    Function::new(Int, Decimal, "CAST($ AS DECIMAL(12, 2))", "($ * 100)"),
    Function::new(Double, Decimal, "CAST($ AS DECIMAL(12, 2))", "CAST(round($ * 100) AS INT)"),
    Function::new(Decimal, Decimal, "abs($)", "abs($)"),
    Function::new(Decimal, Decimal, "(- $)", "(- $)"),
    Function::new(Int, Double, "CAST($ AS DOUBLE)", "CAST($ AS DOUBLE)"),
    Function::new(Double, Double, "abs($)", "abs($)"),
    Function::new(Double, Double, "(- $)", "(- $)"),
    Function::new(Timestamp, Date, "CAST($ AS DATE)", "date($)"),
    Function::new(Date, Date, "($ + INTERVAL '1 day')", "date($, '+1 day')"),
    Function::new(Date, Timestamp, "CAST($ AS TIMESTAMP)", "($ || 'T00:00:00')"),
    Function::new(Timestamp, Timestamp, "date_trunc('day', $)", "strftime('%Y-%m-%dT00:00:00', $)"),
    Function::new(Timestamp, Timestamp, "date_trunc('month', $)", "strftime('%Y-%m-01T00:00:00', $)"),
    Function::new(Timestamp, Timestamp, "($ - INTERVAL '12 hours')", "strftime('%Y-%m-%dT%H:%M:%S', $, '-12 hours')"),
    Function::new(Int, Boolean, "CAST($ AS BOOLEAN)", "($ <> 0)"),
    Function::new(Text, Boolean, "($ LIKE 'a%')", "($ GLOB 'a*')"),
];

/// The casts that DataFusion adds by itself to one side of a comparison.
pub(super) const COERCIONS: [Function; 3] = [
    Function::new(Int, Decimal, "$", "($ * 100)"),
    Function::new(Int, Double, "$", "$"),
    Function::new(Date, Timestamp, "$", "($ || 'T00:00:00')"),
];

impl Function {
    const fn new(argument: Type, result: Type, ours: &'static str, sqlite: &'static str) -> Self {
        Self { argument, result, ours, sqlite }
    }

    pub(super) fn call(self, argument: Sql) -> Sql {
        let halves = |dialect, spelling: &str| {
            let (start, end) = spelling.split_once('$').expect("it has an argument");
            [start, end].map(|half| Sql::Only(dialect, half.into()))
        };
        let [our_start, our_end] = halves(Dialect::Vaterite, self.ours);
        let [sqlite_start, sqlite_end] = halves(Dialect::Sqlite, self.sqlite);
        sql![our_start, sqlite_start, argument, our_end, sqlite_end]
    }
}
