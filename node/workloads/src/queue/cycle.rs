//! The workload that sends, locks and completes each message, with competing receivers.
//!
//! A message counts once it is received, and its latency runs from when it was put into its batch.
//! The senders stay a bounded way ahead, so that the rate is one that the whole cycle can keep up.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::{Ledger, QueueReceiver, QueueSender, QueueSystem, Window};
use crate::Report;
use crate::report::Meter;

const BODY_BYTES: usize = 1024;
const SENDERS: usize = 2;
const RECEIVERS: usize = 4;
/// The most messages that are sent and not yet received, in windows of a sender.
const WINDOWS_AHEAD: u32 = 4;
/// How long a message may take before it counts as lost.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// `queue-cycle` in a queue of its own. It is used as a [`Trial`](crate::Trial) is.
pub struct QueueCycle<'a, S: QueueSystem> {
    system: &'a S,
    queue: String,
    ledger: Ledger,
}

impl<'a, S: QueueSystem> QueueCycle<'a, S> {
    pub fn new(system: &'a S) -> Self {
        let queue = format!("bench-queue-cycle-{:016x}", rand::random::<u64>());
        Self { system, queue, ledger: Ledger::new(BODY_BYTES) }
    }

    /// Makes the bodies this large, instead of 1,024 bytes.
    pub fn with_body_bytes(self, body_bytes: usize) -> Self {
        Self { ledger: Ledger::new(body_bytes), ..self }
    }

    /// The name of its queue.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// Creates the queue.
    pub async fn prepare(&self) -> Result<()> {
        self.system.create_queue(&self.queue).await
    }

    /// Sends for about `duration`, and one batch a sender at the least. Fails unless each message
    /// is received once, and the queue is left empty.
    pub async fn measure(&self, duration: Duration) -> Result<Report> {
        self.measure_through(async || self.system.queue_sender(&self.queue).await, duration).await
    }

    /// The same with the senders that `open` gives, in place of the system's own.
    pub async fn measure_through<T: QueueSender>(
        &self,
        open: impl AsyncFn() -> Result<T>,
        duration: Duration,
    ) -> Result<Report> {
        let Self { system, queue, .. } = self;
        let senders = try_join_all((0..SENDERS).map(|_| open())).await?;
        let mut receivers = Vec::new();
        for _ in 0..RECEIVERS {
            receivers.push(system.queue_receiver(queue).await?);
        }

        let Window { batches, batch_messages } = senders[0].window();
        let lead = WINDOWS_AHEAD * batches * batch_messages;
        let (room, meter) = (Semaphore::new(lead as usize), Meter::start(self.ledger.body_bytes()));
        let run = Run { ledger: &self.ledger, room, meter };
        let sending = async {
            try_join_all(senders.into_iter().map(|sender| run.send(sender, duration))).await?;
            run.take_room(lead).await
        };
        let receiving = try_join_all(receivers.iter_mut().map(|receiver| run.receive(receiver)));
        tokio::select! {
            all_received = sending => all_received?,
            Err(error) = receiving => return Err(error),
        }
        try_join_all(receivers.into_iter().map(QueueReceiver::close)).await?;
        let report = run.meter.finish();
        self.wait_until_empty().await?;
        Ok(report)
    }

    /// Deletes the queue, if it came to exist.
    pub async fn clean_up(&self) -> Result<()> {
        self.system.delete_queue(&self.queue).await
    }

    /// Not every system confirms a completion, so the last ones may still be under way.
    async fn wait_until_empty(&self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let left = self.system.queue_length(&self.queue).await?;
            if left == 0 {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "all were completed, but the queue holds {left}");
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// What the senders and receivers of one measurement share.
struct Run<'a> {
    ledger: &'a Ledger,
    /// A permit for each message that may be sent before another is received.
    room: Semaphore,
    meter: Meter,
}

impl Run<'_> {
    async fn send(&self, mut sender: impl QueueSender, duration: Duration) -> Result<()> {
        let (window, mut in_flight) = (sender.window(), 0);
        while in_flight == 0 || self.meter.elapsed() < duration {
            if in_flight == window.batches {
                sender.acknowledged().await?;
                in_flight -= 1;
            }
            self.take_room(window.batch_messages).await?;
            sender.send((0..window.batch_messages).map(|_| self.ledger.issue())).await?;
            in_flight += 1;
        }
        for _ in 0..in_flight {
            sender.acknowledged().await?;
        }
        Ok(())
    }

    async fn receive(&self, receiver: &mut impl QueueReceiver) -> Result<Infallible> {
        loop {
            let entry = self.ledger.redeem(&receiver.take().await?)?;
            self.meter.record(entry.issued, 1);
            self.room.add_permits(1);
        }
    }

    async fn take_room(&self, messages: u32) -> Result<()> {
        let permits = timeout(PATIENCE, self.room.acquire_many(messages)).await.ok();
        let lost = || format!("{} of the messages never came back", self.ledger.outstanding());
        permits.with_context(lost)??.forget();
        Ok(())
    }
}
