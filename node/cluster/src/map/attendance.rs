//! Greets the other nodes, to learn which are up and to share the latest map.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tercet_engine::map::Presence;
use tercet_model::NodeId;
use tokio::time::{Instant, sleep};

use crate::Cluster;

const ROUND: Duration = Duration::from_secs(1);
const SILENT_AFTER: Duration = Duration::from_secs(4);
/// Longer than a reboot, which is cheaper to wait for than copying all that a node holds.
const GONE_AFTER: Duration = Duration::from_mins(10);

pub(crate) struct Attendance {
    started: Instant,
    answered: Mutex<BTreeMap<NodeId, Instant>>,
}

impl Attendance {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), answered: Mutex::default() }
    }

    pub(super) fn note(&self, node: NodeId) {
        self.answered.lock().insert(node, Instant::now());
    }
}

impl Cluster {
    pub(crate) fn presence(&self, node: NodeId) -> Presence {
        let answered = self.attendance.answered.lock().get(&node).copied();
        if node == self.config().node || answered.is_some_and(|at| at.elapsed() < SILENT_AFTER) {
            Presence::Up
        } else if answered.unwrap_or(self.attendance.started).elapsed() < GONE_AFTER {
            Presence::Silent
        } else {
            Presence::Gone
        }
    }

    pub(super) async fn take_attendance(&self) -> Infallible {
        let greet = async |node| {
            if self.peers.greet(node).await.is_ok() {
                self.attendance.note(node);
            }
        };
        let mut has_explained = false;
        loop {
            join_all(self.peers.nodes().into_iter().map(greet)).await;
            let (map, this_node) = (self.map(), self.config().this_node());
            self.peers.time.review(map.nodes.keys().eq([&this_node.id]));
            if !map.nodes.contains_key(&this_node.id)
                && !std::mem::replace(&mut has_explained, true)
            {
                let address = &this_node.peer_address;
                tracing::info!("waiting to join the cluster; run `tercet node add {address}`");
            }
            sleep(ROUND).await;
        }
    }
}
