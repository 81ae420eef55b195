//! Disks that rot, fail and fill, with nobody there to help.

mod full;
mod rot;
mod ruin;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use tercet_tests::{Cluster, Node};

const BLOCK: usize = 4096;
const ROT: &[u8] = b"<rotten>";

fn shard_dir(node: &Node, shard: u32) -> PathBuf {
    node.data_dir().join(format!("shards/{shard}"))
}

fn log_segment(node: &Node, shard: u32, number: u64) -> PathBuf {
    shard_dir(node, shard).join(format!("segments/{number:012}.log"))
}

/// The files in `folder` with this extension, in order.
fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let mut found: Vec<_> =
        paths.filter(|it| it.extension().is_some_and(|it| it == extension)).collect();
    found.sort();
    found
}

fn overwrite(file: &Path, offset: usize, bytes: &[u8]) {
    File::options().write(true).open(file).unwrap().write_all_at(bytes, offset as u64).unwrap();
}

fn find(file: &Path, bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find(&fs::read(file).unwrap(), bytes)
}

fn set_storage(node: &Node, settings: toml::Table) {
    node.edit_config(|config| {
        let storage = config.entry("storage").or_insert(toml::Table::new().into());
        storage.as_table_mut().unwrap().extend(settings);
    });
}

/// Stops the nodes once each has everything. That also empties their caches.
async fn stop_all(cluster: &Cluster) {
    cluster.wait_for_status("every copy", |status| status.healthy).await;
    cluster.nodes().iter().for_each(|node| node.stop_with(Signal::TERM));
}
