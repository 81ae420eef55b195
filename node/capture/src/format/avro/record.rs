//! A record of Azure's schema, and the event that it stands for.

use std::collections::BTreeMap;
use std::fmt;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::de::{self, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};
use tercet_model::Timestamp;
use tercet_proto::v1::value::Kind;
use tercet_proto::v1::{Event, Value};

use super::{ENQUEUED_TIME, ExtraType, PARTITION_KEY, TIME_FORMAT, TYPE_PREFIX};
use crate::CapturedEvent;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct EventData {
    sequence_number: i64,
    #[serde(rename = "Offset")]
    _offset: IgnoredAny,
    enqueued_time_utc: String,
    system_properties: BTreeMap<String, Datum>,
    properties: BTreeMap<String, Datum>,
    body: Datum,
}

/// A branch of any of the schema's unions.
enum Datum {
    Null,
    Long(i64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
}

impl EventData {
    pub(super) fn into_event(self) -> Option<CapturedEvent> {
        let mut system = self.system_properties;
        let enqueued = match system.remove(ENQUEUED_TIME) {
            Some(Datum::Long(time)) => time,
            _ => parse_time(&self.enqueued_time_utc).ok()?,
        };
        let key = match system.remove(PARTITION_KEY) {
            Some(Datum::String(key)) => Some(key),
            _ => None,
        };
        let body = match self.body {
            Datum::Bytes(body) => Some(body),
            Datum::Null => None,
            _ => return None,
        };
        let properties = self.properties.into_iter().map(|(name, value)| {
            let value = property(value, take_extra_type(&mut system, &name))?;
            Some((name, value))
        });
        let event = Event {
            tombstone: body.is_none(),
            body: body.unwrap_or_default().into(),
            key,
            properties: properties.collect::<Option<_>>()?,
        };
        let offset = self.sequence_number.try_into().ok()?;
        let enqueued = Timestamp(enqueued.try_into().ok()?);
        Some(CapturedEvent { partition: None, offset, enqueued, event })
    }
}

fn parse_time(text: &str) -> Result<i64, jiff::Error> {
    Ok(TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, text)?)?.as_millisecond())
}

fn take_extra_type(system: &mut BTreeMap<String, Datum>, name: &str) -> Option<ExtraType> {
    match system.remove(&[TYPE_PREFIX, name].concat())? {
        Datum::String(extra_type) => extra_type.parse().ok(),
        _ => None,
    }
}

fn property(value: Datum, extra_type: Option<ExtraType>) -> Option<Value> {
    let kind = match (value, extra_type) {
        (Datum::Null, None) => return Some(Value { kind: None }),
        (Datum::String(text), None) => Kind::StringValue(text),
        (Datum::Long(number), None) => Kind::IntValue(number),
        (Datum::Double(number), None) => Kind::DoubleValue(number),
        (Datum::Bytes(bytes), None) => Kind::BytesValue(bytes.into()),
        (Datum::Long(flag), Some(ExtraType::Bool)) => Kind::BoolValue(flag != 0),
        (Datum::Long(time), Some(ExtraType::Timestamp)) => Kind::TimestampValue(time),
        (Datum::Long(number), Some(ExtraType::Uint)) => Kind::UintValue(number.try_into().ok()?),
        (Datum::String(digits), Some(ExtraType::Uint)) => Kind::UintValue(digits.parse().ok()?),
        _ => return None,
    };
    Some(Value { kind: Some(kind) })
}

/// By hand, because an untagged enum would copy each value, and take bytes for a string.
impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DatumVisitor)
    }
}

struct DatumVisitor;

impl Visitor<'_> for DatumVisitor {
    type Value = Datum;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("null, a number, a string or bytes")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Datum, E> {
        Ok(Datum::Null)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Datum, E> {
        Ok(Datum::Long(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Datum, E> {
        Ok(Datum::Double(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Datum, E> {
        self.visit_string(text.to_owned())
    }

    fn visit_string<E: de::Error>(self, text: String) -> Result<Datum, E> {
        Ok(Datum::String(text))
    }

    fn visit_byte_buf<E: de::Error>(self, bytes: Vec<u8>) -> Result<Datum, E> {
        Ok(Datum::Bytes(bytes))
    }
}
