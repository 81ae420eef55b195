//! Neighbouring messages that are in the same state.

use std::ops::Range;

use minicbor::{Decode, Encode};
use tercet_model::{Changes, LockId, MessageState, SequenceNumber, SubQueue, Timestamp};

use super::{Receiver, Traits};
use crate::Encoding;
use crate::bodies::Body;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Run {
    /// Never empty.
    #[n(0)]
    pub messages: Range<SequenceNumber>,
    /// That of the first message; the others follow it.
    #[n(1)]
    pub body: Body,
    #[n(2)]
    pub encoding: Encoding,
    /// Rises with the sequence numbers.
    #[n(3)]
    pub enqueued: Timestamp,
    #[n(4)]
    pub traits: Traits,
    #[n(5)]
    pub sub_queue: SubQueue,
    #[n(6)]
    pub state: State,
    #[n(7)]
    pub failures: u32,
    #[n(8)]
    pub changes: Option<Box<Changes>>,
    /// The entry that last hid it from receivers by Azure Storage's rules.
    #[n(9)]
    pub receipt: Option<LockId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum State {
    #[n(0)]
    Active,
    #[n(1)]
    Locked(#[n(0)] Lock),
    #[n(2)]
    Delayed(#[n(0)] Timestamp),
    #[n(3)]
    Deferred,
    #[n(4)]
    Scheduled(#[n(0)] Timestamp),
    /// Scheduled in a topic for a time that has come, and waiting for the rules.
    #[n(5)]
    Due,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Lock {
    #[n(0)]
    pub id: LockId,
    /// `None` in a session, whose lock it shares.
    #[n(1)]
    pub lease: Option<Lease>,
    #[n(2)]
    pub was_deferred: bool,
    #[n(3)]
    pub receiver: Option<Receiver>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Lease {
    #[n(0)]
    pub until: Timestamp,
    /// The term in which it began. If it expires in another, a failover may be to blame.
    #[n(1)]
    pub term: u64,
}

impl State {
    pub fn public(self) -> MessageState {
        match self {
            Self::Active => MessageState::Active,
            Self::Locked(_) => MessageState::Locked,
            Self::Delayed(_) => MessageState::Delayed,
            Self::Deferred => MessageState::Deferred,
            Self::Scheduled(_) | Self::Due => MessageState::Scheduled,
        }
    }

    /// When it ends by itself.
    pub fn until(self) -> Option<Timestamp> {
        match self {
            Self::Locked(lock) => lock.lease.map(|lease| lease.until),
            Self::Delayed(time) | Self::Scheduled(time) => Some(time),
            Self::Active | Self::Deferred | Self::Due => None,
        }
    }

    pub fn lock(self) -> Option<Lock> {
        match self {
            Self::Locked(lock) => Some(lock),
            _ => None,
        }
    }
}

impl Run {
    /// Active messages that have no numbers yet.
    pub(crate) fn new(body: Body, count: u32, encoding: Encoding, traits: Traits) -> Self {
        Self {
            messages: 0..count.into(),
            body,
            encoding,
            enqueued: Timestamp::default(),
            traits,
            sub_queue: SubQueue::Main,
            state: State::Active,
            failures: 0,
            changes: None,
            receipt: None,
        }
    }

    pub fn count(&self) -> u64 {
        self.messages.end - self.messages.start
    }

    /// Whether `lock` is its lock or its receipt.
    pub(crate) fn is_held_by(&self, lock: LockId) -> bool {
        self.state.lock().map(|it| it.id).or(self.receipt) == Some(lock)
    }

    /// Its rows are keyed by this, so that a seek to any of its messages finds it.
    pub(super) fn last(&self) -> SequenceNumber {
        self.messages.end - 1
    }

    /// Its messages among `wanted`, if it has any.
    pub fn within(&self, wanted: &Range<SequenceNumber>) -> Option<Self> {
        let messages = self.messages.start.max(wanted.start)..self.messages.end.min(wanted.end);
        (!messages.is_empty()).then(|| {
            let position = self.body.position + (messages.start - self.messages.start) as u32;
            Self { messages, body: Body { position, ..self.body }, ..self.clone() }
        })
    }

    /// Dead letters never expire, and scheduled messages have yet to begin.
    pub fn expiry(&self) -> Option<Timestamp> {
        let lives =
            self.sub_queue == SubQueue::Main && self.state.public() != MessageState::Scheduled;
        self.traits.time_to_live.filter(|_| lives).map(|time| self.enqueued + time)
    }

    pub(super) fn has_expired(&self, now: Timestamp) -> bool {
        self.expiry().is_some_and(|expiry| expiry <= now)
    }

    /// When it changes by itself. A lock shields it from expiry, and so does deferral.
    pub(super) fn due(&self) -> Option<Timestamp> {
        let expires = matches!(self.state, State::Active | State::Delayed(_));
        self.expiry().filter(|_| expires).into_iter().chain(self.state.until()).min()
    }

    pub(super) fn change(&mut self, changes: Changes) {
        self.changes.get_or_insert_default().merge(changes);
    }
}
