//! The files of a table, as their first lines show them, and the pieces in which they are read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::Fields;
use hashbrown::{HashMap, HashSet};

use super::CsvOptions;
use super::convert::unpadded;
use super::layout::Layout;
use super::records::Patience;
use super::rows::Rows;
use super::text::Text;
use crate::{Error, Result};

/// A piece takes some milliseconds to read, and its rows are held in memory until their turn.
pub(super) const PIECE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub(super) struct CsvFiles {
    pub(super) options: CsvOptions,
    /// The declared columns that are in the files.
    pub(super) declared: Option<Fields>,
    pub(super) names: Vec<String>,
    /// The columns that may come from nothing but a delimiter at the end of each line.
    pub(super) trailing: HashSet<usize>,
    pub(super) files: Vec<CsvFile>,
    /// Whether a query may skip files, so that a fault waits until its file is read.
    pub(super) is_partitioned: bool,
}

#[derive(Clone, Debug)]
pub(super) struct CsvFile {
    pub(super) path: Arc<Path>,
    pub(super) bytes: u64,
    pub(super) layout: Result<Arc<Layout>, String>,
}

/// Whole lines of a file. They are whole rows unless the piece before ends inside quotes.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub(super) file: usize,
    pub(super) bytes: Range<u64>,
    /// It is 0 until the pieces before have been read.
    pub(super) lines_before: u64,
}

fn layout_of(path: &Path, options: &CsvOptions, declared: Option<&[String]>) -> Result<Layout, String> {
    let text = File::open(path).and_then(|file| Text::new(file, options.encoding));
    Layout::of(&mut text.map_err(|cause| cause.to_string())?, options, declared, Patience::Wait)
}

impl CsvFiles {
    /// Of the `declared` columns, those that are `in_folders` need not be in the files.
    pub(super) fn open(
        paths: &[PathBuf],
        options: CsvOptions,
        declared: Option<&Fields>,
        in_folders: &[String],
    ) -> Result<Self> {
        let declared = declared.map(|fields| stored(fields, in_folders, &paths[0], &options));
        let declared_names = declared.as_ref().map(names_of);
        let mut layouts: Vec<_> = paths.iter().map(|it| layout_of(it, &options, declared_names.as_deref())).collect();
        let mut trailing = HashSet::new();
        let names = declared_names.unwrap_or_else(|| match_by_name(&mut layouts, &mut trailing));
        let file = |(path, layout): (&PathBuf, Result<Layout, String>)| CsvFile {
            path: path.as_path().into(),
            bytes: path.metadata().map_or(0, |found| found.len()),
            layout: layout.map(Arc::new),
        };
        let files = paths.iter().zip(layouts).map(file).collect();
        let opened = Self { options, declared, names, trailing, files, is_partitioned: !in_folders.is_empty() };
        opened.check()?;
        if opened.names.is_empty() {
            // Reading says why, if the text is not valid.
            let whole = Piece { file: 0, bytes: 0..u64::MAX, lines_before: 0 };
            let fault = opened.rows(&whole).and_then(|(mut rows, _)| rows.next(Patience::Wait).map(drop)).err();
            return Err(Error::file(&paths[0], fault.as_deref().unwrap_or("the file is empty")));
        }
        let mut warned =
            opened.files.iter().filter_map(|file| Some((&file.path, &file.layout.as_ref().ok()?.warnings)));
        if let Some((path, warnings)) = warned.find(|(_, warnings)| !warnings.is_empty()) {
            warnings.iter().for_each(|warning| tracing::warn!("{}: {warning}", path.display()));
        }
        Ok(opened)
    }

    /// Fails if a file has a fault that no query could avoid.
    pub(super) fn check(&self) -> Result<()> {
        let can_avoid = self.is_partitioned && self.files.iter().any(|file| file.layout.is_ok());
        self.files.iter().filter(|_| !can_avoid).try_for_each(CsvFile::check)
    }

    pub(super) fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.files.iter().filter_map(|file| file.layout.as_deref().ok())
    }

    pub(super) fn pieces(&self) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for (number, file) in self.files.iter().enumerate() {
            let Ok(layout) = &file.layout else { continue };
            let can_split = layout.format.is_splittable() && file.bytes > PIECE_BYTES;
            // What cannot be split is read whole, and that reports the fault.
            let mut starts = if can_split { file.line_starts().unwrap_or_default() } else { Vec::new() };
            starts.insert(0, 0);
            let ends = starts.iter().skip(1).copied().chain([u64::MAX]);
            pieces.extend(starts.iter().zip(ends).map(|(&start, end)| Piece {
                file: number,
                bytes: start..end,
                lines_before: 0,
            }));
        }
        pieces
    }

    /// The rows of `piece`, and its file, whose position tells how far they have come.
    pub(super) fn rows(&self, piece: &Piece) -> Result<(Rows, Arc<File>), String> {
        let CsvFile { path, layout, .. } = &self.files[piece.file];
        let layout = layout.clone()?;
        let open = || -> io::Result<_> {
            let mut file = Arc::new(File::open(path)?);
            let mut encoding = self.options.encoding;
            if piece.bytes.start > 0 {
                file.seek(SeekFrom::Start(piece.bytes.start))?;
                encoding = Some(layout.format.encoding);
            }
            Ok((Text::new(file.clone().take(piece.bytes.end - piece.bytes.start), encoding)?, file))
        };
        let (text, file) = open().map_err(|cause| cause.to_string())?;
        let rows = Rows::new(text, layout.clone(), &self.options);
        Ok((if piece.bytes.start > 0 { rows.continuing(piece.lines_before) } else { rows }, file))
    }
}

impl CsvFile {
    pub(super) fn check(&self) -> Result<()> {
        self.layout.as_ref().map(drop).map_err(|cause| Error::file(&self.path, cause))
    }

    /// Where a line starts, at about each multiple of the size of a piece.
    fn line_starts(&self) -> io::Result<Vec<u64>> {
        let mut file = BufReader::new(File::open(&self.path)?);
        let mut starts = Vec::new();
        for offset in (1..self.bytes.div_ceil(PIECE_BYTES)).map(|number| number * PIECE_BYTES) {
            file.seek(SeekFrom::Start(offset))?;
            let most = PIECE_BYTES / 16;
            let skipped = file.by_ref().take(most).skip_until(b'\n')? as u64;
            starts.extend(Some(offset + skipped).filter(|&start| skipped < most && start < self.bytes));
        }
        Ok(starts)
    }
}

pub(super) fn names_of(fields: &Fields) -> Vec<String> {
    fields.iter().map(|field| field.name().clone()).collect()
}

/// The declared columns that are in the file at `path`.
fn stored(declared: &Fields, in_folders: &[String], path: &Path, options: &CsvOptions) -> Fields {
    let is_in_folders = |name: &str| in_folders.iter().any(|key| key.eq_ignore_ascii_case(name));
    let others: Fields = declared.iter().filter(|field| !is_in_folders(field.name())).cloned().collect();
    if others.len() == declared.len() {
        return others;
    }
    let has_all = layout_of(path, options, None).is_ok_and(|layout| layout.width >= declared.len());
    if has_all { declared.clone() } else { others }
}

/// The columns of all files, in the order in which they first occur. Each layout learns where it has them.
fn match_by_name(layouts: &mut [Result<Layout, String>], trailing: &mut HashSet<usize>) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    let mut columns_of_layouts = Vec::with_capacity(layouts.len());
    for outcome in layouts.iter_mut() {
        let own = outcome.as_ref().map(column_names).unwrap_or_default();
        let columns = columns_of(&own, &names);
        let is_stranger = !names.is_empty() && !own.is_empty() && columns.iter().all(Option::is_none);
        let has_header = outcome.as_ref().is_ok_and(|layout| layout.header.is_some());
        if is_stranger || (!has_header && !names.is_empty() && !own.is_empty() && own.len() != names.len()) {
            *outcome = Err("its columns have nothing in common with those of the files beside it".to_owned());
            columns_of_layouts.push(Vec::new());
            continue;
        }
        let header = outcome.as_ref().ok().and_then(|layout| layout.header.as_deref()).unwrap_or_default();
        let is_trailing = |at: usize| at > 0 && at < header.len() && header[at..].iter().all(|it| it.trim().is_empty());
        let column = |(position, (known, name)): (usize, (Option<usize>, String))| {
            known.unwrap_or_else(|| {
                trailing.extend(is_trailing(position).then_some(names.len()));
                names.push(name);
                names.len() - 1
            })
        };
        columns_of_layouts.push(columns.into_iter().zip(own).enumerate().map(column).collect());
    }
    for (layout, columns) in layouts.iter_mut().zip(columns_of_layouts) {
        let Ok(layout) = layout else { continue };
        layout.positions = vec![None; names.len()];
        columns.into_iter().zip(0..).for_each(|(column, position)| layout.positions[column] = Some(position));
    }
    names
}

/// For each of a file's names, the `known` one that is the same, or else differs in case, spaces and underscores alone.
fn columns_of(own: &[String], known: &[String]) -> Vec<Option<usize>> {
    let normalized_name = |name: &str| name.replace([' ', '_'], "").to_lowercase();
    let exact: HashMap<&String, usize> = known.iter().zip(0..).collect();
    let own_names: HashSet<&String> = own.iter().collect();
    let unmatched = known.iter().zip(0..).filter(|(name, _)| !own_names.contains(name));
    let mut alike: HashMap<String, usize> = unmatched.map(|(name, column)| (normalized_name(name), column)).collect();
    own.iter().map(|name| exact.get(name).copied().or_else(|| alike.remove(&normalized_name(name)))).collect()
}

/// The names in the header without the spaces around them, and numbered where they repeat.
fn column_names(layout: &Layout) -> Vec<String> {
    let Some(header) = &layout.header else { return (1..=layout.width).map(|it| format!("column_{it}")).collect() };
    let written: HashSet<_> = header.iter().map(|name| unpadded(name)).collect();
    let mut taken = HashSet::new();
    let unique = |(name, position): (&String, usize)| {
        let mut name = unpadded(name).to_owned();
        if !taken.insert(name.clone()) {
            name = format!("{}_{position}", if name.is_empty() { "column" } else { &name });
            while written.contains(&*name) {
                name.push('_');
            }
        }
        name
    };
    header.iter().zip(1..).map(unique).collect()
}
