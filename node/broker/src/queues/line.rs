//! The receivers that wait for one queue on this node.
//!
//! They are served in the order of their arrival. Each claims what it is about to lock, so that one
//! message sends one of them to the leader and not all.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures::future::select_all;
use parking_lot::Mutex;
use tercet_engine::Effect;
use tercet_model::{EntityId, Result, SubQueue};
use tokio::sync::watch;

use super::Queue;

#[derive(Default)]
pub(crate) struct Lines(Mutex<HashMap<(EntityId, SubQueue), Weak<Line>>>);

pub(super) struct Line {
    /// By partition.
    queues: Vec<Queue>,
    pub news: Effect,
    /// Held by the first in line. Says with which partition to start.
    turn: tokio::sync::Mutex<usize>,
    claimed: watch::Sender<Vec<u64>>,
}

/// The right to try for some of what a partition has, until it is dropped.
pub(super) struct Claim {
    line: Arc<Line>,
    at: usize,
    count: u64,
}

impl Lines {
    /// `queues` are all the partitions of one entity.
    pub(super) fn of(&self, queues: Vec<Queue>, sub_queue: SubQueue) -> Arc<Line> {
        let (mut lines, entity) = (self.0.lock(), queues[0].key.entity);
        lines.get(&(entity, sub_queue)).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Only when it would grow, so that a new line costs no more for the others.
            if lines.len() == lines.capacity() {
                lines.retain(|_, line| line.strong_count() > 0);
            }
            let line = Line::new(queues, Effect::QueueChanged(entity));
            lines.insert((entity, sub_queue), Arc::downgrade(&line));
            line
        })
    }
}

impl Line {
    /// `news` must follow whatever makes more available.
    pub(super) fn new(queues: Vec<Queue>, news: Effect) -> Arc<Self> {
        let claimed = watch::Sender::new(vec![0; queues.len()]);
        Arc::new(Self { queues, news, turn: tokio::sync::Mutex::new(0), claimed })
    }

    pub(super) fn queues(&self) -> &[Queue] {
        &self.queues
    }

    /// Waits for the caller's turn, and until a partition has more `available` than is claimed. Then
    /// claims as much of that as is `wanted` by then. Whoever waits here must keep being polled.
    pub(super) async fn claim<'a, Available: Future<Output = Result<u64>>>(
        self: &'a Arc<Self>,
        wanted: impl Fn() -> u64,
        available: impl Fn(&'a Queue) -> Available,
    ) -> Result<Claim> {
        let (mut first, mut changes) = (self.turn.lock().await, Vec::new());
        let mut claimed = self.claimed.subscribe();
        loop {
            for at in (0..self.queues.len()).map(|step| (*first + step) % self.queues.len()) {
                let taken = claimed.borrow()[at];
                let free = available(&self.queues[at]).await?.saturating_sub(taken);
                if free > 0 {
                    let count = free.min(wanted());
                    self.claimed.send_modify(|claimed| claimed[at] += count);
                    *first = at + 1;
                    return Ok(Claim { line: Arc::clone(self), at, count });
                }
            }
            if changes.is_empty() {
                // A busy queue never gets here. Look once more, now that no news can be missed.
                changes = self.queues.iter().map(|queue| queue.shard.watch(self.news)).collect();
                continue;
            }
            self.queues.iter().try_for_each(|queue| queue.shard.require_in_touch())?;
            tokio::select! {
                _ = select_all(changes.iter_mut().map(|changes| Box::pin(changes.changed()))) => {}
                _ = claimed.changed() => {}
            }
        }
    }
}

impl Claim {
    pub(super) fn queue(&self) -> &Queue {
        &self.line.queues[self.at]
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.line.claimed.send_modify(|claimed| claimed[self.at] -= self.count);
    }
}
