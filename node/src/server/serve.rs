//! `tercet serve`: one node.

use std::io;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tercet_broker::{Broker, Issuer, Options};
use tercet_cluster::{Cluster, Member, Seams};
use tercet_model::{AccessKey, NodeId, ROOT_KEY_NAME};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::config::{Config, Override, Port, Sources};
use super::fronts;
use super::ports::Gates;
use crate::interrupt::Interrupts;

/// That of Microsoft's emulators of Event Hubs and Service Bus.
const EMULATOR_KEY: &str = "SAS_KEY_VALUE";
/// Bounds the reads that wait on the disk at once, and their buffers.
const MAX_BLOCKING_THREADS: usize = 32;
/// How long a stopping node lets calls finish. Streams never do, and resume elsewhere.
const LAST_CALLS: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The node's configuration. A variable such as TERCET_CLUSTER__NAME overrides a key of it
    #[arg(long, value_name = "FILE", env = "TERCET_CONFIG")]
    config: PathBuf,
    /// Which of `cluster.nodes` this is
    #[arg(long, value_name = "ID")]
    node: Option<u32>,
    /// The interface on which to listen
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<IpAddr>,
    /// Override any key but a secret one, such as logging.format=json
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Read the configuration and its certificates, and stop
    #[arg(long)]
    check: bool,
    /// Stop when standard input closes, as it does when the parent process dies
    #[arg(long, hide = true)]
    exit_with_stdin: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let mut sources = Sources::file_and_environment(args.config);
    let named = args.node.map(|id| format!("node={id}")).into_iter();
    for flag in named.chain(args.listen.map(|it| format!("listen={it}"))).chain(args.set) {
        sources.overrides.push(Override::from_flag(&flag)?);
    }
    let config = sources.load()?;
    let (gates, mut options) = (Gates::new(&config)?, broker_options(&config)?);
    if args.check {
        return Ok(());
    }
    config.logging.start_logs()?;
    let traces = config.logging.start_traces(&config.cluster.name, config.node)?;
    options.traces = traces.is_some();
    warn_of_exposed_secrets(&config, &sources);
    // The usual soft limit of 1,024 files is soon reached by connections.
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    runtime(config.threads)?.block_on(serve(config, sources, gates, options, args.exit_with_stdin))
}

fn broker_options(config: &Config) -> Result<Options> {
    Ok(Options {
        issuer: config.oauth.clone().map(Issuer::new).transpose().context("oauth")?,
        public_key: config
            .emulator
            .then(|| AccessKey::new(ROOT_KEY_NAME, EMULATOR_KEY).secret().clone()),
        webhooks: config.webhooks()?,
        ..Options::new(config.capture_roots()?)
    })
}

fn warn_of_exposed_secrets(config: &Config, sources: &Sources) {
    let root_key = config.cluster.key_file.as_ref().unwrap_or(&sources.file);
    let private_keys =
        config.tls.iter().map(|it| &it.key).chain(config.peer_tls.iter().map(|it| &it.key));
    let is_in_environment = std::env::var_os("TERCET_CLUSTER__KEY").is_some();
    for path in private_keys.chain((!is_in_environment).then_some(root_key)) {
        if path.metadata().is_ok_and(|it| it.permissions().mode() & 0o004 != 0) {
            tracing::warn!(file = %path.display(), "every user can read this key; run `chmod 600` on it");
        }
    }
}

fn runtime(threads: Option<NonZeroUsize>) -> io::Result<Runtime> {
    // The other half of the cores is for the threads that write and read the disk.
    let half_the_cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2);
    let mut builder = match threads.map_or_else(half_the_cores, NonZeroUsize::get) {
        0 | 1 => Builder::new_current_thread(),
        threads => {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(threads);
            builder
        }
    };
    builder.max_blocking_threads(MAX_BLOCKING_THREADS).enable_all().build()
}

async fn serve(
    config: Config,
    sources: Sources,
    gates: Gates,
    options: Options,
    exit_with_stdin: bool,
) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    let mut of_cluster = cluster_config(&config, sources)?;
    of_cluster.seams.network = gates.network();
    // Before the ports, so that a second process on the same folder hears of the lock, not of them.
    let cluster = Cluster::start(of_cluster).await?;
    let (mut ports, this_node) = (gates.listen(&config)?, config.this_node()?);
    tracing::info!(node = config.node, client = %this_node.client, peer = %this_node.peer, "listening");

    let (broker, peers) =
        (Broker::new(cluster.clone(), options), ports.connections(Port::Peer).map(Ok));
    let closing = CancellationToken::new();
    let wind_down = async {
        interrupts.unless(std::future::pending::<()>()).await;
        tracing::info!("stopping");
        let gently = async {
            cluster.hand_over().await;
            closing.cancel();
            tokio::time::sleep(LAST_CALLS).await;
        };
        interrupts.unless(gently).await;
    };
    let outcome = tokio::select! {
        served = fronts::serve(&broker, &gates, ports, &closing) => served,
        () = gates.keep_certificates_current() => Ok(()),
        served = cluster.clone().run(peers) => served.context("cannot serve other nodes"),
        () = broker.run_duties() => Ok(()),
        () = wind_down => Ok(()),
        () = stdin_closed(), if exit_with_stdin => Ok(()),
    };
    cluster.stop().await;
    outcome
}

async fn stdin_closed() {
    let (closed, receiver) = oneshot::channel();
    // Not on the runtime, which would wait for this read before it exits.
    std::thread::spawn(|| closed.send(io::copy(&mut io::stdin(), &mut io::sink())));
    _ = receiver.await;
}

pub(crate) fn cluster_config(config: &Config, sources: Sources) -> Result<tercet_cluster::Config> {
    use tercet_cluster::Config as Defaults;
    let nodes = config.cluster.nodes.iter().cloned();
    let mut members: Vec<_> = nodes
        .map(|node| Member {
            id: NodeId(node.id),
            zone: node.zone,
            client_address: node.client,
            peer_address: node.peer,
            kafka_address: node.kafka,
        })
        .collect();
    members.sort_by_key(|member| member.id);
    let storage = &config.storage;
    Ok(tercet_cluster::Config {
        name: config.cluster.name.clone(),
        keys: config.cluster.keys()?,
        node: NodeId(config.node),
        members,
        will_know_others: Arc::new(move || {
            sources.load().is_ok_and(|it| it.cluster.nodes.len() > 1)
        }),
        data_shards: config.cluster.shard_count(),
        data_dir: config.data_dir.clone(),
        segment_size: storage.segment_size.map_or(Defaults::DEFAULT_SEGMENT_SIZE, |size| size.0),
        catch_up_size: storage.catch_up_size.map_or(Defaults::DEFAULT_CATCH_UP_SIZE, |size| size.0),
        care: storage.care()?,
        seams: Seams::default(),
    })
}
