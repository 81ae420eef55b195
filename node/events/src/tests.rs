use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value as Json, json};
use tercet_model::EventSchema::{CloudEvents, EventGrid};
use tercet_model::{Field, Message};

use super::*;

const FROM: Provenance<'static> =
    Provenance { topic: "news", number: 7, enqueued: Timestamp(1000) };
const CLOUD: &str = r#"{"specversion":"1.0","id":"1","source":"/s","type":"t"}"#;
const GRID: &str = r#"{"id":"1","subject":"s","eventType":"t","eventTime":"2027-01-02T15:04:05Z"}"#;

fn with(event: &str, members: &str) -> String {
    format!("{},{members}}}", event.strip_suffix('}').unwrap())
}

fn parsed(event: &Event) -> Json {
    event.to_json().parse().unwrap()
}

#[test]
fn data_keeps_its_very_text_through_a_message_and_the_other_schema() {
    let data = r#"{"z": 123456789012345678901234567890, "a": 1.10}"#;
    for (event, schema, other) in [(CLOUD, CloudEvents, EventGrid), (GRID, EventGrid, CloudEvents)]
    {
        let sent = with(event, &format!(r#""data":{data}"#));
        let message = Event::parse(sent.as_bytes(), schema, "/topics/news").unwrap().to_message();
        assert!(
            Event::of(&message, FROM).into_schema(other, FROM.enqueued).to_json().contains(data)
        );
    }
}

#[test]
fn each_schema_becomes_a_valid_event_of_the_other() {
    let grid = Event::parse(GRID.as_bytes(), EventGrid, "/topics/news").unwrap();
    let cloud = grid.clone().into_schema(CloudEvents, Timestamp(0));
    let expected = json!({"specversion": "1.0", "id": "1", "source": "/topics/news", "type": "t",
        "subject": "s", "time": "2027-01-02T15:04:05Z", "dataversion": ""});
    assert_eq!(parsed(&cloud), expected);
    assert_eq!(parsed(&cloud.into_schema(EventGrid, Timestamp(0))), parsed(&grid));
}

#[test]
fn members_that_a_cloud_event_cannot_have_are_left_out_of_it() {
    let sent = with(GRID, r#""Type":"x","nested":{},"data_base64":"!","region":"eu","data":[1]"#);
    let grid = Event::parse(sent.as_bytes(), EventGrid, "/topics/news").unwrap();
    let json = grid.into_schema(CloudEvents, Timestamp(0)).to_json();
    let cloud = parsed(&Event::parse(json.as_bytes(), CloudEvents, "").unwrap());
    assert_eq!((&cloud["region"], &cloud["data"]), (&json!("eu"), &json!([1])));
}

#[test]
fn the_members_of_event_grids_schema_may_have_capitals() {
    let sent = r#"{"Id":"1","Subject":"s","EventType":"t","EventTime":"2027-01-02T15:04:05Z"}"#;
    let read = |json: &str| parsed(&Event::parse(json.as_bytes(), EventGrid, "t").unwrap());
    assert_eq!(read(sent), read(GRID));
}

#[test]
fn a_time_is_restated_only_if_it_is_not_plain_rfc_3339() {
    for (sent, kept) in [
        ("2027-01-02T15:04:05.1234560Z", "2027-01-02T15:04:05.1234560Z"),
        ("2027-01-02T15:04:05-08:00", "2027-01-02T15:04:05-08:00"),
        ("2027-01-02T15:04:05.1234567", "2027-01-02T15:04:05.1234567Z"),
        ("0001-01-01T00:00:00", "0001-01-01T00:00:00Z"),
        ("2027-01-02 15:04:05+01:00", "2027-01-02T14:04:05Z"),
        ("2027-01-02T15:04:05+0100", "2027-01-02T14:04:05Z"),
        ("2027-01-02T15:04:05+01", "2027-01-02T14:04:05Z"),
        ("2027-01-02T15:04:05,5Z", "2027-01-02T15:04:05.5Z"),
        ("2027-01-02T15:04:05z", "2027-01-02T15:04:05Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z"),
    ] {
        for (event, schema, name) in [(CLOUD, CloudEvents, "time"), (GRID, EventGrid, "eventTime")]
        {
            let json = with(event, &format!(r#""{name}":"{sent}""#));
            let event = Event::parse(json.as_bytes(), schema, "t").unwrap();
            assert_eq!(event.text(name).as_deref(), Some(kept), "{sent}");
        }
    }
}

#[test]
fn an_invalid_event_is_refused_by_its_flaw() {
    for (event, schema, flaw) in [
        ("[]".to_owned(), CloudEvents, "JSON object"),
        (with(CLOUD, r#""id":"""#), CloudEvents, "id is required"),
        (with(CLOUD, r#""specversion":"0.3""#), CloudEvents, "specversion"),
        (with(CLOUD, r#""time":"noon""#), CloudEvents, "time must be a time"),
        (with(CLOUD, r#""time":"2027-01-02""#), CloudEvents, "time must be a time"),
        (with(CLOUD, r#""time":"20270102T150405Z""#), CloudEvents, "time must be a time"),
        (with(CLOUD, r#""time":"2027-01-02T15:04:05Z[UTC]""#), CloudEvents, "time must be a time"),
        (with(CLOUD, r#""time":"0000-01-01T00:00:00Z""#), CloudEvents, "time must be a time"),
        (with(CLOUD, r#""subject":1"#), CloudEvents, "subject must be text"),
        (with(CLOUD, r#""Upper":1"#), CloudEvents, "lower-case"),
        (with(CLOUD, r#""nested":{}"#), CloudEvents, "nested must be"),
        (with(CLOUD, r#""data_base64":"!""#), CloudEvents, "not Base64"),
        (with(CLOUD, r#""data":1,"data_base64":"""#), CloudEvents, "either"),
        (with(GRID, r#""eventType":null"#), EventGrid, "eventType is required"),
        (with(GRID, r#""metadataVersion":"2""#), EventGrid, "metadataVersion"),
    ] {
        let error = Event::parse(event.as_bytes(), schema, "t").unwrap_err();
        assert!(error.message().contains(flaw), "{event}: {error}");
    }
}

#[test]
fn a_plain_message_is_the_data_of_an_event() {
    let message =
        Message::new("{\"a\":1}").with_property("Region", "eu").with_property("id", "forged");
    let expected = json!({"specversion": "1.0", "id": "7", "source": "/topics/news", "region": "eu",
        "type": "Tercet.Message", "time": "1970-01-01T00:00:01Z", "data": "{\"a\":1}"});
    assert_eq!(parsed(&Event::of(&message, FROM)), expected);
    let typed = message.with(Field::ContentType, "application/json; charset=utf-8");
    assert_eq!(parsed(&Event::of(&typed, FROM))["data"], json!({"a": 1}));
    assert_eq!(parsed(&Event::of(&Message::new(vec![255]), FROM))["data_base64"], "/w==");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(9), ..Config::default() })]

    #[test]
    fn whatever_a_message_claims_to_be_it_gives_one_valid_event(
        noise in vec(any::<u8>(), 0..4),
        cut in 0..CLOUD.len(),
        content_type in prop::sample::select(vec![CLOUD_EVENT, JSON, "text/plain"]),
    ) {
        let body = [&CLOUD.as_bytes()[..cut], &noise, &CLOUD.as_bytes()[cut..]].concat();
        let event = Event::of(&Message::new(body).with(Field::ContentType, content_type), FROM);
        prop_assert!(Event::parse(event.to_json().as_bytes(), CloudEvents, "").is_ok());
    }
}
