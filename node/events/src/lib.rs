//! Events in Event Grid's schema and as CloudEvents, and the messages that carry them.
//!
//! An event is stored as a message whose body is the event in JSON. Any other message can be seen as
//! an event too, whose data is the body. So filters, webhooks and the pull API work on every topic.
//!
//! # Invariants
//!
//! - Each value in an event keeps the very text that it came as, so no number loses a digit. Only
//!   its time is restated, if receivers could not read it.
//! - What [`Event::to_json`] writes is one JSON object, whatever a message holds or claims to be.

mod message;
mod read;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tercet_model::{EventSchema, Timestamp};

pub use self::message::Provenance;
pub use self::read::MAX_EVENTS;

/// The media type of one CloudEvent in JSON.
pub const CLOUD_EVENT: &str = "application/cloudevents+json";
/// That of an array of them.
pub const CLOUD_EVENT_BATCH: &str = "application/cloudevents-batch+json";
/// That of events in Event Grid's schema.
pub const JSON: &str = "application/json";

/// The attributes whose names differ: Event Grid's, and that of CloudEvents.
pub const SYNONYMS: [(&str, &str); 4] = [
    ("topic", "source"),
    ("eventType", "type"),
    ("eventTime", "time"),
    ("dataVersion", "dataversion"),
];

type Members = BTreeMap<String, Box<RawValue>>;

/// An event that is valid in its schema.
#[derive(Clone, Debug)]
pub struct Event {
    schema: EventSchema,
    members: Members,
}

impl Event {
    /// A CloudEvent without a subject or data.
    pub fn new(id: &str, source: &str, kind: &str, time: Timestamp) -> Self {
        let event = Self { schema: EventSchema::CloudEvents, members: Members::new() };
        let event = event.with("specversion", "1.0").with("id", id).with("source", source);
        event.with("type", kind).with("time", rfc_3339(time))
    }

    /// Sets an attribute, or the `data`.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.members.insert(name.to_owned(), to_raw_value(&value).expect("JSON can hold it"));
        self
    }

    fn or(self, name: &str, value: impl Serialize) -> Self {
        if self.members.contains_key(name) { self } else { self.with(name, value) }
    }

    /// Its attributes and its data, each as JSON.
    pub fn members(&self) -> impl Iterator<Item = (&str, &str)> {
        self.members.iter().map(|(name, value)| (name.as_str(), value.get()))
    }

    /// An attribute, if it is text.
    pub fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.members.get(name)?.get()).ok()
    }

    /// The same event in the `wanted` schema. Attributes that only the other has come along, if it
    /// can hold them. Event Grid's needs a time, which is `otherwise` if the event has none.
    #[must_use]
    pub fn into_schema(mut self, wanted: EventSchema, otherwise: Timestamp) -> Self {
        if self.schema == wanted {
            return self;
        }
        self.schema = wanted;
        match wanted {
            EventSchema::CloudEvents => {
                SYNONYMS.iter().for_each(|(from, to)| self.rename(from, to));
                self.members.retain(|name, value| {
                    name == "data"
                        || (read::is_attribute_name(name) && !value.get().starts_with(['{', '[']))
                });
                self.with("specversion", "1.0")
            }
            EventSchema::EventGrid => {
                SYNONYMS.iter().for_each(|(to, from)| self.rename(from, to));
                self.rename("data_base64", "data");
                self.members.remove("specversion");
                let event = self.or("subject", "").or("eventTime", rfc_3339(otherwise));
                event.or("dataVersion", "").with("metadataVersion", "1")
            }
        }
    }

    fn rename(&mut self, from: &str, to: &str) {
        if let Some(value) = self.members.remove(from) {
            self.members.insert(to.to_owned(), value);
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.members).expect("the values are JSON")
    }
}

/// Whether a `Content-Type` names this media type, whatever its parameters.
pub fn is_media_type(content_type: &str, wanted: &str) -> bool {
    essence(content_type) == wanted
}

fn essence(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn rfc_3339(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.0.try_into().unwrap_or(i64::MAX));
    time.unwrap_or(jiff::Timestamp::MAX).to_string()
}
