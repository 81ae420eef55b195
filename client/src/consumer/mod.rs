//! Reading events.
//!
//! Each shard has a [`reader`] task, whose [`cursors`] let it resume exactly where a stream broke.
//! The tasks feed a [`BatchConsumer`], and a [`Consumer`] decodes what that yields.

mod cursors;
mod reader;
mod received;

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::Stream;
use futures::future::try_join_all;
use itertools::Itertools;
use tercet_model::{Hub, Offset, PartitionId, Position, Result};
use tercet_proto::v1::ConsumeResponse;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::cursors::Cursors;
use self::reader::Reader;
pub use self::received::{Gap, Received, ReceivedBatch, ReceivedEvent};
use crate::Client;

/// What to read. By default: every partition, from its earliest event, for ever.
///
/// A partition starts at the first of these that it has: an entry in `offsets`, a checkpoint of
/// `group`, `start`.
#[derive(Clone, Debug, Default)]
pub struct ConsumeOptions {
    /// The partitions to read. Empty means all.
    pub partitions: Vec<PartitionId>,
    /// By partition, the offset to read first.
    pub offsets: BTreeMap<PartitionId, Offset>,
    /// The consumer group to resume. Reading does not move it; [`Client::checkpoint`] does.
    pub group: Option<String>,
    /// Where the other partitions start.
    pub start: Position,
    /// End after the events that are stored already, instead of waiting for more.
    pub stop_at_end: bool,
}

impl Client {
    /// Starts reading `hub`. When this returns, every partition's start is fixed: a consumer from
    /// [`Position::Latest`] gets whatever is sent afterwards.
    pub async fn consumer(&self, hub: &str, options: ConsumeOptions) -> Result<Consumer> {
        Ok(Consumer { batches: self.batch_consumer(hub, options).await?, current: None })
    }

    /// Like [`consumer`](Self::consumer), but leaves the events in their batches.
    pub async fn batch_consumer(
        &self,
        hub: &str,
        options: ConsumeOptions,
    ) -> Result<BatchConsumer> {
        let hub = self.hub(hub).await?;
        let partitions = match &options.partitions[..] {
            [] => (0..hub.partition_count).collect(),
            named => named.to_vec(),
        };
        let placed = partitions.into_iter().map(|id| Ok((hub.shard_of(id)?, id)));
        let by_shard = placed.collect::<Result<Vec<_>>>()?.into_iter().into_group_map();
        let readers = by_shard.into_iter().map(|(shard, partitions)| {
            Reader::start(self.clone(), shard, Cursors::new(&hub, partitions, &options))
        });
        let readers = try_join_all(readers).await?;

        let (sender, responses) = mpsc::channel(1);
        let mut consumer = BatchConsumer {
            hub,
            start_offsets: BTreeMap::new(),
            unpacked: VecDeque::new(),
            responses,
            readers: JoinSet::new(),
        };
        for (reader, opening) in readers {
            for response in opening {
                consumer.start_offsets.entry(response.partition).or_insert(response.next_offset);
                consumer.unpacked.extend(received::unpack(response));
            }
            consumer.readers.spawn(reader.forward(sender.clone()));
        }
        Ok(consumer)
    }
}

/// A [`Stream`] of batches, in order within each partition.
///
/// It rides out failures without skipping or repeating an event, and ends after its first error.
/// Nodes send only a few megabytes ahead of what is taken from it.
#[derive(Debug)]
pub struct BatchConsumer {
    hub: Hub,
    start_offsets: BTreeMap<PartitionId, Offset>,
    unpacked: VecDeque<Received<ReceivedBatch>>,
    responses: mpsc::Receiver<Result<ConsumeResponse>>,
    readers: JoinSet<()>,
}

impl BatchConsumer {
    /// The hub, as it was when reading began.
    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    /// By partition, the offset at which reading began.
    pub fn start_offsets(&self) -> &BTreeMap<PartitionId, Offset> {
        &self.start_offsets
    }

    fn end(&mut self) {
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
                return Poll::Ready(Some(Ok(received)));
            }
            match ready!(self.responses.poll_recv(cx)) {
                Some(Ok(response)) => self.unpacked.extend(received::unpack(response)),
                Some(Err(error)) => {
                    self.end();
                    return Poll::Ready(Some(Err(error)));
                }
                None => return Poll::Ready(None),
            }
        }
    }
}

/// A [`Stream`] of events, with the guarantees of [`BatchConsumer`].
///
/// ```no_run
/// # use futures::TryStreamExt;
/// # use tercet_client::{Client, ConsumeOptions, Received};
/// # async fn example(client: Client) -> tercet_client::Result<()> {
/// let options = ConsumeOptions { group: Some("billing".into()), ..ConsumeOptions::default() };
/// let mut consumer = client.consumer("orders", options).await?;
/// while let Some(received) = consumer.try_next().await? {
///     let Received::Data(order) = received else { continue };
///     println!("{:?}", order.event.body());
///     client.checkpoint(consumer.hub(), "billing", [(order.partition, order.offset + 1)]).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Consumer {
    batches: BatchConsumer,
    current: Option<ReceivedBatch>,
}

impl Consumer {
    /// The hub, as it was when reading began.
    pub fn hub(&self) -> &Hub {
        self.batches.hub()
    }

    /// By partition, the offset at which reading began.
    pub fn start_offsets(&self) -> &BTreeMap<PartitionId, Offset> {
        self.batches.start_offsets()
    }
}

impl Stream for Consumer {
    type Item = Result<Received<ReceivedEvent>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(event) = self.current.as_mut().and_then(Iterator::next) {
                if event.is_err() {
                    self.batches.end();
                }
                return Poll::Ready(Some(event.map(Received::Data)));
            }
            self.current = None;
            match ready!(Pin::new(&mut self.batches).poll_next(cx)?) {
                Some(Received::Data(batch)) => self.current = Some(batch),
                Some(Received::Gap(gap)) => return Poll::Ready(Some(Ok(Received::Gap(gap)))),
                None => return Poll::Ready(None),
            }
        }
    }
}
