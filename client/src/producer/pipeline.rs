//! The task that carries one shard's batches over a `ProduceStream` to its leader.

use std::pin::pin;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tercet_model::{Error, ErrorKind, Hub, PartitionId, Receipt, Result, ShardId};
use tercet_proto::from_timestamp;
use tercet_proto::v1::ProduceResponse;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::conditions::Conditions;
use super::stopped_by;
use super::window::Window;
use crate::Client;
use crate::link::Link;
use crate::retry::{Retry, leaves_doubt, mid_stream, verdict};

type Reply = oneshot::Sender<Result<Receipt>>;
/// What a batch takes up of its partition's window, its shard's, and a throttled hub's.
pub(super) type Room = [Option<OwnedSemaphorePermit>; 3];

#[derive(Debug)]
pub(super) struct Submission {
    partition: PartitionId,
    batch: Bytes,
    ticket: Ticket,
}

impl Submission {
    /// `room` is given back when the batch is settled.
    pub(super) fn new(partition: PartitionId, batch: Bytes, reply: Reply, room: Room) -> Self {
        Self { partition, batch, ticket: Ticket { reply, _room: room } }
    }
}

#[derive(Debug)]
struct Ticket {
    reply: Reply,
    _room: Room,
}

impl Ticket {
    fn settle(self, outcome: Result<Receipt>) {
        // The sender may not care to know.
        _ = self.reply.send(outcome);
    }
}

pub(super) struct Pipeline {
    client: Client,
    shard: ShardId,
    submissions: mpsc::UnboundedReceiver<Submission>,
    window: Window<Ticket>,
    conditions: Arc<Conditions>,
    /// Runs from when the oldest batch became the oldest.
    retry: Retry,
}

impl Pipeline {
    /// Starts a task that ends once the sender is dropped and every batch is settled. It sets
    /// `failure` before it fails any batch.
    pub(super) fn spawn(
        client: Client,
        hub: &Hub,
        shard: ShardId,
        conditions: Arc<Conditions>,
        failure: Arc<OnceLock<Error>>,
    ) -> mpsc::UnboundedSender<Submission> {
        let (sender, submissions) = mpsc::unbounded_channel();
        let (window, retry) = (Window::new(hub, rand::random()), client.retry());
        let mut pipeline = Self { client, shard, submissions, window, conditions, retry };
        tokio::spawn(async move {
            if let Err(error) = pipeline.run().await {
                failure.get_or_init(|| error.clone());
                pipeline.fail_all(&error).await;
            }
        });
        sender
    }

    async fn run(&mut self) -> Result<()> {
        loop {
            if self.window.is_empty() {
                let Some(submission) = self.submissions.recv().await else { return Ok(()) };
                self.admit(submission);
            }
            let link = self.client.router.pick(self.shard.into(), self.retry.detours());
            let ended = self.stream_to(&link).await;
            self.window.rewind(ended.as_ref().is_err_and(|failure| !leaves_doubt(failure)));
            match ended {
                Err(failure) if !self.window.is_empty() => {
                    self.retry.pause(resendable(failure)).await?;
                }
                _ => {}
            }
        }
    }

    /// Runs one stream until it fails, the leader moves, or the producer is done.
    async fn stream_to(&mut self, link: &Link) -> Result<()> {
        let mut leader_moved = pin!(self.client.router.better_elsewhere(self.shard.into(), link));
        // Batches wait for the stream to open, so that a dead node puts none of them in doubt.
        let (requests, outgoing) = mpsc::unbounded_channel();
        let opening = link.produce_stream(UnboundedReceiverStream::new(outgoing));
        let mut responses = tokio::select! {
            opened = link.within(self.retry.attempt_timeout(), opening) => opened?,
            () = &mut leader_moved => return Ok(()),
        };

        let mut answer_due = self.answer_due();
        // Catches up with `answer_due` only when it fires, which keeps timers off the hot path.
        let mut watchdog = pin!(sleep_until(answer_due));
        let mut producer_alive = true;
        while producer_alive || !self.window.is_empty() {
            while let Some(request) = self.window.next_request() {
                // If the stream has ended, `responses` says why.
                _ = requests.send(request);
            }
            tokio::select! {
                biased;
                response = responses.message() => {
                    let response = response.map_err(|status| mid_stream(link.failure(&status)))?;
                    let answered = response.and_then(|it| Some((self.window.acknowledge()?, it)));
                    let (ticket, response) = answered.ok_or_else(|| link.hang_up())?;
                    self.conditions.learn(response.partition_count, response.effective_units);
                    ticket.settle(Ok(to_receipt(response)));
                    self.retry.reset();
                    answer_due = self.answer_due();
                }
                submission = self.submissions.recv(), if producer_alive => match submission {
                    Some(submission) if self.window.is_empty() => {
                        self.admit(submission);
                        answer_due = self.answer_due();
                    }
                    Some(submission) => self.admit(submission),
                    None => producer_alive = false,
                },
                () = &mut leader_moved => break,
                () = &mut watchdog, if !self.window.is_empty() => {
                    if answer_due <= Instant::now() {
                        return Err(link.silence());
                    }
                    watchdog.as_mut().reset(answer_due);
                }
            }
        }
        Ok(())
    }

    fn admit(&mut self, Submission { partition, batch, ticket }: Submission) {
        if self.window.is_empty() {
            self.retry.reset();
        }
        self.window.push(partition, batch, ticket);
    }

    fn answer_due(&self) -> Instant {
        Instant::now() + self.retry.attempt_timeout()
    }

    async fn fail_all(mut self, error: &Error) {
        for (ticket, in_doubt) in self.window.abandon() {
            ticket.settle(Err(verdict(error, in_doubt)));
        }
        while let Some(submission) = self.submissions.recv().await {
            submission.ticket.settle(Err(stopped_by(error)));
        }
    }
}

/// A node that missed a batch wants the window again from its start, as after any other break.
fn resendable(failure: Error) -> Error {
    match failure.kind() {
        ErrorKind::OutOfSequence => Error::unavailable(failure.message()),
        _ => failure,
    }
}

fn to_receipt(response: ProduceResponse) -> Receipt {
    Receipt {
        partition: response.partition,
        first_offset: response.first_offset,
        event_count: response.event_count,
        enqueued: from_timestamp(response.enqueue_time.unwrap_or_default()),
    }
}
