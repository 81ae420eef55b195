//! The catalog: which hubs and groups exist, and what the shards have yet to do about it.
//!
//! A change is recorded together with one [`Intent`] for each shard that it concerns. Intents wait
//! here, in order, until the shard has fulfilled them.

mod change;
mod command;

use minicbor::{Decode, Encode};
use tercet_model::{
    Error, ErrorKind, Group, GroupName, Hub, HubId, HubName, Result, ShardId, Throughput,
};

pub(crate) use self::change::apply;
pub use self::command::{Command, Features};
use crate::table::Table;
use crate::{Intent, keys};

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
    let missing = || {
        Error::new(
            ErrorKind::HubNotFound,
            format!("there is no hub named {name}; check the name, or create it"),
        )
    };
    keys::hub(name).get(table)?.ok_or_else(missing)
}
