//! A node's configuration: one file, with the environment and flags laid over it.

mod cluster;
mod overrides;
mod security;
mod storage;
mod webhooks;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tercet_broker::IssuerConfig;
use tercet_capture::{RootConfig, Roots};

use self::cluster::port_of;
pub(crate) use self::cluster::{ClusterConfig, NodeConfig, Port};
pub(crate) use self::overrides::{Override, parse as parse_toml};
pub(crate) use self::security::{ClientsConfig, PeerTlsConfig, TlsConfig};
use self::storage::StorageConfig;
pub(crate) use self::webhooks::WebhooksConfig;
use super::logging::LoggingConfig;

/// Relative paths start at the file's folder.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    /// Which of `cluster.nodes` this one is.
    pub node: u32,
    pub data_dir: PathBuf,
    /// The interface on which this node's ports are bound.
    #[serde(default = "loopback")]
    pub listen: IpAddr,
    /// Threads that serve requests. Default: half the cores.
    pub threads: Option<NonZeroUsize>,
    /// Takes connections without TLS from other machines too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_plain_text: bool,
    /// Also takes the keys of Azure's emulators, which everyone knows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub emulator: bool,
    pub cluster: ClusterConfig,
    /// The numbers to bind, where those are not the ones in this node's addresses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ports: BTreeMap<Port, Vec<u16>>,
    pub tls: Option<TlsConfig>,
    pub peer_tls: Option<PeerTlsConfig>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub clients: ClientsConfig,
    pub oauth: Option<IssuerConfig>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub webhooks: WebhooksConfig,
    #[serde(default)]
    pub logging: LoggingConfig,
    /// The places under which hubs may capture.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capture_roots: Vec<RootConfig>,
    #[serde(default)]
    pub storage: StorageConfig,
}

fn loopback() -> IpAddr {
    Ipv4Addr::LOCALHOST.into()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// All that a configuration is read from.
#[derive(Clone)]
pub(crate) struct Sources {
    pub file: PathBuf,
    /// Later ones win.
    pub overrides: Vec<Override>,
}

impl Sources {
    pub(crate) fn file_and_environment(file: PathBuf) -> Self {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self { file, overrides: Override::from_variables(variables) }
    }

    /// Reads and checks the configuration.
    pub(crate) fn load(&self) -> Result<Config> {
        let name = self.file.display();
        let text =
            std::fs::read_to_string(&self.file).with_context(|| format!("cannot read {name}"))?;
        let folder = self.file.parent().unwrap_or(&self.file);
        Config::parse(&text, &self.overrides, folder).with_context(|| name.to_string())
    }
}

impl Config {
    /// With the defaults for all else.
    pub(crate) fn new(node: u32, data_dir: PathBuf, cluster: ClusterConfig) -> Self {
        Self {
            node,
            data_dir,
            listen: loopback(),
            threads: None,
            allow_plain_text: false,
            emulator: false,
            cluster,
            ports: BTreeMap::new(),
            tls: None,
            peer_tls: None,
            clients: ClientsConfig::default(),
            oauth: None,
            webhooks: WebhooksConfig::default(),
            logging: LoggingConfig::default(),
            capture_roots: Vec::new(),
            storage: StorageConfig::default(),
        }
    }

    fn parse(text: &str, overrides: &[Override], folder: &Path) -> Result<Self> {
        let mut config: Self = overrides::parse(text, overrides)?;
        config.start_paths_at(folder)?;
        config.check()?;
        config.cluster.keys()?;
        Ok(config)
    }

    fn start_paths_at(&mut self, folder: &Path) -> Result<()> {
        let paths = [&mut self.data_dir].into_iter().chain(&mut self.cluster.key_file);
        let paths = paths.chain(&mut self.logging.audit_file).chain(&mut self.webhooks.ca_file);
        let paths =
            paths.chain(self.tls.iter_mut().flat_map(|it| [&mut it.certificate, &mut it.key]));
        let of_peers =
            self.peer_tls.iter_mut().flat_map(|it| [&mut it.certificate, &mut it.key, &mut it.ca]);
        paths.chain(of_peers).for_each(|path| *path = folder.join(&*path));

        let places = self.capture_roots.iter_mut().map(|root| &mut root.location);
        let places = places.chain(self.oauth.iter_mut().filter_map(|it| it.keys.as_mut()));
        for place in places.filter(|place| !place.contains("://")) {
            *place = absolute(folder.join(&*place))?.display().to_string();
        }
        Ok(())
    }

    /// Succeeds if it is sound, as far as that takes no other file.
    pub(crate) fn check(&self) -> Result<()> {
        self.cluster.check()?;
        let ports = self.bound_ports()?;
        ensure!(
            ports.values().all(|numbers| !numbers.is_empty() && !numbers.contains(&0)),
            "each of [ports] lists one or more numbers from 1 to 65535"
        );
        self.check_security()?;
        self.logging.check()?;
        self.storage.check()
    }

    /// This node's entry in `cluster.nodes`.
    pub(crate) fn this_node(&self) -> Result<&NodeConfig> {
        let entry = self.cluster.nodes.iter().find(|node| node.id == self.node);
        entry.with_context(|| format!("node = {} is not the id of any of cluster.nodes", self.node))
    }

    /// The numbers on which each port is served.
    pub(crate) fn bound_ports(&self) -> Result<BTreeMap<Port, Vec<u16>>> {
        let advertised =
            self.this_node()?.addresses().map(|(port, it)| Ok((port, vec![port_of(it)?])));
        advertised.chain(self.ports.clone().into_iter().map(Ok)).collect()
    }

    pub(crate) fn capture_roots(&self) -> Result<Roots> {
        Roots::new(&self.cluster.name, &self.capture_roots).context("capture_roots")
    }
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
        format!(
            "{:#}",
            Config::parse(&FILE.replace(from, to), &[], Path::new("")).err().expect("refused")
        )
    }

    fn with_variables(variables: &[(&str, &str)]) -> Result<Config> {
        let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        Config::parse(FILE, &Override::from_variables(variables), Path::new(""))
    }

    #[test]
    fn a_variable_takes_the_type_of_its_key() {
        let config = with_variables(&[
            ("TERCET_CLUSTER__KEY", "12345678901234567"),
            ("TERCET_CLUSTER__NAME", "true"),
            ("TERCET_THREADS", "3"),
            ("TERCET_PORTS__CLIENT", "[5671, 443]"),
            ("TERCET_STORAGE__RESERVE", "1 GiB"),
            ("TERCET_CONNECTION", "not the node's business"),
        ]);
        let config = config.unwrap();
        assert_eq!(config.cluster.keys().unwrap()[0].expose(), "12345678901234567");
        assert_eq!((&*config.cluster.name, config.threads), ("true", NonZeroUsize::new(3)));
        assert_eq!(config.bound_ports().unwrap()[&Port::Client], [5671, 443]);
        assert_eq!(config.storage.care().unwrap().reserve, Some(1 << 30));
    }

    #[test]
    fn a_mistake_in_a_variable_names_it() {
        for (name, value, flaw) in [
            ("TERCET_CLUSTER__NAEM", "a", "unknown field `naem`"),
            ("TERCET_NODE", "one", "expected u32"),
            ("TERCET_PORTS__CLIENT", "[70000]", "expected u16"),
            ("TERCET_NODE__ID", "1", "not a table"),
        ] {
            let error = with_variables(&[(name, value)]).err().expect(name).to_string();
            assert!(error.starts_with(name) && error.contains(flaw), "{error}");
        }
    }

    #[test]
    fn other_machines_get_plain_text_only_if_that_is_asked_for_by_name() {
        let (everywhere, plain) =
            (("TERCET_LISTEN", "0.0.0.0"), ("TERCET_ALLOW_PLAIN_TEXT", "true"));
        assert!(with_variables(&[everywhere]).err().unwrap().to_string().contains("[peer_tls]"));
        assert!(with_variables(&[everywhere, plain]).is_ok());
        assert!(with_variables(&[everywhere, plain, ("TERCET_EMULATOR", "true")]).is_err());
    }

    #[test]
    fn listens_on_loopback_by_default_however_the_file_was_saved() {
        for text in [FILE.to_owned(), format!("\u{feff}{}", FILE.replace('\n', "\r\n"))] {
            assert!(Config::parse(&text, &[], Path::new("")).unwrap().listen.is_loopback());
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
