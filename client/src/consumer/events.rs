//! Decoding a consumer's batches.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::Stream;
use tercet_model::{Hub, Offset, PartitionId, Result};

use super::{BatchConsumer, Checkpointer, Received, ReceivedBatch, ReceivedEvent};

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
///     consumer.checkpointer().save(consumer.next_offsets()).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Consumer {
    batches: BatchConsumer,
    current: Option<ReceivedBatch>,
}

impl Consumer {
    pub(super) fn new(batches: BatchConsumer) -> Self {
        Self { batches, current: None }
    }

    /// The hub as it was when reading began, with the partitions that the consumer has added since.
    pub fn hub(&self) -> &Hub {
        self.batches.hub()
    }

    /// By partition, the offset at which reading began.
    pub fn start_offsets(&self) -> &BTreeMap<PartitionId, Offset> {
        self.batches.start_offsets()
    }

    /// By partition, what to checkpoint once all that was yielded is handled. Unlike the last
    /// event's offset, it also passes the events after it that compaction has removed.
    pub fn next_offsets(&self) -> BTreeMap<PartitionId, Offset> {
        let mut next_offsets = self.batches.next_offsets().clone();
        let unfinished = self.current.iter().filter(|batch| !batch.offsets().is_empty());
        next_offsets.extend(unfinished.map(|batch| (batch.partition(), batch.offsets().start)));
        next_offsets
    }

    /// What saves those offsets for the group.
    pub fn checkpointer(&self) -> &Checkpointer {
        self.batches.checkpointer()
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
