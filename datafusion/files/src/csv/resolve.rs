//! From the candidate types of all columns to how each is read. What remains in doubt is refused, not guessed.

use std::path::PathBuf;

use datafusion::arrow::datatypes::{DataType, TimeUnit};

use super::candidates::{Candidates, Example, MARKS, NULLS, ORDERS, Readings, UNMISTAKABLE_NULLS};
use super::convert::{Spelling, date_doubt, is_text, number_doubt};
use super::{CsvOptions, DateOrder, DecimalMark};

#[derive(Clone, Debug)]
pub(super) struct ColumnFormat {
    pub(super) data_type: DataType,
    pub(super) spelling: Spelling,
    /// Why a query cannot read the column. It can still read the others.
    pub(super) doubt: Option<(PathBuf, String)>,
    /// Whether Arrow's reader would give the same values.
    pub(super) is_tidy: bool,
}

pub(super) struct Resolver<'a> {
    pub(super) columns: &'a [Candidates<'a>],
    pub(super) delimiter: u8,
    pub(super) options: &'a CsvOptions,
}

/// The cell that is in doubt, and the words that follow it in the message.
type Doubt<'a> = (&'a Example<'a>, String);

impl<'a> Resolver<'a> {
    pub(super) fn resolve(&self, name: &str, column: &'a Candidates<'a>, declared: Option<&DataType>) -> ColumnFormat {
        let mut spelling = Spelling::stated(self.options);
        let mut data_type = declared.cloned().unwrap_or_else(|| self.guess(column));
        let outcome = if is_text(&data_type) {
            self.nulls_in_text(column).map(|nulls| spelling.nulls.extend(nulls))
        } else if data_type.is_numeric() {
            self.mark(column, declared.is_some()).map(|mark| spelling.mark = Some(mark))
        } else {
            self.order(column).map(|order| spelling.order = order)
        };
        let is_comma = spelling.mark == Some(DecimalMark::Comma);
        if declared.is_none() && data_type == DataType::Int64 && column.has_fractions[usize::from(is_comma)] {
            data_type = DataType::Float64;
        }
        let is_tidy = if is_text(&data_type) {
            !NULLS.iter().zip(&column.nulls).any(|(null, seen)| seen.is_some() && spelling.is_null(null))
        } else {
            !(column.has_untidy_values || (is_comma && column.marks.either.is_some()))
        };
        let doubt = outcome.err().map(|(Example { path, line, cell }, words)| {
            (path.to_path_buf(), format!("line {line}: `{cell}` in column `{name}` {words}"))
        });
        ColumnFormat { data_type, spelling, is_tidy: is_tidy && !column.has_stated_nulls && doubt.is_none(), doubt }
    }

    /// Arrow's choice, for the cells that it knows. Numbers are whole until their decimal mark is settled.
    fn guess(&self, column: &Candidates<'_>) -> DataType {
        let breaks_mark =
            self.options.decimal.is_some_and(|it| column.marks.only[usize::from(it == MARKS[0])].is_some());
        match column.precision {
            _ if column.kinds() == 0 && !column.has_text && !column.has_untidy_values => DataType::Null,
            _ if !column.is_typed() || breaks_mark => DataType::Utf8,
            _ if column.has_truths => DataType::Boolean,
            _ if column.has_numbers => DataType::Int64,
            None => DataType::Date32,
            Some(0) => DataType::Timestamp(TimeUnit::Second, None),
            Some(1..=3) => DataType::Timestamp(TimeUnit::Millisecond, None),
            Some(4..=6) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Some(_) => DataType::Timestamp(TimeUnit::Nanosecond, None),
        }
    }

    /// The one way that the typed columns can only be read in, if there is just one.
    fn consensus(&self, readings: impl Fn(&'a Candidates<'a>) -> &'a Readings<'a>) -> Option<usize> {
        let is_needed = |way: usize| self.columns.iter().any(|it| it.is_typed() && readings(it).only[way].is_some());
        (is_needed(0) != is_needed(1)).then(|| usize::from(is_needed(1)))
    }

    fn mark(&self, column: &'a Candidates<'a>, is_declared: bool) -> Result<DecimalMark, Doubt<'a>> {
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

    fn order(&self, column: &'a Candidates<'a>) -> Result<Option<DateOrder>, Doubt<'a>> {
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
    fn nulls_in_text(&self, column: &'a Candidates<'a>) -> Result<Vec<String>, Doubt<'a>> {
        let mut nulls = Vec::new();
        for (spelling, seen) in column.nulls.iter().enumerate().filter(|_| self.options.null.is_none()) {
            let is_used = self.columns.iter().any(|other| other.is_typed() && other.nulls[spelling].is_some());
            match seen.as_ref().filter(|_| is_used) {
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
