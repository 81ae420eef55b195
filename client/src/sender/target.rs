//! A queue or topic at the end of a pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use tercet_model::limits::{MAX_BATCH_MESSAGES, PRODUCER_WINDOW};
use tercet_model::{Entity, Error, SequenceNumber, Timestamp};
use tercet_proto::v1::send_response::Numbers;
use tercet_proto::v1::{SendRequest, SendResponse};
use tercet_proto::{batch, from_timestamp, path};

use crate::pipeline::{Outgoing, Target};
use crate::retry::{restate, verdict};

/// What became of a batch of messages.
#[derive(Clone, Debug, PartialEq)]
pub struct Sent {
    numbers: Vec<Numbers>,
    enqueued: Timestamp,
}

impl Sent {
    /// Each message's number, or `None` for one that was discarded as a duplicate.
    pub fn sequence_numbers(&self) -> impl Iterator<Item = Option<SequenceNumber>> {
        self.numbers.iter().flat_map(|&Numbers { count, first_sequence_number }| {
            (0..u64::from(count)).map(move |index| Some(first_sequence_number? + index))
        })
    }

    /// When the batch was stored.
    pub fn enqueued(&self) -> Timestamp {
        self.enqueued
    }
}

#[derive(Clone, Debug)]
pub(super) struct EntityTarget {
    pub entity: Arc<Entity>,
    /// Falls when a topic turns out to make too many copies of a batch. Few do, since neighbours
    /// that are treated alike count once.
    batch_messages: Arc<AtomicUsize>,
    duplicates: Arc<AtomicU64>,
}

impl EntityTarget {
    pub(super) fn new(entity: Entity) -> Self {
        let batch_messages = Arc::new(MAX_BATCH_MESSAGES.into());
        Self { entity: Arc::new(entity), batch_messages, duplicates: Arc::default() }
    }

    pub(super) fn batch_messages(&self) -> usize {
        self.batch_messages.load(Relaxed)
    }

    pub(super) fn duplicates(&self) -> u64 {
        self.duplicates.load(Relaxed)
    }
}

impl Target for EntityTarget {
    const PATH: &str = path::SEND_STREAM;
    const WIDTH: usize = PRODUCER_WINDOW;

    type Request = SendRequest;
    type Response = SendResponse;
    type Receipt = Sent;

    fn request(&self, Outgoing { partition, sequence, batch }: Outgoing) -> SendRequest {
        SendRequest {
            entity: self.entity.path.name.to_string(),
            entity_id: Some(self.entity.id.0),
            request: Some(sequence),
            batch,
            partition: Some(partition),
        }
    }

    fn receipt(&self, SendResponse { numbers, enqueue_time }: SendResponse) -> Sent {
        for discarded in numbers.iter().filter(|it| it.first_sequence_number.is_none()) {
            self.duplicates.fetch_add(discarded.count.into(), Relaxed);
        }
        Sent { numbers, enqueued: from_timestamp(enqueue_time.unwrap_or_default()) }
    }

    /// Keeps the kind, so that every task that shares a sender learns that the queue is full.
    fn stopped_by(failure: &Error) -> Error {
        let message = format!("an earlier batch failed: {failure}");
        verdict(&restate(failure, failure.kind(), message), false)
    }

    fn divide(&self, batch: &Bytes) -> Option<[Bytes; 2]> {
        let half = Some(batch::items(batch).count() / 2).filter(|&half| half > 0)?;
        self.batch_messages.fetch_min(half, Relaxed);
        let first = batch::slice(batch, 0, half as u64).ok()?;
        let second = batch.slice(first.len()..);
        Some([first, second])
    }
}
