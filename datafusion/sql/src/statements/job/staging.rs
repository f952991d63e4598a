//! Files are written into a hidden folder beside their destination, and renamed once the whole job has succeeded.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tempfile::TempDir;
use url::Url;
use vaterite_statistics::atomic::HIDDEN_PREFIX;

use crate::{Error, Result};

/// Where a `COPY` goes.
pub(super) struct Destination {
    path: PathBuf,
    /// The name that it was given, by whose extension DataFusion tells a file from a folder. A link may have another.
    name: PathBuf,
    is_folder: bool,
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
    pub(super) fn of(text: &str) -> Result<Self> {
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
        let is_folder = text.ends_with(std::path::is_separator) || path.is_dir();
        Ok(Self { name: given.file_name().unwrap_or("rows".as_ref()).into(), path, is_folder })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

/// The hidden folder of one sink. It is removed when this is dropped.
pub(super) struct Staged {
    folder: TempDir,
    written: PathBuf,
    destination: PathBuf,
    is_folder: bool,
    has_writers: AtomicBool,
}

/// After a failure, a write that is under way makes the folder again. DataFusion gives no means to wait for it.
impl Drop for Staged {
    fn drop(&mut self) {
        const PAUSE: Duration = Duration::from_millis(100);
        const MOST_ROUNDS: usize = 10;
        let mut rounds = if *self.has_writers.get_mut() { MOST_ROUNDS } else { 0 };
        while rounds > 0 && self.folder.path().exists() {
            let _ = fs::remove_dir_all(self.folder.path());
            std::thread::sleep(PAUSE);
            rounds -= 1;
        }
    }
}

impl Staged {
    pub(super) fn new(destination: &Destination) -> Result<Self> {
        let path = &destination.path;
        // A rename is atomic only within one file system.
        let nearest =
            path.ancestors().skip(usize::from(!path.is_dir())).find(|ancestor| ancestor.exists()).unwrap_or(path);
        let folder = tempfile::Builder::new().prefix(HIDDEN_PREFIX).tempdir_in(nearest);
        let folder = folder.map_err(|cause| Error::write(path, cause.kind()))?;
        let written = folder.path().join("new").join(&destination.name);
        let has_writers = AtomicBool::new(true);
        Ok(Self { folder, written, destination: path.clone(), is_folder: destination.is_folder, has_writers })
    }

    /// Where DataFusion is to write. As a URL, the path is not taken for a pattern.
    pub(super) fn url(&self) -> Result<String> {
        let url =
            if self.is_folder { Url::from_directory_path(&self.written) } else { Url::from_file_path(&self.written) };
        url.map(Into::into).map_err(|()| Error::write(&self.destination, "the path is not absolute"))
    }
}

/// The renames so far. They are undone when this is dropped, unless they are kept.
#[must_use]
pub(super) struct Moves(Vec<Move>);

struct Move {
    destination: PathBuf,
    /// A second name of the file that was there. Without one, the job has made the destination.
    old: Option<PathBuf>,
}

pub(super) fn move_into_place(all: &[Staged]) -> Result<Moves> {
    all.iter().for_each(|staged| staged.has_writers.store(false, Ordering::Relaxed));
    for staged in all {
        flush(&staged.written).map_err(|cause| Error::write(&staged.destination, cause))?;
    }
    let mut moves = Moves(Vec::new());
    for staged in all {
        moves
            .place(&staged.written, &staged.destination, staged)
            .map_err(|cause| Error::write(&staged.destination, cause))?;
    }
    for folder in moves.0.iter().filter_map(|moved| moved.destination.parent()) {
        // Some file systems cannot flush a folder. After a crash, the old file is then still there.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
    }
    Ok(moves)
}

/// Otherwise a crash of the machine could leave the new name on an empty file.
fn flush(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Ok(found) if found.is_dir() => fs::read_dir(path)?.try_for_each(|entry| flush(&entry?.path())),
        Ok(_) => File::options().write(true).open(path)?.sync_all(),
        // DataFusion makes no folder for no rows.
        Err(_) => fs::create_dir_all(path),
    }
}

impl Moves {
    /// A file replaces the one that is there. A folder's files join those of the one that is there.
    fn place(&mut self, new: &Path, destination: &Path, staged: &Staged) -> io::Result<()> {
        if new.is_dir() && destination.is_dir() {
            let mut entries = fs::read_dir(new)?.collect::<io::Result<Vec<_>>>()?.into_iter();
            return entries
                .try_for_each(|entry| self.place(&entry.path(), &destination.join(entry.file_name()), staged));
        }
        if new.is_dir() && destination.exists() {
            return Err(io::Error::other("a file is in the way of the folder to write"));
        }
        let mut old = None;
        if let Ok(found) = destination.metadata() {
            let kept = old.insert(staged.folder.path().join(format!("old-{}", self.0.len())));
            fs::hard_link(destination, &*kept).or_else(|_| fs::copy(destination, &*kept).map(drop))?;
            fs::set_permissions(new, found.permissions())?;
        }
        let missing: Vec<&Path> = destination.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder)?;
            self.0.push(Move { destination: folder.to_owned(), old: None });
        }
        fs::rename(new, destination)?;
        self.0.push(Move { destination: destination.to_owned(), old });
        Ok(())
    }

    pub(super) fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Moves {
    fn drop(&mut self) {
        for Move { destination, old } in self.0.drain(..).rev() {
            let undone = match old {
                // The hidden folder is about to go, and with it the last copy.
                Some(old) => fs::rename(&old, &destination)
                    .inspect_err(|_| _ = fs::rename(&old, destination.with_added_extension("old"))),
                None if destination.is_dir() => fs::remove_dir_all(&destination),
                None => fs::remove_file(&destination),
            };
            if let Err(cause) = undone {
                tracing::error!(path = %destination.display(), %cause, "an output of a failed job could not be restored");
            }
        }
    }
}
