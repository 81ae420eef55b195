//! Writing files that hold secrets.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, absolute};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// Atomically, durably, and for its owner's eyes only. So are any folders that it has to create.
pub(crate) fn write_private(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let path = absolute(path)?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // Temporary files have mode 0600.
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
