//! Greets the other nodes, to learn which are up and to share the latest map.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tercet_engine::map::{Member, Presence};
use tercet_model::NodeId;
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

use crate::Cluster;
use crate::peer::wire::Room;

const ROUND: Duration = Duration::from_secs(1);
const SILENT_AFTER: Duration = Duration::from_secs(4);
/// Longer than a reboot, which is cheaper to wait for than copying all that a node holds.
const GONE_AFTER: Duration = Duration::from_mins(10);

pub(crate) struct Attendance {
    started: Instant,
    answered: Mutex<BTreeMap<NodeId, Instant>>,
    called: Mutex<BTreeMap<NodeId, Instant>>,
    rooms: Mutex<BTreeMap<NodeId, Room>>,
}

impl Attendance {
    pub(crate) fn new() -> Self {
        Self {
            started: Instant::now(),
            answered: Mutex::default(),
            called: Mutex::default(),
            rooms: Mutex::default(),
        }
    }

    pub(crate) fn note(&self, node: NodeId) {
        self.answered.lock().insert(node, Instant::now());
    }
}

impl Cluster {
    /// Notes a node's greeting. It is called where it says that it is only once it has fallen silent where
    /// it was, so a second node with its id cannot take its place.
    pub(crate) fn note_caller(&self, member: Member) {
        self.attendance.called.lock().insert(member.id, Instant::now());
        let answered = self.attendance.answered.lock().get(&member.id).copied();
        if answered.unwrap_or(self.attendance.started).elapsed() >= SILENT_AFTER {
            self.peers.redirect(member);
        }
    }

    /// How many other nodes this one can call and be called by.
    pub(crate) fn contacts(&self) -> u32 {
        let Attendance { answered, called, .. } = &self.attendance;
        let is_in_contact = |node: &NodeId| {
            let is_recent = |at: &Instant| at.elapsed() < SILENT_AFTER;
            [answered, called].iter().all(|times| times.lock().get(node).is_some_and(is_recent))
        };
        self.peers.nodes().into_iter().filter(is_in_contact).count() as u32
    }

    pub fn presence(&self, node: NodeId) -> Presence {
        let answered = self.attendance.answered.lock().get(&node).copied();
        if node == self.config().node || answered.is_some_and(|at| at.elapsed() < SILENT_AFTER) {
            let room = self.attendance.rooms.lock().get(&node).copied().unwrap_or_default();
            if room == Room::Ample { Presence::Up } else { Presence::Full }
        } else if answered.unwrap_or(self.attendance.started).elapsed() < GONE_AFTER {
            Presence::Silent
        } else {
            Presence::Gone
        }
    }

    pub(super) async fn take_attendance(&self) -> Infallible {
        let greet = async |node| {
            let room = self.peers.greet(node).await.map_err(|failure| (node, failure))?;
            self.attendance.rooms.lock().insert(node, room);
            self.attendance.note(node);
            Ok::<_, (NodeId, Status)>(())
        };
        let (mut has_explained, mut refusing) = (false, BTreeSet::new());
        loop {
            let greeted = join_all(self.peers.nodes().into_iter().map(greet)).await;
            for (node, failure) in greeted.into_iter().filter_map(Result::err) {
                if failure.code() == Code::FailedPrecondition && refusing.insert(node) {
                    tracing::warn!(%node, cause = failure.message(), "a node refuses this one");
                }
            }
            let (map, this_node) = (self.map(), self.config().this_node());
            self.peers.time.review(map.nodes.keys().eq([&this_node.id]));
            self.attendance.rooms.lock().insert(this_node.id, self.volume.space().room);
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
