//! From text to rows of cells.

use csv_core::ReadRecordResult;

use super::CsvOptions;
use super::quoting::is_total_label;
use super::text::Text;

/// A quote that is never closed would otherwise take the rest of the file into memory.
const LONGEST_ROW_BYTES: usize = 64 << 20;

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
    quote: u8,
    /// Whether the options leave open how quotes are escaped.
    minds_escapes: bool,
    /// Whether rows tell which of their cells were quoted.
    pub(super) minds_quotes: bool,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// For each cell, or for none if none was.
    quoted: Vec<bool>,
    /// How far the last row has come.
    row: Progress,
    row_line: u64,
    /// The line that the text has come to.
    pub(super) line: u64,
    is_after_return: bool,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// The bytes of the text, which are consumed when the row is complete.
    read: usize,
    bytes: usize,
    cells: usize,
    is_open: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) line: u64,
    text: &'a str,
    ends: &'a [usize],
    quoted: &'a [bool],
}

impl<'a> Record<'a> {
    pub(super) fn width(self) -> usize {
        self.ends.len()
    }

    pub(super) fn bytes(self) -> usize {
        self.text.len()
    }

    #[inline]
    pub(super) fn cell(self, position: usize) -> &'a str {
        let start = if position == 0 { 0 } else { self.ends[position - 1] };
        self.text.get(start..self.ends[position]).unwrap_or_default()
    }

    pub(super) fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.width()).map(move |position| self.cell(position))
    }

    #[inline]
    pub(super) fn is_quoted(self, position: usize) -> bool {
        self.quoted.get(position) == Some(&true)
    }

    /// Whether it starts as a spreadsheet's row of totals does.
    pub(super) fn is_total(self) -> bool {
        self.width() > 1 && is_total_label(self.cell(0)) && !self.is_quoted(0)
    }

    pub(super) fn is_blank(self) -> bool {
        self.text.trim_start().is_empty() && !self.quoted.contains(&true)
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
        let quote = options.quote.unwrap_or(b'"');
        Self {
            text,
            parser: csv_core::ReaderBuilder::new().delimiter(delimiter).quote(quote).escape(options.escape).build(),
            delimiter,
            quote,
            minds_escapes: options.escape.is_none() && options.quote.is_none(),
            minds_quotes: true,
            bytes: vec![0; 1024],
            ends: vec![0; 64],
            quoted: Vec::new(),
            row: Progress::default(),
            row_line: 1,
            line: 1,
            is_after_return: false,
        }
    }

    /// The next row, unless the text has ended or there is no patience for it.
    pub(super) fn next(&mut self, patience: Patience) -> Result<Option<Record<'_>>, String> {
        loop {
            if !self.row.is_open {
                self.row = Progress::default();
                self.skip_line_breaks();
            }
            let mut input = &self.text.available().as_bytes()[self.row.read..];
            let is_at_end = input.is_empty();
            if is_at_end {
                if patience == Patience::OnlyWhatHasArrived {
                    return Ok(None);
                }
                let advice = |encoding: &str| format!("name its encoding, as in --csv encoding={encoding}");
                match self.text.fill().map_err(|fault| format!("line {}: {}", self.line, fault.describe(advice)))? {
                    true => continue,
                    false if !self.row.is_open => return Ok(None),
                    // The last line needs no line break.
                    false => input = b"\n",
                }
            }
            let lines_before = self.parser.line();
            let (outcome, read, written, ended) =
                self.parser.read_record(input, &mut self.bytes[self.row.bytes..], &mut self.ends[self.row.cells..]);
            self.line += self.parser.line() - lines_before;
            self.row.read += if is_at_end { 0 } else { read };
            self.row.bytes += written;
            self.row.cells += ended;
            self.row.is_open = outcome != ReadRecordResult::Record;
            match outcome {
                ReadRecordResult::Record => {
                    self.close_row(self.row.read + usize::from(is_at_end))?;
                    return Ok(Some(self.last(self.row.cells)));
                }
                _ if self.row.read + self.row.cells * size_of::<usize>() >= LONGEST_ROW_BYTES => {
                    return Err(format!("line {}: the row is longer than 64 MiB; is a quote open?", self.row_line));
                }
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                _ if is_at_end => return Err(format!("line {}: the input ends inside quotes", self.row_line)),
                _ => {}
            }
        }
    }

    /// `length` is that of the row in the text, with its line break.
    fn close_row(&mut self, length: usize) -> Result<(), String> {
        let Progress { read, bytes, cells, .. } = self.row;
        let raw = &self.text.available().as_bytes()[..read];
        self.is_after_return = raw.ends_with(b"\r");
        self.line += u64::from(self.is_after_return);
        self.quoted.clear();
        let has_quotes = length != bytes + cells;
        if has_quotes && self.minds_escapes && has_lost_a_quote(raw, &self.bytes[..bytes], self.delimiter) {
            return Err(format!("line {}: a quote is escaped as \\\"; set --csv escape=\\", self.row_line));
        }
        if has_quotes && self.minds_quotes {
            let mut in_raw = 0;
            let mut start = 0;
            for &end in &self.ends[..cells] {
                let is_quoted = raw.get(in_raw) == Some(&self.quote);
                let inner_quotes = || self.bytes[start..end].iter().filter(|&&byte| byte == self.quote).count();
                in_raw += end - start + 1 + if is_quoted { 2 + inner_quotes() } else { 0 };
                start = end;
                self.quoted.push(is_quoted);
            }
        }
        self.text.consume(read);
        Ok(())
    }

    /// The first `width` cells of the row that [`next`](Self::next) gave last.
    pub(super) fn last(&self, width: usize) -> Record<'_> {
        let ends = &self.ends[..width];
        let text = str::from_utf8(&self.bytes[..ends.last().map_or(0, |&end| end)]).unwrap_or_default();
        Record { line: self.row_line, text, ends, quoted: &self.quoted }
    }

    /// The parser would skip them too, but then the line on which a row starts would be unknown.
    fn skip_line_breaks(&mut self) {
        while let Some(&byte @ (b'\n' | b'\r')) = self.text.available().as_bytes().first() {
            self.line += u64::from(byte == b'\r' || !self.is_after_return);
            self.is_after_return = byte == b'\r';
            self.text.consume(1);
        }
        self.row_line = self.line;
    }
}
