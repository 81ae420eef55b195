//! A node's data folder: locked while in use, and tied for good to one node of one cluster.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tercet_model::ShardId;
use tercet_store::{Disk, LocalDisk};

use crate::Config;

const FORMAT: u32 = 1;
const IDENTITY: &str = "identity.toml";
/// Rot in one cannot then pass for a wrong configuration.
const IDENTITY_COPY: &str = "identity.copy.toml";
pub(crate) const MAP: &str = "map";
pub(crate) const SHARDS: &str = "shards";
/// Present until a restore is complete.
pub(crate) const RESTORING: &str = "restoring";

/// Why a node cannot start.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the data folder {path} {problem}")]
    Folder { path: PathBuf, problem: String },
    #[error("cannot open this node's replica of shard {shard} in {path}: {cause}")]
    Replica { shard: ShardId, path: PathBuf, cause: String },
}

/// What must be the same at every start. The members and shards count only until there is a map.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Identity {
    format: u32,
    pub cluster: String,
    node: u32,
    members: Vec<u32>,
    pub shards: u32,
}

impl Identity {
    pub(crate) fn of(config: &Config) -> Self {
        Self {
            format: FORMAT,
            cluster: config.name.clone(),
            node: config.node.0,
            members: config.members.iter().map(|member| member.id.0).collect(),
            shards: config.data_shards,
        }
    }

    /// That of a folder which a node has used.
    pub(crate) fn stored_in(path: &Path) -> Result<Self, OpenError> {
        let read = |name| match fs::read_to_string(path.join(name)) {
            Ok(stored) => Self::parse(&stored),
            Err(error) => Err(format!(
                "has no {name} that can be read: {error}; name the `data_dir` of a node, which holds that file"
            )),
        };
        let stored = read(IDENTITY).or_else(|problem| read(IDENTITY_COPY).or(Err(problem)));
        let identity = require_finished(path).and(stored);
        identity.map_err(|problem| OpenError::Folder { path: path.to_owned(), problem })
    }

    fn parse(stored: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let unreadable =
            |error: toml::de::Error| format!("has a damaged {IDENTITY}: {}", error.message());
        let Versioned { format } = toml::from_str(stored).map_err(unreadable)?;
        if format != FORMAT {
            return Err(format!(
                "has format {format}, but this Tercet reads format {FORMAT}; use a later one"
            ));
        }
        toml::from_str(stored).map_err(unreadable)
    }

    fn require_same(&self, stored: &str, has_map: bool) -> Result<(), String> {
        let Self { cluster, node, members, shards, .. } = Self::parse(stored)?;
        let difference = if cluster != self.cluster {
            format!("belongs to cluster {cluster:?}, not {:?}", self.cluster)
        } else if node != self.node {
            format!("belongs to node {node}, not node {}", self.node)
        } else if has_map {
            return Ok(());
        } else if members != self.members {
            format!("belongs to a cluster of the nodes {members:?}, not {:?}", self.members)
        } else if shards != self.shards {
            format!("belongs to a cluster of {shards} shards, not {}", self.shards)
        } else {
            return Ok(());
        };
        Err(format!("{difference}; correct the configuration, or use another folder"))
    }
}

pub(crate) struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    pub(crate) fn open(path: &Path, identity: &Identity) -> Result<Self, OpenError> {
        let refuse = |problem| OpenError::Folder { path: path.to_owned(), problem };
        let unusable = |error: io::Error| refuse(format!("cannot be used: {error}"));
        let lock = lock(path)?;
        require_finished(path).map_err(refuse)?;
        let read = |name| match fs::read(path.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())),
        };
        let check = |stored: io::Result<String>| {
            let stored = stored.map_err(unusable)?;
            identity.require_same(&stored, path.join(MAP).exists()).map_err(refuse)?;
            Ok(stored)
        };
        match [IDENTITY, IDENTITY_COPY].map(|name| read(name).map(check)) {
            [Some(Ok(_)), Some(Ok(_))] => {}
            [Some(Ok(text)), _] => copy(path, IDENTITY_COPY, &text),
            [_, Some(Ok(text))] => copy(path, IDENTITY, &text),
            [Some(Err(refusal)), _] | [_, Some(Err(refusal))] => return Err(refusal),
            [None, None] if path.join(SHARDS).exists() => {
                return Err(refuse(format!("holds data but no {IDENTITY}; restore that file")));
            }
            [None, None] => claim(path, identity).map_err(unusable)?,
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    pub(crate) fn shard_path(&self, shard: ShardId) -> PathBuf {
        self.path.join(SHARDS).join(shard.to_string())
    }

    pub(crate) fn map_path(&self) -> PathBuf {
        self.path.join(MAP)
    }
}

/// Keeps other processes out of a folder, which is created if it is missing.
pub(crate) fn lock(path: &Path) -> Result<File, OpenError> {
    let locked = || -> Result<File, TryLockError> {
        let folder = LocalDisk.create_folder(path).and_then(|()| File::open(path));
        let folder = folder.map_err(TryLockError::Error)?;
        folder.try_lock().map(|()| folder)
    };
    let problem = |error| match error {
        TryLockError::WouldBlock => "is in use by another process".into(),
        TryLockError::Error(error) => format!("cannot be used: {error}"),
    };
    locked().map_err(|error| OpenError::Folder { path: path.to_owned(), problem: problem(error) })
}

fn require_finished(path: &Path) -> Result<(), String> {
    if path.join(RESTORING).exists() {
        return Err("holds an unfinished restore; run that again, or empty the folder".into());
    }
    Ok(())
}

/// Writes a file in the data folder, atomically and durably.
pub(crate) fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().expect("the file lies in the data folder");
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    LocalDisk.sync_folder(folder)
}

/// The node can run on the other copy, if its disk is too full for this one.
fn copy(path: &Path, name: &str, identity: &str) {
    if let Err(error) = replace_file(&path.join(name), identity.as_bytes()) {
        tracing::warn!(%error, "cannot write {name}");
    }
}

pub(crate) fn claim(path: &Path, identity: &Identity) -> io::Result<()> {
    let text = toml::to_string(identity).map_err(io::Error::other)?;
    replace_file(&path.join(IDENTITY), text.as_bytes())?;
    copy(path, IDENTITY_COPY, &text);
    // Events are for the key's holders, not for every user of the machine.
    fs::DirBuilder::new().mode(0o700).create(path.join(SHARDS))?;
    LocalDisk.sync_folder(path)
}
