//! The right answers, from SQLite.

use rusqlite::Connection;

use super::queries::{Order, Query};
use super::sql::Dialect;
use super::tables::{self, Row, TABLES};

/// Rows, each with spaces between its values.
pub(super) type Rows = Vec<String>;

/// A database whose tables are empty.
pub(super) fn connect() -> Connection {
    let connection = Connection::open_in_memory().expect("SQLite needs only memory");
    for table in &TABLES {
        connection.execute_batch(&table.create()).expect("SQLite takes the table");
    }
    connection
}

pub(super) fn insert(connection: &Connection, table: &str, rows: &[Row]) {
    if let Some(statement) = tables::insert(table, rows, Dialect::Sqlite) {
        connection.execute_batch(&statement).expect("SQLite takes the rows");
    }
}

pub(super) fn answer(connection: &Connection, query: &Query, order: Order) -> rusqlite::Result<Rows> {
    let mut statement = connection.prepare(&query.sql.text(Dialect::Sqlite))?;
    let show = |row: &rusqlite::Row<'_>| {
        let values = query.types.iter().enumerate().map(|(column, data_type)| Ok(data_type.show(row.get(column)?)));
        Ok(values.collect::<rusqlite::Result<Vec<_>>>()?.join(" "))
    };
    let rows = statement.query_map([], show)?.collect::<rusqlite::Result<_>>()?;
    Ok(normalized(rows, order))
}

/// Removes what may differ between two right answers: the sign of a zero, and the order unless it is fixed.
pub(super) fn normalized(rows: Rows, order: Order) -> Rows {
    let unsigned = |row: String| {
        let values: Vec<_> = row.split(' ').map(|value| if value == "-0.0" { "0.0" } else { value }).collect();
        values.join(" ")
    };
    let mut rows: Rows = rows.into_iter().map(unsigned).collect();
    if order == Order::Any {
        rows.sort();
    }
    rows
}
