//! The text of a query, as a tree that knows how it could be simpler.

use std::rc::Rc;

/// Who reads the text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Vaterite,
    Sqlite,
}

/// A piece of a query.
#[derive(Clone)]
pub(super) enum Sql {
    Text(Rc<str>),
    /// Text for one dialect, which the other leaves out.
    Only(Dialect, Rc<str>),
    Sequence(Rc<[Sql]>),
    /// A piece, and simpler ones that may stand in its place.
    Reducible(Rc<Sql>, Rc<[Sql]>),
}

/// Joins pieces, each of which is an [`Sql`] or text.
macro_rules! sql {
    ($($part:expr),* $(,)?) => {
        $crate::fuzz::sql::Sql::Sequence([$($crate::fuzz::sql::Sql::from($part)),*].into())
    };
}
pub(super) use sql;

impl Sql {
    /// `items`, with commas between them.
    pub(super) fn list(items: impl IntoIterator<Item = Sql>) -> Self {
        Self::Sequence(items.into_iter().flat_map(|item| [", ".into(), item]).skip(1).collect())
    }

    /// A piece that each dialect spells in its own way. Shrinking does not look into it.
    pub(super) fn either(ours: Sql, sqlite: Sql) -> Self {
        let only = |dialect, piece: Sql| Self::Only(dialect, piece.text(dialect).into());
        sql![only(Dialect::Vaterite, ours), only(Dialect::Sqlite, sqlite)]
    }

    /// Lets shrinking put any of `simpler` here. None may give the query more than one right answer.
    pub(super) fn or(self, simpler: impl IntoIterator<Item = Sql>) -> Self {
        Self::Reducible(Rc::new(self), simpler.into_iter().collect())
    }

    /// Lets shrinking leave this out.
    pub(super) fn optional(self) -> Self {
        self.or(["".into()])
    }

    pub(super) fn text(&self, dialect: Dialect) -> String {
        match self {
            Self::Only(reader, _) if *reader != dialect => String::new(),
            Self::Text(text) | Self::Only(_, text) => text.to_string(),
            Self::Sequence(parts) => parts.iter().map(|part| part.text(dialect)).collect(),
            Self::Reducible(full, _) => full.text(dialect),
        }
    }

    /// Each way to simplify one piece, outer pieces first. Some leave a name undefined, and SQLite refuses those.
    pub(super) fn variants(&self) -> Vec<Sql> {
        match self {
            Self::Text(_) | Self::Only(..) => Vec::new(),
            Self::Sequence(parts) => {
                let replace = |position: usize, variant| {
                    let mut parts = parts.to_vec();
                    parts[position] = variant;
                    Self::Sequence(parts.into())
                };
                let at = |position: usize| parts[position].variants().into_iter().map(move |it| replace(position, it));
                (0..parts.len()).flat_map(at).collect()
            }
            Self::Reducible(full, simpler) => {
                let inner = full.variants().into_iter().map(|it| Self::Reducible(Rc::new(it), simpler.clone()));
                simpler.iter().cloned().chain(inner).collect()
            }
        }
    }
}

impl From<&str> for Sql {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Sql {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&Sql> for Sql {
    fn from(piece: &Sql) -> Self {
        piece.clone()
    }
}
