//! Dates and times as people write them.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate, NaiveTime};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::compute::kernels::cast_utils::Parser;
use datafusion::arrow::datatypes::Time64NanosecondType;

use super::DateOrder;

const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
/// Nobody writes the month first with points.
const DAY_FIRST: [&str; 3] = ["%d.%m.%Y", "%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%d.%m.%Y", "%m/%d/%Y", "%m-%d-%Y"];
const DAY_AND_NAME: [&str; 6] = ["%d-%B-%Y", "%d %B %Y", "%d/%B/%Y", "%d. %B %Y", "%d %B, %Y", "%d-%bt-%Y"];
const NAME_AND_DAY: [&str; 4] = ["%B %d, %Y", "%B %d %Y", "%B. %d, %Y", "%B-%d-%Y"];
const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
/// As in POSIX, years of two digits run from 1969 to 2068.
const FIRST_SHORT_YEAR: i32 = 69;
const ISO_DATE_BYTES: usize = "2024-01-31".len();

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Moment<'a> {
    date: NaiveDate,
    time: Option<Time<'a>>,
    /// Whether Arrow reads it as it stands.
    pub(super) is_iso: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Time<'a> {
    clock: NaiveTime,
    /// The digits after the seconds.
    precision: usize,
    zone: &'a str,
}

/// Whether `1/2/24` is a date. Unless someone says so, it could be anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ShortYears {
    Read,
    Left,
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// Most dates are such, and need no format.
fn iso_date(cell: &str) -> Option<(NaiveDate, &str)> {
    let (date, rest) = cell.split_at_checked(ISO_DATE_BYTES)?;
    let [year @ .., b'-', m1, m2, b'-', d1, d2] = date.as_bytes() else { return None };
    let number =
        |digits: &[u8]| digits.iter().try_fold(0, |sum, &digit| Some(10 * sum + char::from(digit).to_digit(10)?));
    let year = number(year)?.cast_signed();
    Some((NaiveDate::from_ymd_opt(year, number(&[*m1, *m2])?, number(&[*d1, *d2])?)?, rest))
}

/// The date at the start of `cell`, and what follows.
fn other_date(cell: &str, order: DateOrder, short: ShortYears) -> Option<(NaiveDate, &str)> {
    let digits = leading_digits(cell);
    let has_name = cell[digits..].trim_start_matches([' ', '-', '.', '/']).starts_with(char::is_alphabetic);
    let (formats, short): (&[&str], _) = match digits {
        0 => (&NAME_AND_DAY, short),
        1 | 2 if has_name => (&DAY_AND_NAME, ShortYears::Read),
        1 | 2 => (if order == DateOrder::DayFirst { &DAY_FIRST } else { &MONTH_FIRST }, short),
        4 => (&YEAR_FIRST, short),
        _ => return None,
    };
    let (date, rest) = formats.iter().find_map(|format| NaiveDate::parse_and_remainder(cell, format).ok())?;
    let written = &cell[..cell.len() - rest.len()];
    if digits == 4 {
        // `2024.1.2` is more likely a version.
        return (!written.contains('.') || written.len() == ISO_DATE_BYTES).then_some((date, rest));
    }
    match written.bytes().rev().take_while(u8::is_ascii_digit).count() {
        4 => Some((date, rest)),
        2 if short == ShortYears::Read => {
            let century = if date.year() < FIRST_SHORT_YEAR { 2000 } else { 1900 };
            Some((date.with_year(century + date.year())?, rest))
        }
        _ => None,
    }
}

/// The time that is all of `text`, and whether it is written in full.
fn time(text: &str) -> Option<(Time<'_>, bool)> {
    let precision = text.split_once('.').map_or(0, |(_, fraction)| leading_digits(fraction));
    let is_zone = |zone: &str| matches!(zone, "" | "Z" | "z") || zone.parse::<Tz>().is_ok();
    let in_full = || {
        let [_, _, b':', _, _, b':', ..] = text.as_bytes() else { return None };
        let (clock, zone) = text.split_at_checked("00:00:00".len() + precision + usize::from(precision > 0))?;
        let nanoseconds = Time64NanosecondType::parse(clock)?;
        let clock = NaiveTime::MIN + chrono::Duration::nanoseconds(nanoseconds);
        is_zone(zone.trim_start()).then_some((clock, zone, true))
    };
    let otherwise = || {
        let (clock, zone) = TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(text, format).ok())?;
        is_zone(zone.trim_start()).then_some((clock, zone, false))
    };
    let (clock, zone, is_full) = in_full().or_else(otherwise).filter(|_| precision <= 9)?;
    Some((Time { clock, precision, zone: zone.trim_start() }, is_full))
}

pub(super) fn read(cell: &str, order: DateOrder, short: ShortYears) -> Option<Moment<'_>> {
    let iso = iso_date(cell);
    let (date, rest) = iso.or_else(|| other_date(cell, order, short))?;
    let (time, is_full) = match rest {
        "" => (None, true),
        _ => time(rest.strip_prefix(", ").or(rest.strip_prefix(['T', ' ']))?).map(|(it, full)| (Some(it), full))?,
    };
    let is_iso = is_full && iso.is_some() && !rest.starts_with(',');
    (is_iso || order != DateOrder::Iso).then_some(Moment { date, time, is_iso })
}

impl Moment<'_> {
    /// If it has a time, the digits after its seconds.
    pub(super) fn precision(self) -> Option<usize> {
        self.time.map(|time| time.precision)
    }

    /// Whether nanoseconds since 1970 may not reach it.
    pub(super) fn is_far(self) -> bool {
        !(1678..=2261).contains(&self.date.year())
    }

    pub(super) fn write(self, out: &mut String) {
        // Writing to a string cannot fail.
        let _ = write!(out, "{}", self.date);
        if let Some(Time { clock, zone, .. }) = self.time {
            let _ = write!(out, "T{clock}{zone}");
        }
    }
}
