//! A message that was delivered, and the ways to settle it.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tercet_model::{
    Changes, Error, LockId, Message, Outcome, Result, SequenceNumber, Settlement, Timestamp,
};

use super::{Inbox, Properties, Session, Settling, StoredMessage, gives_back};
use crate::receiver::Shelf;

/// The right to settle one message. Its text can be stored, and parsed in another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LockToken {
    /// The message.
    pub sequence_number: SequenceNumber,
    /// The lock under which it was delivered.
    pub lock: LockId,
}

impl LockToken {
    #[inline]
    pub(crate) fn settlement(self, outcome: Outcome, properties: Properties) -> Settlement {
        let changes = (!properties.is_empty()).then(|| {
            let properties = properties.into_iter().map(|(name, value)| (name, Some(value)));
            Box::new(Changes { properties: properties.collect(), ..Changes::default() })
        });
        let messages = self.sequence_number..self.sequence_number.saturating_add(1);
        Settlement { lock: self.lock, messages, outcome, changes }
    }
}

impl fmt::Display for LockToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.sequence_number, self.lock)
    }
}

impl FromStr for LockToken {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let token = text.split_once(':').and_then(|(number, lock)| {
            Some(Self { sequence_number: number.parse().ok()?, lock: LockId(lock.parse().ok()?) })
        });
        token.ok_or_else(|| Error::invalid(format!("{text:?} is not a lock token, such as 12:345")))
    }
}

/// The properties that say why a message is dead-lettered.
pub fn dead_letter_properties(reason: &str, description: &str) -> Properties {
    [(Message::DEAD_LETTER_REASON, reason), (Message::DEAD_LETTER_DESCRIPTION, description)]
        .map(|(name, text)| (name.to_owned(), text.into()))
        .into()
}

/// What the messages of one receiver share.
#[derive(Debug)]
pub(crate) struct Origin {
    pub inbox: Inbox,
    pub session: Option<Session>,
    /// Holds the messages that were prefetched after them.
    pub shelf: Option<Arc<Shelf>>,
}

/// Who must learn that a message is settled, be it by a transaction.
#[derive(Clone, Debug)]
pub(crate) struct Witness {
    pub origin: Arc<Origin>,
    /// Present if the message has a handler, after which it would otherwise be completed.
    pub is_settled: Option<Arc<AtomicBool>>,
}

impl Witness {
    #[inline]
    pub(crate) fn note(&self, outcome: Outcome) {
        if let Some(is_settled) = self.is_settled.as_ref().filter(|_| outcome != Outcome::Renew) {
            is_settled.store(true, Relaxed);
        }
        // A session's later messages must not overtake one that is given back.
        if let Origin { session: Some(_), shelf: Some(shelf), .. } = &*self.origin
            && gives_back(outcome)
        {
            shelf.rewind();
        }
    }
}

/// A [`StoredMessage`] that was delivered. If it is dropped unsettled, it stays locked until its
/// lock expires.
///
/// A settlement is on its way when its method returns. Await the [`Settling`] at once or later.
#[derive(Debug)]
pub struct ReceivedMessage {
    stored: StoredMessage,
    /// None if the message was removed as it was received.
    lock: Option<LockId>,
    pub(crate) witness: Witness,
}

impl ReceivedMessage {
    #[inline]
    pub(crate) fn new(stored: StoredMessage, lock: Option<LockId>, origin: Arc<Origin>) -> Self {
        Self { stored, lock, witness: Witness { origin, is_settled: None } }
    }

    /// The token that settles it through any [`Inbox`] of its sub-queue, unless it was removed as
    /// it was received.
    #[inline]
    pub fn token(&self) -> Option<LockToken> {
        Some(LockToken { sequence_number: self.sequence_number, lock: self.lock? })
    }

    /// The session that it was delivered in.
    pub fn session(&self) -> Option<&Session> {
        self.witness.origin.session.as_ref()
    }

    /// The message, without the means to settle it.
    pub fn into_stored(self) -> StoredMessage {
        self.stored
    }

    /// Removes it.
    pub fn complete(&self) -> Settling {
        self.settle(Outcome::Complete, Properties::new())
    }

    /// Counts a failure, and has it delivered again unless that was its last attempt.
    pub fn abandon(&self) -> Settling {
        self.settle(Outcome::Abandon, Properties::new())
    }

    /// Has it delivered again at once, with no failure counted.
    pub fn release(&self) -> Settling {
        self.settle(Outcome::Release, Properties::new())
    }

    /// Sets it aside for [`Inbox::receive_deferred`].
    pub fn defer(&self) -> Settling {
        self.settle(Outcome::Defer, Properties::new())
    }

    /// Moves it to the dead letters.
    pub fn dead_letter(&self, reason: &str, description: &str) -> Settling {
        self.settle(Outcome::DeadLetter, dead_letter_properties(reason, description))
    }

    /// Any of those, with `properties` merged into the message's own.
    pub fn settle(&self, outcome: Outcome, properties: Properties) -> Settling {
        let settling = match self.require_token() {
            Ok(token) => self.witness.origin.inbox.submit(token.settlement(outcome, properties)),
            Err(error) => return Settling::refused(error),
        };
        self.witness.note(outcome);
        settling
    }

    /// Starts its lock over, or its session's, and returns when that expires.
    pub async fn renew(&self) -> Result<Timestamp> {
        match self.session() {
            Some(session) => session.renew().await,
            None => self.witness.origin.inbox.renew(self.require_token()?).await,
        }
    }

    #[inline]
    pub(crate) fn require_token(&self) -> Result<LockToken> {
        self.token().ok_or_else(|| Error::invalid("the message was removed as it was received"))
    }
}

impl Deref for ReceivedMessage {
    type Target = StoredMessage;

    #[inline]
    fn deref(&self) -> &StoredMessage {
        &self.stored
    }
}
