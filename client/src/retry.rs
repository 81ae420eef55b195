//! When to try again, and what to report when not.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_model::{Error, ErrorKind, Result};
use tokio::time::Instant;

/// A node answers within [`REQUEST_TIMEOUT`], if only to say that it failed.
pub(crate) const ATTEMPT_TIMEOUT: Duration = REQUEST_TIMEOUT.saturating_add(Duration::from_secs(2));

/// Starts low: when a node dies, the next one can usually take the request at once.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(2))
    .with_max_delay(Duration::from_millis(500))
    .with_jitter()
    .without_max_times();
const MAX_THROTTLE_JITTER: Duration = Duration::from_millis(50);

/// The attempts at one step of progress.
pub(crate) struct Retry {
    started: Instant,
    deadline: Duration,
    /// Built on the first failure, as most steps have none.
    backoff: Option<ExponentialBackoff>,
    detours: usize,
    previous: Option<Error>,
}

impl Retry {
    pub(crate) fn new(deadline: Duration) -> Self {
        Self { started: Instant::now(), deadline, backoff: None, detours: 0, previous: None }
    }

    /// Begins the next step, with the whole deadline before it.
    pub(crate) fn reset(&mut self) {
        *self = Self::new(self.deadline);
    }

    /// How many nodes to pass over, because they have failed this step.
    pub(crate) fn detours(&self) -> usize {
        self.detours
    }

    /// How long an attempt that starts now may take.
    pub(crate) fn attempt_timeout(&self) -> Duration {
        self.remaining().min(ATTEMPT_TIMEOUT)
    }

    fn remaining(&self) -> Duration {
        self.deadline.saturating_sub(self.started.elapsed())
    }

    /// Waits for the next attempt, or returns the error to give up with.
    pub(crate) async fn pause(&mut self, failure: Error) -> Result<()> {
        if !failure.kind().is_transient() {
            return Err(failure);
        }
        if let Some(wait) = failure.retry_after() {
            return self.obey(wait, &failure).await;
        }
        let delay = self.backoff.get_or_insert_with(|| BACKOFF.build()).next();
        // An attempt with no time to be answered would turn a refusal into an unknown outcome.
        let Some(delay) = delay.filter(|&delay| delay * 2 < self.remaining()) else {
            return Err(self.give_up(&failure));
        };
        // Another node would only forward to the busy one.
        self.detours +=
            usize::from(!matches!(failure.kind(), ErrorKind::Busy | ErrorKind::DiskFull));
        tracing::debug!(%failure, ?delay, "retrying");
        self.previous = Some(failure);
        tokio::time::sleep(delay).await;
        Ok(())
    }

    /// Waits as the node asked, with the deadline's clock stopped. Every node would ask the same.
    async fn obey(&mut self, wait: Duration, failure: &Error) -> Result<()> {
        if self.remaining().is_zero() {
            return Err(self.give_up(failure));
        }
        tracing::debug!(%failure, ?wait, "throttled");
        let since = Instant::now();
        // Callers that were refused together should not all come back together.
        let jitter = wait.min(MAX_THROTTLE_JITTER).mul_f64(rand::random());
        tokio::time::sleep(wait + jitter).await;
        self.started += since.elapsed();
        Ok(())
    }

    fn give_up(&self, last: &Error) -> Error {
        // An attempt that the deadline cut short says less than the one before it.
        let cause = self.previous.as_ref().filter(|_| self.remaining().is_zero()).unwrap_or(last);
        restate(last, last.kind(), format!("gave up after {:.1?}: {cause}", self.started.elapsed()))
    }
}

/// Whether an attempt that failed like this may have taken effect.
pub(crate) fn leaves_doubt(failure: &Error) -> bool {
    matches!(failure.kind(), ErrorKind::OutcomeUnknown | ErrorKind::StorageFault)
}

/// The error to report after the `last` failure: of kind `OutcomeUnknown` exactly if `in_doubt`,
/// which says that some attempt may have changed something.
pub(crate) fn verdict(last: &Error, in_doubt: bool) -> Error {
    let kind = match last.kind() {
        _ if in_doubt => ErrorKind::OutcomeUnknown,
        ErrorKind::OutcomeUnknown => ErrorKind::Unavailable,
        kind => kind,
    };
    restate(last, kind, last.message())
}

/// Another kind and message for `cause`, with the wait that it asks for.
pub(crate) fn restate(cause: &Error, kind: ErrorKind, message: impl Into<String>) -> Error {
    cause.retry_after().into_iter().fold(Error::new(kind, message), Error::with_retry_after)
}

/// A token that was good when a stream opened has most likely expired, and reopening renews it.
pub(crate) fn mid_stream(failure: Error) -> Error {
    match failure.kind() {
        ErrorKind::Unauthenticated => Error::unavailable(failure.message()),
        _ => failure,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_transient_failure_is_retried_until_the_deadline_and_no_longer() {
        let (start, deadline) = (Instant::now(), Duration::from_secs(60));
        let mut retry = Retry::new(deadline);
        let error = loop {
            if let Err(error) = retry.pause(Error::unavailable("no leader")).await {
                break error;
            }
        };
        assert!((Duration::from_secs(58)..deadline).contains(&start.elapsed()));
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.message().ends_with("no leader"));
    }

    #[tokio::test(start_paused = true)]
    async fn an_attempt_cut_short_keeps_its_doubt_but_not_the_blame() {
        let mut retry = Retry::new(Duration::from_secs(5));
        retry.pause(Error::unavailable("no leader")).await.unwrap();
        tokio::time::sleep(retry.attempt_timeout()).await;
        let error = retry.pause(Error::new(ErrorKind::OutcomeUnknown, "silence")).await;
        assert_eq!(
            error,
            Err(Error::new(ErrorKind::OutcomeUnknown, "gave up after 5.0s: no leader"))
        );
    }

    #[tokio::test(start_paused = true)]
    async fn throttling_is_waited_out_on_the_same_node_and_outside_the_deadline() {
        let (start, deadline, wait) =
            (Instant::now(), Duration::from_secs(5), Duration::from_secs(9));
        let throttled = Error::new(ErrorKind::Throttled, "later").with_retry_after(wait);
        let mut retry = Retry::new(deadline);
        for _ in 0..3 {
            retry.pause(throttled.clone()).await.unwrap();
        }
        assert!(start.elapsed() >= 3 * wait);
        assert_eq!((retry.detours(), retry.remaining()), (0, deadline));

        tokio::time::sleep(deadline).await;
        let error = retry.pause(throttled).await.unwrap_err();
        assert_eq!(verdict(&error, true).retry_after(), Some(wait));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_is_final_and_a_busy_node_is_kept() {
        let mut retry = Retry::new(Duration::MAX);
        assert_eq!(retry.pause(Error::invalid("no")).await, Err(Error::invalid("no")));
        retry.pause(Error::new(ErrorKind::Busy, "later")).await.unwrap();
        assert_eq!(retry.detours(), 0);
        retry.pause(Error::unavailable("elsewhere")).await.unwrap();
        assert_eq!(retry.detours(), 1);
    }
}
