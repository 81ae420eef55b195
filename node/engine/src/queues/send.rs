//! How messages arrive: numbered by the queue or topic, and copied into its subscriptions.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use tercet_model::{
    Changes, Destination, EntityId, EntityKind, Error, ErrorKind, Field, MessageState, Result,
    Route, SequenceNumber, SubQueue,
};

use super::{Queue, QueueKey, QueueRow, Run, Send, Sent, State};
use crate::bodies::{self, Body};
use crate::keys;
use crate::table::Table;

/// Succeeds if a queue or topic would take `bytes` more, when its other partitions hold `elsewhere`.
pub fn require_room(table: &dyn Table, key: QueueKey, bytes: u64, elsewhere: u64) -> Result<()> {
    QueueRow::load(table, key)?.require_room(bytes + elsewhere)
}

/// Succeeds unless the topic is there and has later rules than those of version `routing`.
pub(crate) fn require_current_routing(
    table: &dyn Table,
    key: QueueKey,
    routing: Option<u64>,
) -> Result<()> {
    keys::queue(key).get(table)?.map_or(Ok(()), |row| row.require_current_routing(routing))
}

impl QueueRow {
    fn require_room(&self, bytes: u64) -> Result<()> {
        if !self.settings.status.allows_sending() {
            let message = format!("the {} is {}", self.kind, self.settings.status);
            return Err(Error::new(ErrorKind::EntityDisabled, message));
        }
        self.require_quota(bytes)
    }

    pub(super) fn require_quota(&self, bytes: u64) -> Result<()> {
        match self.settings.max_bytes {
            Some(max) if self.intake.bytes + bytes > max => {
                let message = format!(
                    "the {} would hold more than its quota of {max} bytes; receive or purge \
                     messages, dead letters too, or raise it",
                    self.kind
                );
                Err(Error::new(ErrorKind::EntityFull, message))
            }
            _ => Ok(()),
        }
    }

    fn require_current_routing(&self, routing: Option<u64>) -> Result<()> {
        if routing.is_some_and(|version| version < self.intake.routing) {
            return Err(Error::new(ErrorKind::EntityNotFound, "the entity has just changed"));
        }
        Ok(())
    }
}

/// What has become of a run that has been passed to the subscriptions.
struct Placed {
    first_number: SequenceNumber,
    copies: u32,
}

impl Queue<'_> {
    pub(super) fn send(&mut self, send: Send) -> Result<Sent> {
        let Send { encoding, layout, groups, routes, routing, fingerprints, bytes_elsewhere } =
            send;
        self.row.require_current_routing(routing)?;
        if let Some(elsewhere) = bytes_elsewhere {
            self.row.require_room(layout.total_len() + elsewhere)?;
        }

        let (now, duplicates) = (self.cx.now(), self.sift(&fingerprints)?);
        let is_duplicate = |&position: &u32| duplicates.get(position as usize) == Some(&true);
        let (mut stretches, mut arrivals, mut position) = (Vec::new(), Vec::new(), 0);
        for group in groups {
            for (is_duplicate, positions) in
                &(position..position + group.count).chunk_by(is_duplicate)
            {
                let (body, count) =
                    (Body { bundle: self.cx.stamp.index, position }, positions.count() as u32);
                position += count;
                stretches.push((count, is_duplicate));
                if !is_duplicate {
                    let run = Run::new(body, count, encoding, group.traits.clone());
                    arrivals.push(match group.scheduled {
                        Some(time) => (Run { state: State::Scheduled(time.max(now)), ..run }, None),
                        None => (run, Some(&routes[group.route as usize])),
                    });
                }
            }
        }

        let mut placed = self.place(arrivals)?.into_iter();
        let (mut numbers, mut holders) = (Vec::new(), Vec::with_capacity(layout.lens.len()));
        for (count, is_duplicate) in stretches {
            let placed = if is_duplicate { None } else { placed.next() };
            holders
                .resize(holders.len() + count as usize, placed.as_ref().map_or(0, |it| it.copies));
            numbers.push((count, placed.map(|it| it.first_number)));
        }
        self.row.intake.bytes += bodies::store(&mut self.cx, &layout, &holders);
        let join = |(count, first): (u32, Option<u64>), next: (u32, Option<u64>)| {
            let follows = first.map(|first| first + u64::from(count)) == next.1;
            if follows { Ok((count + next.0, first)) } else { Err(((count, first), next)) }
        };
        Ok(Sent { numbers: numbers.into_iter().coalesce(join).collect(), enqueued: now })
    }

    pub(super) fn cancel(&mut self, messages: &[Range<SequenceNumber>]) -> Result<()> {
        let is_scheduled = |run: &Run| run.state.public() == MessageState::Scheduled;
        self.require_all(SubQueue::Main, messages, "scheduled", is_scheduled)?;
        for wanted in messages {
            self.take(SubQueue::Main, wanted, is_scheduled)?
                .iter()
                .try_for_each(|it| self.discard(it))?;
        }
        Ok(())
    }

    pub(super) fn activate(
        &mut self,
        routing: Option<u64>,
        routes: &[Route],
        picks: Vec<(Range<SequenceNumber>, u32)>,
    ) -> Result<()> {
        self.row.require_current_routing(routing)?;
        self.note_lane_starts(SubQueue::Main)?;
        let mut arrivals = Vec::new();
        for (wanted, route) in picks {
            let runs = self.take(SubQueue::Main, &wanted, |run| run.state == State::Due)?;
            arrivals.extend(runs.into_iter().map(|run| (run, Some(&routes[route as usize]))));
        }
        let held: Vec<_> = arrivals.iter().map(|(run, _)| (run.body, run.count())).collect();
        for ((body, count), placed) in held.into_iter().zip(self.place(arrivals)?) {
            self.hold(body, count, placed.copies.cast_signed() - 1)?;
        }
        Ok(())
    }

    /// Numbers runs, and copies them along their routes. One without a route stays here as it is.
    fn place(&mut self, arrivals: Vec<(Run, Option<&Route>)>) -> Result<Vec<Placed>> {
        let (now, mut placed) = (self.cx.now(), Vec::with_capacity(arrivals.len()));
        let mut copies = BTreeMap::<EntityId, Vec<_>>::new();
        for (index, (run, route)) in arrivals.iter().enumerate() {
            let mut numbers = vec![self.row.intake.take_numbers(run.count())];
            placed.push(Placed { first_number: numbers[0].start, copies: route.is_none().into() });
            let Some(route) = route else {
                self.insert(Run { messages: numbers.remove(0), enqueued: now, ..run.clone() })?;
                continue;
            };
            self.row.intake.unmatched += if route.is_unmatched { run.count() } else { 0 };
            for to_one in route.copies.chunk_by(|a, b| a.subscription == b.subscription) {
                // Several copies in one subscription need numbers of their own.
                while numbers.len() < to_one.len() {
                    numbers.push(self.row.intake.take_numbers(run.count()));
                }
                let numbered = to_one.iter().zip(&numbers).map(|(to, it)| (index, to, it.clone()));
                copies.entry(to_one[0].subscription).or_default().extend(numbered);
            }
        }

        let max_time_to_live = self.row.settings.time_to_live;
        for (entity, copies) in copies {
            let mut enqueue_all = |queue: &mut Queue<'_>| {
                copies.iter().try_for_each(|(index, destination, messages)| {
                    placed[*index].copies += 1;
                    let mut run = copy_of(&arrivals[*index].0, destination, messages.clone());
                    run.traits.time_to_live = shorter(run.traits.time_to_live, max_time_to_live);
                    queue.enqueue(run)
                })
            };
            if self.row.kind == EntityKind::Queue {
                enqueue_all(self)?;
            } else if let Some(row) =
                keys::queue(QueueKey { entity, ..self.row.key }).get(self.cx.table)?
                && !row.is_deleted
            {
                Queue::change_row(&mut self.cx, row, enqueue_all)?;
            }
        }
        Ok(placed)
    }

    /// Adds a run that has new numbers to the end of the queue.
    pub(super) fn enqueue(&mut self, mut run: Run) -> Result<()> {
        let settings = &self.row.settings;
        (run.enqueued, run.state) = (self.cx.now(), State::Active);
        run.traits.time_to_live = shorter(run.traits.time_to_live, settings.time_to_live);
        run.traits.session.take_if(|_| !settings.sessions);
        if self.row.has_sessions(run.sub_queue) && run.traits.session.is_none() {
            let description =
                "Session enabled entity doesn't allow a message whose session identifier is null.";
            return self
                .dead_letter(run, Changes::dead_letter("Session id is null.", Some(description)));
        }
        self.row.dead_lettered += if run.sub_queue == SubQueue::Main { 0 } else { run.count() };
        self.insert(run)
    }
}

fn copy_of(run: &Run, destination: &Destination, messages: Range<SequenceNumber>) -> Run {
    let sub_queue = if destination.is_dead { SubQueue::DeadLetters } else { SubQueue::Main };
    let mut copy = Run { messages, sub_queue, changes: destination.changes.clone(), ..run.clone() };
    if let Some(changes) = &destination.changes {
        copy.traits.time_to_live = changes.time_to_live.or(copy.traits.time_to_live);
        if let Some(session) = changes.fields.get(&Field::SessionId) {
            copy.traits.session.clone_from(session);
        }
    }
    copy
}

/// `None` is unlimited.
fn shorter<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}
