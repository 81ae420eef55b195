//! What a node needs to know to take its place in a cluster.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use tercet_model::{AccessKey, NodeId, ShardId, Timestamp};
use tercet_store::{Disk, LocalDisk};
use tonic::transport::{Channel, Endpoint};

#[derive(Clone)]
pub struct Config {
    pub name: String,
    /// Nodes prove to each other that they have it.
    pub key: AccessKey,
    pub node: NodeId,
    /// Each has a replica of every shard. In the order of their ids.
    pub members: Vec<Member>,
    /// The number of shards for hubs, and also of those for queues and topics.
    pub data_shards: u32,
    pub data_dir: PathBuf,
    pub segment_size: u64,
    /// How much log a shard keeps for a replica that is down. Beyond it, that gets a snapshot.
    pub catch_up_size: u64,
    pub seams: Seams,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: NodeId,
    pub zone: String,
    pub client_address: String,
    pub peer_address: String,
}

impl Config {
    pub const DEFAULT_SEGMENT_SIZE: u64 = 32 << 20;
    pub const DEFAULT_CATCH_UP_SIZE: u64 = 512 << 20;

    /// The node that leads `shard` while all is well.
    pub(crate) fn preferred_leader(&self, shard: ShardId) -> NodeId {
        self.members[shard.0.saturating_sub(1) as usize % self.members.len()].id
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
}

/// The way to other nodes. The way in is the stream given to [`Cluster::serve_peers`].
///
/// [`Cluster::serve_peers`]: crate::Cluster::serve_peers
pub trait Network: Send + Sync {
    /// A channel that connects when it is used, and again after a failure.
    fn channel(&self, endpoint: Endpoint) -> Channel;
}

struct Host;

impl Clock for Host {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }
}

impl Network for Host {
    fn channel(&self, endpoint: Endpoint) -> Channel {
        endpoint.connect_lazy()
    }
}
