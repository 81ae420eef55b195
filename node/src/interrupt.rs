//! Ctrl-C and its kin, for commands that have something to finish first.

use std::io;
use std::pin::pin;

use anyhow::{Context, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// From its creation on, SIGINT and SIGTERM no longer end the process.
pub(crate) struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
}

impl Interrupts {
    pub(crate) fn catch() -> io::Result<Self> {
        let interrupt = signal(SignalKind::interrupt())?;
        Ok(Self { interrupt, terminate: signal(SignalKind::terminate())? })
    }

    /// The output of `work`, or `None` if a signal comes first.
    pub(crate) async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => None,
            _ = self.terminate.recv() => None,
            output = work => Some(output),
        }
    }
}

/// Runs `work` to its end, and says whether a signal came. The first one cancels `stop`, and a
/// second one gives up on the work, with an error that says what is `unfinished`.
pub(crate) async fn stop_on_interrupt(
    work: impl Future<Output = Result<()>>,
    stop: &CancellationToken,
    unfinished: &str,
) -> Result<bool> {
    let (mut interrupts, mut work) = (Interrupts::catch()?, pin!(work));
    if let Some(outcome) = interrupts.unless(&mut work).await {
        return outcome.map(|()| false);
    }
    stop.cancel();
    interrupts.unless(work).await.with_context(|| format!("interrupted {unfinished}"))??;
    Ok(true)
}
