//! What the log's frames hold.

use bytes::Bytes;
use minicbor::{Decode, Encode};

/// Names an entry: the leader that made it, and its place. Ordered as Raft compares logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct LogId {
    #[n(0)]
    pub term: u64,
    #[n(1)]
    pub leader: u64,
    #[n(2)]
    pub index: u64,
}

impl LogId {
    /// Later than any real entry.
    pub const UNKNOWN: Self = Self { term: u64::MAX, leader: u64::MAX, index: u64::MAX };
}

/// A replica's promise in an election. Each is greater than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Vote {
    #[n(0)]
    pub term: u64,
    #[n(1)]
    pub leader: u64,
    /// A majority is known to have made the same promise.
    #[n(2)]
    pub committed: bool,
}

#[derive(Encode, Decode)]
pub(crate) enum Record {
    #[n(0)]
    Entry {
        #[n(0)]
        id: LogId,
        #[cbor(n(1), with = "crate::codec::shared_bytes")]
        body: Bytes,
    },
    /// Entries from this index on are void.
    #[n(1)]
    Truncate(#[n(0)] u64),
    #[n(2)]
    Mark(#[n(0)] Mark),
    /// In a kept segment: the payload of the entry with this index.
    #[n(3)]
    Kept(#[n(0)] u64),
}

impl Record {
    pub(super) fn entry_id(&self) -> Option<LogId> {
        if let Self::Entry { id, .. } = self { Some(*id) } else { None }
    }

    /// The index by which the record's payload is known.
    pub(crate) fn index(&self) -> Option<u64> {
        match self {
            Self::Entry { id, .. } => Some(id.index),
            Self::Kept(index) => Some(*index),
            Self::Truncate(_) | Self::Mark(_) => None,
        }
    }
}

/// All that the log holds besides its entries. Every frame ends with one, so recovery needs only
/// the last frame to know where to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Mark {
    /// Random, and drawn when the log was created.
    #[n(0)]
    pub incarnation: u32,
    #[n(1)]
    pub vote: Option<Vote>,
    #[n(2)]
    pub purged: Option<LogId>,
    /// No entry after `purged` lies in an earlier segment.
    #[n(3)]
    pub first_segment: u64,
    /// Absent from the marks of the first release.
    #[n(4)]
    pub tally: Option<Tally>,
    /// See [`Log::doubt`](super::Log::doubt).
    #[n(5)]
    pub doubt: Option<LogId>,
}

impl Mark {
    pub(super) fn new(incarnation: u32) -> Self {
        Self { incarnation, vote: None, purged: None, first_segment: 1, tally: None, doubt: None }
    }

    pub(super) fn first_index(&self) -> u64 {
        self.purged.map_or(0, |purged| purged.index + 1)
    }

    pub(super) fn witness(&self) -> Witness {
        let records = self.tally.map_or(0, |tally| tally.records);
        Witness { incarnation: self.incarnation, records, vote: self.vote }
    }
}

/// Tells recovery whether the frames that it cannot read held anything that it needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Tally {
    /// The entries and truncations that have ever been written.
    #[n(0)]
    pub records: u64,
    /// The log has no entry from this index on.
    #[n(1)]
    pub next_index: u64,
}

/// How far a log was once seen to be synced. A log that has lost its end looks whole to itself, so
/// this is kept apart from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Witness {
    #[n(0)]
    pub incarnation: u32,
    #[n(1)]
    pub records: u64,
    #[n(2)]
    pub vote: Option<Vote>,
}

impl Witness {
    pub(super) fn covers(&self, earlier: &Self) -> bool {
        self.incarnation == earlier.incarnation
            && self.records >= earlier.records
            && self.vote >= earlier.vote
    }
}
