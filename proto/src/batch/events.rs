//! The events in a batch: writing them, checking them, and reading them without copies.

use bytes::{Buf, BufMut, Bytes};
use prost::{Message, encoding};
use tercet_model::Result;

use super::fields::{Checked, Field, WRONG_TYPE, next_field};
use super::{ITEMS, check_size, malformed, next_item};
use crate::v1::Event;

/// The bytes that `event` adds to a batch.
pub fn encoded_len(event: &Event) -> usize {
    encoding::message::encoded_len(ITEMS, event)
}

/// Adds `event` to the end of `batch`.
pub fn push(batch: &mut impl BufMut, event: &Event) {
    encoding::message::encode(ITEMS, event, batch);
}

/// Decodes and removes the first event of a batch that is not empty. The body is not copied.
pub fn pop(batch: &mut Bytes) -> Result<Event> {
    let mut rest = &batch[..];
    let event_len = next_item(&mut rest).map_err(malformed)?.len();
    batch.advance(batch.len() - rest.len() - event_len);
    Event::decode(batch.split_to(event_len)).map_err(malformed)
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
        (self.key, self.body) = next_item(batch)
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

#[inline]
fn next_outline<'a>(batch: &mut &'a [u8]) -> Checked<Outline<'a>> {
    let whole = *batch;
    let (key, body) = key_and_body(next_item(batch)?, drop)?;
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
