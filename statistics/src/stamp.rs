//! Telling whether files have changed, without reading them.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A file at one time. It is part of the format of statistics files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileStamp {
    /// The path below the table's own, so that the data can be moved.
    name: String,
    bytes: u64,
    /// Nanoseconds since 1970, where the file system tells.
    modified: Option<u64>,
}

impl FileStamp {
    /// That of the file at `path`, in the table at `root`.
    pub fn new(root: &Path, path: &Path, bytes: u64, modified: Option<SystemTime>) -> Self {
        let age = modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            name: path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned(),
            bytes,
            modified: age.and_then(|age| age.as_nanos().try_into().ok()),
        }
    }

    /// That of a local file as it is now.
    pub fn local(root: &Path, path: &Path) -> Result<Self> {
        let metadata = path.metadata().map_err(|cause| Error::file(path, cause))?;
        Ok(Self::new(root, path, metadata.len(), metadata.modified().ok()))
    }
}
