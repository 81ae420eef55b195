//! The seam between the segment files and the operating system.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Every read and write is aligned to this, in the file and in memory.
pub const BLOCK: usize = 4096;

/// A file system. A change to a folder is durable only after [`Disk::sync_folder`].
pub trait Disk: Send + Sync + 'static {
    /// Opens a file for reading and writing; `create` makes it if it is missing.
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>>;
    /// The name and length of each file in `folder`.
    fn list(&self, folder: &Path) -> io::Result<Vec<(String, u64)>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes `folder` and its parents, durably, unless they exist.
    fn create_folder(&self, folder: &Path) -> io::Result<()>;
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// How many more bytes this process may store in `folder`.
    fn free_space(&self, folder: &Path) -> io::Result<u64>;
}

/// An open file. A crash may keep any part of what was written since [`DiskFile::sync`].
pub trait DiskFile: Send + Sync {
    /// Returns how many bytes were read, which is 0 only at the end of the file.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_all_at(&self, buffer: &[u8], offset: u64) -> io::Result<()>;
    /// Sets space aside for `len` bytes, where the file system can.
    fn reserve(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes later reads come from the device. After a failed sync, a cache may hold bytes that
    /// never reached it.
    fn forget_cached(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether a read failed because the device has lost what was there.
pub(crate) fn is_bad_sector(error: &io::Error) -> bool {
    // File systems with checksums of their own report a mismatch as either.
    let errno = rustix::io::Errno::from_io_error(error);
    matches!(errno, Some(rustix::io::Errno::IO | rustix::io::Errno::BADMSG))
}

/// The machine's own file system, with direct I/O where it allows that.
pub struct LocalDisk;

impl Disk for LocalDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        let file =
            OpenOptions::new().read(true).write(true).create(create).truncate(false).open(path)?;
        #[cfg(target_os = "linux")]
        match rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::DIRECT) {
            Ok(()) | Err(rustix::io::Errno::INVAL) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(Box::new(file))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(String, u64)>> {
        let describe = |file: fs::DirEntry| {
            Ok((file.file_name().to_string_lossy().into_owned(), file.metadata()?.len()))
        };
        fs::read_dir(folder)?.map(|file| describe(file?)).collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        let folder = std::path::absolute(folder)?;
        let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&folder)?;
        folder.ancestors().skip(1).take(missing).try_for_each(|parent| self.sync_folder(parent))
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    fn free_space(&self, folder: &Path) -> io::Result<u64> {
        let volume = rustix::fs::statvfs(folder)?;
        Ok(volume.f_bavail.saturating_mul(volume.f_frsize))
    }
}

impl DiskFile for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn write_all_at(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        FileExt::write_all_at(self, buffer, offset)
    }

    fn reserve(&self, len: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, len) {
            Ok(()) | Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn forget_cached(&self) -> io::Result<()> {
        Ok(rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed)?)
    }
}
