//! `stats`: what a statistics file holds.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use vaterite::failure::Failure;
use vaterite::render::figures::count;
use vaterite::render::table::TextTable;
use vaterite_algebra::{
    ColumnStatistics, Enforcement, ForeignKey, KeyKind, Nullability, Plan, Table, Value, nearest_name,
};
use vaterite_datafusion::{Options, Statistics, TableEnvironment};

const HEADINGS: [&str; 7] = ["column", "type", "nulls", "distinct", "least", "greatest", "most common"];
const LONGEST_VALUE: usize = 32;

pub(crate) async fn stats(path: &Path, only: Option<&str>, out: &mut impl Write) -> Result<(), Failure> {
    let statistics = Statistics::read(path)?;
    let environment = TableEnvironment::new(Options::default());
    environment.load_statistics(&statistics).await?;
    let all: Vec<_> = statistics.tables().collect();
    let shown: Vec<_> = all.iter().filter(|it| only.is_none_or(|name| name.eq_ignore_ascii_case(&it.name))).collect();
    if let (Some(name), []) = (only, &shown[..]) {
        let nearest = nearest_name(name, all.iter().map(|table| &*table.name));
        let advice = nearest.map_or_else(String::new, |nearest| format!("; did you mean `{nearest}`?"));
        return Err(Failure::other(format!("{} has no table `{name}`{advice}", path.display())));
    }
    for analyzed in shown {
        let table = environment.describe(&analyzed.name).await?;
        let rows = analyzed.rows.map_or("an unknown number of".to_owned(), |rows| count(rows as f64));
        writeln!(out, "{}: {rows} rows, {} of them stored", table.name, count(analyzed.stored_rows as f64))?;
        let types = statistics.schemas().find(|(name, _)| *name == analyzed.name).map(|(_, schema)| schema.fields());
        let types = types.into_iter().flatten().map(|field| field.data_type().to_string());
        columns(&table, types, out)?;
        keys(&table, out)?;
        let is_new = |key: &&ForeignKey| {
            let is_alike =
                |it: &ForeignKey| it.parent == key.parent && it.columns.iter().all(|it| key.columns.contains(it));
            !table.foreign_keys.iter().any(is_alike)
        };
        for key in table.foreign_keys.iter().chain(analyzed.followed_keys.iter().filter(is_new)) {
            let parent = environment.describe(&key.parent).await?;
            let [own, referred] =
                [(&table, &key.columns), (&parent, &key.parent_columns)].map(|(table, it)| names(table, it));
            writeln!(out, "foreign key ({own}) references {} ({referred}){}", parent.name, remark(key.enforcement))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn columns(table: &Table, types: impl Iterator<Item = String>, out: &mut impl Write) -> Result<(), Failure> {
    let plan = Plan::new();
    let unknown = ColumnStatistics::default();
    let percent = |share: f64| format!("{:.1} %", 100.0 * share);
    let mut rows = Vec::with_capacity(table.columns.len());
    for (position, (column, data_type)) in table.columns.iter().zip(types).enumerate() {
        let measured = table.statistics.columns.get(position).unwrap_or(&unknown);
        let show = |value: &Value| {
            let text = plan.show(plan.typed_literal(value.clone(), column.data_type.clone())).replace('\n', "\\n");
            let ellipsis = text.chars().nth(LONGEST_VALUE).map(|_| '…');
            text.chars().take(LONGEST_VALUE).chain(ellipsis).collect::<String>()
        };
        let not_null = if column.nullability == Nullability::NotNull { " not null" } else { "" };
        rows.push([
            Some(column.name.to_string()),
            Some(data_type + not_null),
            measured.null_fraction.map(percent),
            measured.distinct.map(count),
            measured.min.as_ref().map(show),
            measured.max.as_ref().map(show),
            measured.most_common.first().map(|(value, share)| format!("{} ({})", show(value), percent(*share))),
        ]);
    }
    let cells =
        |at: usize| StringArray::from_iter_values(rows.iter().map(|row| row[at].as_deref().unwrap_or_default()));
    let batch =
        RecordBatch::try_from_iter(HEADINGS.iter().zip(0..).map(|(name, at)| (name, Arc::new(cells(at)) as ArrayRef)))?;
    let mut printed = TextTable::new(batch.schema());
    printed.add(batch, out)?;
    printed.finish(out)
}

fn keys(table: &Table, out: &mut impl Write) -> Result<(), Failure> {
    for key in &table.keys {
        let kind = if key.kind == KeyKind::Primary { "primary key" } else { "unique" };
        writeln!(out, "{kind} ({}){}", names(table, &key.columns), remark(key.enforcement))?;
    }
    for found in table.statistics.likely_keys.iter().filter(|found| table.keys.iter().all(|key| key.columns != **found))
    {
        writeln!(out, "unique ({}){}", names(table, found), remark(Enforcement::NotEnforced))?;
    }
    Ok(())
}

fn names(table: &Table, positions: &[usize]) -> String {
    positions.iter().map(|&position| &*table.columns[position].name).collect::<Vec<_>>().join(", ")
}

fn remark(enforcement: Enforcement) -> &'static str {
    if enforcement == Enforcement::Enforced { "" } else { ", for estimates only" }
}
