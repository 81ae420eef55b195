//! The clusters that stories start from.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tercet_proto::v1::ClusterStatus;
use tercet_tests::{Cluster, Node};

use super::binary;

/// Under `target/`, since `/tmp` is often memory.
pub(crate) fn scratch_root() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

pub(crate) fn scratch_dir() -> TempDir {
    TempDir::new_in(scratch_root()).unwrap()
}

pub(crate) async fn one_node() -> Cluster {
    Cluster::start(binary(), scratch_root(), 1).await
}

pub(crate) async fn three_nodes() -> Cluster {
    let cluster = Cluster::start(binary(), scratch_root(), 3).await;
    wait_for_spread_leaders(&cluster).await;
    cluster
}

/// Three nodes whose one shard fills segments and purges its log within a few megabytes.
pub(crate) async fn three_nodes_with_a_short_log() -> Cluster {
    let cluster = Cluster::start(binary(), scratch_root(), 3).await;
    let storage = toml::toml! {
        segment_size = "2 MiB"
        catch_up_size = "1 MiB"
    };
    let shorten = |config: &mut toml::Table| {
        config.insert("storage".into(), storage.clone().into());
        config["cluster"].as_table_mut().unwrap().insert("shards".into(), 1.into());
    };
    let cluster = cluster.reconfigured(shorten).await;
    cluster.wait_until_balanced().await;
    cluster
}

/// Waits until every node leads one of the shards that hold partitions.
pub(crate) async fn wait_for_spread_leaders(cluster: &Cluster) -> ClusterStatus {
    let is_spread = |status: &ClusterStatus| {
        let data_shards = status.shards.iter().filter(|shard| shard.id != 0);
        let leaders: BTreeSet<_> = data_shards.filter_map(|shard| shard.leader).collect();
        status.healthy && leaders.len() == cluster.nodes().len()
    };
    cluster.wait_for_status("leaders on every node", is_spread).await
}

/// The ids of the nodes that answered.
pub(crate) fn reachable(status: &ClusterStatus) -> Vec<u32> {
    let answered = status.nodes.iter().filter(|each| each.reachable);
    answered.filter_map(|each| Some(each.node.as_ref()?.id)).collect()
}

pub(crate) fn has_freed_a_segment(node: &Node, shard: u32) -> bool {
    let files = fs::read_dir(node.data_dir().join(format!("shards/{shard}/segments"))).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let numbers: Vec<usize> =
        names.filter_map(|name| name.strip_suffix(".log")?.parse().ok()).collect();
    numbers.iter().any(|&number| number > numbers.len())
}
