//! The exclusive right to change a blob, or to delete a container.

use std::ops::RangeInclusive;
use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::Timestamp;

use super::{Outcome, Refusal, Target};

const DURATIONS: RangeInclusive<Duration> = Duration::from_secs(15)..=Duration::from_mins(1);

/// A UUID.
type LeaseId = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Lease {
    #[n(0)]
    pub id: LeaseId,
    /// `None` is for ever.
    #[n(1)]
    pub duration: Option<Duration>,
    /// When it expires, or else is broken.
    #[n(2)]
    pub until: Option<Timestamp>,
    #[n(3)]
    is_breaking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum LeaseState {
    Available,
    Leased,
    Expired,
    Breaking,
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum LeaseAction {
    #[n(0)]
    Acquire(#[n(0)] LeaseId, #[n(1)] Option<Duration>),
    #[n(1)]
    Renew(#[n(0)] LeaseId),
    /// From the first id to the second.
    #[n(2)]
    Change(#[n(0)] LeaseId, #[n(1)] LeaseId),
    #[n(3)]
    Release(#[n(0)] LeaseId),
    /// Ends it within this time, or when it would expire. One for ever otherwise ends at once.
    #[n(4)]
    Break(#[n(0)] Option<Duration>),
}

impl LeaseState {
    pub fn of(lease: Option<Lease>, now: Timestamp) -> Self {
        match lease.map(|it| (it.is_breaking, it.until.is_some_and(|until| until <= now))) {
            None => Self::Available,
            Some((false, false)) => Self::Leased,
            Some((false, true)) => Self::Expired,
            Some((true, false)) => Self::Breaking,
            Some((true, true)) => Self::Broken,
        }
    }

    /// Whether it keeps others out.
    pub fn is_locked(self) -> bool {
        matches!(self, Self::Leased | Self::Breaking)
    }
}

impl LeaseAction {
    pub(super) fn check(self) -> Outcome<()> {
        match self {
            Self::Acquire(_, Some(time)) if !DURATIONS.contains(&time) => {
                Err(Refusal::InvalidHeaderValue)
            }
            Self::Break(Some(time)) if time > *DURATIONS.end() => Err(Refusal::InvalidHeaderValue),
            _ => Ok(()),
        }
    }

    /// What becomes of the `present` lease.
    pub(super) fn apply(self, present: Option<Lease>, now: Timestamp) -> Outcome<Option<Lease>> {
        use LeaseState::{Breaking, Broken, Leased};
        use Refusal::*;
        let state = LeaseState::of(present, now);
        let with_id =
            |id| present.filter(|it| it.id == id).ok_or(LeaseIdMismatchWithLeaseOperation);
        let begin = |id, duration: Option<Duration>| {
            Ok(Some(Lease { id, duration, until: duration.map(|it| now + it), is_breaking: false }))
        };
        match self {
            Self::Acquire(id, _) if state.is_locked() && with_id(id).is_err() => {
                Err(LeaseAlreadyPresent)
            }
            Self::Acquire(..) if state == Breaking => Err(LeaseIsBreakingAndCannotBeAcquired),
            Self::Acquire(id, duration) => begin(id, duration),
            Self::Renew(id) => match (with_id(id)?, state) {
                (_, Breaking | Broken) => Err(LeaseIsBrokenAndCannotBeRenewed),
                (lease, _) => begin(id, lease.duration),
            },
            Self::Change(..) if !state.is_locked() => Err(LeaseNotPresentWithLeaseOperation),
            // A retry finds the new id.
            Self::Change(from, id) => match (with_id(from).or(with_id(id))?, state) {
                (lease, Leased) => Ok(Some(Lease { id, ..lease })),
                _ => Err(LeaseIsBreakingAndCannotBeChanged),
            },
            Self::Release(id) => with_id(id).map(|_| None),
            Self::Break(period) => {
                let lease = present.ok_or(LeaseNotPresentWithLeaseOperation)?;
                let until = period.map(|it| now + it).into_iter().chain(lease.until).min();
                Ok(Some(Lease { until: until.or(Some(now)), is_breaking: true, ..lease }))
            }
        }
    }
}

/// Succeeds if the lease that a request has `named`, if any, is in force.
pub(super) fn require(
    named: Option<LeaseId>,
    present: Option<Lease>,
    target: &Target,
    now: Timestamp,
) -> Outcome<()> {
    use Refusal::*;
    let Some(id) = named else { return Ok(()) };
    let (state, is_own) = (LeaseState::of(present, now), present.is_some_and(|it| it.id == id));
    Err(match (state.is_locked(), target.blob.is_some()) {
        (true, _) if is_own => return Ok(()),
        (true, true) => LeaseIdMismatchWithBlobOperation,
        (true, false) => LeaseIdMismatchWithContainerOperation,
        _ if is_own && state == LeaseState::Expired => LeaseLost,
        (false, true) => LeaseNotPresentWithBlobOperation,
        (false, false) => LeaseNotPresentWithContainerOperation,
    })
}
