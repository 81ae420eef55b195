//! Brings a shard in line with the catalog.

use tercet_model::{HubId, Result, Timestamp};

use super::PartitionRow;
use crate::groups::{self, GroupKey};
use crate::table::TableMut;
use crate::timers::{Budget, Timer};
use crate::{Effect, Intent, keys};

pub(crate) fn fulfil(
    table: &mut dyn TableMut,
    now: Timestamp,
    sequence: u64,
    intent: Intent,
    effects: &mut Vec<Effect>,
) -> Result<()> {
    if keys::fulfilled().get(table)?.is_some_and(|last| sequence <= last) {
        return Ok(());
    }
    keys::fulfilled().put(table, &sequence);
    match intent {
        Intent::ConfigureHub {
            hub,
            partitions,
            retention,
            partition_count,
            capture,
            compaction,
        } => {
            match &capture {
                Some(settings) => keys::capture_settings(hub).put(table, settings),
                None => keys::capture_settings(hub).delete(table),
            }
            let (window, mut budget) = (capture.map(|(_, it)| it.window), Budget::new());
            for id in partitions {
                let stored = keys::partition(hub, id).get(table)?;
                let mut partition = stored.unwrap_or_else(|| PartitionRow::empty(hub, id));
                (partition.retention, partition.partition_count) = (retention, partition_count);
                partition.configure_capture(table, now, window)?;
                partition.configure_compaction(table, now, compaction);
                partition.enforce_retention(table, now, &mut budget)?;
                partition.save(table);
            }
        }
        Intent::DeleteHub(hub) => delete_hub(table, now, hub, effects)?,
        Intent::DeleteGroup(hub, group) => groups::delete(table, now, GroupKey { hub, group }),
    }
    Ok(())
}

fn delete_hub(
    table: &mut dyn TableMut,
    now: Timestamp,
    hub: HubId,
    effects: &mut Vec<Effect>,
) -> Result<()> {
    for (key, mut partition) in keys::partitions(hub).scan(table).collect::<Result<Vec<_>>>()? {
        partition.set_timer(table, None);
        partition.configure_capture(table, now, None)?;
        partition.configure_compaction(table, now, None);
        key.delete(table);
        effects.push(Effect::PartitionChanged(hub, partition.id));
    }
    keys::capture_settings(hub).delete(table);
    Timer::sweep_batches(keys::hub_batches(hub)).set(table, now);
    Timer::sweep(keys::hub_producers(hub)).set(table, now);
    groups::delete_all(table, now, hub);
    Ok(())
}
