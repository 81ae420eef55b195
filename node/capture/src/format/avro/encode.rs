//! Writes Avro straight from encoded batches.
//!
//! This is done by hand because capture has to keep up with ingest: for a small event,
//! `serde_avro_fast` takes over twice as long and `apache-avro` four times. The tests read it all
//! back with the latter.

use bytes::{Buf, Bytes};
use tercet_model::Timestamp;
use tercet_proto::batch::ValueView;

use super::{ENQUEUED_TIME, ExtraType, PARTITION_KEY, SCHEMA, TIME_FORMAT, TYPE_PREFIX};
use crate::Cause;
use crate::format::{self, Backlog, Origin, Record};

/// A block ends with the event that takes it past this.
const BLOCK_BYTES: usize = 1 << 20;

/// Room for the two `long`s that precede a block's records and are known only after them.
const BLOCK_HEADER_BYTES: usize = 20;

// The branches of the schema's unions.
const LONG: i64 = 0;
const DOUBLE: i64 = 1;
const STRING: i64 = 2;
const BYTES: i64 = 3;
const NULL: i64 = 4;
const NO_BODY: i64 = 0;
const BODY: i64 = 1;

pub(in crate::format) fn header(origin: &Origin, sync_marker: [u8; 16]) -> Bytes {
    let avro = [("avro.schema", SCHEMA.to_owned()), ("avro.codec", "null".to_owned())];
    let metadata = [&avro[..], &origin.to_metadata()].concat();
    let mut out = Output(b"Obj\x01".to_vec());
    out.map(metadata.len(), |out| {
        metadata.iter().for_each(|(name, value)| _ = out.string(name).string(value));
    });
    out.raw(&sync_marker);
    out.0.into()
}

pub(in crate::format) struct Encoder {
    sync_marker: [u8; 16],
    /// The second of the last event, and its `EnqueuedTimeUtc`.
    time: Option<(u64, String)>,
}

impl Encoder {
    pub(in crate::format) fn new(sync_marker: [u8; 16]) -> Self {
        Self { sync_marker, time: None }
    }

    fn time_text(&mut self, time: Timestamp) -> &str {
        let second = time.0 / 1000;
        self.time.take_if(|(last, _)| *last != second);
        let text = || (second, format::utc(time).strftime(TIME_FORMAT).to_string());
        &self.time.get_or_insert_with(text).1
    }

    fn record(&mut self, out: &mut Output, Record { offset, enqueued, event, .. }: Record<'_>) {
        out.long(offset.cast_signed());
        out.string(itoa::Buffer::new().format(offset));
        out.string(self.time_text(enqueued));

        let extra_types =
            (event.properties.iter()).filter_map(|&(name, value)| Some((name, extra_type(value)?)));
        out.map(1 + usize::from(event.key.is_some()) + extra_types.clone().count(), |out| {
            out.string(ENQUEUED_TIME).long(LONG).long(enqueued.0.cast_signed());
            if let Some(key) = event.key {
                out.string(PARTITION_KEY).long(STRING).string(key);
            }
            for (name, extra_type) in extra_types {
                out.len(TYPE_PREFIX.len() + name.len());
                out.raw(TYPE_PREFIX.as_bytes()).raw(name.as_bytes());
                out.long(STRING).string(extra_type.into());
            }
        });
        out.map(event.properties.len(), |out| {
            event.properties.iter().for_each(|&(name, value)| _ = out.string(name).value(value));
        });
        match event.body {
            Some(body) => out.long(BODY).bytes(body),
            None => out.long(NO_BODY),
        };
    }
}

impl format::Encoder for Encoder {
    fn encode(&mut self, backlog: &mut Backlog) -> Result<Bytes, Cause> {
        // A guess that spares most blocks from being moved as they grow.
        let mut block = Output(Vec::with_capacity((2 * backlog.bytes()).min(BLOCK_BYTES * 9 / 8)));
        block.raw(&[0; BLOCK_HEADER_BYTES]);
        let mut records = 0;
        backlog.drain(|record| {
            self.record(&mut block, record);
            records += 1;
            block.0.len() >= BLOCK_BYTES
        })?;
        // Some readers take a block without records for the end of the file.
        if records == 0 {
            return Ok(Bytes::new());
        }

        let mut header = Output(Vec::new());
        header.len(records).len(block.0.len() - BLOCK_HEADER_BYTES);
        let unused = BLOCK_HEADER_BYTES - header.0.len();
        block.0[unused..BLOCK_HEADER_BYTES].copy_from_slice(&header.0);
        block.raw(&self.sync_marker);
        let mut block = Bytes::from(block.0);
        block.advance(unused);
        Ok(block)
    }

    fn finish(self: Box<Self>) -> Result<Bytes, Cause> {
        Ok(Bytes::new())
    }
}

fn extra_type(value: ValueView<'_>) -> Option<ExtraType> {
    match value {
        ValueView::Bool(_) => Some(ExtraType::Bool),
        ValueView::Timestamp(_) => Some(ExtraType::Timestamp),
        ValueView::Uint(_) => Some(ExtraType::Uint),
        _ => None,
    }
}

/// Avro's binary encoding.
struct Output(Vec<u8>);

impl Output {
    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    #[inline]
    fn long(&mut self, number: i64) -> &mut Self {
        let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.0.push(zigzag as u8);
        self
    }

    #[inline]
    fn len(&mut self, len: usize) -> &mut Self {
        self.long(len as i64)
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.len(bytes.len()).raw(bytes)
    }

    #[inline]
    fn string(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    /// A map is a run of blocks that ends with an empty one.
    #[inline]
    fn map(&mut self, len: usize, entries: impl FnOnce(&mut Self)) {
        if len > 0 {
            entries(self.len(len));
        }
        self.len(0);
    }

    fn value(&mut self, value: ValueView<'_>) -> &mut Self {
        match value {
            ValueView::Null => self.long(NULL),
            ValueView::String(text) => self.long(STRING).string(text),
            ValueView::Int(number) | ValueView::Timestamp(number) => self.long(LONG).long(number),
            ValueView::Uint(number) => match i64::try_from(number) {
                Ok(number) => self.long(LONG).long(number),
                Err(_) => self.long(STRING).string(itoa::Buffer::new().format(number)),
            },
            ValueView::Double(number) => self.long(DOUBLE).raw(&number.to_le_bytes()),
            ValueView::Bool(flag) => self.long(LONG).long(flag.into()),
            ValueView::Bytes(bytes) => self.long(BYTES).bytes(bytes),
        }
    }
}
