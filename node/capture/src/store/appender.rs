//! Writes a file from front to back, past the page cache where the file system allows that.
//!
//! Nobody on this host is about to read the file. Its dirty pages would cost a copy, push others out
//! of the cache, and hold up the Raft log's syncs if both share a disk.

use std::fs::File;
use std::io::{self, Write};

use tercet_store::{AlignedBuffer, BLOCK};

/// All the memory that a small file takes.
const FIRST_WRITE_BYTES: usize = 128 << 10;
/// A busy disk serves its writers in turn, so one with smaller writes than the logs' falls behind.
const WRITE_BYTES: usize = 8 << 20;
/// Where writes cannot be direct, this bounds the dirty pages.
const MAX_UNSYNCED_BYTES: usize = 16 << 20;

pub(super) struct Appender {
    buffer: AlignedBuffer,
    filled: usize,
    is_direct: bool,
    unsynced_bytes: usize,
}

impl Appender {
    pub(super) fn new(file: &File) -> io::Result<Self> {
        let mut buffer = AlignedBuffer::default();
        buffer.reset(FIRST_WRITE_BYTES)?;
        Ok(Self { buffer, filled: 0, is_direct: set_direct(file, true), unsynced_bytes: 0 })
    }

    pub(super) fn append(&mut self, mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let taken = (&mut self.buffer[self.filled..]).write(bytes)?;
            (self.filled, bytes) = (self.filled + taken, &bytes[taken..]);
            if self.filled == self.buffer.len() {
                file.write_all(&self.buffer)?;
                self.unsynced_bytes += std::mem::take(&mut self.filled);
                self.buffer.reset(WRITE_BYTES)?;
            }
        }
        if !self.is_direct && self.unsynced_bytes >= MAX_UNSYNCED_BYTES {
            file.sync_data()?;
            uncache(file);
            self.unsynced_bytes = 0;
        }
        Ok(())
    }

    /// Writes the rest, and syncs.
    pub(super) fn finish(&mut self, mut file: &File) -> io::Result<()> {
        let (blocks, rest) = self.buffer[..self.filled].split_at(self.filled / BLOCK * BLOCK);
        file.write_all(blocks)?;
        set_direct(file, false);
        file.write_all(rest)?;
        file.sync_all()?;
        uncache(file);
        Ok(())
    }
}

/// Whether the file system agrees.
#[cfg(target_os = "linux")]
fn set_direct(file: &File, is_direct: bool) -> bool {
    use rustix::fs::{OFlags, fcntl_setfl};
    fcntl_setfl(file, if is_direct { OFlags::DIRECT } else { OFlags::empty() }).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn set_direct(_: &File, _: bool) -> bool {
    false
}

/// Lets the next write use the same pages.
fn uncache(_synced: &File) {
    // Only a hint.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(_synced, 0, None, rustix::fs::Advice::DontNeed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_its_bytes_wherever_it_ends() {
        let edges = [BLOCK, FIRST_WRITE_BYTES, FIRST_WRITE_BYTES + WRITE_BYTES];
        let pattern = Vec::from_iter(0..251).repeat(2 * WRITE_BYTES / 251);
        for len in edges.into_iter().flat_map(|edge| edge - 1..=edge + 1) {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut appender = Appender::new(file.as_file()).unwrap();
            for piece in pattern[..len].chunks(300_001) {
                appender.append(file.as_file(), piece).unwrap();
            }
            appender.finish(file.as_file()).unwrap();
            assert!(std::fs::read(file.path()).unwrap() == pattern[..len], "{len} bytes");
        }
    }
}
