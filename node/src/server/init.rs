//! `tercet init`: all the files that a new cluster needs.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf, absolute};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use itertools::Itertools;
use tercet_model::{AccessKey, ConnectionString, ROOT_KEY_NAME, Secret, storage_connection_string};

use super::authority::{Authority, hosts_in};
use super::config::{
    ClientsConfig, ClusterConfig, Config, NodeConfig, PeerTlsConfig, Port, TlsConfig, parse_toml,
};
use crate::cli::note;
use crate::private_file::write_private;

const CONFIG: &str = "tercet.toml";
const ROOT_KEY: &str = "root.key";
const CERTIFICATE: &str = "node.pem";
const PRIVATE_KEY: &str = "node.key";
const CONNECTION: &str = "connection.txt";
const STORAGE_CONNECTION: &str = "storage-connection.txt";
const LOCAL_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A node's zone and its host name or address. Nodes are numbered in this order; name one, or
    /// three or more in three zones. To add a node later, name it after the earlier ones
    #[arg(long = "node", value_name = "ZONE=HOST", required = true)]
    nodes: Vec<Placement>,
    /// A further name under which clients reach any node, such as a load balancer's
    #[arg(long = "address", value_name = "HOST")]
    addresses: Vec<Host>,
    /// The address or network of a load balancer that sends the PROXY header; for new nodes only
    #[arg(long = "proxy", value_name = "ADDRESS")]
    proxies: Vec<String>,
    /// The cluster's name
    #[arg(long, default_value = "tercet")]
    name: String,
    /// Where to write. What is there already is kept
    #[arg(long, default_value = "tercet-config")]
    dir: PathBuf,
    /// Where each node keeps its data
    #[arg(long, value_name = "DIR", default_value = "/var/lib/tercet")]
    data_dir: PathBuf,
    /// Replace the nodes' certificates with new ones
    #[arg(long)]
    renew: bool,
}

#[derive(Clone)]
struct Placement {
    zone: String,
    host: Host,
}

#[derive(Clone, PartialEq)]
struct Host(String);

pub(crate) fn run(args: Args) -> Result<()> {
    let configs = args.configs()?;
    let key = root_key(&args.dir.join(ROOT_KEY))?;
    let authority = Authority::open(&args.dir, &args.name)?;
    let mut is_first_run = true;
    for (config, Placement { host, .. }) in configs.iter().zip(&args.nodes) {
        let folder = args.folder_of(config.node);
        let is_new = !folder.join(CONFIG).exists();
        is_first_run &= is_new;
        let wanted = [host].into_iter().chain(&args.addresses).map(|it| &*it.0).chain(LOCAL_HOSTS);
        // Clients may still use the names of an earlier run.
        let earlier = hosts_in(&folder.join(CERTIFICATE));
        let hosts = earlier.iter().cloned().chain(wanted.map(str::to_owned)).unique().collect_vec();
        let renews = args.renew || hosts != earlier;
        if is_new || renews {
            authority.issue(hosts, &folder.join(CERTIFICATE), &folder.join(PRIVATE_KEY))?;
        }
        if is_new {
            authority.copy_certificate_to(&folder)?;
            write_private(&folder.join(ROOT_KEY), &format!("{}\n", key.expose()))?;
            write_private(&folder.join(CONFIG), &toml::to_string(config)?)?;
        }
        let done = if is_new {
            "wrote"
        } else if renews {
            "renewed the certificate in"
        } else {
            "kept"
        };
        note(format_args!("{done} {}, for {}", folder.display(), host.0));
    }

    let file = args.dir.join(CONNECTION);
    let earlier = fs::read_to_string(&file).ok().and_then(|it| it.parse::<ConnectionString>().ok());
    let endpoints = match (args.addresses.first(), earlier) {
        (Some(host), _) => vec![host.with(Port::Client)],
        (None, Some(earlier)) => earlier.endpoints,
        (None, None) => configs[0].cluster.nodes.iter().map(|node| node.client.clone()).collect(),
    };
    let connection = ConnectionString {
        ca_file: Some(absolute(args.dir.join(Authority::CERTIFICATE))?),
        ..ConnectionString::new(endpoints, AccessKey::new(ROOT_KEY_NAME, key.expose()))
    };
    let (host, _) = connection.endpoints[0].rsplit_once(':').context("an endpoint has no port")?;
    let [blobs, queues] =
        [Port::Blob, Port::Queue].map(|it| format!("{host}:{}", it.usual_with_tls()));
    let storage = storage_connection_string([Some(&blobs), Some(&queues)], key.expose(), false);
    write_private(&args.dir.join(STORAGE_CONNECTION), &format!("{storage}\n"))?;
    write_private(&file, &format!("{connection}\n"))?;
    if !is_first_run {
        // The hosts may since have other settings, or another root key.
        note(format_args!(
            "\nCopy a new folder whole to /etc/tercet on its host. Of a renewed one, copy only \
             {CERTIFICATE} and {PRIVATE_KEY}."
        ));
        return Ok(());
    }
    note(format_args!(
        "\nCopy each folder to /etc/tercet on its host, and there run\n\n  \
         tercet serve --config /etc/tercet/{CONFIG}\n\nThen, here:\n\n  \
         export TERCET_CONNECTION=\"$(cat {})\"\n  tercet status\n\n\
         Keep {} safe and off the nodes: its ca.key signs certificates that they trust.",
        shell_words::quote(&file.display().to_string()),
        args.dir.display(),
    ));
    Ok(())
}

impl Args {
    fn folder_of(&self, node: u32) -> PathBuf {
        self.dir.join(format!("node-{node}"))
    }

    /// Checked before anything is written, also against the files that are there.
    fn configs(&self) -> Result<Vec<Config>> {
        let describe = |(id, it): (u32, &Placement)| {
            NodeConfig::new(id, it.zone.clone(), |port| Ok(it.host.with(port)))
        };
        let nodes: Vec<_> = (1..).zip(&self.nodes).map(describe).collect::<Result<_>>()?;
        ensure!(nodes.len() != 2, "two nodes are no safer than one; name one, or three or more");
        let cluster = ClusterConfig {
            name: self.name.clone(),
            key_file: Some(ROOT_KEY.into()),
            nodes,
            ..ClusterConfig::default()
        };
        let (certificate, key) = (PathBuf::from(CERTIFICATE), PathBuf::from(PRIVATE_KEY));
        let configure = |(node, Placement { host, .. }): (u32, &Placement)| {
            let config = Config {
                listen: host.interface(),
                tls: Some(TlsConfig { certificate: certificate.clone(), key: key.clone() }),
                peer_tls: Some(PeerTlsConfig {
                    certificate: certificate.clone(),
                    key: key.clone(),
                    ca: Authority::CERTIFICATE.into(),
                }),
                clients: ClientsConfig::behind(self.proxies.clone()),
                ..Config::new(node, self.data_dir.clone(), cluster.clone())
            };
            config.check().context("the nodes make no cluster")?;
            self.require_unchanged(&config).map(|()| config)
        };
        (1..).zip(&self.nodes).map(configure).collect()
    }

    fn require_unchanged(&self, new: &Config) -> Result<()> {
        let file = self.folder_of(new.node).join(CONFIG);
        let Ok(text) = fs::read_to_string(&file) else { return Ok(()) };
        let old: Config = parse_toml(&text, &[]).with_context(|| file.display().to_string())?;
        let identity = |it: &Config| {
            Some((
                it.cluster.name.clone(),
                it.this_node().ok()?.peer.rsplit_once(':')?.0.to_owned(),
            ))
        };
        ensure!(
            identity(&old) == identity(new),
            "{} is for another host or cluster; give the earlier --name and nodes in their order, or another --dir",
            file.display()
        );
        Ok(())
    }
}

fn root_key(file: &Path) -> Result<Secret> {
    if !file.exists() {
        write_private(file, &format!("{}\n", Secret::from_entropy(rand::random()).expose()))?;
    }
    let in_file = ClusterConfig { key_file: Some(file.to_owned()), ..ClusterConfig::default() };
    Ok(in_file.keys()?.remove(0))
}

impl Host {
    fn with(&self, port: Port) -> String {
        let (host, number) = (&self.0, port.usual_with_tls());
        if host.contains(':') { format!("[{host}]:{number}") } else { format!("{host}:{number}") }
    }

    fn interface(&self) -> IpAddr {
        match self.0.parse() {
            Ok(IpAddr::V6(address)) if !address.is_loopback() => Ipv6Addr::UNSPECIFIED.into(),
            Ok(address) if address.is_loopback() => address,
            _ => Ipv4Addr::UNSPECIFIED.into(),
        }
    }
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let host = text.trim().trim_matches(['[', ']']).to_lowercase();
        // In the spelling that a certificate gives back.
        let host = host.parse::<IpAddr>().map_or(host, |address| address.to_string());
        let is_name = !host.is_empty()
            && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        ensure!(
            is_name || host.parse::<IpAddr>().is_ok(),
            "expected a host name or an address, without a port"
        );
        Ok(Self(host))
    }
}

impl FromStr for Placement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (zone, host) =
            text.split_once('=').filter(|it| !it.0.is_empty()).context("expected ZONE=HOST")?;
        Ok(Self { zone: zone.to_owned(), host: host.parse()? })
    }
}
