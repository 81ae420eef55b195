//! Hands messages to the outbox, and takes back those that their target refuses.

use tercet_model::limits::MAX_HOPS;
use tercet_model::{Changes, EntityKind, Error, MessageState, Result, SubQueue};

use super::lanes::Lane;
use super::page::{Page, PageSize};
use super::queue::change_intake;
use super::{Forwarding, Queue, QueueKey, QueueRow, Run, State};
use crate::context::Context;
use crate::outbox::{self, Origin, Parcel, Target};
use crate::table::Table;
use crate::{bodies, keys};

/// The next messages that a queue should forward, or that a topic should activate.
pub fn movable(
    table: &dyn Table,
    key: QueueKey,
    sub_queue: SubQueue,
    size: PageSize,
) -> Result<Vec<Run>> {
    let row = QueueRow::load(table, key)?;
    let (track, lanes) = (row.track(sub_queue, None), row.lanes(sub_queue));
    let page = match lanes.starts().find(|&(lane, _)| lane == Lane::DUE) {
        Some((lane, start)) => Page::of(table, track.runs(table, lane, start), size, |_| true),
        None => {
            Page::of(table, track.runs_with(table, lanes, MessageState::Active), size, |_| true)
        }
    };
    page.map(Page::into_runs)
}

impl Queue<'_> {
    pub(super) fn forward(
        &mut self,
        sub_queue: SubQueue,
        forwardings: Vec<Forwarding<impl Into<Target>>>,
    ) -> Result<()> {
        if !self.row.forwards(sub_queue) || !self.row.settings.status.allows_receiving() {
            return Err(Error::invalid("the entity no longer forwards"));
        }
        for (shard, _) in forwardings.iter().filter_map(|it| it.target.as_ref().ok()) {
            outbox::require_room(self.cx.table, *shard)?;
        }
        self.note_lane_starts(sub_queue)?;
        let now = self.cx.now();
        for Forwarding { messages, target } in forwardings {
            let mut runs = Vec::new();
            for wanted in &messages {
                for run in self.take(sub_queue, wanted, |run| run.state == State::Active)? {
                    match &target {
                        _ if run.has_expired(now) => self.expire(run)?,
                        Err(refusal) => self.bounce(run, refusal)?,
                        Ok(_) if run.traits.hops >= MAX_HOPS => {
                            let description = format!("It has been forwarded {MAX_HOPS} times.");
                            let why = Changes::dead_letter(
                                "MaxTransferHopCountExceeded",
                                Some(&description),
                            );
                            self.set_aside(run, SubQueue::TransferDeadLetters, why)?;
                        }
                        Ok(_) => runs.push(run),
                    }
                }
            }
            if let (Ok((shard, target)), false) = (target, runs.is_empty()) {
                self.row.in_transfer += runs.iter().map(Run::count).sum::<u64>();
                let origin = Some(Origin { queue: self.row.key, topic: self.row.topic });
                let parcel = Parcel { target: target.into(), runs, origin };
                outbox::post(&mut self.cx, shard, &parcel)?;
            }
        }
        Ok(())
    }

    /// Spares the leader's next look at the lanes the rows that earlier steps have deleted.
    pub(super) fn note_lane_starts(&mut self, sub_queue: SubQueue) -> Result<()> {
        let track = self.row.track(sub_queue, None);
        let is_moved = |lane: Lane| match self.row.kind {
            EntityKind::Topic => lane == Lane::DUE,
            _ => lane.state() == MessageState::Active,
        };
        let starts: Vec<_> =
            self.row.lanes(sub_queue).starts().filter(|it| is_moved(it.0)).collect();
        for (lane, start) in starts {
            if let Some(first) = track.runs(self.cx.table, lane, start).next().transpose()? {
                self.row.lanes_mut(sub_queue).start_at(lane, first.last());
            }
        }
        Ok(())
    }

    fn bounce(&mut self, run: Run, refusal: &Error) -> Result<()> {
        let why = Changes::dead_letter(&format!("{:?}", refusal.kind()), Some(refusal.message()));
        self.set_aside(run, SubQueue::TransferDeadLetters, why)
    }
}

/// Lets go of forwarded runs, or keeps them as transfer dead letters if they met a `refusal`.
pub(crate) fn on_parcel_done(
    cx: &mut Context<'_>,
    origin: Origin,
    runs: Vec<Run>,
    refusal: Option<&Error>,
) -> Result<()> {
    let Some(row) = keys::queue(origin.queue).get(cx.table)?.filter(|row| !row.is_deleted) else {
        let freed = runs.iter().map(|run| bodies::hold(cx, run.body, run.count(), -1));
        let freed = freed.sum::<Result<u64>>()?;
        let topic = QueueKey { entity: origin.topic, ..origin.queue };
        return change_intake(cx, topic, |intake| intake.bytes -= freed).map(drop);
    };
    Queue::change_row(cx, row, |queue| {
        runs.into_iter().try_for_each(|run| {
            queue.row.in_transfer -= run.count();
            match refusal {
                Some(refusal) => queue.bounce(run, refusal),
                None => queue.discard(&run),
            }
        })
    })
}
