//! All that the data folders of stopped nodes hold, made into one cluster. The folders are only read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use tercet_engine::salvage::{self, Shards};
use tercet_engine::{TableMut, map};
use tercet_model::limits::MAX_SHARDS;
use tercet_model::{Error, Result, ShardId, Timestamp};
use tercet_store::{OutgoingSnapshot, Store};

use super::candidates::{Chosen, choose};
use super::scratch_folder::ScratchFolder;
use super::{change, fault, options, refusal};
use crate::Config;
use crate::data_dir::{self, Identity, MAP, SHARDS};

pub struct Survivors {
    pub cluster: String,
    pub first_shards: u32,
    /// That of the latest change.
    pub time: Timestamp,
    /// The shards of which no folder has a replica that can be read. They are empty.
    pub missing: Vec<ShardId>,
    /// Why replicas were passed over.
    pub unusable: Vec<String>,
    /// How many damaged payloads were mended from other replicas.
    pub mended: u64,
    /// How many could not be. They are dropped, and `findings` says what was in them.
    pub damaged: u64,
    /// What users will notice, a sentence each.
    pub findings: Vec<String>,
    stores: Stores,
    _folders: Vec<Folder>,
    _scratch: ScratchFolder,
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
    /// Reads all that they hold, and blocks at times. `paths` is not empty.
    pub async fn open(paths: &[PathBuf]) -> Result<Self> {
        let folders: Vec<_> = paths.iter().map(|path| Folder::open(path)).try_collect()?;
        require_one_cluster(&folders)?;
        let scratch = ScratchFolder::new().map_err(fault)?;
        let (options, mut unusable) = (options(Config::DEFAULT_SEGMENT_SIZE), Vec::new());
        let (mut best, mut stocks, mut findings) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for shard in (0..=2 * MAX_SHARDS).map(ShardId) {
            let paths = folders.iter().flat_map(|folder| folder.replicas(shard)).collect();
            let chosen = choose(shard, paths, scratch.path(), &options, &mut unusable).await;
            if let Some(Chosen { store, stock, findings: lacks }) = chosen {
                best.insert(shard, store);
                stocks.insert(shard, stock);
                findings.extend(lacks);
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

        let has_payload = |shard, index| stocks.get(&shard).is_some_and(|it| it.has(index));
        findings
            .extend(salvage::reconcile(&mut stores, has_payload)?.iter().map(ToString::to_string));
        let clocks = stores.0.iter().map(|it| change(it, |table| tercet_engine::clock(table)));
        Ok(Self {
            cluster: folders[0].identity.cluster.clone(),
            first_shards,
            time: clocks.process_results(|clocks| clocks.max().unwrap_or_default())?,
            missing,
            unusable,
            mended: stocks.values().map(|stock| stock.mended).sum(),
            damaged: stocks.values().map(|stock| stock.damaged).sum(),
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

    /// One that was set aside as ruined may still open, and be far ahead of the one in its place.
    fn replicas(&self, shard: ShardId) -> impl Iterator<Item = PathBuf> {
        let path = self.path.join(SHARDS).join(shard.to_string());
        let aside = fs::read_dir(path.with_extension("damaged")).into_iter().flatten().flatten();
        path.exists().then_some(path).into_iter().chain(aside.map(|entry| entry.path()).sorted())
    }
}

fn require_one_cluster(folders: &[Folder]) -> Result<()> {
    let lineages = folders.iter().filter_map(|folder| Some(folder.map.as_ref()?.lineage));
    if folders.iter().map(|folder| &folder.identity.cluster).all_equal()
        && lineages.array_combinations().all(|[one, other]| map::are_kin(one, other))
    {
        return Ok(());
    }
    Err(Error::invalid("the folders belong to different clusters; name those of one"))
}
