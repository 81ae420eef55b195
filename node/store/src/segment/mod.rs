//! Segment files: a header, then frames. A frame is one write and one sync.
//!
//! ```text
//! | header | header | frame                                           | frame | stale bytes |
//!                   | head  listing  payloads  padding  listing  head |
//! ```
//!
//! No peer has what a log segment says of itself, so it says that twice. A kept segment has one
//! copy, which only saves the cleaner a search.
//!
//! A frame is begun only once the one before it is synced. So a valid frame proves that everything
//! before it was durable, and damage before it cannot be a torn write.

mod buffer;
mod folder;
mod format;
mod note;
mod payloads;
mod reader;
mod writer;

use std::ops::Range;

use bytes::Bytes;
use minicbor::{Decode, Encode};

pub use buffer::AlignedBuffer;
pub(crate) use folder::Folder;
pub(crate) use note::Note;
pub(crate) use payloads::{Patch, read_unverified, restore};
pub(crate) use reader::{Contents, Frame, SegmentReader};
pub(crate) use writer::SegmentWriter;

/// Frames grow to about this size. Larger ones would delay their first record for little gain.
pub(crate) const FRAME_TARGET: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub(crate) enum Kind {
    /// Part of the Raft log.
    #[n(0)]
    Log,
    /// Payloads that have outlived their place in the log.
    #[n(1)]
    Kept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct SegmentId {
    #[n(0)]
    pub kind: Kind,
    /// Counts up from 1 within each kind.
    #[n(1)]
    pub number: u64,
}

/// Where a payload lies, and how to tell that it is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Location {
    #[n(0)]
    pub segment: SegmentId,
    #[n(1)]
    pub offset: u64,
    #[n(2)]
    pub len: u32,
    #[n(3)]
    pub checksum: u32,
}

/// The checksum of a payload, or of a chunk of one.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// Neighbouring chunks of a payload, for whose checksums the caller vouches.
#[derive(Clone, Debug)]
pub struct Excerpt {
    /// That of the payload.
    pub index: u64,
    pub bytes: Range<u32>,
    /// The length and the checksum of each.
    pub chunks: Vec<(u32, u32)>,
}

impl Excerpt {
    pub(crate) fn of(&self, payload: &Payload) -> Bytes {
        payload.bytes.slice(self.bytes.start as usize..self.bytes.end as usize)
    }

    pub(crate) fn within(&self, payload: Location) -> Location {
        let offset = payload.offset + u64::from(self.bytes.start);
        Location { offset, len: self.bytes.end - self.bytes.start, ..payload }
    }

    pub(crate) fn verified(&self, bytes: Bytes) -> Option<Bytes> {
        let mut rest = &bytes[..];
        let mut chunks = self.chunks.iter();
        let is_whole =
            chunks.all(|&(len, sum)| rest.split_off(..len as usize).map(checksum) == Some(sum));
        is_whole.then_some(bytes)
    }
}

/// Bytes that the store keeps without looking into them, with their checksum.
#[derive(Clone, PartialEq, Eq)]
pub struct Payload {
    bytes: Bytes,
    checksum: u32,
}

impl Payload {
    /// Computes the checksum, which then travels with the bytes to every disk and back.
    pub fn new(bytes: Bytes) -> Self {
        Self { checksum: checksum(&bytes), bytes }
    }

    /// The payload, unless `bytes` no longer match the checksum made for them.
    pub fn verified(bytes: Bytes, checksum: u32) -> Option<Self> {
        Some(Self::new(bytes)).filter(|payload| payload.checksum == checksum)
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn checksum(&self) -> u32 {
        self.checksum
    }
}

impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes with checksum {:08x}", self.bytes.len(), self.checksum)
    }
}
