//! Values that several modules' tests need.

use tercet_model::{Hub, HubId, Retention, ShardId, Timestamp};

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
