//! Brings a shard in line with the catalog.

use tercet_model::Result;

use crate::context::Context;
use crate::groups::{self, GroupKey};
use crate::{Intent, hubs, keys, queues};

pub(crate) fn fulfil(cx: &mut Context<'_>, sequence: u64, intent: Intent) -> Result<()> {
    if keys::fulfilled().get(cx.table)?.is_some_and(|last| sequence <= last) {
        return Ok(());
    }
    keys::fulfilled().put(cx.table, &sequence);
    let now = cx.now();
    match intent {
        Intent::ConfigureHub {
            hub,
            partitions,
            retention,
            partition_count,
            capture,
            compaction,
        } => {
            let settings = hubs::Settings { retention, partition_count, capture, compaction };
            hubs::configure(cx.table, now, hub, partitions, settings)
        }
        Intent::DeleteHub(hub) => hubs::delete(cx.table, now, hub, cx.effects),
        Intent::DeleteGroup(hub, group) => {
            groups::delete(cx.table, now, GroupKey { hub, group });
            Ok(())
        }
        Intent::Entity(intent) => queues::fulfil(cx, intent),
    }
}
