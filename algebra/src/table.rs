//! Tables: their columns, their declared constraints and their statistics.

use std::sync::Arc;

use crate::{DataType, Error, Handle, Result, TableStatistics, Watermark};

/// A table as the catalog describes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table {
    /// The name, by which foreign keys refer to it.
    pub name: Arc<str>,
    /// The columns. Constraints and statistics name them by position.
    pub columns: Vec<TableColumn>,
    /// Primary keys and unique constraints.
    pub keys: Vec<TableKey>,
    /// References to other tables.
    pub foreign_keys: Vec<ForeignKey>,
    /// The number of rows, if it is promised never to change. Unlike a statistic, it is a fact.
    pub fixed_rows: Option<u64>,
    /// What was measured. It feeds estimates only.
    pub statistics: Arc<TableStatistics>,
    /// What the engine needs in order to read the table.
    pub source: Option<Handle>,
    /// Where its rows come from.
    pub kind: TableKind,
    /// Its event time, if it has one. A plan for streams then reads it as a stream.
    pub watermark: Option<Watermark>,
}

/// Where the rows of a table come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TableKind {
    /// From outside the query.
    #[default]
    Stored,
    /// From the last round of the recursive query that encloses the scan.
    LoopVariable,
    /// From outside the query, over time, and maybe without end.
    Stream,
}

/// A column of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableColumn {
    /// The name.
    pub name: Arc<str>,
    /// The type.
    pub data_type: DataType,
    /// Whether it may hold NULL.
    pub nullability: Nullability,
}

/// Whether a column may hold NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Nullability {
    /// It may.
    Nullable,
    /// It never does.
    NotNull,
}

/// Whether a constraint can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Enforcement {
    /// The user promises that it holds, so it is a fact.
    Enforced,
    /// The data may violate it, so it feeds estimates only.
    NotEnforced,
}

/// What a key says about NULLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KeyKind {
    /// `PRIMARY KEY`: its columns hold no NULL.
    Primary,
    /// `UNIQUE`: rows with a NULL in one of its columns may repeat.
    Unique,
}

/// Columns whose values identify a row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TableKey {
    /// Positions in the table.
    pub columns: Vec<usize>,
    /// What it says about NULLs.
    pub kind: KeyKind,
    /// Whether it is a fact.
    pub enforcement: Enforcement,
}

/// Columns whose values, unless one is NULL, occur in another table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ForeignKey {
    /// Positions in this table.
    pub columns: Vec<usize>,
    /// The name of the table referred to.
    pub parent: Arc<str>,
    /// The matching positions in that table.
    pub parent_columns: Vec<usize>,
    /// Whether it is a fact.
    pub enforcement: Enforcement,
}

impl TableKey {
    /// A key on the columns at these positions.
    pub fn new(columns: Vec<usize>, kind: KeyKind, enforcement: Enforcement) -> Self {
        Self { columns, kind, enforcement }
    }
}

impl ForeignKey {
    /// A reference from `columns` to `parent_columns` of the table named `parent`.
    pub fn new(columns: Vec<usize>, parent: &str, parent_columns: Vec<usize>, enforcement: Enforcement) -> Self {
        Self { columns, parent: parent.into(), parent_columns, enforcement }
    }
}

impl Table {
    /// A table of unknown size, without columns.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            columns: Vec::new(),
            keys: Vec::new(),
            foreign_keys: Vec::new(),
            fixed_rows: None,
            statistics: Arc::default(),
            source: None,
            kind: TableKind::Stored,
            watermark: None,
        }
    }

    /// Appends a column.
    #[must_use]
    pub fn with_column(mut self, name: &str, data_type: DataType, nullability: Nullability) -> Self {
        self.columns.push(TableColumn { name: name.into(), data_type, nullability });
        self
    }

    /// Declares an enforced key on the named columns.
    pub fn with_key(mut self, kind: KeyKind, columns: &[&str]) -> Result<Self> {
        let positions = columns.iter().map(|name| self.position(name)).collect::<Result<_>>()?;
        self.keys.push(TableKey::new(positions, kind, Enforcement::Enforced));
        Ok(self)
    }

    /// Sets the measured number of rows.
    #[must_use]
    pub fn with_rows(mut self, rows: f64) -> Self {
        Arc::make_mut(&mut self.statistics).rows = Some(rows);
        self
    }

    /// The position of the named column.
    pub fn position(&self, name: &str) -> Result<usize> {
        let names = || self.columns.iter().map(|column| &*column.name);
        names().position(|other| other == name).ok_or_else(|| Error::unknown_column(name, names()))
    }

    /// Whether the column at `position` is declared `NOT NULL` or is part of an enforced primary key.
    pub fn is_not_null(&self, position: usize) -> bool {
        self.columns.get(position).is_some_and(|column| column.nullability == Nullability::NotNull)
            || self.keys.iter().any(|key| {
                (key.kind, key.enforcement) == (KeyKind::Primary, Enforcement::Enforced)
                    && key.columns.contains(&position)
            })
    }
}
