//! The task that carries a pipeline's batches over a stream to their shard's leader.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use tercet_model::{Error, ErrorKind, Result, ShardId};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::window::Window;
use super::{Chain, Parcel, Room, Target};
use crate::Client;
use crate::caller::Caller;
use crate::link::Link;
use crate::retry::{Retry, leaves_doubt, mid_stream, verdict};

pub(super) type Submission<R> = (Parcel, Ticket<R>);

#[derive(Debug)]
pub(super) struct Ticket<R> {
    /// Of a batch that was divided, only the last part has one.
    pub reply: Option<oneshot::Sender<Result<R>>>,
    pub chain: Arc<Chain>,
    pub is_divisible: bool,
    /// Given back when the batch is settled.
    pub _room: Room,
}

impl<R> Ticket<R> {
    fn settle(self, outcome: Result<R>) {
        if let Some(Err(Err(_))) = self.reply.map(|reply| reply.send(outcome)) {
            // Its sender does not care to know.
            self.chain.acknowledge_failure();
        }
    }
}

pub(super) struct Task<T: Target> {
    client: Client,
    shard: ShardId,
    target: T,
    submissions: mpsc::UnboundedReceiver<Submission<T::Receipt>>,
    window: Window<Ticket<T::Receipt>>,
    /// The oldest batch is the rest of one whose first part is stored.
    is_partly_stored: bool,
    /// Runs from when the oldest batch became the oldest.
    retry: Retry,
}

impl<T: Target> Task<T> {
    pub(super) fn new(
        client: Client,
        shard: ShardId,
        target: T,
        caller: Caller,
        submissions: mpsc::UnboundedReceiver<Submission<T::Receipt>>,
    ) -> Self {
        let (window, retry) = (Window::new(caller, T::WIDTH), client.retry());
        Self { client, shard, target, submissions, window, is_partly_stored: false, retry }
    }

    /// Ends once the pipeline is dropped and every batch is settled.
    pub(super) async fn run(mut self) {
        loop {
            while self.window.is_empty() {
                let Some(submission) = self.submissions.recv().await else { return };
                self.admit(submission);
            }
            let link = self.client.router.pick(self.shard.into(), self.retry.detours());
            let ended = self.stream_to(&link).await;
            self.window.rewind(ended.as_ref().is_err_and(|failure| !leaves_doubt(failure)));
            if let Err(failure) = ended
                && !self.window.is_empty()
                && !(failure.kind() == ErrorKind::BatchTooLarge && self.divide_oldest())
                && let Err(error) = self.retry.pause(resendable(failure)).await
            {
                self.fail_all(&error);
            }
        }
    }

    /// Runs one stream until it fails, the leader moves, or the producer is done.
    async fn stream_to(&mut self, link: &Link) -> Result<()> {
        let mut leader_moved = pin!(self.client.router.better_elsewhere(self.shard.into(), link));
        // Batches wait for the stream to open, so that a dead node puts none of them in doubt.
        let (requests, outgoing) = mpsc::unbounded_channel();
        let opening = link.stream(T::PATH, UnboundedReceiverStream::new(outgoing));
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
                _ = requests.send(self.target.request(request));
            }
            tokio::select! {
                biased;
                response = responses.message() => {
                    let response = response.map_err(|status| mid_stream(link.failure(&status)))?;
                    let answered = response.and_then(|it| Some((self.window.acknowledge()?, it)));
                    let (ticket, response) = answered.ok_or_else(|| link.hang_up())?;
                    self.is_partly_stored = ticket.reply.is_none();
                    ticket.settle(Ok(self.target.receipt(response)));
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

    fn admit(&mut self, (Parcel { partition, batch, .. }, ticket): Submission<T::Receipt>) {
        if let Some(failure) = ticket.chain.failure() {
            let stopped = T::stopped_by(failure);
            return ticket.settle(Err(stopped));
        }
        if self.window.is_empty() {
            self.retry.reset();
        }
        self.window.push(partition, Bytes::from_owner(batch), ticket);
    }

    fn divide_oldest(&mut self) -> bool {
        self.window.divide_oldest(|batch, ticket| {
            let parts = ticket.is_divisible.then(|| self.target.divide(batch))??;
            let (chain, _room) = (ticket.chain.clone(), Room::default());
            Some((parts, Ticket { reply: None, chain, is_divisible: true, _room }))
        })
    }

    fn answer_due(&self) -> Instant {
        Instant::now() + self.retry.attempt_timeout()
    }

    fn fail_all(&mut self, error: &Error) {
        let mut in_doubt = std::mem::take(&mut self.is_partly_stored);
        for (ticket, part_in_doubt) in self.window.abandon() {
            ticket.chain.fail(error);
            in_doubt |= part_in_doubt;
            if ticket.reply.is_some() {
                ticket.settle(Err(verdict(error, std::mem::take(&mut in_doubt))));
            }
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
