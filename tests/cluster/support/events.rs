//! Numbered events, whose bodies show which they are and whether they are intact.

use bytes::Bytes;
use tercet_proto::batch;
use tercet_proto::v1::Event;

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const SMALL: usize = 24;
/// Four such events nearly fill a batch.
pub(crate) const LARGE: usize = 250_000;

/// `number` over and over, `size` bytes in all.
pub(crate) fn body(number: u64, size: usize) -> Bytes {
    let word = format!("{number} ");
    Bytes::from(word.repeat(size.div_ceil(word.len()))).slice(..size)
}

/// The number that `bytes` were made from. Panics if any of them has changed.
pub(crate) fn number_in(bytes: &Bytes) -> u64 {
    let word = bytes.split(|&byte| byte == b' ').next().unwrap();
    let number = str::from_utf8(word).unwrap().parse().unwrap();
    assert!(*bytes == body(number, bytes.len()), "event {number} is damaged");
    number
}

pub(crate) fn numbered(numbers: impl IntoIterator<Item = u64>, size: usize) -> Bytes {
    let event = |number| Event { body: body(number, size), ..Default::default() };
    batch_of(numbers.into_iter().map(event))
}

/// One event for each key.
pub(crate) fn keyed(keys: &[&str]) -> Bytes {
    let event = |key: &&str| Event { key: Some(key.to_string()), ..Default::default() };
    batch_of(keys.iter().map(event))
}

pub(crate) fn batch_of(events: impl IntoIterator<Item = Event>) -> Bytes {
    let mut encoded = Vec::new();
    events.into_iter().for_each(|event| batch::push(&mut encoded, &event));
    encoded.into()
}

/// Asserts that `found` is `expected`, naming the first difference instead of printing both.
#[track_caller]
pub(crate) fn assert_numbers(found: &[u64], expected: impl IntoIterator<Item = u64>) {
    let expected: Vec<_> = expected.into_iter().collect();
    for index in 0..found.len().max(expected.len()) {
        let counts = format_args!("found {} events, expected {}", found.len(), expected.len());
        assert_eq!(found.get(index), expected.get(index), "at index {index}; {counts}");
    }
}
