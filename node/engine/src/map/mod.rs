//! The map: which nodes there are, and which of them hold each shard.
//!
//! It is one row of the catalog, and is replaced as a whole. It records intent: each group's leader
//! moves its replicas towards it, and reports when it has arrived.
//!
//! # Invariants
//!
//! - A node is given a replica only in a zone where the shard has no other.
//! - A node stays among a shard's holders until the group has committed a membership without it.
//! - Shards are never removed, and the id of a node is never used again.

mod balance;
mod change;

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use tercet_model::{Error, ErrorKind, NodeId, Result, ShardId};

pub use self::balance::Presence;
use crate::context::Context;
use crate::table::{Table, TableMut};
use crate::{Effect, keys};

/// The replicas of a shard, in a cluster that has as many zones.
pub const FULL_COPIES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Map {
    /// 0 for the draft that a node makes from its configuration.
    #[n(0)]
    pub version: u64,
    /// Random. Tells this cluster from another that was founded under the same name. See
    /// [`are_kin`].
    #[n(1)]
    pub lineage: u64,
    #[n(2)]
    pub nodes: BTreeMap<NodeId, Member>,
    /// Those of the nodes that are to hold nothing.
    #[n(3)]
    pub draining: BTreeSet<NodeId>,
    #[n(4)]
    pub removed: BTreeSet<NodeId>,
    /// How many replicas each shard should have.
    #[n(5)]
    pub copies: usize,
    /// How many shards of each kind the cluster was founded with.
    #[n(6)]
    pub first_shards: u32,
    /// By id.
    #[n(7)]
    pub shards: Vec<Placement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Member {
    #[n(0)]
    pub id: NodeId,
    #[n(1)]
    pub zone: String,
    #[n(2)]
    pub client_address: String,
    #[n(3)]
    pub peer_address: String,
    #[n(4)]
    pub kafka_address: Option<String>,
}

/// Where one shard belongs.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Placement {
    #[n(0)]
    pub kind: ShardKind,
    #[n(1)]
    pub voters: BTreeSet<NodeId>,
    /// The voter that leads while all is well.
    #[n(2)]
    pub leader: NodeId,
    /// Former voters, whose replicas the group may still need.
    #[n(3)]
    pub leaving: BTreeSet<NodeId>,
    #[n(4)]
    pub phase: Phase,
    /// Those of the voters that may still be copying the shard.
    #[n(5)]
    #[cbor(default)]
    pub arriving: BTreeSet<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum ShardKind {
    /// Every node that is no voter follows it without a vote.
    #[n(0)]
    Catalog,
    #[n(1)]
    Hubs,
    /// Apart from the hubs, so that their large batches never delay a lock.
    #[n(2)]
    Queues,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Phase {
    /// The group is not known to exist.
    #[n(0)]
    Founding,
    #[n(1)]
    Moving,
    /// The group has committed these voters.
    #[n(2)]
    Settled,
}

impl Placement {
    /// The nodes that keep a replica.
    pub fn holders(&self) -> impl Iterator<Item = NodeId> {
        self.voters.union(&self.leaving).copied()
    }
}

impl Map {
    pub fn placement(&self, shard: ShardId) -> Option<&Placement> {
        self.shards.get(shard.0 as usize)
    }

    pub fn placements(&self) -> impl Iterator<Item = (ShardId, &Placement)> {
        (0..).map(ShardId).zip(&self.shards)
    }

    /// Whether `node` keeps a replica of `shard`.
    pub fn holds(&self, node: NodeId, shard: ShardId) -> bool {
        let is_holder = |placement: &Placement| placement.holders().any(|holder| holder == node);
        shard == ShardId::CATALOG || self.placement(shard).is_some_and(is_holder)
    }

    /// How many groups count on `node`, or still may.
    pub fn replica_count(&self, node: NodeId) -> usize {
        self.shards.iter().flat_map(Placement::holders).filter(|&holder| holder == node).count()
    }

    /// The shards in which a new hub, queue or topic may be put.
    pub fn open_shards(&self, kind: ShardKind) -> Vec<ShardId> {
        let of_kind = self.placements().filter(|(_, placement)| placement.kind == kind);
        of_kind.map(|(id, _)| id).filter(|&id| self.is_open(id)).collect()
    }

    /// Whether a shard may hold data. One that was added does not until it is known to be founded.
    pub fn is_open(&self, shard: ShardId) -> bool {
        shard.0 <= 2 * self.first_shards
            || self.placement(shard).is_some_and(|placement| placement.phase != Phase::Founding)
    }

    /// One of the first shards for queues. The same `turn` gives the same one for good.
    pub fn first_queue_shard(&self, turn: impl FnOnce(u32) -> u32) -> ShardId {
        ShardId(1 + self.first_shards + turn(self.first_shards))
    }

    /// How many shards there are for hubs, and also for queues and topics.
    pub fn shard_count(&self) -> u32 {
        self.shards.len() as u32 / 2
    }

    /// The zones of the nodes that are not draining.
    pub fn zones(&self) -> BTreeSet<&str> {
        self.active().map(|member| &*member.zone).collect()
    }

    fn active(&self) -> impl Iterator<Item = &Member> {
        self.nodes.values().filter(|member| !self.draining.contains(&member.id))
    }
}

/// The catalog's map. A new cluster has none for a moment.
pub fn stored(table: &dyn Table) -> Result<Option<Map>> {
    keys::map().get(table)
}

/// Nodes that are restored apart can agree only on a lineage that follows from the backup. It takes
/// these bits. The first change of the map adds random ones, which tell two restores of it apart.
pub const RESTORED_LINEAGE: u64 = u32::MAX as u64;

/// Whether nodes with these lineages belong to one cluster.
pub fn are_kin(one: u64, other: u64) -> bool {
    one == other || one.min(other) == one.max(other) & RESTORED_LINEAGE
}

/// For the catalog of a new cluster that is restored from another's.
pub fn overwrite(table: &mut dyn TableMut, map: &Map) {
    keys::map().put(table, map);
}

pub(crate) fn replace(cx: &mut Context<'_>, map: &Map) -> Result<()> {
    if stored(cx.table)?.is_some_and(|old| old.version + 1 != map.version) {
        return Err(Error::new(ErrorKind::Conflict, "the cluster's nodes have just changed"));
    }
    keys::map().put(cx.table, map);
    cx.effects.push(Effect::Redrawn);
    Ok(())
}
