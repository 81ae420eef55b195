//! Carries out the catalog's commands for hubs and groups.

use tercet_model::limits::{MAX_GROUPS, MAX_HUBS, MAX_PARTITIONS};
use tercet_model::{
    Error, ErrorKind, Group, GroupId, GroupName, Hub, HubId, HubName, MaxAge, MaxBytes, Result,
    Retention, ShardId, Switch, Throughput, Timestamp,
};

use super::{Command, Features, GroupRow, HubRow, Totals, access, group, groups, hub, hub_row};
use crate::table::TableMut;
use crate::{Effect, Intent, Reply, keys};

const DEFAULT_GROUP: GroupId = GroupId(0);

pub(crate) fn apply(
    table: &mut dyn TableMut,
    now: Timestamp,
    command: Command,
    effects: &mut Vec<Effect>,
) -> Result<Reply> {
    let totals = keys::catalog_totals().get(table)?.unwrap_or_default();
    let mut catalog = Catalog { table, totals, now, effects };
    let reply = match command {
        Command::CreateHub { name, partition_count, retention, shards, request, features } => {
            catalog
                .create_hub(name, partition_count, retention, shards, request, features)
                .map(Reply::Hub)
        }
        Command::UpdateHub {
            name,
            max_age,
            max_bytes,
            partition_count,
            features,
            routed_since,
        } => catalog
            .update_hub(&name, max_age, max_bytes, partition_count, features, routed_since)
            .map(Reply::Hub),
        Command::DeleteHub(name, id) => catalog.delete_hub(&name, id).map(Reply::Hub),
        Command::CreateGroup { hub, name, request } => {
            catalog.create_group(&hub, name, request).map(Reply::Group)
        }
        Command::DeleteGroup(hub, name) => catalog.delete_group(&hub, &name).map(|()| Reply::Done),
        Command::Settle(shard, sequence) => {
            keys::intents(shard).and(sequence.to_be_bytes()).delete(catalog.table);
            Ok(Reply::Done)
        }
        Command::ThrottleCluster(throughput) => {
            keys::cluster_throughput().put(catalog.table, &throughput);
            Ok(Reply::Done)
        }
        Command::Inflate(hub, units) => catalog.inflate(hub, units).map(|()| Reply::Done),
    }?;
    keys::catalog_totals().put(catalog.table, &catalog.totals);
    Ok(reply)
}

struct Catalog<'a> {
    table: &'a mut dyn TableMut,
    totals: Totals,
    now: Timestamp,
    effects: &'a mut Vec<Effect>,
}

impl Catalog<'_> {
    fn create_hub(
        &mut self,
        name: HubName,
        partition_count: u32,
        retention: Retention,
        mut shards: Vec<ShardId>,
        request: Option<u64>,
        features: Features,
    ) -> Result<Hub> {
        require_partition_count(partition_count)?;
        if let Some(row) = keys::hub(&name).get(self.table)? {
            return as_retry(request, row.request, format!("hub {}", row.hub.name))
                .map(|()| row.hub);
        }
        if let Some(row) = keys::entity(None, &name.folded()).get(self.table)? {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("{} has that name; choose another", row.entity),
            ));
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
        let mut hub = Hub {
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
        features.apply_to(&mut hub);
        let default = Group { id: DEFAULT_GROUP, name: GroupName::default(), created: self.now };
        keys::group(id, &default.name).put(self.table, &GroupRow { group: default, request: None });
        Ok(self.configure(HubRow {
            hub,
            request,
            earlier_partition_counts: Vec::new(),
            grown: None,
        }))
    }

    fn update_hub(
        &mut self,
        name: &HubName,
        max_age: Option<MaxAge>,
        max_bytes: Option<MaxBytes>,
        partition_count: Option<u32>,
        features: Features,
        routed_since: Option<Timestamp>,
    ) -> Result<Hub> {
        let mut row = hub_row(self.table, name)?;
        let was_compacted = row.hub.compaction.is_some();
        features.apply_to(&mut row.hub);
        if let Some(count) = partition_count.filter(|&count| count != row.hub.partition_count) {
            require_partition_count(count)?;
            let Hub { name, partition_count: present, compaction, .. } = &row.hub;
            if count < *present {
                let message = format!("hub {name} has {present} partitions, and cannot lose any");
                return Err(Error::invalid(message));
            } else if was_compacted && compaction.is_some() {
                return Err(Error::invalid(format!(
                    "hub {name} is compacted, and more partitions would part its keys from their \
                     stored events; copy it into a new hub"
                )));
            }
            row.earlier_partition_counts.push(*present);
            (row.hub.partition_count, row.grown) = (count, Some(self.now));
        }
        let may_hold_strays = row.grown.is_some_and(|grown| routed_since <= Some(grown));
        if may_hold_strays && !was_compacted && row.hub.compaction.is_some() {
            return Err(Error::invalid(format!(
                "hub {} cannot be compacted while it may hold events from before it grew, as later \
                 events of their keys would not replace them; wait until retention has removed \
                 them, or copy it into a new hub",
                row.hub.name
            )));
        }
        let retention = &mut row.hub.retention;
        retention.max_age = max_age.unwrap_or(retention.max_age);
        retention.max_bytes = max_bytes.unwrap_or(retention.max_bytes);
        Ok(self.configure(row))
    }

    fn inflate(&mut self, hub: Option<HubName>, units: u32) -> Result<()> {
        let step = |now: Option<Throughput>| now.filter(|now| now.units() == units)?.inflated();
        if let Some(name) = hub {
            let mut row = hub_row(self.table, &name)?;
            row.hub.throughput = step(row.hub.throughput).or(row.hub.throughput);
            self.save(&row);
        } else if let Some(inflated) = step(super::cluster_throughput(self.table)?) {
            keys::cluster_throughput().put(self.table, &Some(inflated));
        }
        Ok(())
    }

    fn save(&mut self, row: &HubRow) {
        keys::hub(&row.hub.name).put(self.table, row);
        self.effects.push(Effect::HubChanged(row.hub.id));
    }

    fn configure(&mut self, row: HubRow) -> Hub {
        let hub = &row.hub;
        self.save(&row);
        self.intend(hub, |shard| Intent::ConfigureHub {
            hub: hub.id,
            partitions: hub.partitions_on(shard).collect(),
            retention: hub.retention,
            partition_count: hub.partition_count,
            capture: hub.capture.clone().map(|capture| (hub.name.clone(), capture)),
            compaction: hub.compaction,
        });
        row.hub
    }

    fn delete_hub(&mut self, name: &HubName, id: Option<HubId>) -> Result<Hub> {
        let hub = hub(self.table, name, id)?;
        for group in groups(self.table, &hub)? {
            keys::group(hub.id, &group.name).delete(self.table);
        }
        access::forget_policies(self.table, &name.clone().into(), self.effects)?;
        access::forget_publishers(self.table, hub.id, self.now);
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
        self.totals.intend(self.table, hub.used_shards(), intent);
    }
}

impl Features {
    fn apply_to(self, hub: &mut Hub) {
        hub.capture = self.capture.map_or(hub.capture.take(), Switch::on);
        hub.compaction = self.compaction.map_or(hub.compaction, Switch::on);
        hub.throughput = self.throughput.map_or(hub.throughput, Switch::on);
    }
}

fn require_partition_count(count: u32) -> Result<()> {
    if (1..=MAX_PARTITIONS).contains(&count) {
        return Ok(());
    }
    Err(Error::invalid(format!("a hub has 1 to {MAX_PARTITIONS} partitions, not {count}")))
}

/// Succeeds if the request that finds `what` in its way is the one that made it.
pub(super) fn as_retry(request: Option<u64>, made_by: Option<u64>, what: String) -> Result<()> {
    if request.is_some() && request == made_by {
        return Ok(());
    }
    Err(Error::new(ErrorKind::AlreadyExists, format!("{what} already exists")))
}
