//! The cells that mean something else without quotes. The writer and the reader agree on them.

/// How programs write NULL. The first ones mean nothing else, but the others are also words: `NA` is Namibia.
pub(super) const NULLS: [&str; 15] =
    ["\\N", "NULL", "null", "#N/A", "<NA>", "(null)", "NaT", "NA", "N/A", "n/a", "na", "None", "Null", "nil", "-"];
pub(super) const UNMISTAKABLE_NULLS: usize = 7;
pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";
const LONGEST_NULL: usize = "(null)".len();
const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];

/// The place of `cell` in [`NULLS`].
#[inline]
pub(super) fn null_spelling(cell: &str) -> Option<usize> {
    if cell.len() > LONGEST_NULL { None } else { NULLS.iter().position(|null| *null == cell) }
}

pub(super) fn is_total_label(cell: &str) -> bool {
    let label = cell.trim_ascii().trim_end_matches(':');
    TOTALS.iter().any(|word| label.eq_ignore_ascii_case(word))
}

/// Whether the syntax of CSV asks for quotes around `cell`.
pub(super) fn breaks_syntax(cell: &str, delimiter: u8, quote: u8) -> bool {
    cell.bytes().any(|byte| byte == delimiter || byte == quote || matches!(byte, b'\n' | b'\r'))
}

/// Whether `cell` could be taken for NULL, for the label of totals, or for a byte-order mark.
pub(super) fn is_mistakable(cell: &str) -> bool {
    let trimmed = cell.trim();
    trimmed.is_empty() || null_spelling(trimmed).is_some() || is_total_label(cell) || cell.starts_with('\u{feff}')
}

/// Whether `name`, in a header, could make a reader guess at another delimiter.
pub(super) fn has_a_delimiter(name: &str) -> bool {
    name.bytes().any(|byte| DELIMITERS.contains(&byte))
}
