//! Reading a line that holds an event or a message.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use serde_json::error::Category;
use tercet_client::limits::MAX_PRIORITY;
use tercet_client::{Field, Message};

use super::value::read_properties;
use crate::cli::time;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A message can hold all of an event, whose key is a partition key, but for the lack of a body.
pub(super) struct Line {
    pub message: Message,
    pub is_tombstone: bool,
}

/// Refuses other fields, or a file of arbitrary objects would lose them in silence.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Object {
    /// `Some(None)` is `null`, which makes a tombstone.
    #[serde(deserialize_with = "present")]
    body: Option<Option<String>>,
    body_base64: Option<String>,
    properties: Option<BTreeMap<String, Json>>,
    #[serde(alias = "key")]
    partition_key: Option<String>,
    message_id: Option<String>,
    correlation_id: Option<String>,
    subject: Option<String>,
    content_type: Option<String>,
    to: Option<String>,
    reply_to: Option<String>,
    session_id: Option<String>,
    reply_to_session_id: Option<String>,
    dead_letter_source: Option<String>,
    ttl_seconds: Option<f64>,
    scheduled: Option<String>,
    priority: Option<Json>,

    // Where and how it was stored before.
    #[serde(rename = "partition")]
    _partition: IgnoredAny,
    #[serde(rename = "offset", alias = "sequence_number")]
    _position: IgnoredAny,
    #[serde(rename = "enqueued")]
    _enqueued: IgnoredAny,
    #[serde(rename = "expires")]
    _expires: IgnoredAny,
    #[serde(rename = "state")]
    _state: IgnoredAny,
    #[serde(rename = "until")]
    _until: IgnoredAny,
    #[serde(rename = "failed_deliveries")]
    _failed_deliveries: IgnoredAny,
}

fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

/// Also `2.0`, as a table with gaps in that column is exported.
fn to_priority(json: Json) -> Result<u8> {
    let priority = (0..=MAX_PRIORITY).find(|&whole| json.as_f64() == Some(whole.into()));
    priority.with_context(|| format!("the priority is not a whole number from 0 to {MAX_PRIORITY}"))
}

/// Rounds, since a float holds few such times exactly.
fn to_milliseconds(seconds: f64) -> Result<Duration> {
    let time = Duration::try_from_secs_f64(seconds)?.saturating_add(Duration::from_micros(500));
    Ok(Duration::from_millis(time.as_millis().try_into()?))
}

fn explain(error: serde_json::Error) -> anyhow::Error {
    // The caller knows the line's real number.
    let flaw = error.to_string().replace(" at line 1 column ", " at column ");
    match error.classify() {
        Category::Eof => anyhow!("{flaw}; put each object on one line, as `jq -c` does"),
        Category::Data => anyhow!("{flaw}; to send each line as a body, leave out --json"),
        Category::Io | Category::Syntax => anyhow!(flaw),
    }
}

/// `None` if the line is blank.
pub(super) fn read(line: &[u8]) -> Result<Option<Line>> {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let Some(&first) = line.trim_ascii_start().first() else { return Ok(None) };
    ensure!(first == b'{', r#"expected a JSON object in UTF-8, such as {{"body": "text"}}"#);
    let object: Object = serde_json::from_slice(line).map_err(explain)?;

    let body = match (object.body, object.body_base64) {
        (Some(text), None) => text.map(String::into_bytes),
        (None | Some(None), Some(text)) => {
            Some(BASE64_STANDARD.decode(text).context("bad body_base64")?)
        }
        _ => bail!("the object needs one of `body` and `body_base64`"),
    };
    let fields = [
        (Field::PartitionKey, object.partition_key),
        (Field::MessageId, object.message_id),
        (Field::CorrelationId, object.correlation_id),
        (Field::Subject, object.subject),
        (Field::ContentType, object.content_type),
        (Field::To, object.to),
        (Field::ReplyTo, object.reply_to),
        (Field::SessionId, object.session_id),
        (Field::ReplyToSessionId, object.reply_to_session_id),
        (Field::DeadLetterSource, object.dead_letter_source),
    ];
    let time_to_live = object.ttl_seconds.map(to_milliseconds);
    let scheduled = object.scheduled.as_deref().map(time::parse);
    let is_tombstone = body.is_none();
    let message = Message {
        body: body.unwrap_or_default().into(),
        fields: fields.into_iter().filter_map(|(field, text)| Some((field, text?))).collect(),
        time_to_live: time_to_live.transpose().context("bad ttl_seconds")?,
        scheduled: scheduled.transpose().context("bad `scheduled`")?,
        priority: object.priority.map_or(Ok(0), to_priority)?,
        properties: read_properties(object.properties.unwrap_or_default())?,
    };
    Ok(Some(Line { message, is_tombstone }))
}
