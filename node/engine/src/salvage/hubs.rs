//! Gives the catalog and the shards the same hubs.

use std::collections::{BTreeMap, BTreeSet};

use tercet_model::{Hub, HubId, PartitionId, Result, ShardId, Switch};

use super::{Finding, Salvage, Shards, deal};
use crate::catalog::{self, Features};
use crate::hubs::{self, Settings};
use crate::{Command, Intent};

/// What the shards have of a hub.
struct Held {
    partitions: Vec<(PartitionId, ShardId)>,
    /// The shard that has seen the most changes, with its settings.
    newest: (ShardId, Settings),
}

impl<S: Shards> Salvage<'_, S> {
    pub(super) fn reconcile_hubs(&mut self) -> Result<()> {
        let mut held = self.held_hubs()?;
        for hub in self.in_catalog(|table| catalog::hubs(table, None, usize::MAX))? {
            self.reconcile_hub(held.remove(&hub.id), hub)?;
        }
        for (id, held) in held {
            if id.0 > self.known.hub {
                self.adopt_hub(id, held)?;
                continue;
            }
            for shard in BTreeSet::from_iter(held.partitions.iter().map(|&(_, shard)| shard)) {
                self.intend(shard, Intent::DeleteHub(id))?;
            }
        }
        Ok(())
    }

    fn held_hubs(&mut self) -> Result<BTreeMap<HubId, Held>> {
        let mut found = self.survey(|table| hubs::held(table))?;
        found.sort_by_key(|(shard, _)| std::cmp::Reverse(self.fulfilled.get(shard).copied()));
        let mut held = BTreeMap::new();
        for (shard, (hub, partitions, settings)) in found {
            let first = Held { partitions: Vec::new(), newest: (shard, settings) };
            let partitions = partitions.into_iter().map(|id| (id, shard));
            held.entry(hub).or_insert(first).partitions.extend(partitions);
        }
        Ok(held)
    }

    fn reconcile_hub(&mut self, held: Option<Held>, mut hub: Hub) -> Result<()> {
        let (partitions, newest) = held.map(|it| (it.partitions, it.newest)).unzip();
        if let Some((_, settings)) = newest.filter(|&(shard, _)| self.is_ahead(shard)) {
            hub = self.in_catalog(|table| catalog::overrule_hub(table, &hub.name, settings))?;
        }
        if self.is_deleted(hub.used_shards(), &partitions.unwrap_or_default()) {
            self.findings.push(Finding::Deleted(format!("hub {}", hub.name)));
            return self.change_catalog(catalog::Command::DeleteHub(hub.name, None)).map(drop);
        }
        // Changes nothing, and tells every shard.
        let republish = catalog::Command::UpdateHub {
            name: hub.name,
            max_age: None,
            max_bytes: None,
            partition_count: None,
            features: Features::default(),
            routed_since: None,
        };
        self.change_catalog(republish).map(drop)
    }

    fn adopt_hub(&mut self, id: HubId, Held { partitions, newest }: Held) -> Result<()> {
        let Settings { retention, partition_count, capture, compaction } = newest.1;
        let features = Features {
            capture: capture.map(|(_, capture)| Switch::On(capture)),
            compaction: compaction.map(Switch::On),
            throughput: None,
        };
        let create = |name: &str| {
            Ok(Command::Catalog(catalog::Command::CreateHub {
                name: name.parse()?,
                partition_count,
                retention,
                shards: deal(id.0, &partitions),
                request: None,
                features: features.clone(),
            }))
        };
        let name = self.adopt("hub", id.0, |counters| &mut counters.hub, create)?;
        self.findings.push(Finding::Renamed(format!("hub {name}")));
        Ok(())
    }
}
