//! The thread that keeps a processor in its group, and begins and ends its tenures.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use tercet_model::{Error, ErrorKind, PartitionId, Result};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Setup;
use super::lease::Lease;
use super::roster::{Order, Roster};
use super::session::Session;
use super::tenure::Tenure;
use crate::link::STREAM_WINDOW_BYTES;

/// Starts the thread, or task. It sends a tenure for each handler to run, and the error that ends it, if
/// any. Once `stopping` is cancelled and every tenure is dropped, it leaves and closes the channel.
pub(super) fn spawn(
    setup: Arc<Setup>,
    stopping: CancellationToken,
) -> Result<mpsc::UnboundedReceiver<Result<Tenure>>> {
    // Both hold at most one message for each partition.
    let ((tenures, receiver), finished) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let (roster, running) = (Roster::default(), BTreeMap::new());
    let mut member = Member { setup, stopping, roster, running, tenures, finished };
    if !member.setup.options.heartbeat_thread {
        tokio::spawn(async move {
            let outcome = member.run().await;
            member.end_with(outcome);
        });
        return Ok(receiver);
    }
    let cannot_start = |error| Error::unavailable(format!("cannot start the heartbeats: {error}"));
    let thread = std::thread::Builder::new().name("tercet-heartbeat".into()).spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let outcome = runtime.map_err(cannot_start).and_then(|it| it.block_on(member.run()));
        member.end_with(outcome);
    });
    thread.map(|_| receiver).map_err(cannot_start)
}

struct Member {
    setup: Arc<Setup>,
    stopping: CancellationToken,
    roster: Roster,
    /// By partition, what ends its tenure.
    running: BTreeMap<PartitionId, CancellationToken>,
    tenures: mpsc::UnboundedSender<Result<Tenure>>,
    /// The partitions whose tenure has been dropped.
    finished: (mpsc::UnboundedSender<PartitionId>, mpsc::UnboundedReceiver<PartitionId>),
}

impl Member {
    fn end_with(self, outcome: Result<()>) {
        if let Err(error) = outcome {
            _ = self.tenures.send(Err(error));
        }
    }

    async fn run(&mut self) -> Result<()> {
        let setup = self.setup.clone();
        let client = setup.client.reconnected(STREAM_WINDOW_BYTES);
        while !self.stopping.is_cancelled() {
            let session = Session::new(&client, &setup);
            let outcome = self.take_part(&session).await;
            session.leave().await;
            match outcome {
                Err(error) if error.kind() == ErrorKind::NotOwner => {
                    tracing::warn!(group = setup.group, %error, "lost every partition");
                }
                outcome => return outcome,
            }
        }
        Ok(())
    }

    /// Joins, and stays until the processor has stopped or the session is lost.
    async fn take_part(&mut self, session: &Session<'_>) -> Result<()> {
        let lease = Arc::new(Lease::new(Instant::now(), self.setup.options.session_timeout));
        let Some(joined) = self.stopping.run_until_cancelled(session.join()).await else {
            return Ok(());
        };
        self.roster.assign(joined?);
        let outcome = tokio::select! {
            biased;
            () = lease.lapse() => {
                Err(Error::new(ErrorKind::NotOwner, "no heartbeat was answered in time"))
            }
            outcome = self.keep_beating(session, &lease) => outcome,
        };
        lease.revoke();
        self.roster.lose_all();
        outcome
    }

    async fn keep_beating(&mut self, session: &Session<'_>, lease: &Arc<Lease>) -> Result<()> {
        loop {
            self.carry_out_orders(lease);
            let released = self.roster.released();
            // One that releases something is answered at once. To cancel it for each further
            // partition could keep the lease from ever being renewed.
            let is_held = released.is_empty();
            let mut heartbeat = pin!(session.heartbeat(self.roster.version(), released));
            while !is_held || self.roster.released().is_empty() {
                tokio::select! {
                    biased;
                    () = self.stopping.cancelled(), if !self.roster.is_stopping() => self.roster.stop(),
                    answer = &mut heartbeat => {
                        let (assignment, sent) = answer?;
                        lease.renew(sent);
                        self.roster.assign(assignment);
                        break;
                    }
                    Some(partition) = self.finished.1.recv() => {
                        self.running.remove(&partition);
                        self.roster.finish(partition);
                    }
                }
                if self.roster.has_stopped() {
                    return Ok(());
                }
                self.carry_out_orders(lease);
            }
        }
    }

    fn carry_out_orders(&mut self, lease: &Arc<Lease>) {
        for order in self.roster.orders() {
            match order {
                Order::Begin(ownership) => {
                    let (setup, finished) = (self.setup.clone(), self.finished.0.clone());
                    let tenure = Tenure::new(setup, ownership, lease.clone(), finished);
                    self.running.insert(ownership.partition, tenure.over.clone());
                    // If the processor was dropped, so is the tenure, which finishes it.
                    _ = self.tenures.send(Ok(tenure));
                }
                Order::End(partition) => self.running[&partition].cancel(),
            }
        }
    }
}
