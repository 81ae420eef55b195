//! Carries one partition's settlements, a call at a time.
//!
//! Those that are made while a call is under way share the next. So one that is alone leaves at
//! once, thousands cost a few calls, and they take effect in the order made.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::future::{Shared, poll_fn};
use parking_lot::Mutex;
use tercet_model::{Error, ErrorKind, Result, SequenceNumber, Settlement, ShardId, Timestamp};
use tercet_proto::v1::{self, SettleRequest, SettleResponse};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Ranges;
use super::answer::{Answer, Part};
use crate::Client;
use crate::pipeline::shut_down;

type Answered = Shared<oneshot::Receiver<Arc<Answer>>>;

pub(super) struct Settler {
    client: Client,
    source: v1::Source,
    shard: ShardId,
    runtime: Handle,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    waiting: VecDeque<(Ranges, oneshot::Sender<Arc<Answer>>)>,
    /// The answer to the newest call, for as long as a task is making them.
    last: Option<Answered>,
}

impl Settler {
    pub(super) fn new(client: Client, source: v1::Source, shard: ShardId, runtime: Handle) -> Self {
        Self { client, source, shard, runtime, calls: Mutex::default() }
    }

    pub(super) fn submit(self: &Arc<Self>, settlement: Settlement) -> Settling {
        let mut calls = self.calls.lock();
        let was_idle = calls.last.is_none();
        if !calls.waiting.back().is_some_and(|(ranges, _)| ranges.has_room_for(&settlement)) {
            let (reply, answered) = oneshot::channel();
            calls.waiting.push_back((Ranges::default(), reply));
            calls.last = Some(answered.shared());
        }
        let number = settlement.messages.start;
        let position = calls.waiting.back_mut().expect("just made sure").0.push(settlement);
        let answered = calls.last.clone().expect("it is set with each call");
        drop(calls);
        if was_idle {
            self.runtime.spawn(self.clone().make_calls());
        }
        Settling(Ok(Share { answered, position: position as u32, number }))
    }

    pub(super) async fn settled(&self) {
        let last = self.calls.lock().last.clone();
        if let Some(last) = last {
            _ = last.await;
        }
    }

    async fn make_calls(self: Arc<Self>) {
        while let Some((ranges, reply)) = self.next_call() {
            // The callers may not care to know.
            _ = reply.send(Arc::new(self.answer(ranges.into_wire()).await));
        }
    }

    fn next_call(&self) -> Option<(Ranges, oneshot::Sender<Arc<Answer>>)> {
        let mut calls = self.calls.lock();
        if calls.waiting.is_empty() {
            calls.last = None;
        }
        calls.waiting.pop_front()
    }

    async fn answer(&self, settlements: Vec<v1::Settlement>) -> Answer {
        let (mut answer, mut parts) = (Answer::default(), vec![Part { position: 0, settlements }]);
        while let Some(part) = parts.pop() {
            let outcome = self.call(part.settlements.clone()).await;
            match outcome.as_ref().err().and_then(|refusal| part.divide(refusal)) {
                Some([first, second]) => parts.extend([second, first]),
                None => answer.push(&part, outcome),
            }
        }
        answer
    }

    async fn call(&self, settlements: Vec<v1::Settlement>) -> Result<SettleResponse> {
        let request =
            |request| SettleRequest { source: Some(self.source.clone()), request, settlements };
        let settled = self.client.write_once(self.shard, request, async |node, request| {
            node.messaging().settle(request).await
        });
        settled.await
    }
}

/// Resolves once a majority of zones has synced a settlement, or it has failed.
///
/// After [`ErrorKind::LockLost`] the message is unchanged, and may have gone to another receiver.
/// Dropping this does not recall the settlement.
#[derive(Debug)]
#[must_use = "only this tells whether the lock still held"]
pub struct Settling(Result<Share>);

/// One message's part in a call.
#[derive(Debug)]
struct Share {
    answered: Answered,
    position: u32,
    number: SequenceNumber,
}

impl Settling {
    pub(super) fn refused(error: Error) -> Self {
        Self(Err(error))
    }

    /// The outcome of a renewal.
    pub(super) async fn locked_until(mut self) -> Result<Timestamp> {
        poll_fn(|cx| self.poll_answer(cx)).await
    }

    fn poll_answer(&mut self, cx: &mut Context<'_>) -> Poll<Result<Timestamp>> {
        let Share { answered, position, number } = self.0.as_mut().map_err(|it| it.clone())?;
        let answer = ready!(answered.poll_unpin(cx));
        Poll::Ready(
            answer.map_err(|_| shut_down(ErrorKind::OutcomeUnknown))?.of(*position, *number),
        )
    }
}

impl Future for Settling {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_answer(cx).map_ok(drop)
    }
}
