//! The limits that clients can meet.

use std::ops::RangeInclusive;
use std::time::Duration;

/// The encoded size of one batch.
pub const MAX_BATCH_BYTES: usize = 1 << 20;
/// Nodes in one cluster.
pub const MAX_NODES: usize = 100;
/// Shards for hubs, and also those for queues and topics.
pub const MAX_SHARDS: u32 = 64;
/// Partitions in one hub.
pub const MAX_PARTITIONS: u32 = 1024;
/// Partitions in a hub whose creator names no number.
pub const DEFAULT_PARTITIONS: u32 = 4;
/// Hubs in one cluster.
pub const MAX_HUBS: u64 = 100_000;
/// Consumer groups in one hub, `$Default` included.
pub const MAX_GROUPS: usize = 1000;
/// Members of one consumer group.
pub const MAX_MEMBERS: usize = 1024;
/// Direct readers of one partition in one consumer group.
pub const MAX_DIRECT_READERS: usize = 5;
/// How long a member of a group may be silent, unless it asks for another time.
pub const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(6);
/// The times that it may ask for.
pub const SESSION_TIMEOUTS: RangeInclusive<Duration> =
    Duration::from_secs(2)..=Duration::from_mins(5);
/// How long a member may take to give up a partition that another waits for.
pub const RELEASE_TIMEOUT: Duration = Duration::from_secs(30);
/// Throughput units of a hub or of the cluster.
pub const MAX_THROUGHPUT_UNITS: u32 = 100_000;
/// Characters in a name.
pub const MAX_NAME_LEN: usize = 256;
/// How many of a producer's latest batches a partition recognises when they are sent again, and so
/// how many a producer may leave unacknowledged.
pub const PRODUCER_WINDOW: usize = 16;
/// How long a partition remembers a silent producer.
pub const PRODUCER_MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);
/// How many producers and senders a shard remembers for that long.
pub const REMEMBERED_PRODUCERS: u64 = 100_000;
/// How long it remembers further ones.
pub const CROWDED_PRODUCER_MEMORY: Duration = Duration::from_mins(15);
/// How long a node works on a request before it gives up.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Characters in the name of a queue or topic.
pub const MAX_ENTITY_NAME_LEN: usize = 260;
/// Queues, topics and subscriptions in one cluster.
pub const MAX_ENTITIES: u64 = 100_000;
/// Partitions in one queue or topic.
pub const MAX_ENTITY_PARTITIONS: u32 = 64;
/// Subscriptions of one topic.
pub const MAX_SUBSCRIPTIONS: u32 = 2000;
/// Rules of one topic.
pub const MAX_RULES: u32 = 100_000;
/// Those of them that have a SQL filter or an action.
pub const MAX_SQL_RULES: u32 = 4000;
/// The stored size of one topic's rules.
pub const MAX_RULES_BYTES: u64 = 32 << 20;
/// The stored size of those with SQL, which take up to 30 times that when they are compiled.
pub const MAX_SQL_RULES_BYTES: u64 = 4 << 20;
/// The stored size of one rule.
pub const MAX_RULE_BYTES: usize = 32 << 10;
/// Bytes in an entity's description.
pub const MAX_METADATA_BYTES: usize = 4096;
/// Messages in one batch, and in one transaction.
pub const MAX_BATCH_MESSAGES: usize = 10_000;
/// The copies that one batch makes in subscriptions. Neighbours that are treated alike count once.
pub const MAX_BATCH_COPIES: usize = 100_000;
/// The encoded size of all that one transaction sends.
pub const MAX_TRANSACTION_BYTES: usize = 4 << 20;
/// Bytes in a message's id, session id or any other system property.
pub const MAX_FIELD_BYTES: usize = 1024;
/// The highest priority.
pub const MAX_PRIORITY: u8 = 31;
/// What rules and settlements may add to one message.
pub const MAX_CHANGES_BYTES: usize = 64 << 10;
/// Bytes in a session's state.
pub const MAX_SESSION_STATE_BYTES: usize = MAX_BATCH_BYTES;
/// Messages that the holder of a session may have locked. It gets more as it settles them.
pub const MAX_LOCKED_IN_SESSION: u64 = 10_000;
/// Messages that one call peeks at, or receives by their numbers.
pub const MAX_PAGE_MESSAGES: u32 = 1000;
/// Messages that one call settles.
pub const MAX_SETTLED_MESSAGES: u64 = 20_000;
/// How often a message may be forwarded.
pub const MAX_HOPS: u8 = 4;
/// How long a lock may last without a renewal.
pub const LOCK_DURATIONS: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_hours(7 * 24);

/// Shared access policies of one entity, and of the cluster.
pub const MAX_POLICIES: usize = 100;
/// Characters in a key.
pub const KEY_LENS: RangeInclusive<usize> = 16..=1024;
/// Bytes in a token.
pub const MAX_TOKEN_BYTES: usize = 16_000;

/// How long a node holds a member's heartbeat while there is no news.
pub fn heartbeat_interval(session_timeout: Duration) -> Duration {
    (session_timeout / 6).min(REQUEST_TIMEOUT / 2)
}
