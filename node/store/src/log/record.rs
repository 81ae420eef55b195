//! What the log's frames hold.

use bytes::Bytes;
use minicbor::{Decode, Encode};

/// Names an entry: the leader that made it, and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct LogId {
    #[n(0)]
    pub term: u64,
    #[n(1)]
    pub leader: u64,
    #[n(2)]
    pub index: u64,
}

/// A replica's promise in an election.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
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
}
