//! SQL from the command line, a file or standard input.

use std::io;
use std::path::Path;

use vaterite_datafusion::{Error, Place, Statement};

use crate::arguments::Input;
use crate::failure::{Cause, Failure};

/// Statements, and the name of their source.
pub struct Script {
    /// The path of the file, `<stdin>` or `<sql>`.
    pub name: String,
    /// The statements, in order.
    pub statements: Vec<Statement>,
}

impl Script {
    /// The script that the arguments give or name.
    pub fn of(input: &Input) -> Result<Self, Failure> {
        match (&input.file, &input.sql) {
            (Some(path), _) => Self::read(path),
            (None, sql) => Ok(Self::inline(sql.as_deref().unwrap_or(""))),
        }
    }

    /// A script given as text.
    pub fn inline(sql: &str) -> Self {
        Self { name: "<sql>".into(), statements: Statement::split(sql) }
    }

    /// Reads a file, or for `-` standard input.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let (name, statements) = match path.to_str() {
            Some("-") => ("<stdin>".to_owned(), Statement::read(io::stdin())),
            _ => (path.display().to_string(), std::fs::File::open(path).and_then(Statement::read)),
        };
        match statements {
            Ok(statements) => Ok(Self { name, statements }),
            Err(cause) => Err(Failure::Unreadable { name, cause }),
        }
    }

    /// Where `statement` starts, as in `query.sql:2:1`.
    pub fn location(&self, statement: &Statement) -> String {
        format!("{}:{}", self.name, statement.place())
    }

    /// Adds its location to an error of `statement`.
    pub fn blame(&self, statement: &Statement) -> impl Fn(Error) -> Failure {
        let start = statement.place();
        move |cause| self.failure_at(cause.place().unwrap_or(start), cause)
    }

    /// A failure at `place` in this script.
    pub fn failure_at(&self, place: Place, cause: impl Into<Cause>) -> Failure {
        Failure::Statement { script: self.name.clone(), place, cause: cause.into() }
    }
}
