//! The folder that holds a development cluster.

use std::fmt;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// The folder, held by this process alone. `cluster.json` never outlasts the hold, except after
/// `kill -9`.
pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Creates the folder if need be. Touches nothing in one that another `tercet dev` holds.
    pub(super) fn lock(path: &Path) -> Result<Self> {
        let cannot_use = || format!("cannot use the folder {}", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(cannot_use)?;
        let path = path.canonicalize().with_context(cannot_use)?;
        let lock = File::open(&path).with_context(cannot_use)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(
                "another `tercet dev` is running in {}; stop it, or name another folder with --dir",
                path.display()
            ),
            Err(TryLockError::Error(error)) => return Err(error).with_context(cannot_use),
        }
        let folder = Self { path, _lock: lock };
        folder.remove_cluster_file().with_context(cannot_use)?;
        Ok(folder)
    }

    pub(super) fn cluster_file(&self) -> PathBuf {
        self.path.join("cluster.json")
    }

    /// Relative, so that the folder can be moved.
    pub(super) fn data_dir_name(node: u32) -> PathBuf {
        format!("node-{node}").into()
    }

    pub(super) fn data_dir(&self, node: u32) -> PathBuf {
        self.path.join(Self::data_dir_name(node))
    }

    pub(super) fn config_file(&self, node: u32) -> PathBuf {
        self.data_dir(node).with_extension("toml")
    }

    pub(super) fn log_file(&self, node: u32) -> PathBuf {
        self.data_dir(node).with_extension("log")
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn remove_cluster_file(&self) -> io::Result<()> {
        match fs::remove_file(self.cluster_file()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        _ = self.remove_cluster_file();
    }
}
