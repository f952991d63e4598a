//! Dates and times as people write them.

use std::fmt::Write;

use datafusion::arrow::array::timezone::Tz;

use super::DateOrder;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// As in POSIX, years of two digits run from 1969 to 2068.
const FIRST_SHORT_YEAR: u32 = 69;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Moment<'a> {
    date: (u32, u32, u32),
    time: Option<Time<'a>>,
    /// Whether Arrow reads it as it stands.
    pub(super) is_iso: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Time<'a> {
    clock: (u32, u32, u32),
    fraction: &'a str,
    zone: &'a str,
}

/// Whether `1/2/24` is a date. Unless someone says so, it could be anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ShortYears {
    Read,
    Left,
}

/// A number of one to four digits, how many they are, and what follows.
fn number(text: &str) -> Option<(u32, usize, &str)> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let value = || text.bytes().take(digits).fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
    (1..=4).contains(&digits).then(|| (value(), digits, &text[digits..]))
}

fn month_name(text: &str) -> Option<(u32, &str)> {
    let (name, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count());
    let is_it =
        |month: &&str| name.len() >= 3 && month.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
    Some((MONTHS.iter().position(is_it)? as u32 + 1, rest))
}

fn year(text: &str, short: ShortYears) -> Option<(u32, &str)> {
    match number(text)? {
        (year, 4, rest) => Some((year, rest)),
        (year, 2, rest) if short == ShortYears::Read => {
            Some((year + if year < FIRST_SHORT_YEAR { 2000 } else { 1900 }, rest))
        }
        _ => None,
    }
}

fn days_in(year: u32, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    }
}

/// The year, month and day at the start of `cell`, and what follows.
fn date(cell: &str, order: DateOrder, short: ShortYears) -> Option<((u32, u32, u32), &str)> {
    let gap = [' ', '-', '.', ',', '/'];
    let Some((first, digits, rest)) = number(cell) else {
        let (month, rest) = month_name(cell)?;
        let (day, _, rest) = number(rest.trim_start_matches(gap))?;
        return year(rest.trim_start_matches(gap), short).map(|(year, rest)| ((year, month, day), rest));
    };
    if let Some((month, rest)) = month_name(rest.trim_start_matches(gap)) {
        return year(rest.trim_start_matches(gap), ShortYears::Read).map(|(year, rest)| ((year, month, first), rest));
    }
    let separator = rest.chars().next().filter(|it| matches!(it, '-' | '/' | '.'))?;
    let (second, 1 | 2, rest) = number(&rest[1..])? else { return None };
    let rest = rest.strip_prefix(separator)?;
    if digits == 4 {
        let (day, digits, rest) = number(rest)?;
        // `2024.1.2` is more likely a version.
        let is_padded = cell.len() - rest.len() == 10;
        return (digits <= 2 && (separator != '.' || is_padded)).then_some(((first, second, day), rest));
    }
    let (year, rest) = year(rest, short)?;
    // Nobody writes the month first with points.
    let is_day_first = order == DateOrder::DayFirst || separator == '.';
    (digits <= 2).then_some((if is_day_first { (year, second, first) } else { (year, first, second) }, rest))
}

/// The time that is all of `text`, and whether it is written in full.
fn time(text: &str) -> Option<(Time<'_>, bool)> {
    let (mut hour, hour_digits, rest) = number(text)?;
    let (minute, 2, rest) = number(rest.strip_prefix(':')?)? else { return None };
    let (second, second_digits, rest) = rest.strip_prefix(':').map_or(Some((0, 0, rest)), number)?;
    let (fraction, rest) =
        rest.strip_prefix('.').map_or(("", rest), |it| it.split_at(it.bytes().take_while(u8::is_ascii_digit).count()));
    let mut zone = rest.trim_start();
    let mut is_full = hour_digits == 2 && second_digits == 2;
    if let Some(half) = ["am", "pm"].iter().position(|it| zone.eq_ignore_ascii_case(it)).filter(|_| hour <= 12) {
        (hour, zone, is_full) = (hour % 12 + 12 * half as u32, "", false);
    }
    let is_zone = matches!(zone, "" | "Z" | "z") || zone.parse::<Tz>().is_ok();
    let is_valid = hour < 24 && minute < 60 && second <= 60 && fraction.len() <= 9 && is_zone;
    is_valid.then_some((Time { clock: (hour, minute, second), fraction, zone }, is_full))
}

pub(super) fn read(cell: &str, order: DateOrder, short: ShortYears) -> Option<Moment<'_>> {
    let (date @ (year, month, day), rest) = date(cell, order, short)?;
    let (time, is_full) = match rest {
        "" => (None, true),
        _ => time(rest.strip_prefix(", ").or(rest.strip_prefix(['T', ' ']))?).map(|(it, full)| (Some(it), full))?,
    };
    let is_dashed = matches!(cell.as_bytes(), [_, _, _, _, b'-', _, _, b'-', ..]) && cell.len() - rest.len() == 10;
    let is_iso = is_full && is_dashed && !rest.starts_with(',');
    let is_valid = (1..=days_in(year, month)).contains(&day) && (is_iso || order != DateOrder::Iso);
    is_valid.then_some(Moment { date, time, is_iso })
}

impl Moment<'_> {
    /// If it has a time, the digits after its seconds.
    pub(super) fn precision(self) -> Option<usize> {
        self.time.map(|time| time.fraction.len())
    }

    pub(super) fn write(self, out: &mut String) {
        let (year, month, day) = self.date;
        // Writing to a string cannot fail.
        let _ = write!(out, "{year:04}-{month:02}-{day:02}");
        if let Some(Time { clock: (hour, minute, second), fraction, zone }) = self.time {
            let point = if fraction.is_empty() { "" } else { "." };
            let _ = write!(out, "T{hour:02}:{minute:02}:{second:02}{point}{fraction}{zone}");
        }
    }
}
