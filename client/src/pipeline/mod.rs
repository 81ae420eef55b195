//! Carrying batches to a shard: many at a time, in order, exactly once.
//!
//! A [`task`] keeps each batch in a [`window`] until it is acknowledged. What differs between hubs
//! and queues is a [`Target`].

mod admission;
mod task;
mod window;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tercet_model::{Error, ErrorKind, PartitionId, Receipt, Result, ShardId};
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::admission::{Chain, Room, SHARD_WINDOW_BYTES, Space, Turns};
use self::task::{Submission, Task, Ticket};
pub(crate) use self::window::Outgoing;
use crate::Client;
use crate::caller::Caller;
use crate::encoded::Encoded;

/// What batches are sent to.
pub(crate) trait Target: Send + Sync + 'static {
    /// The method that streams them.
    const PATH: &str;
    /// How many a stream may carry unacknowledged.
    const WIDTH: usize;

    type Request: prost::Message + 'static;
    type Response: prost::Message + Default;
    type Receipt: Send;

    fn request(&self, outgoing: Outgoing) -> Self::Request;

    fn receipt(&self, response: Self::Response) -> Self::Receipt;

    /// The error for a batch that is not sent because an earlier one met `failure`.
    fn stopped_by(failure: &Error) -> Error;

    /// Two batches in place of one that was refused as too large.
    fn divide(&self, _batch: &Bytes) -> Option<[Bytes; 2]> {
        None
    }
}

#[derive(Debug)]
pub(crate) struct Parcel {
    pub partition: PartitionId,
    pub batch: Encoded,
    /// It need not be stored whole, and its receipt is of no interest.
    pub is_divisible: bool,
}

#[derive(Debug)]
pub(crate) struct Pipeline<R> {
    /// Bounded by the room that they hold.
    submissions: mpsc::UnboundedSender<Submission<R>>,
    stopped_by: fn(&Error) -> Error,
}

impl<R: Send + 'static> Pipeline<R> {
    pub(crate) fn spawn<T: Target<Receipt = R>>(
        client: Client,
        shard: ShardId,
        target: T,
        caller: Caller,
    ) -> Self {
        let (submissions, submitted) = mpsc::unbounded_channel();
        tokio::spawn(Task::new(client, shard, target, caller, submitted).run());
        Self { submissions, stopped_by: T::stopped_by }
    }

    /// `room` is given back when the batch is settled.
    pub(crate) fn submit(
        &self,
        parcel: Parcel,
        chain: Arc<Chain>,
        room: Room,
    ) -> Result<Delivery<R>> {
        if let Some(failure) = chain.failure() {
            chain.acknowledge_failure();
            return Err((self.stopped_by)(failure));
        }
        let ((reply, outcome), is_divisible) = (oneshot::channel(), parcel.is_divisible);
        let ticket = Ticket { reply: Some(reply), chain: chain.clone(), is_divisible, _room: room };
        self.submissions.send((parcel, ticket)).map_err(|_| shut_down(ErrorKind::Unavailable))?;
        Ok(Delivery { outcome, chain })
    }
}

/// The error for work whose task is gone.
pub(crate) fn shut_down(kind: ErrorKind) -> Error {
    Error::new(kind, "the client's runtime has shut down")
}

/// Resolves once a majority of zones has synced the batch to disk, or the batch has failed.
///
/// After [`ErrorKind::OutcomeUnknown`] the batch may have been stored; after any other kind it was
/// not. Dropping a delivery, or its producer or sender, does not recall the batch.
#[derive(Debug)]
#[must_use = "only the delivery tells whether the batch was stored"]
pub struct Delivery<R = Receipt> {
    outcome: oneshot::Receiver<Result<R>>,
    chain: Arc<Chain>,
}

impl<R> Future for Delivery<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(Pin::new(&mut self.outcome).poll(cx));
        let outcome = outcome.map_err(|_| shut_down(ErrorKind::OutcomeUnknown))?;
        Poll::Ready(outcome.inspect_err(|_| self.chain.acknowledge_failure()))
    }
}
