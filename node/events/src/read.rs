//! Reads and checks what publishers send.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;
use tercet_model::{Error, ErrorKind, EventSchema, Result};

use crate::{Event, JSON, Members, essence};

/// In one request.
pub const MAX_EVENTS: usize = 5000;
const MAX_MEMBERS: usize = 128;
const MAX_EXTENSION_NAME_LEN: usize = 20;
/// Of Event Grid's schema. .NET's serializers write them with a capital unless told otherwise.
const GRID_MEMBERS: [&str; 8] =
    ["id", "topic", "subject", "eventType", "eventTime", "data", "dataVersion", "metadataVersion"];

impl Event {
    /// One event in JSON. In Event Grid's schema, one that names no `topic` is given this one.
    pub fn parse(json: &[u8], schema: EventSchema, topic: &str) -> Result<Self> {
        let unreadable = |cause| Error::invalid(format!("an event is a JSON object: {cause}"));
        let mut members: Members = serde_json::from_slice(json).map_err(unreadable)?;
        if schema == EventSchema::EventGrid {
            members = members.into_iter().map(|(name, value)| (respelled(name), value)).collect();
        }
        members.retain(|name, value| name == "data" || value.get() != "null");
        let mut event = Self { schema, members };
        if schema == EventSchema::EventGrid {
            event.members.retain(|name, value| name != "topic" || value.get() != r#""""#);
            event = event.or("topic", topic).or("metadataVersion", "1").or("dataVersion", "");
        }
        event.checked()
    }

    /// An array of events, all of which must be valid.
    pub fn parse_batch(json: &[u8], schema: EventSchema, topic: &str) -> Result<Vec<Self>> {
        let unreadable = |cause| Error::invalid(format!("a batch is a JSON array: {cause}"));
        let items: Vec<&RawValue> = serde_json::from_slice(json).map_err(unreadable)?;
        if items.is_empty() {
            return Err(Error::invalid("the batch has no event"));
        } else if items.len() > MAX_EVENTS {
            let message = format!("a batch has at most {MAX_EVENTS} events");
            return Err(Error::new(ErrorKind::BatchTooLarge, message));
        }
        let parse = |(position, item): (usize, &RawValue)| {
            Self::parse(item.get().as_bytes(), schema, topic)
                .map_err(|error| Error::invalid(format!("event {position} of the batch: {error}")))
        };
        items.into_iter().enumerate().map(parse).collect()
    }

    /// A CloudEvent in binary mode, where the `attributes` come apart from the data.
    pub fn from_binary(
        attributes: impl IntoIterator<Item = (String, String)>,
        content_type: Option<&str>,
        data: &[u8],
    ) -> Result<Self> {
        let mut event = Self { schema: EventSchema::CloudEvents, members: Members::new() };
        for (name, value) in attributes {
            if ["data", "data_base64", "datacontenttype"].contains(&&*name) {
                return Err(Error::invalid(format!("in binary mode, {name} is no header")));
            }
            event = event.with(&name, value);
        }
        event.with_data(content_type, data).checked()
    }

    /// As JSON if it says that it is and is, as text if it can be, and else as Base64.
    pub(crate) fn with_data(mut self, content_type: Option<&str>, data: &[u8]) -> Self {
        let media_type = content_type.map(essence);
        let is_json = media_type.as_ref().is_some_and(|it| it == JSON || it.ends_with("+json"));
        let is_text = media_type.is_none_or(|it| it.starts_with("text/") || it.ends_with("xml"));
        if let Some(content_type) = content_type {
            self = self.with("datacontenttype", content_type);
        }
        let json = is_json.then(|| serde_json::from_slice::<&RawValue>(data).ok()).flatten();
        match (json, str::from_utf8(data)) {
            _ if data.is_empty() => self,
            (Some(json), _) => self.with("data", json),
            (None, Ok(text)) if is_text => self.with("data", text),
            _ => self.with("data_base64", BASE64_STANDARD.encode(data)),
        }
    }

    fn checked(self) -> Result<Self> {
        if self.members.len() > MAX_MEMBERS {
            return Err(Error::invalid(format!("an event has at most {MAX_MEMBERS} attributes")));
        }
        let (required, optional, time, (version, only)): (&[_], &[_], _, _) = match self.schema {
            EventSchema::EventGrid => (
                &["id", "subject", "eventType", "eventTime"],
                &["topic", "dataVersion"],
                "eventTime",
                ("metadataVersion", "1"),
            ),
            EventSchema::CloudEvents => (
                &["id", "source", "type"],
                &["subject", "time", "dataschema", "datacontenttype", "data_base64"],
                "time",
                ("specversion", "1.0"),
            ),
        };
        let restated = self.text(time).map(readable_time);
        let is_blank = |name: &&&str| self.text(name).is_none_or(|text| text.is_empty());
        let is_no_text =
            |name: &&&str| self.members.contains_key(**name) && self.text(name).is_none();
        let flaw = if let Some(name) = required.iter().find(is_blank) {
            format!("{name} is required, and must be text that is not empty")
        } else if let Some(name) = optional.iter().find(is_no_text) {
            format!("{name} must be text")
        } else if self.text(version).as_deref() != Some(only) {
            format!("{version} must be {only:?}")
        } else if restated == Some(None) {
            format!("{time} must be a time such as 2027-01-02T15:04:05Z")
        } else if self.schema == EventSchema::CloudEvents
            && let Some(flaw) = self.flaw_as_cloud_event()
        {
            flaw
        } else {
            return Ok(match restated.flatten() {
                Some(text) => self.with(time, text),
                None => self,
            });
        };
        Err(Error::invalid(flaw))
    }

    fn flaw_as_cloud_event(&self) -> Option<String> {
        if let Some(encoded) = self.text("data_base64") {
            if self.members.get("data").is_some_and(|data| data.get() != "null") {
                return Some("an event has either data or data_base64".into());
            } else if BASE64_STANDARD.decode(encoded).is_err() {
                return Some("data_base64 is not Base64".into());
            }
        }
        let mut attributes = self.members().filter(|it| !["data", "data_base64"].contains(&it.0));
        attributes.find_map(|(name, json)| {
            if !is_attribute_name(name) {
                let rule = format!("1 to {MAX_EXTENSION_NAME_LEN} lower-case letters and digits");
                return Some(format!("the attribute {name:.40} must be named with {rule}"));
            }
            json.starts_with(['{', '['])
                .then(|| format!("{name} must be text, a number or a boolean"))
        })
    }
}

fn respelled(name: String) -> String {
    let mut known = GRID_MEMBERS.into_iter();
    known.find(|it| it.eq_ignore_ascii_case(&name)).map_or(name, str::to_owned)
}

/// The text itself if it is plain RFC 3339, and else the same time in UTC. Publishers are laxer than
/// receivers: .NET may leave out the offset, and one such event fails a whole receive in Python.
fn readable_time(text: String) -> Option<String> {
    let bytes = text.as_bytes();
    if bytes.get(16) != Some(&b':') || text.contains('[') {
        return None;
    }
    let time: jiff::Timestamp = text.parse().or_else(|_| format!("{text}Z").parse()).ok()?;
    let has_offset = matches!(bytes, [.., b'Z'] | [.., b'+' | b'-', b'0' | b'1', _, b':', _, _]);
    let is_leap_second = bytes.get(17) == Some(&b'6');
    let is_plain = has_offset && bytes[10] == b'T' && !is_leap_second && !text.contains(',');
    let text = if is_plain { text } else { time.to_string() };
    // Neither .NET nor Python has a year before 1.
    (!text.starts_with('-') && !text.starts_with("0000")).then_some(text)
}

pub(crate) fn is_attribute_name(name: &str) -> bool {
    (1..=MAX_EXTENSION_NAME_LEN).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}
