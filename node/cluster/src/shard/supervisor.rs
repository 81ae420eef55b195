//! Opens, runs and deletes this node's replica of a shard, as the map says.

use std::convert::Infallible;
use std::io;
use std::io::ErrorKind::{PermissionDenied, Unsupported};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tercet_engine::map::{Map, ShardKind};
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_store::{Options, Store};
use tokio::time::{Instant, sleep};

use super::Shard;
use super::revival::{Backoff, Mishap};
use crate::raft::blocking;
use crate::replica::Replica;
use crate::{Cluster, OpenError};

/// For the tails of the hubs' logs together. Followers and tailing readers are served from there.
const HUB_CACHE_BYTES: u64 = 72 << 20;
const QUEUE_CACHE_BYTES: u64 = 60 << 20;
/// The catalog's entries are few and small.
const CATALOG_CACHE_BYTES: u64 = 4 << 20;
pub(crate) const CATALOG_SEGMENT_SIZE: u64 = 4 << 20;
const ROUND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) struct Supervisor<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) shard: &'a Shard,
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(cluster: &'a Cluster, shard: &'a Shard) -> Self {
        Self { cluster, shard }
    }

    /// Opens the replica, if this node should have one or still has. Its map may be out of date.
    pub(crate) async fn start(self) -> Result<(), OpenError> {
        if self.is_wanted(&self.cluster.map()) || self.path().exists() {
            match self.open().await {
                // Those two are the operator's to correct. Anything else must not stop the other replicas.
                Err(error) if !matches!(error.kind(), Unsupported | PermissionDenied) => {
                    self.note(self.diagnose(&error).await);
                }
                opened => opened.map_err(|error| {
                    let (shard, path, cause) = (self.shard.id, self.path(), error.to_string());
                    OpenError::Replica { shard, path, cause }
                })?,
            }
        }
        Ok(())
    }

    pub(crate) async fn run(self) -> Infallible {
        let tidy = async {
            loop {
                sleep(ROUND).await;
                self.shard.watchers.forget_unwatched();
                self.shard.follow_for_waiting_readers();
            }
        };
        tokio::select! {
            never = self.follow_the_map() => never,
            never = self.shard.follow_on_demand(self.cluster) => never,
            never = self.clear_away() => never,
            never = tidy => never,
        }
    }

    async fn follow_the_map(self) -> Infallible {
        let (mut maps, mut backoff) = (self.cluster.directory.watch(), Backoff::default());
        loop {
            if let Some(replica) = self.shard.replica() {
                tokio::select! {
                    () = Box::pin(replica.run(self.cluster)) => {}
                    () = self.dismissal() => {}
                }
                self.close(replica).await;
                if self.shard.mishap().is_none() {
                    self.discard().await;
                }
            }
            if let Some(mishap) = self.shard.mishap() {
                tokio::select! {
                    () = self.convalesce(&mishap, &mut backoff) => {}
                    () = self.dismissal() => {
                        self.shard.local.write().mishap = None;
                        self.discard().await;
                    }
                }
            }
            // One that has stopped may still be a member, whatever the map says.
            if !self.path().exists() {
                _ = maps.wait_for(|map| self.is_wanted(map)).await.map(drop);
            }
            if let Err(error) = self.open().await {
                self.note(self.diagnose(&error).await);
            }
        }
    }

    /// Returns once the catalog has committed that the group does without this node.
    async fn dismissal(self) {
        let (node, mut maps) = (self.cluster.config().node, self.cluster.directory.watch());
        loop {
            let map = Arc::clone(&maps.borrow_and_update());
            let is_leaving =
                map.placement(self.shard.id).is_none_or(|it| !it.voters.contains(&node));
            if std::mem::replace(&mut self.shard.local.write().is_leaving, is_leaving) != is_leaving
            {
                self.shard.watchers.wake_all();
            }
            if self.is_wanted(&map) {
                _ = maps.changed().await;
                continue;
            }
            match self.cluster.current_map(Instant::now() + REQUEST_TIMEOUT).await {
                Ok(map) if map.version > 0 && !self.is_wanted(&map) => return,
                _ => sleep(ROUND).await,
            }
        }
    }

    async fn open(self) -> io::Result<()> {
        let (path, options, Shard { id, watchers, .. }) = (self.path(), self.options(), self.shard);
        let store = blocking(move || Store::open(&path, &options)).await?;
        let replica = Replica::start(self.cluster, *id, store, Arc::clone(watchers)).await;
        self.shard.local.write().replica = Some(Arc::new(replica.map_err(io::Error::other)?));
        self.shard.local.write().mishap = None;
        watchers.wake_all();
        Ok(())
    }

    async fn close(self, replica: Arc<Replica>) {
        if let Some(fault) = replica.fault() {
            let ruin = replica.store.ruin();
            self.note(Mishap {
                cause: ruin.unwrap_or(fault).to_owned(),
                is_ruin: ruin.is_some(),
                last: replica.last_entry(),
            });
        }
        self.shard.local.write().replica = None;
        self.shard.watchers.wake_all();
        _ = replica.raft.shutdown().await;
        let mut store = Arc::clone(&replica.store);
        drop(replica);
        // Reads under way hold it for a moment longer.
        let store = loop {
            store = match Arc::try_unwrap(store) {
                Ok(store) => break store,
                Err(shared) => shared,
            };
            sleep(super::RETRY_PAUSE).await;
        };
        _ = blocking(move || {
            drop(store);
            Ok(())
        })
        .await;
    }

    async fn discard(self) {
        let shard = self.shard.id;
        match self.delete(self.path()).await {
            Ok(()) => tracing::info!(%shard, "deleted a replica that has moved away"),
            Err(error) => {
                tracing::warn!(%shard, %error, "cannot delete a replica that has moved away");
                sleep(REQUEST_TIMEOUT).await;
            }
        }
    }

    pub(super) fn options(self) -> Options {
        let (config, map) = (self.cluster.config(), self.cluster.map());
        let kind = map.placement(self.shard.id).map_or(ShardKind::Queues, |it| it.kind);
        let held =
            map.placements().filter(|&(id, it)| it.kind == kind && map.holds(config.node, id));
        let (cache_bytes, max_segment_size) = match kind {
            ShardKind::Catalog => (CATALOG_CACHE_BYTES, CATALOG_SEGMENT_SIZE),
            ShardKind::Hubs => (HUB_CACHE_BYTES, u64::MAX),
            ShardKind::Queues => (QUEUE_CACHE_BYTES, u64::MAX),
        };
        // A node that is being filled has yet to be given its share.
        let share = (map.shard_count() as usize * map.copies).div_ceil(map.nodes.len());
        Options {
            disk: Arc::clone(&config.seams.disk),
            segment_size: config.segment_size.min(max_segment_size),
            cache_bytes: cache_bytes / held.count().max(share) as u64,
            state_memory: self.cluster.state_memory.clone(),
        }
    }

    fn is_wanted(self, map: &Map) -> bool {
        map.holds(self.cluster.config().node, self.shard.id)
    }

    pub(super) fn path(self) -> PathBuf {
        self.cluster.data_dir.shard_path(self.shard.id)
    }
}
