//! Creates, configures and deletes a hub's partitions, as the catalog has decided.

use tercet_model::{
    Capture, Compaction, HubId, HubName, PartitionId, Result, Retention, Timestamp,
};

use super::PartitionRow;
use crate::budget::Budget;
use crate::table::TableMut;
use crate::timers::Timer;
use crate::{Effect, groups, keys};

pub(crate) struct Settings {
    pub retention: Retention,
    pub partition_count: u32,
    pub capture: Option<(HubName, Capture)>,
    pub compaction: Option<Compaction>,
}

pub(crate) fn configure(
    table: &mut dyn TableMut,
    now: Timestamp,
    hub: HubId,
    partitions: Vec<PartitionId>,
    Settings { retention, partition_count, capture, compaction }: Settings,
) -> Result<()> {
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
    Ok(())
}

pub(crate) fn delete(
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
