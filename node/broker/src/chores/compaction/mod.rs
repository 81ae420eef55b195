//! One pass of compaction: reads a partition to find the events that must go, and commits their removal.

mod superseded;

use std::io;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use roaring::RoaringTreemap;
use tercet_engine::Command;
use tercet_engine::hubs::compaction::{self, Pass, Step};
use tercet_engine::hubs::{self, BatchRow};
use tercet_model::{Error, ErrorKind, Offset, Result};
use tokio::time::Instant;

use self::superseded::Keys;
use super::require_lead;
use crate::encoding::LoadedBatch;
use crate::partition::Partition;
use crate::{computed, deadline};

/// A hub that gains few events rests this many times as long as its passes take.
const REST_FACTOR: u32 = 4;
const MAX_REST: Duration = Duration::from_hours(24);
const REWRITES_IN_FLIGHT: usize = 64;
/// The least that an event with a key takes in a batch.
const MIN_EVENT_BYTES: u64 = 4;

pub(super) async fn pass(scratch: &Path, partition: &Partition) -> Result<()> {
    let (Partition { shard, hub, id }, began) = (partition, Instant::now());
    let (pass, partition_count, stored_bytes) = shard.read(|table| {
        let (pass, partition_count) = compaction::next_pass(table, *hub, *id, shard.now())?;
        Ok((pass, partition_count, hubs::partition_info(table, *hub, *id, shard.now())?.bytes))
    })?;
    let events = (pass.offsets.end - pass.offsets.start).min(stored_bytes / MIN_EVENT_BYTES);
    let mut survey =
        Survey { keys: Keys::new(scratch, events), tombstones: RoaringTreemap::new(), bytes: 0 };
    let mut batches = pin!(partition.scan(pass.offsets.clone()));
    while let Some(batches) = batches.try_next().await? {
        require_lead(partition)?;
        survey = computed(move || survey.take_in(&batches).map(|()| survey)).await?;
    }
    let (bytes, Pass { expired_before, .. }) = (survey.bytes, pass.clone());
    let (dead, last_tombstone) = computed(move || survey.conclude(expired_before)).await?;

    let bytes = bytes.saturating_sub(remove(partition, dead).await?);
    let rest = (began.elapsed() * REST_FACTOR * partition_count).min(MAX_REST);
    commit(partition, Step::Finish { pass, last_tombstone, bytes, rest }, None).await
}

struct Survey {
    keys: Keys,
    tombstones: RoaringTreemap,
    bytes: u64,
}

impl Survey {
    fn take_in(&mut self, batches: &[LoadedBatch]) -> Result<()> {
        self.bytes += batches.iter().map(|batch| u64::from(batch.row.len)).sum::<u64>();
        batches.iter().try_for_each(|batch| {
            batch.each_key(|offset, key, is_tombstone| {
                self.tombstones.extend(is_tombstone.then_some(offset));
                self.keys.add(key, offset).map_err(scratch_fault)
            })
        })
    }

    /// The offsets that must go, and the last tombstone that stays.
    fn conclude(self, expired_before: Offset) -> Result<(RoaringTreemap, Option<Offset>)> {
        let mut dead = self.keys.superseded().map_err(scratch_fault)?;
        dead.extend(self.tombstones.iter().take_while(|&offset| offset < expired_before));
        let last_tombstone = (self.tombstones - &dead).max();
        Ok((dead, last_tombstone))
    }
}

fn scratch_fault(error: io::Error) -> Error {
    Error::new(ErrorKind::StorageFault, format!("cannot use a temporary file: {error}"))
}

/// Returns the bytes that it has freed.
async fn remove(partition: &Partition, dead: RoaringTreemap) -> Result<u64> {
    let (dead, mut wanted, mut freed) = (Arc::new(dead), 0..Offset::MAX, 0);
    while let Some(next) = first_from(&dead, wanted.start).filter(|next| wanted.contains(next)) {
        require_lead(partition)?;
        wanted.start = next;
        let mut plan = partition.plan_whole(&mut wanted).await?;
        let dead_in =
            |batch: &BatchRow| batch.runs().map(|run| dead.range_cardinality(run)).sum::<u64>();
        plan.batches.retain(|batch| dead_in(batch) > 0);
        freed += plan.batches.iter().map(|batch| u64::from(batch.len)).sum::<u64>();
        let emptied = plan.batches.extract_if(.., |batch| dead_in(batch) == batch.event_count());
        let emptied: Vec<_> = emptied.map(|batch| batch.end_offset()).collect();
        if !emptied.is_empty() {
            commit(partition, Step::Remove(emptied), None).await?;
        }
        let (_, thinned) = partition.load(plan).await?;
        freed = freed.saturating_sub(rewrite(partition, thinned, Arc::clone(&dead)).await?);
    }
    Ok(freed)
}

fn first_from(offsets: &RoaringTreemap, start: Offset) -> Option<Offset> {
    let mut offsets = offsets.iter();
    offsets.advance_to(start);
    offsets.next()
}

/// Returns the bytes that it has written.
async fn rewrite(
    partition: &Partition,
    batches: Vec<LoadedBatch>,
    dead: Arc<RoaringTreemap>,
) -> Result<u64> {
    let rewritten = computed(move || {
        let rewrite = |batch: LoadedBatch| {
            let (kept, bytes) = batch.retain(|offset| !dead.contains(offset))?;
            let (replaces, len) = (batch.row.payload, bytes.len() as u32);
            let batch = batch.row.end_offset();
            // Another leader's pass may have taken the other events since the batch was chosen.
            Ok(match kept.is_empty() {
                true => (Step::Remove(vec![batch]), bytes),
                false => (Step::Rewrite { batch, replaces, kept, len }, bytes),
            })
        };
        batches.into_iter().map(rewrite).collect::<Result<Vec<_>>>()
    });
    let rewritten = rewritten.await?;
    let written = rewritten.iter().map(|(_, bytes)| bytes.len() as u64).sum();
    let commits = stream::iter(rewritten.into_iter().map(Ok));
    commits
        .try_for_each_concurrent(REWRITES_IN_FLIGHT, |(step, bytes)| {
            commit(partition, step, Some(bytes))
        })
        .await?;
    Ok(written)
}

async fn commit(
    Partition { shard, hub, id }: &Partition,
    step: Step,
    payload: Option<Bytes>,
) -> Result<()> {
    shard.propose(&Command::Compact(*hub, *id, step), payload, deadline()).await.map(drop)
}
