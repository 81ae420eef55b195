//! Keeps many commands in flight for one caller, who wants their outcomes in order.

use std::collections::VecDeque;
use std::pin::pin;

use async_stream::try_stream;
use futures::future::OptionFuture;
use futures::{Stream, StreamExt};

/// Bounds the outcomes that wait for a caller who sends without reading.
const MAX_UNANSWERED: usize = 4096;

/// Drives `submitted`, whose items await one outcome each, while earlier outcomes are outstanding.
/// The first error ends the stream, in its turn, and nothing is submitted after it is known.
pub fn pipeline<T, E, Outcome>(
    submitted: impl Stream<Item = Result<Outcome, E>>,
) -> impl Stream<Item = Result<T, E>>
where
    Outcome: Future<Output = Result<T, E>>,
{
    try_stream! {
        let mut submitted = pin!(submitted);
        let mut unanswered = VecDeque::new();
        let mut end = None;
        while end.is_none() || !unanswered.is_empty() {
            let has_room = end.is_none() && unanswered.len() < MAX_UNANSWERED;
            let outcome = tokio::select! {
                biased;
                Some(outcome) = OptionFuture::from(unanswered.front_mut()) => outcome,
                next = submitted.next(), if has_room => {
                    match next.transpose() {
                        Ok(Some(outcome)) => unanswered.push_back(Box::pin(outcome)),
                        ended => end = Some(ended.map(drop)),
                    }
                    continue;
                }
            };
            unanswered.pop_front();
            yield outcome?;
        }
        end.transpose()?;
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
        assert_eq!(outcomes.next().now_or_never(), None);
        first.0.send(1).unwrap();
        assert_eq!(outcomes.collect::<Vec<_>>().await, [Ok(1), Ok(2), Err("refused")]);
    }
}
