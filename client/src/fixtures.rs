//! Values that several modules' tests need.

use tercet_model::{Hub, HubId, Offset, Retention, ShardId, Timestamp};
use tercet_proto::v1::{ConsumeResponse, StoredBatch};

use crate::{Event, EventBatch};

/// Two partitions on one shard.
pub(crate) fn hub() -> Hub {
    Hub {
        id: HubId(9),
        name: "orders".parse().unwrap(),
        partition_count: 2,
        retention: Retention::default(),
        created: Timestamp(0),
        shards: vec![ShardId(1)],
        capture: None,
        compaction: None,
        throughput: None,
    }
}

/// A response for partition 0, with a batch of one event at each of `offsets`.
pub(crate) fn response(offsets: &[Offset], next_offset: Offset) -> ConsumeResponse {
    let mut one = EventBatch::new();
    one.try_add(&Event::new("")).unwrap();
    let stored = |&first_offset| StoredBatch {
        first_offset,
        event_count: 1,
        batch: one.as_ref().to_vec().into(),
        ..StoredBatch::default()
    };
    let batches = offsets.iter().map(stored).collect();
    ConsumeResponse { batches, next_offset, ..ConsumeResponse::default() }
}
