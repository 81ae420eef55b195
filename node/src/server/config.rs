//! A node's configuration file.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use tercet_capture::{RootConfig, Roots};
use tercet_cluster::DiskCare;
use tercet_model::limits::{MAX_NODES, MAX_SHARDS};

const MIN_KEY_LEN: usize = 16;

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    /// Which of `cluster.nodes` this one is.
    pub node: u32,
    /// Relative to the configuration file.
    pub data_dir: PathBuf,
    /// The interface on which this node's client and peer ports are bound.
    #[serde(default = "loopback")]
    pub listen: IpAddr,
    /// Threads that serve requests. Default: half the cores.
    pub threads: Option<NonZeroUsize>,
    pub cluster: ClusterConfig,
    /// The places under which hubs may capture. A relative folder starts at the configuration file.
    #[serde(default)]
    pub capture_roots: Vec<RootConfig>,
    #[serde(default)]
    pub storage: StorageConfig,
}

/// The name and the key are the same on every node, and so is the rest on those that found a cluster.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterConfig {
    pub name: String,
    /// The secret of the root key.
    pub key: String,
    /// Raft groups that hold a new cluster's partitions. Default: one per node.
    pub shards: Option<u32>,
    /// This node, and the others that it looks for when its data folder is empty.
    pub nodes: Vec<NodeConfig>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeConfig {
    pub id: u32,
    pub zone: String,
    /// `HOST:PORT` at which clients reach the node.
    pub client: String,
    /// `HOST:PORT` at which the other nodes reach it.
    pub peer: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StorageConfig {
    /// Disk space is taken and given back in files of this size.
    pub segment_size: Option<ByteSize>,
    /// How much Raft log a shard keeps for a replica that is behind.
    pub catch_up_size: Option<ByteSize>,
    /// The disk counts as no larger than this.
    pub max_size: Option<ByteSize>,
    /// Free space that sends may not use.
    pub reserve: Option<ByteSize>,
    /// How often everything stored is read back, such as "7d".
    pub scrub_interval: Option<String>,
}

impl StorageConfig {
    pub(crate) fn care(&self) -> Result<DiskCare> {
        let (max_size, reserve) = (self.max_size.map(|it| it.0), self.reserve.map(|it| it.0));
        ensure!(
            max_size.is_none_or(|max_size| reserve.unwrap_or(0) < max_size),
            "storage.max_size must be larger than storage.reserve"
        );
        let scrub_interval = self.scrub_interval.as_deref().map(humantime::parse_duration);
        let scrub_interval = scrub_interval.transpose().context("storage.scrub_interval")?;
        let scrub_interval = scrub_interval.unwrap_or(DiskCare::default().scrub_interval);
        ensure!(
            (Duration::from_secs(1)..=Duration::from_hours(366 * 24)).contains(&scrub_interval),
            "storage.scrub_interval must lie between 1 second and 1 year"
        );
        Ok(DiskCare { max_size, reserve, scrub_interval })
    }
}

fn loopback() -> IpAddr {
    Ipv4Addr::LOCALHOST.into()
}

impl Config {
    /// Reads and checks a configuration file.
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let mut config = Self::parse(&text).with_context(|| path.display().to_string())?;
        let folder = path.parent().unwrap_or(path);
        config.data_dir = folder.join(&config.data_dir);
        for root in config.capture_roots.iter_mut().filter(|root| !root.location.contains("://")) {
            root.location = std::path::absolute(folder.join(&root.location))?.display().to_string();
        }
        Ok(config)
    }

    fn parse(text: &str) -> Result<Self> {
        // The library's own rendering quotes the line, which may hold the key.
        let config: Self = toml::from_str(text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
            anyhow!("line {line}: {}", error.message())
        })?;
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        let ClusterConfig { name, key, nodes, .. } = &self.cluster;
        ensure!(!name.is_empty(), "cluster.name is empty");
        ensure!(
            key.len() >= MIN_KEY_LEN && key.chars().all(|c| c.is_ascii_graphic() && c != ';'),
            "cluster.key needs {MIN_KEY_LEN} or more ASCII characters, without spaces or ';'; \
             `openssl rand -base64 32` makes one"
        );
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
        let addresses = nodes.iter().flat_map(|node| [&node.client, &node.peer]);
        ensure!(distinct(addresses.clone()), "cluster.nodes uses one address twice");
        for address in addresses {
            port_of(address)?;
        }
        self.this_node()?;
        ensure!(
            (1..=MAX_SHARDS).contains(&self.shard_count()),
            "cluster.shards must lie between 1 and {MAX_SHARDS}"
        );
        let segment_sizes = ByteSize::mib(2)..=ByteSize::gib(1);
        ensure!(
            self.storage.segment_size.is_none_or(|size| segment_sizes.contains(&size)),
            "storage.segment_size must lie between 2 MiB and 1 GiB"
        );
        self.storage.care().map(drop)
    }

    /// This node's entry in `cluster.nodes`.
    pub(crate) fn this_node(&self) -> Result<&NodeConfig> {
        let entry = self.cluster.nodes.iter().find(|node| node.id == self.node);
        entry.with_context(|| format!("node = {} is not the id of any of cluster.nodes", self.node))
    }

    pub(crate) fn capture_roots(&self) -> Result<Roots> {
        Roots::new(&self.cluster.name, &self.capture_roots).context("capture_roots")
    }

    pub(crate) fn shard_count(&self) -> u32 {
        self.cluster.shards.unwrap_or((self.cluster.nodes.len() as u32).min(MAX_SHARDS))
    }
}

/// The port of a `HOST:PORT` address.
pub(crate) fn port_of(address: &str) -> Result<u16> {
    let parts =
        address.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/'));
    let port = parts.and_then(|(_, port)| port.parse().ok()).filter(|&port| port != 0);
    port.with_context(|| format!("the address {address:?} in cluster.nodes is not HOST:PORT"))
}

fn distinct(mut values: impl Iterator<Item: Ord>) -> bool {
    let mut seen = BTreeSet::new();
    values.all(|value| seen.insert(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"node = 1
data_dir = "data"

[cluster]
name = "test"
key = "0123456789abcdef"
nodes = [{ id = 1, zone = "a", client = "localhost:5672", peer = "localhost:7672" }]
"#;

    fn refusal(from: &str, to: &str) -> String {
        Config::parse(&FILE.replace(from, to)).err().expect("refused").to_string()
    }

    #[test]
    fn listens_on_loopback_by_default_however_the_file_was_saved() {
        for text in [FILE.to_owned(), format!("\u{feff}{}", FILE.replace('\n', "\r\n"))] {
            assert!(Config::parse(&text).unwrap().listen.is_loopback());
        }
    }

    #[test]
    fn a_mistake_is_named_and_the_key_is_not_shown() {
        let misspelt = refusal("key =", "kye =");
        assert!(misspelt.starts_with("line 6: unknown field `kye`"), "{misspelt}");
        assert!(!misspelt.contains("0123456789"));
        assert!(refusal("node = 1", "node = 2").contains("node = 2"));
        assert!(refusal("0123456789", "").contains("cluster.key"));
        assert!(refusal(":7672", "").contains("HOST:PORT"));
        assert!(refusal(":7672", ":5672").contains("twice"));
        let storage = |keys| refusal("[cluster]", &format!("storage = {{ {keys} }}\n[cluster]"));
        assert!(storage(r#"scrub_interval = "often""#).contains("storage.scrub_interval"));
        assert!(storage(r#"scrub_interval = "0s""#).contains("between 1 second and 1 year"));
        assert!(storage(r#"max_size = "1 GiB", reserve = "2 GiB""#).contains("storage.reserve"));
    }
}
