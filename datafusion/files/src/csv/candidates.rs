//! What the cells of a column have shown about it.

use std::path::Path;
use std::sync::Arc;

use super::dates::{self, ShortYears};
use super::numbers::{self, EXACT_DIGITS};
use super::quoting::{NULLS, null_spelling};
use super::{CsvOptions, DateOrder, DecimalMark};

/// After so much of a column of text, nobody asks any more whether it has values too.
const BYTES_SEARCHED_FOR_VALUES: usize = 4096;

/// A cell to show in a message.
#[derive(Clone, Debug)]
pub(super) struct Example {
    pub(super) path: Arc<Path>,
    pub(super) line: u64,
    pub(super) cell: String,
}

/// The first cells that can be read in only one of two ways, and in both with different results.
#[derive(Clone, Debug, Default)]
pub(super) struct Readings {
    pub(super) only: [Option<Example>; 2],
    pub(super) either: Option<Example>,
}

/// Each example is the first of its kind.
#[derive(Clone, Debug, Default)]
pub(super) struct Candidates {
    pub(super) bytes: usize,
    pub(super) is_declared: bool,
    pub(super) is_declared_text: bool,
    pub(super) text: Option<Example>,
    pub(super) truth: Option<Example>,
    pub(super) number: Option<Example>,
    pub(super) date: Option<Example>,
    /// A whole number that a double would round.
    pub(super) long_number: Option<Example>,
    /// A date that nanoseconds do not reach.
    pub(super) far_date: Option<Example>,
    /// Whether a number has a fraction, with a decimal point and with a decimal comma.
    pub(super) has_fractions: [bool; 2],
    /// Whether a number has its thousands grouped beyond doubt, likewise.
    pub(super) has_groups: [bool; 2],
    /// If there are times, the most digits after their seconds.
    pub(super) precision: Option<usize>,
    /// For a decimal point, and for a decimal comma.
    pub(super) marks: Readings,
    /// For the day first, and for the month first.
    pub(super) orders: Readings,
    pub(super) nulls: [Option<Example>; NULLS.len()],
    /// Whether Arrow could not read a cell as anything but text.
    pub(super) has_untidy_values: bool,
    pub(super) has_stated_nulls: bool,
    /// Whether a cell is `""`, which Arrow takes for NULL.
    pub(super) has_empty_text: bool,
}

/// A cell, and where it is.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) text: &'a str,
    /// Whether its quotes say that it is no NULL.
    pub(super) is_quoted: bool,
    pub(super) path: &'a Arc<Path>,
    pub(super) line: u64,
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

impl Cell<'_> {
    #[inline]
    fn note_in(self, first: &mut Option<Example>) {
        first.get_or_insert_with(|| Example { path: self.path.clone(), line: self.line, cell: self.text.to_owned() });
    }
}

impl Readings {
    fn add<T: PartialEq>(&mut self, readings: &[Option<T>; 2], cell: Cell<'_>) {
        match readings {
            [Some(_), None] => cell.note_in(&mut self.only[0]),
            [None, Some(_)] => cell.note_in(&mut self.only[1]),
            [one, other] if one != other => cell.note_in(&mut self.either),
            _ => {}
        }
    }

    fn examples(&mut self) -> impl Iterator<Item = &mut Option<Example>> {
        self.only.iter_mut().chain([&mut self.either])
    }
}

impl Candidates {
    /// A column whose type is declared takes codes for numbers, and years of two digits for years.
    #[inline]
    pub(super) fn add(&mut self, raw: Cell<'_>, options: &CsvOptions) {
        self.bytes += raw.text.len();
        let is_text = self.is_declared_text || (self.text.is_some() && self.bytes > BYTES_SEARCHED_FOR_VALUES);
        if !is_text && options.null.is_none() && self.knows_numbers_like(raw.text) {
            return;
        }
        let cell = Cell { text: raw.text.trim(), ..raw };
        if !raw.is_quoted && options.null.as_ref().is_some_and(|nulls| nulls.iter().any(|null| null == cell.text)) {
            self.has_stated_nulls = true;
            return;
        }
        self.has_untidy_values |= cell.text.len() != raw.text.len();
        self.has_empty_text |= raw.is_quoted && raw.text.is_empty();
        if cell.text.is_empty() || (!is_text && self.add_value(cell, options)) {
            return;
        }
        match null_spelling(cell.text).filter(|_| !raw.is_quoted) {
            Some(spelling) => {
                cell.note_in(&mut self.nulls[spelling]);
                self.has_untidy_values = true;
            }
            None if self.is_declared => {}
            None => cell.note_in(&mut self.text),
        }
    }

    /// Most cells are plain numbers, and teach nothing new.
    #[inline]
    fn knows_numbers_like(&self, cell: &str) -> bool {
        if self.number.is_none() {
            return false;
        }
        match numbers::plain(cell) {
            None => false,
            Some((_, 0)) => true,
            Some((..=3, 3)) if !cell.trim_start_matches('-').starts_with('0') => {
                self.has_fractions[0] && self.marks.either.is_some()
            }
            Some(_) => self.has_fractions[0] && self.marks.only[0].is_some(),
        }
    }

    fn add_value(&mut self, cell: Cell<'_>, options: &CsvOptions) -> bool {
        // What the column has held so far is tried first.
        let is_dated = self.date.is_some();
        if (is_dated && self.add_date(cell, options)) || self.add_number(cell) || self.add_date(cell, options) {
            return true;
        }
        if matches!(cell.text, "NaN" | "nan" | "inf" | "-inf") {
            cell.note_in(&mut self.number);
            self.has_fractions = [true; 2];
            return true;
        }
        if is_truth(cell.text) {
            cell.note_in(&mut self.truth);
        }
        is_truth(cell.text)
    }

    fn add_number(&mut self, cell: Cell<'_>) -> bool {
        let readings = MARKS.map(|mark| numbers::read(cell.text, mark));
        let Some(number) = readings[0].or(readings[1]) else { return false };
        if number.is_code && !self.is_declared {
            return false;
        }
        if number.is_whole && cell.text.len() > EXACT_DIGITS && !self.is_declared {
            let digits: String = cell.text.chars().filter(|it| it.is_ascii_digit() || *it == '-').collect();
            let Ok(whole) = digits.parse::<i64>() else { return false };
            if whole as f64 as i128 != i128::from(whole) {
                cell.note_in(&mut self.long_number);
            }
        }
        cell.note_in(&mut self.number);
        self.has_untidy_values |= readings[0].is_none_or(|it| it.is_grouped) || !cell.text.is_ascii();
        for (mark, reading) in readings.iter().enumerate() {
            self.has_fractions[mark] |= reading.is_some_and(|it| !it.is_whole);
            self.has_groups[mark] |= reading.is_some_and(|it| it.is_grouped) && readings[1 - mark].is_none();
        }
        self.marks.add(&readings, cell);
        true
    }

    fn add_date(&mut self, cell: Cell<'_>, options: &CsvOptions) -> bool {
        let short = if self.is_declared || options.dates.is_some() { ShortYears::Read } else { ShortYears::Left };
        let first = dates::read(cell.text, options.dates.unwrap_or(ORDERS[0]), short);
        let is_settled = options.dates.is_some() || first.is_some_and(|it| it.is_iso);
        let readings = [first, if is_settled { first } else { dates::read(cell.text, ORDERS[1], short) }];
        let Some(moment) = readings[0].or(readings[1]) else { return false };
        cell.note_in(&mut self.date);
        if moment.is_far() {
            cell.note_in(&mut self.far_date);
        }
        self.has_untidy_values |= !moment.is_iso;
        self.precision = self.precision.max(moment.precision());
        self.orders.add(&readings, cell);
        true
    }

    /// Adds what was found in cells further on, whose lines were counted from after `lines_before`.
    pub(super) fn append(&mut self, mut later: Self, lines_before: u64) {
        self.bytes += later.bytes;
        for way in 0..2 {
            self.has_fractions[way] |= later.has_fractions[way];
            self.has_groups[way] |= later.has_groups[way];
        }
        self.precision = self.precision.max(later.precision);
        self.has_untidy_values |= later.has_untidy_values;
        self.has_stated_nulls |= later.has_stated_nulls;
        self.has_empty_text |= later.has_empty_text;
        for (own, other) in self.examples().zip(later.examples()).filter(|(own, _)| own.is_none()) {
            *own = other.take().map(|example| Example { line: lines_before + example.line, ..example });
        }
    }

    fn examples(&mut self) -> impl Iterator<Item = &mut Option<Example>> {
        let Self { text, truth, number, date, long_number, far_date, marks, orders, nulls, .. } = self;
        let kinds = [text, truth, number, date, long_number, far_date];
        kinds.into_iter().chain(marks.examples()).chain(orders.examples()).chain(nulls)
    }

    /// The first truth value, number and date, as far as it has any.
    pub(super) fn values(&self) -> impl Iterator<Item = &Example> {
        [&self.truth, &self.number, &self.date].into_iter().flatten()
    }

    /// Whether its cells are all of one type other than text, but for NULLs.
    pub(super) fn is_typed(&self) -> bool {
        !self.is_declared_text && self.text.is_none() && self.values().count() == 1
    }
}
