//! All that the data folders of stopped nodes hold, made into one cluster. The folders are only read.
//!
//! A replica's log may end in entries that were acknowledged, though it never heard that they were
//! committed. So its whole log is applied, to a scratch copy of its rows.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::stream;
use itertools::Itertools;
use openraft::RaftLogReader;
use openraft::storage::RaftStateMachine;
use tempfile::TempDir;
use tercet_engine::salvage::{self, Shards};
use tercet_engine::{TableMut, map};
use tercet_model::limits::MAX_SHARDS;
use tercet_model::{Error, Result, ShardId, Timestamp};
use tercet_store::{OutgoingSnapshot, Store};

use super::{change, fault, options, refusal};
use crate::Config;
use crate::data_dir::{self, Identity, MAP, SHARDS};
use crate::raft::{Machine, RaftLog};

pub struct Survivors {
    pub cluster: String,
    pub first_shards: u32,
    /// That of the latest change.
    pub time: Timestamp,
    /// The shards of which no folder has a replica that can be read. They are empty.
    pub missing: Vec<ShardId>,
    /// Why replicas were passed over.
    pub unusable: Vec<String>,
    /// What users will notice, a sentence each.
    pub findings: Vec<String>,
    stores: Stores,
    _folders: Vec<Folder>,
    _scratch: TempDir,
}

/// By id.
struct Stores(Vec<Arc<Store>>);

struct Folder {
    path: PathBuf,
    identity: Identity,
    map: Option<map::Map>,
    _lock: File,
}

impl Survivors {
    /// Blocks. `paths` is not empty.
    pub async fn open(paths: &[PathBuf]) -> Result<Self> {
        let folders: Vec<_> = paths.iter().map(|path| Folder::open(path)).try_collect()?;
        require_one_cluster(&folders)?;
        let scratch = TempDir::with_prefix("tercet-").map_err(fault)?;
        let (options, mut unusable) = (options(Config::DEFAULT_SEGMENT_SIZE), Vec::new());
        let mut best = BTreeMap::<ShardId, Arc<Store>>::new();
        for (number, folder) in folders.iter().enumerate() {
            for (shard, path) in folder.replicas() {
                let copy = scratch.path().join(format!("{number}-{shard}"));
                let opened = async { replay(Store::open_scratch(&path, &copy, &options)?).await };
                match opened.await {
                    Ok(store) if rank(&store) > best.get(&shard).and_then(|it| rank(it)) => {
                        best.insert(shard, store);
                    }
                    Ok(_) => {}
                    Err(error) => unusable.push(format!("cannot use {}: {error}", path.display())),
                }
            }
        }

        let stored = best.get(&ShardId::CATALOG).map(|it| change(it, |table| map::stored(table)));
        let stored = stored.transpose()?.flatten();
        let maps = || folders.iter().filter_map(|folder| folder.map.as_ref()).chain(&stored);
        let first_shards = maps().next().map_or(folders[0].identity.shards, |it| it.first_shards);
        let held = best.last_key_value().map(|(id, _)| id.0.div_ceil(2));
        let count = maps().map(map::Map::shard_count).chain(held).fold(first_shards, u32::max);
        let ids = (0..=2 * count).map(ShardId);
        let missing = ids.clone().filter(|id| !best.contains_key(id)).collect();
        let empty = |id: ShardId| Store::open(&scratch.path().join(id.to_string()), &options);
        let stores = ids.map(|id| best.remove(&id).map_or_else(|| empty(id).map(Arc::new), Ok));
        let mut stores = Stores(stores.try_collect().map_err(fault)?);

        let findings = salvage::reconcile(&mut stores)?.iter().map(ToString::to_string).collect();
        let clocks = stores.0.iter().map(|it| change(it, |table| tercet_engine::clock(table)));
        Ok(Self {
            cluster: folders[0].identity.cluster.clone(),
            first_shards,
            time: clocks.process_results(|clocks| clocks.max().unwrap_or_default())?,
            missing,
            unusable,
            findings,
            stores,
            _folders: folders,
            _scratch: scratch,
        })
    }

    /// Every shard, the catalog first.
    pub fn shards(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.stores.0.len() as u32).map(ShardId)
    }

    pub fn snapshot(&self, shard: ShardId) -> Result<OutgoingSnapshot> {
        let frozen = OutgoingSnapshot::pinned(Arc::clone(&self.stores.0[shard.0 as usize]));
        Ok(frozen.map_err(fault)?.expect("reconciling has touched every shard"))
    }
}

impl Shards for Stores {
    fn data_shards(&self) -> Vec<ShardId> {
        (1..self.0.len() as u32).map(ShardId).collect()
    }

    fn change<T>(
        &mut self,
        shard: ShardId,
        changes: impl FnOnce(&mut dyn TableMut) -> Result<T>,
    ) -> Result<T> {
        change(&self.0[shard.0 as usize], changes)
    }
}

impl Folder {
    fn open(path: &Path) -> Result<Self> {
        let identity = Identity::stored_in(path).map_err(refusal)?;
        let map = fs::read(path.join(MAP)).ok().and_then(|bytes| crate::map::parse(&bytes));
        Ok(Self { path: path.into(), identity, map, _lock: data_dir::lock(path).map_err(refusal)? })
    }

    fn replicas(&self) -> impl Iterator<Item = (ShardId, PathBuf)> {
        let path = |id: u32| (ShardId(id), self.path.join(SHARDS).join(id.to_string()));
        (0..=2 * MAX_SHARDS).map(path).filter(|(_, path)| path.exists())
    }
}

fn require_one_cluster(folders: &[Folder]) -> Result<()> {
    let lineages = folders.iter().filter_map(|folder| Some(folder.map.as_ref()?.lineage));
    if folders.iter().map(|folder| &folder.identity.cluster).all_equal()
        && lineages.dedup().count() <= 1
    {
        return Ok(());
    }
    Err(Error::invalid("the folders belong to different clusters; name those of one"))
}

async fn replay(store: Store) -> io::Result<Arc<Store>> {
    let store = Arc::new(store);
    let tail = store.applied().next_index()..;
    let entries = RaftLog(Arc::clone(&store).into()).try_get_log_entries(tail).await?;
    let entries = stream::iter(entries.into_iter().map(|entry| Ok((entry, None))));
    Machine::new(Arc::clone(&store), Arc::default()).apply(entries).await?;
    Ok(store)
}

/// As in an election, the replica whose log ends in the latest term has the most that counts.
fn rank(store: &Store) -> Option<(u64, u64, u64)> {
    store.applied().last.map(|id| (id.term, id.leader, id.index))
}
