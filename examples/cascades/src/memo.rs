//! The optimizer's own nodes, in groups that may form cycles.

use std::sync::Arc;

use vaterite_metadata::algebra::ColumnStatistics;

/// A position in the memo.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub u32);

/// A column and what was measured about it.
#[derive(Debug, PartialEq)]
pub struct Column {
    /// The table that it belongs to.
    pub table: &'static str,
    /// Its values.
    pub statistics: ColumnStatistics,
}

/// A group, or an operator whose inputs are groups.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// Equivalent operators, the oldest first.
    Group(Vec<Id>),
    /// A table, with its number of rows.
    Read(&'static str, f64),
    /// The rows in which a column has a value.
    Select(Id, Arc<Column>, i64),
    /// Every row and every column.
    Project(Id),
    /// The first rows.
    Top(Id, u32),
    /// The pairs of rows that agree on a column of each side. The right side is loaded into memory.
    Join([Id; 2], [Arc<Column>; 2]),
}

/// All entries. None is ever removed.
#[derive(Debug, Default)]
pub struct Memo(Vec<Entry>);

impl Column {
    /// A column with so many distinct values.
    pub fn new(table: &'static str, distinct: f64) -> Arc<Self> {
        let mut statistics = ColumnStatistics::default();
        statistics.distinct = Some(distinct);
        Arc::new(Self { table, statistics })
    }
}

impl Entry {
    /// The members of a group, or the inputs of an operator.
    pub fn below(&self) -> &[Id] {
        match self {
            Self::Group(members) => members,
            Self::Read(..) => &[],
            Self::Select(input, ..) | Self::Project(input) | Self::Top(input, _) => std::slice::from_ref(input),
            Self::Join(inputs, _) => inputs,
        }
    }
}

impl Memo {
    /// The entries, by position.
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// One entry.
    pub fn entry(&self, id: Id) -> &Entry {
        &self.0[id.0 as usize]
    }

    /// The group that has `operator`, which is new if there is none.
    pub fn group(&mut self, operator: Entry) -> Id {
        let member = self.intern(operator);
        let has_it = |entry: &Entry| matches!(entry, Entry::Group(members) if members.contains(&member));
        match self.0.iter().position(has_it) {
            Some(group) => Id(group as u32),
            None => self.intern(Entry::Group(vec![member])),
        }
    }

    /// Adds `operator` to `group`, and says whether it is new there.
    pub fn extend(&mut self, group: Id, operator: Entry) -> bool {
        let member = self.intern(operator);
        match &mut self.0[group.0 as usize] {
            Entry::Group(members) if !members.contains(&member) => members.push(member),
            _ => return false,
        }
        true
    }

    /// Puts `entry` in the place of another.
    pub fn replace(&mut self, id: Id, entry: Entry) {
        self.0[id.0 as usize] = entry;
    }

    fn intern(&mut self, entry: Entry) -> Id {
        let position = self.0.iter().position(|known| *known == entry).unwrap_or_else(|| {
            self.0.push(entry);
            self.0.len() - 1
        });
        Id(position as u32)
    }
}
