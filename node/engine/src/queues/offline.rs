//! All the queues of a shard at once, for a cluster that is being restored.

use std::ops::Range;

use itertools::Itertools;
use tercet_model::{EntityId, EntityKind, Result, SequenceNumber, Settings, SubQueue};

use super::{Queue, QueueKey, QueueRow, SessionRow};
use crate::bodies::Body;
use crate::context::Context;
use crate::keys;
use crate::table::Table;

/// A partition of a queue, topic or subscription that has not been deleted.
pub(crate) struct HeldQueue {
    pub key: QueueKey,
    pub kind: EntityKind,
    pub topic: EntityId,
    pub settings: Settings,
}

pub(crate) fn held(table: &dyn Table) -> Result<Vec<HeldQueue>> {
    let live = |(_, QueueRow { key, kind, topic, settings, is_deleted, .. })| {
        (!is_deleted).then_some(HeldQueue { key, kind, topic, settings })
    };
    keys::all_queues().scan(table).filter_map_ok(live).collect()
}

/// What the entities of a shard have lost.
#[derive(Default)]
pub(crate) struct Dropped {
    pub messages: Vec<(EntityId, Range<SequenceNumber>)>,
    pub session_states: Vec<(EntityId, String)>,
}

/// Removes the messages and the sessions' states whose body `is_lost`.
pub(crate) fn drop_bodies(cx: &mut Context<'_>, is_lost: impl Fn(Body) -> bool) -> Result<Dropped> {
    let queues: Vec<_> =
        keys::all_queues().scan(cx.table).map_ok(|(_, row)| row.key).try_collect()?;
    let mut dropped = Dropped::default();
    for key in queues {
        Queue::tend(cx, key, |queue| queue.drop_bodies(&is_lost, &mut dropped))?;
    }
    Ok(dropped)
}

impl Queue<'_> {
    fn drop_bodies(&mut self, is_lost: impl Fn(Body) -> bool, dropped: &mut Dropped) -> Result<()> {
        let key = self.row.key;
        for sub_queue in [SubQueue::Main, SubQueue::DeadLetters, SubQueue::TransferDeadLetters] {
            let runs = keys::runs(key, sub_queue).scan(self.cx.table);
            for (_, run) in
                runs.filter_ok(|(_, run)| is_lost(run.body)).collect::<Result<Vec<_>>>()?
            {
                self.remove(&run)?;
                self.discard(&run)?;
                dropped.messages.push((key.entity, run.messages));
            }
        }
        let has_lost_state =
            |row: &SessionRow| row.state.and_then(|it| it.body).is_some_and(&is_lost);
        let sessions = keys::sessions(key).scan(self.cx.table).map_ok(|(_, row)| row);
        for session in sessions.filter_ok(has_lost_state).collect::<Result<Vec<_>>>()? {
            self.clear_state(&session.id)?;
            dropped.session_states.push((key.entity, session.id));
        }
        Ok(())
    }
}
