//! `[cluster]`: its name, its keys and its nodes.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tercet_model::Secret;
use tercet_model::limits::{MAX_NODES, MAX_SHARDS};

/// The name and the key are the same on every node, and so is the rest on those that found a cluster.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterConfig {
    pub name: String,
    /// The secret of the root key.
    pub key: Option<String>,
    /// Accepted too, while the key is being replaced.
    pub secondary_key: Option<String>,
    /// Instead of those two: a file with the key on one line, and any secondary key on the next.
    pub key_file: Option<PathBuf>,
    /// Raft groups that hold a new cluster's partitions. Default: one per node.
    pub shards: Option<u32>,
    /// This node, and the others that it looks for when its data folder is empty.
    pub nodes: Vec<NodeConfig>,
}

/// Each address is the `HOST:PORT` at which others reach the node. A port without one is not served.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeConfig {
    pub id: u32,
    pub zone: String,
    pub client: String,
    pub peer: String,
    pub console: Option<String>,
    pub blob: Option<String>,
    pub queue: Option<String>,
    pub kafka: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Port {
    Client,
    Peer,
    Console,
    Blob,
    Queue,
    Kafka,
}

impl Port {
    /// Its number in the first node of `tercet dev`, and wherever else nothing is encrypted.
    pub(crate) fn usual(self) -> u16 {
        match self {
            Self::Client => tercet_model::DEFAULT_PORT,
            Self::Peer => 7672,
            Self::Console => 8672,
            // Not Azurite's own, but others at which the JavaScript SDK expects accounts in the path.
            Self::Blob => 10_100,
            Self::Queue => 11_000,
            Self::Kafka => 9092,
        }
    }

    /// Its number where clients use TLS.
    pub(crate) fn usual_with_tls(self) -> u16 {
        match self {
            Self::Client => tercet_model::DEFAULT_TLS_PORT,
            Self::Kafka => 9093,
            _ => self.usual(),
        }
    }
}

impl NodeConfig {
    /// One that serves every port.
    pub(crate) fn new(
        id: u32,
        zone: String,
        mut address: impl FnMut(Port) -> Result<String>,
    ) -> Result<Self> {
        Ok(Self {
            id,
            zone,
            client: address(Port::Client)?,
            peer: address(Port::Peer)?,
            console: Some(address(Port::Console)?),
            blob: Some(address(Port::Blob)?),
            queue: Some(address(Port::Queue)?),
            kafka: Some(address(Port::Kafka)?),
        })
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = (Port, &str)> + Clone {
        let all = [
            (Port::Client, Some(&self.client)),
            (Port::Peer, Some(&self.peer)),
            (Port::Console, self.console.as_ref()),
            (Port::Blob, self.blob.as_ref()),
            (Port::Queue, self.queue.as_ref()),
            (Port::Kafka, self.kafka.as_ref()),
        ];
        all.into_iter().filter_map(|(port, address)| Some((port, address?.as_str())))
    }
}

impl ClusterConfig {
    /// The root keys, the primary one first.
    pub(crate) fn keys(&self) -> Result<Vec<Secret>> {
        match (&self.key, &self.key_file) {
            (Some(key), None) => {
                let secondary =
                    self.secondary_key.iter().map(|it| it.parse().context("cluster.secondary_key"));
                [key.parse().context("cluster.key")].into_iter().chain(secondary).collect()
            }
            (None, Some(path)) if self.secondary_key.is_none() => {
                let in_file = || format!("cluster.key_file {}", path.display());
                let text = fs::read_to_string(path).with_context(in_file)?;
                let keys = text.trim_start_matches('\u{feff}').split_whitespace().map(str::parse);
                let keys = keys.collect::<Result<Vec<_>, _>>().with_context(in_file)?;
                ensure!((1..=2).contains(&keys.len()), "{} must hold one key or two", in_file());
                Ok(keys)
            }
            (None, None) => bail!(
                "there is no default key; set cluster.key or cluster.key_file, or run `tercet init`"
            ),
            _ => bail!("cluster.key_file takes the place of cluster.key and cluster.secondary_key"),
        }
    }

    pub(crate) fn shard_count(&self) -> u32 {
        self.shards.unwrap_or((self.nodes.len() as u32).min(MAX_SHARDS))
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { name, nodes, .. } = self;
        ensure!(!name.is_empty(), "cluster.name is empty");
        ensure!(
            nodes.len() <= MAX_NODES,
            "cluster.nodes lists {} nodes; a cluster has at most {MAX_NODES}",
            nodes.len()
        );
        ensure!(distinct(nodes.iter().map(|node| node.id)), "two of cluster.nodes share an id");
        let zones = nodes.iter().map(|node| &node.zone).collect::<BTreeSet<_>>().len();
        ensure!(
            nodes.len() < 3 || zones >= 3,
            "cluster.nodes share {zones} zones among {} nodes; replicas need three zones",
            nodes.len()
        );
        let mut addresses =
            nodes.iter().flat_map(NodeConfig::addresses).map(|(_, address)| address);
        ensure!(distinct(addresses.clone()), "cluster.nodes uses one address twice");
        addresses.try_for_each(|address| port_of(address).map(drop))?;
        ensure!(
            nodes.is_empty() || (1..=MAX_SHARDS).contains(&self.shard_count()),
            "cluster.shards must lie between 1 and {MAX_SHARDS}"
        );
        Ok(())
    }
}

/// The port of a `HOST:PORT` address.
pub(super) fn port_of(address: &str) -> Result<u16> {
    let parts =
        address.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/'));
    let port = parts.and_then(|(_, port)| port.parse().ok()).filter(|&port| port != 0);
    port.with_context(|| format!("the address {address:?} in cluster.nodes is not HOST:PORT"))
}

fn distinct(mut values: impl Iterator<Item: Ord>) -> bool {
    let mut seen = BTreeSet::new();
    values.all(|value| seen.insert(value))
}
