//! The catalog: which hubs, groups, queues and topics exist, and what the shards have yet to do about it.
//!
//! A change is recorded together with one [`Intent`] for each shard that it concerns. Intents wait
//! here, in order, until the shard has fulfilled them.

pub mod access;
mod change;
mod command;
pub mod entities;
pub mod notes;
mod offline;

use minicbor::{Decode, Encode};
use tercet_model::{
    Error, ErrorKind, Group, GroupName, Hub, HubId, HubName, Result, ShardId, Throughput, Timestamp,
};

pub(crate) use self::change::apply;
pub use self::command::{Command, Features};
pub(crate) use self::offline::{Counters, intend, overrule_hub};
use crate::context::Context;
use crate::table::{Table, TableMut};
use crate::{Intent, Reply, keys};

#[derive(Default, Encode, Decode)]
pub(crate) struct Totals {
    #[n(0)]
    hubs: u64,
    #[n(1)]
    last_hub: u64,
    #[n(2)]
    last_group: u64,
    #[n(3)]
    last_intent: u64,
    #[n(4)]
    #[cbor(default)]
    entities: u64,
    #[n(5)]
    #[cbor(default)]
    last_entity: u64,
}

impl Totals {
    /// Records what each of the `shards` must do about one change.
    fn intend(
        &mut self,
        table: &mut dyn TableMut,
        shards: impl Iterator<Item = ShardId>,
        intent: impl Fn(ShardId) -> Intent,
    ) {
        self.last_intent += 1;
        for shard in shards {
            let key = keys::intents(shard).and(self.last_intent.to_be_bytes());
            key.put(table, &(self.last_intent, intent(shard)));
        }
    }
}

pub(crate) fn apply_to_entities(cx: &mut Context<'_>, command: entities::Command) -> Result<Reply> {
    entities::Entities::apply(cx, command)
}

#[derive(Encode, Decode)]
pub(crate) struct HubRow {
    #[n(0)]
    hub: Hub,
    #[n(1)]
    request: Option<u64>,
    #[n(2)]
    #[cbor(default)]
    earlier_partition_counts: Vec<u32>,
    /// When it last gained partitions.
    #[n(3)]
    grown: Option<Timestamp>,
}

#[derive(Encode, Decode)]
pub(crate) struct GroupRow {
    #[n(0)]
    group: Group,
    #[n(1)]
    request: Option<u64>,
}

/// The hub called `name`, which must have `id` if that is given.
pub fn hub(table: &dyn Table, name: &HubName, id: Option<HubId>) -> Result<Hub> {
    let hub = hub_row(table, name)?.hub;
    if id.is_some_and(|id| id != hub.id) {
        let message = format!("hub {name} has been deleted, and another created in its place");
        return Err(Error::new(ErrorKind::HubNotFound, message));
    }
    Ok(hub)
}

/// The numbers of partitions that `hub` has grown out of.
pub fn earlier_partition_counts(table: &dyn Table, hub: &Hub) -> Result<Vec<u32>> {
    Ok(hub_row(table, &hub.name)?.earlier_partition_counts)
}

/// Up to `limit` hubs, from the name `first` on.
pub fn hubs(table: &dyn Table, first: Option<&HubName>, limit: usize) -> Result<Vec<Hub>> {
    let rows = keys::hubs().scan_from(table, first.map(HubName::folded).unwrap_or_default());
    rows.take(limit).map(|row| Ok(row?.1.hub)).collect()
}

pub fn group(table: &dyn Table, hub: &Hub, name: &GroupName) -> Result<Group> {
    keys::group(hub.id, name).get(table)?.map(|row| row.group).ok_or_else(|| {
        let message = format!("hub {} has no consumer group {name}; create it first", hub.name);
        Error::new(ErrorKind::GroupNotFound, message)
    })
}

/// The number of the request that created a group.
pub fn group_request(table: &dyn Table, hub: &Hub, name: &GroupName) -> Result<Option<u64>> {
    Ok(keys::group(hub.id, name).get(table)?.and_then(|row| row.request))
}

pub fn groups(table: &dyn Table, hub: &Hub) -> Result<Vec<Group>> {
    keys::groups(hub.id).scan(table).map(|row| Ok(row?.1.group)).collect()
}

/// The limit on all hubs together.
pub fn cluster_throughput(table: &dyn Table) -> Result<Option<Throughput>> {
    Ok(keys::cluster_throughput().get(table)?.flatten())
}

/// The sequence number of the latest intent for any shard.
pub fn last_intent(table: &dyn Table) -> Result<u64> {
    Ok(keys::catalog_totals().get(table)?.unwrap_or_default().last_intent)
}

/// The oldest intent that `shard` is not known to have fulfilled, with its sequence number.
pub fn next_intent(table: &dyn Table, shard: ShardId) -> Result<Option<(u64, Intent)>> {
    keys::intents(shard).scan(table).next().map(|row| Ok(row?.1)).transpose()
}

fn hub_row(table: &dyn Table, name: &HubName) -> Result<HubRow> {
    if let Some(row) = keys::hub(name).get(table)? {
        return Ok(row);
    }
    let message = match keys::entity(None, &name.folded()).get(table)? {
        Some(row) => format!("{name} is a {}, not a hub", row.entity.kind),
        None => format!("there is no hub named {name}; check the name, or create it"),
    };
    Err(Error::new(ErrorKind::HubNotFound, message))
}
