//! Containers of small blobs, as Azure's event processors need for ownerships and checkpoints.
//!
//! They all lie on one shard. A blob is small enough for a row, so none has a payload.
//!
//! # Invariants
//!
//! - No two changes give the same [`Properties::etag`], even to a name that is used again.
//! - A container's rows lie under its id, which is never used again. Deleting it hides them at once.
//! - A lease expires or breaks by the time of the command or read that meets it, with no timer.

mod change;
mod checkpoints;
mod command;
mod lease;
mod read;
mod refusal;

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use tercet_model::Timestamp;

pub(crate) use self::change::apply;
pub(crate) use self::checkpoints::{CheckpointRow, checkpoints};
pub use self::command::{Action, Command, Conditions, Tags, Target, check_metadata};
pub use self::lease::{Lease, LeaseAction, LeaseState};
pub use self::read::{Found, Listing, Page};
pub(crate) use self::read::{find, list};
pub use self::refusal::Refusal;

pub const MAX_BLOB_BYTES: usize = 64 << 10;
/// The names and values of a blob's metadata, and also those of its headers.
pub const MAX_METADATA_BYTES: usize = 8 << 10;
pub const MAX_NAME_LEN: usize = 1024;
pub const MAX_CONTAINERS: u64 = 1000;
/// Of all blobs, each counted as its name, metadata, headers and body, but at least as 1 KiB.
pub const MAX_STORED_BYTES: u64 = 1 << 30;

/// Values by name.
pub type Texts = BTreeMap<String, String>;
pub type Outcome<T> = Result<T, Refusal>;

/// All that there is to a container, and to a blob but for its body.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Properties {
    /// Changes with all but the lease.
    #[n(0)]
    pub etag: u64,
    #[n(1)]
    pub created: Timestamp,
    #[n(2)]
    pub modified: Timestamp,
    #[n(3)]
    pub metadata: Texts,
    /// Those of HTTP that describe the body.
    #[n(4)]
    pub headers: Texts,
    #[n(5)]
    pub len: u64,
    #[n(6)]
    pub lease: Option<Lease>,
}

#[derive(Clone, Encode, Decode)]
pub(crate) struct ContainerRow {
    #[n(0)]
    id: u64,
    #[n(1)]
    properties: Properties,
    /// Its part of [`Account::bytes`].
    #[n(2)]
    bytes: u64,
}

#[derive(Default, Encode, Decode)]
pub(crate) struct Account {
    #[n(0)]
    last_etag: u64,
    #[n(1)]
    containers: u64,
    #[n(2)]
    bytes: u64,
}

fn size_of_texts(texts: &Texts) -> usize {
    texts.iter().map(|(name, value)| name.len() + value.len()).sum()
}
