//! A node: what `tercet serve` puts together, on a simulated machine.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use tercet_broker::{Broker, Options};
use tercet_capture::{RootConfig, Roots};
use tercet_cluster::{Cluster, Config, DiskCare, Member, Seams};
use tercet_model::NodeId;
use tercet_test_disk::without_last_writes;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::process::{Machine, Process};
use crate::network::{Network, Port};
use crate::report;
use crate::settings::Settings;

pub(crate) const KEY: &str = "the-key-of-a-simulated-cluster-which-guards-nothing";
const ZONES: u32 = 3;
const NAME: &str = "simulated";
/// The working folder differs from run to run, and its name would get into messages.
pub(crate) const CAPTURE_ROOT: &str = "/proc/self/cwd/capture";

pub(super) struct Node {
    id: NodeId,
    pub machine: Arc<Machine>,
    flush_chance: f64,
    /// The nodes in its configuration.
    known: Vec<NodeId>,
    running: Option<Running>,
}

struct Running {
    process: Process,
    main: JoinHandle<Result<()>>,
    stop: CancellationToken,
}

impl Node {
    pub(super) fn new(id: NodeId, settings: &Settings) -> Self {
        Self {
            id,
            machine: Machine::new(id.into(), settings.work_millis),
            flush_chance: settings.flush_chance,
            known: Vec::new(),
            running: None,
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.running.is_some()
    }

    pub(super) fn start(&mut self, known: &[NodeId], settings: &Settings, network: &Network) {
        // A node refuses another list until it has joined, since it may have begun to found a cluster.
        if !self.folder().exists() || self.folder().join("map").exists() {
            self.known = known.to_vec();
        }
        let member = |&id: &NodeId| Member {
            id,
            zone: format!("zone-{}", (id.0 - 1) % ZONES + 1),
            client_address: Port::Client.of(id),
            kafka_address: None,
            peer_address: Port::Peer.of(id),
        };
        let config = Config {
            name: NAME.into(),
            keys: vec![KEY.parse().expect("it is long enough")],
            node: self.id,
            members: self.known.iter().map(member).collect(),
            will_know_others: Arc::new(|| true),
            data_shards: settings.data_shards,
            data_dir: self.folder(),
            segment_size: settings.segment_size,
            catch_up_size: settings.catch_up_size,
            care: DiskCare {
                max_size: None,
                reserve: Some(settings.reserve()),
                scrub_interval: settings.scrub_interval,
            },
            seams: Seams {
                disk: Arc::new(self.machine.disk.clone()),
                network: Arc::new(network.seen_from(self.id)),
                ..Seams::default()
            },
        };
        let (process, stop) = (Process::new(self.machine.clone()), CancellationToken::new());
        let main = process.spawn(serve(config, network.clone(), stop.clone()));
        self.running = Some(Running { process, main, stop });
    }

    pub(super) fn run(&mut self, tick: Duration) {
        let has_power = || !self.machine.disk.has_failed();
        let Some(Running { process, main, .. }) = self.running.as_mut().filter(|_| has_power())
        else {
            return;
        };
        process.run(tick);
        if main.is_finished() && has_power() {
            match main.now_or_never() {
                Some(Ok(Err(error))) => {
                    report::fail(format_args!("node {} has failed: {error:#}", self.id))
                }
                _ => self.kill(),
            }
        }
    }

    pub(super) fn ask_to_stop(&self) {
        self.running.iter().for_each(|running| running.stop.cancel());
    }

    /// Ends the process. Its destructors run, so the disk must be out of their reach.
    pub(super) fn kill(&mut self) {
        self.machine.disk.fail_after(0);
        if rand::random_bool(self.flush_chance) {
            self.running = None;
        } else {
            without_last_writes(&self.folder(), || self.running = None);
        }
        self.machine.disk.resume();
    }

    pub(super) fn wipe(&mut self) {
        self.kill();
        _ = fs::remove_dir_all(self.folder());
    }

    /// Counts those too that are set aside or half deleted.
    pub(super) fn stored_replicas(&self) -> usize {
        fs::read_dir(self.folder().join("shards")).map_or(0, Iterator::count)
    }

    fn folder(&self) -> PathBuf {
        format!("node-{}", self.id).into()
    }
}

async fn serve(config: Config, network: Network, stop: CancellationToken) -> Result<()> {
    let node = config.node;
    let root = RootConfig { location: CAPTURE_ROOT.into(), options: Default::default() };
    let cluster = Cluster::start(config).await?;
    let broker = Broker::new(cluster.clone(), Options::new(Roots::new(NAME, &[root])?));
    tokio::select! {
        served = tercet_grpc::serve(broker.clone(), network.listen(node, Port::Client)) => served?,
        served = cluster.clone().run(network.listen(node, Port::Peer)) => served?,
        () = broker.run_duties() => {}
        () = stop.cancelled().then(|()| cluster.hand_over()) => {}
    }
    cluster.stop().await;
    Ok(())
}
