//! The task that fills a receiver's shelf over a `Receive` stream, and opens another when it breaks.

use std::pin::pin;
use std::sync::Arc;

use tercet_framing::Incoming;
use tercet_model::{Outcome, Result, Settlement, ShardId, partition_of};
use tercet_proto::path;
use tercet_proto::v1::receive_request::{Open, Receiver};
use tercet_proto::v1::{ReceiveRequest, ReceiveResponse};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::shelf::{Course, Shelf};
use crate::inbox::{Origin, Run};
use crate::link::Link;
use crate::retry::{ATTEMPT_TIMEOUT, Retry, mid_stream, verdict};
use crate::{Client, Session};

pub(super) struct Pump {
    client: Client,
    origin: Arc<Origin>,
    shelf: Arc<Shelf>,
    shard: ShardId,
    deletes: bool,
    /// What lets the next stream take over.
    identity: Receiver,
    opened: Option<oneshot::Sender<()>>,
    /// When the present stream said that it is open.
    established: Option<Instant>,
    /// A stream has failed since the last delivery.
    has_failed: bool,
}

/// How a stream ended without failing.
enum Ending {
    /// Every delivery has arrived.
    Drained,
    /// Another node has become the better one.
    Outdone,
}

impl Pump {
    /// `opened` is told when the first stream is open.
    pub(super) fn new(
        origin: Arc<Origin>,
        shelf: Arc<Shelf>,
        deletes: bool,
        opened: oneshot::Sender<()>,
    ) -> Self {
        Self {
            client: origin.inbox.client().clone(),
            shard: origin.session.as_ref().map_or_else(|| origin.inbox.any_shard(), Session::shard),
            identity: Receiver { id: rand::random(), ..Receiver::default() },
            opened: Some(opened),
            established: None,
            has_failed: false,
            origin,
            shelf,
            deletes,
        }
    }

    pub(super) async fn run(mut self) {
        let session_closed = self.origin.session.as_ref().map(Session::closed).unwrap_or_default();
        let outcome = tokio::select! {
            biased;
            () = session_closed.cancelled() => None,
            outcome = self.keep_receiving() => Some(outcome),
        };
        let mut stock = Vec::new();
        self.shelf.update(|state| {
            // What was removed as it was received must still be handed out.
            if !self.deletes {
                stock.extend(std::iter::from_fn(|| state.stock.take_oldest()));
            }
            state.end = Some(outcome.clone().unwrap_or(Ok(())));
        });
        // Closing a session frees its messages.
        if outcome.is_some() {
            self.release(stock);
        }
    }

    async fn keep_receiving(&mut self) -> Result<()> {
        let mut retry = self.client.retry();
        loop {
            let link = self.client.router.pick(self.shard.into(), retry.detours());
            let ended = self.stream_from(&link, &retry).await;
            // Time spent waiting for messages on a sound stream does not count against the deadline.
            let is_sound = |since: Instant| !self.has_failed || since.elapsed() > ATTEMPT_TIMEOUT;
            if self.established.take().is_some_and(|since| ended.is_ok() || is_sound(since)) {
                retry.reset();
            }
            match ended {
                Ok(Ending::Drained) if self.shelf.lock().course == Course::Close => return Ok(()),
                Ok(Ending::Drained) => self.rewind().await,
                Ok(Ending::Outdone) => {}
                Err(failure) => {
                    self.has_failed = true;
                    retry.pause(failure).await.map_err(|last| verdict(&last, false))?;
                }
            }
        }
    }

    async fn stream_from(&mut self, link: &Link, retry: &Retry) -> Result<Ending> {
        let mut outdone = pin!(self.client.router.better_elsewhere(self.shard.into(), link));
        let (requests, outgoing) = mpsc::unbounded_channel();
        // If the stream has ended, its responses say why.
        _ = requests.send(self.first_request());
        let opening = link.within(retry.attempt_timeout(), async {
            let mut responses =
                link.stream(path::RECEIVE, UnboundedReceiverStream::new(outgoing)).await?;
            Ok((responses.message().await?, responses))
        });
        let (first, mut responses) = tokio::select! {
            opened = opening => opened?,
            () = &mut outdone => return Ok(Ending::Outdone),
        };
        self.take_in(first.ok_or_else(|| link.hang_up())?);
        self.established = Some(Instant::now());
        self.opened.take().map(|opened| opened.send(()));

        let shelf = self.shelf.clone();
        // Catches up with the stock only when it fires, which keeps timers off the hot path.
        let (mut staleness, mut is_watching) = (pin!(sleep_until(Instant::now())), false);
        loop {
            let (credit, is_full, stale_at) = {
                let mut state = shelf.lock();
                if state.course != Course::Flow {
                    break;
                }
                (state.stock.grant(), state.stock.is_full(), state.stock.stale_at())
            };
            if credit > 0 {
                _ = requests.send(ReceiveRequest { open: None, credit });
            }
            if let Some(stale_at) = stale_at.filter(|_| !is_watching) {
                let wait = stale_at.since(self.client.now());
                staleness.as_mut().reset(Instant::now() + wait);
                is_watching = true;
            }
            tokio::select! {
                biased;
                () = &mut staleness, if is_watching => {
                    is_watching = false;
                    let (mut state, now) = (shelf.lock(), self.client.now());
                    self.release(std::iter::from_fn(|| state.stock.take_stale(now)));
                }
                // To leave at once would lose the messages that are removed and on their way.
                () = &mut outdone => if self.deletes { break } else { return Ok(Ending::Outdone) },
                response = responses.message(), if !is_full => {
                    let response = response.map_err(|status| mid_stream(link.failure(&status)))?;
                    self.take_in(response.ok_or_else(|| link.hang_up())?);
                }
                () = shelf.attention.notified() => {}
            }
        }
        drop(requests);
        self.drain(link, responses).await
    }

    fn first_request(&mut self) -> ReceiveRequest {
        let open = Open {
            source: self.origin.inbox.source(),
            delete: self.deletes,
            session: self.origin.session.as_ref().map(|session| session.lock().into()),
            receiver: Some(self.identity.clone()),
        };
        self.identity.attempt += 1;
        let mut state = self.shelf.lock();
        state.stock.forget_credit();
        let credit = if state.course == Course::Flow { state.stock.grant() } else { 0 };
        ReceiveRequest { open: Some(open), credit }
    }

    async fn drain(
        &mut self,
        link: &Link,
        mut stream: Incoming<ReceiveResponse>,
    ) -> Result<Ending> {
        loop {
            let next = link.within(ATTEMPT_TIMEOUT, stream.message());
            let next = self.client.router.unless_silent(self.shard, link, next).await;
            let Some(response) = next.map_err(mid_stream)? else { return Ok(Ending::Drained) };
            self.take_in(response);
        }
    }

    fn take_in(&mut self, response: ReceiveResponse) {
        self.has_failed &= response.runs.is_empty();
        let now = self.client.now();
        self.shelf.update(|state| {
            for mut run in response.runs.into_iter().map(Run::from) {
                let partition = partition_of(run.numbers.start);
                self.identity.last_locks.extend(run.lock.map(|lock| (partition, lock.0)));
                if self.deletes {
                    (run.lock, run.until) = (None, None);
                }
                state.stock.push(run, now);
            }
        });
    }

    async fn rewind(&self) {
        {
            let mut state = self.shelf.lock();
            if state.course != Course::Rewind {
                return;
            }
            state.course = Course::Flow;
            self.release(std::iter::from_fn(|| state.stock.take_oldest()));
        }
        self.origin.inbox.settled().await;
    }

    /// A lock that cannot be released expires.
    fn release(&self, runs: impl IntoIterator<Item = Run>) {
        for Run { lock, numbers: messages, .. } in runs {
            if let Some(lock) = lock.filter(|_| !messages.is_empty()) {
                let release =
                    Settlement { lock, messages, outcome: Outcome::Release, changes: None };
                drop(self.origin.inbox.submit(release));
            }
        }
    }
}
