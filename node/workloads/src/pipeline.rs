//! The batches that one writer has in flight.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{Bodies, Writer};

/// A batch that was sent.
pub(crate) struct Batch {
    pub(crate) started: Instant,
    pub(crate) events: u64,
}

/// Keeps a writer within its window, and checks that each batch is stored whole and once.
pub(crate) struct Pipeline<'a, W> {
    writer: &'a mut W,
    in_flight: VecDeque<Batch>,
    /// The partition's length at the last acknowledgement.
    stored: Option<u64>,
}

impl<'a, W: Writer> Pipeline<'a, W> {
    pub(crate) fn new(writer: &'a mut W) -> Self {
        let in_flight = VecDeque::with_capacity(writer.max_in_flight());
        Self { writer, in_flight, stored: None }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Sends batches until the window is full or the bodies run out.
    pub(crate) async fn top_up(&mut self, bodies: &mut Bodies) -> Result<()> {
        while self.in_flight.len() < self.writer.max_in_flight() && bodies.has_more() {
            let (started, before) = (Instant::now(), bodies.taken());
            self.writer.send(bodies).await?;
            self.in_flight.push_back(Batch { started, events: bodies.taken() - before });
        }
        Ok(())
    }

    /// Waits for the oldest batch of a pipeline that is not idle. Loses nothing when cancelled.
    pub(crate) async fn acknowledged(&mut self) -> Result<Batch> {
        let stored = self.writer.acknowledged().await?;
        let batch = self.in_flight.pop_front().expect("a batch is in flight");
        if let Some(before) = self.stored.replace(stored) {
            ensure!(
                stored == before + batch.events,
                "a batch of {} events took a partition from {before} to {stored}",
                batch.events
            );
        }
        Ok(batch)
    }

    /// Sends `burst_events` at each beat. Bursts that fall due while the window is full leave
    /// together once it has room.
    pub(crate) async fn send_bursts(
        mut self,
        mut bodies: Bodies,
        burst_events: u64,
        mut beats: UnboundedReceiver<()>,
        on_acknowledged: impl Fn(Batch),
    ) -> Result<()> {
        loop {
            tokio::select! {
                biased;
                Some(()) = beats.recv() => bodies.allow(burst_events),
                batch = self.acknowledged(), if !self.is_idle() => on_acknowledged(batch?),
                else => return Ok(()),
            }
            self.top_up(&mut bodies).await?;
        }
    }
}
