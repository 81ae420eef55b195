//! What a handler is given.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use tercet_model::{Offset, PartitionId, Position, Result, shard_of};
use tercet_proto::v1::ConsumeResponse;

use super::Setup;
use super::feed::Feed;
use super::tenure::Tenure;
use crate::consumer::{Cursors, Reader};
use crate::router::Destination;
use crate::{Client, ConsumeOptions, Received, ReceivedBatch, ReceivedEvent, Transaction};

/// A partition that a [`Processor`](crate::Processor) owns: a [`Stream`] of its events, from the
/// group's checkpoint.
///
/// The stream ends when another member is to have the partition, when it is lost, and when the
/// processor stops. The handler should then finish, mark what it has done, and return. Another
/// member waits 30 seconds for that.
pub struct Partition {
    tenure: Arc<Tenure>,
    /// Read only on demand, so a slow handler holds one response and the stream's window.
    responses: BoxStream<'static, Result<ConsumeResponse>>,
    feed: Feed,
    has_failed: bool,
}

impl Partition {
    pub(super) fn new(tenure: Arc<Tenure>, client: Client) -> Self {
        let (Setup { hub, zone, .. }, owned) = (&*tenure.setup, tenure.ownership);
        let start = owned.checkpoint.map_or(Position::Earliest, Position::Offset);
        let options = ConsumeOptions { start, ..ConsumeOptions::default() };
        let cursors = Cursors::new(hub, vec![owned.partition], &options);
        let destination =
            Destination { shard: shard_of(&hub.shards, owned.partition), zone: zone.clone() };
        let reader = Reader::new(client, destination, cursors);
        let responses =
            stream::unfold(reader, async |mut reader| Some((reader.next().await, reader)));
        let responses = responses.take_until(tenure.over.clone().cancelled_owned()).boxed();
        Self { tenure, responses, feed: Feed::new(owned.checkpoint()), has_failed: false }
    }

    /// Which partition this is.
    pub fn id(&self) -> PartitionId {
        self.tenure.ownership.partition
    }

    /// Rises whenever the partition changes hands or is reset. Another system can use it to refuse
    /// the writes of a former owner.
    pub fn epoch(&self) -> u64 {
        self.tenure.ownership.epoch
    }

    /// Like the stream's next item, but with all that is left of its batch. Cancelling the call
    /// loses nothing.
    pub async fn next_batch(&mut self) -> Result<Option<Received<ReceivedBatch>>> {
        let has_more = poll_fn(|cx| self.poll_fill(cx)).await?;
        Ok(has_more.then(|| self.feed.pop_batch()).flatten())
    }

    /// Records that everything taken so far is handled. It costs next to nothing: the mark becomes
    /// the group's checkpoint at the next [interval](crate::ProcessorOptions::checkpoint_interval),
    /// and when the handler returns.
    pub fn mark(&mut self) {
        self.mark_before(Offset::MAX);
    }

    /// Like [`mark`](Self::mark), for only the events before `offset`. A mark never moves back.
    pub fn mark_before(&mut self, offset: Offset) {
        self.feed.mark_before(offset);
        self.tenure.mark(self.feed.checkpoint());
    }

    /// Marks everything taken so far, and waits until that is the group's checkpoint.
    ///
    /// Fails with [`NotOwner`](crate::ErrorKind::NotOwner) if the partition is lost. The handler
    /// may return that error, and the processor goes on.
    pub async fn checkpoint(&mut self) -> Result<()> {
        self.mark();
        self.tenure.checkpoint().await
    }

    /// Commits `transaction` and a checkpoint of everything taken so far: both or neither. A handler
    /// that commits, and never marks, has each event take effect exactly once.
    ///
    /// Return its error, so that the next handler starts at the checkpoint. After
    /// [`NotOwner`](crate::ErrorKind::NotOwner) the processor goes on.
    pub async fn commit(&mut self, transaction: Transaction) -> Result<()> {
        self.tenure.commit(transaction, self.feed.checkpoint_if_marked()).await?;
        self.mark();
        Ok(())
    }

    /// Whether the handler should finish, and leave the events that it has not begun.
    pub fn has_ended(&self) -> bool {
        self.tenure.is_over()
    }

    /// Resolves when that is so, to cut long work short.
    pub fn ended(&self) -> impl Future<Output = ()> + Send + use<> {
        self.tenure.over.clone().cancelled_owned()
    }

    /// Waits for something to hand out, and returns `false` if there will be nothing.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool>> {
        while !self.has_failed && !self.has_ended() {
            if !self.feed.is_empty() {
                return Poll::Ready(Ok(true));
            }
            let Some(response) = ready!(self.responses.poll_next_unpin(cx)) else { break };
            self.feed.push(response.inspect_err(|_| self.has_failed = true)?);
            self.tenure.mark(self.feed.checkpoint());
        }
        Poll::Ready(Ok(false))
    }
}

impl Stream for Partition {
    type Item = Result<Received<ReceivedEvent>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let has_more = ready!(self.poll_fill(cx))?;
        let next = has_more.then(|| self.feed.pop_event()).flatten();
        self.has_failed |= matches!(next, Some(Err(_)));
        Poll::Ready(next)
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Partition");
        fields.field("id", &self.id()).field("epoch", &self.epoch()).finish_non_exhaustive()
    }
}
