//! Moves dead letters back to the end of their own queue.
//!
//! The leader goes through them by number, filters them, and commits each step together with how far
//! it has come. So each is moved once, whichever leader dies. One that dies again has a later number
//! than the redrive's end.

use std::ops::Range;

use minicbor::{Decode, Encode};
use tercet_model::{
    EntityKind, Error, ErrorKind, Message, MessageState, RedriveProgress, Result, SequenceNumber,
    Sql, SubQueue, Timestamp,
};

use super::{Peek, Queue, QueueKey, QueueRow, Run, State, Traits, peek};
use crate::table::Table;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Redrive {
    #[n(0)]
    pub id: u64,
    #[n(1)]
    pub sub_queue: SubQueue,
    /// The numbers that it has yet to go through.
    #[n(2)]
    pub left: Range<SequenceNumber>,
    #[n(3)]
    pub progress: RedriveProgress,
    /// When it began, or last moved anything.
    #[n(4)]
    pub last_step: Timestamp,
    /// For all partitions together.
    #[n(5)]
    pub per_second: Option<u32>,
    /// Dropped when it ends.
    #[n(6)]
    pub filter: Option<Sql>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum RedriveStep {
    /// Does nothing if the latest redrive has this `id`.
    #[n(0)]
    Start {
        #[n(0)]
        id: u64,
        #[n(1)]
        sub_queue: SubQueue,
        #[n(2)]
        per_second: Option<u32>,
        #[n(3)]
        filter: Option<Sql>,
    },
    /// Refused unless the redrive is where `covered` starts.
    #[n(1)]
    Advance {
        #[n(0)]
        id: u64,
        #[n(1)]
        covered: Range<SequenceNumber>,
        #[n(2)]
        moved: Vec<Range<SequenceNumber>>,
        #[n(3)]
        skipped: u64,
    },
    #[n(2)]
    Stop,
}

/// What a running redrive comes to next.
pub struct NextDeadLetters {
    pub redrive: Redrive,
    pub runs: Vec<Run>,
    /// The numbers among which they are all that can be moved.
    pub covered: Range<SequenceNumber>,
}

pub fn next_to_redrive(
    table: &dyn Table,
    key: QueueKey,
    max_count: u32,
) -> Result<Option<NextDeadLetters>> {
    let redrive = QueueRow::load(table, key)?.redrive.filter(|it| it.progress.is_running);
    let Some(redrive) = redrive else { return Ok(None) };
    let (sub_queue, left, states) = (redrive.sub_queue, &redrive.left, vec![MessageState::Active]);
    let (runs, next) =
        peek(table, key, &Peek { sub_queue, from: left.start, max_count, states, session: None })?;
    let covered = left.start..next.unwrap_or(left.end).min(left.end);
    let runs = runs.iter().filter_map(|run| run.within(&covered)).collect();
    Ok(Some(NextDeadLetters { redrive, runs, covered }))
}

/// Succeeds if the redrive `id` could start, or has.
pub fn may_redrive(table: &dyn Table, key: QueueKey, id: u64) -> Result<()> {
    QueueRow::load(table, key)?.may_redrive(id)
}

impl QueueRow {
    fn may_redrive(&self, id: u64) -> Result<()> {
        if self.kind == EntityKind::Topic {
            Err(Error::invalid("a topic has no dead letters; name one of its subscriptions"))
        } else if self.redrive.as_ref().is_some_and(|it| it.progress.is_running && it.id != id) {
            let message = "a redrive is running already; wait for it, or stop it";
            Err(Error::new(ErrorKind::AlreadyExists, message))
        } else {
            Ok(())
        }
    }
}

impl Redrive {
    fn stop(&mut self) {
        (self.progress.is_running, self.filter) = (false, None);
    }
}

impl Queue<'_> {
    pub(super) fn redrive(&mut self, step: RedriveStep) -> Result<()> {
        let last_step = self.cx.now();
        match (step, &mut self.row.redrive) {
            (RedriveStep::Start { id, .. }, Some(latest)) if latest.id == id => Ok(()),
            (RedriveStep::Start { id, sub_queue, per_second, filter }, _) => {
                self.row.may_redrive(id)?;
                let left = 0..self.intake(|intake| intake.next_number)?.unwrap_or(0);
                let progress = RedriveProgress { is_running: true, ..Default::default() };
                self.row.redrive =
                    Some(Redrive { id, sub_queue, left, progress, last_step, per_second, filter });
                Ok(())
            }
            (RedriveStep::Advance { id, covered, moved, skipped }, Some(redrive))
                if redrive.progress.is_running
                    && (redrive.id, redrive.left.start) == (id, covered.start) =>
            {
                let sub_queue = redrive.sub_queue;
                let moved =
                    moved.iter().map(|it| self.revive(sub_queue, it)).sum::<Result<u64>>()?;
                let redrive = self.row.redrive.as_mut().expect("it is running");
                redrive.left.start = covered.end;
                if moved > 0 {
                    redrive.last_step = last_step;
                }
                redrive.progress.moved += moved;
                redrive.progress.skipped += skipped;
                if redrive.left.is_empty() {
                    redrive.stop();
                }
                Ok(())
            }
            (RedriveStep::Advance { .. }, _) => Err(Error::invalid("the redrive has moved on")),
            (RedriveStep::Stop, latest) => {
                latest.iter_mut().for_each(Redrive::stop);
                Ok(())
            }
        }
    }

    /// Returns how many of the `wanted` dead letters were there.
    fn revive(&mut self, sub_queue: SubQueue, wanted: &Range<SequenceNumber>) -> Result<u64> {
        let mut count = 0;
        for mut run in self.take(sub_queue, wanted, |run| run.state == State::Active)? {
            count += run.count();
            if let Some(changes) = &mut run.changes {
                changes.properties.remove(Message::DEAD_LETTER_REASON);
                changes.properties.remove(Message::DEAD_LETTER_DESCRIPTION);
            }
            run.changes.take_if(|changes| changes.is_empty());
            // Without numbers, the topic is being deleted.
            match self.intake(|intake| intake.take_numbers(run.count()))? {
                Some(messages) => {
                    let traits = Traits { hops: 0, ..run.traits };
                    self.enqueue(Run {
                        messages,
                        traits,
                        sub_queue: SubQueue::Main,
                        failures: 0,
                        ..run
                    })?;
                }
                None => self.discard(&run)?,
            }
        }
        Ok(count)
    }
}
