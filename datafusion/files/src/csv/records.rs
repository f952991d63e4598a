//! From text to rows of cells.

use csv_core::ReadRecordResult;

use super::CsvOptions;
use super::text::Text;

/// A quote that is never closed would otherwise take the rest of the file into memory.
const LONGEST_ROW_BYTES: usize = 64 << 20;
const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];

/// Whether reading may block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Wait,
    OnlyWhatHasArrived,
}

pub(super) struct Records {
    text: Text,
    parser: csv_core::Reader,
    delimiter: u8,
    /// Whether the options leave open how quotes are escaped.
    minds_escapes: bool,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How much of those two a row that is not complete has filled.
    partial: Option<(usize, usize)>,
    row_line: u64,
    line: u64,
    is_after_return: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) line: u64,
    text: &'a str,
    ends: &'a [usize],
}

impl<'a> Record<'a> {
    pub(super) fn width(self) -> usize {
        self.ends.len()
    }

    pub(super) fn bytes(self) -> usize {
        self.text.len()
    }

    pub(super) fn cell(self, position: usize) -> &'a str {
        let start = if position == 0 { 0 } else { self.ends[position - 1] };
        self.text.get(start..self.ends[position]).unwrap_or_default()
    }

    pub(super) fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.width()).map(move |position| self.cell(position))
    }

    /// Whether it starts as a spreadsheet's row of totals does.
    pub(super) fn is_total(self) -> bool {
        let label = self.cell(0).trim().trim_end_matches(':');
        self.width() > 1 && TOTALS.iter().any(|word| label.eq_ignore_ascii_case(word))
    }

    pub(super) fn is_blank(self) -> bool {
        self.text.trim_start().is_empty()
    }
}

/// Whether a `\"` in the middle of a cell was taken for the end of its quotes.
fn has_lost_a_quote(raw: &[u8], parsed: &[u8], delimiter: u8) -> bool {
    let is_escape = |bytes: &&[u8]| bytes.starts_with(b"\\\"") && ![delimiter, b'"', b'\r', b'\n'].contains(&bytes[2]);
    parsed.contains(&b'\\')
        && raw.windows(3).find(is_escape).is_some_and(|it| !parsed.windows(3).any(|kept| kept == it))
}

impl Records {
    pub(super) fn new(text: Text, delimiter: u8, options: &CsvOptions) -> Self {
        let mut parser = csv_core::ReaderBuilder::new();
        parser.delimiter(delimiter).quote(options.quote.unwrap_or(b'"')).escape(options.escape);
        let parser = parser.build();
        let bytes = vec![0; 1024];
        let ends = vec![0; 64];
        let minds_escapes = options.escape.is_none() && options.quote.is_none();
        Self {
            text,
            parser,
            delimiter,
            minds_escapes,
            bytes,
            ends,
            partial: None,
            row_line: 1,
            line: 1,
            is_after_return: false,
        }
    }

    pub(super) fn is_plain(&self) -> bool {
        self.text.is_plain()
    }

    /// The next row, unless the text has ended or there is no patience for it.
    pub(super) fn next(&mut self, patience: Patience) -> Result<Option<Record<'_>>, String> {
        loop {
            if self.partial.is_none() {
                self.skip_line_breaks();
            }
            let mut input = self.text.bytes();
            let is_at_end = input.is_empty();
            if is_at_end {
                if patience == Patience::OnlyWhatHasArrived {
                    return Ok(None);
                }
                match self.text.fill().map_err(|cause| self.unreadable(&cause))? {
                    true => continue,
                    false if self.partial.is_none() => return Ok(None),
                    // The last line needs no line break.
                    false => input = b"\n",
                }
            }
            let ((bytes, cells), before) = (self.partial.unwrap_or_default(), self.parser.line());
            let (outcome, read, written, ended) =
                self.parser.read_record(input, &mut self.bytes[bytes..], &mut self.ends[cells..]);
            let bytes = bytes + written;
            let cells = cells + ended;
            let ends_in_return = input[..read].ends_with(b"\r");
            if has_lost_a_quote(&input[..read], &self.bytes[bytes - written..bytes], self.delimiter)
                && self.minds_escapes
            {
                return Err(format!("line {}: a quote is escaped as \\\"; set --csv escape=\\", self.row_line));
            }
            self.text.consume(if is_at_end { 0 } else { read });
            self.line += self.parser.line() - before;
            self.partial = Some((bytes, cells));
            match outcome {
                ReadRecordResult::Record => {
                    (self.partial, self.is_after_return) = (None, ends_in_return);
                    self.line += u64::from(ends_in_return);
                    let text = str::from_utf8(&self.bytes[..bytes]).map_err(|cause| cause.to_string())?;
                    return Ok(Some(Record { line: self.row_line, text, ends: &self.ends[..cells] }));
                }
                _ if bytes + cells * size_of::<usize>() >= LONGEST_ROW_BYTES => {
                    return Err(format!("line {}: the row is longer than 64 MiB; is a quote open?", self.row_line));
                }
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                _ if is_at_end => return Err(format!("line {}: the input ends inside quotes", self.row_line)),
                _ => {}
            }
        }
    }

    /// The row that [`next`](Self::next) gave last, which has `width` cells.
    pub(super) fn last(&self, width: usize) -> Record<'_> {
        let ends = &self.ends[..width];
        let text = str::from_utf8(&self.bytes[..ends.last().map_or(0, |&end| end)]).unwrap_or_default();
        Record { line: self.row_line, text, ends }
    }

    fn unreadable(&self, cause: &str) -> String {
        let advice = if cause.starts_with("the text") { "; name its encoding with --csv encoding=NAME" } else { "" };
        format!("line {}: {cause}{advice}", self.line)
    }

    /// The parser would skip them too, but then the line on which a row starts would be unknown.
    fn skip_line_breaks(&mut self) {
        while let Some(&byte @ (b'\n' | b'\r')) = self.text.bytes().first() {
            self.line += u64::from(byte == b'\r' || !self.is_after_return);
            self.is_after_return = byte == b'\r';
            self.text.consume(1);
        }
        self.row_line = self.line;
    }
}
