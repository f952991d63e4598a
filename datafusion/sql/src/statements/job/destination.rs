//! Where a `COPY` goes, and what is there.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use datafusion::logical_expr::dml::CopyTo;
use url::Url;
use vaterite_files::{Shape, is_hidden, keys_between};

use super::WriteMode;
use crate::{Error, Result};

/// What a `COPY` may have written. No other file is removed from a folder that is overwritten.
const DATA_EXTENSIONS: [&str; 7] = ["parquet", "csv", "tsv", "json", "jsonl", "ndjson", "arrow"];
const COMPRESSED_EXTENSIONS: [&str; 4] = ["gz", "zst", "bz2", "xz"];

#[derive(Clone)]
pub(super) struct Destination {
    /// As it was written.
    pub(super) given: PathBuf,
    pub(super) path: PathBuf,
    pub(super) shape: Shape,
    pub(super) mode: WriteMode,
    keys: Vec<String>,
    is_parquet: bool,
}

/// The absolute path without links, `.` or `..`, though its end need not exist.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            name => resolved.push(name),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}

impl Destination {
    pub(super) fn of(copy: &CopyTo, mode: Option<WriteMode>) -> Result<Self> {
        let text = &*copy.output_url;
        let given = match Url::parse(text).ok().filter(|_| text.contains("://")) {
            Some(url) => url
                .to_file_path()
                .map_err(|()| Error::unsupported(format!("writing to {url}, which is not a local path")))?,
            None if text.is_empty() => return Err(Error::sql("the path to write to is empty")),
            None => PathBuf::from(text),
        };
        let path = resolved(&given);
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(Error::write(&given, "it is neither a file nor a folder"));
        }
        let is_folder = text.ends_with(std::path::is_separator)
            || path.is_dir()
            || given.extension().is_none()
            || !copy.partition_by.is_empty();
        let (shape, usual_mode) =
            if is_folder { (Shape::Folder, WriteMode::Create) } else { (Shape::File, WriteMode::Overwrite) };
        let is_parquet = copy.file_type.get_ext() == "parquet";
        Ok(Self { given, path, shape, mode: mode.unwrap_or(usual_mode), keys: copy.partition_by.clone(), is_parquet })
    }

    /// Fails if what is there must not be written over, or added to.
    pub(super) fn check(&self) -> Result<()> {
        let cause = match (self.shape, self.mode) {
            (Shape::File, WriteMode::Append) => "only a folder can be appended to",
            (Shape::File, WriteMode::Create) if self.is_taken()? => "the file is there already",
            (Shape::Folder, WriteMode::Create) if self.is_taken()? => {
                "the folder has files; add OPTIONS (overwrite true) to replace them, or OPTIONS (append true) to add to them"
            }
            (Shape::Folder, WriteMode::Append) if !self.files()?.iter().all(|file| self.goes_with(file)) => {
                "the files that are there have another format, or other partitions"
            }
            _ => return Ok(()),
        };
        Err(Error::write(&self.given, cause))
    }

    /// Whether the new files and `file` would make one table.
    fn goes_with(&self, file: &Path) -> bool {
        let is_parquet = file.extension().is_some_and(|it| it.eq_ignore_ascii_case("parquet"));
        !is_data(file) || (is_parquet == self.is_parquet && keys_between(&self.path, file) == self.keys)
    }

    /// Whether there is a file, or a folder that has some.
    pub(super) fn is_taken(&self) -> Result<bool> {
        Ok(if self.shape == Shape::File { self.path.exists() } else { !self.files()?.is_empty() })
    }

    /// The files of a folder that the new ones replace.
    pub(super) fn replaced_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = if self.mode == WriteMode::Overwrite { self.files()? } else { Vec::new() };
        files.retain(|file| is_data(file) || file.is_dir());
        Ok(files)
    }

    /// A new place beside this one, for rows that are not all.
    pub(super) fn beside(&self) -> Self {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let (stem, extensions) = name.split_at(name.find('.').unwrap_or(name.len()));
        let mut paths = (1..).map(|number| self.path.with_file_name(format!("{stem}-partial-{number}{extensions}")));
        let path = paths.find(|path| !path.exists()).unwrap_or_default();
        Self { given: path.clone(), path, mode: WriteMode::Create, ..self.clone() }
    }

    /// Those below a folder that are not hidden. A link to a folder counts as one.
    fn files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        let mut folders = Vec::from_iter(self.path.is_dir().then(|| self.path.clone()));
        while let Some(folder) = folders.pop() {
            let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let entries = entries.map_err(|cause| Error::write(&self.given, cause))?;
            for entry in entries.iter().filter(|entry| !is_hidden(&entry.file_name().to_string_lossy())) {
                let list = if entry.file_type().is_ok_and(|it| it.is_dir()) { &mut folders } else { &mut files };
                list.push(entry.path());
            }
        }
        Ok(files)
    }
}

fn is_data(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut extensions = name.rsplit('.').skip_while(|it| COMPRESSED_EXTENSIONS.contains(it));
    extensions.next().is_some_and(|it| DATA_EXTENSIONS.contains(&it))
}
