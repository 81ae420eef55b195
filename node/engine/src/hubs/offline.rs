//! All the partitions of a shard at once, for a cluster that is being restored.

use std::ops::Range;

use itertools::Itertools;
use tercet_model::{HubId, Offset, PartitionId, Result, Timestamp};

use super::Settings;
use crate::keys;
use crate::table::{Table, TableMut};

/// Each hub, with its partitions on this shard and their settings.
pub(crate) fn held(table: &dyn Table) -> Result<Vec<(HubId, Vec<PartitionId>, Settings)>> {
    let mut hubs = Vec::<(HubId, Vec<_>, _)>::new();
    for row in keys::all_partitions().scan(table) {
        let partition = row?.1;
        if let Some((_, ids, _)) = hubs.last_mut().filter(|(hub, ..)| *hub == partition.hub) {
            ids.push(partition.id);
            continue;
        }
        let settings = Settings {
            retention: partition.retention,
            partition_count: partition.partition_count,
            capture: keys::capture_settings(partition.hub).get(table)?,
            compaction: partition.compaction.as_ref().map(|row| row.settings),
        };
        hubs.push((partition.hub, vec![partition.id], settings));
    }
    Ok(hubs)
}

/// Has the events age anew from the next tick.
pub(crate) fn mark_restored(table: &mut dyn TableMut) -> Result<()> {
    let clock = crate::clock(table)?;
    for (_, mut partition) in keys::all_partitions().scan(table).collect::<Result<Vec<_>>>()? {
        // Replicas are restored apart and must agree, so only a command can tell them the time.
        partition.restored = Some(Timestamp(u64::MAX));
        partition.set_timer(table, Some(clock));
        partition.save(table);
    }
    Ok(())
}

type Dropped = ((HubId, PartitionId), Range<Offset>);

/// Removes the batches whose payload `is_lost`, and returns their offsets.
pub(crate) fn drop_batches(
    table: &mut dyn TableMut,
    is_lost: impl Fn(u64) -> bool,
) -> Result<Vec<Dropped>> {
    let lost = keys::all_batches().scan(table).filter_ok(|(_, batch)| is_lost(batch.payload));
    let mut dropped = Vec::new();
    for (key, batch) in lost.collect::<Result<Vec<_>>>()? {
        let (hub, id) = keys::partition_of_batch(&key);
        // Those of a deleted hub are swept away unread.
        let Some(mut partition) = keys::partition(hub, id).get(table)? else { continue };
        partition.remove(table, &batch);
        partition.has_losses = true;
        partition.save(table);
        dropped.push(((hub, id), batch.first_offset..batch.end_offset()));
    }
    Ok(dropped)
}
