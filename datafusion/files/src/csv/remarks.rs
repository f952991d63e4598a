//! What looks wrong with the first rows of a table.

use std::ops::RangeInclusive;

use super::CsvOptions;
use super::candidates::is_value;
use super::layout::Row;
use super::quoting::null_spelling;

/// A spreadsheet counts days from the end of 1899. These are about those from 1950 to 2060.
const DAY_NUMBERS: RangeInclusive<f64> = 18_000.0..=59_000.0;

fn is_filled(cell: &&str) -> bool {
    !cell.is_empty() && null_spelling(cell).is_none()
}

fn filled(rows: &[Row], column: usize) -> impl Iterator<Item = &str> + Clone {
    rows.iter().filter_map(move |row| row.cells.get(column)).map(|cell| cell.trim()).filter(is_filled)
}

/// The line of the first of `rows`, if it holds units and is to be skipped. It would make its columns text.
pub(super) fn units_to_skip(rows: &[Row], options: &CsvOptions) -> Result<Option<u64>, String> {
    let Some((first, below)) = rows.split_first() else { return Ok(None) };
    if options.keep_units.is_some() {
        return Ok(Some(first.line).filter(|_| options.keep_units == Some(false)));
    }
    let is_stated_null = |cell: &str| options.null.iter().flatten().any(|null| null == cell);
    let cells = first.cells.iter().map(|cell| cell.trim()).enumerate();
    let cells: Vec<_> = cells.filter(|(_, cell)| is_filled(cell) && !is_stated_null(cell)).collect();
    let heads_values = |column| filled(below, column).count() > 1 && filled(below, column).all(is_value);
    let units = cells.iter().filter(|(column, _)| heads_values(*column)).count();
    let stands_out = units > 1 || (units == 1 && cells.len() == 1 && first.cells.len() > 1);
    if stands_out && !cells.iter().any(|(_, cell)| is_value(cell) || matches!(*cell, "NaN" | "nan" | "inf" | "-inf")) {
        let advice = "set --csv keep_units=false to skip it, or --csv keep_units=true";
        return Err(format!("line {}: the row below the header looks like one of units; {advice}", first.line));
    }
    Ok(None)
}

pub(super) fn warnings(header: &Row, below: &[Row], options: &CsvOptions, has_declared_types: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    let names = || header.cells.iter().map(|name| name.trim()).enumerate();
    // A repeated header has all of its names.
    let recurs = |column, name| {
        let others = below.iter().filter(|row| row.cells != header.cells);
        !str::is_empty(name)
            && header.cells.len() > 1
            && others.filter_map(|row| row.cells.get(column)).any(|it| it == name)
    };
    if let Some((_, name)) = names().find(|&(column, name)| is_value(name) || recurs(column, name))
        && options.header.is_none()
    {
        let advice = "set --csv header=false if it is a row, or else --csv header=true";
        warnings.push(format!("line {} is taken for the header, though it has `{name}`; {advice}", header.line));
    }
    for (column, name) in names().filter(|_| !has_declared_types) {
        let lower = name.to_lowercase();
        let is_day = |cell: &str| cell.parse().is_ok_and(|number| DAY_NUMBERS.contains(&number));
        let mut cells = filled(below, column).peekable();
        if (lower.ends_with("date") || lower.ends_with("datum")) && cells.peek().is_some() && cells.all(is_day) {
            let advice = "if they are a spreadsheet's dates, add them to DATE '1899-12-30'";
            warnings.push(format!("column `{name}` holds numbers; {advice}"));
        }
    }
    warnings
}
