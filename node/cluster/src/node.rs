//! This node's part in the cluster, from its start to its stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use futures::{Stream, StreamExt, stream};
use parking_lot::RwLock;
use tercet_engine::map::{Map, ShardKind};
use tercet_model::{Error, Result, ShardId, Timestamp};
use tercet_store::MemoryBudget;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::broadcast;
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::server::Connected;

use crate::data_dir::{DataDir, Identity};
use crate::map::{Attendance, Directory};
use crate::peer::Peers;
use crate::shard::Supervisor;
use crate::volume::Volume;
use crate::{Config, OpenError, Shard};

/// For all RocksDB instances together.
const STATE_BYTES: usize = 64 << 20;
const GOSSIP_BACKLOG: usize = 64;

/// The cluster as this node takes part in it.
pub struct Cluster {
    config: Arc<Config>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) attendance: Attendance,
    pub(crate) peers: Arc<Peers>,
    pub(crate) heard: broadcast::Sender<Bytes>,
    pub(crate) activity: OnceLock<Box<dyn Fn() -> Bytes + Send + Sync>>,
    pub(crate) state_memory: MemoryBudget,
    pub(crate) data_dir: DataDir,
    pub(crate) volume: Arc<Volume>,
    catalog: Arc<Shard>,
    /// By id. It grows with the map.
    shards: RwLock<Vec<Arc<Shard>>>,
    is_stopping: AtomicBool,
}

impl Cluster {
    /// Recovers this node's replicas and starts them. They find the others once [`Self::run`] runs.
    pub async fn start(config: Config) -> Result<Arc<Self>, OpenError> {
        let (data_dir, config) =
            (DataDir::open(&config.data_dir, &Identity::of(&config))?, Arc::new(config));
        let directory = Arc::new(Directory::open(data_dir.map_path(), &config)?);
        let peers = Arc::new(Peers::new(Arc::clone(&config), Arc::clone(&directory)));
        let catalog = Arc::new(Shard::new(ShardId::CATALOG, &config, &peers));
        let cluster = Arc::new(Self {
            config,
            directory,
            attendance: Attendance::new(),
            peers,
            heard: broadcast::Sender::new(GOSSIP_BACKLOG),
            activity: OnceLock::new(),
            state_memory: MemoryBudget::new(STATE_BYTES),
            data_dir,
            volume: Arc::new(Volume::new()),
            shards: RwLock::new(vec![Arc::clone(&catalog)]),
            catalog,
            is_stopping: AtomicBool::new(false),
        });
        let shards = cluster.shards();
        try_join_all(shards.iter().map(|shard| Supervisor::new(&cluster, shard).start())).await?;
        cluster.measure_room().await;
        Ok(cluster)
    }

    /// Serves the other nodes on `connections`, and looks after this node's replicas. Returns when
    /// that stream ends, or when the node has been removed from the cluster.
    pub async fn run<Io>(
        self: Arc<Self>,
        connections: impl Stream<Item = std::io::Result<Io>>,
    ) -> Result<(), tonic::transport::Error>
    where
        Io: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    {
        let supervise = |shard: Arc<Shard>| {
            let cluster = Arc::clone(&self);
            let task = tokio::spawn(async move { Supervisor::new(&cluster, &shard).run().await });
            async {
                match AbortOnDropHandle::new(task).await.expect("a supervisor has panicked") {}
            }
        };
        tokio::select! {
            served = Arc::clone(&self).serve_peers(connections) => served,
            () = self.each_shard().for_each_concurrent(None, supervise) => Ok(()),
            () = self.keep_the_map() => Ok(()),
            never = self.watch_the_disk() => match never {},
        }
    }

    /// Passes on the lead of every shard, so that stopping costs no election. [`Self::run`] must go on
    /// meanwhile.
    pub async fn hand_over(&self) {
        self.is_stopping.store(true, Ordering::Release);
        join_all(self.shards().iter().map(|shard| shard.hand_over(self))).await;
    }

    /// Stops the replicas, and saves their state so that the next start has nothing to replay.
    /// [`Self::run`] must have ended.
    pub async fn stop(&self) {
        let replicas: Vec<_> = self.shards().iter().filter_map(|shard| shard.replica()).collect();
        join_all(replicas.iter().map(|replica| replica.stop())).await;
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Acquire)
    }

    /// Whether this node is a member that is in touch with the others, and not stopping.
    pub fn is_ready(&self) -> bool {
        !self.is_stopping()
            && self.catalog.leader().is_some()
            && self.catalog.require_in_touch().is_ok()
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    /// The latest map that this node knows of.
    pub fn map(&self) -> Arc<Map> {
        self.directory.map()
    }

    /// The cluster's time.
    pub fn now(&self) -> Timestamp {
        self.peers.time.now()
    }

    /// For how long a token that expires at `expiry` is still good, if it is.
    pub fn time_left(&self, expiry: Timestamp) -> Result<Option<Duration>> {
        let agreed = self.peers.time.for_tokens();
        let left =
            Some(expiry.since(agreed.unwrap_or_else(|| self.now()))).filter(|it| !it.is_zero());
        if left.is_none() && agreed.is_none() {
            return Err(Error::unavailable(
                "the token has expired by this node's clock, which it has yet to compare with the others'",
            ));
        }
        Ok(left)
    }

    pub fn catalog(&self) -> &Arc<Shard> {
        &self.catalog
    }

    pub fn shard(&self, id: ShardId) -> Result<Arc<Shard>> {
        let known = self.shards.read().get(id.0 as usize).cloned();
        let missing = || Error::unavailable(format!("this node has yet to hear of shard {id}"));
        known.or_else(|| self.shards().get(id.0 as usize).cloned()).ok_or_else(missing)
    }

    /// Every shard, the catalog first.
    pub fn shards(&self) -> Vec<Arc<Shard>> {
        let count = self.map().shards.len() as u32;
        let mut shards = self.shards.write();
        let added = (shards.len() as u32..count).map(ShardId);
        shards.extend(added.map(|id| Arc::new(Shard::new(id, &self.config, &self.peers))));
        shards.iter().take(count as usize).cloned().collect()
    }

    pub fn shards_of(&self, kind: ShardKind) -> Vec<Arc<Shard>> {
        let map = self.map();
        let shards = self.shards().into_iter().zip(&map.shards);
        shards.filter(|(_, placement)| placement.kind == kind).map(|(shard, _)| shard).collect()
    }

    /// Every shard, and then each that is added.
    pub fn each_shard(&self) -> impl Stream<Item = Arc<Shard>> {
        stream::unfold((0, self.directory.watch()), move |(next, mut maps)| async move {
            maps.wait_for(|map| map.shards.len() > next).await.map(drop).ok()?;
            Some((self.shard(ShardId(next as u32)).ok()?, (next + 1, maps)))
        })
    }
}
