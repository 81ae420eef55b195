//! The nodes, their clients and the network between them, advanced one tick at a time.

mod faults;
mod node;
mod process;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::FutureExt;
use tercet_model::NodeId;
use tokio::task::JoinHandle;

use self::node::Node;
pub(crate) use self::node::{CAPTURE_ROOT, KEY};
pub(crate) use self::process::running_host;
use self::process::{Machine, Process};
use crate::fault::Fault;
use crate::network::{Host, Network};
use crate::settings::Settings;
use crate::{os, report};

pub(crate) struct World {
    pub settings: Settings,
    pub network: Network,
    nodes: BTreeMap<NodeId, Node>,
    /// The one process of all clients, which no fault stops.
    clients: Process,
    faults: Vec<Fault>,
}

impl World {
    /// Starts the founders, with empty disks.
    pub(crate) fn new(settings: Settings) -> Self {
        tracing::info!(?settings);
        tercet_threads::take_turns(process::turn);
        let mut world = Self {
            network: Network::new(settings.max_latency),
            nodes: (1..=settings.founders)
                .map(NodeId)
                .map(|id| (id, Node::new(id, &settings)))
                .collect(),
            clients: Process::new(Machine::new(Host::Clients, 0)),
            faults: Vec::new(),
            settings,
        };
        world.follow_faults();
        world
    }

    /// Every node that there has been.
    pub(crate) fn nodes(&self) -> Vec<NodeId> {
        self.nodes.keys().copied().collect()
    }

    pub(crate) fn stored_replicas(&self, node: NodeId) -> usize {
        self.nodes[&node].stored_replicas()
    }

    /// Starts another node, in the next of three zones. It waits to be added to the cluster.
    pub(crate) fn start_node(&mut self) -> NodeId {
        let id = NodeId(self.nodes.len() as u32 + 1);
        self.nodes.insert(id, Node::new(id, &self.settings));
        self.follow_faults();
        id
    }

    /// Starts a task among the clients.
    pub(crate) fn spawn<T: 'static>(
        &self,
        task: impl Future<Output = T> + 'static,
    ) -> JoinHandle<T> {
        self.clients.spawn(task)
    }

    pub(crate) fn wait(&mut self, time: Duration) {
        self.wait_until(time, |_| false);
    }

    /// Returns whether `is_done` came to hold within `patience`.
    pub(crate) fn wait_until(
        &mut self,
        patience: Duration,
        mut is_done: impl FnMut(&Self) -> bool,
    ) -> bool {
        let deadline = os::elapsed() + patience;
        while !is_done(self) {
            if os::elapsed() >= deadline {
                return false;
            }
            self.tick();
        }
        true
    }

    /// Runs `task` among the clients. It is a violation if `what` takes longer than `patience`.
    pub(crate) fn run<T: 'static>(
        &mut self,
        what: &str,
        patience: Duration,
        task: impl Future<Output = T> + 'static,
    ) -> T {
        let task = self.spawn(task);
        if !self.wait_until(patience, |_| task.is_finished()) {
            report::fail(format_args!("{what} took over {patience:?}, under {:?}", self.faults));
        }
        task.now_or_never().and_then(Result::ok).expect("a panic ends the process")
    }

    fn tick(&mut self) {
        let tick = self.settings.tick;
        self.network.deliver();
        for (&id, node) in &mut self.nodes {
            if !self.faults.contains(&Fault::Paused(id)) {
                node.run(tick);
            }
        }
        self.clients.run(tick);
        os::advance(tick);
    }
}
