//! Fits the store and the engine to openraft.

mod entry;
mod log;
mod machine;
mod table;
#[cfg(test)]
mod tests;

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::type_config::alias::{EntryOf, MembershipOf, StoredMembershipOf};
use openraft::{EmptyNode, SnapshotPolicy};
use tercet_engine::Reply;
use tercet_model::{NodeId, Result};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

pub(crate) use self::entry::{Attachment, Proposal, decode_entry, encode_entry, snapshot_meta};
pub(crate) use self::log::MAX_PROPOSAL_BYTES;
pub(crate) use self::log::RaftLog;
pub(crate) use self::machine::{Machine, SnapshotData};
pub(crate) use self::table::{Reader, Writer};

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Proposal,
        R = Result<Reply>,
        NodeId = ReplicaId,
        Node = EmptyNode,
        Responder<T> = Responder<T>,
);

pub(crate) type Raft = openraft::Raft<Types, Machine>;
pub(crate) type Entry = EntryOf<Types>;
pub(crate) type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, ReplicaId>;
pub(crate) type LogId = openraft::LogId<LeaderId>;
pub(crate) type Vote = openraft::Vote<LeaderId>;
pub(crate) type Membership = MembershipOf<Types>;
pub(crate) type StoredMembership = StoredMembershipOf<Types>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;

/// Raft's name for a replica: its node and its log's incarnation. A node that loses a log thereby
/// becomes a stranger to the group, instead of a voter that has forgotten its promises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ReplicaId(pub u64);

impl ReplicaId {
    pub(crate) fn new(node: NodeId, incarnation: u32) -> Self {
        Self(u64::from(node.0) << 32 | u64::from(incarnation))
    }

    pub(crate) fn node(self) -> NodeId {
        NodeId((self.0 >> 32) as u32)
    }
}

impl From<u64> for ReplicaId {
    fn from(id: u64) -> Self {
        Self(id)
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:08x}", self.node(), self.0 as u32)
    }
}

/// Carries a proposal's outcome back. It holds the proposal's admission for as long as Raft holds
/// the proposal, even if the proposer has given up.
pub(crate) struct Responder<T> {
    pub outcome: oneshot::Sender<T>,
    pub _admission: OwnedSemaphorePermit,
}

impl<T: Send + 'static> openraft::raft::responder::Responder<Types, T> for Responder<T> {
    fn on_complete(self, outcome: T) {
        _ = self.outcome.send(outcome);
    }
}

/// How long a majority's answer lets a leader take writes, and binds a follower to its leader.
pub(crate) const LEASE: Duration = Duration::from_millis(800);

pub(crate) fn settings() -> Arc<openraft::Config> {
    let lease = LEASE.as_millis() as u64;
    let settings = openraft::Config {
        heartbeat_interval: 100,
        // A follower campaigns after the maximum plus a time drawn from this range.
        election_timeout_min: lease / 2,
        election_timeout_max: lease,
        // It would silence a leader as soon as its lease lapses, which on an overloaded node turns slow
        // answers into elections. `replica::upkeep` is more patient.
        quorum_loss_probe_interval: None,
        enable_pre_vote: Some(true),
        // A restarted leader would unseat its successor.
        enable_leader_restore: Some(false),
        // A follower may drop a write that it had confirmed; `replica::doubt` makes that safe.
        allow_log_reversion: Some(true),
        backoff: Some("10ms 20ms ...200ms".into()),
        // The shard's upkeep decides these by bytes; openraft can only count entries.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        max_payload_entries: 1024,
        ..Default::default()
    };
    Arc::new(settings.validate().expect("the settings are constants"))
}

/// Runs a call to the store that may wait for the disk.
pub(crate) async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tercet_threads::spawn_blocking(tercet_threads::Need::Disk, call).await?
}

pub(crate) fn leader_id(term: u64, leader: u64) -> LeaderId {
    LeaderId { term, node_id: ReplicaId(leader) }
}

fn stored_id(id: LogId) -> tercet_store::LogId {
    tercet_store::LogId { term: id.leader_id.term, leader: id.leader_id.node_id.0, index: id.index }
}

pub(crate) fn raft_id(id: tercet_store::LogId) -> LogId {
    LogId::new(leader_id(id.term, id.leader), id.index)
}
