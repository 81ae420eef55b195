//! All the queues of a shard at once, for a cluster that is being restored.

use itertools::Itertools;
use tercet_model::{EntityId, EntityKind, Result, Settings};

use super::{QueueKey, QueueRow};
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
