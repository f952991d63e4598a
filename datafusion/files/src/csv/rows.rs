//! The rows of the table in a text: without its title, its header and its empty rows.

use std::sync::Arc;

use super::CsvOptions;
use super::layout::Layout;
use super::quoting::breaks_syntax;
use super::records::{Patience, Record, Records};
use super::text::Text;

pub(super) struct Rows {
    records: Records,
    pub(super) layout: Arc<Layout>,
    /// The lines of the header and of the units, and the first that is no title. None is in a later piece of a file.
    first_line: u64,
    units_line: Option<u64>,
    quote: u8,
    keeps_empty_rows: bool,
    skips_totals: bool,
    /// Whether Arrow's reader would have found the same cells so far.
    pub(super) is_tidy: bool,
    /// The first row that was skipped though it could be one of NULLs.
    pub(super) doubtful_line: Option<u64>,
}

impl Rows {
    pub(super) fn new(text: Text, layout: Arc<Layout>, options: &CsvOptions) -> Self {
        let mut records = Records::new(text, layout.delimiter, options);
        records.minds_quotes = layout.quotes_only_at_need;
        let is_in_order = layout.positions.iter().copied().eq((0..layout.width).map(Some));
        Self {
            records,
            first_line: layout.first_line,
            units_line: layout.units_line,
            quote: options.quote.unwrap_or(b'"'),
            keeps_empty_rows: options.keep_empty_rows,
            skips_totals: options.keep_totals == Some(false),
            is_tidy: layout.format.is_plain() && !layout.has_title && !layout.is_padded() && is_in_order,
            doubtful_line: None,
            layout,
        }
    }

    /// For a text that starts below the header, after so many lines as far as that is known.
    pub(super) fn continuing(mut self, lines_before: u64) -> Self {
        self.records.line += lines_before;
        Self { first_line: 0, units_line: None, ..self }
    }

    pub(super) fn has_header(&self) -> bool {
        self.first_line > 0 && self.layout.header.is_some()
    }

    /// The lines that have ended so far.
    pub(super) fn lines(&self) -> u64 {
        self.records.line - 1
    }

    pub(super) fn next(&mut self, patience: Patience) -> Result<Option<Record<'_>>, String> {
        let Layout { header, width, delimiter, .. } = &*self.layout;
        let width = *width;
        while let Some(record) = self.records.next(patience)? {
            if record.line == self.first_line && header.is_some() {
                self.is_tidy &= record.width() == width;
                continue;
            }
            let is_kept = record.width() == width && (width == 1 || self.keeps_empty_rows);
            let is_protected = |at| record.is_quoted(at) && !breaks_syntax(record.cell(at), *delimiter, self.quote);
            // Files that were joined end to end repeat their header.
            let is_header = width > 1
                && header.as_ref().is_some_and(|names| record.cells().eq(names))
                && !(0..record.width()).any(is_protected);
            let is_note = record.line < self.first_line || Some(record.line) == self.units_line;
            if is_note || (record.is_blank() && !is_kept) || is_header || (self.skips_totals && record.is_total()) {
                if !is_note && record.width() == width && record.bytes() == 0 {
                    self.doubtful_line.get_or_insert(record.line);
                }
                self.is_tidy = false;
                continue;
            }
            if record.width() != width {
                if record.width() < width || record.cells().skip(width).any(|cell| !cell.trim().is_empty()) {
                    return Err(format!(
                        "line {}: the number of fields is {}, not {width}, at `{}`; if the table was misjudged, set \
                         --csv delimiter=CHARACTER or --csv skip=LINES",
                        record.line,
                        record.width(),
                        record.cell(0).chars().take(40).collect::<String>()
                    ));
                }
                self.is_tidy = false;
            }
            return Ok(Some(self.records.last(width)));
        }
        Ok(None)
    }
}
