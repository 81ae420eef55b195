//! Batches of a hub's events.

use std::ops::Range;

use bytes::Bytes;
use itertools::Either;
use tercet_engine::Encoding;
use tercet_engine::hubs::BatchRow;
use tercet_model::{Error, Offset, Result, Timestamp};
use tercet_proto::batch::{self, Outline};

use super::{amqp, kafka};

/// Checks a batch, shows each event's key to `on_key`, and counts the events.
pub(crate) fn validate(
    encoding: Encoding,
    bytes: &[u8],
    mut on_key: impl FnMut(&str),
) -> Result<u32> {
    match encoding {
        Encoding::Native => batch::validate(bytes, on_key),
        Encoding::Kafka => Err(kafka::out_of_place()),
        Encoding::Amqp => {
            batch::check_size(bytes)?;
            amqp::outlines(bytes).try_fold(0, |count, event| {
                event?.key.map(&mut on_key);
                Ok::<_, Error>(count + 1)
            })
        }
    }
}

/// Checks a batch of events, and shows each as a batch of its own, with its key.
pub(crate) fn split_events(encoding: Encoding, bytes: &[u8]) -> Result<Vec<Outline<'_>>> {
    validate(encoding, bytes, |_| {})?;
    outlines(encoding, bytes).collect()
}

fn outlines(encoding: Encoding, bytes: &[u8]) -> impl Iterator<Item = Result<Outline<'_>>> {
    match encoding {
        Encoding::Amqp => Either::Right(amqp::outlines(bytes)),
        _ => Either::Left(batch::outlines(bytes)),
    }
}

/// A stored batch with its payload.
pub(crate) struct LoadedBatch {
    pub row: BatchRow,
    pub bytes: Bytes,
}

/// Events at consecutive offsets: a batch as it was produced, or a part of one.
pub struct EventRun {
    pub offsets: Range<Offset>,
    pub enqueued: Timestamp,
    pub encoding: Encoding,
    pub bytes: Bytes,
}

impl EventRun {
    /// The same events, in the form that a reader's protocol has.
    pub fn into_encoding(self, wanted: Encoding) -> Result<Self> {
        let native = match self.encoding {
            stored if stored == wanted => return Ok(self),
            Encoding::Native => self.bytes,
            Encoding::Amqp => amqp::to_native_events(&self.bytes)?,
            Encoding::Kafka => return Err(kafka::out_of_place()),
        };
        let bytes = match wanted {
            Encoding::Native => native,
            Encoding::Amqp => amqp::from_native_events(native)?,
            Encoding::Kafka => return Err(kafka::out_of_place()),
        };
        Ok(Self { encoding: wanted, bytes, ..self })
    }
}

impl LoadedBatch {
    fn events(&self) -> impl Iterator<Item = Result<(Offset, Outline<'_>)>> {
        let events = self.row.runs().flatten().zip(outlines(self.row.encoding, &self.bytes));
        events.map(|(offset, event)| Ok((offset, event?)))
    }

    /// Shows each event that has a key: its offset, the key, and whether it is a tombstone.
    pub(crate) fn each_key(
        &self,
        mut on_key: impl FnMut(Offset, &[u8], bool) -> Result<()>,
    ) -> Result<()> {
        if self.row.encoding == Encoding::Kafka {
            return kafka::Opened::new(self)?.records().try_for_each(|record| {
                let (offset, record) = record?;
                record.key.map_or(Ok(()), |key| on_key(offset, key, record.value.is_none()))
            });
        }
        self.events().try_for_each(|event| {
            let (offset, event) = event?;
            event.key.map_or(Ok(()), |key| on_key(offset, key.as_bytes(), event.is_tombstone))
        })
    }

    /// Those of its events that are `wanted`. Kafka's records come as native events.
    pub(crate) async fn into_runs(self, wanted: Range<Offset>) -> Result<Vec<EventRun>> {
        kafka::opening(self.row.expanded_len.is_some(), move || {
            let mut runs = Vec::new();
            match self.row.encoding {
                Encoding::Kafka => kafka::Opened::new(&self)?.native_runs(&wanted),
                _ => self.split_into(&wanted, &mut runs).map(|()| runs),
            }
        })
        .await
    }

    /// Adds those of its events that are `wanted` to `runs`.
    pub(super) fn split_into(self, wanted: &Range<Offset>, runs: &mut Vec<EventRun>) -> Result<()> {
        let Self { row, mut bytes } = self;
        let BatchRow { enqueued, encoding, .. } = row;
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
            runs.push(EventRun { offsets, enqueued, encoding, bytes: bytes.split_to(len) });
        }
        Ok(())
    }

    /// The events at the offsets to `keep`, as [`BatchRow::kept`] and the payload that goes with it.
    pub(crate) fn retain(&self, keep: impl Fn(Offset) -> bool) -> Result<(Vec<Range<u32>>, Bytes)> {
        let (mut kept, mut bytes) = (Vec::<Range<u32>>::new(), Vec::new());
        for offset in self.row.runs().flatten().filter(|&offset| keep(offset)) {
            let position = (offset - self.row.first_offset) as u32;
            let start = kept.pop_if(|run| run.end == position).map_or(position, |it| it.start);
            kept.push(start..position + 1);
        }
        if self.row.encoding == Encoding::Kafka {
            return Ok((kept, kafka::Opened::new(self)?.thin(&self.bytes, keep)?));
        }
        for event in self.events() {
            let (offset, event) = event?;
            if keep(offset) {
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
        let row = BatchRow {
            first_offset: FIRST,
            span,
            enqueued,
            encoding,
            payload: 0,
            len,
            kept: None,
            expanded_len: None,
            latest_stamp: None,
        };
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
            for EventRun { offsets, mut bytes, .. } in runs {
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
