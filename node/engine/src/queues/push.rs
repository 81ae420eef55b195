//! A subscription's webhook is a receiver that the shard's leader runs. Here is what it may take, and
//! what comes of each request: a retry, a dead letter, or a pause for the whole endpoint.

use std::ops::Range;
use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::limits::MAX_BATCH_MESSAGES;
use tercet_model::{
    Changes, LockId, MessageState, Result, SequenceNumber, SubQueue, Webhook, WebhookHealth,
    WebhookState,
};

use super::{Lease, Lock, Locked, PageSize, Queue, QueueKey, QueueRow, Run, State};
use crate::context::Context;
use crate::table::Table;
use crate::timers::Timer;

/// How long an endpoint has for its answer.
pub const PUSH_TIMEOUT: Duration = Duration::from_secs(30);
/// Ends only for messages that a deposed leader has taken.
const LEASE: Duration = PUSH_TIMEOUT.saturating_mul(2);
const FAILURES_BEFORE_PAUSE: u32 = 10;
const MAX_PAUSE: Duration = Duration::from_mins(10);
const RUNS_PER_RECLAIM: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum PushStep {
    /// Frees what an earlier pusher has left locked. Replies with those messages.
    #[n(0)]
    Reclaim,
    /// Concludes some requests, and locks the messages for the next.
    #[n(1)]
    Exchange {
        #[n(0)]
        attempts: Vec<Attempt>,
        #[n(1)]
        max_count: u32,
        #[n(2)]
        max_bytes: u32,
    },
    /// Frees messages that have been taken and not tried.
    #[n(2)]
    Release(#[n(0)] Locked),
}

/// One request to the endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Attempt {
    #[n(0)]
    pub messages: Locked,
    #[n(1)]
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Failure {
    #[n(0)]
    pub cause: String,
    /// The least wait before a retry. `None` if the endpoint will never take these messages.
    #[n(1)]
    pub retry_after: Option<Duration>,
}

#[derive(Default, Encode, Decode)]
pub(super) struct Breaker {
    #[n(0)]
    health: WebhookHealth,
    /// Since the last success.
    #[n(1)]
    pauses: u32,
}

/// How many messages a pusher could take now, and how many are locked.
pub fn pushable(table: &dyn Table, key: QueueKey) -> Result<(u64, u64)> {
    QueueRow::load(table, key).map(|row| row.pushable())
}

impl QueueRow {
    pub(super) fn webhook_health(&self) -> Option<WebhookHealth> {
        let health = || self.breaker.as_ref().map(|it| it.health.clone()).unwrap_or_default();
        self.settings.webhook.is_some().then(health)
    }

    /// Locked messages count, so that a new leader comes for them.
    pub(super) fn has_pushing_to_do(&self) -> bool {
        self.settings.webhook.is_some() && self.pushable() != (0, 0)
    }

    fn pushable(&self) -> (u64, u64) {
        let count = |state| self.lanes(SubQueue::Main).count(state);
        (if self.may_push() { count(MessageState::Active) } else { 0 }, count(MessageState::Locked))
    }

    fn may_push(&self) -> bool {
        self.settings.webhook.is_some()
            && self.settings.status.allows_receiving()
            && self.breaker.as_ref().is_none_or(|it| it.health.state != WebhookState::Paused)
    }
}

pub(crate) fn on_resume_due(cx: &mut Context<'_>, key: QueueKey) -> Result<()> {
    let now = cx.now();
    let resume = |queue: &mut Queue<'_>| {
        if let Some(Breaker { health, .. }) = &mut queue.row.breaker
            && health.state == WebhookState::Paused
            && health.next_attempt <= Some(now)
        {
            (health.state, queue.has_news) = (WebhookState::Failing, true);
        }
        Ok(())
    };
    Queue::tend(cx, key, resume).map(drop)
}

impl Queue<'_> {
    pub(super) fn push(&mut self, step: PushStep) -> Result<Locked> {
        let (webhook, lock) = (self.row.settings.webhook.clone(), self.new_lock(SubQueue::Main));
        let (attempts, max_count, max_bytes) = match step {
            PushStep::Exchange { attempts, max_count, max_bytes } => {
                (attempts, max_count, max_bytes)
            }
            PushStep::Reclaim => {
                let messages = if webhook.is_some() { self.reclaim()? } else { Vec::new() };
                return Ok(Locked { lock: lock.id, messages });
            }
            PushStep::Release(untried) => {
                let runs = self.take_locked(&untried)?;
                runs.into_iter().try_for_each(|run| self.unlock(run, false))?;
                return Ok(Locked { lock: lock.id, messages: Vec::new() });
            }
        };
        attempts.into_iter().try_for_each(|it| self.conclude_attempt(it, webhook.as_deref()))?;
        let size = PageSize { count: max_count.into(), bytes: max_bytes.into() };
        let runs = match webhook.filter(|_| max_count > 0 && self.row.may_push()) {
            Some(webhook) => self.next_to_push(&webhook, size)?,
            None => Vec::new(),
        };
        let lease = Lease { until: self.cx.now() + LEASE, ..self.new_lease() };
        self.lock_all(runs, Lock { lease: Some(lease), ..lock })
    }

    fn reclaim(&mut self) -> Result<Vec<Range<SequenceNumber>>> {
        let runs = self.first_runs(MessageState::Locked, RUNS_PER_RECLAIM)?;
        let free = |run: Run| {
            let messages = run.messages.clone();
            self.remove(&run)?;
            self.unlock(run, false).map(|()| messages)
        };
        runs.into_iter().map(free).collect()
    }

    fn first_runs(&self, state: MessageState, count: usize) -> Result<Vec<Run>> {
        let (track, lanes) = (self.row.track(SubQueue::Main, None), self.row.lanes(SubQueue::Main));
        track.runs_with(self.cx.table, lanes, state).take(count).collect()
    }

    fn next_to_push(&mut self, webhook: &Webhook, size: PageSize) -> Result<Vec<Run>> {
        let now = self.cx.now();
        let is_overdue = |run: &Run| run.enqueued + webhook.time_to_live <= now;
        if self.first_runs(MessageState::Active, 1)?.iter().any(is_overdue) {
            let many = PageSize { count: MAX_BATCH_MESSAGES as u64, bytes: u64::MAX };
            for run in self.take_active(SubQueue::Main, None, many, is_overdue)? {
                let last = self.row.breaker.as_ref().and_then(|it| it.health.last_error.as_deref());
                self.dead_letter(run, Changes::dead_letter("TimeToLiveExceeded", last))?;
            }
        }
        let is_due = |run: &Run| !is_overdue(run) && !run.has_expired(now);
        // A few messages that always fail must not pass for a dead endpoint while others wait.
        if self.row.breaker.as_ref().is_some_and(|breaker| breaker.pauses > 0) {
            let is_untried = |run: &Run| is_due(run) && run.failures == 0;
            let untried = self.take_active(SubQueue::Main, None, size, is_untried)?;
            if !untried.is_empty() {
                return Ok(untried);
            }
        }
        self.take_active(SubQueue::Main, None, size, is_due)
    }

    /// Takes out those that the lock still holds.
    fn take_locked(&mut self, Locked { lock, messages }: &Locked) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        for wanted in messages {
            runs.extend(self.take(SubQueue::Main, wanted, |run| holds(*lock, run))?);
        }
        Ok(runs)
    }

    fn conclude_attempt(&mut self, attempt: Attempt, webhook: Option<&Webhook>) -> Result<()> {
        let runs = self.take_locked(&attempt.messages)?;
        match (attempt.failure, webhook) {
            (None, _) => {
                self.row.breaker = None;
                runs.iter().try_for_each(|run| self.discard(run))
            }
            (Some(_), None) => runs.into_iter().try_for_each(|run| self.unlock(run, false)),
            (Some(failure), Some(webhook)) => {
                let mut breaker = self.row.breaker.take().unwrap_or_default();
                let delays = runs.into_iter().map(|run| self.retry(run, &failure, webhook));
                let delay = delays.collect::<Result<Vec<_>>>()?.into_iter().flatten().min();
                self.note_failure(&mut breaker, failure, delay, webhook);
                self.row.breaker = Some(breaker);
                Ok(())
            }
        }
    }

    /// Returns how long the run waits, unless that was its last attempt.
    fn retry(
        &mut self,
        mut run: Run,
        failure: &Failure,
        webhook: &Webhook,
    ) -> Result<Option<Duration>> {
        run.failures = run.failures.saturating_add(1);
        let (now, end) = (self.cx.now(), run.enqueued + webhook.time_to_live);
        let reason = match failure.retry_after {
            None => "UndeliverableDueToClientError",
            Some(_) if run.failures >= webhook.max_attempts => "MaxDeliveryAttemptsExceeded",
            Some(least) => {
                let delay =
                    webhook.delay_after(run.failures).max(least.min(webhook.longest_delay()));
                // Up to a tenth more, so that what has failed together does not come back together.
                let jitter = delay / 100 * (self.cx.stamp.index % 11) as u32;
                let delay = (delay + jitter).min(end.since(now));
                return self
                    .insert(Run { state: State::Delayed(now + delay), ..run })
                    .map(|()| Some(delay));
            }
        };
        self.dead_letter(run, Changes::dead_letter(reason, Some(&failure.cause))).map(|()| None)
    }

    /// An endpoint that refuses messages for good is alive, and so earns no pause.
    fn note_failure(
        &mut self,
        Breaker { health, pauses }: &mut Breaker,
        failure: Failure,
        delay: Option<Duration>,
        webhook: &Webhook,
    ) {
        let now = self.cx.now();
        health.failures_in_a_row = health.failures_in_a_row.saturating_add(1);
        health.last_error = Some(failure.cause);
        if health.state == WebhookState::Paused {
            return;
        }
        (health.state, health.next_attempt) = (WebhookState::Failing, delay.map(|it| now + it));
        if failure.retry_after.is_some() && health.failures_in_a_row >= FAILURES_BEFORE_PAUSE {
            *pauses = pauses.saturating_add(1);
            let until = now + webhook.delay_after(*pauses).min(MAX_PAUSE);
            (health.state, health.next_attempt) = (WebhookState::Paused, Some(until));
            Timer::Resume(self.row.key).set(self.cx.table, until);
        }
    }
}

fn holds(lock: LockId, run: &Run) -> bool {
    run.state.lock().is_some_and(|it| it.id == lock)
}
