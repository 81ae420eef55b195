//! Works on a stopped replica without changing a byte of it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::{Disk, DiskFile, LocalDisk};
use crate::store::{Options, Store};

impl Store {
    /// Opens the store in `original`, with a copy of its rows in `scratch`, and its segments where
    /// they are. Whatever is written to those is discarded. So the entries of its log may be applied,
    /// but it must not be given others, nor be maintained.
    pub fn open_scratch(original: &Path, scratch: &Path, options: &Options) -> io::Result<Self> {
        fs::create_dir_all(scratch.join("state"))?;
        for (name, _) in LocalDisk.list(&original.join("state"))? {
            fs::copy(original.join("state").join(&name), scratch.join("state").join(&name))?;
        }
        let disk = Arc::new(Untouched { segments: original.join("segments") });
        Self::open(scratch, &Options { disk, ..options.clone() })
    }
}

struct Untouched {
    segments: PathBuf,
}

/// Empty if it is new.
struct UntouchedFile(Option<File>);

impl Disk for Untouched {
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        let original = self.segments.join(path.file_name().unwrap_or_default());
        Ok(Box::new(UntouchedFile((!create).then(|| File::open(original)).transpose()?)))
    }

    fn list(&self, _: &Path) -> io::Result<Vec<(String, u64)>> {
        LocalDisk.list(&self.segments)
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn create_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn free_space(&self, _: &Path) -> io::Result<u64> {
        Ok(0)
    }
}

impl DiskFile for UntouchedFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.as_ref().map_or(Ok(0), |file| file.read_at(buffer, offset))
    }

    fn write_all_at(&self, _: &[u8], _: u64) -> io::Result<()> {
        Ok(())
    }

    fn reserve(&self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
