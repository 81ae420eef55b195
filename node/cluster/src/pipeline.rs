//! Keeps many commands in flight for one caller, who wants their outcomes in order.

use std::pin::{Pin, pin};
use std::sync::Arc;

use async_stream::try_stream;
use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;

/// Bounds the outcomes that wait for a caller who sends without reading.
const MAX_UNANSWERED: usize = 1024;
/// How many of them are watched for a failure, which may come before earlier outcomes do.
const WATCHED: usize = 64;

/// Drives `submitted`, whose items await one outcome each, while earlier outcomes are outstanding.
/// The first error ends the stream, in its turn, and nothing is submitted once it is known.
pub fn pipeline<T, E: Send + 'static, Outcome>(
    submitted: impl Stream<Item = Result<Outcome, E>> + Send + 'static,
) -> impl Stream<Item = Result<T, E>>
where
    Outcome: Future<Output = Result<T, E>> + Send + 'static,
{
    let (sender, unanswered) = mpsc::channel(MAX_UNANSWERED);
    // In a task, because a submission that is begun holds a place in its shard's queue. It must
    // move on even if the caller stops reading.
    let submitting = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut submitted = pin!(submitted);
        while let Ok(slot) = sender.reserve().await
            && let Some(next) = submitted.next().await
        {
            let is_refused = next.is_err();
            slot.send(next.map(Box::pin));
            if is_refused {
                break;
            }
        }
    }));
    let stop = Arc::new(submitting.abort_handle());
    let watch = move |outcome: Result<Pin<Box<Outcome>>, E>| {
        let stop = Arc::clone(&stop);
        async move { outcome?.await.inspect_err(|_| stop.abort()) }
    };
    try_stream! {
        for await outcome in ReceiverStream::new(unanswered).map(watch).buffered(WATCHED) {
            yield outcome?;
        }
        submitting.await.expect("a panic must not pass for the end of the requests");
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, stream};
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn outcomes_keep_their_order_and_a_refusal_waits_its_turn() {
        let (first, second) = (oneshot::channel(), oneshot::channel());
        let outcome = |receiver: oneshot::Receiver<u8>| Ok(receiver.map(|sent| Ok(sent.unwrap())));
        let submitted = stream::iter([outcome(first.1), outcome(second.1), Err("refused")])
            .chain(stream::poll_fn(|_| panic!("polled after the refusal")));
        let mut outcomes = pin!(pipeline(submitted));

        second.0.send(2).unwrap();
        tokio::task::yield_now().await;
        assert_eq!(outcomes.next().now_or_never(), None);
        first.0.send(1).unwrap();
        assert_eq!(outcomes.collect::<Vec<_>>().await, [Ok(1), Ok(2), Err("refused")]);
    }

    #[tokio::test]
    async fn a_failure_stops_the_submitting_while_an_earlier_outcome_is_still_awaited() {
        let (requests, submitted) = mpsc::unbounded_channel();
        let submitted = tokio_stream::wrappers::UnboundedReceiverStream::new(submitted);
        requests.send(Ok(std::future::pending::<Result<(), &str>>().boxed())).unwrap();
        requests.send(Ok(std::future::ready(Err("no longer the leader")).boxed())).unwrap();
        let mut outcomes = pin!(pipeline(submitted));
        tokio::select! {
            () = requests.closed() => {}
            outcome = outcomes.next() => panic!("{outcome:?} came out of turn"),
        }
    }

    #[tokio::test]
    async fn a_caller_who_never_reads_leaves_no_submission_half_done() {
        let (done, mut finished) = mpsc::unbounded_channel();
        let submitted = stream::repeat(done).then(|done| async move {
            tokio::task::yield_now().await;
            done.send(()).map(|()| std::future::ready(Ok(())))
        });
        let unread = pipeline(submitted);
        for _ in 0..MAX_UNANSWERED {
            finished.recv().await.unwrap();
        }
        drop(unread);
        assert_eq!(finished.recv().await, None);
    }
}
