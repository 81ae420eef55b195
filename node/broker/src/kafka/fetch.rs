//! Reads that answer once, with whole record batches.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{join_all, select_all};
use tercet_engine::hubs::ReadPlan;
use tercet_engine::{Effect, query};
use tercet_model::{Error, ErrorKind, Hub, HubName, NodeId, Offset, PartitionId, Result};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::access::{Call, Operation, Resource};
use crate::encoding::kafka;
use crate::observe::{Flow, Passage};
use crate::partition::Partition;
use crate::reads::{Allowance, Packing};
use crate::{Broker, Requester, deadline};

/// An answer ends with the batch that takes it past this.
const MAX_FETCH_BYTES: u64 = 8 << 20;
const MAX_WAIT: Duration = Duration::from_secs(30);

pub struct Fetch {
    pub partitions: Vec<Wanted>,
    /// For `min_bytes` to gather.
    pub max_wait: Duration,
    pub min_bytes: u64,
    /// The first batch is returned even if it exceeds this or its partition's limit.
    pub max_bytes: u64,
    /// The reader's.
    pub zone: Option<String>,
}

pub struct Wanted {
    pub hub: Result<HubName>,
    pub partition: PartitionId,
    pub offset: Offset,
    pub max_bytes: u64,
}

#[derive(Default)]
pub struct Fetched {
    /// What the partition retains.
    pub offsets: Range<Offset>,
    /// Record batches, in pieces. The first may begin before the wanted offset.
    pub records: Vec<Bytes>,
    /// A node in the reader's zone, which it should ask instead.
    pub nearer: Option<NodeId>,
}

/// One partition of a fetch.
struct Source<'a> {
    wanted: &'a Wanted,
    call: Call,
    hub: Hub,
    partition: Partition,
    changes: watch::Receiver<()>,
    fetched: Fetched,
    read: Option<(ReadPlan, Allowance)>,
}

impl Requester {
    /// An outcome for each of the partitions, in their order.
    pub async fn fetch(&self, fetch: Fetch) -> Vec<Result<Fetched>> {
        let until = Instant::now() + fetch.max_wait.min(MAX_WAIT);
        let mut sources = self.open_sources(&fetch).await;
        loop {
            // Waiting cannot enlarge an answer that a limit has cut short.
            let is_enough = self.broker.plan_fetch(&fetch, &mut sources).await >= fetch.min_bytes
                || sources.iter().flatten().any(Source::has_more);
            let is_quiet =
                |it: &Result<Source<'_>>| it.as_ref().is_ok_and(|it| it.fetched.nearer.is_none());
            if is_enough
                || sources.is_empty()
                || !sources.iter().all(is_quiet)
                || Instant::now() >= until
            {
                break;
            }
            let changes = sources.iter_mut().flatten().map(|source| {
                source.read = None;
                Box::pin(source.changes.changed())
            });
            _ = timeout_at(until, select_all(changes)).await;
        }
        join_all(sources.into_iter().map(async |source| self.deliver(source?).await)).await
    }

    async fn open_sources<'a>(&self, fetch: &'a Fetch) -> Vec<Result<Source<'a>>> {
        let (mut sources, deadline) = (Vec::new(), deadline());
        let near = fetch.zone.as_ref().map(|zone| (self.layout(), zone));
        for wanted in &fetch.partitions {
            let open = async {
                let name = wanted.hub.clone()?;
                let mut call = self.begin(Operation::Consume, Resource::hub(&name))?;
                let find =
                    async |hub: Hub| Ok((self.broker.partition(&hub, wanted.partition)?, hub));
                let found = call.on_hub(&name.into(), deadline, find).await;
                let (partition, hub) = found.or_else(|error| call.end(Err(error)))?;
                let changes = partition.shard.watch(Effect::PartitionChanged(hub.id, partition.id));
                let nearer = near
                    .as_ref()
                    .and_then(|(layout, zone)| layout.nearer(partition.shard.id(), zone));
                let fetched = Fetched { nearer, ..Fetched::default() };
                Ok(Source { wanted, call, hub, partition, changes, fetched, read: None })
            };
            sources.push(open.await);
        }
        // A follower could otherwise show an end that lies before an acknowledged event.
        let shards = sources.iter().flatten().map(|source| &source.partition.shard);
        let followed: BTreeSet<_> = shards.filter(|it| !it.is_leader()).map(|it| it.id()).collect();
        match self.broker.catch_up(followed.iter().copied(), deadline).await {
            Ok(()) => sources,
            Err(error) => {
                let is_behind =
                    |source: &Source<'_>| followed.contains(&source.partition.shard.id());
                let check =
                    |source| if is_behind(&source) { Err(error.clone()) } else { Ok(source) };
                sources.into_iter().map(|source| source.and_then(check)).collect()
            }
        }
    }

    async fn deliver(&self, source: Source<'_>) -> Result<Fetched> {
        let Source { mut call, hub, partition, mut fetched, read, .. } = source;
        let Some((plan, allowance)) = read else { return Ok(fetched) };
        // The wait was the reader's wish, and the right may have lapsed during it.
        call.began = Instant::now();
        self.require(Operation::Consume, &Resource::hub(&hub.name))?;
        let (broker, began) = (&self.broker, call.began);
        let load = async {
            let covered = plan.gap.start..plan.offsets.end;
            let (_, batches) = partition.load(plan).await?;
            broker.pace_delivery(&hub, batches.iter().map(|batch| batch.bytes.len()).sum()).await?;
            for batch in &batches {
                let (entity, count, encoding) =
                    (hub.name.as_str(), batch.row.event_count(), batch.row.encoding);
                broker.observe(&Passage {
                    flow: Flow::Out,
                    entity,
                    count,
                    encoding,
                    bytes: &batch.bytes,
                    began,
                });
            }
            let pieces = kafka::record_batches(batches, covered).await?;
            fetched.records = pieces.into_iter().map(|piece| allowance.cover(piece)).collect();
            Ok(fetched)
        };
        call.run(load).await
    }
}

impl Broker {
    /// Plans what each source would return now, and adds up its size.
    async fn plan_fetch(&self, fetch: &Fetch, sources: &mut [Result<Source<'_>>]) -> u64 {
        let (limit, mut total) = (fetch.max_bytes.min(MAX_FETCH_BYTES), 0);
        let mut packing = Packing::default();
        for slot in sources {
            let Ok(source) = slot else { continue };
            let allowance = self.full_reads.allow();
            match source.plan(&allowance, limit.saturating_sub(total), total == 0).await {
                Ok(Some((plan, bytes))) => {
                    source.read = Some((plan, packing.add(allowance, bytes)));
                    total += bytes;
                }
                Ok(None) => {}
                Err(error) => *slot = source.call.end(Err(error)),
            }
        }
        total
    }
}

impl Source<'_> {
    fn has_more(&self) -> bool {
        let reached = self.read.as_ref().map_or(self.wanted.offset, |(plan, _)| plan.offsets.end);
        reached < self.fetched.offsets.end
    }

    /// What it would return, and the size of that. A hole alone has none, and so ends no wait.
    async fn plan(
        &mut self,
        allowance: &Allowance,
        room: u64,
        is_first: bool,
    ) -> Result<Option<(ReadPlan, u64)>> {
        let (Partition { shard, hub, id }, &Wanted { offset, max_bytes, .. }) =
            (&self.partition, self.wanted);
        shard.require_in_touch()?;
        self.changes.mark_unchanged();
        let mut offsets = shard.ask(query::offsets(*hub, *id)).await?;
        if offset > offsets.end {
            shard.catch_up(deadline()).await?;
            offsets = shard.ask(query::offsets(*hub, *id)).await?;
        }
        if !(offsets.start..=offsets.end).contains(&offset) {
            let message = format!("partition {id} has the offsets {offsets:?}, and not {offset}");
            return Err(Error::new(ErrorKind::OffsetOutOfRange, message));
        }
        let (end, room) = (offsets.end, room.min(max_bytes));
        self.fetched.offsets = offsets;
        if offset == end
            || self.fetched.nearer.is_some()
            || !(is_first || room > 0 && allowance.is_full())
        {
            return Ok(None);
        }
        let limit = room.min(allowance.max_bytes());
        let mut plan = self.partition.plan(offset..end, limit).await?;
        // KafkaJS moves on only by records, and compaction may have left a batch none from here on.
        if let Some(spent) =
            plan.batches.first().filter(|it| it.runs().all(|run| run.end <= offset))
        {
            plan = self.partition.plan(spent.end_offset()..end, limit).await?;
            plan.gap.start = offset;
        }
        plan.offsets.end =
            plan.batches.iter().map(|it| it.end_offset()).fold(plan.offsets.end, Offset::max);
        let bytes: u64 = plan.batches.iter().map(|batch| u64::from(batch.len)).sum();
        Ok((bytes <= room || is_first).then_some((plan, bytes)))
    }
}
