//! Types and their values, as each engine spells them.
//!
//! SQLite has no decimals, dates or booleans. There a decimal is a number of hundredths, a date or a timestamp is ISO
//! text, and a boolean is 0 or 1. Doubles are multiples of a quarter, so that their sums are exact in any order.

use fastrand::Rng;
use rusqlite::types::Value as SqliteValue;

use super::sql::{Dialect, Sql, sql};

const TEXTS: [&str; 8] = ["a", "b", "c", "ab", "B", "é", "a_text_of_over_twelve_bytes", "a_text_of_over_twelve_chars"];
const HUNDREDTHS: [i64; 10] = [100, 110, 0, 199, -50, 200, 1, -100, 26166, 300];
const DATES: [&str; 6] = ["2020-02-29", "2020-03-01", "2020-02-28", "1969-12-31", "2021-01-01", "1970-01-01"];
const TIMES: [&str; 3] = ["00:00:00", "12:00:00", "23:59:59"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Int,
    Text,
    Decimal,
    Double,
    Date,
    Timestamp,
    Boolean,
}

impl Type {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Int => "INT",
            Self::Text => "TEXT",
            Self::Decimal => "DECIMAL(12, 2)",
            Self::Double => "DOUBLE",
            Self::Date => "DATE",
            Self::Timestamp => "TIMESTAMP",
            Self::Boolean => "BOOLEAN",
        }
    }

    pub(super) fn is_numeric(self) -> bool {
        matches!(self, Self::Int | Self::Decimal | Self::Double)
    }

    /// One of at most `distinct` values. They are few, so that they often meet.
    pub(super) fn random(self, rng: &mut Rng, distinct: u8) -> Value {
        let number = rng.u8(..distinct);
        let position = usize::from(number);
        match self {
            Self::Int => Value::Int(number.into()),
            Self::Text => Value::Text(TEXTS[position % TEXTS.len()]),
            Self::Decimal => Value::Decimal(HUNDREDTHS[position % HUNDREDTHS.len()]),
            Self::Double => Value::Double(f64::from(number) * 0.75 - 0.75),
            Self::Date => Value::Date(DATES[position % DATES.len()]),
            Self::Timestamp => Value::Timestamp(DATES[position / 2 % DATES.len()], TIMES[position % TIMES.len()]),
            Self::Boolean => Value::Boolean(position % 2 == 0),
        }
    }

    pub(super) fn null(self) -> Sql {
        sql!["CAST(NULL AS ", self.name(), ")"]
    }

    /// A value of this type from SQLite, as Arrow would show it.
    pub(super) fn show(self, value: SqliteValue) -> String {
        match (self, value) {
            (_, SqliteValue::Null) => "NULL".to_owned(),
            (Self::Decimal, SqliteValue::Integer(hundredths)) => show_decimal(hundredths),
            (Self::Boolean, SqliteValue::Integer(number)) => (number != 0).to_string(),
            // A column of a compound query may turn a whole double into an integer.
            (Self::Double, SqliteValue::Integer(number)) => format!("{number}.0"),
            (_, SqliteValue::Integer(number)) => number.to_string(),
            (_, SqliteValue::Real(number)) => format!("{number:?}"),
            (_, SqliteValue::Text(text)) => text,
            (_, SqliteValue::Blob(bytes)) => format!("{bytes:?}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Value {
    Null,
    Int(i64),
    Text(&'static str),
    /// In hundredths.
    Decimal(i64),
    Double(f64),
    Date(&'static str),
    Timestamp(&'static str, &'static str),
    Boolean(bool),
}

impl Value {
    /// Its text in an `INSERT`, where the column gives the type.
    pub(super) fn text(self, dialect: Dialect) -> String {
        match self {
            Self::Null => "NULL".to_owned(),
            Self::Int(number) => number.to_string(),
            Self::Text(text) | Self::Date(text) => format!("'{text}'"),
            Self::Decimal(hundredths) if dialect == Dialect::Sqlite => hundredths.to_string(),
            Self::Decimal(hundredths) => show_decimal(hundredths),
            Self::Double(number) => format!("{number:?}"),
            Self::Timestamp(date, time) => format!("'{date}T{time}'"),
            Self::Boolean(truth) => truth.to_string(),
        }
    }

    /// Its text in a query.
    pub(super) fn literal(self) -> Sql {
        let text = self.text(Dialect::Vaterite);
        let typed = match self {
            Self::Decimal(_) => format!("CAST({text} AS {})", Type::Decimal.name()),
            Self::Date(_) => format!("DATE {text}"),
            Self::Timestamp(..) => format!("TIMESTAMP {text}"),
            _ => text,
        };
        Sql::either(typed.into(), self.text(Dialect::Sqlite).into())
    }
}

fn show_decimal(hundredths: i64) -> String {
    let sign = if hundredths < 0 { "-" } else { "" };
    format!("{sign}{}.{:02}", hundredths.abs() / 100, hundredths.abs() % 100)
}
