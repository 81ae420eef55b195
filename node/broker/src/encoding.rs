//! The only place that looks inside a batch, whichever protocol's form it has.

use std::ops::Range;

use bytes::Bytes;
use tercet_engine::Encoding;
use tercet_engine::hubs::BatchRow;
use tercet_model::limits::MAX_BATCH_MESSAGES;
use tercet_model::{Changes, Error, ErrorKind, Message, Offset, Result, Timestamp};
use tercet_proto::batch::{self, Outline};
use tercet_proto::messages;

use crate::queues::Items;

/// Checks a batch, shows each event's key to `on_key`, and counts the events.
pub(crate) fn validate(encoding: Encoding, bytes: &[u8], on_key: impl FnMut(&str)) -> Result<u32> {
    let Encoding::Native = encoding;
    batch::validate(bytes, on_key)
}

/// Checks a batch of events, and shows each as a batch of its own, with its key.
pub(crate) fn split_events(encoding: Encoding, bytes: &[u8]) -> Result<Vec<Outline<'_>>> {
    validate(encoding, bytes, |_| {})?;
    batch::outlines(bytes).collect()
}

/// Checks a batch of messages that a client has sent, and decodes it.
pub(crate) fn accept_messages(encoding: Encoding, bytes: Bytes) -> Result<(Items, Vec<Message>)> {
    let Encoding::Native = encoding;
    batch::check_size(&bytes)?;
    let (mut rest, mut lens, mut decoded) = (bytes.clone(), Vec::new(), Vec::new());
    while !rest.is_empty() {
        if decoded.len() == MAX_BATCH_MESSAGES {
            let message = format!("the batch holds more than {MAX_BATCH_MESSAGES} messages");
            return Err(Error::new(ErrorKind::BatchTooLarge, message));
        }
        let before = rest.len();
        let message =
            messages::pop(&mut rest).and_then(|message| message.check().map(|()| message));
        decoded.push(message.map_err(|error| in_message(decoded.len(), &error))?);
        lens.push((before - rest.len()) as u32);
    }
    Ok((Items { bytes, lens }, decoded))
}

/// Says which message of its batch `error` is about.
pub(crate) fn in_message(position: usize, error: &Error) -> Error {
    Error::new(error.kind(), format!("message {position} of the batch: {error}"))
}

/// Decodes stored events or messages one by one. Ends after an error.
pub(crate) fn messages(
    encoding: Encoding,
    mut bytes: Bytes,
) -> impl Iterator<Item = Result<Message>> {
    let Encoding::Native = encoding;
    std::iter::from_fn(move || {
        let message = (!bytes.is_empty()).then(|| messages::pop(&mut bytes))?;
        Some(message.inspect_err(|_| bytes.clear()))
    })
}

/// Decodes stored messages, with the `changes` to them.
pub(crate) fn decode_messages(
    encoding: Encoding,
    bytes: Bytes,
    changes: Option<&Changes>,
) -> Result<Vec<Message>> {
    let mut decoded = messages(encoding, bytes).collect::<Result<Vec<_>>>()?;
    changes.into_iter().for_each(|changes| decoded.iter_mut().for_each(|it| changes.apply_to(it)));
    Ok(decoded)
}

/// Encodes messages natively.
pub(crate) fn encode_messages(decoded: impl IntoIterator<Item = Message>) -> Items {
    let (mut bytes, mut lens) = (Vec::new(), Vec::new());
    for message in decoded {
        let before = bytes.len();
        messages::push(&mut bytes, &message.into());
        lens.push((bytes.len() - before) as u32);
    }
    Items::new(bytes, lens)
}

/// A stored batch with its payload.
pub(crate) struct LoadedBatch {
    pub row: BatchRow,
    pub bytes: Bytes,
}

/// Events at consecutive offsets: a batch as it was produced, or a part of one.
pub struct Run {
    pub offsets: Range<Offset>,
    pub enqueued: Timestamp,
    pub encoding: Encoding,
    pub bytes: Bytes,
}

impl LoadedBatch {
    pub(crate) fn events(&self) -> impl Iterator<Item = Result<(Offset, Outline<'_>)>> {
        let Encoding::Native = self.row.encoding;
        let events = self.row.runs().flatten().zip(batch::outlines(&self.bytes));
        events.map(|(offset, event)| Ok((offset, event?)))
    }

    /// Adds those of its events that are `wanted` to `runs`.
    pub(crate) fn split_into(self, wanted: &Range<Offset>, runs: &mut Vec<Run>) -> Result<()> {
        let Self { row, mut bytes } = self;
        let BatchRow { enqueued, encoding: encoding @ Encoding::Native, .. } = row;
        let within = |limits: Range<Offset>| {
            let cut =
                row.runs().map(move |run| run.start.max(limits.start)..run.end.min(limits.end));
            cut.filter(|run| !run.is_empty())
        };
        let count = |limits| within(limits).map(|run| run.end - run.start).sum();
        let mut left = count(wanted.clone());
        if left < row.event_count() {
            // A copy, so that a slow reader holds the part and not the whole.
            bytes = Bytes::copy_from_slice(&batch::slice(&bytes, count(0..wanted.start), left)?);
        }
        for offsets in within(wanted.clone()) {
            let events = offsets.end - offsets.start;
            left -= events;
            let len = if left == 0 { bytes.len() } else { batch::slice(&bytes, 0, events)?.len() };
            runs.push(Run { offsets, enqueued, encoding, bytes: bytes.split_to(len) });
        }
        Ok(())
    }

    /// The events at the offsets to `keep`, as [`BatchRow::kept`] and the payload that goes with it.
    pub(crate) fn retain(&self, keep: impl Fn(Offset) -> bool) -> Result<(Vec<Range<u32>>, Bytes)> {
        let (mut kept, mut bytes) = (Vec::<Range<u32>>::new(), Vec::new());
        for event in self.events() {
            let (offset, event) = event?;
            if keep(offset) {
                let position = (offset - self.row.first_offset) as u32;
                let start = kept.pop_if(|run| run.end == position).map_or(position, |it| it.start);
                kept.push(start..position + 1);
                bytes.extend_from_slice(event.encoded);
            }
        }
        // The log's cache goes by length, not by capacity.
        Ok((kept, bytes.into_boxed_slice().into()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tercet_proto::v1::Event;

    use super::*;

    const FIRST: Offset = 10;

    /// Each event's body is its offset.
    fn numbered(span: u32) -> LoadedBatch {
        let mut bytes = Vec::new();
        for offset in FIRST..FIRST + u64::from(span) {
            batch::push(&mut bytes, &Event { body: offset.to_string().into(), ..Event::default() });
        }
        let (enqueued, encoding, len) = (Timestamp(0), Encoding::Native, bytes.len() as u32);
        let row =
            BatchRow { first_offset: FIRST, span, enqueued, encoding, payload: 0, len, kept: None };
        LoadedBatch { row, bytes: bytes.into() }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn events_keep_their_offsets_through_any_compactions_and_cuts(
            removed_in_round in vec(0..5u8, 1..30), rounds in 0..3u8, start in 0..45u64, len in 0..45u64,
        ) {
            let mut stored = numbered(removed_in_round.len() as u32);
            let round_of = |offset| removed_in_round[(offset - FIRST) as usize];
            for round in 0..rounds {
                let (kept, bytes) = stored.retain(|offset| round_of(offset) != round).unwrap();
                stored = LoadedBatch { row: BatchRow { kept: Some(kept), ..stored.row }, bytes };
            }
            let (wanted, mut runs) = (start..start + len, Vec::new());
            let left = (FIRST..stored.row.end_offset()).filter(|&it| round_of(it) >= rounds);
            stored.split_into(&wanted, &mut runs).unwrap();

            let mut read = Vec::new();
            for Run { offsets, mut bytes, .. } in runs {
                for offset in offsets {
                    prop_assert_eq!(batch::pop(&mut bytes).unwrap().body, offset.to_string());
                    read.push(offset);
                }
                prop_assert!(bytes.is_empty());
            }
            prop_assert_eq!(read, left.filter(|it| wanted.contains(it)).collect::<Vec<_>>());
        }
    }
}
