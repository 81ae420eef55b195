//! Writes batches: new ones, and what is left of others.

use bytes::Bytes;
use integer_encoding::VarInt;
use tercet_model::{Result, Timestamp};

use crate::compression::{self, Codec};
use crate::{Batch, Header, Record};

/// Makes an uncompressed batch.
pub struct Builder {
    header: Header,
    bytes: Vec<u8>,
    /// Of the record that is being written, whose length precedes them.
    fields: Vec<u8>,
}

impl Builder {
    /// For records that were `stored` together. A reader goes on after `last_position`, whether or not
    /// a record has it.
    pub fn new(stored: Timestamp, last_position: u32) -> Self {
        Self::with_header(Header::appended_at(stored.0.cast_signed(), last_position))
    }

    fn with_header(header: Header) -> Self {
        let header = Header { record_count: 0, ..header.with_codec(Codec::NONE) };
        Self { header, bytes: vec![0; Header::LEN], fields: Vec::new() }
    }

    pub fn push<'a, Value: AsRef<[u8]>>(
        &mut self,
        position: u32,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl ExactSizeIterator<Item = (&'a str, Option<Value>)>,
    ) {
        let fields = &mut self.fields;
        fields.clear();
        let (attributes, timestamp_delta) = (0, 0);
        fields.extend([attributes, timestamp_delta]);
        put_number(fields, position.into());
        put_bytes(fields, key);
        put_bytes(fields, value);
        put_number(fields, headers.len() as i64);
        for (name, value) in headers {
            put_bytes(fields, Some(name.as_bytes()));
            put_bytes(fields, value.as_ref().map(AsRef::as_ref));
        }
        put_bytes(&mut self.bytes, Some(fields));
        self.header.record_count += 1;
    }

    pub fn finish(mut self) -> Bytes {
        self.header.write(&mut self.bytes);
        // Caches go by length, not by capacity.
        self.bytes.into_boxed_slice().into()
    }

    pub fn finish_compressed(&self) -> Bytes {
        let bytes = compression::gzip(&self.bytes[Header::LEN..], vec![0; Header::LEN]);
        Self { header: self.header.with_codec(Codec::GZIP), bytes, fields: Vec::new() }.finish()
    }
}

impl Batch {
    /// The records to `keep`, with the offsets, timestamps and producer that they have here.
    pub fn select(&self, mut keep: impl FnMut(&Record<'_>) -> bool) -> Result<Builder> {
        let mut selection = Builder::with_header(self.header);
        for record in self.records() {
            let record = record?;
            if keep(&record) {
                selection.bytes.extend_from_slice(record.encoded);
                selection.header.record_count += 1;
            }
        }
        Ok(selection)
    }
}

fn put_bytes(output: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_number(output, bytes.map_or(-1, |bytes| bytes.len() as i64));
    output.extend_from_slice(bytes.unwrap_or_default());
}

fn put_number(output: &mut Vec<u8>, number: i64) {
    let mut encoded = [0; 10];
    let len = number.encode_var(&mut encoded);
    output.extend_from_slice(&encoded[..len]);
}
