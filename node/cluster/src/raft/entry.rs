//! The stored form of Raft's entries and memberships, which is also their form between nodes.
//!
//! An entry's body is one byte for its kind, followed by CBOR.

use std::collections::BTreeSet;
use std::{fmt, io};

use bytes::Bytes;
use minicbor::{Decode, Encode};
use openraft::EntryPayload;
use openraft::type_config::alias::SnapshotMetaOf;
use tercet_engine::{Command, VERSION, decode, encode};
use tercet_model::Timestamp;
use tercet_store::Payload;

use super::{Entry, LogId, Membership, ReplicaId, StoredMembership, Types, raft_id, stored_id};

const BLANK: u8 = 0;
const MEMBERSHIP: u8 = 1;
const PROPOSAL: u8 = 2;

/// A command with the leader's time, and its payload.
#[derive(Debug)]
pub(crate) struct Proposal {
    body: Bytes,
    attachment: Attachment,
}

#[derive(Debug)]
pub(crate) enum Attachment {
    None,
    Loaded(Payload),
    /// Not read, because the entry is only to be applied.
    LeftInLog,
}

impl From<Option<Payload>> for Attachment {
    fn from(payload: Option<Payload>) -> Self {
        payload.map_or(Self::None, Self::Loaded)
    }
}

#[derive(Encode, Decode)]
struct Stamped<C> {
    /// That of the engine's rules.
    #[n(0)]
    version: u32,
    #[n(1)]
    now: Timestamp,
    #[n(2)]
    command: C,
}

impl Proposal {
    pub(crate) fn new(now: Timestamp, command: &Command, payload: Option<Payload>) -> Self {
        let body = body(PROPOSAL, &Stamped { version: VERSION, now, command });
        Self { body, attachment: payload.into() }
    }

    /// The version of its rules, its time and its command.
    pub(super) fn open(&self) -> io::Result<(u32, Timestamp, Command)> {
        let Stamped { version, now, command } =
            decode(&self.body[1..]).map_err(io::Error::other)?;
        if version > VERSION {
            return Err(io::Error::other("an entry comes from a later version; upgrade this node"));
        }
        Ok((version, now, command))
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a command of {} bytes", self.body.len())
    }
}

/// An entry's body and payload. Panics if it was read without its payload.
pub(crate) fn encode_entry(entry: Entry) -> (Bytes, Option<Payload>) {
    match entry.payload {
        EntryPayload::Blank => (Bytes::from_static(&[BLANK]), None),
        EntryPayload::Membership(members) => (body(MEMBERSHIP, &Members::from(&members)), None),
        EntryPayload::Normal(Proposal { body, attachment }) => match attachment {
            Attachment::None => (body, None),
            Attachment::Loaded(payload) => (body, Some(payload)),
            Attachment::LeftInLog => panic!("entry {} was read without its payload", entry.log_id),
        },
    }
}

pub(crate) fn decode_entry(
    log_id: LogId,
    body: Bytes,
    attachment: Attachment,
) -> io::Result<Entry> {
    let payload = match body.first() {
        Some(&BLANK) => EntryPayload::Blank,
        Some(&MEMBERSHIP) => EntryPayload::Membership(
            decode::<Members>(&body[1..]).map_err(io::Error::other)?.into(),
        ),
        Some(&PROPOSAL) => EntryPayload::Normal(Proposal { body, attachment }),
        _ => return Err(io::Error::other(format!("entry {log_id} is of an unknown kind"))),
    };
    Ok(Entry { log_id, payload })
}

fn body(kind: u8, content: &impl Encode<()>) -> Bytes {
    [&[kind], &encode(content)[..]].concat().into()
}

#[derive(Encode, Decode)]
struct Members {
    /// Two sets while the membership changes, otherwise one.
    #[n(0)]
    voters: Vec<Vec<u64>>,
    #[n(1)]
    all: Vec<u64>,
}

impl From<&Membership> for Members {
    fn from(members: &Membership) -> Self {
        let numbers = |set: &BTreeSet<ReplicaId>| set.iter().map(|id| id.0).collect();
        Self {
            voters: members.get_joint_config().iter().map(numbers).collect(),
            all: members.nodes().map(|(id, _)| id.0).collect(),
        }
    }
}

impl From<Members> for Membership {
    fn from(Members { voters, all }: Members) -> Self {
        let ids = |numbers: Vec<u64>| numbers.into_iter().map(ReplicaId).collect::<BTreeSet<_>>();
        Self::new_with_defaults(voters.into_iter().map(ids).collect(), ids(all))
    }
}

pub(super) fn encode_membership(stored: &StoredMembership) -> Bytes {
    encode(&(stored.log_id().map(stored_id), Members::from(stored.membership()))).into()
}

/// Raft's description of a state that has applied `last`, with `membership` as it is stored.
pub(crate) fn snapshot_meta(
    last: Option<LogId>,
    membership: &[u8],
) -> io::Result<SnapshotMetaOf<Types>> {
    let mut last_membership = StoredMembership::default();
    if !membership.is_empty() {
        let (id, members): (Option<_>, Members) = decode(membership).map_err(io::Error::other)?;
        last_membership = StoredMembership::new(id.map(raft_id), members.into());
    }
    Ok(openraft::SnapshotMeta { last_log_id: last, last_membership })
}
