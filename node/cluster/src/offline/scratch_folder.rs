//! A temporary folder for copies of users' data.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

pub(super) struct ScratchFolder(TempDir);

impl ScratchFolder {
    pub(super) fn new() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        tempfile::Builder::new().prefix("tercet-").permissions(private).tempdir().map(Self)
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        // After an interrupt, a thread may still be creating files under the old name.
        let remains = self.path().with_extension("deleted");
        _ = fs::rename(self.path(), &remains).and_then(|()| fs::remove_dir_all(remains));
    }
}
