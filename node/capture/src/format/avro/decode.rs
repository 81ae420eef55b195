//! Reads Avro files with Azure's schema, whoever wrote them.

use std::iter;
use std::sync::LazyLock;

use apache_avro::{Reader, Schema};

use super::SCHEMA;
use super::record::EventData;
use crate::Cause;
use crate::format::{Events, Origin, damaged, undecodable};
use crate::store::Source;

const SYNC_MARKER_BYTES: usize = 16;

const OTHER_SCHEMA: &str = "its schema is not that of Event Hubs Capture";

static AZURE: LazyLock<Schema> =
    LazyLock::new(|| Schema::parse_str(SCHEMA).expect("Azure's schema is valid"));

pub(in crate::format) fn decode(source: &Source) -> Result<(Option<Origin>, Events), Cause> {
    if source.len() < 4 || source.read_at(0, 4)? != b"Obj\x01"[..] {
        return Err("it is not an Avro file".into());
    }
    let cursor = source.cursor(0);
    let reader = Reader::new(cursor.clone()).map_err(explain)?;
    // The unions are left to each record, because Azure has changed them over time.
    if field_names(reader.writer_schema()) != field_names(&AZURE) {
        return Err(OTHER_SCHEMA.into());
    }
    let marker_before = |end| source.read_at(end - SYNC_MARKER_BYTES as u64, SYNC_MARKER_BYTES);
    if marker_before(cursor.position())? != marker_before(source.len())? {
        return Err(damaged("it ends within a block"));
    }
    let metadata = reader.user_metadata();
    let origin = Origin::from_metadata(|name| str::from_utf8(metadata.get(name)?).ok())?;

    let mut reader = reader.into_deser_iter::<EventData>();
    let records = iter::from_fn(move || {
        loop {
            let before = cursor.position();
            match reader.next() {
                Some(record) => return Some(record.map_err(explain)),
                None if cursor.remaining() == 0 => return None,
                // The reader also stops at a block without records.
                None if cursor.position() > before => {}
                None => return Some(Err(damaged("it shrank while being read"))),
            }
        }
    });
    let events = records.map(|record| {
        record?
            .into_event()
            .ok_or_else(|| damaged("a record is not an event of Event Hubs Capture"))
    });
    Ok((origin, Box::new(events)))
}

fn explain(error: apache_avro::Error) -> Cause {
    match error.details() {
        apache_avro::error::Details::CodecNotSupported(codec) => {
            format!("its codec is {codec:?}; only null and deflate can be read").into()
        }
        _ => undecodable(error),
    }
}

fn field_names(schema: &Schema) -> Vec<&str> {
    match schema {
        Schema::Record(record) => record.fields.iter().map(|field| &*field.name).collect(),
        _ => Vec::new(),
    }
}
