//! Works on a stopped replica without changing a byte of it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::codec::is_damage;
use crate::disk::{BLOCK, Disk, DiskFile, LocalDisk};
use crate::store::{Options, Store};

/// A stopped replica whose changes go elsewhere. The entries of its log may be applied and its
/// payloads mended, but it must not be given other entries, nor be maintained.
pub struct Scratch {
    pub store: Store,
    /// Its log was once synced further than it now reaches.
    pub has_lost_end: bool,
}

impl Scratch {
    /// Opens the store in `original`, with its segments where they are. The new folder `scratch` takes
    /// a copy of its rows, and whatever is written.
    pub fn open(original: &Path, scratch: &Path, options: &Options) -> io::Result<Self> {
        fs::create_dir(scratch)?;
        fs::create_dir(scratch.join("state"))?;
        for (name, _) in LocalDisk.list(&original.join("state"))? {
            fs::copy(original.join("state").join(&name), scratch.join("state").join(&name))?;
        }
        let open = |has_lost_end: bool| {
            let disk = Arc::new(Untouched {
                original: original.into(),
                scratch: scratch.into(),
                hides_witness: has_lost_end,
                changes: Arc::new(Changes::new(&scratch.join("changes"))?),
            });
            let store = Store::open(scratch, &Options { disk, ..options.clone() })?;
            io::Result::Ok(Self { store, has_lost_end })
        };
        // A node would rebuild a log that falls short of its witness. Here it may be all there is.
        open(false).or_else(|error| if is_damage(&error) { open(true) } else { Err(error) })
    }
}

/// Shows the files of `original` in `scratch`.
struct Untouched {
    original: PathBuf,
    scratch: PathBuf,
    hides_witness: bool,
    changes: Arc<Changes>,
}

/// The blocks that have been written, one after another in one file.
struct Changes {
    file: File,
    places: Mutex<Places>,
}

#[derive(Default)]
struct Places {
    /// By the path and the offset that each block was meant for.
    blocks: BTreeMap<PathBuf, BTreeMap<u64, u64>>,
    end: u64,
}

struct UntouchedFile {
    path: PathBuf,
    /// `None` if it is new.
    original: Option<File>,
    changes: Arc<Changes>,
}

impl Changes {
    fn new(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path)?;
        Ok(Self { file, places: Mutex::default() })
    }
}

impl Untouched {
    fn original_of(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.original.join(path.strip_prefix(&self.scratch).map_err(io::Error::other)?))
    }
}

impl Disk for Untouched {
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        let may_be_new = create || self.changes.places.lock().blocks.contains_key(path);
        let original = match File::open(self.original_of(path)?) {
            _ if self.hides_witness && path.ends_with("witness") => None,
            Err(error) if error.kind() == io::ErrorKind::NotFound && may_be_new => None,
            opened => Some(opened?),
        };
        Ok(Box::new(UntouchedFile {
            path: path.into(),
            original,
            changes: Arc::clone(&self.changes),
        }))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(String, u64)>> {
        LocalDisk.list(&self.original_of(folder)?)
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

impl UntouchedFile {
    fn read_original(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.original.as_ref().map_or(Ok(0), |file| file.read_at(buffer, offset))
    }
}

impl DiskFile for UntouchedFile {
    /// Reads one block that has been written, or up to the next.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let places = self.changes.places.lock();
        let blocks = places.blocks.get(&self.path);
        let next = blocks.and_then(|blocks| blocks.range(offset..).next().map(|(&a, &b)| (a, b)));
        drop(places);
        match next {
            None => self.read_original(buffer, offset),
            Some((at, place)) if at == offset => {
                self.changes.file.read_at(&mut buffer[..BLOCK], place)
            }
            Some((at, _)) => {
                let len = buffer.len().min((at - offset) as usize);
                let read = self.read_original(&mut buffer[..len], offset)?;
                if read > 0 && read % BLOCK == 0 {
                    return Ok(read);
                }
                // The original ends before the block that has been written.
                buffer[read..len].fill(0);
                Ok(len)
            }
        }
    }

    fn write_all_at(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        let Places { blocks, end } = &mut *self.changes.places.lock();
        self.changes.file.write_all_at(buffer, *end)?;
        let starts = (0..buffer.len() as u64).step_by(BLOCK);
        blocks
            .entry(self.path.clone())
            .or_default()
            .extend(starts.map(|at| (offset + at, *end + at)));
        *end += buffer.len() as u64;
        Ok(())
    }

    fn reserve(&self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
