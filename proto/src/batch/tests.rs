use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use prost::Message;

use super::*;
use crate::v1::value::Kind;
use crate::v1::{Event, EventBatch, Value};

fn events() -> impl Strategy<Value = Vec<Event>> {
    let bytes = || vec(any::<u8>(), 0..150).prop_map(Bytes::from);
    let kind = prop_oneof![
        ".{0,8}".prop_map(Kind::StringValue),
        any::<i64>().prop_map(Kind::IntValue),
        any::<u64>().prop_map(Kind::UintValue),
        (-1e9..1e9).prop_map(Kind::DoubleValue),
        any::<bool>().prop_map(Kind::BoolValue),
        bytes().prop_map(Kind::BytesValue),
        any::<i64>().prop_map(Kind::TimestampValue),
    ];
    let value = proptest::option::of(kind).prop_map(|kind| Value { kind });
    let event = (
        proptest::option::weighted(0.8, bytes()),
        proptest::option::of(".{0,8}"),
        btree_map(".{0,4}", value, 0..4),
    )
        .prop_map(|(body, key, properties)| Event {
            tombstone: body.is_none(),
            body: body.unwrap_or_default(),
            key,
            properties,
        });
    vec(event, 1..6)
}

fn encode(events: &[Event]) -> Vec<u8> {
    EventBatch { events: events.to_vec() }.encode_to_vec()
}

fn view_of(event: &Event) -> EventView<'_> {
    let properties = event.properties.iter().map(|(name, value)| {
        let value = match &value.kind {
            None => ValueView::Null,
            Some(Kind::StringValue(text)) => ValueView::String(text),
            Some(Kind::IntValue(number)) => ValueView::Int(*number),
            Some(Kind::UintValue(number)) => ValueView::Uint(*number),
            Some(Kind::DoubleValue(number)) => ValueView::Double(*number),
            Some(Kind::BoolValue(flag)) => ValueView::Bool(*flag),
            Some(Kind::BytesValue(bytes)) => ValueView::Bytes(bytes),
            Some(Kind::TimestampValue(time)) => ValueView::Timestamp(*time),
        };
        (name.as_str(), value)
    });
    EventView {
        body: (!event.tombstone).then_some(&event.body),
        key: event.key.as_deref(),
        properties: properties.collect(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn agrees_with_the_generated_code(events in events(), cut: Index) {
        let mut built = Vec::new();
        events.iter().for_each(|event| push(&mut built, event));
        prop_assert_eq!(&built, &encode(&events));
        prop_assert_eq!(built.len(), events.iter().map(encoded_len).sum::<usize>());

        let mut keys = Vec::new();
        prop_assert_eq!(validate(&built, |key| keys.push(key.to_owned())), Ok(events.len() as u32));
        prop_assert_eq!(keys, events.iter().filter_map(|event| event.key.clone()).collect::<Vec<_>>());

        for (outline, event) in outlines(&built).zip(&events) {
            let encoded = &encode(std::slice::from_ref(event));
            prop_assert_eq!(outline, Ok(Outline { encoded, key: event.key.as_deref(), is_tombstone: event.tombstone }));
        }

        let skip = cut.index(events.len());
        let mut tail = slice(&built.into(), skip as u64, (events.len() - skip) as u64).unwrap();
        for event in &events[skip..] {
            prop_assert_eq!(&pop(&mut tail).unwrap(), event);
        }
        prop_assert!(tail.is_empty());
    }

    #[test]
    fn a_view_shows_what_decoding_gives_even_if_fields_repeat(mut events in events()) {
        events.iter_mut().for_each(|event| event.tombstone = false);
        let merged: Vec<u8> = events.iter().flat_map(Event::encode_to_vec).collect();
        let mut batch = encode(&events);
        encoding::bytes::encode(ITEMS, &merged, &mut batch);

        let (mut view, mut rest) = (EventView::default(), &batch[..]);
        for event in &EventBatch::decode(&batch[..]).unwrap().events {
            view.pop_from(&mut rest).unwrap();
            prop_assert_eq!(&view, &view_of(event));
        }
    }

    #[test]
    fn whatever_passes_validation_decodes(events in events(), damage in vec(any::<(Index, u8)>(), 1..4)) {
        let mut batch = encode(&events);
        for (at, byte) in damage {
            *at.get_mut(&mut batch) = byte;
        }
        match validate(&batch, |_| {}) {
            Ok(count) => prop_assert_eq!(EventBatch::decode(&batch[..]).unwrap().events.len() as u32, count),
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::MalformedBatch),
        }
    }
}

#[test]
fn a_tombstone_with_a_body_is_refused() {
    let event = Event { body: "x".into(), tombstone: true, ..Event::default() };
    assert!(validate(&encode(&[event]), |_| {}).unwrap_err().message().contains("tombstone"));
}

#[test]
fn the_size_limit_is_exact() {
    let of_body = |len| encode(&[Event { body: vec![0; len].into(), ..Event::default() }]);
    let full = of_body(MAX_BATCH_BYTES - 8);
    assert_eq!((full.len(), validate(&full, |_| {})), (MAX_BATCH_BYTES, Ok(1)));
    let error = validate(&of_body(MAX_BATCH_BYTES - 7), |_| {}).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BatchTooLarge);
}
