//! Replacing a file at once.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// Starts the name of whatever is still being written. Readers of folders skip it, so a kill leaves no false data.
pub const HIDDEN_PREFIX: &str = ".vaterite-";

/// Readers see the old file or the new one, even after a crash.
pub fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    // Renaming would put a file in the place of a link, a pipe or a device.
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        return Err(io::Error::other(format!("there is no folder {}", folder.display())));
    }
    // A new file is its owner's alone, as it may hold rows of the data. The error would name the temporary file.
    let file = tempfile::Builder::new().prefix(HIDDEN_PREFIX).tempfile_in(folder);
    let mut file = file.map_err(|cause| io::Error::from(cause.kind()))?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    parts.iter().try_for_each(|part| file.as_file_mut().write_all(part))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // Not every system can sync a folder, and the file is whole either way.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
