//! Changes to the catalog that no command makes, for a cluster that is being restored.

use tercet_model::{Hub, HubName, Result, ShardId};

use super::hub_row;
use crate::hubs::Settings;
use crate::table::{Table, TableMut};
use crate::{Intent, keys};

/// The last numbers that the catalog has given out.
#[derive(Clone, Copy)]
pub(crate) struct Counters {
    pub hub: u64,
    pub group: u64,
    pub entity: u64,
    pub intent: u64,
}

impl Counters {
    pub(crate) fn load(table: &dyn Table) -> Result<Self> {
        let totals = keys::catalog_totals().get(table)?.unwrap_or_default();
        Ok(Self {
            hub: totals.last_hub,
            group: totals.last_group,
            entity: totals.last_entity,
            intent: totals.last_intent,
        })
    }

    pub(crate) fn store(self, table: &mut dyn TableMut) -> Result<()> {
        let mut totals = keys::catalog_totals().get(table)?.unwrap_or_default();
        (totals.last_hub, totals.last_group) = (self.hub, self.group);
        (totals.last_entity, totals.last_intent) = (self.entity, self.intent);
        keys::catalog_totals().put(table, &totals);
        Ok(())
    }
}

pub(crate) fn intend(table: &mut dyn TableMut, shard: ShardId, intent: Intent) -> Result<()> {
    let mut totals = keys::catalog_totals().get(table)?.unwrap_or_default();
    totals.intend(table, [shard].into_iter(), |_| intent.clone());
    keys::catalog_totals().put(table, &totals);
    Ok(())
}

/// Gives a hub the settings that a shard has from a later catalog, which has checked them.
pub(crate) fn overrule_hub(
    table: &mut dyn TableMut,
    name: &HubName,
    Settings { retention, partition_count, capture, compaction }: Settings,
) -> Result<Hub> {
    let mut row = hub_row(table, name)?;
    if partition_count > row.hub.partition_count {
        row.earlier_partition_counts.push(row.hub.partition_count);
        (row.hub.partition_count, row.grown) = (partition_count, Some(crate::clock(table)?));
    }
    (row.hub.retention, row.hub.compaction) = (retention, compaction);
    row.hub.capture = capture.map(|(_, capture)| capture);
    keys::hub(name).put(table, &row);
    Ok(row.hub)
}
