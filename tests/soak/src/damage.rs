//! Harm to the files of a node that is not running. Each function says what it did.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use walkdir::WalkDir;

/// Flips a bit that is part of something, in any file of any shard.
pub(crate) fn flip_bit(data_dir: &Path, rng: &mut SmallRng) -> String {
    let (path, offset) = any_written_byte(data_dir, rng);
    flip(&path, offset, rng);
    format!("flipped a bit at byte {offset} of {}", path.display())
}

/// Cuts off something, from any file of any shard.
pub(crate) fn truncate(data_dir: &Path, rng: &mut SmallRng) -> String {
    let (path, offset) = any_written_byte(data_dir, rng);
    File::options().write(true).open(&path).unwrap().set_len(offset as u64).unwrap();
    format!("cut {} to {offset} bytes", path.display())
}

/// Flips a bit in each copy of `bytes` that a segment holds, and returns how many there were.
pub(crate) fn rot(data_dir: &Path, bytes: &[u8], rng: &mut SmallRng) -> usize {
    let mut copies = 0;
    for path in files_in(data_dir, "segments") {
        for start in memmem::find_iter(&fs::read(&path).unwrap_or_default(), bytes) {
            flip(&path, start + rng.random_range(0..bytes.len()), rng);
            copies += 1;
        }
    }
    copies
}

/// Not a zero, of which the padding and the unused ends of segments consist.
fn any_written_byte(data_dir: &Path, rng: &mut SmallRng) -> (PathBuf, usize) {
    let mut files = files_in(data_dir, if rng.random_ratio(2, 3) { "segments" } else { "state" });
    // Nothing reads RocksDB's diaries.
    files.retain(|path| !path.file_name().unwrap().to_string_lossy().starts_with("LOG"));
    loop {
        let path = files.choose(rng).expect("a node that has run has files");
        let content = fs::read(path).unwrap();
        let written = content.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let from = rng.random_range(0..written.max(1));
        if let Some(distance) = content[from..written].iter().position(|&byte| byte != 0) {
            return (path.clone(), from + distance);
        }
    }
}

/// Those in every shard's folder of this name.
fn files_in(data_dir: &Path, folder: &str) -> Vec<PathBuf> {
    let entries = WalkDir::new(data_dir.join("shards")).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
    files.filter(|path| path.parent().is_some_and(|parent| parent.ends_with(folder))).collect()
}

fn flip(path: &Path, offset: usize, rng: &mut impl Rng) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, offset as u64).unwrap();
    file.write_all_at(&[byte[0] ^ 1 << rng.random_range(0..8)], offset as u64).unwrap();
    // The node reads past the page cache.
    file.sync_data().unwrap();
}
