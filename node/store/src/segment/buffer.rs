//! Memory that direct I/O accepts.
//!
//! Large buffers ask for huge pages. A request then reaches the device as one piece instead of
//! hundreds, which on a virtual disk doubles the throughput.

use std::io;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;
use parking_lot::Mutex;

use crate::disk::BLOCK;

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// From this size on, a buffer is worth a huge page.
const LARGE: usize = 256 << 10;
const MAX_POOLED: usize = 16;

/// Huge pages that reads have finished with. A new one would first have to be cleared.
static POOL: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

/// Whole blocks that start on a block boundary.
#[derive(Default)]
pub struct AlignedBuffer {
    small: Vec<u8>,
    large: Option<MmapMut>,
    len: usize,
}

impl AlignedBuffer {
    /// Makes the buffer `len` bytes long, rounded up to whole blocks. Its content is arbitrary.
    pub fn reset(&mut self, len: usize) -> io::Result<&mut [u8]> {
        let len = len.next_multiple_of(BLOCK);
        match &self.large {
            Some(large) if large.len() >= len => {}
            _ if len >= LARGE => self.large = Some(huge_pages(len)?),
            _ => self.small.resize(self.small.len().max(len + BLOCK), 0),
        }
        self.len = len;
        Ok(self)
    }

    /// The memory that the buffer holds.
    pub(super) fn capacity(&self) -> usize {
        self.small.len() + self.large.as_ref().map_or(0, |large| large.len())
    }

    fn small_start(&self) -> usize {
        self.small.as_ptr().align_offset(BLOCK).min(self.small.len())
    }
}

fn huge_pages(len: usize) -> io::Result<MmapMut> {
    if let Some(pooled) = POOL.lock().pop_if(|pooled| pooled.len() >= len) {
        return Ok(pooled);
    }
    let pages = MmapMut::map_anon(len.next_multiple_of(HUGE_PAGE))?;
    // Only a hint, which a kernel without huge pages refuses.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}

impl Drop for AlignedBuffer {
    fn drop(&mut self) {
        if let Some(page) = self.large.take_if(|large| large.len() == HUGE_PAGE) {
            let mut pool = POOL.lock();
            if pool.len() < MAX_POOLED {
                pool.push(page);
            }
        }
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.large {
            Some(large) => &large[..self.len],
            None => &self.small[self.small_start()..][..self.len],
        }
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        let start = self.small_start();
        match &mut self.large {
            Some(large) => &mut large[..self.len],
            None => &mut self.small[start..][..self.len],
        }
    }
}

impl AsRef<[u8]> for AlignedBuffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
