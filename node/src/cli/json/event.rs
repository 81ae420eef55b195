//! An event as a line of JSON.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value as Json;
use tercet_client::{Event, Field, Offset, PartitionId, ReceivedEvent, Timestamp};

use super::line::{self, Line};
use super::value::{Body, to_json};
use crate::cli::output::Time;

/// An event from a hub or from a capture file, which need not tell its partition.
pub(crate) struct StoredEvent {
    pub partition: Option<PartitionId>,
    pub offset: Offset,
    pub enqueued: Timestamp,
    pub event: Event,
}

impl From<ReceivedEvent> for StoredEvent {
    fn from(ReceivedEvent { partition, offset, enqueued, event }: ReceivedEvent) -> Self {
        Self { partition: Some(partition), offset, enqueued, event }
    }
}

#[derive(Serialize)]
struct Written<'a> {
    partition: Option<PartitionId>,
    offset: Offset,
    enqueued: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    properties: BTreeMap<&'a str, Json>,
    #[serde(flatten)]
    body: Body<'a>,
}

/// Appends `stored` to `line`.
pub(crate) fn write(line: &mut Vec<u8>, stored: &StoredEvent) -> Result<()> {
    let StoredEvent { partition, offset, enqueued, ref event } = *stored;
    let body = if event.is_tombstone() { Body::Null(()) } else { Body::new(event.body()) };
    let properties = event.properties().map(|(name, value)| (name, to_json(value))).collect();
    let (enqueued, key) = (Time(enqueued), event.key());
    Ok(serde_json::to_writer(
        line,
        &Written { partition, offset, enqueued, key, properties, body },
    )?)
}

/// The event on `line`, or `None` if the line is blank.
///
/// What chose a message's partition becomes the key. Its other system properties that are text
/// become properties.
pub(crate) fn read(line: &[u8]) -> Result<Option<Event>> {
    let Some(Line { mut message, is_tombstone }) = line::read(line)? else { return Ok(None) };
    let mut event = Event::new(message.body);
    if is_tombstone {
        event = event.without_body();
    }
    let session = message.fields.get(&Field::SessionId).cloned();
    if let Some(key) = message.fields.remove(&Field::PartitionKey).or(session) {
        event = event.with_key(key);
    }
    let fields = message.fields.into_iter().map(|(field, text)| (field.to_string(), text.into()));
    let properties = fields.chain(message.properties);
    Ok(Some(properties.fold(event, |event, (name, value)| event.with_property(name, value))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::cli::json::value::tests::{TEXT, bodies, properties};

    fn written(event: Event) -> Vec<u8> {
        let received = ReceivedEvent { partition: 1, offset: 2, enqueued: Timestamp(3), event };
        let mut line = Vec::new();
        write(&mut line, &received.into()).unwrap();
        line
    }

    fn events() -> impl Strategy<Value = Event> {
        let body = proptest::option::weighted(0.9, bodies());
        (body, proptest::option::of(TEXT), properties()).prop_map(|(body, key, pairs)| {
            let event = body.map_or(Event::default().without_body(), Event::new);
            let event = key.into_iter().fold(event, Event::with_key);
            pairs.into_iter().fold(event, |event, (name, value)| event.with_property(name, value))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_event_survives_as_one_line(event in events()) {
            let line = written(event.clone());
            prop_assert!(!line.contains(&b'\n'));
            prop_assert_eq!(read(&line).unwrap(), Some(event));
        }
    }

    #[test]
    fn writes_the_documented_form() {
        let event = Event::new(vec![0xff]).with_key("k").with_property("n", f64::NAN);
        let expected = r#"{"partition":1,"offset":2,"enqueued":"1970-01-01T00:00:00.003Z","key":"k","properties":{"n":{"double":"NaN"}},"body_base64":"/w=="}"#;
        assert_eq!(String::from_utf8(written(event)).unwrap(), expected);
    }

    #[test]
    fn a_null_body_is_a_tombstone() {
        assert!(written(Event::tombstone("k")).ends_with(br#""key":"k","body":null}"#));
    }

    #[test]
    fn a_message_becomes_an_event_with_its_session_for_a_key() {
        let line =
            br#"{"sequence_number":1,"session_id":"s","subject":"tea","priority":2,"body":"a"}"#;
        let expected = Event::new("a")
            .with_key("s")
            .with_property("session_id", "s")
            .with_property("subject", "tea");
        assert_eq!(read(line).unwrap(), Some(expected));
    }

    #[test]
    fn reads_lines_as_windows_saves_them() {
        assert_eq!(read("\u{feff} {\"body\": \"a\"}\r".as_bytes()).unwrap(), Some(Event::new("a")));
        assert_eq!(read(b" \t\r").unwrap(), None);
    }

    #[test]
    fn a_bad_line_is_refused_with_its_flaw() {
        let flaw = |line: &str| format!("{:#}", read(line.as_bytes()).unwrap_err());
        assert!(flaw(r#"["a"]"#).contains("expected a JSON object"));
        assert!(flaw(r#"{"body": "a""#).contains("at column 12; put each object on one line"));
        assert!(flaw(r#"{"body": "a", "id": 1}"#).contains("unknown field `id`"));
        assert!(flaw(r#"{"key": "a"}"#).contains("needs one of"));
        assert!(flaw(r#"{"body_base64": "!"}"#).contains("bad body_base64"));
        assert!(flaw(r#"{"body": "", "properties": {"p": [1]}}"#).starts_with(r#"property "p""#));
    }
}
