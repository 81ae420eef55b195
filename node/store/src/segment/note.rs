//! A file of one block for something that is good to know, and safe to forget.

use std::io;
use std::path::Path;

use bytes::{Buf, BufMut};
use minicbor::{Decode, Encode};

use super::buffer::AlignedBuffer;
use super::checksum;
use super::payloads::salvage_blocks;
use crate::codec::{decode, encode};
use crate::disk::{BLOCK, Disk, DiskFile};

const FORMAT: u32 = 1;

/// Written in place and without a sync. After a crash it holds an earlier value, or none.
pub(crate) struct Note<T> {
    file: Box<dyn DiskFile>,
    value: Option<T>,
}

impl<T: PartialEq + Encode<()> + for<'a> Decode<'a, ()>> Note<T> {
    pub(crate) fn open(disk: &dyn Disk, path: &Path) -> io::Result<Self> {
        let file = disk.open(path, true)?;
        let mut block = AlignedBuffer::default();
        salvage_blocks(&*file, 0, block.reset(BLOCK)?)?;
        let mut rest = &block[..];
        let is_intact = rest.get_u32_le() == checksum(rest) && rest.get_u32_le() == FORMAT;
        Ok(Self { file, value: decode(rest).ok().filter(|_| is_intact) })
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// `value` must fit in the block.
    pub(crate) fn set(&mut self, value: T) -> io::Result<()> {
        if self.get() == Some(&value) {
            return Ok(());
        }
        let mut block = AlignedBuffer::default();
        let (mut sum, content) = block.reset(BLOCK)?.split_at_mut(size_of::<u32>());
        let mut out = &mut *content;
        out.put_u32_le(FORMAT);
        out.put_slice(&encode(&value));
        out.fill(0);
        sum.put_u32_le(checksum(content));
        self.file.write_all_at(&block, 0)?;
        // Only the first write gives the file its block.
        if self.value.replace(value).is_none() { self.file.sync() } else { Ok(()) }
    }
}
