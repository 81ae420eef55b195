//! The files that bypass the test disk, which are RocksDB's above all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

/// Calls `close`, and then takes back what it did to the files under `folder`. RocksDB flushes its
/// memtables when it is closed, which a crash would not let it do.
pub fn without_last_writes(folder: &Path, close: impl FnOnce()) {
    let before = files_at_rest(folder);
    close();
    files_at_rest(folder).into_keys().for_each(|path| fs::remove_file(path).unwrap());
    before.into_iter().for_each(|(path, content)| fs::write(path, content).unwrap());
}

/// The files at one moment, though a compaction may be changing them.
pub fn files_at_rest(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = || -> io::Result<BTreeMap<_, _>> {
        let entries: Vec<_> = WalkDir::new(folder).into_iter().collect::<Result<_, _>>()?;
        let files = entries.into_iter().filter(|entry| entry.file_type().is_file());
        files.map(|file| Ok((file.path().to_owned(), fs::read(file.path())?))).collect()
    };
    while folder.exists() {
        if let (Ok(first), Ok(second)) = (read(), read())
            && first == second
        {
            return first;
        }
    }
    BTreeMap::new()
}
