//! The latest map that this node knows of, and its copy in the data folder.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tercet_engine::map::Map;
use tercet_engine::{decode, encode};
use tercet_model::{Error, Result};
use tercet_store::checksum;
use tokio::sync::{Mutex, watch};

use crate::data_dir::replace_file;
use crate::raft::blocking;
use crate::{Config, OpenError};

const FORMAT: u32 = 1;

pub(crate) struct Directory {
    latest: watch::Sender<Arc<Map>>,
    /// Held while it is written.
    file: Mutex<PathBuf>,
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
        Ok(Self { latest, file: Mutex::new(file) })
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
        if version > 0 && own.version > 0 && lineage != own.lineage {
            return Err(Error::invalid(
                "the nodes belong to different clusters of the same name; start the new one with an \
                 empty data folder, and with this cluster's nodes in `cluster.nodes`",
            ));
        }
        Ok(())
    }

    /// Takes a committed map, if it is later.
    pub(crate) async fn adopt(&self, map: Map) -> Result<()> {
        let file = self.file.lock().await;
        self.require_kin(map.version, map.lineage)?;
        if map.version > self.map().version {
            let (path, content) = (file.clone(), seal(&map));
            // With an older one, a restarted node has to wait until another node greets it.
            if let Err(error) = blocking(move || replace_file(&path, &content)).await {
                tracing::warn!(%error, "cannot store the cluster's map");
            }
            self.latest.send_replace(Arc::new(map));
        }
        Ok(())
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
