//! The nodes' configuration files: written on the first run, and the user's from then on.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use tercet_capture::RootConfig;
use tercet_model::Secret;

use super::folder::Folder;
use super::ports::Reservation;
use super::process::STOP_TIMEOUT;
use super::{Args, POLL_INTERVAL};
use crate::private_file::write_private;
use crate::server::authority::Authority;
use crate::server::config::{
    ClusterConfig, Config, NodeConfig, PeerTlsConfig, Sources, TlsConfig, WebhooksConfig,
};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const CERTIFICATE: &str = "node.pem";
const PRIVATE_KEY: &str = "node.key";
/// Those under which this machine and its containers know it.
const HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "::1", "host.docker.internal"];
const CAPTURE_FOLDER: &str = "capture";
const DEFAULT_NODE_COUNT: u32 = 3;

/// Every node's configuration, and the ports that they name.
pub(super) fn load_or_create(
    folder: &Folder,
    args: &Args,
) -> Result<(Vec<Config>, Vec<Reservation>)> {
    // A folder with data and no configuration is damaged, not new.
    let is_new = !folder.config_file(1).exists() && !folder.data_dir(1).exists();
    let reservations = is_new.then(|| create(folder, args)).transpose()?;
    let configs = load(folder, args)?;
    let reservations = reservations.map_or_else(|| reserve_again(folder, &configs), Ok)?;
    // Anew each time, so that it never expires.
    let (authority, file) = (Authority::open(folder.path(), &configs[0].cluster.name)?, |name| {
        folder.path().join(name)
    });
    authority.issue(HOSTS.map(str::to_owned).into(), &file(CERTIFICATE), &file(PRIVATE_KEY))?;
    Ok((configs, reservations))
}

fn load(folder: &Folder, args: &Args) -> Result<Vec<Config>> {
    let load = |node| Sources::file_and_environment(folder.config_file(node)).load();
    let nodes = load(1)?.cluster.nodes;
    let count = nodes.len() as u32;
    ensure!(
        args.nodes.is_none_or(|wanted| wanted == count),
        "the cluster in {folder} was made with --nodes {count}; \
         leave out --nodes, or name another folder with --dir"
    );
    ensure!(
        !args.tls || load(1)?.peer_tls.is_some(),
        "the cluster in {folder} was made without --tls; leave it out, or name another folder with --dir"
    );
    nodes.iter().map(|node| load(node.id)).collect()
}

fn reserve_again(folder: &Folder, configs: &[Config]) -> Result<Vec<Reservation>> {
    let mut reservations = Vec::new();
    for config in configs {
        wait_for_earlier_run(config);
        for port in config.bound_ports()?.into_values().flatten() {
            reservations.push(Reservation::of(config.listen, port).map_err(|error| {
                anyhow!(
                    "cannot use port {port}: {error}; free it, or change it in {folder}/node-*.toml"
                )
            })?);
        }
    }
    Ok(reservations)
}

/// The nodes of a `tercet dev` that was just killed may still be on their way out, holding their
/// ports and their folders' locks. One that stays is reported when its port is found in use.
fn wait_for_earlier_run(config: &Config) {
    let Ok(data_dir) = File::open(&config.data_dir) else { return };
    let deadline = Instant::now() + STOP_TIMEOUT;
    while data_dir.try_lock().is_err() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Writes nothing unless every port is free, so that a second try may ask for other ports.
fn create(folder: &Folder, args: &Args) -> Result<Vec<Reservation>> {
    let count = args.nodes.unwrap_or(DEFAULT_NODE_COUNT);
    let mut reservations = Vec::new();
    let mut nodes = Vec::new();
    for (index, id) in (0..).zip(1..=count) {
        nodes.push(NodeConfig::new(id, (index % 3 + 1).to_string(), |port| {
            let reservation = reserve_new(port.usual() + index, args)?;
            let address = format!("{LOOPBACK}:{}", reservation.port);
            reservations.push(reservation);
            Ok(address)
        })?);
    }
    let cluster = ClusterConfig {
        name: format!("dev-{:08x}", rand::random::<u32>()),
        key: Some(Secret::from_entropy(rand::random()).expose().to_owned()),
        nodes,
        ..ClusterConfig::default()
    };
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    // Node 1's file goes last: it marks the set as complete.
    for node in (1..=count).rev() {
        let (certificate, key) = (CERTIFICATE.into(), PRIVATE_KEY.into());
        let mut config = Config {
            threads: NonZeroUsize::new((cores / count as usize).max(1)),
            tls: Some(TlsConfig { certificate: CERTIFICATE.into(), key: PRIVATE_KEY.into() }),
            peer_tls: args.tls.then(|| PeerTlsConfig {
                certificate,
                key,
                ca: Authority::CERTIFICATE.into(),
            }),
            capture_roots: vec![RootConfig {
                location: CAPTURE_FOLDER.into(),
                options: BTreeMap::new(),
            }],
            // A backup's webhooks are those of the real cluster.
            webhooks: WebhooksConfig::on_loopback(args.restore.is_some()),
            ..Config::new(node, Folder::data_dir_name(node), cluster.clone())
        };
        config.logging.audit_file = Some(format!("node-{node}.audit.log").into());
        write_private(&folder.config_file(node), &toml::to_string(&config)?)?;
    }
    Ok(reservations)
}

fn reserve_new(usual_port: u16, args: &Args) -> Result<Reservation> {
    if args.random_ports {
        return Reservation::random(LOOPBACK);
    }
    Reservation::of(LOOPBACK, usual_port).map_err(|error| {
        anyhow!("cannot use port {usual_port}: {error}; free it, or add --random-ports")
    })
}
