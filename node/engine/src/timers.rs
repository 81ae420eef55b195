//! Work that is due later, or is too much for one command.
//!
//! Timers are rows in the order of their times. The leader looks at the first and proposes a tick
//! when it is due, so an idle shard costs one read however many entities it holds.
//!
//! Most locks are settled in time, and leave a deleted timer that a scan has to pass over. So scans
//! start where the last one ended. That is sound because no timer is set earlier than the clock, or
//! than one that it replaces.

use std::time::Duration;

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use tercet_model::{GroupName, HubId, PartitionId, Result, SequenceNumber, SubQueue, Timestamp};

use crate::budget::Budget;
use crate::context::Context;
use crate::groups::{self, GroupKey};
use crate::hubs::{self, BatchRow};
use crate::queues::{self, Discard, Fingerprint, QueueKey};
use crate::requests::{self, Caller};
use crate::table::{Key, Table, TableMut, decode};
use crate::{Task, kafka, keys};

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Timer {
    #[n(0)]
    Retention(#[n(0)] HubId, #[n(1)] PartitionId),
    /// Forgets a producer, unless it has sent since.
    #[n(1)]
    Producer(#[n(0)] HubId, #[n(1)] PartitionId, #[n(2)] u64),
    #[n(2)]
    Sweep(#[n(0)] Sweep),
    /// Ends a membership, unless it has been renewed.
    #[n(3)]
    Member(#[n(0)] GroupKey, #[n(1)] u64),
    /// The same for a direct reader.
    #[n(4)]
    Reader(#[n(0)] GroupKey, #[n(1)] u64),
    /// Forgets a caller, unless it has called since.
    #[n(5)]
    Caller(#[n(0)] Caller),
    /// For the run that ends with this message.
    #[n(6)]
    Run(#[n(0)] QueueKey, #[n(1)] SubQueue, #[n(2)] SequenceNumber),
    #[n(7)]
    Session(#[n(0)] QueueKey, #[n(1)] String),
    /// Forgets the messages that the entry with this index brought.
    #[n(8)]
    Duplicates(#[n(0)] QueueKey, #[n(1)] u64, #[n(2)] Vec<Fingerprint>),
    #[n(9)]
    Discard(#[n(0)] QueueKey, #[n(1)] Discard),
    #[n(10)]
    Begin(#[n(0)] Task),
    #[n(40)]
    KafkaGroup(#[n(0)] GroupName),
    /// Ends the pause of a webhook that has failed.
    #[n(60)]
    Resume(#[n(0)] QueueKey),
}

/// Removes the rows of something that has been deleted.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Sweep {
    #[n(0)]
    start: ByteVec,
    #[n(1)]
    end: ByteVec,
    /// The rows are batches, whose payloads go with them.
    #[n(2)]
    batches: bool,
}

impl Timer {
    pub(crate) fn sweep<T>(prefix: Key<T>) -> Self {
        Self::Sweep(Sweep::new(prefix, false))
    }

    pub(crate) fn sweep_batches(prefix: Key<BatchRow>) -> Self {
        Self::Sweep(Sweep::new(prefix, true))
    }

    pub(crate) fn set(self, table: &mut dyn TableMut, due: Timestamp) {
        self.key(due).put(table, &(due, self));
    }

    /// For a timer that is known not to be set.
    pub(crate) fn set_new(self, table: &mut dyn TableMut, due: Timestamp) {
        self.key(due).insert(table, &(due, self));
    }

    pub(crate) fn cancel(&self, table: &mut dyn TableMut, due: Timestamp) {
        self.key(due).delete(table);
    }

    /// The least that it takes of a budget.
    fn weight(&self) -> usize {
        match self {
            Self::Duplicates(.., fingerprints) => fingerprints.len(),
            _ => 1,
        }
    }

    fn key(&self, due: Timestamp) -> Key<(Timestamp, Self)> {
        keys::timers().and(due.0.to_be_bytes()).and(match *self {
            Self::Retention(hub, partition) => keys::partition(hub, partition).into_bytes(),
            Self::Producer(hub, partition, id) => keys::producer(hub, partition, id).into_bytes(),
            Self::Sweep(ref sweep) => sweep.start.to_vec(),
            Self::Member(group, id) => keys::member(group, id).into_bytes(),
            Self::Reader(group, id) => keys::reader(group, id).into_bytes(),
            Self::Caller(caller) => keys::caller(caller).into_bytes(),
            Self::Run(queue, sub_queue, last) => keys::run(queue, sub_queue, last).into_bytes(),
            Self::Session(queue, ref id) => keys::session(queue, id).into_bytes(),
            Self::Duplicates(queue, index, _) => {
                keys::fingerprints(queue).and(index.to_be_bytes()).into_bytes()
            }
            Self::Discard(queue, _) => keys::queue(queue).into_bytes(),
            Self::KafkaGroup(ref name) => keys::kafka_group(name).into_bytes(),
            Self::Resume(queue) => keys::task(Task::Push(queue)).into_bytes(),
            Self::Begin(task) => keys::task(task).into_bytes(),
        })
    }
}

impl Sweep {
    fn new<T>(prefix: Key<T>, batches: bool) -> Self {
        let keys = prefix.range();
        Self { start: keys.start.into(), end: keys.end.into(), batches }
    }

    fn run(self, table: &mut dyn TableMut, now: Timestamp, budget: &mut Budget) -> Result<()> {
        let rows = table.scan(self.start.to_vec()..self.end.to_vec()).take(budget.rows_left() + 1);
        for (key, row) in rows.collect::<Result<Vec<_>>>()? {
            if !budget.spend() {
                Timer::Sweep(Self { start: key.into(), ..self }).set(table, now);
                break;
            }
            if self.batches {
                table.release_payload(decode::<BatchRow>(&row)?.payload);
            }
            table.delete(key);
        }
        Ok(())
    }
}

/// Tells a leader when to propose a [`Command::Tick`](crate::Command::Tick).
#[derive(Default)]
pub struct TimerWatch {
    /// It has found no timer before this time.
    clear_until: Timestamp,
}

impl TimerWatch {
    /// How long it is from `now` to the first timer, or else `horizon`.
    pub fn time_to_next(
        &mut self,
        table: &dyn Table,
        now: Timestamp,
        horizon: Duration,
    ) -> Result<Duration> {
        // What is due by the shard's own clock is due, whatever the leader's says.
        let clock = crate::clock(table)?;
        let now = now.max(clock);
        let first = due(table, self.clear_until, now + horizon)?.next().transpose()?;
        let first = first.map(|(_, (due, _))| due);
        self.clear_until = first.map_or(clock, |first| first.min(clock));
        Ok(first.map_or(horizon, |first| first.since(now)))
    }
}

type TimerRow = (Key<(Timestamp, Timer)>, (Timestamp, Timer));

/// The timers up to `now`, none of which lies before `clear_until`.
fn due(
    table: &dyn Table,
    clear_until: Timestamp,
    now: Timestamp,
) -> Result<impl Iterator<Item = Result<TimerRow>>> {
    let start = keys::timers_start().get(table)?.unwrap_or_default().max(clear_until);
    Ok(keys::timers().scan_numbers(table, start.0..now.0.saturating_add(1)))
}

pub(crate) fn fire(cx: &mut Context<'_>) -> Result<()> {
    let (stamp, now) = (cx.stamp, cx.now());
    let (mut timers, mut weight) = (Vec::new(), 0);
    for row in due(cx.table, Timestamp(0), now)? {
        let (key, (due, timer)) = row?;
        weight += timer.weight();
        timers.push((key, due, timer));
        if weight >= cx.budget.rows_left() {
            break;
        }
    }
    keys::timers_start().put(cx.table, &timers.first().map_or(now, |&(_, due, _)| due));
    for (key, due, timer) in timers {
        // One timer may cancel another. A run's are many, and its own row tells.
        if !matches!(timer, Timer::Run(..)) && key.get(cx.table)?.is_none() {
            continue;
        } else if !cx.budget.spend() {
            break;
        }
        key.delete(cx.table);
        match timer {
            Timer::Retention(hub, id) => hubs::on_retention_due(cx.table, now, hub, id, cx.budget),
            Timer::Producer(hub, partition, id) => {
                hubs::on_producer_due(cx.table, now, hub, partition, id)
            }
            Timer::Sweep(sweep) => sweep.run(cx.table, now, cx.budget),
            Timer::Member(group, id) => {
                groups::on_member_due(cx.table, stamp, group, id, cx.budget, cx.effects)
            }
            Timer::Reader(group, id) => {
                groups::on_reader_due(cx.table, now, group, id, cx.budget, cx.effects)
            }
            Timer::Caller(caller) => requests::on_caller_due(cx, caller),
            Timer::Run(queue, sub_queue, last) => {
                queues::on_run_due(cx, queue, sub_queue, last, due)
            }
            Timer::Session(queue, id) => queues::on_session_due(cx, queue, &id),
            Timer::Duplicates(queue, _, fingerprints) => {
                queues::on_duplicates_due(cx, queue, &fingerprints)
            }
            Timer::Discard(queue, discard) => discard.run(cx, queue),
            Timer::KafkaGroup(name) => kafka::on_due(cx, &name),
            Timer::Resume(queue) => queues::on_resume_due(cx, queue),
            Timer::Begin(task) => {
                task.begin(cx);
                Ok(())
            }
        }?;
    }
    Ok(())
}
