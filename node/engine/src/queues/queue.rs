//! One partition of an entity, open for a change.

use std::collections::BTreeMap;
use std::ops::Range;

use minicbor::{Decode, Encode};
use tercet_model::{
    EntityId, EntityKind, Error, ErrorKind, MessageState, Result, SequenceNumber, Settings,
    SubQueue, first_sequence_number,
};

use super::lanes::{Lane, Lanes, Track};
use super::push::Breaker;
use super::sessions::OpenSession;
use super::{QueueKey, Redrive, Run, runs_in};
use crate::context::Context;
use crate::table::Table;
use crate::timers::Timer;
use crate::{Effect, Task, bodies, keys};

#[derive(Encode, Decode)]
pub(crate) struct QueueRow {
    #[n(0)]
    pub(super) key: QueueKey,
    #[n(1)]
    pub(super) kind: EntityKind,
    /// Its own id, unless it is a subscription.
    #[n(2)]
    pub(super) topic: EntityId,
    #[n(3)]
    pub(super) settings: Settings,
    /// Its rows are being removed.
    #[n(4)]
    pub(super) is_deleted: bool,
    /// By sub-queue. They count the messages in sessions too.
    #[n(5)]
    lanes: [Lanes; 3],
    /// The sessions that a receiver can accept, by their first message.
    #[n(6)]
    pub(super) free_sessions: Lanes,
    #[n(7)]
    pub(super) session_count: u64,
    #[n(8)]
    pub(super) in_transfer: u64,
    #[n(9)]
    pub(super) redrive: Option<Redrive>,
    /// Unused in a subscription.
    #[n(10)]
    pub(super) intake: Intake,
    /// Present while the webhook's last request has failed.
    #[n(11)]
    pub(super) breaker: Option<Breaker>,
    /// All the dead letters that there have been.
    #[n(12)]
    #[cbor(default)]
    pub(super) dead_lettered: u64,
    /// Those of them that the system topic knows of.
    #[n(13)]
    #[cbor(default)]
    pub(super) announced: u64,
}

/// What a queue or topic knows of all that is sent to it.
#[derive(Encode, Decode)]
pub(super) struct Intake {
    #[n(0)]
    pub next_number: SequenceNumber,
    /// The size of the bodies that are held.
    #[n(1)]
    pub bytes: u64,
    #[n(2)]
    pub unmatched: u64,
    /// The version of the subscriptions and their rules.
    #[n(3)]
    pub routing: u64,
}

impl Intake {
    pub(super) fn take_numbers(&mut self, count: u64) -> Range<SequenceNumber> {
        self.next_number += count;
        self.next_number - count..self.next_number
    }
}

impl QueueRow {
    pub(super) fn empty(key: QueueKey, kind: EntityKind, topic: EntityId) -> Self {
        let next_number = first_sequence_number(key.partition);
        Self {
            key,
            kind,
            topic,
            settings: Settings::default(),
            is_deleted: false,
            lanes: Default::default(),
            free_sessions: Lanes::default(),
            session_count: 0,
            in_transfer: 0,
            redrive: None,
            intake: Intake { next_number, bytes: 0, unmatched: 0, routing: 0 },
            breaker: None,
            dead_lettered: 0,
            announced: 0,
        }
    }

    pub(super) fn load(table: &dyn Table, key: QueueKey) -> Result<Self> {
        let row = keys::queue(key).get(table)?.filter(|row| !row.is_deleted);
        row.ok_or_else(|| Error::new(ErrorKind::EntityNotFound, "the entity has been deleted"))
    }

    pub(super) fn lanes(&self, sub_queue: SubQueue) -> &Lanes {
        &self.lanes[sub_queue as usize]
    }

    pub(super) fn lanes_mut(&mut self, sub_queue: SubQueue) -> &mut Lanes {
        &mut self.lanes[sub_queue as usize]
    }

    pub(super) fn has_sessions(&self, sub_queue: SubQueue) -> bool {
        self.settings.sessions && sub_queue == SubQueue::Main
    }

    pub(super) fn track<'a>(&self, sub_queue: SubQueue, session: Option<&'a str>) -> Track<'a> {
        Track {
            queue: self.key,
            sub_queue,
            session: session.filter(|_| self.has_sessions(sub_queue)),
        }
    }

    pub(super) fn forwards(&self, sub_queue: SubQueue) -> bool {
        match sub_queue {
            SubQueue::Main => self.settings.forward_to.is_some(),
            SubQueue::DeadLetters => self.settings.forward_dead_letters_to.is_some(),
            SubQueue::TransferDeadLetters => false,
        }
    }

    /// Every task that it can have, with whether there is something to do.
    fn tasks(&self) -> [(Task, bool); 6] {
        let forward = |sub_queue| {
            let may_forward = self.forwards(sub_queue) && self.settings.status.allows_receiving();
            let has_any = may_forward && self.lanes(sub_queue).count(MessageState::Active) > 0;
            (Task::Forward(self.key, sub_queue), has_any)
        };
        let is_redriving = self.redrive.as_ref().is_some_and(|it| it.progress.is_running);
        let tasks = [
            (Task::Activate(self.key), self.lanes(SubQueue::Main).has(Lane::DUE)),
            (Task::Redrive(self.key), is_redriving),
            forward(SubQueue::Main),
            forward(SubQueue::DeadLetters),
            (Task::Announce(self.key), self.announced < self.dead_lettered),
            (Task::Push(self.key), self.has_pushing_to_do()),
        ];
        tasks.map(|(task, is_pending)| (task, is_pending && !self.is_deleted))
    }
}

pub(crate) struct Queue<'a> {
    pub(super) cx: Context<'a>,
    pub(super) row: QueueRow,
    /// Those that the change has touched.
    pub(super) sessions: BTreeMap<String, OpenSession>,
    /// Receivers that wait outside sessions, or for one, should look again.
    pub(super) has_news: bool,
}

impl Queue<'_> {
    /// Makes a change that a client has asked for.
    pub(crate) fn change<T>(
        cx: &mut Context<'_>,
        key: QueueKey,
        change: impl FnOnce(&mut Queue<'_>) -> Result<T>,
    ) -> Result<T> {
        Self::change_row(cx, QueueRow::load(cx.table, key)?, change)
    }

    /// Makes a change to whatever is left of the queue, even if it has been deleted.
    pub(super) fn tend<T>(
        cx: &mut Context<'_>,
        key: QueueKey,
        change: impl FnOnce(&mut Queue<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        keys::queue(key).get(cx.table)?.map(|row| Self::change_row(cx, row, change)).transpose()
    }

    pub(super) fn change_row<T>(
        cx: &mut Context<'_>,
        row: QueueRow,
        change: impl FnOnce(&mut Queue<'_>) -> Result<T>,
    ) -> Result<T> {
        let tasks_before = row.tasks();
        let mut queue =
            Queue { cx: cx.reborrow(), row, sessions: BTreeMap::new(), has_news: false };
        let outcome = change(&mut queue)?;
        queue.save_sessions()?;
        let Queue { mut cx, row, has_news, .. } = queue;
        for ((task, is_pending), (_, was_pending)) in row.tasks().into_iter().zip(tasks_before) {
            match (was_pending, is_pending) {
                (false, true) => task.begin(&mut cx),
                (true, false) => task.end(&mut cx),
                _ => {}
            }
        }
        cx.effects.extend(has_news.then_some(Effect::QueueChanged(row.key.entity)));
        keys::queue(row.key).put(cx.table, &row);
        Ok(outcome)
    }

    /// Changes the intake of the queue, or of the subscription's topic if that is still there.
    pub(super) fn intake<T>(&mut self, change: impl FnOnce(&mut Intake) -> T) -> Result<Option<T>> {
        if self.row.kind != EntityKind::Subscription {
            return Ok(Some(change(&mut self.row.intake)));
        }
        change_intake(&mut self.cx, QueueKey { entity: self.row.topic, ..self.row.key }, change)
    }

    pub(super) fn insert(&mut self, run: Run) -> Result<()> {
        let (track, last) =
            (self.row.track(run.sub_queue, run.traits.session.as_deref()), run.last());
        let lane = track.lane_of(&run);
        self.row.lanes_mut(run.sub_queue).add(lane, last, run.count());
        match track.session {
            Some(id) => self.session(id)?.add(lane, last, run.count()),
            None => self.has_news |= lane.state() == MessageState::Active,
        }
        track.key(lane).and(last.to_be_bytes()).insert(self.cx.table, &last);
        if let Some(due) = run.due() {
            Timer::Run(track.queue, run.sub_queue, last).set_new(self.cx.table, due);
        }
        keys::run(track.queue, run.sub_queue, last).insert(self.cx.table, &run);
        Ok(())
    }

    /// Takes a stored run out. The caller must insert it again, or pass on or discard its bodies.
    pub(super) fn remove(&mut self, run: &Run) -> Result<()> {
        let (track, last) =
            (self.row.track(run.sub_queue, run.traits.session.as_deref()), run.last());
        let lane = track.lane_of(run);
        self.row.lanes_mut(run.sub_queue).subtract(lane, run.count());
        if let Some(id) = track.session {
            self.session(id)?.subtract(lane, run.count());
        }
        track.key(lane).and(last.to_be_bytes()).delete(self.cx.table);
        if let Some(due) = run.due() {
            Timer::Run(track.queue, run.sub_queue, last).cancel(self.cx.table, due);
        }
        keys::run(track.queue, run.sub_queue, last).delete(self.cx.table);
        self.cx.budget.overspend(1);
        Ok(())
    }

    /// Takes the `wanted` messages out of a stored run, which must have some, and leaves the rest.
    pub(super) fn split_off(&mut self, run: &Run, wanted: &Range<SequenceNumber>) -> Result<Run> {
        self.remove(run)?;
        for rest in [0..wanted.start, wanted.end..SequenceNumber::MAX] {
            run.within(&rest).map(|rest| self.insert(rest)).transpose()?;
        }
        Ok(run.within(wanted).expect("the run has some of the messages"))
    }

    /// Takes out those of the `wanted` messages that lie in runs that `suit`.
    pub(super) fn take(
        &mut self,
        sub_queue: SubQueue,
        wanted: &Range<SequenceNumber>,
        suit: impl Fn(&Run) -> bool,
    ) -> Result<Vec<Run>> {
        let runs = runs_in(self.cx.table, self.row.key, sub_queue, wanted)?;
        runs.iter().filter(|run| suit(run)).map(|run| self.split_off(run, wanted)).collect()
    }

    /// Lets go of the bodies of a run that has been taken out.
    pub(super) fn discard(&mut self, run: &Run) -> Result<()> {
        self.hold(run.body, run.count(), -1)
    }

    pub(super) fn hold(&mut self, body: bodies::Body, count: u64, change: i32) -> Result<()> {
        let freed = bodies::hold(&mut self.cx, body, count, change)?;
        if freed > 0 {
            self.intake(|intake| intake.bytes -= freed)?;
        }
        Ok(())
    }
}

/// For a queue or topic that is not open.
pub(super) fn change_intake<T>(
    cx: &mut Context<'_>,
    key: QueueKey,
    change: impl FnOnce(&mut Intake) -> T,
) -> Result<Option<T>> {
    let Some(mut row) = keys::queue(key).get(cx.table)? else { return Ok(None) };
    let outcome = change(&mut row.intake);
    keys::queue(key).put(cx.table, &row);
    Ok(Some(outcome))
}
