//! What consumers yield.

use std::ops::Range;

use bytes::Bytes;
use tercet_model::{Offset, PartitionId, Result, Timestamp};
use tercet_proto::v1::ConsumeResponse;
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

/// Events that retention removed before they were read.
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
}

impl ReceivedBatch {
    /// The partition that holds the events.
    pub fn partition(&self) -> PartitionId {
        self.partition
    }

    /// The offsets of the events that are left.
    pub fn offsets(&self) -> Range<Offset> {
        self.offsets.clone()
    }

    /// When the events were stored.
    pub fn enqueued(&self) -> Timestamp {
        self.enqueued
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

pub(super) fn unpack(response: ConsumeResponse) -> impl Iterator<Item = Received<ReceivedBatch>> {
    let partition = response.partition;
    let gap = response.gap.map(|gap| Gap { partition, offsets: gap.first_offset..gap.end_offset });
    let batches = response.batches.into_iter().map(move |stored| ReceivedBatch {
        partition,
        offsets: stored.first_offset..stored.first_offset + u64::from(stored.event_count),
        enqueued: from_timestamp(stored.enqueue_time.unwrap_or_default()),
        encoded: stored.batch,
    });
    gap.map(Received::Gap).into_iter().chain(batches.map(Received::Data))
}
