//! The nodes' configuration files: written on the first run, and the user's from then on.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tercet_capture::RootConfig;
use tercet_model::DEFAULT_PORT;

use super::folder::Folder;
use super::ports::Reservation;
use super::process::STOP_TIMEOUT;
use super::{Args, POLL_INTERVAL};
use crate::server::config::{ClusterConfig, Config, NodeConfig, StorageConfig, port_of};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const FIRST_PEER_PORT: u16 = 7672;
const CAPTURE_FOLDER: &str = "capture";
const DEFAULT_NODE_COUNT: u32 = 3;

/// Every node's configuration, and the ports that they name.
pub(super) fn load_or_create(
    folder: &Folder,
    args: &Args,
) -> Result<(Vec<Config>, Vec<Reservation>)> {
    // A folder with data and no configuration is damaged, not new.
    let is_new = !folder.config_file(1).exists() && !folder.data_dir(1).exists();
    if is_new {
        let reservations = create(folder, args)?;
        return Ok((load(folder, args)?, reservations));
    }
    let configs = load(folder, args)?;
    let reservations = reserve_again(folder, &configs)?;
    Ok((configs, reservations))
}

fn load(folder: &Folder, args: &Args) -> Result<Vec<Config>> {
    let nodes = Config::load(&folder.config_file(1))?.cluster.nodes;
    let count = nodes.len() as u32;
    ensure!(
        args.nodes.is_none_or(|wanted| wanted == count),
        "the cluster in {folder} was made with --nodes {count}; \
         leave out --nodes, or name another folder with --dir"
    );
    nodes.iter().map(|node| Config::load(&folder.config_file(node.id))).collect()
}

fn reserve_again(folder: &Folder, configs: &[Config]) -> Result<Vec<Reservation>> {
    let mut reservations = Vec::new();
    for config in configs {
        wait_for_earlier_run(config);
        let node = config.this_node()?;
        for port in [port_of(&node.client)?, port_of(&node.peer)?] {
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
        let client = reserve_new(DEFAULT_PORT + index, args)?;
        let peer = reserve_new(FIRST_PEER_PORT + index, args)?;
        nodes.push(NodeConfig {
            id,
            zone: (index % 3 + 1).to_string(),
            client: format!("{LOOPBACK}:{}", client.port),
            peer: format!("{LOOPBACK}:{}", peer.port),
        });
        reservations.extend([client, peer]);
    }
    let cluster = ClusterConfig {
        name: format!("dev-{:08x}", rand::random::<u32>()),
        key: BASE64_STANDARD.encode(rand::random::<[u8; 32]>()),
        shards: None,
        nodes,
    };
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    // Node 1's file goes last: it marks the set as complete.
    for node in (1..=count).rev() {
        let config = Config {
            node,
            data_dir: Folder::data_dir_name(node),
            listen: LOOPBACK,
            threads: NonZeroUsize::new((cores / count as usize).max(1)),
            cluster: cluster.clone(),
            storage: StorageConfig::default(),
            capture_roots: vec![RootConfig {
                location: CAPTURE_FOLDER.into(),
                options: BTreeMap::new(),
            }],
        };
        folder.write_private(&folder.config_file(node), &toml::to_string(&config)?)?;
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
