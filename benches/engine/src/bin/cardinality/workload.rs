//! Queries with their true row counts and the estimates of other engines.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use crate::Outcome;

/// In the order of [`Case::peers`].
pub(crate) const PEERS: [&str; 4] = ["PostgreSQL, foreign keys", "PostgreSQL", "DuckDB", "DataFusion"];

pub(crate) struct Case {
    pub(crate) id: String,
    pub(crate) class: String,
    pub(crate) sql: String,
    pub(crate) true_rows: f64,
    pub(crate) peers: [Option<f64>; 4],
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
    if file("postgres-fk").exists() {
        for record in records(&file("postgres-fk"))? {
            with_foreign_keys.insert(record.text("id")?.to_owned(), record.rows("rows")?);
        }
    }
    let case = |record: &Record| {
        let id = record.text("id")?;
        Ok(Case {
            id: id.to_owned(),
            class: record.text("class")?.to_owned(),
            sql: record.text("sql")?.to_owned(),
            true_rows: record.rows("true_rows")?.ok_or_else(|| format!("{}: true_rows is missing", record.place))?,
            peers: [
                with_foreign_keys.get(id).copied().flatten(),
                record.rows("postgres")?,
                record.rows("duckdb")?,
                record.rows("datafusion")?,
            ],
        })
    };
    records(&file("cardinality"))?.iter().map(case).collect()
}
