//! From the candidate types of all columns to how each is read. What remains in doubt is refused, not guessed.

use datafusion::arrow::datatypes::{DataType, TimeUnit};

use super::candidates::{Candidates, Example, MARKS, ORDERS, Readings};
use super::convert::{Spelling, date_doubt, is_binary, is_text, number_doubt};
use super::quoting::{NULLS, UNMISTAKABLE_NULLS};
use super::{CsvOptions, DateOrder, DecimalMark};

#[derive(Clone, Debug)]
pub(super) struct ColumnFormat {
    pub(super) data_type: DataType,
    pub(super) spelling: Spelling,
    /// Why a query cannot read the column: a cell, and what is to be said of it. It can still read the others.
    pub(super) doubt: Option<(Example, String)>,
    /// The cell that makes the column text, though it has values too.
    pub(super) misfit: Option<Example>,
    /// Whether Arrow's reader would give the same values.
    pub(super) is_tidy: bool,
}

pub(super) struct Resolver<'a> {
    pub(super) columns: &'a [Candidates],
    pub(super) delimiter: u8,
    pub(super) options: &'a CsvOptions,
}

/// The cell that is in doubt, and the words that follow it in the message.
type Doubt<'a> = (&'a Example, String);

impl ColumnFormat {
    /// Whether both give the same values.
    pub(super) fn reads_like(&self, other: &Self) -> bool {
        self.data_type == other.data_type
            && self.spelling == other.spelling
            && self.doubt.is_some() == other.doubt.is_some()
    }
}

impl<'a> Resolver<'a> {
    pub(super) fn resolve(&self, column: &'a Candidates, declared: Option<&DataType>) -> ColumnFormat {
        let mut spelling = Spelling::stated(self.options);
        let mut misfit = self.misfit(column).filter(|_| declared.is_none());
        let mut data_type =
            declared.cloned().unwrap_or_else(|| misfit.map_or_else(|| guess(column), |_| DataType::Utf8));
        let mut outcome = Ok(());
        if data_type.is_numeric() {
            outcome = self.mark(column, declared.is_some()).map(|mark| spelling.mark = Some(mark));
        }
        let is_comma = spelling.mark == Some(DecimalMark::Comma);
        if declared.is_none() && data_type == DataType::Int64 && column.has_fractions[usize::from(is_comma)] {
            misfit = column.long_number.as_ref();
            data_type = if misfit.is_some() { DataType::Utf8 } else { DataType::Float64 };
        }
        if is_text(&data_type) {
            outcome = self.nulls_in_text(column).map(|nulls| spelling.nulls.extend(nulls));
        } else if !data_type.is_numeric() {
            outcome = self.order(column).map(|order| spelling.order = order);
        }
        let is_tidy = if is_text(&data_type) {
            let has_nulls =
                NULLS.iter().zip(&column.nulls).any(|(null, seen)| seen.is_some() && spelling.is_null(null));
            !(has_nulls || column.has_empty_text || is_binary(&data_type))
        } else {
            !(column.has_untidy_values || (is_comma && column.marks.either.is_some()))
        };
        let doubt = outcome.err().map(|(example, words)| (example.clone(), words));
        let is_tidy = is_tidy && !column.has_stated_nulls && doubt.is_none();
        ColumnFormat { data_type, spelling, doubt, misfit: misfit.cloned(), is_tidy }
    }

    /// The first cell that does not go with the column's values.
    fn misfit(&self, column: &'a Candidates) -> Option<&'a Example> {
        let mut values: Vec<_> = column.values().collect();
        values.sort_by_key(|value| (&value.path, value.line));
        let breaking_mark = self.options.decimal.and_then(|it| column.marks.only[usize::from(it == MARKS[0])].as_ref());
        values.first()?;
        column.text.as_ref().or(values.get(1).copied()).or(breaking_mark)
    }

    /// The one way that the typed columns can only be read in, if there is just one.
    fn consensus(&self, readings: impl Fn(&'a Candidates) -> &'a Readings) -> Option<usize> {
        let is_needed = |way: usize| self.columns.iter().any(|it| it.is_typed() && readings(it).only[way].is_some());
        (is_needed(0) != is_needed(1)).then(|| usize::from(is_needed(1)))
    }

    fn mark(&self, column: &'a Candidates, is_declared: bool) -> Result<DecimalMark, Doubt<'a>> {
        if let Some(stated) = self.options.decimal {
            return Ok(stated);
        }
        let Readings { only: [point, comma], either } = &column.marks;
        let way = match (point, comma) {
            (Some(point), Some(comma)) => {
                let advice = "set --csv decimal=point to read the column as text";
                return Err((
                    comma,
                    format!("disagrees with `{}` in line {} on the decimal mark; {advice}", point.cell, point.line),
                ));
            }
            // Between commas, `"1,2"` may well be a list.
            (None, Some(comma)) if self.delimiter == b',' && !is_declared && !column.has_groups[1] => {
                return Err((
                    comma,
                    "may be a number or text; set --csv decimal=comma or --csv decimal=point".to_owned(),
                ));
            }
            (Some(_), None) => Some(0),
            (None, Some(_)) => Some(1),
            (None, None) => None,
        };
        let Some(either) = either else { return Ok(MARKS[way.unwrap_or(0)]) };
        let has_point = either.cell.contains('.');
        let groups_with_points = self.columns.iter().any(|it| it.is_typed() && it.has_groups[1]);
        match way.or_else(|| self.consensus(|it| &it.marks)) {
            _ if has_point && way.is_none() && self.delimiter == b',' => Ok(DecimalMark::Point),
            // With both `1.234` and `1,234`, there is a fraction either way.
            Some(1) if !groups_with_points && (has_point || (way.is_none() && column.has_fractions[0])) => {
                Err((either, number_doubt()))
            }
            Some(way) => Ok(MARKS[way]),
            None if has_point && self.delimiter != b';' && !column.has_fractions[1] => Ok(DecimalMark::Point),
            None => Err((either, number_doubt())),
        }
    }

    fn order(&self, column: &'a Candidates) -> Result<Option<DateOrder>, Doubt<'a>> {
        match (&column.orders.only, &column.orders.either) {
            ([Some(day), Some(month)], _) => {
                let advice = "set --csv dates=iso to read the column as text";
                Err((month, format!("has the month first, but `{}` in line {} the day; {advice}", day.cell, day.line)))
            }
            ([Some(_), None], _) => Ok(Some(ORDERS[0])),
            ([None, Some(_)], _) => Ok(Some(ORDERS[1])),
            (_, Some(either)) => {
                self.consensus(|it| &it.orders).map(|way| Some(ORDERS[way])).ok_or_else(|| (either, date_doubt()))
            }
            _ => Ok(self.options.dates),
        }
    }

    /// A spelling is NULL in text if the typed columns show that the writer uses it so, and it is no word.
    fn nulls_in_text(&self, column: &'a Candidates) -> Result<Vec<String>, Doubt<'a>> {
        let mut nulls = Vec::new();
        for (spelling, seen) in column.nulls.iter().enumerate().filter(|_| self.options.null.is_none()) {
            let is_used = self.columns.iter().any(|other| other.is_typed() && other.nulls[spelling].is_some());
            match seen.as_ref().filter(|_| is_used) {
                // The first spelling holds anyway.
                Some(_) if spelling == 0 => {}
                Some(seen) if spelling < UNMISTAKABLE_NULLS => nulls.push(seen.cell.clone()),
                Some(seen) => {
                    let advice = format!("set --csv null={} for NULL, or --csv null= for text", seen.cell);
                    return Err((seen, format!("may be text, or NULL as in other columns; {advice}")));
                }
                None => {}
            }
        }
        Ok(nulls)
    }
}

/// Arrow's choice, for the cells that it knows. Numbers are whole until their decimal mark is settled.
fn guess(column: &Candidates) -> DataType {
    let is_empty = column.values().next().is_none() && column.text.is_none() && !column.has_untidy_values;
    match column.precision {
        _ if is_empty => DataType::Null,
        _ if !column.is_typed() => DataType::Utf8,
        _ if column.truth.is_some() => DataType::Boolean,
        _ if column.number.is_some() => DataType::Int64,
        None => DataType::Date32,
        Some(0) => DataType::Timestamp(TimeUnit::Second, None),
        Some(1..=3) => DataType::Timestamp(TimeUnit::Millisecond, None),
        Some(7..) if column.far_date.is_none() => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Some(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
    }
}
