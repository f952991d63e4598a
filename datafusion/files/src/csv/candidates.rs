//! What the cells of a column have shown about it.

use std::path::Path;

use super::dates::{self, ShortYears};
use super::{CsvOptions, DateOrder, DecimalMark, numbers};

/// How programs write NULL. The first ones mean nothing else, but the others are also words: `NA` is Namibia.
pub(super) const NULLS: [&str; 15] =
    ["\\N", "NULL", "null", "#N/A", "<NA>", "(null)", "NaT", "NA", "N/A", "n/a", "na", "None", "Null", "nil", "-"];
pub(super) const UNMISTAKABLE_NULLS: usize = 7;
/// Any run of fewer digits fits 64 bits.
const DIGITS_THAT_MAY_OVERFLOW: usize = 19;

/// A cell to show in a message.
#[derive(Clone)]
pub(super) struct Example<'a> {
    pub(super) path: &'a Path,
    pub(super) line: u64,
    pub(super) cell: String,
}

/// The first cells that can be read in only one of two ways, and in both with different results.
#[derive(Clone, Default)]
pub(super) struct Readings<'a> {
    pub(super) only: [Option<Example<'a>>; 2],
    pub(super) either: Option<Example<'a>>,
}

#[derive(Clone, Default)]
pub(super) struct Candidates<'a> {
    pub(super) bytes: usize,
    pub(super) has_text: bool,
    pub(super) has_truths: bool,
    pub(super) has_numbers: bool,
    pub(super) has_dates: bool,
    /// Whether a number has a fraction, with a decimal point and with a decimal comma.
    pub(super) has_fractions: [bool; 2],
    /// Whether a number has its thousands grouped beyond doubt, likewise.
    pub(super) has_groups: [bool; 2],
    /// If there are times, the most digits after their seconds.
    pub(super) precision: Option<usize>,
    /// For a decimal point, and for a decimal comma.
    pub(super) marks: Readings<'a>,
    /// For the day first, and for the month first.
    pub(super) orders: Readings<'a>,
    pub(super) nulls: [Option<Example<'a>>; NULLS.len()],
    /// Whether Arrow could not read a cell as anything but text.
    pub(super) has_untidy_values: bool,
    pub(super) has_stated_nulls: bool,
}

pub(super) const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
pub(super) const ORDERS: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];

fn is_truth(cell: &str) -> bool {
    cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false")
}

/// Whether `cell` is a number, a date or a truth value, and so hardly a name.
pub(super) fn is_value(cell: &str) -> bool {
    let cell = cell.trim();
    is_truth(cell)
        || MARKS.iter().any(|&mark| numbers::read(cell, mark).is_some())
        || ORDERS.iter().any(|&order| dates::read(cell, order, ShortYears::Read).is_some())
}

impl<'a> Readings<'a> {
    fn add<T: PartialEq>(&mut self, readings: &[Option<T>; 2], example: impl FnOnce() -> Example<'a>) {
        match readings {
            [Some(_), None] => self.only[0].get_or_insert_with(example),
            [None, Some(_)] => self.only[1].get_or_insert_with(example),
            [one, other] if one != other => self.either.get_or_insert_with(example),
            _ => return,
        };
    }
}

impl<'a> Candidates<'a> {
    /// A column whose type `is_declared` takes codes for numbers, and years of two digits for years.
    pub(super) fn add(&mut self, raw: &str, (path, line): (&'a Path, u64), is_declared: bool, options: &CsvOptions) {
        self.bytes += raw.len();
        let cell = raw.trim();
        if options.null.as_ref().is_some_and(|nulls| nulls.iter().any(|null| null == cell)) {
            self.has_stated_nulls = true;
            return;
        }
        self.has_untidy_values |= cell.len() != raw.len();
        let example = || Example { path, line, cell: cell.to_owned() };
        if cell.is_empty() || (!self.has_text && self.add_value(cell, is_declared, options, example)) {
            return;
        }
        match NULLS.iter().position(|null| *null == cell) {
            Some(spelling) => {
                self.nulls[spelling].get_or_insert_with(example);
                self.has_untidy_values = true;
            }
            None => self.has_text |= !is_declared,
        }
    }

    fn add_value(
        &mut self,
        cell: &str,
        is_declared: bool,
        options: &CsvOptions,
        example: impl Fn() -> Example<'a>,
    ) -> bool {
        // Most cells are plain whole numbers.
        if cell.len() < DIGITS_THAT_MAY_OVERFLOW && !cell.starts_with('0') && cell.bytes().all(|it| it.is_ascii_digit())
        {
            self.has_numbers = true;
            return true;
        }
        if self.add_number(cell, is_declared, &example) || self.add_date(cell, is_declared, options, &example) {
            return true;
        }
        if matches!(cell, "NaN" | "nan" | "inf" | "-inf") {
            (self.has_numbers, self.has_fractions) = (true, [true; 2]);
            return true;
        }
        self.has_truths |= is_truth(cell);
        is_truth(cell)
    }

    fn add_number(&mut self, cell: &str, is_declared: bool, example: impl Fn() -> Example<'a>) -> bool {
        let readings = MARKS.map(|mark| numbers::read(cell, mark));
        let Some(number) = readings[0].or(readings[1]) else { return false };
        let overflows = || {
            let digits = cell.chars().filter(|it| it.is_ascii_digit() || *it == '-');
            cell.len() >= DIGITS_THAT_MAY_OVERFLOW && digits.collect::<String>().parse::<i64>().is_err()
        };
        if !is_declared && (number.has_leading_zero || (number.is_whole && overflows())) {
            return false;
        }
        self.has_numbers = true;
        self.has_untidy_values |= readings[0].is_none_or(|it| it.is_grouped) || !cell.is_ascii();
        for (mark, reading) in readings.iter().enumerate() {
            self.has_fractions[mark] |= reading.is_some_and(|it| !it.is_whole);
            self.has_groups[mark] |= reading.is_some_and(|it| it.is_grouped) && readings[1 - mark].is_none();
        }
        self.marks.add(&readings, example);
        true
    }

    fn add_date(
        &mut self,
        cell: &str,
        is_declared: bool,
        options: &CsvOptions,
        example: impl Fn() -> Example<'a>,
    ) -> bool {
        let short = if is_declared || options.dates.is_some() { ShortYears::Read } else { ShortYears::Left };
        let first = dates::read(cell, options.dates.unwrap_or(ORDERS[0]), short);
        let is_settled = options.dates.is_some() || first.is_some_and(|it| it.is_iso);
        let readings = [first, if is_settled { first } else { dates::read(cell, ORDERS[1], short) }];
        let Some(moment) = readings[0].or(readings[1]) else { return false };
        self.has_dates = true;
        self.has_untidy_values |= !moment.is_iso;
        self.precision = self.precision.max(moment.precision());
        self.orders.add(&readings, example);
        true
    }

    pub(super) fn kinds(&self) -> usize {
        usize::from(self.has_truths) + usize::from(self.has_numbers) + usize::from(self.has_dates)
    }

    /// Whether its cells are all of one type other than text, but for NULLs.
    pub(super) fn is_typed(&self) -> bool {
        !self.has_text && self.kinds() == 1
    }
}
