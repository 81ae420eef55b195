//! Files in a folder, which several nodes may share. Calls block.
//!
//! A file is written in the root's [`STAGING`] folder, synced, and renamed into place unless the
//! name is taken. Its writer holds a lock on it, so a staged file that can be locked was left by a
//! process that died.
//!
//! `object_store` has a backend for folders, but it stages a file next to its final name, where
//! readers find it and a crash leaves it for ever, and a file written in parts replaces what has
//! its name.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::appender::Appender;
use super::threads::{self, Place, Threads};
use super::{Entry, Source};
use crate::format::{self, Seal};
use crate::{Cause, Presence};

/// The folder, directly under a root, that holds unfinished files.
pub(crate) const STAGING: &str = ".staging";

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Folder {
    root: PathBuf,
    /// The most that new files and folders allow, less the umask.
    mode: u32,
    last_sweep: Mutex<Option<Instant>>,
    pub(super) threads: Threads,
}

impl Folder {
    /// Capture files are for other programs to read.
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, mode: 0o777, last_sweep: Mutex::default(), threads: Threads::default() }
    }

    /// What it writes is for its owner alone.
    pub(super) fn private(root: PathBuf) -> Self {
        Self { mode: 0o700, ..Self::new(root) }
    }

    pub(super) fn probe(&self, path: &Path, seal: Seal) -> io::Result<Presence> {
        let len = match fs::symlink_metadata(path) {
            Ok(metadata) if metadata.is_file() => metadata.len(),
            Ok(_) => return Ok(Presence::Foreign),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Presence::Absent),
            Err(error) => return Err(error),
        };
        if !seal.ends(&read_range(&File::open(path)?, Seal::range(len))?) {
            return Ok(Presence::Foreign);
        }
        // Its writer may have died between renaming and syncing.
        sync_folders(path, &self.root)?;
        Ok(Presence::Ours)
    }

    /// Starts the file that is to become `path`.
    pub(super) fn stage(self: Arc<Self>, path: PathBuf, place: Place) -> Result<Staged, Cause> {
        let staging = self.root.join(STAGING);
        let file =
            create_folder(&staging, self.mode).and_then(|()| create_locked(&staging, self.mode));
        let file = file.map_err(|error| format!("{}: {error}", staging.display()))?;
        if self.is_time_to_sweep() {
            sweep(&staging);
        }
        let appender = Appender::new(file.as_file())?;
        Ok(Staged { folder: self, path, file: Some((file, place)), appender })
    }

    fn is_time_to_sweep(&self) -> bool {
        let mut last = self.last_sweep.lock();
        let is_time = last.is_none_or(|last| last.elapsed() >= SWEEP_INTERVAL);
        if is_time {
            *last = Some(Instant::now());
        }
        is_time
    }
}

/// An unfinished file.
pub(crate) struct Staged {
    folder: Arc<Folder>,
    path: PathBuf,
    /// Taken only to publish or discard it.
    file: Option<(NamedTempFile, Place)>,
    appender: Appender,
}

impl Staged {
    /// Runs one of the calls below on the folder's threads.
    pub(super) async fn step<T: Send + 'static>(
        self,
        call: impl FnOnce(Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Cause> {
        self.folder.clone().threads.resume(move || Ok(call(self)?)).await
    }

    pub(super) fn write(mut self, bytes: &[u8]) -> io::Result<Self> {
        let (file, _) = self.file.as_ref().expect("a staged file is open");
        self.appender.append(file.as_file(), bytes)?;
        Ok(self)
    }

    pub(super) fn publish(mut self, seal: Seal) -> io::Result<Presence> {
        let (file, _place) = self.file.take().expect("a staged file is open");
        self.appender.finish(file.as_file())?;
        self.path.parent().map_or(Ok(()), |parent| create_all(parent, self.folder.mode))?;
        match file.persist_noclobber(&self.path).map_err(io::Error::from) {
            Ok(_) => sync_folders(&self.path, &self.folder.root).map(|()| Presence::Ours),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.folder.probe(&self.path, seal)
            }
            Err(error) => Err(error),
        }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // Deleting gigabytes takes a while.
        if let Some(file) = self.file.take() {
            _ = threads::spawn(|| drop(file));
        }
    }
}

pub(super) fn create_all(folder: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(folder)
}

/// Creates a folder and its missing ancestors, durably.
fn create_folder(folder: &Path, mode: u32) -> io::Result<()> {
    match folder.ancestors().find(|ancestor| ancestor.exists()) {
        Some(existing) if existing != folder => {
            create_all(folder, mode)?;
            sync_folders(folder, existing)
        }
        _ => Ok(()),
    }
}

/// Syncs every folder from `top` down to `path`: whoever made one may not have synced it yet.
fn sync_folders(path: &Path, top: &Path) -> io::Result<()> {
    let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    folders.try_for_each(|folder| File::open(folder)?.sync_all())
}

fn create_locked(staging: &Path, mode: u32) -> io::Result<NamedTempFile> {
    loop {
        let file = tempfile::Builder::new()
            .prefix("")
            .rand_bytes(16)
            .permissions(Permissions::from_mode(mode & 0o666))
            .tempfile_in(staging)
            // The message would hold the random name, and so differ at every attempt.
            .map_err(|error| error.kind())?;
        file.as_file().lock()?;
        // A sweep may have come between creating and locking.
        if file.as_file().metadata()?.nlink() > 0 {
            return Ok(file);
        }
    }
}

/// Deletes the files that nobody is writing. What fails is left for the next sweep.
fn sweep(staging: &Path) {
    for entry in fs::read_dir(staging).into_iter().flatten().flatten() {
        // NFS grants an exclusive lock only on a file that is open for writing.
        if entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            _ = fs::remove_file(entry.path());
        }
    }
}

fn read_range(file: &File, range: std::ops::Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start)?;
    Ok(bytes)
}

/// The capture files at or under `path`.
pub(crate) fn list(path: &Path) -> Result<Vec<Entry>, Cause> {
    let mut entries = Vec::new();
    // Capture makes a folder only for its first file.
    if !path.try_exists()? {
        return Ok(entries);
    }
    for found in WalkDir::new(path).into_iter().filter_entry(|it| it.file_name() != STAGING) {
        let path = found?.into_path();
        let name = path.display().to_string();
        if let Some(format) = format::of_file(&name).filter(|_| path.is_file()) {
            entries.push(Entry::new(name, format, move || {
                let file = File::open(&path)?;
                let len = file.metadata()?.len();
                Ok(Source::new(len, move |range| Ok(read_range(&file, range)?.into())))
            }));
        }
    }
    Ok(entries)
}
