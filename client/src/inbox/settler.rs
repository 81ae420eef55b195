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
use tercet_proto::from_timestamp;
use tercet_proto::v1::{self, SettleRequest, SettleResponse};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Ranges;
use crate::Client;
use crate::pipeline::shut_down;

type Answered = Shared<oneshot::Receiver<Arc<Answer>>>;

#[derive(Debug)]
enum Answer {
    Together(Result<SettleResponse>),
    /// By settlement, since one of them was at fault.
    Apart(Vec<Result<SettleResponse>>),
}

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
        Settling(Ok(Share { answered, position, number }))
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
        let together = self.call(settlements.clone()).await;
        let blames_one = |error: &Error| {
            matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::LimitReached)
        };
        if settlements.len() == 1 || !together.as_ref().is_err_and(blames_one) {
            return Answer::Together(together);
        }
        let mut apart = Vec::new();
        for settlement in settlements {
            apart.push(self.call(vec![settlement]).await);
        }
        Answer::Apart(apart)
    }

    async fn call(&self, settlements: Vec<v1::Settlement>) -> Result<SettleResponse> {
        let request =
            |request| SettleRequest { source: Some(self.source.clone()), request, settlements };
        let settled = self.client.write_once(self.shard, request, async |node, request| {
            node.messaging().settle(request).await
        });
        let mut response = settled.await?;
        response.lost.sort_by_key(|lost| (lost.settlement, lost.first_sequence_number));
        Ok(response)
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
    position: usize,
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

impl Answer {
    fn of(&self, position: usize, number: SequenceNumber) -> Result<Timestamp> {
        let (response, position) = match self {
            Self::Together(response) => (response, position as u32),
            Self::Apart(responses) => (&responses[position], 0),
        };
        let SettleResponse { lost, locked_until } = response.as_ref().map_err(Error::clone)?;
        let before = lost
            .partition_point(|it| (it.settlement, it.first_sequence_number) <= (position, number));
        if lost[..before].last().is_some_and(|it| {
            it.settlement == position && number - it.first_sequence_number < it.count.into()
        }) {
            let message = format!("the lock on message {number} has expired, or it was settled");
            return Err(Error::new(ErrorKind::LockLost, message));
        }
        Ok(locked_until.map(from_timestamp).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use tercet_proto::v1::settle_response::Lost;

    use super::*;

    #[test]
    fn a_lost_lock_is_reported_to_its_own_caller_only() {
        let lost = [(0, 3, 2), (0, 7, 1), (2, 3, 1)].map(|(settlement, first, count)| Lost {
            settlement,
            first_sequence_number: first,
            count,
        });
        let answer = Answer::Together(Ok(SettleResponse { lost: lost.into(), locked_until: None }));
        let lost_in = |at| Vec::from_iter((0..10).filter(|&n| answer.of(at, n).is_err()));
        assert_eq!([0, 1, 2].map(lost_in), [vec![3, 4, 7], vec![], vec![3]]);
    }
}
