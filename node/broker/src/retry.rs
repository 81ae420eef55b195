//! Rides out a change of leader, for protocols whose clients cannot repeat a request exactly.

use std::time::Duration;

use tercet_model::{Error, ProducerSequence, Result};
use tokio::time::{Instant, sleep};

/// From the first failure. With the attempts, well below the minute after which SDKs give up.
const PATIENCE: Duration = Duration::from_secs(6);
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
