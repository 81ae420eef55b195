//! Plans a partition's next capture file, writes it, and commits the outcome.

use std::pin::pin;

use futures::TryStreamExt;
use tercet_capture::{Batch, File, FileSpec, Presence, Roots};
use tercet_engine::hubs::capture::{self, PlannedFile, Planner, Step};
use tercet_engine::{Command, Encoding};
use tercet_model::{Error, ErrorKind, Offset, Result};
use tokio::task::yield_now;
use tokio::time::sleep;

use super::require_lead;
use crate::duties::ROUND;
use crate::encoding::{EventRun, LoadedBatch};
use crate::partition::Partition;
use crate::{Broker, deadline};

const MAX_FAULT_CHARS: usize = 1000;

pub(super) async fn next_file(broker: &Broker, partition: &Partition) -> Result<()> {
    let roots = &broker.options.capture_roots;
    let Partition { shard, hub, id } = partition;
    let planned = match shard.read(|table| capture::planned(table, *hub, *id))? {
        Some(planned) => planned,
        None => {
            let Some(planned) = plan(partition).await? else {
                sleep(ROUND).await;
                return Ok(());
            };
            commit(partition, Step::Plan(Box::new(planned.clone()))).await?;
            planned
        }
    };
    let step = match ensure_written(roots, partition, &planned).await {
        Ok(step) => step,
        Err(error) => {
            require_lead(partition)?;
            // The usual way out of a dead target is to name another.
            let settings = shard.read(|table| capture::settings(table, *hub))?;
            if settings.is_some_and(|now| !now.names_files_as(&planned.settings)) {
                match async { locate(roots, partition, &planned)?.probe().await }.await {
                    Ok(Presence::Ours) => Step::Written(planned.id),
                    Ok(Presence::Absent | Presence::Foreign) => Step::Abandon(planned.id),
                    // The error names the file.
                    Err(error) => {
                        tracing::warn!(
                            hub = %planned.hub,
                            partition = id,
                            offsets = ?planned.offsets,
                            fault = error.message(),
                            "abandoned a capture file that may exist; its events go to the new target"
                        );
                        Step::Abandon(planned.id)
                    }
                }
            } else {
                let message: String = error.message().chars().take(MAX_FAULT_CHARS).collect();
                let fault = shard.read(|table| capture::next_fault(table, *hub))?;
                if fault.is_none_or(|fault| fault.hub_id != *hub) {
                    tracing::warn!(hub = %planned.hub, fault = message, "capture is stuck; will retry");
                }
                Step::Failed(planned.id, message)
            }
        }
    };
    if let (Step::Written(_), Ok(file)) = (&step, locate(roots, partition, &planned)) {
        broker.announce_capture(&planned, *id, &file.to_string()).await;
    }
    commit(partition, step).await
}

async fn plan(Partition { shard, hub, id }: &Partition) -> Result<Option<PlannedFile>> {
    let planner =
        shard.read(|table| Planner::new(table, *hub, *id, shard.now(), rand::random()))?;
    let Some(mut planner) = planner else { return Ok(None) };
    while shard.read(|table| planner.step(table))? {
        yield_now().await;
    }
    Ok(planner.finish())
}

fn locate(roots: &Roots, partition: &Partition, planned: &PlannedFile) -> Result<File> {
    let PlannedFile { id, time, .. } = *planned;
    let spec = FileSpec { hub: planned.hub.clone(), partition: partition.id, time, id };
    Ok(roots.resolve(&planned.settings)?.file(spec))
}

async fn ensure_written(
    roots: &Roots,
    partition: &Partition,
    planned: &PlannedFile,
) -> Result<Step> {
    let file = locate(roots, partition, planned)?;
    match file.probe().await? {
        Presence::Ours => return Ok(Step::Written(planned.id)),
        // Such as a file of an earlier hub of this name. The next plan has the next name.
        Presence::Foreign => return Ok(Step::Abandon(planned.id)),
        Presence::Absent => {}
    }
    let (mut writer, mut events) = (file.create().await?, 0);
    let mut batches = pin!(partition.scan(planned.offsets.clone()));
    while let Some(batches) = batches.try_next().await? {
        require_lead(partition)?;
        events += batches.iter().map(|batch| batch.row.event_count()).sum::<u64>();
        writer.append(native(batches).await?).await?;
    }
    // Events were removed while capture was off, or after another leader wrote the file.
    if events != planned.events {
        return Ok(Step::Abandon(planned.id));
    }
    // A deposed leader must not bring back a file that has been written and taken away since.
    let Partition { shard, hub, id } = partition;
    shard.catch_up(deadline()).await?;
    if shard.read(|table| capture::planned(table, *hub, *id))?.is_none_or(|it| it.id != planned.id)
    {
        return Err(Error::unavailable("the file is no longer wanted"));
    }
    match writer.finish().await {
        // A foreign file has taken the name since the probe.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(Step::Abandon(planned.id)),
        outcome => outcome.map(|()| Step::Written(planned.id)),
    }
}

async fn native(batches: Vec<LoadedBatch>) -> Result<Vec<Batch>> {
    let mut runs = Vec::new();
    for batch in batches {
        runs.extend(batch.into_runs(0..Offset::MAX).await?);
    }
    let convert = |run: EventRun| {
        let EventRun { offsets, enqueued, bytes, .. } = run.into_encoding(Encoding::Native)?;
        Ok(Batch { first_offset: offsets.start, enqueued, events: bytes })
    };
    runs.into_iter().map(convert).collect()
}

async fn commit(Partition { shard, hub, id }: &Partition, step: Step) -> Result<()> {
    shard.propose(&Command::Capture(*hub, *id, step), None, deadline()).await.map(drop)
}
