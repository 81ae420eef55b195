//! Rides out a change of leader, for protocols whose clients cannot repeat a request exactly.

use std::time::Duration;

use tercet_model::{Error, ErrorKind, ProducerSequence, Result};
use tokio::time::{Instant, sleep};

/// From the first failure. With the attempts, well below the minute after which SDKs give up.
pub const PATIENCE: Duration = Duration::from_secs(6);
const PAUSE: Duration = Duration::from_millis(50);

/// The attempts at one step of progress.
#[derive(Default)]
pub struct Retry {
    give_up_at: Option<Instant>,
}

impl Retry {
    /// Waits for the next attempt, or returns the error to give up with.
    pub async fn pause(&mut self, error: Error) -> Result<()> {
        let wait = error.retry_after().unwrap_or(PAUSE);
        let give_up_at = *self.give_up_at.get_or_insert_with(|| Instant::now() + PATIENCE);
        if !error.kind().is_transient() || Instant::now() + wait >= give_up_at {
            return Err(error);
        }
        sleep(wait).await;
        Ok(())
    }
}

/// `attempt` must be harmless to repeat.
pub async fn persist<T, Attempt: Future<Output = Result<T>>>(
    attempt: impl Fn() -> Attempt,
) -> Result<T> {
    let mut retry = Retry::default();
    loop {
        match attempt().await {
            Err(error) => retry.pause(error).await?,
            done => return done,
        }
    }
}

/// The same for a change that carries a number. It is refused only if no attempt can have made it.
pub async fn persist_change<T, Attempt: Future<Output = Result<T>>>(
    attempt: impl Fn() -> Attempt,
) -> Result<T> {
    persist_change_while(|_, _| true, attempt).await
}

/// `goes_on` is given the last error, and whether any attempt may have taken effect.
pub(crate) async fn persist_change_while<T, Attempt: Future<Output = Result<T>>>(
    goes_on: impl Fn(&Error, bool) -> bool,
    attempt: impl Fn() -> Attempt,
) -> Result<T> {
    let (mut retry, mut in_doubt) = (Retry::default(), false);
    let last = loop {
        let error = match attempt().await {
            Err(error) => error,
            done => return done,
        };
        in_doubt |= leaves_doubt(&error);
        if !goes_on(&error, in_doubt) {
            break error;
        } else if let Err(error) = retry.pause(error).await {
            break error;
        }
    };
    // A refusal would promise that nothing has been stored.
    if in_doubt && !leaves_doubt(&last) {
        let message = format!("it may have been stored; repeating it failed: {}", last.message());
        return Err(Error::new(ErrorKind::OutcomeUnknown, message));
    }
    Err(last)
}

/// To find the thing `gone` after an attempt with an unknown outcome is success.
pub async fn persist_deletion<Attempt: Future<Output = Result<()>>>(
    gone: ErrorKind,
    attempt: impl Fn() -> Attempt,
) -> Result<()> {
    let (mut retry, mut in_doubt) = (Retry::default(), false);
    loop {
        let Err(error) = attempt().await else { return Ok(()) };
        if in_doubt && error.kind() == gone {
            return Ok(());
        }
        in_doubt |= leaves_doubt(&error);
        retry.pause(error).await?;
    }
}

/// Whether the attempt may have taken effect all the same.
fn leaves_doubt(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::OutcomeUnknown | ErrorKind::StorageFault)
}

/// Numbers the requests of a caller that makes one at a time, which makes them harmless to repeat.
pub struct Numbers(ProducerSequence);

impl Default for Numbers {
    fn default() -> Self {
        Self(ProducerSequence { producer: rand::random(), sequence: 0, previous: None })
    }
}

impl Numbers {
    pub fn issue(&mut self) -> Option<ProducerSequence> {
        self.0.sequence += 1;
        Some(self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::future::ready;

    use super::*;

    async fn deletion_failing_with(kinds: &[ErrorKind]) -> Result<(), ErrorKind> {
        let kinds = RefCell::new(kinds.iter());
        let attempt = || ready(Err(Error::new(*kinds.borrow_mut().next().unwrap(), "failed")));
        persist_deletion(ErrorKind::EntityNotFound, attempt).await.map_err(|error| error.kind())
    }

    #[tokio::test]
    async fn a_change_that_may_have_been_made_is_never_refused() {
        use ErrorKind::{OutcomeUnknown, PermissionDenied, Unavailable};
        for (first, told) in [(Unavailable, PermissionDenied), (OutcomeUnknown, OutcomeUnknown)] {
            let kinds = RefCell::new([first, PermissionDenied].into_iter());
            let attempt = || ready(Err(Error::new(kinds.borrow_mut().next().unwrap(), "failed")));
            assert_eq!(persist_change::<(), _>(attempt).await.unwrap_err().kind(), told);
        }
    }

    #[tokio::test]
    async fn what_is_gone_counts_as_deleted_only_if_an_attempt_may_have_deleted_it() {
        use ErrorKind::{EntityNotFound, OutcomeUnknown, Unavailable};
        let in_doubt = deletion_failing_with(&[OutcomeUnknown, Unavailable, EntityNotFound]).await;
        assert_eq!(in_doubt, Ok(()));
        let refused = deletion_failing_with(&[Unavailable, EntityNotFound]).await;
        assert_eq!(refused, Err(EntityNotFound));
    }
}
