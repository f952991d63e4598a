//! The rows of the table in a text: without its title, its header and its empty rows.

use super::CsvOptions;
use super::layout::Layout;
use super::records::{Patience, Record, Records};
use super::text::Text;

pub(super) struct Rows {
    records: Records,
    layout: Layout,
    width: usize,
    keeps_empty_rows: bool,
    skips_totals: bool,
    is_tidy: bool,
    /// The first row that was skipped though it could be one of NULLs.
    pub(super) doubtful_line: Option<u64>,
}

impl Rows {
    pub(super) fn new(text: Text, layout: Layout, width: usize, options: &CsvOptions) -> Self {
        let records = Records::new(text, layout.delimiter, options);
        let is_tidy = !layout.has_title && !layout.is_padded();
        let skips_totals = options.keep_totals == Some(false);
        let keeps_empty_rows = options.keep_empty_rows;
        Self { records, layout, width, keeps_empty_rows, skips_totals, is_tidy, doubtful_line: None }
    }

    /// Whether Arrow's reader would have found the same cells so far.
    pub(super) fn is_tidy(&self) -> bool {
        self.is_tidy && self.records.is_plain()
    }

    pub(super) fn next(&mut self, patience: Patience) -> Result<Option<Record<'_>>, String> {
        while let Some(record) = self.records.next(patience)? {
            let (Layout { first_line, header, .. }, width) = (&self.layout, self.width);
            if record.line == *first_line && header.is_some() {
                self.is_tidy &= record.width() == width;
                continue;
            }
            let is_kept = record.width() == width && (width == 1 || self.keeps_empty_rows);
            // Files that were joined end to end repeat their header.
            let is_header = width > 1 && header.as_ref().is_some_and(|names| record.cells().eq(names));
            let is_total = self.skips_totals && record.is_total();
            if record.line < *first_line || (record.is_blank() && !is_kept) || is_header || is_total {
                if record.line >= *first_line && record.width() == width && record.bytes() == 0 {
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
