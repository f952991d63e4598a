//! How to read the files of a table.
//!
//! A small table is read through at once. Of a large one, the start gives *tentative* types. Each piece is then
//! examined when a query reads it, and the types are *settled* once all have been.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::Builder;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::error::DataFusionError;

use super::candidates::{Example, Readings};
use super::files::{CsvFiles, PIECE_BYTES, Piece};
use super::findings::Findings;
use super::resolve::{ColumnFormat, Resolver};
use super::{CsvOptions, DecimalMark};
use crate::Result;

#[derive(Debug)]
pub(crate) struct InferredSchema {
    pub(super) files: CsvFiles,
    pub(super) pieces: Vec<Piece>,
    pub(crate) schema: SchemaRef,
    /// For each field, its place among the columns of the files.
    pub(super) sources: Vec<usize>,
    /// For each column of the files.
    pub(super) formats: Vec<ColumnFormat>,
    /// Of all rows, or of the first.
    pub(super) findings: Findings,
    /// How many times as many rows there are as were examined.
    pub(super) scale: f64,
    /// While the types are tentative, the findings of each piece that has been read.
    pub(super) progress: Option<Vec<OnceLock<Findings>>>,
}

/// Ends a pass that nobody waits for any more.
struct Abandon(Arc<AtomicBool>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `work` on a thread that may block. Its flag is set if the future is dropped.
async fn blocking<T: Send + 'static>(work: impl FnOnce(&AtomicBool) -> Result<T> + Send + 'static) -> Result<T> {
    let guard = Abandon(Arc::default());
    let is_abandoned = guard.0.clone();
    let outcome = tokio::task::spawn_blocking(move || work(&is_abandoned)).await;
    outcome.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?
}

impl InferredSchema {
    /// Of the `declared` columns, those that are `in_folders` need not be in the files.
    pub(crate) async fn of(
        paths: Vec<PathBuf>,
        options: CsvOptions,
        declared: Option<SchemaRef>,
        in_folders: Vec<String>,
    ) -> Result<Arc<Self>> {
        blocking(move |is_abandoned| {
            let files = CsvFiles::open(&paths, options, declared.as_ref().map(|it| it.fields()), &in_folders)?;
            let (tentative, has_seen_all) = Self::of_start(files);
            Ok(Arc::new(if has_seen_all { tentative.settled(is_abandoned)? } else { tentative }))
        })
        .await
    }

    /// Reads what has not been examined yet, on all cores.
    pub(crate) async fn settle(self: &Arc<Self>) -> Result<Arc<Self>> {
        if !self.is_tentative() {
            return Ok(self.clone());
        }
        let tentative = self.clone();
        blocking(move |is_abandoned| tentative.settled(is_abandoned).map(Arc::new)).await
    }

    pub(crate) fn options(&self) -> &CsvOptions {
        &self.files.options
    }

    pub(crate) fn is_tentative(&self) -> bool {
        self.progress.is_some()
    }

    /// Whether settling it needs no further reading.
    pub(crate) fn is_examined(&self) -> bool {
        self.progress.iter().flatten().all(|findings| findings.get().is_some())
    }

    /// Whether a cell so far has two readings, between which the rest of its column may yet decide.
    pub(crate) fn rests_on_a_guess(&self) -> bool {
        let is_open = |readings: &Readings| readings.either.is_some() && readings.only.iter().all(Option::is_none);
        // Between commas, `1.234` has a point whatever follows.
        let may_have_commas =
            self.files.options.decimal.is_none() && self.files.layouts().any(|it| it.delimiter != b',');
        let mut typed = self.findings.columns.iter().filter(|column| column.is_typed());
        typed.any(|column| is_open(&column.orders) || (may_have_commas && is_open(&column.marks)))
    }

    /// Whether rows as programs write them would go with those that are there.
    pub(crate) fn is_plainly_spelled(&self) -> bool {
        self.formats.iter().all(|it| it.spelling.mark != Some(DecimalMark::Comma) && it.spelling.nulls.len() <= 1)
    }

    /// Whether both give the same rows.
    pub(crate) fn reads_like(&self, other: &Self) -> bool {
        self.schema == other.schema
            && self.formats.iter().zip(&other.formats).all(|(own, other)| own.reads_like(other))
            && self.files.layouts().count() == other.files.layouts().count()
    }

    /// Whether the cells of `findings` leave the types as they are.
    pub(super) fn holds_for(&self, findings: &Findings) -> bool {
        formats(&self.files, findings).iter().zip(&self.formats).all(|(later, own)| later.reads_like(own))
    }

    /// Whether a file has several pieces, which Arrow's reader would not read side by side.
    pub(crate) fn is_split(&self) -> bool {
        self.pieces.iter().any(|piece| piece.bytes.start > 0)
    }

    /// Whether a cell may have a line break. Arrow's reader must then not split a file.
    pub(crate) fn has_line_breaks(&self) -> bool {
        self.findings.has_line_breaks
    }

    /// If Arrow's reader would give the same rows with this `delimiter`, whether it has to skip a header.
    pub(crate) fn header_if_tidy(&self, delimiter: u8) -> Option<bool> {
        let has_header = self.files.layouts().next()?.header.is_some();
        let is_tidy = !self.is_tentative()
            && self.findings.is_tidy
            && self.sources.len() == self.formats.len()
            && self.formats.iter().all(|format| format.is_tidy);
        let alike = self.files.layouts().filter(|it| it.delimiter == delimiter && it.header.is_some() == has_header);
        (is_tidy && alike.count() == self.files.files.len()).then_some(has_header)
    }

    /// If `column` is text though it has values too, the cell that makes it so, in words.
    pub(crate) fn misfit_in(&self, column: &str) -> Option<String> {
        let source = self.sources[self.schema.index_of(column).ok()?];
        let Example { path, line, cell } = self.formats[source].misfit.as_ref()?;
        Some(format!("`{cell}` in line {line} of {}", path.display()))
    }

    /// Says too whether the start was all. A fault ends the start, and is reported when the types are settled.
    fn of_start(files: CsvFiles) -> (Self, bool) {
        let pieces = files.pieces();
        let progress: Vec<_> = pieces.iter().map(|_| OnceLock::new()).collect();
        let mut start = Findings::new(&files);
        let counts_rows = files.options.sample_rows.is_some();
        let mut left = files.options.sample_rows.unwrap_or(PIECE_BYTES);
        let mut bytes_read = 0;
        let mut has_seen_all = true;
        for (piece, done) in pieces.iter().zip(&progress) {
            let mut findings = start.sequel();
            let outcome = findings.read(&files, piece, |record| {
                let goes_on = left > 0;
                left = left.saturating_sub(if counts_rows { 1 } else { (record.bytes() + record.width()) as u64 });
                goes_on
            });
            start.append(findings.clone(), if piece.bytes.start > 0 { start.lines } else { 0 });
            match outcome {
                Ok(None) => _ = done.set(findings),
                Ok(Some(bytes)) => {
                    bytes_read += bytes;
                    has_seen_all = false;
                    break;
                }
                Err(_) => break,
            }
            bytes_read += piece.bytes.end.min(files.files[piece.file].bytes).saturating_sub(piece.bytes.start);
        }
        let scale = files.files.iter().map(|file| file.bytes).sum::<u64>() as f64 / bytes_read.max(1) as f64;
        (Self { scale, progress: Some(progress), ..Self::resolved(files, pieces, start) }, has_seen_all)
    }

    fn settled(&self, is_abandoned: &AtomicBool) -> Result<Self> {
        let progress = self.progress.as_deref().unwrap_or_default();
        let findings_of = |piece: &Piece| {
            let mut findings = self.findings.sequel();
            match findings.read(&self.files, piece, |_| !is_abandoned.load(Ordering::Relaxed))? {
                None => Ok(findings),
                Some(_) => Err("the statement was cancelled".to_owned()),
            }
        };
        let next = AtomicUsize::new(0);
        let work = || {
            while let at = next.fetch_add(1, Ordering::Relaxed)
                && let Some(done) = progress.get(at)
            {
                // A piece with a fault is read again below.
                if done.get().is_none() {
                    let _ = findings_of(&self.pieces[at]).map(|findings| done.set(findings));
                }
            }
        };
        std::thread::scope(|scope| {
            let unread = progress.iter().filter(|done| done.get().is_none()).count();
            let cores = || std::thread::available_parallelism().map_or(1, usize::from);
            // Without a further thread, this one does it all.
            (1..unread)
                .take_while(|&helper| helper < cores())
                .for_each(|_| _ = Builder::new().spawn_scoped(scope, work));
            work();
        });

        let mut files = self.files.clone();
        let mut pieces = Vec::with_capacity(self.pieces.len());
        let mut whole = self.findings.sequel();
        let examined: Vec<_> = self.pieces.iter().zip(progress).collect();
        for of_file in examined.chunk_by(|(one, _), (other, _)| one.file == other.file) {
            let file = &mut files.files[of_file[0].0.file];
            let first_line = file.layout.as_ref().map_or(0, |layout| layout.first_line);
            match self.joined(of_file, first_line, findings_of, &mut pieces) {
                Ok(findings) => {
                    if let Some(line) = findings.doubtful_line {
                        let advice = "set --csv keep_empty_rows=true to read them as rows of NULLs";
                        let path = file.path.display();
                        tracing::warn!("{path}: rows without any value are skipped, first at line {line}; {advice}");
                    }
                    whole.append(findings, 0);
                }
                Err(cause) => file.layout = Err(cause),
            }
        }
        files.check()?;
        let settled = Self::resolved(files, pieces, whole);
        settled.warn_of_lost_digits();
        Ok(settled)
    }

    /// The findings of one file, from those of its pieces. From the first piece that has none, the rest is one piece.
    fn joined(
        &self,
        examined: &[(&Piece, &OnceLock<Findings>)],
        first_line: u64,
        findings_of: impl Fn(&Piece) -> Result<Findings, String>,
        pieces: &mut Vec<Piece>,
    ) -> Result<Findings, String> {
        let mut all = self.findings.sequel();
        for &(piece, done) in examined {
            let mut piece = Piece { lines_before: all.lines, ..piece.clone() };
            let is_past_title = |findings: &&Findings| all.lines + findings.lines >= first_line || examined.len() == 1;
            let Some(findings) = done.get().filter(is_past_title) else {
                piece.bytes.end = u64::MAX;
                all.append(findings_of(&piece)?, 0);
                pieces.push(piece);
                break;
            };
            all.append(findings.clone(), all.lines);
            pieces.push(piece);
        }
        if let Some(line) = all.total_line.filter(|_| self.files.options.keep_totals.is_none()) {
            let advice = "set --csv keep_totals=false to skip it, or --csv keep_totals=true";
            return Err(format!("line {line}: the last row looks like one of totals; {advice}"));
        }
        Ok(all)
    }

    fn resolved(files: CsvFiles, pieces: Vec<Piece>, findings: Findings) -> Self {
        let formats = formats(&files, &findings);
        // A delimiter at the end of each line makes no column.
        let is_column = |column: &usize| !files.trailing.contains(column) || findings.columns[*column].bytes > 0;
        let sources: Vec<_> = (0..formats.len()).filter(is_column).collect();
        let field = |&column: &usize| -> FieldRef {
            let inferred = || Field::new(&files.names[column], formats[column].data_type.clone(), true).into();
            files.declared.as_ref().map_or_else(inferred, |declared| declared[column].clone())
        };
        let schema = Arc::new(Schema::new(sources.iter().map(field).collect::<Vec<_>>()));
        Self { files, pieces, schema, sources, formats, findings, scale: 1.0, progress: None }
    }

    fn warn_of_lost_digits(&self) {
        for (name, (column, format)) in self.files.names.iter().zip(self.findings.columns.iter().zip(&self.formats)) {
            if let Some(Example { path, line, cell }) = &column.far_date
                && matches!(format.data_type, DataType::Timestamp(..))
                && column.precision > Some(6)
                && !column.is_declared
            {
                let cause = format!("column `{name}` is cut to microseconds, since nanoseconds do not reach `{cell}`");
                tracing::warn!("{}: line {line}: {cause}", path.display());
            }
        }
    }
}

fn formats(files: &CsvFiles, findings: &Findings) -> Vec<ColumnFormat> {
    let delimiter = files.layouts().map(|layout| layout.delimiter).find(|&it| it != b',').unwrap_or(b',');
    let resolver = Resolver { columns: &findings.columns, delimiter, options: &files.options };
    let declared = |position: usize| files.declared.as_ref().map(|fields| fields[position].data_type());
    findings.columns.iter().enumerate().map(|(position, column)| resolver.resolve(column, declared(position))).collect()
}
