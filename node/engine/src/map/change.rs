//! What operators and groups change in the map. Each change is harmless to repeat.

use std::collections::BTreeSet;

use tercet_model::limits::{MAX_NODES, MAX_SHARDS};
use tercet_model::{Error, ErrorKind, NodeId, Result, ShardId};

use super::balance::Presences;
use super::{FULL_COPIES, Map, Member, Phase, Placement, Presence, ShardKind};

impl Map {
    /// The map of a new cluster. `members` is not empty.
    pub fn draft(members: impl IntoIterator<Item = Member>, first_shards: u32) -> Self {
        let mut map = Self {
            version: 0,
            lineage: 0,
            nodes: members.into_iter().map(|member| (member.id, member)).collect(),
            draining: BTreeSet::new(),
            removed: BTreeSet::new(),
            copies: 0,
            first_shards,
            shards: Vec::new(),
        };
        map.copies = map.zones().len().min(FULL_COPIES);
        let all_up = &|_| Presence::Up;
        map.place(ShardKind::Catalog, all_up);
        for kind in [ShardKind::Hubs, ShardKind::Queues] {
            (0..first_shards).for_each(|_| map.place(kind, all_up));
        }
        map
    }

    /// Takes a node in, or ends its draining. Until there are three zones, a new zone adds a replica
    /// to every shard.
    pub fn add_node(&mut self, member: Member) -> Result<()> {
        let id = member.id;
        if self.removed.contains(&id) {
            return Err(Error::invalid(format!(
                "node {id} was removed from this cluster; give the new node another id and an \
                 empty data folder"
            )));
        }
        let addresses = [&member.client_address, &member.peer_address];
        for other in self.nodes.values() {
            let has = |address| addresses.contains(&address);
            let clash = match other.id == id {
                true => !has(&other.peer_address),
                false => has(&other.client_address) || has(&other.peer_address),
            };
            if clash {
                let message = format!(
                    "the cluster has a node {} at {} already; give the new node an id and \
                     addresses of its own",
                    other.id, other.peer_address
                );
                return Err(Error::new(ErrorKind::AlreadyExists, message));
            }
        }
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&id) {
            let message = format!("a cluster has at most {MAX_NODES} nodes");
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        self.nodes.insert(id, member);
        self.draining.remove(&id);
        self.copies = self.copies.max(self.zones().len().min(FULL_COPIES));
        Ok(())
    }

    /// Has every replica moved off a node. Without `may_lose_a_zone` that must leave each shard with
    /// as many as it has.
    pub fn drain_node(&mut self, id: NodeId, may_lose_a_zone: bool) -> Result<()> {
        if self.removed.contains(&id) {
            return Ok(());
        }
        let zone = &self.member(id)?.zone;
        let others = self.active().filter(|member| member.id != id);
        let zones_left = others.map(|member| &member.zone).collect::<BTreeSet<_>>().len();
        if zones_left == 0 {
            return Err(Error::invalid(format!("node {id} is the last one; add another first")));
        } else if zones_left < self.copies && !may_lose_a_zone {
            let message = format!(
                "node {id} is the last one in zone {zone:?}, so data would be kept in {zones_left} \
                 of {FULL_COPIES} zones and would not outlast the loss of one; add another node first"
            );
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        self.copies = self.copies.min(zones_left);
        self.draining.insert(id);
        Ok(())
    }

    /// Forgets a node that has been drained.
    pub fn remove_node(&mut self, id: NodeId) -> Result<()> {
        if self.removed.contains(&id) {
            return Ok(());
        }
        self.member(id)?;
        if !self.draining.contains(&id) || self.replica_count(id) > 0 {
            let message =
                format!("node {id} has not been drained; drain it and wait until it is empty");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        self.nodes.remove(&id);
        self.draining.remove(&id);
        self.removed.insert(id);
        Ok(())
    }

    /// Adds shards until there are `count` for hubs, and as many for queues and topics.
    pub fn grow_to(&mut self, count: u32, presence: Presences<'_>) -> Result<()> {
        let present = self.shard_count();
        if !(present..=MAX_SHARDS).contains(&count) {
            return Err(Error::invalid(format!(
                "the number of shards is {present}, and can only be raised, up to {MAX_SHARDS}"
            )));
        }
        if count > present
            && self.filled(ShardKind::Hubs, BTreeSet::new(), presence).len() < self.copies
        {
            let message = "a new shard needs a node in each zone that is up and has room; see `tercet status`";
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        for _ in present..count {
            self.place(ShardKind::Hubs, presence);
            self.place(ShardKind::Queues, presence);
        }
        Ok(())
    }

    /// Notes that the group of `shard` has committed these `voters`, if they are still wanted.
    pub fn settle(&mut self, shard: ShardId, voters: &BTreeSet<NodeId>) {
        let placement = self.shards.get_mut(shard.0 as usize);
        if let Some(placement) = placement.filter(|placement| placement.voters == *voters) {
            placement.leaving.clear();
            placement.arriving.clear();
            placement.phase = Phase::Settled;
        }
    }

    pub fn member(&self, id: NodeId) -> Result<&Member> {
        let missing = || format!("the cluster has no node {id}; see `tercet node list`");
        self.nodes.get(&id).ok_or_else(|| Error::invalid(missing()))
    }

    fn place(&mut self, kind: ShardKind, presence: Presences<'_>) {
        let voters = self.filled(kind, BTreeSet::new(), presence);
        let turn = self.shards.len().saturating_sub(1) % voters.len();
        let leader = *voters.iter().nth(turn).expect("the turn is within the voters");
        let (leaving, arriving, phase) = (BTreeSet::new(), BTreeSet::new(), Phase::Founding);
        self.shards.push(Placement { kind, voters, leader, leaving, phase, arriving });
    }
}
