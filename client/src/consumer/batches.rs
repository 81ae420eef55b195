//! Merging the readers of a hub's shards into one stream, and adding readers as the hub grows.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::Stream;
use futures::future::try_join_all;
use itertools::Itertools;
use tercet_model::{Hub, Offset, PartitionId, Position, Result, shard_of};
use tercet_proto::v1::ConsumeResponse;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Checkpointer, ConsumeOptions, Cursors, Reader, Received, ReceivedBatch, unpack};
use crate::Client;
use crate::router::Destination;

/// A [`Stream`] of batches, in order within each partition.
///
/// It rides out failures without skipping or repeating an event, and ends after its first error.
/// Nodes send only a few megabytes ahead of what is taken from it.
///
/// In a compacted hub a batch may be empty. It then only moves the offset to checkpoint past events
/// that are gone.
#[derive(Debug)]
pub struct BatchConsumer {
    plan: Plan,
    checkpointer: Checkpointer,
    start_offsets: BTreeMap<PartitionId, Offset>,
    /// Where the partitions stand after what has been yielded.
    next_offsets: BTreeMap<PartitionId, Offset>,
    /// Where they stand after `unpacked`.
    received_offsets: BTreeMap<PartitionId, Offset>,
    unpacked: VecDeque<Received<ReceivedBatch>>,
    responses: mpsc::Receiver<Result<ConsumeResponse>>,
    /// For the readers of added partitions, if those are wanted.
    sender: Option<mpsc::Sender<Result<ConsumeResponse>>>,
    readers: JoinSet<()>,
    /// The stream may be polled from outside it.
    runtime: Handle,
}

/// What it takes to make readers.
#[derive(Debug)]
struct Plan {
    client: Client,
    hub: Hub,
    options: ConsumeOptions,
    zone: Option<Arc<str>>,
}

impl Plan {
    fn readers(&self, partitions: impl Iterator<Item = PartitionId>) -> Vec<Reader> {
        let by_shard = partitions.into_group_map_by(|&id| shard_of(&self.hub.shards, id));
        let readers = by_shard.into_iter().map(|(shard, partitions)| {
            let cursors = Cursors::new(&self.hub, partitions, &self.options);
            Reader::new(
                self.client.clone(),
                Destination { shard, zone: self.zone.clone() },
                cursors,
            )
        });
        readers.collect()
    }
}

impl BatchConsumer {
    pub(super) async fn start(client: Client, hub: Hub, options: ConsumeOptions) -> Result<Self> {
        let zone = client.router.zone(options.zone.as_deref())?;
        let partitions = match &options.partitions[..] {
            [] => (0..hub.partition_count).collect(),
            named => named.to_vec(),
        };
        partitions.iter().try_for_each(|&id| hub.shard_of(id).map(drop))?;
        let follows_growth = options.partitions.is_empty() && !options.stop_at_end;
        let group = options.group.clone().unwrap_or_default();
        let checkpointer = Checkpointer::new(client.clone(), hub.clone(), group);
        let mut plan = Plan { client, hub, options, zone };
        let mut readers = plan.readers(partitions.into_iter());
        let openings = try_join_all(readers.iter_mut().map(Reader::open)).await?;
        // All that an added partition holds is newer than this consumer.
        plan.options.start = Position::Offset(0);

        let (sender, responses) = mpsc::channel(1);
        let mut consumer = Self {
            plan,
            checkpointer,
            start_offsets: BTreeMap::new(),
            next_offsets: BTreeMap::new(),
            received_offsets: BTreeMap::new(),
            unpacked: VecDeque::new(),
            responses,
            sender: follows_growth.then(|| sender.clone()),
            readers: readers.into_iter().map(|reader| reader.forward(sender.clone())).collect(),
            runtime: Handle::current(),
        };
        openings.into_iter().flatten().for_each(|response| consumer.take_in(response));
        Ok(consumer)
    }

    /// The hub as it was when reading began, with the partitions that the consumer has added since.
    pub fn hub(&self) -> &Hub {
        &self.plan.hub
    }

    /// By partition, the offset at which reading began.
    pub fn start_offsets(&self) -> &BTreeMap<PartitionId, Offset> {
        &self.start_offsets
    }

    /// By partition, what to checkpoint once all that was yielded is handled.
    pub fn next_offsets(&self) -> &BTreeMap<PartitionId, Offset> {
        &self.next_offsets
    }

    /// What saves those offsets for the group.
    pub fn checkpointer(&self) -> &Checkpointer {
        &self.checkpointer
    }

    fn take_in(&mut self, response: ConsumeResponse) {
        self.grow_to(response.partition_count);
        let (partition, next) = (response.partition, response.next_offset);
        let from = self.received_offsets.insert(partition, next).unwrap_or_else(|| {
            self.checkpointer.begin(partition, response.epoch);
            self.start_offsets.insert(partition, next);
            self.next_offsets.insert(partition, next);
            next
        });
        self.unpacked.extend(unpack(response, from));
    }

    fn grow_to(&mut self, partition_count: u32) {
        let added = self.plan.hub.partition_count..partition_count;
        let Some(sender) = self.sender.as_ref().filter(|_| !added.is_empty()) else { return };
        self.plan.hub.partition_count = partition_count;
        for reader in self.plan.readers(added) {
            self.readers.spawn_on(reader.forward(sender.clone()), &self.runtime);
        }
    }

    pub(super) fn end(&mut self) {
        self.readers.abort_all();
        self.unpacked.clear();
        self.responses.close();
        while self.responses.try_recv().is_ok() {}
    }
}

impl Stream for BatchConsumer {
    type Item = Result<Received<ReceivedBatch>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(received) = self.unpacked.pop_front() {
                self.next_offsets.extend([received.end()]);
                return Poll::Ready(Some(Ok(received)));
            }
            match ready!(self.responses.poll_recv(cx)) {
                Some(Ok(response)) => self.take_in(response),
                Some(Err(error)) => {
                    self.end();
                    return Poll::Ready(Some(Err(error)));
                }
                None => return Poll::Ready(None),
            }
        }
    }
}
