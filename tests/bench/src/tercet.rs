//! Three Tercet nodes on loopback, as `tercet dev` starts them.

use std::io::ErrorKind::NotFound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use tercet_client::{Client, ClusterStatus};
use tercet_model::ShardId;
use tercet_tests::{Cluster, Node};
use walkdir::WalkDir;

use crate::options::Contender;
use crate::servers::{NODES, Servers};

/// From `stat(2)`.
const STAT_BLOCK_BYTES: u64 = 512;

/// A running cluster with default settings. Dropping it ends it and removes its data.
pub(crate) struct TercetCluster {
    client: Client,
    cluster: Cluster,
}

impl TercetCluster {
    pub(crate) async fn start(program: &Path, parent_dir: &Path) -> Result<Self> {
        let cluster = Cluster::start(program, parent_dir, NODES as u32).await;
        Ok(Self { client: Client::connect(&cluster.connection_string()).await?, cluster })
    }

    /// The processes, to do things to.
    pub(crate) fn nodes(&self) -> &Cluster {
        &self.cluster
    }

    /// The folder at which relative capture targets start.
    pub(crate) fn capture_root(&self) -> PathBuf {
        self.cluster.dir().join("capture")
    }

    /// What the fullest node's data folder takes up on the disk.
    pub(crate) fn disk_bytes(&self) -> Result<u64> {
        self.cluster.nodes().iter().map(|node| disk_bytes(node.data_dir())).fold_ok(0, u64::max)
    }

    /// The sum of the shards' terms, which every election raises.
    pub(crate) async fn terms(&self) -> u64 {
        let status = self.cluster.wait_for_status("a healthy cluster", |status| status.healthy);
        status.await.shards.iter().map(|shard| shard.term).sum()
    }
}

impl Servers for TercetCluster {
    type Client = Client;

    fn contender(&self) -> Contender {
        Contender::Tercet
    }

    fn client(&self) -> &Client {
        &self.client
    }

    fn pids(&self) -> Vec<u32> {
        self.cluster.nodes().iter().filter_map(Node::pid).collect()
    }

    async fn settle(&self) {
        let is_settled = |status: &ClusterStatus| status.healthy && leaders_are_spread(status);
        self.cluster.wait_for_status("the leaders to spread", is_settled).await;
    }
}

fn disk_bytes(folder: &Path) -> Result<u64> {
    let has_vanished =
        |error: &walkdir::Error| error.io_error().is_some_and(|it| it.kind() == NotFound);
    let files = WalkDir::new(folder).into_iter().map(|entry| entry?.metadata());
    let files = files.filter(|file| !file.as_ref().is_err_and(has_vanished));
    files.map(|file| Ok(file?.blocks() * STAT_BLOCK_BYTES)).sum()
}

fn leaders_are_spread(status: &ClusterStatus) -> bool {
    let shards = status.shards.iter().filter(|shard| ShardId(shard.id) != ShardId::CATALOG);
    let fair_share = shards.clone().count().div_ceil(NODES);
    shards.counts_by(|shard| shard.leader).into_values().all(|led| led <= fair_share)
}
