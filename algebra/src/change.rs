//! What a row of a stream does to the relation that the stream stands for.

use std::fmt;

/// What a row of a stream does to the relation. It displays as `+I`, `-U`, `+U` or `-D`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChangeKind {
    /// The row is added.
    Insert,
    /// The row is taken back. The next change is its [`UpdateAfter`](Self::UpdateAfter).
    UpdateBefore,
    /// The row takes the place of the one before it or, where that is left out, of the one with its key.
    UpdateAfter,
    /// The row is taken back.
    Delete,
}

impl ChangeKind {
    /// Whether it takes a row back.
    #[inline]
    pub const fn retracts(self) -> bool {
        matches!(self, Self::UpdateBefore | Self::Delete)
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Insert => "+I",
            Self::UpdateBefore => "-U",
            Self::UpdateAfter => "+U",
            Self::Delete => "-D",
        })
    }
}

/// A set of [`ChangeKind`]s. It always holds [`ChangeKind::Insert`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ChangeKinds(u8);

impl ChangeKinds {
    /// Rows are only added.
    pub const INSERTS: Self = Self(1);
    /// Every kind.
    pub const ALL: Self = Self(0b1111);

    /// Whether `kind` is among them.
    pub const fn contains(self, kind: ChangeKind) -> bool {
        self.0 & (1 << kind as u8) != 0
    }

    /// Whether rows are only added.
    pub const fn is_insert_only(self) -> bool {
        self.0 == Self::INSERTS.0
    }

    /// Whether a row may take the place of another.
    pub const fn has_updates(self) -> bool {
        self.contains(ChangeKind::UpdateAfter)
    }

    /// Whether a row may go with none in its place.
    pub const fn has_deletes(self) -> bool {
        self.contains(ChangeKind::Delete)
    }

    /// The same with both rows of an update, or with neither.
    #[must_use]
    pub const fn with_updates(self, present: bool) -> Self {
        self.with(ChangeKind::UpdateBefore, present).with(ChangeKind::UpdateAfter, present)
    }

    /// The same with deletes, or without.
    #[must_use]
    pub const fn with_deletes(self, present: bool) -> Self {
        self.with(ChangeKind::Delete, present)
    }

    /// The same, for a reader that finds the old row of an update by its key.
    #[must_use]
    pub const fn without_update_before(self) -> Self {
        self.with(ChangeKind::UpdateBefore, false)
    }

    /// The kinds of both.
    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The kinds, in the order `+I`, `-U`, `+U`, `-D`.
    pub fn iter(self) -> impl Iterator<Item = ChangeKind> {
        use ChangeKind::{Delete, Insert, UpdateAfter, UpdateBefore};
        [Insert, UpdateBefore, UpdateAfter, Delete].into_iter().filter(move |&kind| self.contains(kind))
    }

    const fn with(self, kind: ChangeKind, present: bool) -> Self {
        Self(self.0 & !(1 << kind as u8) | (present as u8) << kind as u8)
    }
}

impl fmt::Display for ChangeKinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.iter().map(|kind| kind.to_string()).collect::<Vec<_>>().join(" "))
    }
}

impl fmt::Debug for ChangeKinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
