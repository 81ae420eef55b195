//! The catalog: which hubs and groups exist, and what the shards have yet to do about it.
//!
//! A change is recorded together with one [`Intent`] for each shard that it concerns. Intents wait
//! here, in order, until the shard has fulfilled them.

use minicbor::{Decode, Encode};
use tercet_model::limits::{MAX_GROUPS, MAX_HUBS, MAX_PARTITIONS};
use tercet_model::{
    Error, ErrorKind, Group, GroupId, GroupName, Hub, HubId, HubName, MaxAge, MaxBytes, Result,
    Retention, ShardId, Timestamp,
};

use crate::table::{Table, TableMut};
use crate::{Intent, Reply, keys};

const DEFAULT_GROUP: GroupId = GroupId(0);

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Command {
    #[n(0)]
    CreateHub {
        #[n(0)]
        name: HubName,
        #[n(1)]
        partition_count: u32,
        #[n(2)]
        retention: Retention,
        /// The shards that may hold its partitions; at least one.
        #[n(3)]
        shards: Vec<ShardId>,
        /// Tells a retry from another attempt to use the name.
        #[n(4)]
        request: Option<u64>,
    },
    #[n(1)]
    UpdateHub {
        #[n(0)]
        name: HubName,
        #[n(1)]
        max_age: Option<MaxAge>,
        #[n(2)]
        max_bytes: Option<MaxBytes>,
    },
    #[n(2)]
    DeleteHub(#[n(0)] HubName, #[n(1)] Option<HubId>),
    #[n(3)]
    CreateGroup {
        #[n(0)]
        hub: HubName,
        #[n(1)]
        name: GroupName,
        #[n(2)]
        request: Option<u64>,
    },
    #[n(4)]
    DeleteGroup(#[n(0)] HubName, #[n(1)] GroupName),
    /// The shard has fulfilled the intent with this sequence number.
    #[n(5)]
    Settle(#[n(0)] ShardId, #[n(1)] u64),
}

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

pub(crate) fn apply(table: &mut dyn TableMut, now: Timestamp, command: Command) -> Result<Reply> {
    let totals = keys::catalog_totals().get(table)?.unwrap_or_default();
    let mut catalog = Catalog { table, totals, now };
    let reply = match command {
        Command::CreateHub { name, partition_count, retention, shards, request } => {
            catalog.create_hub(name, partition_count, retention, shards, request).map(Reply::Hub)
        }
        Command::UpdateHub { name, max_age, max_bytes } => {
            catalog.update_hub(&name, max_age, max_bytes).map(Reply::Hub)
        }
        Command::DeleteHub(name, id) => catalog.delete_hub(&name, id).map(Reply::Hub),
        Command::CreateGroup { hub, name, request } => {
            catalog.create_group(&hub, name, request).map(Reply::Group)
        }
        Command::DeleteGroup(hub, name) => catalog.delete_group(&hub, &name).map(|()| Reply::Done),
        Command::Settle(shard, sequence) => {
            keys::intents(shard).and(sequence.to_be_bytes()).delete(catalog.table);
            Ok(Reply::Done)
        }
    }?;
    keys::catalog_totals().put(catalog.table, &catalog.totals);
    Ok(reply)
}

struct Catalog<'a> {
    table: &'a mut dyn TableMut,
    totals: Totals,
    now: Timestamp,
}

impl Catalog<'_> {
    fn create_hub(
        &mut self,
        name: HubName,
        partition_count: u32,
        retention: Retention,
        mut shards: Vec<ShardId>,
        request: Option<u64>,
    ) -> Result<Hub> {
        if !(1..=MAX_PARTITIONS).contains(&partition_count) {
            let message =
                format!("a hub has 1 to {MAX_PARTITIONS} partitions, not {partition_count}");
            return Err(Error::invalid(message));
        }
        if let Some(row) = keys::hub(&name).get(self.table)? {
            return as_retry(request, row.request, format!("hub {}", row.hub.name))
                .map(|()| row.hub);
        }
        if self.totals.hubs >= MAX_HUBS {
            let message = format!("the cluster has {MAX_HUBS} hubs, which is the limit");
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        // Hubs with few partitions would otherwise all crowd the first shard.
        let first_shard = self.totals.last_hub as usize % shards.len();
        shards.rotate_left(first_shard);
        self.totals.hubs += 1;
        self.totals.last_hub += 1;
        let id = HubId(self.totals.last_hub);
        let hub = Hub {
            id,
            name,
            partition_count,
            retention,
            created: self.now,
            shards,
            capture: None,
            compaction: None,
            throughput: None,
        };
        let default = Group { id: DEFAULT_GROUP, name: GroupName::default(), created: self.now };
        keys::group(id, &default.name).put(self.table, &GroupRow { group: default, request: None });
        Ok(self.configure(HubRow { hub, request }))
    }

    fn update_hub(
        &mut self,
        name: &HubName,
        max_age: Option<MaxAge>,
        max_bytes: Option<MaxBytes>,
    ) -> Result<Hub> {
        let mut row = hub_row(self.table, name)?;
        let retention = &mut row.hub.retention;
        retention.max_age = max_age.unwrap_or(retention.max_age);
        retention.max_bytes = max_bytes.unwrap_or(retention.max_bytes);
        Ok(self.configure(row))
    }

    fn configure(&mut self, row: HubRow) -> Hub {
        let hub = &row.hub;
        keys::hub(&hub.name).put(self.table, &row);
        self.intend(hub, |shard| Intent::ConfigureHub {
            hub: hub.id,
            partitions: hub.partitions_on(shard).collect(),
            retention: hub.retention,
        });
        row.hub
    }

    fn delete_hub(&mut self, name: &HubName, id: Option<HubId>) -> Result<Hub> {
        let hub = hub(self.table, name, id)?;
        for group in groups(self.table, &hub)? {
            keys::group(hub.id, &group.name).delete(self.table);
        }
        keys::hub(name).delete(self.table);
        self.totals.hubs -= 1;
        self.intend(&hub, |_| Intent::DeleteHub(hub.id));
        Ok(hub)
    }

    fn create_group(
        &mut self,
        hub: &HubName,
        name: GroupName,
        request: Option<u64>,
    ) -> Result<Group> {
        let hub = hub_row(self.table, hub)?.hub;
        if let Some(row) = keys::group(hub.id, &name).get(self.table)? {
            let what = format!("consumer group {} of hub {}", row.group.name, hub.name);
            return as_retry(request, row.request, what).map(|()| row.group);
        }
        if groups(self.table, &hub)?.len() >= MAX_GROUPS {
            let message = format!("hub {} has {MAX_GROUPS} groups, which is the limit", hub.name);
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        self.totals.last_group += 1;
        let group = Group { id: GroupId(self.totals.last_group), name, created: self.now };
        let row = GroupRow { group, request };
        keys::group(hub.id, &row.group.name).put(self.table, &row);
        Ok(row.group)
    }

    fn delete_group(&mut self, hub: &HubName, name: &GroupName) -> Result<()> {
        let hub = hub_row(self.table, hub)?.hub;
        let group = group(self.table, &hub, name)?;
        if group.id == DEFAULT_GROUP {
            return Err(Error::invalid(format!("the group {name} cannot be deleted")));
        }
        keys::group(hub.id, name).delete(self.table);
        self.intend(&hub, |_| Intent::DeleteGroup(hub.id, group.id));
        Ok(())
    }

    fn intend(&mut self, hub: &Hub, intent: impl Fn(ShardId) -> Intent) {
        self.totals.last_intent += 1;
        let sequence = self.totals.last_intent;
        for shard in hub.used_shards() {
            let key = keys::intents(shard).and(sequence.to_be_bytes());
            key.put(self.table, &(sequence, intent(shard)));
        }
    }
}

/// Succeeds if the request that finds `what` in its way is the one that made it.
fn as_retry(request: Option<u64>, made_by: Option<u64>, what: String) -> Result<()> {
    if request.is_some() && request == made_by {
        return Ok(());
    }
    Err(Error::new(ErrorKind::AlreadyExists, format!("{what} already exists")))
}
