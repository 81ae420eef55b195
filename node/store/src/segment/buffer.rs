//! Memory that direct I/O accepts.

use std::ops::{Deref, DerefMut};

use crate::disk::BLOCK;

/// Whole blocks that start on a block boundary.
#[derive(Default)]
pub(super) struct AlignedBuffer {
    memory: Vec<u8>,
    start: usize,
    len: usize,
}

impl AlignedBuffer {
    /// Makes the buffer `len` bytes long, rounded up to whole blocks. Its content is arbitrary.
    pub(super) fn reset(&mut self, len: usize) -> &mut [u8] {
        self.len = len.next_multiple_of(BLOCK);
        if self.memory.len() < self.len + BLOCK {
            self.memory = vec![0; self.len + BLOCK];
            self.start = self.memory.as_ptr().align_offset(BLOCK);
        }
        self
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..][..self.len]
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len]
    }
}

impl AsRef<[u8]> for AlignedBuffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
