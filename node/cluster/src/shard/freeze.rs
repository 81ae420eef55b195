//! Freezes a shard for a backup, at the same moment as all others.
//!
//! The caller freezes every shard, and then has each confirm that it has committed nothing since. So
//! at any moment between the two rounds, the cluster was exactly what is frozen. Holding writes back
//! meanwhile only lets the confirmation succeed: if the hold lapses or the leader changes, it fails.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tercet_engine::map;
use tercet_model::{Error, ErrorKind, Result, ShardId};
use tercet_store::OutgoingSnapshot;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::Shard;
use crate::Cluster;
use crate::peer::wire::Room;
use crate::raft::blocking;
use crate::replica::Replica;

/// The longest that writes wait, whatever becomes of the caller.
const MAX_HOLD: Duration = Duration::from_secs(2);
const WATCH_ROUND: Duration = Duration::from_secs(1);

/// A shard that this node leads, on its way into a backup.
pub struct Freezer {
    cluster: Arc<Cluster>,
    shard: Arc<Shard>,
    replica: Arc<Replica>,
    frozen: Option<OutgoingSnapshot>,
    hold: Option<AbortOnDropHandle<()>>,
}

/// How far a shard has come, or had when it was frozen.
pub struct Position {
    pub cluster: String,
    pub term: u64,
    pub index: u64,
    pub bytes: u64,
    /// Of each kind. The catalog's position has at least as many as its rows.
    pub shards: u32,
    pub first_shards: u32,
}

/// A chunk of a frozen shard, as a backup stores it.
pub struct Portion {
    pub content: Bytes,
    /// It and those before it have every live payload before this index.
    pub next: u64,
}

impl Freezer {
    pub async fn new(cluster: Arc<Cluster>, id: ShardId, deadline: Instant) -> Result<Self> {
        let (shard, node) = (cluster.shard(id)?, cluster.config().node);
        let replica = shard.replica().filter(|replica| replica.is_leader());
        let elsewhere = || Error::unavailable(format!("node {node} does not lead shard {id}"));
        let freezer = Self {
            replica: replica.ok_or_else(elsewhere)?,
            cluster,
            shard,
            frozen: None,
            hold: None,
        };
        freezer.shard.catch_up(deadline).await.map(|()| freezer)
    }

    pub fn position(&self) -> Result<Position> {
        let applied = self.frozen.as_ref().map(|frozen| frozen.applied().clone());
        let last = applied.unwrap_or_else(|| self.replica.store.applied()).last;
        let map = self.replica.read(map::stored)?.map_or_else(|| self.cluster.map(), Arc::new);
        Ok(Position {
            cluster: self.cluster.config().name.clone(),
            term: last.map_or(0, |id| id.term),
            index: last.map_or(0, |id| id.index),
            bytes: self.frozen.as_ref().map_or(0, OutgoingSnapshot::pinned_bytes),
            shards: map.shard_count(),
            first_shards: map.first_shards,
        })
    }

    /// Has further writes wait, lets those under way finish, and freezes the state.
    pub async fn hold(&mut self) -> Result<()> {
        let (Shard { batch_admission, command_admission, .. }, until) =
            (&*self.shard, Instant::now() + MAX_HOLD);
        let all = async {
            // At a lagging follower's pace, what has been admitted could take longer than the hold.
            let _waiver = self.replica.pace.waive();
            tokio::join!(batch_admission.take_all(), command_admission.take_all())
        };
        let admissions = timeout_at(until, all).await.map_err(|_| self.restless())?;
        self.hold = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            sleep_until(until).await;
            drop(admissions);
        })));
        let store = Arc::clone(&self.replica.store);
        let frozen = blocking(|| OutgoingSnapshot::pinned(store)).await;
        self.frozen = frozen.map_err(|error| self.unreadable(&error))?;
        Ok(())
    }

    /// Lets the writes go on. Succeeds if the shard has committed nothing since it was frozen.
    pub async fn release(&mut self) -> Result<()> {
        let _hold = self.hold.take();
        let committed = timeout(MAX_HOLD, self.replica.read_index()).await;
        let committed = committed.map_err(|_| self.restless())??;
        let frozen = self.frozen.as_ref().map(|frozen| frozen.applied().next_index());
        if frozen != Some(committed.index + 1) {
            self.frozen = None;
            return Err(self.restless());
        }
        Ok(())
    }

    /// The next chunk for a caller that has the payloads before `next`.
    pub async fn read(&mut self, next: u64) -> Result<Option<Portion>> {
        self.replica.require_running()?;
        let frozen = self.frozen.take().ok_or_else(|| Error::invalid("nothing is frozen"))?;
        let read = self.replica.mender.read(frozen, move |_, frozen| {
            Ok(frozen.next_chunk(next)?.map(|chunk| Portion {
                next: chunk.live.last().map_or(next, |last| next.max(last + 1)),
                content: chunk.to_bytes(),
            }))
        });
        let (frozen, portion) = read.await.map_err(|error| self.unreadable(&error))?;
        self.frozen = Some(frozen);
        Ok(portion)
    }

    /// Resolves once this must be dropped. Until it is, and this future too, the replica can be neither
    /// opened again nor deleted, and what it has released takes room.
    pub fn failure(&self) -> impl Future<Output = Error> + use<> {
        let (shard, replica) = (Arc::clone(&self.shard), Arc::clone(&self.replica));
        let (id, node) = (shard.id, self.cluster.config().node);
        async move {
            loop {
                if let Err(stopped) = replica.require_running() {
                    return stopped;
                } else if shard.replica().is_none_or(|present| !Arc::ptr_eq(&present, &replica)) {
                    return Error::unavailable(format!("shard {id} has left node {node}"));
                } else if replica.rooms.own() >= Room::Spent {
                    let message = format!(
                        "the disk of node {node} is too full to keep shard {id} for a backup"
                    );
                    return Error::new(ErrorKind::DiskFull, message);
                }
                sleep(WATCH_ROUND).await;
            }
        }
    }

    fn restless(&self) -> Error {
        Error::unavailable(format!("shard {} did not stand still for the backup", self.shard.id))
    }

    fn unreadable(&self, error: &std::io::Error) -> Error {
        let (shard, node) = (self.shard.id, self.cluster.config().node);
        tracing::error!(%shard, %error, "cannot read for a backup");
        Error::new(ErrorKind::StorageFault, format!("node {node} cannot read shard {shard}"))
    }
}
