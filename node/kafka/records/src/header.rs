//! What precedes a batch's records.

use bytes::{Buf, BufMut, Bytes};
use tercet_model::{Offset, Result};

use crate::compression::Codec;
use crate::malformed;

const FORMAT: u8 = 2;
/// The length counts what follows it.
const LENGTH_END: usize = 12;
const FORMAT_AT: usize = 16;
/// So does the checksum.
const CHECKSUM_END: usize = 21;

const CODEC_BITS: u16 = 0b111;
const LOG_APPEND_TIME: u16 = 1 << 3;
const TRANSACTION_BITS: u16 = 0b11 << 4;
/// Offsets never change, so clients need not look out for a leader that has lost some.
const NO_LEADER_EPOCH: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub(crate) attributes: u16,
    /// That of the last record, even if compaction has removed it.
    pub last_position: u32,
    pub(crate) base_timestamp: i64,
    pub(crate) max_timestamp: i64,
    /// Negative unless the producer is idempotent.
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: u32,
}

impl Header {
    pub const LEN: usize = 61;

    /// Fails unless `batch` is exactly one.
    pub fn read(batch: &[u8]) -> Result<Self> {
        if batch.get(FORMAT_AT).is_some_and(|&format| format != FORMAT) {
            return Err(malformed("it lacks the format of Kafka 0.11 and later"));
        }
        let mut fields =
            batch.get(CHECKSUM_END..Self::LEN).ok_or_else(|| malformed("it is cut short"))?;
        if (&batch[size_of::<Offset>()..]).get_u32() as usize != batch.len() - LENGTH_END {
            return Err(malformed("its length is false, or another batch follows it"));
        }
        let header = Self {
            attributes: fields.get_u16(),
            last_position: fields.get_u32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: fields.get_i64(),
            producer_epoch: fields.get_i16(),
            base_sequence: fields.get_i32(),
            record_count: fields.get_u32(),
        };
        if header.last_position.cast_signed() < 0 {
            return Err(malformed("it has no records"));
        }
        Ok(header)
    }

    /// For records that have no producer, and all bear the time at which they were stored.
    pub(crate) fn appended_at(timestamp: i64, last_position: u32) -> Self {
        Self {
            attributes: LOG_APPEND_TIME,
            last_position,
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: 0,
        }
    }

    /// Fills in the start of a `batch` whose records are in place.
    pub(crate) fn write(&self, batch: &mut [u8]) {
        let mut fields = &mut batch[CHECKSUM_END..Self::LEN];
        fields.put_u16(self.attributes);
        fields.put_u32(self.last_position);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.producer_id);
        fields.put_i16(self.producer_epoch);
        fields.put_i32(self.base_sequence);
        fields.put_u32(self.record_count);
        let (len, checksum, mut start) = (batch.len(), checksum(batch), batch);
        put_place(&mut start, 0, len);
        start.put_u8(FORMAT);
        start.put_u32(checksum);
    }

    pub fn is_compressed(&self) -> bool {
        self.codec() != Codec::NONE
    }

    pub(crate) fn codec(&self) -> Codec {
        Codec(self.attributes & CODEC_BITS)
    }

    pub(crate) fn with_codec(self, codec: Codec) -> Self {
        Self { attributes: self.attributes & !CODEC_BITS | codec.0, ..self }
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTION_BITS != 0
    }

    pub(crate) fn timestamp(&self, delta: i64) -> i64 {
        match self.attributes & LOG_APPEND_TIME {
            0 => self.base_timestamp.wrapping_add(delta),
            _ => self.max_timestamp,
        }
    }

    pub(crate) fn require_intact(batch: &[u8]) -> Result<()> {
        let is_intact = batch[FORMAT_AT + 1..CHECKSUM_END] == checksum(batch).to_be_bytes();
        if is_intact { Ok(()) } else { Err(malformed("its checksum is wrong")) }
    }
}

/// A valid `batch` whose first record has the offset `first`, in two pieces that copy none of it.
pub fn placed(batch: &Bytes, first: Offset) -> [Bytes; 2] {
    let mut start = Vec::with_capacity(FORMAT_AT);
    put_place(&mut start, first, batch.len());
    [start.into(), batch.slice(FORMAT_AT..)]
}

fn put_place(start: &mut impl BufMut, first: Offset, batch_len: usize) {
    start.put_u64(first);
    start.put_u32((batch_len - LENGTH_END) as u32);
    start.put_i32(NO_LEADER_EPOCH);
}

fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[CHECKSUM_END..])
}
