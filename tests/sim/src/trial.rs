//! A world under load: what a scenario acts on.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use tercet_client::{Client, ClientOptions, ClusterStatus, Connector};
use tercet_cluster::Network as _;
use tercet_faults::{Bounds, CaptureFolder, History, Options, RETRY_DEADLINES, Workload, check};
use tercet_model::NodeId;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::fault::Fault;
use crate::network::{Host, Port};
use crate::operator::{self, Change};
use crate::sabotage::{self};
use crate::settings::Settings;
use crate::world::{CAPTURE_ROOT, KEY, World};
use crate::{os, report};

/// For a cluster without faults to become healthy.
const RECOVERY_BOUND: Duration = Duration::from_secs(120);
/// For a step of the workload, which has tighter bounds of its own.
const STEP_BOUND: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Trial {
    pub world: World,
    client: Client,
    workload: Arc<Workload>,
    changes: Option<JoinHandle<()>>,
}

impl Trial {
    /// Founds a cluster, and starts the workload on it.
    pub(crate) fn begin(settings: Settings) -> Self {
        let mut world = World::new(settings);
        let connector = connector(&world);
        let endpoints = world.nodes().iter().map(|&node| Port::Client.of(node)).join(",");
        let options = workload_options(&world.settings);
        let (client, workload) = world.run("founding the cluster", RECOVERY_BOUND, async move {
            let mut clients = Vec::new();
            for retry_deadline in RETRY_DEADLINES {
                clients.push(connect(&endpoints, retry_deadline, &connector).await);
            }
            let workload = Workload::start(&clients, options).await;
            (clients.swap_remove(0), workload.unwrap_or_else(|error| report::fail(error)))
        });
        let mut trial = Self { world, client, workload: Arc::new(workload), changes: None };
        trial.wait(1.0);
        trial
    }

    /// Three nodes that the seed chooses.
    pub(crate) fn nodes(&self) -> [NodeId; 3] {
        self.world.nodes().sample_array(&mut rand::rng()).expect("there are three")
    }

    /// Begins to make `changes`, after any that are still under way.
    pub(crate) fn change(&mut self, changes: Vec<Change>) {
        let (earlier, client) = (self.changes.take(), self.client.clone());
        self.changes = Some(self.world.spawn(async move {
            OptionFuture::from(earlier).await;
            operator::make(changes, client).await;
        }));
    }

    pub(crate) fn inflict(&mut self, fault: Fault) {
        self.workload.note(format!("{fault:?} begins"));
        self.world.inflict(fault);
    }

    pub(crate) fn heal(&mut self, fault: Fault) {
        self.workload.note(format!("{fault:?} ends"));
        self.world.heal(fault);
    }

    /// Inflicts a fault, and heals it after `seconds`.
    pub(crate) fn endure(&mut self, fault: Fault, seconds: f64) {
        self.inflict(fault);
        self.wait(seconds);
        self.heal(fault);
    }

    pub(crate) fn wait(&mut self, seconds: f64) {
        self.world.wait(Duration::from_secs_f64(seconds));
    }

    /// Every part of the workload must move, under the faults that there are.
    pub(crate) fn expect_progress(&mut self) {
        let workload = self.workload.clone();
        let moved = async move { workload.expect_progress(Duration::ZERO).await };
        if !self.world.run("waiting for progress", STEP_BOUND, moved) {
            self.give_up(format_args!("no progress under {:?}", self.world.faults()));
        }
    }

    /// Every change must be made, and the cluster must become healthy and tidy without anyone's help.
    pub(crate) fn expect_health(&mut self) {
        let changes = OptionFuture::from(self.changes.take());
        self.world.run("changing the membership", RECOVERY_BOUND, changes);
        let deadline = os::elapsed() + RECOVERY_BOUND;
        loop {
            let status = self.status();
            let hoarders = status.iter().flat_map(|status| self.hoarders(status)).collect_vec();
            if hoarders.is_empty() && status.as_ref().is_ok_and(|it| it.healthy && !it.rebalancing)
            {
                return;
            } else if os::elapsed() > deadline {
                let problems = status.map(|status| (status.problems, status.shards));
                self.give_up(format_args!(
                    "the cluster stays unhealthy, or nodes {hoarders:?} keep old replicas: {problems:?}"
                ));
            }
            self.world.wait(POLL_INTERVAL);
        }
    }

    /// The nodes that store more than the catalog and the replicas that are theirs.
    fn hoarders(&self, status: &ClusterStatus) -> Vec<NodeId> {
        let replicas = status.shards.iter().skip(1).flat_map(|shard| &shard.replicas);
        let held = replicas.counts_by(|replica| NodeId(replica.node));
        let nodes = status.nodes.iter().filter_map(|it| Some(NodeId(it.node.as_ref()?.id)));
        let is_hoarder =
            |node: &NodeId| self.world.stored_replicas(*node) > 1 + held.get(node).unwrap_or(&0);
        nodes.filter(is_hoarder).collect()
    }

    /// Heals what is left, lets the workload end, and checks its history.
    pub(crate) fn conclude(mut self) -> ! {
        while let Some(&fault) = self.world.faults().first() {
            self.heal(fault);
        }
        self.expect_health();
        self.expect_progress();
        let Self { mut world, workload, .. } = self;
        let workload = Arc::into_inner(workload).expect("every step has ended");
        let history = world.run("ending the workload", STEP_BOUND, workload.finish());
        count_operations(&history);
        match violations(&history) {
            Some(violations) => report::fail(violations),
            None => report::pass(world.network.fingerprint(), &history),
        }
    }

    /// The history so far may show the cause.
    fn give_up(&self, symptom: impl Display) -> ! {
        let violations = violations(&self.workload.history()).unwrap_or_default();
        report::fail(format_args!("{symptom}\n{violations}"))
    }

    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }

    pub(crate) fn status(&mut self) -> tercet_client::Result<ClusterStatus> {
        let client = self.client.clone();
        self.world.run("asking for the status", STEP_BOUND, async move { client.status().await })
    }
}

fn connector(world: &World) -> Connector {
    let interface = world.network.seen_from(Host::Clients);
    let direct: Connector = Arc::new(move |endpoint| interface.channel(endpoint));
    if world.settings.strips_sequences { sabotage::without_sequences(direct) } else { direct }
}

async fn connect(endpoints: &str, retry_deadline: Duration, connector: &Connector) -> Client {
    let connection = format!(
        "Endpoint=sb://{endpoints};SharedAccessKeyName={};SharedAccessKey={KEY};\
         UseDevelopmentEmulator=true",
        tercet_model::ROOT_KEY_NAME
    );
    let connection = connection.parse().expect("it is well formed");
    loop {
        let options = ClientOptions { retry_deadline };
        match Client::connect_through(&connection, options, connector.clone()).await {
            Ok(client) => return client,
            Err(_) => sleep(POLL_INTERVAL).await,
        }
    }
}

fn workload_options(settings: &Settings) -> Options {
    let target = format!("{CAPTURE_ROOT}/events");
    Options {
        seed: rand::random(),
        pace: settings.pace,
        largest_body: settings.largest_body,
        capture: settings.captures.then(|| CaptureFolder { path: target.clone().into(), target }),
        bounds: Bounds::default(),
        ..Options::default()
    }
}

fn violations(history: &History) -> Option<String> {
    tracing::info!(target: "history", "\n{history}");
    Some(check(history).iter().join("\n")).filter(|text| !text.is_empty())
}

fn count_operations(history: &History) {
    let summary = history.summary();
    report::count("operations", "acknowledged", summary.acknowledged);
    report::count("operations", "refused", summary.refused);
    report::count("operations", "with an unknown outcome", summary.unknown);
    summary.counts.iter().for_each(|(name, &times)| report::count("checked", name, times));
}
