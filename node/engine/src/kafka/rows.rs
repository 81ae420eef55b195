//! What is stored of a group. A heartbeat reads two small rows, however large the group is.

use std::collections::BTreeSet;
use std::time::Duration;

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use tercet_model::{GroupName, HubName, Result, Timestamp};

use super::{Allotment, MemberId};
use crate::{Table, keys};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Group {
    #[n(0)]
    pub name: GroupName,
    /// As clients spell it.
    #[n(1)]
    pub id: String,
    #[n(2)]
    pub phase: Phase,
    #[n(3)]
    pub generation: i32,
    #[n(4)]
    pub protocol_type: String,
    #[n(5)]
    pub protocol: String,
    #[n(6)]
    pub leader: Option<MemberId>,
    /// When its timer is due, if it is set.
    #[n(7)]
    pub(super) timer: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Phase {
    /// Since its last member left, or its last commit.
    #[n(0)]
    Empty(#[n(0)] Timestamp),
    /// Waits until then for every member to join.
    #[n(1)]
    Joining(#[n(0)] Timestamp),
    /// Waits until then for the leader's assignment.
    #[n(2)]
    Syncing(#[n(0)] Timestamp),
    #[n(3)]
    Stable,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Member {
    #[n(0)]
    pub id: MemberId,
    #[n(1)]
    pub instance: Option<String>,
    #[n(2)]
    pub client_id: String,
    #[n(3)]
    pub host: String,
    #[n(4)]
    pub session_timeout: Duration,
    #[n(5)]
    pub(super) rebalance_timeout: Duration,
    #[n(6)]
    pub heard: Timestamp,
    /// For the end of the present phase. Meanwhile it sends no heartbeats, and does not expire.
    #[n(7)]
    pub(super) is_waiting: bool,
    /// Best first.
    #[n(8)]
    pub(super) protocols: Vec<String>,
    /// Of what it has said in joining.
    #[n(9)]
    pub(super) size: usize,
}

impl Member {
    pub(super) fn expiry(&self) -> Option<Timestamp> {
        (!self.is_waiting).then(|| self.heard + self.session_timeout)
    }
}

/// The large parts of a member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Papers {
    #[n(0)]
    pub(super) protocols: Vec<(String, ByteVec)>,
    #[n(1)]
    pub hubs: Vec<HubName>,
    #[n(2)]
    pub allotment: Allotment,
}

impl Papers {
    /// What the member has said for `protocol`.
    pub fn metadata(&self, protocol: &str) -> Option<&[u8]> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, said)| &said[..])
    }

    /// Its part of the group's [`scope`](super::scope).
    pub(super) fn scope(&self) -> BTreeSet<Option<String>> {
        let unknown = self.hubs.is_empty().then_some(None);
        self.hubs.iter().map(|hub| Some(hub.folded())).chain(unknown).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Description {
    #[n(0)]
    pub group: Group,
    #[n(1)]
    pub members: Vec<(Member, Papers)>,
    /// Those in which it has committed offsets.
    #[n(2)]
    pub hubs: Vec<HubName>,
}

/// In the order in which their ids were issued.
pub(super) fn members(table: &dyn Table, group: &GroupName) -> Result<Vec<Member>> {
    keys::kafka_members(group).scan(table).map(|row| Ok(row?.1)).collect()
}

pub(super) fn papers(table: &dyn Table, group: &GroupName, member: MemberId) -> Result<Papers> {
    Ok(keys::kafka_papers(group, member).get(table)?.unwrap_or_default())
}

pub(super) fn hubs(table: &dyn Table, group: &GroupName) -> Result<Vec<HubName>> {
    keys::kafka_hubs(group).scan(table).map(|row| Ok(row?.1)).collect()
}
