//! `tercet serve`: one node.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tercet_broker::Broker;
use tercet_cluster::{Cluster, Member, Seams};
use tercet_model::{AccessKey, NodeId, ROOT_KEY_NAME};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;
use tracing_subscriber::EnvFilter;

use super::config::{Config, port_of};
use crate::interrupt::Interrupts;

/// openraft reports each failed call to a dead node; what matters of that is logged by Tercet.
const DEFAULT_LOG: &str = "info,openraft=off";
/// Bounds the reads that wait on the disk at once, and their buffers.
const MAX_BLOCKING_THREADS: usize = 32;
/// How long a stopping node lets calls finish. Streams never do, and resume elsewhere.
const LAST_CALLS: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The node's configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Stop when standard input closes, as it does when the parent process dies
    #[arg(long, hide = true)]
    exit_with_stdin: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let config = Config::load(&args.config)?;
    let filter = EnvFilter::try_from_env("TERCET_LOG").unwrap_or_else(|_| DEFAULT_LOG.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
    // The usual soft limit of 1,024 files is soon reached by connections.
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    runtime(config.threads)?.block_on(serve(config, args))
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

async fn serve(config: Config, args: Args) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    let capture_roots = config.capture_roots()?;
    // Before the ports, so that a second process on the same folder hears of the lock, not of them.
    let cluster = Cluster::start(cluster_config(&config, args.config)).await?;
    let this_node = config.this_node()?;
    let (clients, peers) = (listen(&config, &this_node.client)?, listen(&config, &this_node.peer)?);
    tracing::info!(node = config.node, client = %clients.local_addr()?, peer = %peers.local_addr()?, "listening");

    let broker = Broker::new(cluster.clone(), capture_roots);
    let closing = CancellationToken::new();
    let clients = clients.take_until(closing.clone().cancelled_owned());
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
        served = tercet_grpc::serve(broker.clone(), clients) => served.context("cannot serve clients"),
        served = cluster.clone().run(peers) => served.context("cannot serve other nodes"),
        () = broker.run_duties() => Ok(()),
        () = wind_down => Ok(()),
        () = stdin_closed(), if args.exit_with_stdin => Ok(()),
    };
    cluster.stop().await;
    outcome
}

fn listen(config: &Config, advertised: &str) -> Result<TcpIncoming> {
    let address = SocketAddr::new(config.listen, port_of(advertised)?);
    let listener =
        TcpIncoming::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    Ok(listener.with_nodelay(Some(true)))
}

async fn stdin_closed() {
    let (closed, receiver) = oneshot::channel();
    // Not on the runtime, which would wait for this read before it exits.
    std::thread::spawn(|| closed.send(io::copy(&mut io::stdin(), &mut io::sink())));
    _ = receiver.await;
}

pub(crate) fn cluster_config(config: &Config, file: PathBuf) -> tercet_cluster::Config {
    use tercet_cluster::Config as Defaults;
    let nodes = config.cluster.nodes.iter().cloned();
    let mut members: Vec<_> = nodes
        .map(|node| Member {
            id: NodeId(node.id),
            zone: node.zone,
            client_address: node.client,
            peer_address: node.peer,
        })
        .collect();
    members.sort_by_key(|member| member.id);
    let storage = &config.storage;
    tercet_cluster::Config {
        name: config.cluster.name.clone(),
        key: AccessKey::new(ROOT_KEY_NAME, &config.cluster.key),
        node: NodeId(config.node),
        members,
        will_know_others: Arc::new(move || {
            Config::load(&file).is_ok_and(|it| it.cluster.nodes.len() > 1)
        }),
        data_shards: config.shard_count(),
        data_dir: config.data_dir.clone(),
        segment_size: storage.segment_size.map_or(Defaults::DEFAULT_SEGMENT_SIZE, |size| size.0),
        catch_up_size: storage.catch_up_size.map_or(Defaults::DEFAULT_CATCH_UP_SIZE, |size| size.0),
        care: storage.care().expect("the configuration has been checked"),
        seams: Seams::default(),
    }
}
