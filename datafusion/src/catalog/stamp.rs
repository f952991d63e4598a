//! Telling whether files have changed, without reading them.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::FileTable;
use crate::{Error, Result};

/// A file at one time. It is part of the format of statistics files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileStamp {
    /// The path below the table's own, so that the data can be moved.
    name: String,
    bytes: u64,
    /// Nanoseconds since 1970, where the file system tells.
    modified: Option<u64>,
}

impl FileStamp {
    /// The files of the table at `root`.
    pub(crate) fn all_at(root: &Path) -> Result<Vec<Self>> {
        let stamp = |path: &PathBuf| {
            let metadata = path.metadata().map_err(|cause| Error::file(path, cause))?;
            let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            Ok(Self {
                name: path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned(),
                bytes: metadata.len(),
                modified: age.and_then(|age| age.as_nanos().try_into().ok()),
            })
        };
        FileTable::at(root)?.iter().flat_map(FileTable::paths).map(stamp).collect()
    }
}
