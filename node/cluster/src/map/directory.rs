//! The latest map that this node knows of, and its copy in the data folder.

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tercet_engine::map::{Map, are_kin};
use tercet_engine::{decode, encode};
use tercet_model::{Error, Result};
use tercet_store::checksum;
use tokio::sync::watch;

use crate::data_dir::replace_file;
use crate::raft::blocking;
use crate::{Config, OpenError};

const FORMAT: u32 = 1;

pub(crate) struct Directory {
    latest: watch::Sender<Arc<Map>>,
    file: PathBuf,
    first_version: u64,
}

impl Directory {
    /// Starts from the stored map, or else from the configuration's draft.
    pub(crate) fn open(file: PathBuf, config: &Config) -> Result<Self, OpenError> {
        let stored = match std::fs::read(&file) {
            Ok(bytes) => parse(&bytes).or_else(|| {
                tracing::warn!(file = %file.display(), "the map is damaged; it will be fetched again");
                None
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                let problem = format!("has a map that cannot be read: {error}");
                return Err(OpenError::Folder { path: config.data_dir.clone(), problem });
            }
        };
        let draft = || Map::draft(config.members.iter().cloned(), config.data_shards);
        let latest = watch::Sender::new(Arc::new(stored.unwrap_or_else(draft)));
        let first_version = latest.borrow().version;
        Ok(Self { latest, file, first_version })
    }

    pub(crate) fn map(&self) -> Arc<Map> {
        Arc::clone(&self.latest.borrow())
    }

    pub(crate) fn watch(&self) -> watch::Receiver<Arc<Map>> {
        self.latest.subscribe()
    }

    /// Fails if a map of this `version` and `lineage` is another cluster's.
    pub(crate) fn require_kin(&self, version: u64, lineage: u64) -> Result<()> {
        let own = self.map();
        if version > 0 && own.version > 0 && !are_kin(lineage, own.lineage) {
            return Err(Error::invalid(
                "the nodes belong to different clusters of the same name; start the new one with an \
                 empty data folder, and with this cluster's nodes in `cluster.nodes`",
            ));
        }
        Ok(())
    }

    /// Takes a committed map, if it is later.
    pub(crate) fn adopt(&self, map: Map) -> Result<()> {
        self.require_kin(map.version, map.lineage)?;
        self.latest.send_if_modified(|latest| {
            let is_later = map.version > latest.version;
            if is_later {
                *latest = Arc::new(map);
            }
            is_later
        });
        Ok(())
    }

    /// Stores each map behind its use, so that a stalled disk holds nothing up. A node that restarts with
    /// an older one only has to wait until another greets it.
    pub(super) async fn keep_stored(&self) -> Infallible {
        let (mut maps, mut stored) = (self.watch(), self.first_version);
        loop {
            _ = maps.wait_for(|map| map.version > stored).await.map(drop);
            let (map, path) = (self.map(), self.file.clone());
            stored = map.version;
            if let Err(error) = blocking(move || replace_file(&path, &seal(&map))).await {
                tracing::warn!(%error, "cannot store the cluster's map");
            }
        }
    }
}

/// The format and the map in CBOR, and their checksum.
pub(crate) fn seal(map: &Map) -> Vec<u8> {
    let content = encode(&(FORMAT, map));
    [&content[..], &checksum(&content).to_le_bytes()].concat()
}

pub(crate) fn parse(bytes: &[u8]) -> Option<Map> {
    let (content, sum) = bytes.split_last_chunk()?;
    let (format, map): (u32, Map) = decode(content).ok()?;
    (format == FORMAT && checksum(content).to_le_bytes() == *sum).then_some(map)
}
