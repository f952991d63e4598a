//! How much a column looks like a reference to another, by name and by range.

use super::profile::Profile;

/// Surrogate keys all count from one, so ranges tell less than names.
const NAME_WEIGHT: f64 = 2.0;
/// Names are compared by their runs of this many letters, which survive abbreviation and plurals.
const RUN: usize = 3;

/// The names of a table and of its columns, as they are compared.
pub(super) struct Names {
    table: Vec<char>,
    columns: Vec<Vec<char>>,
}

impl Names {
    pub(super) fn new<'a>(table: &str, columns: impl Iterator<Item = &'a str> + Clone) -> Self {
        let mut prefixes = columns.clone().map(|name| name.split_once('_').map(|(prefix, _)| prefix));
        let first = prefixes.next().flatten();
        let has_prefix = columns.clone().count() > 1 && prefixes.all(|prefix| prefix == first);
        let skipped = first.filter(|_| has_prefix).map_or(0, str::len);
        Self { table: letters(table), columns: columns.map(|name| letters(&name[skipped..])).collect() }
    }

    /// From 0 to 1: how much of the parent's name, and of its column's, is in the name of `column`.
    fn similarity(&self, column: usize, parent: &Self, parent_column: usize) -> f64 {
        let name = &self.columns[column];
        (share_within(&parent.columns[parent_column], name) + share_within(&parent.table, name)) / 2.0
    }
}

fn letters(name: &str) -> Vec<char> {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn share_within(part: &[char], whole: &[char]) -> f64 {
    if part.is_empty() {
        return 0.0;
    }
    let runs = part.windows(RUN.min(part.len()));
    let all = runs.len();
    runs.filter(|run| whole.windows(run.len()).any(|other| other == *run)).count() as f64 / all as f64
}

/// A column, and what is known of its table.
#[derive(Clone, Copy)]
pub(super) struct End<'a> {
    pub(super) table: &'a Profile,
    pub(super) names: &'a Names,
    pub(super) column: usize,
}

/// From 0 to 3, or `None` if `child` cannot refer to `parent`.
pub(super) fn similarity(child: End<'_>, parent: End<'_>) -> Option<f64> {
    let distinct = child.table.distinct(child.column);
    let parent_distinct = parent.table.distinct(parent.column);
    if distinct == 0 || child.table.family(child.column) != parent.table.family(parent.column) {
        return None;
    }
    let coverage = match (child.table.columns[child.column].range, parent.table.columns[parent.column].range) {
        (Some((low, high)), Some((parent_low, parent_high))) => {
            let shared = high.min(parent_high) - low.max(parent_low);
            let joint = high.max(parent_high) - low.min(parent_low);
            (shared >= 0.0).then(|| (shared + 1.0) / (joint + 1.0))?
        }
        _ => distinct.min(parent_distinct) as f64 / distinct.max(parent_distinct) as f64,
    };
    Some(NAME_WEIGHT * child.names.similarity(child.column, parent.names, parent.column) + coverage)
}

#[cfg(test)]
mod tests {
    use super::Names;

    #[test]
    fn names_are_compared_without_the_prefix_of_their_table() {
        let loans = Names::new("loans", ["ln_book_no", "ln_reader_no"].into_iter());
        let books = Names::new("books", ["bk_book_no", "bk_title"].into_iter());
        assert!(loans.similarity(0, &books, 0) > 0.8);
        assert_eq!(loans.similarity(1, &books, 0), 0.0);
    }

    #[test]
    fn a_key_named_id_is_told_by_its_table() {
        let loans = Names::new("loans", ["id", "readerId"].into_iter());
        let [readers, books] = ["readers", "books"].map(|table| Names::new(table, ["id"].into_iter()));
        assert!(loans.similarity(1, &readers, 0) > loans.similarity(1, &books, 0));
    }
}
