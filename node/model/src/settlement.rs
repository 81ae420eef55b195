//! What receivers do with what they hold.

use std::ops::Range;

use minicbor::{Decode, Encode};

use crate::{Changes, LockId, SequenceNumber, Timestamp};

/// One outcome for consecutive messages that were delivered under one lock.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Settlement {
    #[n(0)]
    pub lock: LockId,
    #[n(1)]
    pub messages: Range<SequenceNumber>,
    #[n(2)]
    pub outcome: Outcome,
    /// To their properties, if they stay. The reason for dead-lettering is one.
    #[n(3)]
    pub changes: Option<Box<Changes>>,
}

/// What becomes of a locked message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Outcome {
    /// It is removed.
    #[n(0)]
    Complete,
    /// It has failed, and is delivered again unless that was its last attempt.
    #[n(1)]
    Abandon,
    /// It is delivered again as if it never had been.
    #[n(2)]
    Release,
    /// It can be received only by its number.
    #[n(3)]
    Defer,
    /// It moves to the dead letters.
    #[n(4)]
    DeadLetter,
    /// Its lock starts over.
    #[n(5)]
    Renew,
}

/// Names one delivery of one message, as the UUID that Azure's protocols use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LockToken {
    pub lock: LockId,
    pub message: SequenceNumber,
}

impl From<LockToken> for u128 {
    fn from(LockToken { lock, message }: LockToken) -> Self {
        Self::from(lock.0) << 64 | Self::from(message)
    }
}

impl From<u128> for LockToken {
    fn from(uuid: u128) -> Self {
        Self { lock: LockId((uuid >> 64) as u64), message: uuid as u64 }
    }
}

impl LockToken {
    /// The settlement of its message alone.
    pub fn settled(self, outcome: Outcome, changes: Option<Changes>) -> Settlement {
        let changes = changes.filter(|it| !it.is_empty()).map(Box::new);
        Settlement {
            lock: self.lock,
            messages: self.message..self.message.saturating_add(1),
            outcome,
            changes,
        }
    }
}

/// The right to a session's messages and state.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SessionLock {
    #[n(0)]
    pub session: String,
    #[n(1)]
    pub lock: LockId,
    /// As it was when the lock was taken or renewed.
    #[n(2)]
    pub until: Timestamp,
}
