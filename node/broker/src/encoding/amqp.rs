//! Batches of AMQP messages.

use bytes::Bytes;
use tercet_amqp_codec::{PARTITION_KEY, Sections, Writer};
use tercet_model::{Changes, Field, Message, Result};
use tercet_proto::batch::{self, Outline, malformed};
use tercet_proto::v1::Event;

/// An event has no system properties but its key, so the others become user properties, named as
/// Event Hubs names them for Kafka's clients.
const AS_PROPERTIES: [(Field, &str); 8] = [
    (Field::MessageId, "message-id"),
    (Field::CorrelationId, "correlation-id"),
    (Field::Subject, "subject"),
    (Field::ContentType, "content-type"),
    (Field::To, "to"),
    (Field::ReplyTo, "reply-to"),
    (Field::SessionId, "group-id"),
    (Field::ReplyToSessionId, "reply-to-group-id"),
];

pub(super) fn outlines(bytes: &[u8]) -> impl Iterator<Item = Result<Outline<'_>>> {
    batch::items(bytes).map(|item| {
        let (encoded, message) = item?;
        let sections = Sections::read(message).map_err(malformed)?;
        Ok(Outline {
            encoded,
            key: sections.annotations.get(PARTITION_KEY).text(),
            is_tombstone: !sections.has_body(),
        })
    })
}

/// Decodes and removes the first message of a batch that is not empty.
pub(super) fn pop(bytes: &mut Bytes) -> Result<Message> {
    let (_, message) = batch::split_first(bytes)?;
    Ok(Sections::read(&message).map_err(malformed)?.to_message(&message))
}

pub(super) fn push(batch: &mut Vec<u8>, message: &Message, has_body: bool) {
    batch::push_item(batch, &Writer::encode(|out| out.message(message, has_body)));
}

/// Moves the first message of `bytes` to `batch`, with what `edit` does to all but its body.
pub(super) fn revise(
    bytes: &mut Bytes,
    batch: &mut Vec<u8>,
    changes: Option<&Changes>,
    edit: impl Fn(&mut Message),
) -> Result<()> {
    let (_, message) = batch::split_first(bytes)?;
    let sections = Sections::read(&message).map_err(malformed)?;
    let old = sections.to_head();
    let mut new = old.clone();
    edit(&mut new);
    let form_of = |name: &str| Some(&changes?.amqp_forms.get(name)?[..]);
    batch::push_item(
        batch,
        &Writer::encode(|out| sections.write_retyped(&old, &new, &form_of, out)),
    );
    Ok(())
}

pub(super) fn to_native_events(bytes: &Bytes) -> Result<Bytes> {
    let mut native = Vec::with_capacity(bytes.len());
    for item in batch::items(bytes) {
        let sections = Sections::read(item?.1).map_err(malformed)?;
        let Message { body, mut fields, mut properties, .. } = sections.to_message(bytes);
        for (text, name) in
            AS_PROPERTIES.iter().filter_map(|(field, name)| Some((fields.remove(field)?, name)))
        {
            properties.entry((*name).to_owned()).or_insert(text.into());
        }
        let properties = properties.into_iter().map(|(name, value)| (name, value.into())).collect();
        let key = sections.annotations.get(PARTITION_KEY).text().map(str::to_owned);
        batch::push(&mut native, &Event { body, key, properties, tombstone: !sections.has_body() });
    }
    Ok(native.into())
}

pub(super) fn from_native_events(mut bytes: Bytes) -> Result<Bytes> {
    let mut converted = Vec::with_capacity(2 * bytes.len());
    while !bytes.is_empty() {
        let Event { body, key, properties, tombstone } = batch::pop(&mut bytes)?;
        let message = Message {
            fields: key.map(|key| (Field::PartitionKey, key)).into_iter().collect(),
            properties: properties.into_iter().map(|(name, value)| (name, value.into())).collect(),
            ..Message::new(body)
        };
        push(&mut converted, &message, !tombstone);
    }
    Ok(converted.into())
}
