//! Work on a partition that needs its payloads, and so cannot be a timer.
//!
//! The engine keeps the partitions in the order in which such work is due. The shard's leader does
//! it, and commits each step.

use tercet_model::{HubId, PartitionId, Result, Timestamp};

use crate::keys;
use crate::table::{Table, TableMut};

/// The numbers are part of stored keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    Capture = 0,
    Compaction = 1,
}

impl Chore {
    /// The partitions in which it is due, each with the time since when, oldest first.
    pub fn due(
        self,
        table: &dyn Table,
        now: Timestamp,
    ) -> impl Iterator<Item = Result<(Timestamp, HubId, PartitionId)>> {
        keys::chores(self).scan(table).map_while(move |row| match row {
            Ok((_, (due, hub, id))) => (due <= now).then_some(Ok((due, hub, id))),
            Err(fault) => Some(Err(fault)),
        })
    }

    /// Moves a partition's place in the order, which its row records in `scheduled`.
    pub(super) fn schedule(
        self,
        table: &mut dyn TableMut,
        (hub, id): (HubId, PartitionId),
        scheduled: &mut Option<Timestamp>,
        due: Option<Timestamp>,
    ) {
        if due == *scheduled {
            return;
        }
        let key = |due: Timestamp| {
            keys::chores(self).and(due.0.to_be_bytes()).and(keys::partition(hub, id).into_bytes())
        };
        if let Some(old) = std::mem::replace(scheduled, due) {
            key(old).delete(table);
        }
        if let Some(due) = due {
            key(due).put(table, &(due, hub, id));
        }
    }
}
