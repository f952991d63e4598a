//! What the rows of some part of a table have shown.

use std::io::Seek;

use super::candidates::{Candidates, Cell};
use super::convert::{is_text, unpadded};
use super::files::{CsvFile, CsvFiles, Piece};
use super::records::{Patience, Record};
use super::rows::Rows;
use super::{CsvOptions, Layout};

#[derive(Clone, Debug)]
pub(super) struct Findings {
    pub(super) columns: Vec<Candidates>,
    pub(super) rows: usize,
    /// The number of the last line.
    pub(super) lines: u64,
    /// Whether Arrow's reader would have found the same cells.
    pub(super) is_tidy: bool,
    /// Whether there are more lines than rows and headers.
    pub(super) has_line_breaks: bool,
    /// The first row that was skipped though it could be one of NULLs.
    pub(super) doubtful_line: Option<u64>,
    /// The last row, if it looks like one of totals.
    pub(super) total_line: Option<u64>,
}

impl Findings {
    pub(super) fn new(files: &CsvFiles) -> Self {
        let mut columns = vec![Candidates::default(); files.names.len()];
        for (column, field) in columns.iter_mut().zip(files.declared.iter().flatten()) {
            column.is_declared = true;
            column.is_declared_text = is_text(field.data_type());
        }
        Self::knowing(columns)
    }

    fn knowing(columns: Vec<Candidates>) -> Self {
        Self {
            columns,
            rows: 0,
            lines: 0,
            is_tidy: true,
            has_line_breaks: false,
            doubtful_line: None,
            total_line: None,
        }
    }

    /// One that has counted nothing, but knows what this one knows of the columns.
    pub(super) fn sequel(&self) -> Self {
        Self::knowing(self.columns.iter().map(|column| Candidates { bytes: 0, ..column.clone() }).collect())
    }

    /// What notes each row of `file` that it is given.
    pub(super) fn watcher<'a>(
        &'a mut self,
        file: &'a CsvFile,
        layout: &'a Layout,
        options: &'a CsvOptions,
    ) -> impl FnMut(Record<'_>) {
        let is_padded = layout.is_padded();
        move |record| {
            // It is out of place: text below values, or with gaps where no sum makes sense.
            let stands_out = || {
                let first = layout.positions.iter().position(|&position| position == Some(0));
                first.is_some_and(|first| self.columns[first].is_typed()) || record.cells().any(str::is_empty)
            };
            self.total_line = (record.is_total() && self.rows > 0 && stands_out()).then_some(record.line);
            for (column, position) in self.columns.iter_mut().zip(&layout.positions) {
                let Some(position) = *position else { continue };
                let text = if is_padded { unpadded(record.cell(position)) } else { record.cell(position) };
                let is_quoted = record.is_quoted(position);
                column.add(Cell { text, is_quoted, path: &file.path, line: record.line }, options);
            }
            self.rows += 1;
        }
    }

    /// Takes what `rows` have found, now that they have ended.
    pub(super) fn finish(&mut self, rows: &Rows) {
        self.lines = rows.lines();
        self.is_tidy = rows.is_tidy;
        self.has_line_breaks = self.lines > self.rows as u64 + u64::from(rows.has_header());
        self.doubtful_line = rows.doubtful_line;
    }

    /// Reads `piece` for as long as `goes_on` says so of the next row. Gives how many bytes it read, if it stopped early.
    pub(super) fn read(
        &mut self,
        files: &CsvFiles,
        piece: &Piece,
        mut goes_on: impl FnMut(Record<'_>) -> bool,
    ) -> Result<Option<u64>, String> {
        let (mut rows, mut file) = files.rows(piece)?;
        let layout = rows.layout.clone();
        let mut watch = self.watcher(&files.files[piece.file], &layout, &files.options);
        while let Some(record) = rows.next(Patience::Wait)? {
            if !goes_on(record) {
                return Ok(Some(file.stream_position().map_err(|cause| cause.to_string())? - piece.bytes.start));
            }
            watch(record);
        }
        drop(watch);
        self.finish(&rows);
        Ok(None)
    }

    /// Adds the findings of rows further on, whose lines were counted from after `lines_before`.
    pub(super) fn append(&mut self, later: Self, lines_before: u64) {
        self.columns.iter_mut().zip(later.columns).for_each(|(own, other)| own.append(other, lines_before));
        self.lines = lines_before + later.lines;
        self.is_tidy &= later.is_tidy;
        self.has_line_breaks |= later.has_line_breaks;
        self.doubtful_line = self.doubtful_line.or(later.doubtful_line.map(|line| lines_before + line));
        if later.rows > 0 {
            self.total_line = later.total_line.map(|line| lines_before + line);
        }
        self.rows += later.rows;
    }
}
