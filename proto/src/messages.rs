//! Encoded `MessageBatch` messages. As with events, any run of whole messages is a batch too.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use prost::Message as _;
use prost::encoding;
use tercet_model::{Field, Message, Result, Value};

use crate::batch::{ITEMS, malformed, split_first};
use crate::v1::value::Kind;
use crate::{from_duration, from_timestamp, to_duration, to_timestamp, v1};

/// The bytes that `message` adds to a batch.
pub fn encoded_len(message: &v1::Message) -> usize {
    encoding::message::encoded_len(ITEMS, message)
}

/// Adds `message` to the end of `batch`.
pub fn push(batch: &mut impl BufMut, message: &v1::Message) {
    encoding::message::encode(ITEMS, message, batch);
}

/// Decodes and removes the first message of a batch that is not empty. The body is not copied.
pub fn pop(batch: &mut Bytes) -> Result<Message> {
    v1::Message::decode(split_first(batch)?.1).map(Message::from).map_err(malformed)
}

fn field_of(message: &mut v1::Message, field: Field) -> &mut Option<String> {
    match field {
        Field::MessageId => &mut message.message_id,
        Field::CorrelationId => &mut message.correlation_id,
        Field::Subject => &mut message.subject,
        Field::ContentType => &mut message.content_type,
        Field::To => &mut message.to,
        Field::ReplyTo => &mut message.reply_to,
        Field::SessionId => &mut message.session_id,
        Field::ReplyToSessionId => &mut message.reply_to_session_id,
        Field::PartitionKey => &mut message.partition_key,
        Field::DeadLetterSource => &mut message.dead_letter_source,
    }
}

/// Properties in their other form.
pub(crate) fn convert_values<A: Into<B>, B>(values: BTreeMap<String, A>) -> BTreeMap<String, B> {
    values.into_iter().map(|(name, value)| (name, value.into())).collect()
}

impl From<Message> for v1::Message {
    fn from(message: Message) -> Self {
        let mut wire = Self {
            body: message.body,
            properties: convert_values(message.properties),
            time_to_live: message.time_to_live.map(to_duration),
            schedule_time: message.scheduled.map(to_timestamp),
            priority: message.priority.into(),
            ..Self::default()
        };
        for (field, text) in message.fields {
            *field_of(&mut wire, field) = Some(text);
        }
        wire
    }
}

impl From<v1::Message> for Message {
    fn from(mut wire: v1::Message) -> Self {
        let mut fields = BTreeMap::new();
        for &field in Field::ALL {
            fields.extend(field_of(&mut wire, field).take().map(|text| (field, text)));
        }
        Self {
            body: wire.body,
            fields,
            time_to_live: wire.time_to_live.map(from_duration),
            scheduled: wire.schedule_time.map(from_timestamp),
            // One that does not fit is refused as too high.
            priority: wire.priority.try_into().unwrap_or(u8::MAX),
            properties: convert_values(wire.properties),
        }
    }
}

impl From<Value> for v1::Value {
    fn from(value: Value) -> Self {
        let kind = match value {
            Value::Null => return Self { kind: None },
            Value::String(text) => Kind::StringValue(text),
            Value::Int(number) => Kind::IntValue(number),
            Value::Uint(number) => Kind::UintValue(number),
            Value::Double(number) => Kind::DoubleValue(number),
            Value::Bool(flag) => Kind::BoolValue(flag),
            Value::Bytes(bytes) => Kind::BytesValue(bytes),
            Value::Timestamp(time) => Kind::TimestampValue(time),
        };
        Self { kind: Some(kind) }
    }
}

impl From<v1::Value> for Value {
    fn from(value: v1::Value) -> Self {
        match value.kind {
            None => Self::Null,
            Some(Kind::StringValue(text)) => Self::String(text),
            Some(Kind::IntValue(number)) => Self::Int(number),
            Some(Kind::UintValue(number)) => Self::Uint(number),
            Some(Kind::DoubleValue(number)) => Self::Double(number),
            Some(Kind::BoolValue(flag)) => Self::Bool(flag),
            Some(Kind::BytesValue(bytes)) => Self::Bytes(bytes),
            Some(Kind::TimestampValue(time)) => Self::Timestamp(time),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tercet_model::Timestamp;

    use super::*;

    #[test]
    fn every_part_of_a_message_survives_its_batch() {
        let message = Message {
            fields: Field::ALL.iter().map(|&field| (field, field.to_string())).collect(),
            time_to_live: Some(Duration::from_millis(1500)),
            scheduled: Some(Timestamp(1234)),
            priority: 31,
            ..Message::new("body").with_property("n", 7u64).with_property("none", Value::Null)
        };
        let mut batch = Vec::new();
        push(&mut batch, &message.clone().into());
        assert_eq!(batch.len(), encoded_len(&message.clone().into()));
        assert_eq!(pop(&mut batch.into()), Ok(message));
    }
}
