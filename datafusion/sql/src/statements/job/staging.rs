//! Files are written into a hidden folder beside their destination, and renamed once the whole job has succeeded.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use hashbrown::HashSet;
use tempfile::TempDir;
use vaterite_statistics::atomic::HIDDEN_PREFIX;

use super::destination::Destination;
use crate::{Error, Result};

/// The hidden folder of one sink. It is removed when this is dropped.
pub(super) struct Staged {
    folder: TempDir,
    /// Tells other jobs that this one lives. Not every file system has locks.
    _lock: Option<File>,
    pub(super) written: PathBuf,
    pub(super) destination: Destination,
}

impl Staged {
    pub(super) fn new(destination: &Destination) -> Result<Self> {
        let path = &destination.path;
        // A rename is atomic only within one file system.
        let nearest =
            path.ancestors().skip(usize::from(!path.is_dir())).find(|ancestor| ancestor.exists()).unwrap_or(path);
        // The destination may have been missing when a job was killed.
        [nearest].into_iter().chain(path.parent().filter(|_| nearest == path)).for_each(remove_abandoned);
        loop {
            let folder = tempfile::Builder::new().prefix(HIDDEN_PREFIX).tempdir_in(nearest);
            let folder = folder.map_err(|cause| Error::write(path, cause.kind()))?;
            let lock = File::open(&folder).ok().filter(|it| it.lock().is_ok());
            // Another job may have taken it for abandoned before it was locked.
            if folder.path().exists() {
                let written = folder.path().join("new");
                return Ok(Self { folder, _lock: lock, written, destination: destination.clone() });
            }
        }
    }
}

/// Removes the hidden folders in `folder` whose job no longer holds its lock.
fn remove_abandoned(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(HIDDEN_PREFIX)
            && entry.file_type().is_ok_and(|it| it.is_dir())
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            // What is another user's stays.
            let _ = fs::remove_dir_all(entry.path());
        }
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
    for Staged { written, destination, .. } in all {
        flush(written).map_err(|cause| Error::write(&destination.path, cause))?;
        // Another job may have written there meanwhile.
        destination.check()?;
    }
    let mut moves = Moves(Vec::new());
    for staged in all {
        let path = &staged.destination.path;
        let replaced = staged.destination.replaced_files()?;
        moves.place(&staged.written, path, staged).map_err(|cause| Error::write(path, cause))?;
        let placed: HashSet<PathBuf> = moves.0.iter().map(|moved| moved.destination.clone()).collect();
        // The old files go last, so that a kill in between loses no row.
        for file in replaced.into_iter().filter(|file| !placed.contains(file)) {
            moves.remove(file, staged).map_err(|cause| Error::write(path, cause))?;
        }
    }
    for folder in moves.0.iter().filter_map(|moved| moved.destination.parent()).collect::<HashSet<_>>() {
        // Some file systems cannot flush a folder. After a crash, the old file is then still there.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
    }
    Ok(moves)
}

/// Otherwise a crash of the machine could leave the new name on an empty file.
fn flush(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| flush(&entry?.path()));
    }
    File::options().write(true).open(path)?.sync_all()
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

    fn remove(&mut self, file: PathBuf, staged: &Staged) -> io::Result<()> {
        let old = staged.folder.path().join(format!("old-{}", self.0.len()));
        fs::rename(&file, &old)?;
        self.0.push(Move { destination: file, old: Some(old) });
        Ok(())
    }

    pub(super) fn keep(mut self) {
        for Move { destination, .. } in self.0.drain(..).filter(|moved| !moved.destination.exists()) {
            // Only a folder that is empty now goes, and the destination has the new files.
            let _ = destination.ancestors().skip(1).try_for_each(fs::remove_dir);
        }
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
