//! Event Grid's filters.

use tercet_events::Event;
use tercet_model::{
    AdvancedFilter, EventFilter, EventOperator, EventSchema, Field, Message, Timestamp,
};

use crate::{Condition, Facts, Fault};

const DATA: &str = r#"{"n": 5, "ok": true, "name": "Café", "none": null, "tags": ["a", "b"],
    "inner": {"sizes": [1, 20]}}"#;

/// The same event in each schema.
fn events(data: &str) -> [Message; 2] {
    let json = format!(
        r#"{{"id": "1", "subject": "/Photos/a.JPG", "eventType": "Blob.Created",
            "eventTime": "2027-01-02T15:04:05Z", "data": {data}}}"#
    );
    let event = Event::parse(json.as_bytes(), EventSchema::EventGrid, "/topics/t").unwrap();
    [event.to_message(), event.into_schema(EventSchema::CloudEvents, Timestamp(0)).to_message()]
}

fn advanced(words: &str) -> EventFilter {
    let mut words = words.split(' ').map(str::to_owned);
    let (key, operator) = (words.next().unwrap(), words.next().unwrap());
    let operator = EventOperator::named(&operator).unwrap();
    let advanced = vec![AdvancedFilter { key, operator, values: words.collect() }];
    EventFilter { advanced, ..EventFilter::default() }
}

fn verdict(filter: &EventFilter, message: &Message) -> Result<bool, Fault> {
    let facts =
        Facts { message, enqueued: Timestamp(0), sequence_number: None, failed_deliveries: 0 };
    Condition::event(filter).unwrap().matches(facts)
}

#[track_caller]
fn assert_takes(filter: &EventFilter, expected: bool) {
    for message in events(DATA) {
        assert_eq!(verdict(filter, &message), Ok(expected), "{filter}");
    }
}

#[test]
fn each_operator_takes_what_azure_documents() {
    for (taken, left) in [
        ("data.n NumberIn 4 5.0", "data.n NumberIn 4"),
        ("data.n NumberNotIn 4", "data.n NumberNotIn 4 5"),
        ("data.n NumberLessThan 6", "data.n NumberLessThan 5"),
        ("data.n NumberLessThanOrEquals 5", "data.n NumberLessThanOrEquals 4.9"),
        ("data.n NumberGreaterThan 4", "data.n NumberGreaterThan 5"),
        ("data.n NumberGreaterThanOrEquals 5", "data.name NumberGreaterThanOrEquals 0"),
        ("data.n NumberInRange 0,1 5,6", "data.n NumberInRange 0,4"),
        ("data.n NumberNotInRange 0,4", "data.n NumberNotInRange 0,5"),
        ("data.ok BoolEquals true", "data.ok BoolEquals false"),
        ("data.name StringIn x CAFÉ", "data.n StringIn 5"),
        ("data.name StringNotIn caf", "data.name StringNotIn café"),
        ("data.name StringContains AF", "data.name StringContains x"),
        ("data.name StringNotContains x", "data.name StringNotContains x af"),
        ("Subject StringBeginsWith /photos", "subject StringBeginsWith a"),
        ("subject StringNotBeginsWith a", "subject StringNotBeginsWith /"),
        ("EventType StringEndsWith created", "type StringEndsWith blob"),
        ("topic StringNotEndsWith x", "source StringNotEndsWith /t"),
        ("data.none IsNullOrUndefined", "Data.N IsNullOrUndefined"),
        ("data.inner.sizes IsNotNull", "data.n.deeper IsNotNull"),
        ("data.missing NumberNotIn 1", "data.missing NumberNotInRange 1,2"),
        ("data.missing StringNotIn a", "data.missing StringNotContains a"),
    ] {
        assert_takes(&advanced(taken), true);
        assert_takes(&advanced(left), false);
    }
}

#[test]
fn one_item_of_an_array_decides_only_if_that_is_asked_for() {
    for (words, without, with) in [
        ("data.tags StringIn b", false, true),
        ("data.tags StringNotIn b", true, false),
        ("data.inner.sizes NumberGreaterThan 10", false, true),
    ] {
        assert_takes(&advanced(words), without);
        assert_takes(&EventFilter { on_arrays: true, ..advanced(words) }, with);
    }
}

#[test]
fn the_type_and_both_ends_of_the_subject_must_all_fit() {
    let filter = EventFilter {
        types: vec!["other".into(), "blob.created".into()],
        subject_begins_with: "/photos/".into(),
        subject_ends_with: ".jpg".into(),
        ..EventFilter::default()
    };
    assert_takes(&filter, true);
    assert_takes(&EventFilter { subject_case_sensitive: true, ..filter.clone() }, false);
    assert_takes(&EventFilter { types: vec!["blob".into()], ..filter.clone() }, false);
    assert_takes(&EventFilter { subject_ends_with: ".png".into(), ..filter }, false);
}

#[test]
fn a_plain_message_is_filtered_as_the_event_that_it_is_delivered_as() {
    let message = Message::new(DATA).with(Field::ContentType, "application/json");
    assert_eq!(verdict(&advanced("data.n NumberIn 5"), &message), Ok(true));
    assert_eq!(verdict(&advanced("type StringIn Tercet.Message"), &message), Ok(true));
}

#[test]
fn an_extension_does_not_pass_for_the_attribute_that_event_grid_names_so() {
    let message = Message::new("").with(Field::MessageId, "1");
    let message = message.with_property("eventType", "own").with_property("eventId", "2");
    for words in ["type StringIn Tercet.Message", "eventType StringIn own", "id StringIn 1"] {
        assert_eq!(verdict(&advanced(words), &message), Ok(true), "{words}");
    }
}

#[test]
fn data_that_is_too_deep_to_read_is_a_fault_only_for_rules_that_look_at_it() {
    let [message, _] = events(&("[".repeat(100_000) + &"]".repeat(100_000)));
    assert_eq!(verdict(&advanced("id StringIn 1"), &message), Ok(true));
    let fault = verdict(&advanced("data.n NumberNotIn 1"), &message).unwrap_err();
    assert!(fault.to_string().contains("levels"), "{fault}");
}

#[test]
fn a_mistake_is_refused_by_name() {
    for (words, cause) in [
        ("data.n NumberIn five", "takes numbers"),
        ("data.n NumberIn NaN", "takes numbers"),
        ("data.n NumberIn", "needs a value"),
        ("data.n NumberLessThan 1 2", "takes one value"),
        ("data.n NumberInRange 2,1", "takes ranges"),
        ("data.n BoolEquals 1", "true or false"),
        ("data.n IsNotNull 1", "takes no value"),
        ("data. IsNotNull", "needs a key"),
        (&format!("id StringIn{}", " a".repeat(26)), "25 values"),
        (&format!("id StringIn {}", "a".repeat(513)), "512 characters"),
    ] {
        let error = Condition::event(&advanced(words)).unwrap_err();
        assert!(error.message().contains(cause), "{words}: {error}");
    }
    let nameless = EventFilter { types: vec![String::new()], ..EventFilter::default() };
    assert!(Condition::event(&nameless).unwrap_err().message().contains("empty type"));
}
