//! Backups, restoring them, and the way back from the loss of two zones.

mod blobs;
mod damaged_survivors;
mod faults;
mod lost_zones;
mod relay;
mod restoring;
mod sample;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tercet_tests::{Cluster, Node};

use crate::support::*;

pub(crate) async fn back_up(cluster: &Cluster, name: &str) -> PathBuf {
    let place = cluster.dir().join(name);
    tercet("backup").path(&place).on(cluster).succeeds().await;
    place
}

/// Stops the nodes and empties their folders.
fn emptied(cluster: Cluster) -> Cluster {
    cluster.kill_all();
    cluster.nodes().iter().for_each(Node::lose_disk);
    cluster
}

fn restore(place: impl AsRef<Path>, node: &Node) -> Program {
    tercet("restore").path(place).path("--config").path(node.config_file())
}

/// Replaces all that `cluster` holds, on every node.
pub(crate) async fn restored(place: &Path, cluster: Cluster) -> Cluster {
    let cluster = emptied(cluster);
    for node in cluster.nodes() {
        restore(place, node).succeeds().await;
    }
    cluster.restart_all().await;
    cluster
}

/// Every file under `folder`, with its content.
fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = |path: PathBuf| match path.is_dir() {
        true => files_in(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    };
    paths.flat_map(files).collect()
}
