//! What becomes of locked messages.

use tercet_model::limits::MAX_CHANGES_BYTES;
use tercet_model::{Changes, Error, ErrorKind, Outcome, Result, Settlement, SubQueue};

use super::lock::gaps;
use super::{Lock, Queue, Run, Settled, State, runs_in};

impl Queue<'_> {
    /// Refused if every lock is lost.
    pub(crate) fn settle(
        &mut self,
        sub_queue: SubQueue,
        settlements: Vec<Settlement>,
    ) -> Result<Settled> {
        settlements.iter().try_for_each(|settlement| self.check(sub_queue, settlement))?;
        let (mut settled, mut has_any) = (Settled::default(), false);
        for (position, Settlement { lock, messages, outcome, changes }) in (0..).zip(settlements) {
            let mut runs = Vec::new();
            for run in runs_in(self.cx.table, self.row.key, sub_queue, &messages)? {
                if run.state.lock().is_some_and(|it| it.id == lock) && self.is_lock_alive(&run)? {
                    runs.push(self.split_off(&run, &messages)?);
                }
            }
            settled.lost.extend(gaps(&messages, &runs).map(|gap| (position, gap)));
            has_any |= !runs.is_empty();
            for run in runs {
                self.conclude(run, outcome, changes.as_deref())?;
            }
            if outcome == Outcome::Renew {
                settled.locked_until = Some(self.new_lease().until);
            }
        }
        if has_any { Ok(settled) } else { settled.require_none_lost().map(|()| settled) }
    }

    fn check(&mut self, sub_queue: SubQueue, settlement: &Settlement) -> Result<()> {
        match settlement.outcome {
            Outcome::DeadLetter if sub_queue != SubQueue::Main => {
                return Err(Error::invalid("a dead letter cannot be dead-lettered again"));
            }
            Outcome::Renew if self.row.has_sessions(sub_queue) => {
                return Err(Error::invalid(
                    "a message in a session has its lock; renew the session",
                ));
            }
            _ => {}
        }
        let Settlement { messages, changes, outcome, .. } = settlement;
        for mut run in runs_in(self.cx.table, self.row.key, sub_queue, messages)? {
            changes.iter().for_each(|changes| run.change(Changes::clone(changes)));
            let size = run.changes.as_deref().map_or(0, Changes::size);
            if changes.is_some() && size > MAX_CHANGES_BYTES {
                return Err(Error::invalid(format!(
                    "rules and settlements may add {MAX_CHANGES_BYTES} bytes of properties to a message"
                )));
            }
            // Each part that is left of the run gets a copy of them.
            let parts = [
                run.messages.start < messages.start,
                *outcome != Outcome::Complete,
                messages.end < run.messages.end,
            ];
            if !self.cx.budget.spend_bytes(size * parts.into_iter().filter(|&it| it).count()) {
                let message = "these messages have too many added properties to be settled at once; settle fewer";
                return Err(Error::new(ErrorKind::BatchTooLarge, message));
            }
        }
        Ok(())
    }

    /// A lock is over when its time is, even if its timer has yet to fire.
    fn is_lock_alive(&mut self, run: &Run) -> Result<bool> {
        let until = match (run.state.until(), &run.traits.session) {
            (None, Some(id)) => self.session(id)?.row.locked_until(),
            (until, _) => until,
        };
        Ok(until.is_some_and(|until| until > self.cx.now()))
    }

    fn conclude(
        &mut self,
        mut run: Run,
        outcome: Outcome,
        changes: Option<&Changes>,
    ) -> Result<()> {
        if let Some(changes) = changes.filter(|_| outcome != Outcome::Renew) {
            run.change(changes.clone());
        }
        match outcome {
            Outcome::Complete => self.discard(&run),
            Outcome::Abandon => self.unlock(run, true),
            Outcome::Release => self.unlock(run, false),
            Outcome::Defer => self.insert(Run { state: State::Deferred, ..run }),
            Outcome::DeadLetter => self.dead_letter(run, Changes::default()),
            Outcome::Renew => {
                let lock = run.state.lock().expect("the run was locked");
                let lock = Lock { lease: Some(self.new_lease()), ..lock };
                self.insert(Run { state: State::Locked(lock), ..run })
            }
        }
    }

    /// Puts back a locked run that has been taken out.
    pub(super) fn unlock(&mut self, mut run: Run, has_failed: bool) -> Result<()> {
        let (now, settings) = (self.cx.now(), &self.row.settings);
        run.failures = run.failures.saturating_add(has_failed.into());
        let has_consequences = has_failed && run.sub_queue == SubQueue::Main;
        let retry =
            settings.retry.filter(|_| has_consequences).map(|it| now + it.after(run.failures));
        if run.has_expired(now) {
            return self.expire(run);
        } else if has_consequences && run.failures >= settings.max_deliveries {
            return self.give_up_on(run);
        }
        run.state = match (retry, &run.traits.session) {
            _ if run.state.lock().is_some_and(|lock| lock.was_deferred) => State::Deferred,
            (None, _) => State::Active,
            (Some(time), None) => State::Delayed(time),
            // It stays first in its session, and all of that waits.
            (Some(time), Some(id)) => {
                let delayed_until = &mut self.session(id)?.row.delayed_until;
                *delayed_until = Some(time).max(*delayed_until);
                State::Active
            }
        };
        self.insert(run)
    }

    /// For a run that has been taken out, and has had its last delivery.
    pub(super) fn give_up_on(&mut self, run: Run) -> Result<()> {
        let description =
            format!("Message could not be consumed after {} delivery attempts.", run.failures);
        self.dead_letter(run, Changes::dead_letter("MaxDeliveryCountExceeded", Some(&description)))
    }

    /// Moves a run that has been taken out to the dead letters.
    pub(super) fn dead_letter(&mut self, run: Run, why: Changes) -> Result<()> {
        self.set_aside(run, SubQueue::DeadLetters, why)
    }

    pub(super) fn set_aside(
        &mut self,
        mut run: Run,
        sub_queue: SubQueue,
        why: Changes,
    ) -> Result<()> {
        if !why.is_empty() {
            run.change(why);
        }
        self.row.dead_lettered += run.count();
        self.insert(Run { sub_queue, state: State::Active, ..run })
    }
}

impl Settled {
    pub(crate) fn require_none_lost(&self) -> Result<()> {
        let Some((_, lost)) = self.lost.first() else { return Ok(()) };
        let message = format!(
            "the lock on message {} is lost: it has expired, or the message has been settled",
            lost.start
        );
        Err(Error::new(ErrorKind::LockLost, message))
    }
}
