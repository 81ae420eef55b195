//! A message as a line of JSON.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Serialize, Serializer};
use serde_json::Value as Json;
use tercet_client::{Field, Message, MessageState, SequenceNumber, StoredMessage, SubQueue};

use super::line::{self, Line};
use super::value::{Body, to_json};
use crate::cli::output::{Seconds, Time};

#[derive(Serialize)]
struct Written<'a> {
    sequence_number: SequenceNumber,
    enqueued: Time,
    state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Time>,
    failed_deliveries: u32,
    #[serde(flatten, serialize_with = "by_name")]
    fields: &'a BTreeMap<Field, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_seconds: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduled: Option<Time>,
    priority: u8,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    properties: BTreeMap<&'a str, Json>,
    #[serde(flatten)]
    body: Body<'a>,
}

fn by_name<S: Serializer>(fields: &BTreeMap<Field, String>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(fields.iter().map(|(field, text)| (field.to_string(), text)))
}

/// Appends `stored` to `line`.
pub(crate) fn write(line: &mut Vec<u8>, stored: &StoredMessage, sub_queue: SubQueue) -> Result<()> {
    let message = &stored.message;
    let properties = message.properties.iter();
    let is_dead = sub_queue != SubQueue::Main && stored.state == MessageState::Active;
    let written = Written {
        sequence_number: stored.sequence_number,
        enqueued: Time(stored.enqueued),
        state: if is_dead { "dead".to_owned() } else { stored.state.to_string() },
        until: stored.until.map(Time),
        expires: stored.expires.map(Time),
        failed_deliveries: stored.failed_deliveries,
        fields: &message.fields,
        ttl_seconds: message.time_to_live.map(Seconds),
        scheduled: message.scheduled.map(Time),
        priority: message.priority,
        properties: properties.map(|(name, it)| (name.as_str(), to_json(it.clone()))).collect(),
        body: Body::new(&message.body),
    };
    Ok(serde_json::to_writer(line, &written)?)
}

/// The message on `line`, or `None` if the line is blank.
pub(crate) fn read(line: &[u8]) -> Result<Option<Message>> {
    let Some(Line { message, is_tombstone }) = line::read(line)? else { return Ok(None) };
    ensure!(!is_tombstone, r#"only a hub takes a tombstone; for an empty body write "body": """#);
    Ok(Some(message))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::collection::btree_map;
    use proptest::option;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use tercet_client::Timestamp;

    use super::*;
    use crate::cli::json::value::tests::{TEXT, bodies, properties};

    fn written(message: Message) -> Vec<u8> {
        let stored = StoredMessage {
            message,
            sequence_number: 7,
            enqueued: Timestamp(3),
            expires: Some(Timestamp(4)),
            failed_deliveries: 2,
            state: MessageState::Delayed,
            until: Some(Timestamp(5)),
        };
        let mut line = Vec::new();
        write(&mut line, &stored, SubQueue::Main).unwrap();
        line
    }

    prop_compose! {
        fn messages()(
            body in bodies(),
            fields in btree_map(select(Field::ALL), TEXT, 0..10),
            time_to_live in option::of((1..1u64 << 42).prop_map(Duration::from_millis)),
            scheduled in option::of((0..1u64 << 47).prop_map(Timestamp)),
            priority in 0..32u8,
            properties in properties(),
        ) -> Message {
            Message { body: body.into(), fields, time_to_live, scheduled, priority, properties }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_message_survives_as_one_line(message in messages()) {
            let line = written(message.clone());
            prop_assert!(!line.contains(&b'\n'));
            prop_assert_eq!(read(&line).unwrap(), Some(message));
        }
    }

    #[test]
    fn a_priority_is_a_whole_number_however_it_is_spelled() {
        let priority = |json: &str| {
            let line = format!(r#"{{"body": "", "priority": {json}}}"#);
            Some(read(line.as_bytes()).ok()??.priority)
        };
        assert_eq!(["2", "2.0", "31", "null"].map(priority), [2, 2, 31, 0].map(Some));
        assert_eq!(["2.5", "32", "-1", "\"2\""].map(priority), [None; 4]);
    }

    #[test]
    fn an_event_becomes_a_message_unless_it_is_a_tombstone() {
        let line = br#"{"partition":1,"offset":2,"enqueued":"","key":"k","body":"a"}"#;
        assert_eq!(read(line).unwrap(), Some(Message::new("a").with(Field::PartitionKey, "k")));
        assert!(read(br#"{"body":null}"#).unwrap_err().to_string().contains("tombstone"));
    }
}
