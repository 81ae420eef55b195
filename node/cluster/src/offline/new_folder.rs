//! Fills a new node's data folder.
//!
//! A mark in the folder keeps the node from starting until all of it is durable. Each replica gets
//! the rows and the payloads, and no membership: [its group is founded](crate::replica) at the start.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tercet_engine::map::{self, FULL_COPIES, Map, Phase, Presence};
use tercet_engine::{encode, mark_restored};
use tercet_model::{Error, ErrorKind, Result, ShardId};
use tercet_store::{
    Applied, Chunk, Disk, IncomingSnapshot, LocalDisk, LogId, Options, Store, Vote, checksum,
};

use super::{change, options, refusal};
use crate::Config;
use crate::data_dir::{self, Identity, MAP, RESTORING, SHARDS, replace_file};
use crate::map::seal;
use crate::raft::blocking;
use crate::replica::NOBODY;
use crate::shard::CATALOG_SEGMENT_SIZE;

/// Locks and epochs are named by indexes. The new logs start this far on, so that none which the old
/// cluster went on to give out is mistaken for a new one.
const INDEX_GAP: u64 = 1 << 32;

/// What a new cluster is made of.
pub struct Origin {
    /// For hubs, and also for queues and topics.
    pub shards: u32,
    pub first_shards: u32,
    /// The same only for the same data.
    pub fingerprint: Vec<u8>,
}

/// A data folder that is empty, or holds only what an unfinished restore has left.
pub struct NewFolder {
    config: Config,
    options: Options,
    _lock: File,
}

/// One of its replicas, on its way in.
pub struct NewReplica {
    shard: ShardId,
    store: Arc<Store>,
    incoming: IncomingSnapshot,
}

impl NewFolder {
    /// Writes nothing in it.
    pub fn reserve(config: Config) -> Result<Self> {
        let draft = Map::draft(config.members.iter().cloned(), 1);
        if draft.nodes.len() > 1 && draft.copies < FULL_COPIES {
            return Err(Error::invalid(
                "a new cluster has one node, or nodes in three zones; correct `cluster.nodes`",
            ));
        }
        let _lock = data_dir::lock(&config.data_dir).map_err(refusal)?;
        let folder = Self { options: options(config.segment_size), config, _lock };
        let names = folder.names().map_err(|error| folder.unwritable(&error))?;
        if !names.is_empty() && !names.iter().any(|name| name == RESTORING) {
            let path = folder.config.data_dir.display();
            let message =
                format!("the data folder {path} is not empty; set `data_dir` to a new one");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        Ok(folder)
    }

    /// Marks the folder as unfinished, and returns the new cluster's map.
    pub fn begin(&self, origin: &Origin) -> Result<Map> {
        let mut map = Map::draft(self.config.members.iter().cloned(), origin.first_shards);
        map.grow_to(origin.shards, &|_| Presence::Up)?;
        map.shards.iter_mut().for_each(|placement| placement.phase = Phase::Moving);
        map.version = 1;
        // Nodes that are restored apart must agree on it, and only if they hold the same.
        map.lineage = match map.nodes.len() {
            1 => rand::random(),
            _ => checksum(&encode(&(&map, &origin.fingerprint))).into(),
        };
        self.lay_out(&map).map_err(|error| self.unwritable(&error)).map(|()| map)
    }

    /// The shards in which this node votes.
    pub fn shards(&self, map: &Map) -> Vec<ShardId> {
        let own = map.placements().filter(|(_, it)| it.voters.contains(&self.config.node));
        own.map(|(id, _)| id).collect()
    }

    pub async fn replica(&self, shard: ShardId) -> Result<NewReplica> {
        let path = self.config.data_dir.join(SHARDS).join(shard.to_string());
        let mut options = self.options.clone();
        if shard == ShardId::CATALOG {
            options.segment_size = options.segment_size.min(CATALOG_SEGMENT_SIZE);
        }
        let open = blocking(move || {
            let store = Arc::new(Store::open(&path, &options)?);
            let incoming = IncomingSnapshot::begin(Arc::clone(&store))?.expect("the store is new");
            Ok(NewReplica { shard, store, incoming })
        });
        open.await.map_err(|error| self.unwritable(&error))
    }

    pub async fn add(&self, mut replica: NewReplica, chunk: Chunk) -> Result<NewReplica> {
        let added = blocking(move || replica.incoming.add(chunk).map(|()| replica));
        added.await.map_err(|error| self.unwritable(&error))
    }

    /// Makes a replica durable, which has all the chunks of a shard at this `term` and `index`.
    pub async fn complete(
        &self,
        NewReplica { shard, store, incoming }: NewReplica,
        (term, index): (u64, u64),
        map: &Map,
    ) -> Result<()> {
        let last = LogId { term, leader: NOBODY, index: index + INDEX_GAP };
        let map = map.clone();
        let complete = blocking(move || {
            incoming.install(Applied { last: Some(last), membership: Bytes::new() })?;
            let adapt = change(&store, |table| {
                if shard == ShardId::CATALOG {
                    map::overwrite(table, &map);
                }
                mark_restored(table)
            });
            adapt.map_err(io::Error::other)?;
            store.checkpoint()?;
            store.log().save_vote(Vote { term, leader: NOBODY, committed: false });
            store.log().purge(last);
            store.log().sync()
        });
        complete.await.map_err(|error| self.unwritable(&error))
    }

    /// Lets the node start. All its replicas must be complete.
    pub fn finish(self) -> Result<()> {
        let path = &self.config.data_dir;
        let finish = || {
            LocalDisk.sync_folder(&path.join(SHARDS))?;
            fs::remove_file(path.join(RESTORING))?;
            LocalDisk.sync_folder(path)
        };
        finish().map_err(|error| self.unwritable(&error))
    }

    fn lay_out(&self, map: &Map) -> io::Result<()> {
        let path = &self.config.data_dir;
        File::create(path.join(RESTORING))?;
        LocalDisk.sync_folder(path)?;
        if path.join(SHARDS).exists() {
            fs::remove_dir_all(path.join(SHARDS))?;
        }
        data_dir::claim(path, &Identity::of(&self.config))?;
        replace_file(&path.join(MAP), &seal(map))
    }

    fn names(&self) -> io::Result<Vec<String>> {
        let names = LocalDisk.list(&self.config.data_dir)?.into_iter().map(|(name, _)| name);
        // The root of a disk has that.
        Ok(names.filter(|name| name != "lost+found").collect())
    }

    fn unwritable(&self, error: &io::Error) -> Error {
        let message = format!("cannot restore into {}: {error}", self.config.data_dir.display());
        Error::new(ErrorKind::StorageFault, message)
    }
}
