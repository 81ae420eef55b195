//! A cluster with a proxy on every link, to which faults are done.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use tercet_client::{Client, ClientOptions, ConnectionString, NodeId};
use tercet_faults::RETRY_DEADLINES;
use tercet_tests::{Cluster, Condition, Network, Node, Proxy};
use tokio::time::sleep;

use crate::operator::{Operator, Order};
use crate::schedule::{Fault, ZONES};
use crate::{ballast, damage};

/// Long enough for requests to be committed.
const REPLIES_LOST_FOR: Duration = Duration::from_secs(1);
const BETWEEN_RESTARTS: Duration = Duration::from_secs(2);

/// Its methods block while a process ends, so it needs a runtime with worker threads.
pub struct Rig {
    pub cluster: Cluster,
    pub network: Network,
    /// Between the clients and each node that there was when they connected.
    pub gateways: Vec<Proxy>,
    /// One for each of [`RETRY_DEADLINES`].
    pub clients: Vec<Client>,
    operator: Operator,
    paused: BTreeSet<u32>,
    /// They stop by themselves once they are removed.
    leaving: BTreeSet<u32>,
    rng: SmallRng,
}

impl Rig {
    /// Starts three nodes of the program `binary`, in a new folder under `parent_dir`.
    pub async fn start(binary: &Path, parent_dir: &Path, seed: u64) -> Self {
        let cluster = Cluster::start(binary, parent_dir, ZONES).await;
        // Segments are recycled, and a node that is down for long needs a snapshot.
        let storage = toml::toml! {
            segment_size = "2 MiB"
            catch_up_size = "1 MiB"
        };
        for node in cluster.nodes() {
            node.edit_config(|config| {
                config.insert("storage".into(), storage.clone().into());
                config["cluster"].as_table_mut().unwrap().insert("shards".into(), ZONES.into());
            });
        }
        let network = Network::of(&cluster).await;
        let (gateways, clients) = connect(&cluster).await;
        let (operator, rng) = (Operator::default(), SmallRng::seed_from_u64(seed));
        let (paused, leaving) = Default::default();
        Self { cluster, network, gateways, clients, operator, paused, leaving, rng }
    }

    /// Makes new clients, which reach the present nodes through gateways.
    pub(crate) async fn reconnect(&mut self) {
        (self.gateways, self.clients) = connect(&self.cluster).await;
    }

    /// A client of each running node's own replicas.
    pub(crate) async fn pinned_clients(&self) -> Vec<Client> {
        let mut clients = Vec::new();
        for id in self.running() {
            let address = self.cluster.node(id).address();
            clients.push(self.cluster.client_at(address, RETRY_DEADLINES[0]).await);
        }
        clients
    }

    /// Returns what there is to say besides the fault's name.
    pub(crate) async fn inject(&mut self, fault: Fault) -> Vec<String> {
        let Self { cluster, network, paused, .. } = self;
        let spoil = |chosen: &dyn Fn(u32, u32) -> bool, condition| {
            network.links(chosen).for_each(|link| link.set(condition));
        };
        match fault {
            Fault::Kill(id) => cluster.node(id).kill(),
            Fault::Pause(id) => {
                cluster.node(id).pause();
                paused.insert(id);
            }
            Fault::SpoilLink(a, b, how) => spoil(&|from, to| (from, to) == (a, b), how),
            Fault::Separate(a, b, how) => spoil(&|x, y| [(x, y), (y, x)].contains(&(a, b)), how),
            Fault::Silence(id, how) => spoil(&|from, _| from == id, how),
            Fault::Deafen(id, how) => spoil(&|_, to| to == id, how),
            Fault::Isolate(id, how) => network.isolate(id, how),
            Fault::KillAll => cluster.kill_all(),
            Fault::ResetLinks => network.links(|_, _| true).for_each(Proxy::reset),
            Fault::LoseReplies => self.lose_replies().await,
            Fault::RollingRestart => self.restart_in_turn().await,
            Fault::RotEverywhere => return self.rot_everywhere(),
            Fault::FlipBits(id) => return self.harm(id, damage::flip_bit),
            Fault::Truncate(id) => return self.harm(id, damage::truncate),
            Fault::Wipe(id) => {
                cluster.node(id).lose_disk();
                self.restart(id);
            }
            Fault::Add(id, zone) => self.add(id, &zone.to_string()),
            Fault::Remove(id) => {
                self.leaving.insert(id);
                self.operator.order(&self.clients[0], Order::Remove(NodeId(id)));
            }
            Fault::Replace(lost, id) => {
                let zone = self.discard(lost);
                self.add(id, &zone);
                self.operator.order(&self.clients[0], Order::Remove(NodeId(lost)));
            }
            Fault::AddShards(count) => self.operator.order(&self.clients[0], Order::Shards(count)),
        }
        Vec::new()
    }

    /// Ends every fault that lasts, and waits until the cluster is healthy and at rest.
    pub(crate) async fn heal(&mut self) {
        self.network.heal();
        std::mem::take(&mut self.paused).into_iter().for_each(|id| self.cluster.node(id).resume());
        self.cluster.nodes().iter().filter(|node| node.pid().is_none()).for_each(Node::restart);
        self.operator.finish().await;
        std::mem::take(&mut self.leaving).into_iter().for_each(|id| _ = self.discard(id));
        self.network.wire(&self.cluster);
        self.cluster.wait_until_balanced().await;
    }

    /// Lets the clients' requests through for a moment, and breaks their connections unanswered.
    pub async fn lose_replies(&self) {
        self.gateways.iter().for_each(|gateway| gateway.set(Condition::NoReplies));
        sleep(REPLIES_LOST_FOR).await;
        for gateway in &self.gateways {
            gateway.reset();
            gateway.set(Condition::Clear);
        }
    }

    pub(crate) fn assert_no_node_has_failed(&self) {
        for node in self.cluster.nodes().iter().filter(|node| !self.leaving.contains(&node.id())) {
            assert!(node.pid().is_none() || !node.has_ended(), "node {} has ended", node.id());
        }
    }

    pub(crate) fn assert_no_node_has_panicked(&self) {
        for node in self.cluster.nodes() {
            assert!(!node.log().contains(" panicked at "), "node {} has panicked", node.id());
        }
    }

    pub(crate) async fn assert_ballast_is_whole(&self) {
        for zone in 1..=ZONES {
            ballast::assert_whole(&self.clients[0], &zone.to_string()).await;
        }
    }

    fn add(&mut self, id: u32, zone: &str) {
        let address = self.cluster.prepare_node(id, zone).peer_address();
        self.network.wire(&self.cluster);
        self.restart(id);
        self.operator.order(&self.clients[0], Order::Add(address));
    }

    /// Does away with a node and its data, and returns its zone.
    fn discard(&mut self, id: u32) -> String {
        self.assert_no_node_has_panicked();
        self.paused.remove(&id);
        let node = self.cluster.forget_node(id);
        node.lose_disk();
        node.zone().to_owned()
    }

    fn restart(&mut self, id: u32) {
        self.paused.remove(&id);
        self.cluster.node(id).restart();
    }

    fn running(&self) -> Vec<u32> {
        let started = self.cluster.nodes().iter().filter(|node| node.pid().is_some());
        started.map(Node::id).filter(|id| !self.paused.contains(id)).collect()
    }

    async fn restart_in_turn(&mut self) {
        for id in self.running() {
            self.cluster.node(id).stop_with(Signal::TERM);
            self.restart(id);
            sleep(BETWEEN_RESTARTS).await;
        }
    }

    fn harm(&mut self, id: u32, how: fn(&Path, &mut SmallRng) -> String) -> Vec<String> {
        let node = self.cluster.node(id);
        node.kill();
        let count = self.rng.random_range(1..=3);
        let done = (0..count).map(|_| how(node.data_dir(), &mut self.rng)).collect();
        self.restart(id);
        done
    }

    /// Each batch of the ballast only ever rots in one zone, so it keeps two sound copies.
    fn rot_everywhere(&mut self) -> Vec<String> {
        let (running, mut done) = (self.running(), Vec::new());
        for node in self.cluster.nodes() {
            let zone: u32 = node.zone().parse().unwrap();
            let number = self.rng.random_range(0..ballast::EVENTS / ZONES) * ZONES + zone - 1;
            node.pause();
            let copies =
                damage::rot(node.data_dir(), ballast::body(number).as_bytes(), &mut self.rng);
            if running.contains(&node.id()) {
                node.resume();
            }
            done.push(format!("spoilt {copies} copies of ballast {number} on node {}", node.id()));
        }
        done
    }
}

async fn connect(cluster: &Cluster) -> (Vec<Proxy>, Vec<Client>) {
    let gateways = Vec::from_iter(cluster.nodes().iter().map(|node| Proxy::to(node.address())));
    let mut connection: ConnectionString = cluster.connection_string().parse().unwrap();
    connection.endpoints = gateways.iter().map(Proxy::address).collect();
    let mut clients = Vec::new();
    for retry_deadline in RETRY_DEADLINES {
        let client = Client::connect_with(&connection, ClientOptions { retry_deadline });
        clients.push(client.await.unwrap());
    }
    (gateways, clients)
}
