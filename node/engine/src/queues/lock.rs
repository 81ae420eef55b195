//! Gives messages to receivers.

use std::ops::Range;
use std::time::Duration;

use tercet_model::limits::{MAX_BATCH_BYTES, MAX_LOCKED_IN_SESSION};
use tercet_model::{
    EntityKind, Error, ErrorKind, LockId, MessageState, Result, SequenceNumber, SubQueue, Timestamp,
};

use super::lanes::{Lane, Lanes};
use super::page::{Page, PageSize, fitting};
use super::sessions::SessionRow;
use super::{
    Lease, Lock, Locked, Queue, QueueKey, QueueRow, Receiver, Run, SessionRef, State, runs_in,
};
use crate::table::Table;
use crate::timers::Timer;
use crate::{Reply, keys};

/// Far longer than a command is under way.
const FENCE_TIME: Duration = Duration::from_mins(10);
/// They go into one response, and gRPC's clients take 4 MiB unless told otherwise.
const MAX_DEFERRED_BYTES: u64 = 3 * MAX_BATCH_BYTES as u64;
const RUNS_PER_SEARCH: usize = 4096;

/// How many messages a receiver could lock now. Fails if it can lock none, however long it waits.
pub fn receivable(
    table: &dyn Table,
    key: QueueKey,
    sub_queue: SubQueue,
    session: Option<&SessionRef>,
    now: Timestamp,
) -> Result<u64> {
    let row = QueueRow::load(table, key)?;
    row.require_receivable(sub_queue, session.is_some())?;
    Ok(match session {
        Some(session) => SessionRow::held(table, key, session, now)?.receivable(),
        None => row.lanes(sub_queue).count(MessageState::Active),
    })
}

/// The locked runs from `from` on that an earlier attempt of `receiver` took after the lock `last`,
/// and where to search on.
pub fn undelivered(
    table: &dyn Table,
    (key, sub_queue): (QueueKey, SubQueue),
    session: Option<&str>,
    (receiver, last): (Receiver, LockId),
    from: SequenceNumber,
) -> Result<(Vec<Run>, Option<SequenceNumber>)> {
    let track = QueueRow::load(table, key)?.track(sub_queue, session);
    let runs = track.runs(table, Lane::LOCKED, from).take(RUNS_PER_SEARCH);
    let mut runs = runs.collect::<Result<Vec<_>>>()?;
    let next = runs.get(RUNS_PER_SEARCH - 1).map(|run| run.messages.end);
    let is_earlier = |it: Receiver| it.id == receiver.id && it.attempt < receiver.attempt;
    let was_missed = |lock: Lock| lock.id > last && lock.receiver.is_some_and(is_earlier);
    runs.retain(|run| run.state.lock().is_some_and(was_missed));
    Ok((runs, next))
}

impl QueueRow {
    pub(super) fn require_receivable(&self, sub_queue: SubQueue, in_session: bool) -> Result<()> {
        let (kind, status) = (self.kind, self.settings.status);
        Err(if kind == EntityKind::Topic {
            Error::invalid("a topic cannot be received from; name one of its subscriptions")
        } else if !status.allows_receiving() {
            Error::new(ErrorKind::EntityDisabled, format!("the {kind} is {status}"))
        } else if self.forwards(sub_queue) {
            Error::invalid(format!("the {kind} forwards these messages; receive from its target"))
        } else if self.settings.webhook.is_some() && sub_queue == SubQueue::Main {
            Error::invalid(format!("the {kind} pushes these messages to its webhook"))
        } else if self.has_sessions(sub_queue) && !in_session {
            let message = format!("the {kind} has sessions; accept one to receive");
            Error::new(ErrorKind::SessionRequired, message)
        } else if !self.has_sessions(sub_queue) && in_session {
            Error::invalid(format!("these messages of the {kind} are not received by session"))
        } else {
            return Ok(());
        })
    }
}

impl SessionRow {
    fn receivable(&self) -> u64 {
        let room = MAX_LOCKED_IN_SESSION.saturating_sub(self.lanes.count(MessageState::Locked));
        let active = self.lanes.count(MessageState::Active);
        if self.delayed_until.is_some() { 0 } else { active.min(room) }
    }
}

impl Queue<'_> {
    pub(super) fn lock(
        &mut self,
        sub_queue: SubQueue,
        session: Option<&SessionRef>,
        mut size: PageSize,
        receiver: Option<Receiver>,
    ) -> Result<Locked> {
        self.row.require_receivable(sub_queue, session.is_some())?;
        receiver.map(|receiver| self.require_latest(receiver)).transpose()?;
        let now = self.cx.now();
        if let Some(session) = session {
            size.count = size.count.min(self.held_session(session)?.receivable());
        }

        // Their timers are about to remove those that have expired.
        let session = session.map(|session| &*session.id);
        let runs = self.take_active(sub_queue, session, size, |run| !run.has_expired(now))?;
        self.lock_all(runs, Lock { receiver, ..self.new_lock(sub_queue) })
    }

    /// Takes out the first active messages that `suit`.
    pub(super) fn take_active(
        &mut self,
        sub_queue: SubQueue,
        session: Option<&str>,
        size: PageSize,
        suit: impl Fn(&Run) -> bool,
    ) -> Result<Vec<Run>> {
        let track = self.row.track(sub_queue, session);
        let lanes = self.lanes_of(sub_queue, track.session)?.clone();
        let mut first = None;
        let runs = track.runs_with(self.cx.table, &lanes, MessageState::Active).inspect(|run| {
            first = first.or_else(|| run.as_ref().ok().map(|run| (track.lane_of(run), run.last())));
        });
        let page = Page::of(self.cx.table, runs, size, suit)?;
        if let Some((lane, start)) = first {
            self.lanes_of(sub_queue, track.session)?.start_at(lane, start);
        }
        let take =
            |(run, count): (Run, u64)| self.split_off(&run, &(0..run.messages.start + count));
        page.runs.into_iter().map(take).collect()
    }

    pub(super) fn lock_all(&mut self, runs: Vec<Run>, lock: Lock) -> Result<Locked> {
        let messages = runs.iter().map(|run| run.messages.clone()).collect();
        runs.into_iter()
            .try_for_each(|run| self.insert(Run { state: State::Locked(lock), ..run }))?;
        Ok(Locked { lock: lock.id, messages })
    }

    pub(super) fn lock_deferred(
        &mut self,
        sub_queue: SubQueue,
        session: Option<&SessionRef>,
        messages: &[Range<SequenceNumber>],
    ) -> Result<Reply> {
        self.row.require_receivable(sub_queue, session.is_some())?;
        if let Some(session) = session
            && self.held_session(session)?.lanes.count(MessageState::Locked)
                >= MAX_LOCKED_IN_SESSION
        {
            let message = format!("{MAX_LOCKED_IN_SESSION} messages are locked; settle some");
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        let is_deferred = |run: &Run| {
            run.state == State::Deferred
                && session.is_none_or(|session| run.traits.session.as_ref() == Some(&session.id))
        };
        let (now, mut bytes_left) = (self.cx.now(), MAX_DEFERRED_BYTES);
        let runs = self.require_all(sub_queue, messages, "deferred", is_deferred)?;
        if let Some(first) = runs.iter().find(|run| run.has_expired(now)) {
            for run in runs.iter().filter(|run| run.has_expired(now)) {
                self.take(sub_queue, &run.messages, is_deferred)?
                    .into_iter()
                    .try_for_each(|it| self.expire(it))?;
            }
            let message = format!("the deferred message {} has expired", first.messages.start);
            return Ok(Reply::Refused(Error::new(ErrorKind::MessageNotFound, message)));
        }
        for run in &runs {
            if fitting(self.cx.table, run, u64::MAX, &mut bytes_left)? < run.count() {
                let message =
                    format!("they take more than {MAX_DEFERRED_BYTES} bytes; ask for fewer");
                return Err(Error::new(ErrorKind::BatchTooLarge, message));
            }
        }

        let lock = Lock { was_deferred: true, ..self.new_lock(sub_queue) };
        for wanted in messages {
            for run in self.take(sub_queue, wanted, is_deferred)? {
                self.insert(Run { state: State::Locked(lock), ..run })?;
            }
        }
        Ok(Reply::Locked(Locked { lock: lock.id, messages: messages.to_vec() }))
    }

    /// The runs of `messages`, cut to those, if all are there and `suit`.
    pub(super) fn require_all(
        &self,
        sub_queue: SubQueue,
        messages: &[Range<SequenceNumber>],
        adjective: &str,
        suit: impl Fn(&Run) -> bool,
    ) -> Result<Vec<Run>> {
        let mut found = Vec::new();
        for wanted in messages {
            let runs = runs_in(self.cx.table, self.row.key, sub_queue, wanted)?;
            let runs: Vec<_> =
                runs.iter().filter(|run| suit(run)).filter_map(|it| it.within(wanted)).collect();
            if let Some(missing) = gaps(wanted, &runs).next() {
                let message = format!("no {adjective} message has the number {}", missing.start);
                return Err(Error::new(ErrorKind::MessageNotFound, message));
            }
            found.extend(runs);
        }
        Ok(found)
    }

    pub(super) fn fence(&mut self, receiver: Receiver) -> Result<()> {
        self.require_latest(receiver)?;
        let (queue, expiry) = (self.row.key, self.cx.now() + FENCE_TIME);
        let (key, timer) =
            (keys::fence(queue, receiver.id), Timer::sweep(keys::fence(queue, receiver.id)));
        if let Some((_, earlier)) = key.get(self.cx.table)? {
            timer.cancel(self.cx.table, earlier);
        }
        key.put(self.cx.table, &(receiver.attempt, expiry));
        timer.set(self.cx.table, expiry);
        Ok(())
    }

    fn require_latest(&self, receiver: Receiver) -> Result<()> {
        match keys::fence(self.row.key, receiver.id).get(self.cx.table)? {
            Some((latest, _)) if latest > receiver.attempt => {
                Err(Error::new(ErrorKind::NotOwner, "the receiver has gone on in another stream"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn new_lease(&self) -> Lease {
        Lease { until: self.cx.now() + self.row.settings.lock_duration, term: self.cx.stamp.term }
    }

    pub(super) fn new_lock(&self, sub_queue: SubQueue) -> Lock {
        let lease = (!self.row.has_sessions(sub_queue)).then(|| self.new_lease());
        Lock { id: LockId(self.cx.stamp.index), lease, was_deferred: false, receiver: None }
    }

    fn lanes_of(&mut self, sub_queue: SubQueue, session: Option<&str>) -> Result<&mut Lanes> {
        match session {
            Some(id) => Ok(&mut self.session(id)?.row.lanes),
            None => Ok(self.row.lanes_mut(sub_queue)),
        }
    }
}

/// The parts of `wanted` that none of the `runs` within it covers.
pub(super) fn gaps(
    wanted: &Range<SequenceNumber>,
    runs: &[Run],
) -> impl Iterator<Item = Range<SequenceNumber>> {
    let starts = [wanted.start].into_iter().chain(runs.iter().map(|run| run.messages.end));
    let ends = runs.iter().map(|run| run.messages.start).chain([wanted.end]);
    starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
}
