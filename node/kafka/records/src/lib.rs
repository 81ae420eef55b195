//! Kafka's record batches, in the format that it has had since version 0.11.
//!
//! A batch is a [`Header`] of 61 bytes and its records, which may be compressed together. The offset
//! of the first record lies outside the checksum, so a stored batch is [`placed`] without being read.
//!
//! # Invariants
//!
//! - No input causes a panic, or expands beyond [`MAX_EXPANDED_BYTES`].
//! - Whatever passes [`Batch::validate`] can be read to its end.

mod compression;
mod header;
mod record;
#[cfg(test)]
mod tests;
mod write;

use std::fmt::Display;

use bytes::Bytes;
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Error, ErrorKind, Result};

pub use self::header::{Header, placed};
pub use self::record::Record;
pub use self::write::Builder;

/// The size of a batch's records once they are decompressed.
pub const MAX_EXPANDED_BYTES: usize = 16 << 20;
/// As many as a native batch can hold.
pub const MAX_RECORDS: u32 = 1 << 19;

/// A batch whose records can be read.
pub struct Batch {
    pub header: Header,
    /// Decompressed.
    body: Bytes,
}

impl Batch {
    pub fn open(bytes: &Bytes) -> Result<Self> {
        let header = Header::read(bytes)?;
        Ok(Self { header, body: compression::expand(header.codec(), bytes.slice(Header::LEN..))? })
    }

    /// Opens one that a producer has sent, if its header is acceptable.
    pub fn receive(bytes: &Bytes) -> Result<Self> {
        if bytes.len() > MAX_BATCH_BYTES {
            return Err(too_large(format_args!("takes {} bytes", bytes.len()), MAX_BATCH_BYTES));
        }
        let header = Header::read(bytes)?;
        Header::require_intact(bytes)?;
        if header.is_transactional() {
            return Err(Error::invalid("Tercet does not support Kafka transactions"));
        } else if header.record_count > MAX_RECORDS {
            return Err(too_large(
                format_args!("has {} records", header.record_count),
                MAX_RECORDS,
            ));
        }
        Self::open(bytes)
    }

    /// Checks the records of one that has been received, and shows each to `on_record`.
    pub fn validate(&self, mut on_record: impl FnMut(&Record<'_>)) -> Result<Summary> {
        let (Self { header, body }, mut record_count, mut latest_timestamp) = (self, 0, i64::MIN);
        for record in self.records().take(MAX_RECORDS as usize + 1) {
            let record = record?;
            if record.position != record_count {
                return Err(malformed("its records are not numbered in order from 0"));
            } else if record.encoded.len() > MAX_BATCH_BYTES {
                let len = record.encoded.len();
                return Err(too_large(
                    format_args!("has a record of {len} bytes"),
                    MAX_BATCH_BYTES,
                ));
            }
            on_record(&record);
            record_count += 1;
            latest_timestamp = latest_timestamp.max(record.timestamp);
        }
        if record_count != header.record_count || record_count != header.last_position + 1 {
            return Err(malformed("it has no records, or not as many as its header says"));
        }
        let expanded_len = header.is_compressed().then_some((Header::LEN + body.len()) as u32);
        Ok(Summary { record_count, expanded_len, latest_timestamp })
    }

    /// Ends after an error.
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>>> {
        let mut rest = &self.body[..];
        std::iter::from_fn(move || {
            let record = (!rest.is_empty()).then(|| Record::pop(&mut rest, &self.header))?;
            Some(record.inspect_err(|_| rest = &[]).map_err(malformed))
        })
    }

    /// The encoded records.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Owns a `part` of one of its records, without a copy.
    pub fn share(&self, part: &[u8]) -> Bytes {
        self.body.slice_ref(part)
    }
}

/// What [`Batch::validate`] has learnt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    pub record_count: u32,
    /// If the batch is compressed, its size otherwise.
    pub expanded_len: Option<u32>,
    pub latest_timestamp: i64,
}

fn malformed(cause: impl Display) -> Error {
    Error::new(ErrorKind::MalformedBatch, format!("the batch is malformed: {cause}"))
}

fn too_large(how: impl Display, limit: impl Display) -> Error {
    Error::new(ErrorKind::BatchTooLarge, format!("the batch {how}; the limit is {limit}"))
}
