//! Numbers as people write them.

use super::DecimalMark;

/// A double holds any whole number of so many digits.
pub(super) const EXACT_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Number {
    pub(super) is_whole: bool,
    pub(super) is_grouped: bool,
    /// As in `007` or `12E3`. No program writes a number so.
    pub(super) is_code: bool,
}

impl DecimalMark {
    fn and_grouping(self) -> (char, char) {
        match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        }
    }
}

fn digits(text: &str) -> (usize, &str) {
    let count = text.bytes().take_while(u8::is_ascii_digit).count();
    (count, &text[count..])
}

/// What `cell` is if `mark` is the decimal mark. Thousands may be grouped by the other mark, apostrophes or fixed spaces.
pub(super) fn read(cell: &str, mark: DecimalMark) -> Option<Number> {
    let (decimal, grouping) = mark.and_grouping();
    let unsigned = cell.strip_prefix(['-', '\u{2212}']).unwrap_or(cell);
    let (leading, mut rest) = digits(unsigned);
    let starts_with_zero = unsigned.starts_with('0');
    let mut groups = 0;
    let mut is_spaced = false;
    while let Some(group) = rest.strip_prefix([grouping, ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}']) {
        let (3, after) = digits(group) else { return None };
        (is_spaced, groups, rest) = (rest.starts_with(' '), groups + 1, after);
    }
    if groups > 0 && (!(1..=3).contains(&leading) || starts_with_zero) {
        return None;
    }
    let is_whole = rest.is_empty();
    let has_bare_exponent = rest.strip_prefix(['e', 'E']).is_some_and(|it| digits(it).0 > 0);
    let (fraction, rest) = rest.strip_prefix(decimal).map_or((0, rest), digits);
    let exponent = rest.strip_prefix(['e', 'E']).map(|it| digits(it.strip_prefix(['+', '-']).unwrap_or(it)));
    let is_complete = leading + fraction > 0 && (rest.is_empty() || matches!(exponent, Some((1.., ""))));
    // `555 123 456` is more likely a telephone's, and `10.100.200.250` a computer's.
    let is_address = is_whole && (is_spaced || (groups == 3 && mark == DecimalMark::Comma));
    let is_code = leading > 1 && (starts_with_zero || has_bare_exponent);
    (is_complete && !is_address).then_some(Number { is_whole, is_grouped: groups > 0, is_code })
}

/// If `cell` is written as programs write a number of few digits, how many of them are before and after its point.
#[inline]
pub(super) fn plain(cell: &str) -> Option<(usize, usize)> {
    let unsigned = cell.strip_prefix('-').unwrap_or(cell);
    let (leading, rest) = digits(unsigned);
    if !(1..=EXACT_DIGITS).contains(&leading) || (leading > 1 && unsigned.starts_with('0')) {
        return None;
    }
    match rest.strip_prefix('.').map(digits) {
        None if rest.is_empty() => Some((leading, 0)),
        Some((fraction @ 1.., "")) => Some((leading, fraction)),
        _ => None,
    }
}

/// Writes a number that [`read`] has accepted as Arrow expects it.
pub(super) fn write(cell: &str, mark: DecimalMark, out: &mut String) {
    let (decimal, _) = mark.and_grouping();
    out.extend(cell.chars().filter_map(|character| match character {
        '0'..='9' | '-' | '+' | 'e' | 'E' => Some(character),
        '\u{2212}' => Some('-'),
        _ => (character == decimal).then_some('.'),
    }));
}
