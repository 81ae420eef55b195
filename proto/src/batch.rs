//! Encoded `EventBatch` messages, handled without decoding their events.
//!
//! A batch is its events back to back, each behind a tag and a length. Any run of whole events is
//! therefore a batch too.

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use prost::encoding::{self, WireType};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Error, ErrorKind, Result};

use crate::v1::Event;

const EVENTS: u32 = 1;

/// The bytes that `event` adds to a batch.
pub fn encoded_len(event: &Event) -> usize {
    encoding::message::encoded_len(EVENTS, event)
}

/// Adds `event` to the end of `batch`.
pub fn push(batch: &mut impl BufMut, event: &Event) {
    encoding::message::encode(EVENTS, event, batch);
}

/// Decodes and removes the first event of a batch that is not empty. The body is not copied.
pub fn pop(batch: &mut Bytes) -> Result<Event> {
    let mut rest = &batch[..];
    let event_len = next_event(&mut rest).map_err(malformed)?.len();
    batch.advance(batch.len() - rest.len() - event_len);
    Event::decode(batch.split_to(event_len)).map_err(malformed)
}

/// The `take` events that follow the first `skip`.
pub fn slice(batch: &Bytes, skip: u64, take: u64) -> Result<Bytes> {
    let mut rest = &batch[..];
    let mut pass = |events| {
        (0..events).try_for_each(|_| next_event(&mut rest).map(drop)).map_err(malformed)?;
        Ok(batch.len() - rest.len())
    };
    Ok(batch.slice(pass(skip)?..pass(take)?))
}

/// Removes the first item of a batch of events or messages that is not empty, and returns it twice:
/// as a batch of its own, and without its tag and length. Nothing is decoded or copied.
#[inline]
pub fn split_first(batch: &mut Bytes) -> Result<(Bytes, Bytes)> {
    let mut rest = &batch[..];
    let len = next_event(&mut rest).map_err(malformed)?.len();
    let framed = batch.split_to(batch.len() - rest.len());
    let bare = framed.slice(framed.len() - len..);
    Ok((framed, bare))
}

/// Adds an item that is encoded already, in whichever form.
pub fn push_item(batch: &mut impl BufMut, item: &[u8]) {
    encoding::encode_key(EVENTS, WireType::LengthDelimited, batch);
    encoding::encode_varint(item.len() as u64, batch);
    batch.put_slice(item);
}

/// Each item twice, as by [`split_first`]. Ends after an error.
pub fn items(mut batch: &[u8]) -> impl Iterator<Item = Result<(&[u8], &[u8])>> {
    std::iter::from_fn(move || {
        let whole = batch;
        let item = (!batch.is_empty()).then(|| next_event(&mut batch))?;
        let item = item.map(|bare| (&whole[..whole.len() - batch.len()], bare));
        Some(item.inspect_err(|_| batch = &[]).map_err(malformed))
    })
}

/// Succeeds if a batch of events or messages is neither empty nor too large.
pub fn check_size(batch: &[u8]) -> Result<()> {
    if batch.len() > MAX_BATCH_BYTES {
        let message =
            format!("the batch takes {} bytes; the limit is {MAX_BATCH_BYTES}", batch.len());
        return Err(Error::new(ErrorKind::BatchTooLarge, message));
    }
    if batch.is_empty() { Err(malformed("it holds no events or messages")) } else { Ok(()) }
}

/// What compaction needs to know of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline<'a> {
    /// The event as a batch of its own.
    pub encoded: &'a [u8],
    pub key: Option<&'a str>,
    pub is_tombstone: bool,
}

/// Goes through a batch without decoding or copying anything. Ends after an error.
pub fn outlines(mut batch: &[u8]) -> impl Iterator<Item = Result<Outline<'_>>> {
    std::iter::from_fn(move || {
        let outline = (!batch.is_empty()).then(|| next_outline(&mut batch))?;
        Some(outline.inspect_err(|_| batch = &[]).map_err(malformed))
    })
}

/// An event that borrows from its batch. One view serves for a whole batch, so that going through
/// it allocates at most a list of properties.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventView<'a> {
    /// A tombstone has none.
    pub body: Option<&'a [u8]>,
    pub key: Option<&'a str>,
    /// In the order of their names, each name once.
    pub properties: Vec<(&'a str, ValueView<'a>)>,
}

/// The value of a property of an [`EventView`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueView<'a> {
    Null,
    String(&'a str),
    Int(i64),
    Uint(u64),
    Double(f64),
    Bool(bool),
    Bytes(&'a [u8]),
    Timestamp(i64),
}

impl<'a> EventView<'a> {
    /// Removes the first event of a batch that is not empty, and shows what [`pop`] would return.
    #[inline]
    pub fn pop_from(&mut self, batch: &mut &'a [u8]) -> Result<()> {
        let properties = &mut self.properties;
        properties.clear();
        (self.key, self.body) = next_event(batch)
            .and_then(|event| key_and_body(event, |property| properties.push(property)))
            .map_err(malformed)?;
        if !properties.is_sorted_by(|(a, _), (b, _)| a < b) {
            // Of entries with the same name, Protocol Buffers keeps the last.
            properties.reverse();
            properties.sort_by_key(|&(name, _)| name);
            properties.dedup_by_key(|&mut (name, _)| name);
        }
        Ok(())
    }
}

/// Checks in one pass that every reader will be able to decode `batch`, shows `on_key` each
/// event's key, and counts the events.
pub fn validate(mut batch: &[u8], mut on_key: impl FnMut(&str)) -> Result<u32> {
    check_size(batch)?;
    let mut count = 0;
    while !batch.is_empty() {
        let event =
            next_outline(&mut batch).map_err(|flaw| malformed(format!("event {count}: {flaw}")))?;
        event.key.map(&mut on_key);
        count += 1;
    }
    Ok(count)
}

/// The error for a batch with this flaw.
pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::MalformedBatch, format!("the batch is malformed: {cause}"))
}

type Checked<T> = std::result::Result<T, &'static str>;

const BROKEN: &str = "a field is cut short or is not Protocol Buffers";
const WRONG_TYPE: &str = "a field has the wrong type";

#[inline]
fn next_event<'a>(batch: &mut &'a [u8]) -> Checked<&'a [u8]> {
    match next_field(batch)? {
        (EVENTS, Field::Delimited(event)) => Ok(event),
        _ => Err("it has a field other than its list of items"),
    }
}

#[inline]
fn next_outline<'a>(batch: &mut &'a [u8]) -> Checked<Outline<'a>> {
    let whole = *batch;
    let (key, body) = key_and_body(next_event(batch)?, drop)?;
    Ok(Outline { encoded: &whole[..whole.len() - batch.len()], key, is_tombstone: body.is_none() })
}

/// Unknown fields pass, so that newer clients can add some.
#[inline]
fn key_and_body<'a>(
    mut event: &'a [u8],
    mut on_property: impl FnMut((&'a str, ValueView<'a>)),
) -> Checked<(Option<&'a str>, Option<&'a [u8]>)> {
    let (mut key, mut body, mut is_tombstone) = (None, &[][..], false);
    while !event.is_empty() {
        match next_field(&mut event)? {
            (1, Field::Delimited(bytes)) => body = bytes,
            (2, Field::Delimited(text)) => key = Some(utf8(text, "its key is not UTF-8")?),
            (3, Field::Delimited(entry)) => on_property(property(entry)?),
            (4, Field::Varint(flag)) => is_tombstone = flag != 0,
            (5.., _) => {}
            _ => return Err(WRONG_TYPE),
        }
    }
    if is_tombstone && !body.is_empty() {
        return Err("it is a tombstone and has a body");
    }
    Ok((key, (!is_tombstone).then_some(body)))
}

fn property(mut entry: &[u8]) -> Checked<(&str, ValueView<'_>)> {
    let (mut name, mut value) = ("", ValueView::Null);
    while !entry.is_empty() {
        match next_field(&mut entry)? {
            (1, Field::Delimited(text)) => name = utf8(text, "a property's name is not UTF-8")?,
            (2, Field::Delimited(message)) => merge_value(&mut value, message)?,
            (3.., _) => {}
            _ => return Err(WRONG_TYPE),
        }
    }
    Ok((name, value))
}

fn merge_value<'a>(value: &mut ValueView<'a>, mut message: &'a [u8]) -> Checked<()> {
    let signed = |zigzag: u64| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed();
    while !message.is_empty() {
        *value = match next_field(&mut message)? {
            (1, Field::Delimited(text)) => {
                ValueView::String(utf8(text, "a string property is not UTF-8")?)
            }
            (2, Field::Varint(zigzag)) => ValueView::Int(signed(zigzag)),
            (3, Field::Varint(number)) => ValueView::Uint(number),
            (4, Field::Fixed64(bits)) => ValueView::Double(f64::from_bits(bits)),
            (5, Field::Varint(flag)) => ValueView::Bool(flag != 0),
            (6, Field::Delimited(bytes)) => ValueView::Bytes(bytes),
            (7, Field::Varint(zigzag)) => ValueView::Timestamp(signed(zigzag)),
            (8.., _) => continue,
            _ => return Err(WRONG_TYPE),
        };
    }
    Ok(())
}

fn utf8<'a>(text: &'a [u8], flaw: &'static str) -> Checked<&'a str> {
    str::from_utf8(text).map_err(|_| flaw)
}

enum Field<'a> {
    Delimited(&'a [u8]),
    Varint(u64),
    Fixed32,
    Fixed64(u64),
}

#[inline]
fn next_field<'a>(message: &mut &'a [u8]) -> Checked<(u32, Field<'a>)> {
    let (number, wire_type) = encoding::decode_key(message).map_err(|_| BROKEN)?;
    let field = match wire_type {
        WireType::LengthDelimited => {
            let len = prost::decode_length_delimiter(&mut *message).map_err(|_| BROKEN)?;
            Field::Delimited(message.split_off(..len).ok_or(BROKEN)?)
        }
        // Groups nest, and readers differ in how deep they follow them.
        WireType::StartGroup | WireType::EndGroup => return Err(WRONG_TYPE),
        WireType::Varint => Field::Varint(encoding::decode_varint(message).map_err(|_| BROKEN)?),
        WireType::ThirtyTwoBit => message.split_off(..4).map(|_| Field::Fixed32).ok_or(BROKEN)?,
        WireType::SixtyFourBit => Field::Fixed64(message.try_get_u64_le().map_err(|_| BROKEN)?),
    };
    Ok((number, field))
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::v1::value::Kind;
    use crate::v1::{EventBatch, Value};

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
            encoding::bytes::encode(EVENTS, &merged, &mut batch);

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
}
