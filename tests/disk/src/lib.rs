//! A disk in memory that keeps only what was synced, and some sectors of what was not. The store's
//! tests and the simulation run on it.
//!
//! Its folders are made in the machine's file system too, where RocksDB needs them. A folder that
//! is moved or deleted there takes its files with it.

mod content;
mod platter;
mod real_files;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::content::Content;
use crate::platter::Platter;
pub use crate::real_files::{files_at_rest, without_last_writes};

#[derive(Clone, Default)]
pub struct TestDisk(Arc<Mutex<Platter>>);

impl TestDisk {
    /// Makes every call after the next `calls` fail.
    pub fn fail_after(&self, calls: u32) {
        self.0.lock().calls_left = Some(calls);
    }

    /// Whether the calls that [`Self::fail_after`] allowed have run out, and one has failed.
    pub fn has_failed(&self) -> bool {
        self.0.lock().has_refused_a_call
    }

    /// Takes calls again and has lost nothing, as when only the process died.
    pub fn resume(&self) {
        let mut platter = self.0.lock();
        (platter.calls_left, platter.has_refused_a_call) = (None, false);
    }

    /// Restores power. Of each file's unsynced sectors none, some or all have reached the disk, and
    /// likewise the unsynced names. Returns whether any sector was lost.
    pub fn power_on(&self, rng: &mut SmallRng) -> bool {
        self.resume();
        let platter = &mut *self.0.lock();
        if platter.ignores_syncs {
            platter.files.iter_mut().for_each(Content::revert);
        }
        if rng.random() {
            platter.synced_names = platter.names.clone();
        }
        platter.names = platter.synced_names.clone();
        platter.files.iter_mut().map(|file| file.tear(rng)).filter(|&is_torn| is_torn).count() > 0
    }

    /// Makes the next sync fail and drop what it was to save. Later ones do not report that again.
    pub fn fail_next_sync(&self) {
        self.0.lock().fails_next_sync = true;
    }

    /// Makes every sync succeed and save nothing.
    pub fn ignore_syncs(&self) {
        self.0.lock().ignores_syncs = true;
    }

    /// Lets the files grow by `bytes` more in all, or without limit.
    pub fn leave_free(&self, bytes: Option<u64>) {
        let mut platter = self.0.lock();
        platter.capacity = bytes.map(|bytes| platter.used() + bytes);
    }

    /// The paths of the files, in order.
    pub fn paths(&self) -> Vec<PathBuf> {
        let mut platter = self.0.lock();
        platter.forget_vanished_folders();
        platter.names.keys().cloned().collect()
    }

    /// The names of the files, in order.
    pub fn names(&self) -> Vec<String> {
        self.paths().iter().map(|path| name_of(path)).collect()
    }

    pub fn bytes_read(&self) -> usize {
        self.0.lock().bytes_read
    }

    /// Changes the file whose path ends with `name`, behind the store's back.
    pub fn tamper<T>(&self, name: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let platter = &mut *self.0.lock();
        let (_, &file) = platter.names.iter().find(|(path, _)| path.ends_with(&name)).unwrap();
        platter.files[file].sync();
        change(&mut platter.files[file].bytes)
    }

    /// Makes reads of the block that holds `offset` fail, as a bad sector does.
    pub fn spoil(&self, name: impl AsRef<Path>, offset: usize) {
        let platter = &mut *self.0.lock();
        let (_, &file) = platter.names.iter().find(|(path, _)| path.ends_with(&name)).unwrap();
        platter.files[file].spoilt.insert(offset - offset % tercet_store::BLOCK);
    }

    pub fn lose(&self, name: impl AsRef<Path>) {
        self.0.lock().names.retain(|path, _| !path.ends_with(&name));
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap().to_string_lossy().into_owned()
}
