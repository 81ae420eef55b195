//! Events as messages, and messages as events.

use tercet_model::{EventSchema, Field, Message, SequenceNumber, Timestamp, Value};

use crate::read::is_attribute_name;
use crate::{CLOUD_EVENT, Event, JSON, is_media_type};

/// Marks a message in Event Grid's schema, as in those that Azure passes to Service Bus.
const GRID_MARK: &str = "aeg-event-type";
/// Lets SQL rules and correlation filters go by the type.
const TYPE_PROPERTY: &str = "eventType";
const TYPE_OF_MESSAGES: &str = "Tercet.Message";
/// A user property of such a name would pass for what it is not.
const RESERVED: [&str; 6] =
    ["data", "datacontenttype", "dataschema", "subject", "topic", "dataversion"];

/// What an event needs and a plain message does not say.
#[derive(Clone, Copy)]
pub struct Provenance<'a> {
    pub topic: &'a str,
    pub number: SequenceNumber,
    pub enqueued: Timestamp,
}

impl Event {
    /// The `source` of a topic's events that name none.
    pub fn source_of(topic: &str) -> String {
        format!("/topics/{topic}")
    }

    /// The message that carries it.
    pub fn to_message(&self) -> Message {
        let mut message = Message::new(self.to_json());
        let (content_type, kind) = match self.schema {
            EventSchema::CloudEvents => (CLOUD_EVENT, self.text("type")),
            EventSchema::EventGrid => {
                message = message.with_property(GRID_MARK, "Notification");
                (JSON, self.text("eventType"))
            }
        };
        for (field, name) in [(Field::MessageId, "id"), (Field::Subject, "subject")] {
            let text = self.text(name).filter(|text| field.check(text).is_ok());
            message.fields.extend(text.map(|text| (field, text)));
        }
        message
            .with(Field::ContentType, content_type)
            .with_property(TYPE_PROPERTY, kind.unwrap_or_default())
    }

    /// The event that `message` carries, or else one whose data is its body.
    pub fn of(message: &Message, Provenance { topic, number, enqueued }: Provenance<'_>) -> Self {
        let (content_type, source) = (message.field(Field::ContentType), Self::source_of(topic));
        let claimed = match content_type {
            Some(named) if is_media_type(named, CLOUD_EVENT) => Some(EventSchema::CloudEvents),
            _ => message.properties.contains_key(GRID_MARK).then_some(EventSchema::EventGrid),
        };
        if let Some(Ok(event)) = claimed.map(|schema| Self::parse(&message.body, schema, &source)) {
            return event;
        }
        let id = message.field(Field::MessageId).filter(|id| !id.is_empty());
        let id = id.map_or_else(|| number.to_string(), str::to_owned);
        let mut event = Self::new(&id, &source, TYPE_OF_MESSAGES, enqueued);
        if let Some(subject) = message.field(Field::Subject) {
            event = event.with("subject", subject);
        }
        for (name, value) in &message.properties {
            let name = name.to_ascii_lowercase();
            event = match value {
                _ if !is_attribute_name(&name) || RESERVED.contains(&&*name) => event,
                Value::String(text) => event.or(&name, text),
                Value::Int(number) => event.or(&name, number),
                Value::Uint(number) => event.or(&name, number),
                Value::Double(number) => event.or(&name, number),
                Value::Bool(flag) => event.or(&name, flag),
                Value::Null | Value::Bytes(_) | Value::Timestamp(_) => event,
            };
        }
        event.with_data(content_type, &message.body)
    }
}
