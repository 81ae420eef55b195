//! Settlements and session locks, to and from their wire form.

use tercet_model::{Changes, Error, LockId, Outcome, Result, SessionLock, Settlement};

use crate::convert::same_variants;
use crate::v1::{self, settlement};
use crate::{from_enum, from_timestamp, to_timestamp};

same_variants!(Outcome, settlement::Outcome: Complete, Abandon, Release, Defer, DeadLetter, Renew);

/// The wire carries only the properties that are set.
impl From<Settlement> for v1::Settlement {
    fn from(Settlement { lock, messages, outcome, changes }: Settlement) -> Self {
        let properties = changes.into_iter().flat_map(|changes| changes.properties);
        Self {
            lock: lock.0,
            first_sequence_number: messages.start,
            count: Some((messages.end - messages.start) as u32),
            outcome: settlement::Outcome::from(outcome).into(),
            properties: properties.filter_map(|(name, it)| Some((name, it?.into()))).collect(),
        }
    }
}

impl TryFrom<v1::Settlement> for Settlement {
    type Error = Error;

    fn try_from(wire: v1::Settlement) -> Result<Self> {
        let first = wire.first_sequence_number;
        let properties = wire.properties.into_iter().map(|(name, it)| (name, Some(it.into())));
        let changes = Changes { properties: properties.collect(), ..Changes::default() };
        Ok(Self {
            lock: LockId(wire.lock),
            messages: first..first.saturating_add(wire.count.unwrap_or(1).into()),
            outcome: from_enum::<settlement::Outcome, _>(wire.outcome, "outcome")?,
            changes: (!changes.is_empty()).then(|| Box::new(changes)),
        })
    }
}

impl From<SessionLock> for v1::SessionLock {
    fn from(SessionLock { session, lock, until }: SessionLock) -> Self {
        Self { session_id: session, lock: lock.0, locked_until: Some(to_timestamp(until)) }
    }
}

impl From<v1::SessionLock> for SessionLock {
    fn from(wire: v1::SessionLock) -> Self {
        let until = from_timestamp(wire.locked_until.unwrap_or_default());
        Self { session: wire.session_id, lock: LockId(wire.lock), until }
    }
}
