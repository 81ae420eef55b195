//! The files of a disk, and the calls that a store makes on them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::MutexGuard;
use tercet_store::{BLOCK, Disk, DiskFile};

use crate::content::Content;
use crate::{TestDisk, name_of};

const EIO: i32 = 5;

/// Each path's place in [`Platter::files`].
type Names = BTreeMap<PathBuf, usize>;

#[derive(Default)]
pub(crate) struct Platter {
    pub files: Vec<Content>,
    pub names: Names,
    pub synced_names: Names,
    /// The calls that succeed before the power fails.
    pub calls_left: Option<u32>,
    pub has_refused_a_call: bool,
    pub fails_next_sync: bool,
    pub ignores_syncs: bool,
    pub capacity: Option<u64>,
    pub bytes_read: usize,
}

impl Platter {
    pub(crate) fn used(&self) -> u64 {
        self.names.values().map(|&file| self.files[file].bytes.len() as u64).sum()
    }

    pub(crate) fn free(&self) -> u64 {
        self.capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(self.used()))
    }

    /// Follows the machine's file system, in which whole folders are moved and deleted.
    pub(crate) fn forget_vanished_folders(&mut self) {
        for names in [&mut self.names, &mut self.synced_names] {
            names.retain(|path, _| path.parent().is_some_and(Path::exists));
        }
    }

    fn grow(&mut self, file: usize, len: usize) -> io::Result<()> {
        let growth = len.saturating_sub(self.files[file].bytes.len());
        if growth > 0 {
            if growth as u64 > self.free() {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.files[file].bytes.resize(len, 0);
        }
        Ok(())
    }
}

fn within<'a>(names: &'a Names, folder: &Path) -> impl Iterator<Item = (&'a PathBuf, &'a usize)> {
    names.iter().filter(move |(path, _)| path.parent() == Some(folder))
}

impl TestDisk {
    fn call(&self) -> io::Result<MutexGuard<'_, Platter>> {
        let mut platter = self.0.lock();
        match &mut platter.calls_left {
            Some(0) => {
                platter.has_refused_a_call = true;
                return Err(io::Error::other("the power is off"));
            }
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(platter)
    }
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

    fn list(&self, folder: &Path) -> io::Result<Vec<(String, u64)>> {
        let platter = self.call()?;
        let len = |file: usize| platter.files[file].bytes.len() as u64;
        Ok(within(&platter.names, folder).map(|(path, &file)| (name_of(path), len(file))).collect())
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

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.call()?.forget_vanished_folders();
        fs::create_dir_all(folder)
    }

    fn free_space(&self, _: &Path) -> io::Result<u64> {
        Ok(self.0.lock().free())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let Platter { names, synced_names, .. } = &mut *self.call()?;
        synced_names.retain(|path, _| path.parent() != Some(folder));
        synced_names.extend(within(names, folder).map(|(path, &file)| (path.clone(), file)));
        Ok(())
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

impl DiskFile for TestFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        assert_aligned(buffer, offset);
        let mut platter = self.disk.call()?;
        let wanted = offset as usize..offset as usize + buffer.len();
        if platter.files[self.file].spoilt.range(wanted).next().is_some() {
            return Err(io::Error::from_raw_os_error(EIO));
        }
        let mut rest = platter.files[self.file].bytes.get(offset as usize..).unwrap_or_default();
        let read = io::Read::read(&mut rest, buffer)?;
        platter.bytes_read += read;
        Ok(read)
    }

    fn write_all_at(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        assert_aligned(buffer, offset);
        let mut platter = self.disk.call()?;
        platter.grow(self.file, offset as usize + buffer.len())?;
        platter.files[self.file].write(buffer, offset as usize);
        Ok(())
    }

    fn reserve(&self, len: u64) -> io::Result<()> {
        self.disk.call()?.grow(self.file, len as usize)
    }

    fn sync(&self) -> io::Result<()> {
        let mut platter = self.disk.call()?;
        if std::mem::take(&mut platter.fails_next_sync) {
            platter.files[self.file].revert();
            return Err(io::Error::other("the sync failed"));
        }
        if !platter.ignores_syncs {
            platter.files[self.file].sync();
        }
        Ok(())
    }
}
