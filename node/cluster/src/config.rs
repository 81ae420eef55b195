//! What a node needs to know to take its place in a cluster.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tercet_engine::map::Member;
use tercet_model::{NodeId, Secret, Timestamp};
use tercet_store::{Disk, LocalDisk};
use tonic::transport::{Channel, Endpoint};

use crate::DiskCare;

#[derive(Clone)]
pub struct Config {
    pub name: String,
    /// The root keys: at least one. Nodes prove to each other that they have one, each with its first.
    pub keys: Vec<Secret>,
    pub node: NodeId,
    /// This node and those that it looks for, in the order of their ids. They found the cluster if
    /// none of them knows of one. Their peer addresses count for more than the map's.
    pub members: Vec<Member>,
    /// Whether a start would by now find further nodes in `members`.
    pub will_know_others: Arc<dyn Fn() -> bool + Send + Sync>,
    /// The number of shards for hubs, and also of those for queues and topics, in a new cluster.
    pub data_shards: u32,
    pub data_dir: PathBuf,
    pub segment_size: u64,
    /// How much log a shard keeps for a replica that is down. Beyond it, that gets a snapshot.
    pub catch_up_size: u64,
    pub care: DiskCare,
    pub seams: Seams,
}

impl Config {
    pub const DEFAULT_SEGMENT_SIZE: u64 = 32 << 20;
    pub const DEFAULT_CATCH_UP_SIZE: u64 = 512 << 20;

    pub(crate) fn member(&self, id: NodeId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn this_node(&self) -> &Member {
        self.member(self.node).expect("a node is among its members")
    }
}

/// The parts of the outside world that a test may replace.
#[derive(Clone)]
pub struct Seams {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    pub network: Arc<dyn Network>,
}

impl Default for Seams {
    fn default() -> Self {
        Self { disk: Arc::new(LocalDisk), clock: Arc::new(Host), network: Arc::new(Host) }
    }
}

/// The wall clock. Intervals are measured by Tokio's.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// How long the machine has been suspended in all, which Tokio's clock does not count.
    fn time_asleep(&self) -> Duration {
        Duration::ZERO
    }
}

/// The way to other nodes. The way in is the stream given to [`Cluster::run`].
///
/// [`Cluster::run`]: crate::Cluster::run
pub trait Network: Send + Sync {
    /// A channel that connects when it is used, and again after a failure.
    fn channel(&self, endpoint: Endpoint) -> Channel;
}

struct Host;

impl Clock for Host {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }

    #[cfg(target_os = "linux")]
    fn time_asleep(&self) -> Duration {
        use rustix::time::{ClockId, clock_gettime};
        let (awake, in_all) = (clock_gettime(ClockId::Monotonic), clock_gettime(ClockId::Boottime));
        // Whole seconds hide the moment between the two readings.
        Duration::from_secs((in_all - awake).tv_sec.max(0).cast_unsigned())
    }
}

impl Network for Host {
    fn channel(&self, endpoint: Endpoint) -> Channel {
        endpoint.connect_lazy()
    }
}
