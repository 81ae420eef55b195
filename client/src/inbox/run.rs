//! Messages as nodes send them, and as programs see them.

use std::ops::Range;

use bytes::Bytes;
use tercet_model::{LockId, Message, MessageState, Result, SequenceNumber, Timestamp};
use tercet_proto::{from_timestamp, messages, v1};

/// A message, and how it stands in its queue or subscription.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredMessage {
    /// As it was sent, with what rules and settlements have changed. Its body shares its memory
    /// with the messages around it, so copy it to keep it for long.
    pub message: Message,
    /// Its number in its queue or topic.
    pub sequence_number: SequenceNumber,
    /// When it was stored, or became active.
    pub enqueued: Timestamp,
    /// When its time to live ends.
    pub expires: Option<Timestamp>,
    /// Its deliveries that have failed so far.
    pub failed_deliveries: u32,
    /// Whether it waits, and for what.
    pub state: MessageState,
    /// When its lock expires unless renewed, or when it becomes active. A lock in a session lasts
    /// as long as the session's, and has none.
    pub until: Option<Timestamp>,
}

/// Consecutive messages that stand alike. Iterating decodes and removes them.
#[derive(Debug)]
pub(crate) struct Run {
    pub numbers: Range<SequenceNumber>,
    pub lock: Option<LockId>,
    pub until: Option<Timestamp>,
    pub encoded: Bytes,
    enqueued: Timestamp,
    expires: Option<Timestamp>,
    failed_deliveries: u32,
    state: MessageState,
}

impl From<v1::MessageRun> for Run {
    fn from(run: v1::MessageRun) -> Self {
        let first = run.first_sequence_number;
        Self {
            numbers: first..first.saturating_add(run.count.into()),
            lock: run.lock.map(LockId),
            until: run.until.map(from_timestamp),
            enqueued: from_timestamp(run.enqueue_time.unwrap_or_default()),
            expires: run.expire_time.map(from_timestamp),
            failed_deliveries: run.failed_deliveries,
            state: run.state().into(),
            encoded: run.batch,
        }
    }
}

impl Run {
    pub(crate) fn len(&self) -> u64 {
        self.numbers.end - self.numbers.start
    }
}

impl Iterator for Run {
    type Item = Result<StoredMessage>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let sequence_number = self.numbers.next()?;
        Some(messages::pop(&mut self.encoded).map(|message| StoredMessage {
            message,
            sequence_number,
            enqueued: self.enqueued,
            expires: self.expires,
            failed_deliveries: self.failed_deliveries,
            state: self.state,
            until: self.until,
        }))
    }
}
