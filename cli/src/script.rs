//! SQL from the command line, a file or standard input.

use std::io;
use std::path::Path;

use vaterite_datafusion::{Error, Statement};

use crate::arguments::Input;
use crate::failure::Failure;

/// Statements, and what errors call their source.
pub(crate) struct Script {
    pub(crate) name: String,
    pub(crate) statements: Vec<Statement>,
}

impl Script {
    pub(crate) fn of(input: &Input) -> Result<Self, Failure> {
        match (&input.file, &input.sql) {
            (Some(path), _) => Self::read(path),
            (None, sql) => Ok(Self::inline(sql.as_deref().unwrap_or(""))),
        }
    }

    pub(crate) fn inline(sql: &str) -> Self {
        Self { name: "<sql>".into(), statements: Statement::split(sql) }
    }

    pub(crate) fn read(path: &Path) -> Result<Self, Failure> {
        let (name, statements) = match path.to_str() {
            Some("-") => ("<stdin>".to_owned(), Statement::read(io::stdin())),
            _ => (path.display().to_string(), std::fs::File::open(path).and_then(Statement::read)),
        };
        match statements {
            Ok(statements) => Ok(Self { name, statements }),
            Err(cause) => Err(Failure::Unreadable { name, cause }),
        }
    }

    pub(crate) fn blame(&self, statement: &Statement) -> impl Fn(Error) -> Failure {
        let start = statement.place();
        move |cause| Failure::Statement { script: self.name.clone(), place: cause.place().unwrap_or(start), cause }
    }
}
