//! Starts and stops this node's replicas.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tercet_model::{Error, Result, ShardId, Timestamp};
use tercet_store::{MemoryBudget, Options, Store};
use tokio::sync::broadcast;
use tokio::task::JoinSet;

use crate::data_dir::{DataDir, Identity};
use crate::peer::Peers;
use crate::raft::blocking;
use crate::{Config, OpenError, Shard};

/// For the tails of the hubs' logs together. Followers and tailing readers are served from there.
const HUB_CACHE_BYTES: u64 = 72 << 20;
const QUEUE_CACHE_BYTES: u64 = 60 << 20;
/// For all RocksDB instances together.
const STATE_BYTES: usize = 64 << 20;
/// The catalog's entries are few and small.
const CATALOG_SEGMENT_SIZE: u64 = 4 << 20;
const GOSSIP_BACKLOG: usize = 64;

/// The cluster as this node takes part in it.
pub struct Cluster {
    config: Arc<Config>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) heard: broadcast::Sender<Bytes>,
    /// By id.
    shards: Vec<Arc<Shard>>,
    tasks: Mutex<JoinSet<()>>,
    _data_dir: DataDir,
}

impl Cluster {
    /// Recovers this node's replicas and starts them. They find the others once
    /// [`Self::serve_peers`] runs.
    pub async fn start(config: Config) -> Result<Arc<Self>, OpenError> {
        let data_dir = DataDir::open(&config.data_dir, &Identity::of(&config))?;
        let (peers, config) = (Arc::new(Peers::new(&config)?), Arc::new(config));
        let options = Options {
            disk: Arc::clone(&config.seams.disk),
            segment_size: config.segment_size,
            cache_bytes: HUB_CACHE_BYTES / u64::from(config.data_shards),
            state_memory: MemoryBudget::new(STATE_BYTES),
        };
        let start_shard = async |id: ShardId| {
            let (path, mut options) = (data_dir.shard_path(id), options.clone());
            if id == ShardId::CATALOG {
                options.segment_size = options.segment_size.min(CATALOG_SEGMENT_SIZE);
            } else if id.0 > config.data_shards {
                options.cache_bytes = QUEUE_CACHE_BYTES / u64::from(config.data_shards);
            }
            let failed =
                |cause| OpenError::Replica { shard: id, path: data_dir.shard_path(id), cause };
            let store = blocking(move || Store::open(&path, &options)).await;
            let store = store.map_err(|error| failed(error.to_string()))?;
            let shard = Shard::start(id, store, Arc::clone(&config), Arc::clone(&peers)).await;
            shard.map(Arc::new).map_err(failed)
        };
        let shards =
            try_join_all((0..=2 * config.data_shards).map(ShardId).map(start_shard)).await?;
        let tasks = shards.iter().cloned().map(|shard| async move { shard.run().await }).collect();
        let (tasks, heard) = (Mutex::new(tasks), broadcast::Sender::new(GOSSIP_BACKLOG));
        Ok(Arc::new(Self { config, peers, heard, shards, tasks, _data_dir: data_dir }))
    }

    /// Stops the replicas, and saves their state so that the next start has nothing to replay.
    pub async fn stop(&self) {
        self.tasks.lock().abort_all();
        let stop = async |shard: &Arc<Shard>| {
            _ = shard.raft.shutdown().await;
            let store = Arc::clone(&shard.store);
            if shard.fault().is_none()
                && let Err(error) = blocking(move || store.checkpoint()).await
            {
                tracing::warn!(shard = %shard.id, %error, "cannot save the state");
            }
        };
        join_all(self.shards.iter().map(stop)).await;
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn now(&self) -> Timestamp {
        self.config.seams.clock.now()
    }

    pub fn catalog(&self) -> &Arc<Shard> {
        &self.shards[0]
    }

    pub fn shard(&self, id: ShardId) -> Result<&Arc<Shard>> {
        let missing = || Error::unavailable(format!("this node has no shard {id}"));
        self.shards.get(id.0 as usize).ok_or_else(missing)
    }

    /// Every shard, the catalog first.
    pub fn shards(&self) -> impl Iterator<Item = &Arc<Shard>> {
        self.shards.iter()
    }

    pub fn hub_shards(&self) -> &[Arc<Shard>] {
        &self.shards[1..=self.config.data_shards as usize]
    }

    /// Apart from the hubs', so that their large batches never delay a lock.
    pub fn queue_shards(&self) -> &[Arc<Shard>] {
        &self.shards[1 + self.config.data_shards as usize..]
    }
}
