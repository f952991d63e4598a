//! Queries with their true row counts and the estimates of other engines.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use crate::Outcome;

/// The column of each peer's estimates and its name, in the order of [`Case::peers`].
pub(crate) const PEERS: [(&str, &str); 8] = [
    (WITH_FOREIGN_KEYS, "PostgreSQL, foreign keys"),
    ("postgres", "PostgreSQL"),
    ("duckdb", "DuckDB"),
    ("datafusion", "DataFusion"),
    ("factorjoin", "FactorJoin"),
    ("bayescard", "BayesCard"),
    ("safebound", "SafeBound"),
    ("lpbound", "LpBound"),
];
/// These estimates are in a folder of their own.
const WITH_FOREIGN_KEYS: &str = "postgres-fk";

pub(crate) struct Case {
    pub(crate) id: String,
    pub(crate) class: String,
    pub(crate) sql: String,
    pub(crate) true_rows: f64,
    pub(crate) peers: Vec<Option<f64>>,
}

/// A line of a file of tab-separated values.
struct Record {
    place: String,
    fields: HashMap<String, String>,
}

impl Record {
    fn text(&self, column: &str) -> Outcome<&str> {
        Ok(self.fields.get(column).ok_or_else(|| format!("{}: no column is named {column}", self.place))?)
    }

    /// A blank or absent count is missing.
    fn rows(&self, column: &str) -> Outcome<Option<f64>> {
        let Some(text) = self.fields.get(column).map(|text| text.trim()).filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let rows = text.parse().ok().filter(|rows| (0.0..f64::INFINITY).contains(rows));
        Ok(Some(rows.ok_or_else(|| format!("{}: `{text}` is not a row count", self.place))?))
    }
}

pub(crate) fn read_text(path: &Path) -> Outcome<String> {
    Ok(fs::read_to_string(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?)
}

fn records(path: &Path) -> Outcome<Vec<Record>> {
    let text = read_text(path)?;
    let mut lines = text.trim_start_matches('\u{feff}').lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let header: Vec<&str> = lines.next().map(|(line, _)| line.split('\t').collect()).unwrap_or_default();
    let record = |(line, number): (&str, u64)| {
        let (place, cells) = (format!("{}:{number}", path.display()), line.split('\t').collect::<Vec<_>>());
        if cells.len() != header.len() {
            return Err(format!("{place}: expected {} fields, found {}", header.len(), cells.len()).into());
        }
        Ok(Record { place, fields: header.iter().zip(cells).map(|(&name, cell)| (name.into(), cell.into())).collect() })
    };
    lines.map(record).collect()
}

/// The names of the data sets that have queries in the folder `workloads`.
pub(crate) fn data_sets(workloads: &Path) -> Outcome<Vec<String>> {
    let folder = workloads.join("cardinality");
    let mut names = Vec::new();
    for entry in fs::read_dir(&folder).map_err(|cause| format!("cannot read {}: {cause}", folder.display()))? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(".tsv").map(str::to_owned));
    }
    if names.is_empty() {
        return Err(format!("{} holds no .tsv file", folder.display()).into());
    }
    names.sort();
    Ok(names)
}

pub(crate) fn cases(workloads: &Path, data_set: &str) -> Outcome<Vec<Case>> {
    let file = |folder| workloads.join(folder).join(format!("{data_set}.tsv"));
    let mut with_foreign_keys = HashMap::new();
    if file(WITH_FOREIGN_KEYS).exists() {
        for record in records(&file(WITH_FOREIGN_KEYS))? {
            with_foreign_keys.insert(record.text("id")?.to_owned(), record.rows("rows")?);
        }
    }
    let case = |record: &Record| {
        let id = record.text("id")?;
        let estimate = |&(column, _): &(&str, &str)| match column {
            WITH_FOREIGN_KEYS => Ok(with_foreign_keys.get(id).copied().flatten()),
            _ => record.rows(column),
        };
        Ok(Case {
            id: id.to_owned(),
            class: record.text("class").unwrap_or_default().to_owned(),
            sql: counted_rows(record.text("sql")?),
            true_rows: record.rows("true_rows")?.ok_or_else(|| format!("{}: true_rows is missing", record.place))?,
            peers: PEERS.iter().map(estimate).collect::<Outcome<_>>()?,
        })
    };
    records(&file("cardinality"))?.iter().map(case).collect()
}

/// Published workloads give the result of a `count(*)` as the true count, so it is the counted rows that are estimated.
fn counted_rows(sql: &str) -> String {
    const COUNT: &str = "select count(*) ";
    match sql.split_at_checked(COUNT.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(COUNT) => format!("SELECT 1 {rest}"),
        _ => sql.to_owned(),
    }
}
