//! What time does to a run.

use tercet_model::{Changes, EntityKind, Result, SequenceNumber, SubQueue, Timestamp};

use super::{Lease, Queue, QueueKey, Run, State};
use crate::context::Context;
use crate::keys;

pub(crate) fn on_run_due(
    cx: &mut Context<'_>,
    key: QueueKey,
    sub_queue: SubQueue,
    last: SequenceNumber,
    due: Timestamp,
) -> Result<()> {
    let run = keys::run(key, sub_queue, last).get(cx.table)?;
    let Some(run) = run.filter(|run| run.due() == Some(due)) else { return Ok(()) };
    let now = cx.now();
    let advance = |queue: &mut Queue<'_>| {
        queue.remove(&run)?;
        match run.state {
            State::Locked(lock) => {
                let has_failed = lock.lease.is_some_and(|lease| queue.is_to_blame(lease));
                queue.unlock(run, has_failed)
            }
            State::Scheduled(_) if queue.row.kind == EntityKind::Topic => {
                queue.insert(Run { state: State::Due, ..run })
            }
            State::Scheduled(_) => {
                let messages = queue.row.intake.take_numbers(run.count());
                queue.enqueue(Run { messages, ..run })
            }
            _ if run.has_expired(now) => {
                // Its session has been waiting to try it again.
                if let Some(id) = run.traits.session.as_ref().filter(|_| run.failures > 0) {
                    queue.session(id)?.row.delayed_until = None;
                }
                queue.expire(run)
            }
            _ => queue.reveal(run),
        }
    };
    Queue::tend(cx, key, advance).map(drop)
}

impl Queue<'_> {
    /// Whether the holder of a lease that has expired could have kept it. It could not while the
    /// shard had no leader, and a webhook's leases are lost only by nodes.
    pub(super) fn is_to_blame(&self, lease: Lease) -> bool {
        lease.term == self.cx.stamp.term && self.row.settings.webhook.is_none()
    }

    /// Ends a run that has been taken out and has outlived its time.
    pub(super) fn expire(&mut self, run: Run) -> Result<()> {
        if !self.row.settings.dead_letter_expired {
            return self.discard(&run);
        }
        let description = "The message expired and was dead lettered.";
        self.dead_letter(run, Changes::dead_letter("TTLExpiredException", Some(description)))
    }
}
