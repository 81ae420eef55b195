//! The limits that clients can meet.

use std::ops::RangeInclusive;
use std::time::Duration;

/// The encoded size of one batch.
pub const MAX_BATCH_BYTES: usize = 1 << 20;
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
/// How long a node works on a request before it gives up.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a node holds a member's heartbeat while there is no news.
pub fn heartbeat_interval(session_timeout: Duration) -> Duration {
    (session_timeout / 6).min(REQUEST_TIMEOUT / 2)
}
