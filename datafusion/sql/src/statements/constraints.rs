//! Constraints as SQL declares them. They are taken out of a statement before DataFusion's binder sees it.

use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{
    self, ColumnDef, ColumnOption, ConstraintCharacteristics, Ident, IndexColumn, NullsDistinctOption, ObjectName,
    TableConstraint,
};
use vaterite_algebra::{Enforcement, KeyKind};

use crate::syntax::TimeClause;
use crate::{Error, Result};

/// A constraint whose names are not resolved yet.
pub(super) struct Declared {
    pub(super) columns: Vec<Ident>,
    pub(super) promise: Promise,
    pub(super) enforcement: Enforcement,
    /// How many columns are defined ahead of it, if it is not added later.
    pub(super) position: Option<usize>,
}

pub(super) enum Promise {
    Key(KeyKind),
    Time(TimeClause),
    /// Without columns, it refers to the primary key.
    Reference {
        parent: ObjectName,
        columns: Vec<Ident>,
    },
}

/// Removes the constraints of a `CREATE TABLE` or `CREATE EXTERNAL TABLE`. `NOT NULL` stays.
pub(super) fn take(statement: &mut parser::Statement) -> Result<Vec<Declared>> {
    let (columns, constraints) = match statement {
        parser::Statement::CreateExternalTable(create) => (&mut create.columns, &mut create.constraints),
        parser::Statement::Statement(inner) => match &mut **inner {
            ast::Statement::CreateTable(create) => (&mut create.columns, &mut create.constraints),
            _ => return Ok(Vec::new()),
        },
        _ => return Ok(Vec::new()),
    };
    let mut declared = Vec::new();
    for column in &mut *columns {
        take_from_column(column, &mut declared)?;
    }
    for constraint in constraints.drain(..) {
        let found = Declared::of(&constraint)?;
        let is_ahead = |column: &ColumnDef| found.columns.first().is_some_and(|it| column.name.span < it.span);
        declared.push(Declared { position: Some(columns.partition_point(is_ahead)), ..found });
    }
    Ok(declared)
}

fn take_from_column(column: &mut ColumnDef, declared: &mut Vec<Declared>) -> Result<()> {
    for definition in std::mem::take(&mut column.options) {
        let constraint = match definition.option {
            ColumnOption::PrimaryKey(key) => TableConstraint::PrimaryKey(key),
            ColumnOption::Unique(key) => TableConstraint::Unique(key),
            ColumnOption::ForeignKey(key) => TableConstraint::ForeignKey(key),
            ColumnOption::Check(check) => TableConstraint::Check(check),
            _ => {
                column.options.push(definition);
                continue;
            }
        };
        declared.push(Declared { columns: vec![column.name.clone()], ..Declared::of(&constraint)? });
    }
    Ok(())
}

impl Declared {
    pub(super) fn of(constraint: &TableConstraint) -> Result<Self> {
        let (columns, promise, characteristics) = match constraint {
            TableConstraint::PrimaryKey(key) => {
                (names(&key.columns)?, Promise::Key(KeyKind::Primary), key.characteristics)
            }
            TableConstraint::Unique(key)
                if let Some(clause) = key.name.as_ref().and_then(|name| TimeClause::named(&name.value)) =>
            {
                (names(&key.columns)?, Promise::Time(clause), None)
            }
            TableConstraint::Unique(key) if key.nulls_distinct != NullsDistinctOption::NotDistinct => {
                (names(&key.columns)?, Promise::Key(KeyKind::Unique), key.characteristics)
            }
            TableConstraint::ForeignKey(key) => {
                let parent = key.foreign_table.clone();
                let columns = key.referred_columns.clone();
                (key.columns.clone(), Promise::Reference { parent, columns }, key.characteristics)
            }
            other => return Err(Error::unsupported(format!("the constraint `{other}`"))),
        };
        let enforcement = match characteristics {
            Some(ConstraintCharacteristics { enforced: Some(false), .. }) => Enforcement::NotEnforced,
            _ => Enforcement::Enforced,
        };
        Ok(Self { columns, promise, enforcement, position: None })
    }
}

fn names(columns: &[IndexColumn]) -> Result<Vec<Ident>> {
    let name = |column: &IndexColumn| match &column.column.expr {
        ast::Expr::Identifier(name) => Ok(name.clone()),
        other => Err(Error::unsupported(format!("a key on the expression `{other}`"))),
    };
    columns.iter().map(name).collect()
}
