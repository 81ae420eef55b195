//! The bytes of a segment's header and of a frame's head. Integers are little-endian.

use std::io;

use bytes::{Buf, BufMut};
use crc_fast::{CrcAlgorithm, Digest};
use minicbor::{Decode, Encode};

use crate::codec::{damaged, too_new};
use crate::disk::BLOCK;

const SEGMENT_MAGIC: [u8; 8] = *b"TERCETSG";
const PLAIN: u32 = 1;
const MIRRORED: u32 = 2;
const FRAME_MAGIC: u32 = u32::from_le_bytes(*b"FRAM");

fn checksum(parts: &[&[u8]]) -> u64 {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    parts.iter().for_each(|part| digest.update(part));
    digest.finalize()
}

/// The start of a segment. It is synced before the file gets its name.
#[derive(Clone, Copy)]
pub(super) struct SegmentHeader {
    pub number: u64,
    /// Random, and part of every frame's checksum. Neither the frames left in a recycled file nor
    /// a payload made to look like a frame can then pass for one.
    pub salt: u64,
    /// The segment ends with the first frame that reaches this offset.
    pub limit: u64,
    /// Format 2: the header, and each frame's head and listing, are there twice.
    pub is_mirrored: bool,
}

impl SegmentHeader {
    const CHECKED_LEN: usize = 36;

    /// Where the first frame lies.
    pub(super) fn end(&self) -> u64 {
        BLOCK as u64 * if self.is_mirrored { 2 } else { 1 }
    }

    /// Fills each of `blocks` with a copy.
    pub(super) fn write(&self, blocks: &mut [u8]) {
        blocks.fill(0);
        for block in blocks.chunks_mut(BLOCK) {
            let (fields, mut rest) = block.split_at_mut(Self::CHECKED_LEN);
            let mut out = &mut *fields;
            out.put_slice(&SEGMENT_MAGIC);
            out.put_u32_le(if self.is_mirrored { MIRRORED } else { PLAIN });
            [self.number, self.salt, self.limit].into_iter().for_each(|it| out.put_u64_le(it));
            rest.put_u64_le(checksum(&[fields]));
        }
    }

    /// Reads the first intact copy in `blocks`.
    pub(super) fn read(blocks: &[u8]) -> io::Result<Self> {
        let intact = blocks.chunks(BLOCK).find_map(|block| {
            let (fields, mut rest) = block.split_at(Self::CHECKED_LEN);
            fields.strip_prefix(&SEGMENT_MAGIC).filter(|_| rest.get_u64_le() == checksum(&[fields]))
        });
        let mut fields = intact.ok_or_else(|| damaged("its header is damaged"))?;
        match fields.get_u32_le() {
            format @ (PLAIN | MIRRORED) => Ok(Self {
                number: fields.get_u64_le(),
                salt: fields.get_u64_le(),
                limit: fields.get_u64_le(),
                is_mirrored: format == MIRRORED,
            }),
            other => Err(too_new(format!("it has format {other}; this version reads {MIRRORED}"))),
        }
    }

    /// In format 2 it differs between segments, so that even the remains of a frame can be told
    /// from what a recycled file held before.
    fn frame_magic(&self) -> u32 {
        // Never zero, which is what unused blocks hold.
        if self.is_mirrored { self.salt as u32 | 1 } else { FRAME_MAGIC }
    }
}

/// The start of a frame, and the end of a mirrored one. Its checksum covers the records but not the
/// payloads, which have their own, so that a damaged payload loses nothing else.
#[derive(Clone, Copy)]
pub(super) struct FrameHead {
    segment: SegmentHeader,
    pub records_len: u32,
    pub payloads_len: u32,
    checksum: u64,
}

impl FrameHead {
    pub(super) const LEN: usize = 20;

    /// The head of a frame at `offset` in `segment`.
    pub(super) fn new(
        segment: SegmentHeader,
        offset: u64,
        records: &[u8],
        payloads_len: u32,
    ) -> Self {
        let place = [segment.salt, segment.number, offset, payloads_len.into()];
        let checksum = checksum(&[place.map(u64::to_le_bytes).as_flattened(), records]);
        Self { segment, records_len: records.len() as u32, payloads_len, checksum }
    }

    /// What `bytes` claim, if they look like a head.
    pub(super) fn read(segment: SegmentHeader, mut bytes: &[u8]) -> Option<Self> {
        (bytes.get_u32_le() == segment.frame_magic()).then(|| Self {
            segment,
            records_len: bytes.get_u32_le(),
            payloads_len: bytes.get_u32_le(),
            checksum: bytes.get_u64_le(),
        })
    }

    /// Writes what comes before the payloads.
    pub(super) fn write_front(&self, listing: &[u8], mut out: &mut [u8]) {
        self.write(&mut out);
        out.put_slice(listing);
    }

    /// Writes the mirror, in which the head comes last so that it can be found at a block's end.
    pub(super) fn write_mirror(&self, listing: &[u8], mut out: &mut [u8]) {
        out.put_slice(listing);
        self.write(out);
    }

    fn write(&self, mut out: impl BufMut) {
        out.put_u32_le(self.segment.frame_magic());
        out.put_u32_le(self.records_len);
        out.put_u32_le(self.payloads_len);
        out.put_u64_le(self.checksum);
    }

    pub(super) fn matches(&self, offset: u64, records: &[u8]) -> bool {
        Self::new(self.segment, offset, records, self.payloads_len).checksum == self.checksum
    }

    /// Where the payloads begin within the frame, which is also the length of a mirror.
    pub(super) fn payloads_start(&self) -> usize {
        Self::LEN + self.records_len as usize
    }

    /// Where the mirror begins within the frame, if it has one.
    pub(super) fn mirror_start(&self) -> Option<usize> {
        self.segment.is_mirrored.then(|| self.frame_len() - self.payloads_start())
    }

    /// The frame's length with its padding.
    pub(super) fn frame_len(&self) -> usize {
        let copies = if self.segment.is_mirrored { 2 } else { 1 };
        (copies * self.payloads_start() + self.payloads_len as usize).next_multiple_of(BLOCK)
    }
}

/// One element of a frame's listing, a CBOR array. Payloads follow in the same order.
#[derive(Encode, Decode)]
pub(super) struct Listed<R> {
    #[n(0)]
    pub record: R,
    /// The payload's length and checksum.
    #[n(1)]
    pub payload: Option<(u32, u32)>,
}
