//! Lists of keys.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use vaterite_algebra::ColumnSet;

/// The known keys of a relation: minimal, the shortest first, and at most [`Keys::MOST`].
///
/// | a | b |
/// |---|---|
/// | 1 | 1 |
/// | 2 | NULL |
/// | NULL | NULL |
///
/// Here `a` is a *strict* key: no two rows agree on it, even if NULL is taken to equal NULL.
/// `b` is only a [`LaxKey`]. The empty set is a strict key if there is at most one row.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Keys(Storage);

/// Cloning allocates in no case.
#[derive(Clone, Default, PartialEq, Eq)]
enum Storage {
    #[default]
    None,
    Short(Key),
    Shared(Arc<[Key]>),
}

/// Columns on which no two rows agree, except rows that have a NULL in one of them.
///
/// That is what `UNIQUE` promises. It is enough for an equi-join, and not enough for `DISTINCT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaxKey<'a>(&'a ColumnSet);

impl<'a> LaxKey<'a> {
    /// The columns, among which rows with a NULL may repeat.
    pub fn nullable_columns(self) -> &'a ColumnSet {
        self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub(crate) strength: Strength,
    pub(crate) columns: ColumnSet,
}

/// The stronger comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    Strict,
    Lax,
}

impl Key {
    pub(crate) fn strict(columns: ColumnSet) -> Self {
        Self { strength: Strength::Strict, columns }
    }

    pub(crate) fn lax(columns: ColumnSet) -> Self {
        Self { strength: Strength::Lax, columns }
    }

    fn implies(&self, other: &Self) -> bool {
        self.strength <= other.strength && self.columns.is_subset(&other.columns)
    }
}

impl Keys {
    /// The most keys that are listed. A relation can have exponentially many.
    pub const MOST: usize = 16;

    /// The keys of a relation with these strict and lax keys.
    pub fn new(strict: impl IntoIterator<Item = ColumnSet>, lax: impl IntoIterator<Item = ColumnSet>) -> Self {
        Self::collect(strict.into_iter().map(Key::strict).chain(lax.into_iter().map(Key::lax)))
    }

    /// The keys of a relation with at most one row.
    pub fn single_row() -> Self {
        Self(Storage::Short(Key::strict(ColumnSet::new())))
    }

    /// The strict keys.
    pub fn strict(&self) -> impl Iterator<Item = &ColumnSet> {
        self.all().iter().filter(|key| key.strength == Strength::Strict).map(|key| &key.columns)
    }

    /// The keys that allow repeated NULLs, and that no strict key implies.
    pub fn lax(&self) -> impl Iterator<Item = LaxKey<'_>> {
        self.all().iter().filter(|key| key.strength == Strength::Lax).map(|key| LaxKey(&key.columns))
    }

    /// Whether `columns` hold a strict key.
    pub fn is_unique(&self, columns: &ColumnSet) -> bool {
        self.strict().any(|key| key.is_subset(columns))
    }

    /// Whether `columns` hold a key of either sort.
    pub fn is_unique_ignoring_nulls(&self, columns: &ColumnSet) -> bool {
        self.all().iter().any(|key| key.columns.is_subset(columns))
    }

    /// Whether there is at most one row.
    pub fn is_single_row(&self) -> bool {
        self.is_unique(&ColumnSet::new())
    }

    #[inline]
    pub(crate) fn all(&self) -> &[Key] {
        match &self.0 {
            Storage::None => &[],
            Storage::Short(key) => std::slice::from_ref(key),
            Storage::Shared(keys) => keys,
        }
    }

    #[inline]
    pub(crate) fn collect(keys: impl IntoIterator<Item = Key>) -> Self {
        let mut keys = keys.into_iter().fuse();
        let Some(first) = keys.next() else { return Self::default() };
        match keys.next() {
            None if (1..=ColumnSet::INLINE).contains(&first.columns.len()) => Self(Storage::Short(first)),
            second => Self::minimal(&mut [first].into_iter().chain(second).chain(keys)),
        }
    }

    fn minimal(keys: &mut dyn Iterator<Item = Key>) -> Self {
        let mut kept = SmallVec::<[Key; 4]>::new();
        for mut key in keys {
            if key.columns.is_empty() {
                key.strength = Strength::Strict;
            }
            if !kept.iter().any(|known| known.implies(&key)) {
                kept.retain(|known| !key.implies(known));
                kept.push(key);
            }
        }
        Self(match &kept[..] {
            [] => Storage::None,
            [only] if only.columns.len() <= ColumnSet::INLINE => Storage::Short(only.clone()),
            _ => {
                kept.sort_unstable_by(|a, b| a.columns.len().cmp(&b.columns.len()).then_with(|| a.cmp(b)));
                Storage::Shared(kept.into_iter().take(Self::MOST).collect())
            }
        })
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.strict()).entries(self.lax()).finish()
    }
}
