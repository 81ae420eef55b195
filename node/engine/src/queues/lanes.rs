//! Lanes: the runs of one state and priority, in order.
//!
//! A lane's rows are an index. They are deleted from the front, and a scan has to pass over deleted
//! rows, so the owner of a lane remembers where it now starts.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use tercet_model::limits::MAX_PRIORITY;
use tercet_model::{MessageState, Result, SequenceNumber, SubQueue};

use super::{QueueKey, Run, State};
use crate::keys;
use crate::table::{Key, Table};

/// The numbers are part of stored keys. Active lanes come first, the highest priority before all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub(super) struct Lane(pub u8);

impl Lane {
    pub(super) const LOCKED: Self = Self(32);
    const DELAYED: Self = Self(33);
    const DEFERRED: Self = Self(34);
    const SCHEDULED: Self = Self(35);
    pub(super) const DUE: Self = Self(36);

    pub(super) fn active(priority: u8) -> Self {
        Self(MAX_PRIORITY - priority)
    }

    pub(super) fn of(state: State, priority: u8) -> Self {
        match state {
            State::Active => Self::active(priority),
            State::Locked(_) => Self::LOCKED,
            State::Delayed(_) => Self::DELAYED,
            State::Deferred => Self::DEFERRED,
            State::Scheduled(_) => Self::SCHEDULED,
            State::Due => Self::DUE,
        }
    }

    pub(super) fn state(self) -> MessageState {
        match self {
            Self::LOCKED => MessageState::Locked,
            Self::DELAYED => MessageState::Delayed,
            Self::DEFERRED => MessageState::Deferred,
            Self::SCHEDULED | Self::DUE => MessageState::Scheduled,
            _ => MessageState::Active,
        }
    }
}

/// The lanes that are not empty.
#[derive(Clone, Default, Encode, Decode)]
#[cbor(transparent)]
pub(super) struct Lanes(BTreeMap<Lane, Extent>);

#[derive(Clone, Copy, Encode, Decode)]
struct Extent {
    #[n(0)]
    count: u64,
    /// No row lies before this.
    #[n(1)]
    start: SequenceNumber,
}

impl Lanes {
    pub(super) fn add(&mut self, lane: Lane, row: SequenceNumber, count: u64) {
        let extent = self.0.entry(lane).or_insert(Extent { count: 0, start: row });
        *extent = Extent { count: extent.count + count, start: extent.start.min(row) };
    }

    pub(super) fn subtract(&mut self, lane: Lane, count: u64) {
        let extent = self.0.get_mut(&lane).expect("what leaves a lane was in it");
        extent.count -= count;
        if extent.count == 0 {
            self.0.remove(&lane);
        }
    }

    /// Takes note that a scan has found no row before `row`.
    pub(super) fn start_at(&mut self, lane: Lane, row: SequenceNumber) {
        self.0.entry(lane).and_modify(|extent| extent.start = row);
    }

    /// Each with where it starts.
    pub(super) fn starts(&self) -> impl Iterator<Item = (Lane, SequenceNumber)> + Clone {
        self.0.iter().map(|(&lane, extent)| (lane, extent.start))
    }

    pub(super) fn count(&self, state: MessageState) -> u64 {
        self.0.iter().filter(|(lane, _)| lane.state() == state).map(|(_, it)| it.count).sum()
    }

    pub(super) fn total(&self) -> u64 {
        self.0.values().map(|extent| extent.count).sum()
    }

    pub(super) fn has(&self, lane: Lane) -> bool {
        self.0.contains_key(&lane)
    }
}

/// Whose lanes they are: a sub-queue's, or a session's within the main one.
#[derive(Clone, Copy)]
pub(super) struct Track<'a> {
    pub queue: QueueKey,
    pub sub_queue: SubQueue,
    pub session: Option<&'a str>,
}

impl<'a> Track<'a> {
    /// Its rows hold the last number of each run, and are keyed by it.
    pub(super) fn key(self, lane: Lane) -> Key<SequenceNumber> {
        keys::lanes(self.queue, self.sub_queue, self.session).and([lane.0])
    }

    /// The lane in which `run` lies. A session keeps its order, and dead letters theirs.
    pub(super) fn lane_of(self, run: &Run) -> Lane {
        let has_priorities = self.sub_queue == SubQueue::Main && self.session.is_none();
        Lane::of(run.state, if has_priorities { run.traits.priority } else { 0 })
    }

    /// The runs of a lane, from the one that holds `start`.
    pub(super) fn runs(
        self,
        table: &'a dyn Table,
        lane: Lane,
        start: SequenceNumber,
    ) -> impl Iterator<Item = Result<Run>> {
        rows_from(table, move || self.key(lane), start).map(move |last| {
            let run = keys::run(self.queue, self.sub_queue, last?).get(table)?;
            Ok(run.expect("a run in a lane has a row"))
        })
    }

    /// The runs of all `lanes` that have `state`, lane by lane.
    pub(super) fn runs_with(
        self,
        table: &'a dyn Table,
        lanes: &'a Lanes,
        state: MessageState,
    ) -> impl Iterator<Item = Result<Run>> {
        let chosen = lanes.0.iter().filter(move |(lane, _)| lane.state() == state);
        chosen.flat_map(move |(&lane, extent)| {
            // Looking for one more row could mean passing many deleted ones.
            let (mut runs, mut left) = (self.runs(table, lane, extent.start), extent.count);
            std::iter::from_fn(move || {
                let run = (left > 0).then(|| runs.next())??;
                left -= run.as_ref().map_or(left, Run::count);
                Some(run)
            })
        })
    }
}

/// The rows under `prefix` from the number `start` on. Often the first is at `start` and no other is
/// wanted, and then a lookup is several times cheaper than a scan.
pub(super) fn rows_from<'a, T: Encode<()> + for<'b> Decode<'b, ()> + 'a>(
    table: &'a dyn Table,
    prefix: impl Fn() -> Key<T> + 'a,
    start: SequenceNumber,
) -> impl Iterator<Item = Result<T>> + 'a {
    let first = prefix().and(start.to_be_bytes()).get(table).transpose();
    let rest = move || prefix().scan_numbers(table, start.saturating_add(1)..u64::MAX);
    first.into_iter().chain(std::iter::once_with(rest).flatten().map(|row| Ok(row?.1)))
}
