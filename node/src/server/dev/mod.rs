//! `tercet dev`: a cluster on this machine, with one process per node.
//!
//! It is no supervisor. A node that dies is reported and left dead, since killing one is how a
//! user tries a zone outage.

mod cluster_file;
mod emulator;
mod folder;
mod ports;
mod process;
mod settings;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures::future::{join_all, select_all};
use tercet_client::{Client, ClusterStatus};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use self::cluster_file::ClusterFile;
use self::folder::Folder;
use self::process::NodeProcess;
use crate::cli::{note, restore_nodes};
use crate::interrupt::Interrupts;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A start that takes longer gets a word of explanation.
const USUAL_START: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder for the cluster's settings, data and logs; the same one brings the cluster back
    #[arg(long, default_value = ".tercet")]
    dir: PathBuf,
    /// How many nodes a new cluster has, over three zones [default: 3]
    #[arg(long, value_parser = PossibleValuesParser::new(["1", "3", "6", "9"]).try_map(|n| n.parse::<u32>()))]
    nodes: Option<u32>,
    /// Give a new cluster any free ports, instead of 5672 and up
    #[arg(long)]
    random_ports: bool,
    /// Have a new cluster's nodes use TLS among themselves, and its connection string too
    #[arg(long)]
    tls: bool,
    /// Also accept the well-known keys of Microsoft's emulators, with which any user of this machine
    /// may do anything, and serve Azurite's ports 10000 and 10001 unless --random-ports
    #[arg(long)]
    emulator: bool,
    /// Start a new cluster with what this backup holds. It calls no webhooks
    #[arg(long, value_name = "DIR_OR_URL")]
    restore: Option<String>,
}

/// Runs the cluster until a signal asks it to stop.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(args: Args) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    let folder = Folder::lock(&args.dir)?;
    let (configs, mut reservations) = settings::load_or_create(&folder, &args)?;
    if let Some(place) = &args.restore {
        let files = configs.iter().map(|config| folder.config_file(config.node));
        interrupts.unless(restore_nodes(place, files)).await.context("interrupted")??;
    }
    let nodes = configs.into_iter().map(|config| {
        let overrides = emulator::overrides(&args, &config, &mut reservations)?;
        NodeProcess::spawn(&folder, config, overrides)
    });
    let mut nodes = nodes.collect::<Result<Vec<_>>>()?;

    let outcome = interrupts.unless(attend(&folder, &mut nodes)).await.unwrap_or(Ok(()));
    join_all(nodes.into_iter().map(NodeProcess::stop)).await;
    outcome
}

/// Announces the cluster once it is healthy, then reports its nodes' deaths. Returns only errors.
async fn attend(folder: &Folder, nodes: &mut [NodeProcess]) -> Result<()> {
    let cluster = ClusterFile::describe(folder, nodes)?;
    let deaths = select_all(nodes.iter_mut().map(|node| Box::pin(node.last_words())));
    tokio::select! {
        (last_words, ..) = deaths => bail!(last_words),
        ready = wait_until_ready(folder, &cluster) => ready?,
    }
    cluster.write(folder)?;
    // The cluster is of use even if nobody reads this.
    _ = std::io::stdout().write_all(cluster.greeting(folder).as_bytes());

    join_all(nodes.iter_mut().map(async |node| note(node.obituary().await))).await;
    std::future::pending().await
}

async fn wait_until_ready(folder: &Folder, cluster: &ClusterFile) -> Result<()> {
    if let Ok(outcome) = timeout(USUAL_START, wait_until(cluster, |it| it.healthy)).await {
        return outcome;
    }
    note(format_args!("still waiting for the nodes; their logs are in {folder}"));
    // A node that was added by hand is not started here, and may stay away.
    let is_enough =
        |it: &ClusterStatus| it.healthy || it.available && it.nodes.len() > cluster.nodes.len();
    wait_until(cluster, is_enough).await
}

async fn wait_until(
    cluster: &ClusterFile,
    condition: impl Fn(&ClusterStatus) -> bool,
) -> Result<()> {
    // A client that found a port closed would back off for longer than the start takes.
    for node in &cluster.nodes {
        while TcpStream::connect(&node.client).await.is_err() {
            sleep(POLL_INTERVAL).await;
        }
    }
    let client = Client::connect(&cluster.connection_string).await?;
    while !condition(&client.status().await?) {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
