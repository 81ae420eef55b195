//! Ctrl-C and its kin, for commands that have something to finish first.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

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
