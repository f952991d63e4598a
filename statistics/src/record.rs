//! What is known of one table. The serialized types are part of the file format.

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::stamp::FileStamp;

/// A table's statistics. All positions are in `schema`.
pub(super) struct Record {
    pub(super) entry: Entry,
    pub(super) schema: SchemaRef,
    /// For each measured column: its least and greatest value, its common values, then the bounds of its histogram.
    pub(super) values: Vec<ArrayRef>,
    /// For each column, if there is a sample, its stored rows. They are decoded when a query first needs them.
    pub(super) rows: Vec<Bytes>,
    /// One for each of the entry's `frequent_columns`.
    pub(super) frequent: Vec<Frequent>,
}

/// Some values of a column, and the rows that hold each. Both arrays are decoded when a query first needs them.
pub(super) struct Frequent {
    pub(super) values: Bytes,
    pub(super) rows: Bytes,
}

/// How many of a column's values are its extremes.
pub(super) const EXTREMES: usize = 2;
/// Far more than `analyze` keeps of a column. Each is converted when the file is loaded.
const MOST_VALUES: usize = 1 << 16;

/// All that is not an Arrow array.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) name: String,
    /// `None` if the rows were not in files.
    pub(super) files: Option<Vec<FileStamp>>,
    pub(super) not_null: Vec<usize>,
    pub(super) keys: Vec<Key>,
    pub(super) foreign_keys: Vec<Reference>,
    /// `None` for a table that was declared without data. Then nothing below is filled.
    pub(super) rows: Option<u64>,
    pub(super) columns: Vec<Measures>,
    pub(super) likely_keys: Vec<Vec<usize>>,
    pub(super) combinations: Vec<(Vec<usize>, u64)>,
    pub(super) sample: Option<Layout>,
    /// Version 1 has none.
    #[serde(default)]
    pub(super) frequent_columns: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Key {
    pub(super) columns: Vec<usize>,
    pub(super) is_primary: bool,
    pub(super) is_enforced: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reference {
    pub(super) link: Link,
    pub(super) is_enforced: bool,
}

/// Columns of one table that are matched with those of another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) columns: Vec<usize>,
    pub(super) parent: String,
    pub(super) parent_columns: Vec<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Measures {
    pub(super) nulls: u64,
    pub(super) distinct: u64,
    pub(super) bytes: u64,
    /// For each common value, the rows that hold it.
    pub(super) common_counts: Vec<u64>,
    /// Whether some values have far more rows than others. Version 1 does not tell.
    #[serde(default)]
    pub(super) is_skewed: bool,
}

/// Which rows are stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    pub(super) uniform_rows: usize,
    pub(super) stored_rows: usize,
    /// The links along which every partner of a stored row is stored too, each [`Link::normalized`].
    pub(super) links: Vec<Link>,
}

impl Link {
    /// With its pairs in the order of the parent's columns, so that equal links are equal.
    pub(super) fn normalized(columns: &[usize], parent: &str, parent_columns: &[usize]) -> Self {
        let mut pairs: Vec<(usize, usize)> = parent_columns.iter().copied().zip(columns.iter().copied()).collect();
        pairs.sort_unstable();
        pairs.dedup();
        let (parent_columns, columns) = pairs.into_iter().unzip();
        Self { columns, parent: parent.to_owned(), parent_columns }
    }
}

impl Record {
    /// One without arrays.
    pub(super) fn new(entry: Entry, schema: SchemaRef) -> Self {
        Self { entry, schema, values: Vec::new(), rows: Vec::new(), frequent: Vec::new() }
    }

    /// Whether the parts fit each other, so that no position is out of range.
    pub(super) fn is_consistent(&self, all: &[Record]) -> bool {
        let entry = &self.entry;
        let width = self.schema.fields().len();
        let within = |columns: &[usize], width| !columns.is_empty() && columns.iter().all(|&column| column < width);
        let is_link = |link: &Link| {
            let parent = all.iter().find(|other| other.entry.name == link.parent);
            within(&link.columns, width)
                && link.columns.len() == link.parent_columns.len()
                && parent.is_some_and(|parent| within(&link.parent_columns, parent.schema.fields().len()))
        };
        let rows = entry.rows.unwrap_or(0);
        let is_column = |(column, values): (&Measures, &ArrayRef)| {
            (EXTREMES + column.common_counts.len()..=MOST_VALUES).contains(&values.len())
                && column.common_counts.iter().chain([&column.nulls, &column.distinct]).all(|&count| count <= rows)
        };
        let is_layout = |layout: &Layout| {
            layout.uniform_rows <= layout.stored_rows
                && u32::try_from(layout.stored_rows).is_ok_and(|stored| u64::from(stored) <= rows)
                && layout.links.iter().all(is_link)
                && self.rows.len() == width
        };
        let sets = entry.keys.iter().map(|key| &key.columns).chain(&entry.likely_keys);
        sets.chain(entry.combinations.iter().map(|(columns, _)| columns)).all(|columns| within(columns, width))
            && entry.not_null.iter().chain(&entry.frequent_columns).all(|&column| column < width)
            && entry.foreign_keys.iter().all(|reference| is_link(&reference.link))
            && entry.columns.len() == entry.rows.map_or(0, |_| width)
            && entry.columns.len() == self.values.len()
            && entry.columns.iter().zip(&self.values).all(is_column)
            && entry.sample.iter().all(is_layout)
    }

    pub(super) fn is_stored_whole(&self) -> bool {
        self.entry.sample.as_ref().is_some_and(|layout| Some(layout.stored_rows as u64) == self.entry.rows)
    }
}
