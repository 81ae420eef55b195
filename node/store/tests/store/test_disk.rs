//! A disk in memory that keeps only what was synced, and some sectors of what was not.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rand::RngExt;
use rand::rngs::SmallRng;
use tercet_store::{BLOCK, Disk, DiskFile};

const SECTOR: usize = 512;

#[derive(Clone, Default)]
pub(crate) struct TestDisk(Arc<Mutex<Platter>>);

#[derive(Default)]
struct Platter {
    files: Vec<Content>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    /// The calls that succeed before the power fails.
    calls_left: Option<u32>,
    ignores_syncs: bool,
    bytes_read: usize,
}

#[derive(Default)]
struct Content {
    current: Vec<u8>,
    synced: Vec<u8>,
}

impl TestDisk {
    /// Makes every call after the next `calls` fail.
    pub(crate) fn fail_after(&self, calls: u32) {
        self.0.lock().calls_left = Some(calls);
    }

    pub(crate) fn ignore_syncs(&self) {
        self.0.lock().ignores_syncs = true;
    }

    /// Restores power. Of each file's unsynced sectors none, some or all have reached the disk, and
    /// likewise each unsynced name.
    pub(crate) fn power_on(&self, rng: &mut SmallRng) {
        let platter = &mut *self.0.lock();
        for Content { current, synced } in &mut platter.files {
            let share = [0.0, 0.5, 0.9, 1.0][rng.random_range(0..4)];
            synced.resize(current.len(), 0);
            for (old, new) in synced.chunks_mut(SECTOR).zip(current.chunks(SECTOR)) {
                if old != new && rng.random_bool(share) {
                    old.copy_from_slice(new);
                }
            }
            current.clone_from(synced);
        }
        if rng.random() {
            platter.synced_names = platter.names.clone();
        }
        platter.names = platter.synced_names.clone();
        platter.calls_left = None;
    }

    /// The names of the files, in order.
    pub(crate) fn names(&self) -> Vec<String> {
        self.0.lock().names.keys().map(|path| name_of(path)).collect()
    }

    pub(crate) fn bytes_read(&self) -> usize {
        self.0.lock().bytes_read
    }

    /// Changes a file behind the store's back.
    pub(crate) fn tamper(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let platter = &mut *self.0.lock();
        let (_, &file) = platter.names.iter().find(|(path, _)| name_of(path) == name).unwrap();
        let Content { current, synced } = &mut platter.files[file];
        change(current);
        synced.clone_from(current);
    }

    pub(crate) fn lose(&self, name: &str) {
        self.0.lock().names.retain(|path, _| name_of(path) != name);
    }

    fn call(&self) -> io::Result<MutexGuard<'_, Platter>> {
        let mut platter = self.0.lock();
        if let Some(left) = &mut platter.calls_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the power is off"))?;
        }
        Ok(platter)
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap().to_string_lossy().into_owned()
}

impl Disk for TestDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        let platter = &mut *self.call()?;
        if create && !platter.names.contains_key(path) {
            platter.names.insert(path.to_owned(), platter.files.len());
            platter.files.push(Content::default());
        }
        let file = *platter.names.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(TestFile { disk: self.clone(), file }))
    }

    fn list(&self, _: &Path) -> io::Result<Vec<(String, u64)>> {
        let platter = self.call()?;
        let len = |file: usize| platter.files[file].current.len() as u64;
        Ok(platter.names.iter().map(|(path, &file)| (name_of(path), len(file))).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut platter = self.call()?;
        let file = platter.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        assert!(platter.names.insert(to.to_owned(), file).is_none(), "{to:?} was overwritten");
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Ok(self.call()?.names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound)?)
    }

    fn create_folder(&self, _: &Path) -> io::Result<()> {
        self.call().map(drop)
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        self.call().map(|mut platter| platter.synced_names = platter.names.clone())
    }
}

struct TestFile {
    disk: TestDisk,
    file: usize,
}

fn assert_aligned(buffer: &[u8], offset: u64) {
    let numbers = [buffer.as_ptr().addr(), buffer.len(), offset as usize];
    assert!(numbers.iter().all(|number| number % BLOCK == 0), "direct I/O refuses {numbers:?}");
}

fn grow(content: &mut Content, len: usize) {
    content.current.resize(content.current.len().max(len), 0);
}

impl DiskFile for TestFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        assert_aligned(buffer, offset);
        let mut platter = self.disk.call()?;
        let mut rest = platter.files[self.file].current.get(offset as usize..).unwrap_or_default();
        let read = io::Read::read(&mut rest, buffer)?;
        platter.bytes_read += read;
        Ok(read)
    }

    fn write_all_at(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        assert_aligned(buffer, offset);
        let content = &mut self.disk.call()?.files[self.file];
        grow(content, offset as usize + buffer.len());
        content.current[offset as usize..][..buffer.len()].copy_from_slice(buffer);
        Ok(())
    }

    fn reserve(&self, len: u64) -> io::Result<()> {
        self.disk.call().map(|mut platter| grow(&mut platter.files[self.file], len as usize))
    }

    fn sync(&self) -> io::Result<()> {
        let mut platter = self.disk.call()?;
        if !platter.ignores_syncs {
            let Content { current, synced } = &mut platter.files[self.file];
            synced.clone_from(current);
        }
        Ok(())
    }
}
