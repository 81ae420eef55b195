//! Gives the catalog and the shards the same consumer groups, with checkpoints that can be read from.

use std::collections::BTreeMap;

use tercet_model::{ErrorKind, GroupId, Hub, HubId, Offset, PartitionId, Result};

use super::{Finding, Salvage, Shards};
use crate::catalog::{self, Counters};
use crate::table::Table;
use crate::{Command, Intent, hubs, keys};

impl<S: Shards> Salvage<'_, S> {
    pub(super) fn reconcile_groups(&mut self) -> Result<()> {
        let hubs = self.in_catalog(|table| catalog::hubs(table, None, usize::MAX))?;
        hubs.iter().try_for_each(|hub| self.reconcile_groups_of(hub))
    }

    fn reconcile_groups_of(&mut self, hub: &Hub) -> Result<()> {
        let mut held = self.shards.change(hub.group_shard(), |table| held_groups(table, hub.id))?;
        let last = held.last_key_value().map_or(0, |(id, _)| id.0);
        self.in_catalog(|table| {
            let counters = Counters::load(table)?;
            Counters { group: counters.group.max(last), ..counters }.store(table)
        })?;
        for group in self.in_catalog(|table| catalog::groups(table, hub))? {
            if held.remove(&group.id) == Some(false) {
                let what = format!("group {} of hub {}", group.name, hub.name);
                self.findings.push(Finding::Deleted(what));
                self.change_catalog(catalog::Command::DeleteGroup(hub.name.clone(), group.name))?;
            }
        }
        for (id, _) in held.into_iter().filter(|&(_, is_live)| is_live) {
            if id.0 <= self.known.group {
                self.intend(hub.group_shard(), Intent::DeleteGroup(hub.id, id))?;
                continue;
            }
            let create = |name: &str| {
                let (hub, name) = (hub.name.clone(), name.parse()?);
                Ok(Command::Catalog(catalog::Command::CreateGroup { hub, name, request: None }))
            };
            let name = self.adopt("group", id.0, |counters| &mut counters.group, create)?;
            self.findings.push(Finding::Renamed(format!("group {name} of hub {}", hub.name)));
        }
        Ok(())
    }

    /// A checkpoint past the end would pass over the events that get those offsets next.
    pub(super) fn rewind_checkpoints(&mut self) -> Result<()> {
        for hub in self.in_catalog(|table| catalog::hubs(table, None, usize::MAX))? {
            let ends = (0..hub.partition_count).map(|id| self.end_of(&hub, id));
            let (ends, mut lost) = (ends.collect::<Result<Vec<_>>>()?, BTreeMap::new());
            self.shards.change(hub.group_shard(), |table| {
                let rows = keys::hub_checkpoints(hub.id).scan(table);
                for (key, offset) in rows.collect::<Result<Vec<_>>>()? {
                    let partition = keys::partition_of_checkpoint(&key);
                    let end = ends.get(partition as usize).copied().unwrap_or(0);
                    if offset > end {
                        let events = lost.entry(partition).or_insert(0);
                        *events = (offset - end).max(*events);
                        key.put(table, &end);
                    }
                }
                Ok(())
            })?;
            self.findings.extend(lost.into_iter().map(|(partition, events)| Finding::EventsLost {
                hub: hub.name.clone(),
                partition,
                events,
            }));
        }
        Ok(())
    }

    fn end_of(&mut self, hub: &Hub, id: PartitionId) -> Result<Offset> {
        match self.shards.change(hub.shard_of(id)?, |table| hubs::offsets(table, hub.id, id)) {
            Err(error) if error.kind() == ErrorKind::HubNotFound => Ok(0),
            offsets => Ok(offsets?.end),
        }
    }
}

/// The groups of a hub that have rows, each with whether it is live.
fn held_groups(table: &dyn Table, hub: HubId) -> Result<BTreeMap<GroupId, bool>> {
    let kinds = [
        (keys::hub_checkpoints(hub).range(), true),
        (keys::hub_places::<()>(hub).range(), true),
        (keys::hub_deleted_groups(hub).range(), false),
    ];
    let mut held = BTreeMap::new();
    for (range, is_live) in kinds {
        for row in table.scan(range) {
            held.insert(keys::group_of(&row?.0), is_live);
        }
    }
    Ok(held)
}
