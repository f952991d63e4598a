//! Which files make up a table.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Folders nest no deeper than this, unless a link leads back up.
const DEEPEST_FOLDER: usize = 32;

/// The first bytes of a file in gzip.
pub(crate) const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];

/// In the order of precedence, among files that would be the same table.
const EXTENSIONS: [(&str, Format); 5] = [
    (".parquet", Format::Parquet),
    (".csv", Format::Csv),
    (".tsv", Format::Csv),
    (".csv.gz", Format::Csv),
    (".tsv.gz", Format::Csv),
];
/// The extensions from this one on are often those of an exported or archived copy.
const FIRST_OF_COPIES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Parquet,
    Csv,
}

/// A file, or all files below a folder, in the order of their names.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    /// Parquet and CSV.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) others: Vec<PathBuf>,
}

/// The name of a file without its extension, and the place of that in [`EXTENSIONS`].
pub(crate) fn stem_and_rank(path: &Path) -> Option<(String, usize)> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    EXTENSIONS.iter().zip(0..).find_map(|((extension, _), rank)| Some((name.strip_suffix(extension)?.to_owned(), rank)))
}

pub(crate) fn format_of(path: &Path) -> Option<Format> {
    stem_and_rank(path).map(|(_, rank)| EXTENSIONS[rank].1)
}

pub(crate) fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz"))
}

/// `path`, or a file below it if it is a folder.
pub fn first_file(path: &Path) -> PathBuf {
    let first_entry = |folder: &PathBuf| entries(folder).ok()?.0.into_iter().next();
    std::iter::successors(Some(path.to_owned()), first_entry).take(DEEPEST_FOLDER).last().unwrap_or_default()
}

/// DataFusion's name for the format of a file or a pattern, as its extension tells.
pub fn file_type_of(path: &Path) -> Option<&'static str> {
    let unpacked = if is_gzip(path) { path.with_extension("") } else { path.to_owned() };
    match &*unpacked.extension()?.to_str()?.to_ascii_lowercase() {
        "json" | "jsonl" | "ndjson" => Some("json"),
        "csv" => Some("csv"),
        _ if is_gzip(path) => None,
        other => ["parquet", "arrow"].into_iter().find(|known| *known == other),
    }
}

pub(crate) fn may_be_a_copy(path: &Path) -> bool {
    stem_and_rank(path).is_some_and(|(_, rank)| rank >= FIRST_OF_COPIES)
}

/// Writers keep unfinished files and their own notes under such names. A key may start with `_` all the same.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// What orders names as people do: `part-2` comes before `part-10`.
pub fn natural_order(name: &str) -> (Vec<u8>, String) {
    let mut key = Vec::with_capacity(name.len());
    for run in name.as_bytes().chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit()) {
        let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
        if run[0].is_ascii_digit() {
            key.extend([b'0', u8::try_from(run.len() - zeros).unwrap_or(u8::MAX)]);
        }
        key.extend(&run[zeros..]);
    }
    (key, name.to_owned())
}

/// The entries of `folder` that are not hidden, and those that are.
pub(crate) fn entries(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|cause| Error::file(folder, cause))?;
    entries.sort_by_cached_key(|entry| natural_order(&entry.file_name().to_string_lossy()));
    let is_visible = |path: &PathBuf| !is_hidden(&path.file_name().unwrap_or_default().to_string_lossy());
    Ok(entries.iter().map(fs::DirEntry::path).partition(is_visible))
}

impl Contents {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let mut contents = Self::default();
        contents.gather(path, 0)?;
        if contents.files.iter().any(|file| format_of(file) == Some(Format::Parquet)) {
            contents.others.extend(contents.files.extract_if(.., |file| may_be_a_copy(file)));
        }
        Ok(contents)
    }

    fn gather(&mut self, path: &Path, depth: usize) -> Result<()> {
        if !path.is_dir() {
            let list = if format_of(path).is_some() { &mut self.files } else { &mut self.others };
            list.push(path.to_owned());
            return Ok(());
        }
        if depth == DEEPEST_FOLDER {
            return Err(Error::file(path, "folders are nested too deeply"));
        }
        let (visible, hidden) = entries(path)?;
        let is_dotted = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        self.others.extend(hidden.into_iter().filter(|path| format_of(path).is_some() && !is_dotted(path)));
        visible.iter().try_for_each(|entry| self.gather(entry, depth + 1))
    }

    /// The one format of the files. It is an error if that is in doubt, or if a file may repeat the rows of another.
    pub(crate) fn format(&self, root: &Path) -> Result<Format> {
        let mut formats = self.files.iter().filter_map(|file| format_of(file));
        let format = formats.next().ok_or_else(|| Error::file(root, "there is no Parquet or CSV file"))?;
        if formats.any(|other| other != format) {
            return Err(Error::file(root, "it holds both Parquet and CSV files"));
        }
        let mut stems = hashbrown::HashMap::new();
        for file in &self.files {
            let stem = stem_and_rank(file).map(|(stem, _)| (file.parent(), stem));
            if let Some(other) = stems.insert(stem, file).filter(|other| may_be_a_copy(other) || may_be_a_copy(file)) {
                let cause = format!("it may be a copy of {}; rename it to read both, or remove one", other.display());
                return Err(Error::file(file, cause));
            }
        }
        Ok(format)
    }

    pub(crate) fn warn_of_others(&self, table: &str) {
        let Some(first) = self.others.first() else { return };
        let more = match self.others.len() - 1 {
            0 => String::new(),
            count => format!(", and so are {count} more files"),
        };
        tracing::warn!("{} is left out of table `{table}`{more}", first.display());
    }
}
