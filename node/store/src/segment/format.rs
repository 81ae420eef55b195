//! The bytes of a segment's header and of a frame's head. Integers are little-endian.

use std::io;

use bytes::{Buf, BufMut};
use crc_fast::{CrcAlgorithm, Digest};
use minicbor::{Decode, Encode};

use crate::codec::damaged;
use crate::disk::BLOCK;

const SEGMENT_MAGIC: [u8; 8] = *b"TERCETSG";
const VERSION: u32 = 1;
const FRAME_MAGIC: u32 = u32::from_le_bytes(*b"FRAM");

fn checksum(parts: &[&[u8]]) -> u64 {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    parts.iter().for_each(|part| digest.update(part));
    digest.finalize()
}

/// The first block of a segment. It is synced before the file gets its name.
#[derive(Clone, Copy)]
pub(super) struct SegmentHeader {
    pub number: u64,
    /// Random, and part of every frame's checksum. Neither the frames left in a recycled file nor
    /// a payload made to look like a frame can then pass for one.
    pub salt: u64,
    /// The segment ends with the first frame that reaches this offset.
    pub limit: u64,
}

impl SegmentHeader {
    const CHECKED_LEN: usize = 36;

    pub(super) fn write(&self, block: &mut [u8]) {
        block.fill(0);
        let (fields, mut rest) = block.split_at_mut(Self::CHECKED_LEN);
        let mut out = &mut *fields;
        out.put_slice(&SEGMENT_MAGIC);
        out.put_u32_le(VERSION);
        [self.number, self.salt, self.limit].into_iter().for_each(|field| out.put_u64_le(field));
        rest.put_u64_le(checksum(&[fields]));
    }

    pub(super) fn read(block: &[u8]) -> io::Result<Self> {
        let (fields, mut rest) = block.split_at(Self::CHECKED_LEN);
        let intact = rest.get_u64_le() == checksum(&[fields]);
        let Some(mut fields) = fields.strip_prefix(&SEGMENT_MAGIC).filter(|_| intact) else {
            return Err(damaged("its header is damaged"));
        };
        match fields.get_u32_le() {
            VERSION => Ok(Self {
                number: fields.get_u64_le(),
                salt: fields.get_u64_le(),
                limit: fields.get_u64_le(),
            }),
            other => Err(damaged(format!("it has format {other}; this version reads {VERSION}"))),
        }
    }
}

/// The start of a frame. Its checksum covers the records but not the payloads, which have their
/// own, so that a damaged payload loses nothing else.
#[derive(Clone, Copy)]
pub(super) struct FrameHead {
    pub records_len: u32,
    pub payloads_len: u32,
    checksum: u64,
}

impl FrameHead {
    pub(super) const LEN: usize = 20;

    /// The head of a frame at `offset` in `segment`.
    pub(super) fn new(
        segment: &SegmentHeader,
        offset: u64,
        records: &[u8],
        payloads_len: u32,
    ) -> Self {
        let place = [segment.salt, segment.number, offset, payloads_len.into()];
        let checksum = checksum(&[place.map(u64::to_le_bytes).as_flattened(), records]);
        Self { records_len: records.len() as u32, payloads_len, checksum }
    }

    pub(super) fn write(&self, mut out: impl BufMut) {
        out.put_u32_le(FRAME_MAGIC);
        out.put_u32_le(self.records_len);
        out.put_u32_le(self.payloads_len);
        out.put_u64_le(self.checksum);
    }

    /// What `block` claims, if it looks like the start of a frame.
    pub(super) fn read(mut block: &[u8]) -> Option<Self> {
        (block.get_u32_le() == FRAME_MAGIC).then(|| Self {
            records_len: block.get_u32_le(),
            payloads_len: block.get_u32_le(),
            checksum: block.get_u64_le(),
        })
    }

    pub(super) fn matches(&self, segment: &SegmentHeader, offset: u64, records: &[u8]) -> bool {
        Self::new(segment, offset, records, self.payloads_len).checksum == self.checksum
    }

    /// Where the payloads begin within the frame.
    pub(super) fn payloads_start(&self) -> usize {
        Self::LEN + self.records_len as usize
    }

    /// The frame's length with its padding.
    pub(super) fn frame_len(&self) -> usize {
        (self.payloads_start() + self.payloads_len as usize).next_multiple_of(BLOCK)
    }
}

/// One element of the CBOR array that follows a frame's head. Payloads follow in the same order.
#[derive(Encode, Decode)]
pub(super) struct Listed<R> {
    #[n(0)]
    pub record: R,
    /// The payload's length and checksum.
    #[n(1)]
    pub payload: Option<(u32, u32)>,
}
