//! What consumers yield.

use std::ops::Range;

use bytes::Bytes;
use tercet_model::{NodeId, Offset, PartitionId, Result, Timestamp};
use tercet_proto::v1::{ConsumeResponse, StoredBatch};
use tercet_proto::{batch, from_timestamp};

use crate::Event;

/// The next thing in a partition.
#[derive(Clone, Debug, PartialEq)]
pub enum Received<T> {
    /// An event, or a batch of them.
    Data(T),
    /// Events that can no longer be read.
    Gap(Gap),
}

impl Received<ReceivedBatch> {
    /// The partition, and the offset to read next there once this is handled.
    pub fn end(&self) -> (PartitionId, Offset) {
        match self {
            Self::Data(batch) => (batch.partition, batch.offsets.end),
            Self::Gap(gap) => (gap.partition, gap.offsets.end),
        }
    }
}

/// Events that retention removed before they were read. Compaction leaves no gaps, only unused
/// offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// The partition that held them.
    pub partition: PartitionId,
    /// Their offsets.
    pub offsets: Range<Offset>,
}

/// An event and where it is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct ReceivedEvent {
    /// The partition that holds it.
    pub partition: PartitionId,
    /// Its position there.
    pub offset: Offset,
    /// When it was stored.
    pub enqueued: Timestamp,
    /// The event as it was sent.
    pub event: Event,
}

/// Events at consecutive offsets. Iterating decodes and removes them, without copying bodies.
#[derive(Clone, Debug, PartialEq)]
pub struct ReceivedBatch {
    partition: PartitionId,
    offsets: Range<Offset>,
    enqueued: Timestamp,
    encoded: Bytes,
    node: NodeId,
}

impl ReceivedBatch {
    /// The partition that holds the events.
    pub fn partition(&self) -> PartitionId {
        self.partition
    }

    /// The offsets of the events that are left. Their end is what to checkpoint afterwards.
    pub fn offsets(&self) -> Range<Offset> {
        self.offsets.clone()
    }

    /// When the events were stored.
    pub fn enqueued(&self) -> Timestamp {
        self.enqueued
    }

    /// The node whose replica was read. [`Client::zone_of`](crate::Client::zone_of) tells its zone.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The events that are left, as an encoded `tercet.v1.EventBatch`.
    pub fn encoded(&self) -> &Bytes {
        &self.encoded
    }
}

impl Iterator for ReceivedBatch {
    type Item = Result<ReceivedEvent>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (partition, offset, enqueued) = (self.partition, self.offsets.next()?, self.enqueued);
        let event =
            batch::pop(&mut self.encoded).inspect_err(|_| self.offsets.start = self.offsets.end);
        Some(event.map(|event| ReceivedEvent { partition, offset, enqueued, event: Event(event) }))
    }
}

/// What `response` holds, given that its partition had been read up to `from`. If it ends in
/// offsets that compaction has emptied, an empty batch stands for them.
pub(crate) fn unpack(
    response: ConsumeResponse,
    from: Offset,
) -> impl Iterator<Item = Received<ReceivedBatch>> {
    let (partition, node, next) = (response.partition, NodeId(response.node), response.next_offset);
    let offsets = |stored: &StoredBatch| {
        stored.first_offset..stored.first_offset + u64::from(stored.event_count)
    };
    let gap = response.gap.map(|gap| Gap { partition, offsets: gap.first_offset..gap.end_offset });
    let last = response.batches.last().map(offsets).or_else(|| Some(gap.as_ref()?.offsets.clone()));
    let ends_in_hole = last.map_or(from, |last| last.end) < next;
    let hole = ends_in_hole.then(|| StoredBatch { first_offset: next, ..StoredBatch::default() });
    let batches = response.batches.into_iter().chain(hole).map(move |stored| ReceivedBatch {
        partition,
        offsets: offsets(&stored),
        enqueued: from_timestamp(stored.enqueue_time.unwrap_or_default()),
        encoded: stored.batch,
        node,
    });
    gap.map(Received::Gap).into_iter().chain(batches.map(Received::Data))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::response;

    fn ends(response: ConsumeResponse, from: Offset) -> Vec<Offset> {
        unpack(response, from).map(|received| received.end().1).collect()
    }

    #[test]
    fn only_a_hole_at_the_end_of_a_response_becomes_an_empty_batch() {
        assert_eq!(ends(response(&[2, 7], 8), 0), [3, 8]);
        assert_eq!(ends(response(&[2, 7], 12), 0), [3, 8, 12]);
        assert_eq!(ends(response(&[], 12), 8), [12]);
        assert!(ends(response(&[], 12), 12).is_empty());
    }
}
