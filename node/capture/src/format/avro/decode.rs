//! Reads Avro files with Azure's schema, whoever wrote them.

use std::collections::HashMap;
use std::iter;
use std::sync::LazyLock;

use apache_avro::types::Value as Avro;
use apache_avro::{Reader, Schema};
use itertools::Itertools;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tercet_model::Timestamp;
use tercet_proto::v1::value::Kind;
use tercet_proto::v1::{Event, Value};

use super::{ENQUEUED_TIME, ExtraType, PARTITION_KEY, SCHEMA, TIME_FORMAT, TYPE_PREFIX};
use crate::format::{Events, Origin, damaged, undecodable};
use crate::store::Source;
use crate::{CapturedEvent, Cause};

const SYNC_MARKER_BYTES: usize = 16;

const OTHER_SCHEMA: &str = "its schema is not that of Event Hubs Capture";

static AZURE: LazyLock<Schema> =
    LazyLock::new(|| Schema::parse_str(SCHEMA).expect("Azure's schema is valid"));

pub(in crate::format) fn decode(source: &Source) -> Result<(Option<Origin>, Events), Cause> {
    if source.len() < 4 || source.read_at(0, 4)? != b"Obj\x01"[..] {
        return Err("it is not an Avro file".into());
    }
    let cursor = source.cursor(0);
    let mut reader = Reader::new(cursor.clone()).map_err(explain)?;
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
        event(record?).ok_or_else(|| damaged("a record is not an event of Event Hubs Capture"))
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

fn event(record: Avro) -> Option<CapturedEvent> {
    let Avro::Record(fields) = record else { return None };
    let [
        Avro::Long(offset),
        _,
        Avro::String(time),
        Avro::Map(mut system),
        Avro::Map(properties),
        body,
    ] = fields.into_iter().map(|(_, value)| value).collect_array()?
    else {
        return None;
    };
    let enqueued = match system.remove(ENQUEUED_TIME).map(branch) {
        Some(Avro::Long(time)) => time,
        _ => parse_time(&time).ok()?,
    };
    let key = match system.remove(PARTITION_KEY).map(branch) {
        Some(Avro::String(key)) => Some(key),
        _ => None,
    };
    let body = match branch(body) {
        Avro::Bytes(body) => Some(body),
        Avro::Null => None,
        _ => return None,
    };
    let properties = properties.into_iter().map(|(name, value)| {
        let value = property(branch(value), take_extra_type(&mut system, &name))?;
        Some((name, value))
    });
    let event = Event {
        tombstone: body.is_none(),
        body: body.unwrap_or_default().into(),
        key,
        properties: properties.collect::<Option<_>>()?,
    };
    let (offset, enqueued) = (offset.try_into().ok()?, Timestamp(enqueued.try_into().ok()?));
    Some(CapturedEvent { partition: None, offset, enqueued, event })
}

fn parse_time(text: &str) -> Result<i64, jiff::Error> {
    Ok(TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, text)?)?.as_millisecond())
}

fn take_extra_type(system: &mut HashMap<String, Avro>, name: &str) -> Option<ExtraType> {
    match branch(system.remove(&[TYPE_PREFIX, name].concat())?) {
        Avro::String(extra_type) => extra_type.parse().ok(),
        _ => None,
    }
}

fn property(value: Avro, extra_type: Option<ExtraType>) -> Option<Value> {
    let kind = match (value, extra_type) {
        (Avro::Null, None) => return Some(Value { kind: None }),
        (Avro::String(text), None) => Kind::StringValue(text),
        (Avro::Long(number), None) => Kind::IntValue(number),
        (Avro::Double(number), None) => Kind::DoubleValue(number),
        (Avro::Bytes(bytes), None) => Kind::BytesValue(bytes.into()),
        (Avro::Long(flag), Some(ExtraType::Bool)) => Kind::BoolValue(flag != 0),
        (Avro::Long(time), Some(ExtraType::Timestamp)) => Kind::TimestampValue(time),
        (Avro::Long(number), Some(ExtraType::Uint)) => Kind::UintValue(number.try_into().ok()?),
        (Avro::String(digits), Some(ExtraType::Uint)) => Kind::UintValue(digits.parse().ok()?),
        _ => return None,
    };
    Some(Value { kind: Some(kind) })
}

fn branch(value: Avro) -> Avro {
    match value {
        Avro::Union(_, value) => *value,
        value => value,
    }
}
