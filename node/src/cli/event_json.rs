//! An event as a line of JSON: what `consume --json` writes and `produce --json` reads.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value as Json, json};
use tercet_client::{Event, Offset, PartitionId, ReceivedEvent, Timestamp, Value};

use super::output::Time;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// An event from a hub or from a capture file, which need not tell its partition.
pub(super) struct StoredEvent {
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

#[derive(Serialize)]
enum Body<'a> {
    #[serde(rename = "body")]
    Text(&'a str),
    #[serde(rename = "body_base64")]
    Binary(String),
    #[serde(rename = "body")]
    Tombstone(()),
}

/// Refuses other fields, or a file of arbitrary objects would lose them in silence.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Read {
    /// `Some(None)` is `null`, which makes a tombstone.
    #[serde(default, deserialize_with = "present")]
    body: Option<Option<String>>,
    body_base64: Option<String>,
    key: Option<String>,
    properties: Option<BTreeMap<String, Json>>,
    #[serde(default, rename = "partition")]
    _partition: IgnoredAny,
    #[serde(default, rename = "offset")]
    _offset: IgnoredAny,
    #[serde(default, rename = "enqueued")]
    _enqueued: IgnoredAny,
}

fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

/// The values that JSON has no type for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tagged {
    Uint(u64),
    /// `NaN`, `inf` or `-inf`.
    Double(String),
    Base64(String),
    TimestampMs(i64),
}

/// Appends `stored` to `line`.
pub(super) fn write(line: &mut Vec<u8>, stored: &StoredEvent) -> Result<()> {
    let StoredEvent { partition, offset, enqueued, ref event } = *stored;
    let body = match str::from_utf8(event.body()) {
        _ if event.is_tombstone() => Body::Tombstone(()),
        Ok(text) => Body::Text(text),
        Err(_) => Body::Binary(BASE64_STANDARD.encode(event.body())),
    };
    let properties = event.properties().map(|(name, value)| (name, to_json(value))).collect();
    let (enqueued, key) = (Time(enqueued), event.key());
    Ok(serde_json::to_writer(
        line,
        &Written { partition, offset, enqueued, key, properties, body },
    )?)
}

/// The event on `line`, or `None` if the line is blank.
pub(super) fn read(line: &[u8]) -> Result<Option<Event>> {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let Some(&first) = line.trim_ascii_start().first() else { return Ok(None) };
    ensure!(first == b'{', r#"expected a JSON object in UTF-8, such as {{"body": "text"}}"#);
    // The caller knows the line's real number.
    let read: Read = serde_json::from_slice(line)
        .map_err(|error| anyhow!(error.to_string().replace(" at line 1 column ", " at column ")))?;

    let mut event = match (read.body, read.body_base64) {
        (Some(Some(text)), None) => Event::new(text),
        (Some(None), None) => Event::default().without_body(),
        (None | Some(None), Some(text)) => {
            Event::new(BASE64_STANDARD.decode(text).context("bad body_base64")?)
        }
        _ => bail!("the object needs one of `body` and `body_base64`"),
    };
    if let Some(key) = read.key {
        event = event.with_key(key);
    }
    for (name, json) in read.properties.unwrap_or_default() {
        let value = from_json(json).with_context(|| format!("property {name:?}"))?;
        event = event.with_property(name, value);
    }
    Ok(Some(event))
}

fn to_json(value: Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::String(text) => text.into(),
        Value::Bool(flag) => flag.into(),
        Value::Int(number) => number.into(),
        Value::Double(number) if number.is_finite() => number.into(),
        Value::Double(number) => json!(Tagged::Double(number.to_string())),
        Value::Uint(number) => json!(Tagged::Uint(number)),
        Value::Bytes(bytes) => json!(Tagged::Base64(BASE64_STANDARD.encode(bytes))),
        Value::Timestamp(millis) => json!(Tagged::TimestampMs(millis)),
    }
}

fn from_json(json: Json) -> Result<Value> {
    Ok(match json {
        Json::Null => Value::Null,
        Json::String(text) => text.into(),
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => (number.as_i64().map(Value::Int))
            .or_else(|| number.as_u64().map(Value::Uint))
            .or_else(|| number.as_f64().map(Value::Double))
            .context("the number is out of range")?,
        Json::Array(_) => bail!("a value cannot be an array"),
        Json::Object(_) => match serde_json::from_value(json)? {
            Tagged::Uint(number) => Value::Uint(number),
            Tagged::Double(text) => Value::Double(text.parse()?),
            Tagged::Base64(text) => BASE64_STANDARD.decode(text)?.into(),
            Tagged::TimestampMs(millis) => Value::Timestamp(millis),
        },
    })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::num::f64::{INFINITE, NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn written(event: Event) -> Vec<u8> {
        let received = ReceivedEvent { partition: 1, offset: 2, enqueued: Timestamp(3), event };
        let mut line = Vec::new();
        write(&mut line, &received.into()).unwrap();
        line
    }

    fn events() -> impl Strategy<Value = Event> {
        let (text, bytes) = ("(?s).{0,8}", || vec(any::<u8>(), 0..8));
        let value = prop_oneof![
            Just(Value::Null),
            text.prop_map(Value::String),
            any::<i64>().prop_map(Value::Int),
            prop_oneof![0..9u64, any::<u64>()].prop_map(Value::Uint),
            (POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO | INFINITE).prop_map(Value::Double),
            any::<bool>().prop_map(Value::Bool),
            bytes().prop_map(Value::from),
            any::<i64>().prop_map(Value::Timestamp),
        ];
        let body = prop_oneof![bytes(), text.prop_map(String::into_bytes)];
        let body = proptest::option::weighted(0.9, body);
        (body, proptest::option::of(text), vec((text, value), 0..4)).prop_map(
            |(body, key, pairs)| {
                let event = body.map_or(Event::default().without_body(), Event::new);
                let event = key.into_iter().fold(event, Event::with_key);
                pairs
                    .into_iter()
                    .fold(event, |event, (name, value)| event.with_property(name, value))
            },
        )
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
    fn reads_lines_as_windows_saves_them() {
        assert_eq!(read("\u{feff} {\"body\": \"a\"}\r".as_bytes()).unwrap(), Some(Event::new("a")));
        assert_eq!(read(b" \t\r").unwrap(), None);
    }

    #[test]
    fn a_bad_line_is_refused_with_its_flaw() {
        let flaw = |line: &str| format!("{:#}", read(line.as_bytes()).unwrap_err());
        assert!(flaw(r#"["a"]"#).contains("expected a JSON object"));
        assert!(flaw(r#"{"body": "a""#).ends_with("at column 12"));
        assert!(flaw(r#"{"body": "a", "id": 1}"#).contains("unknown field `id`"));
        assert!(flaw(r#"{"key": "a"}"#).contains("needs one of"));
        assert!(flaw(r#"{"body_base64": "!"}"#).contains("bad body_base64"));
        assert!(flaw(r#"{"body": "", "properties": {"p": [1]}}"#).starts_with(r#"property "p""#));
    }
}
