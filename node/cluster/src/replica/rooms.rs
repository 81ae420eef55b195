//! What a group takes while disks are nearly full. Followers tell their room with each heartbeat.
//!
//! Sends go on while a majority has ample room. A replica that has spent half of its reserve is left
//! behind if the others can do without it, and returns by a snapshot once that fits. Commands without
//! a payload are never refused, since it is they that free space.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use tercet_engine::Command;
use tercet_engine::queues::{self, Action};
use tercet_engine::transaction::Step;
use tercet_model::{Error, ErrorKind, Result};

use super::Replica;
use crate::peer::wire::Room;
use crate::raft::{Metrics, ReplicaId};
use crate::volume::Volume;

/// A voter that has been silent for this long adds nothing to the majority.
const SILENCE: Duration = Duration::from_secs(1);

pub(crate) struct Rooms {
    volume: Arc<Volume>,
    /// The followers whose room is not ample.
    short: Mutex<BTreeMap<ReplicaId, Room>>,
    /// No majority is left without the replicas whose reserve is spent. The leader decides it.
    needs_all: AtomicBool,
}

impl Rooms {
    pub(super) fn new(volume: Arc<Volume>) -> Self {
        Self { volume, short: Mutex::default(), needs_all: AtomicBool::new(false) }
    }

    pub(crate) fn own(&self) -> Room {
        self.volume.space().room
    }

    pub(super) fn of(&self, follower: ReplicaId) -> Room {
        self.short.lock().get(&follower).copied().unwrap_or_default()
    }

    pub(crate) fn hear(&self, follower: ReplicaId, room: Room) {
        match room {
            Room::Ample => self.short.lock().remove(&follower),
            _ => self.short.lock().insert(follower, room),
        };
    }

    pub(crate) fn needs_all(&self) -> bool {
        self.needs_all.load(Ordering::Relaxed)
    }

    pub(crate) fn set_needs_all(&self, needs_all: bool) {
        self.needs_all.store(needs_all, Ordering::Relaxed);
    }

    /// Whether a replica with `room` takes no entries that have payloads.
    pub(super) fn leaves_behind(&self, room: Room) -> bool {
        room >= Room::Spent && !self.needs_all()
    }

    pub(crate) fn is_left_behind(&self) -> bool {
        self.leaves_behind(self.own())
    }

    /// Whether this replica stores what a snapshot brings, which unlike the log has no bound.
    pub(crate) fn takes_snapshot(&self) -> bool {
        !self.is_left_behind() && self.own() < Room::Gone
    }
}

impl Replica {
    /// Whether it votes and has the room to stay current.
    pub(crate) fn keeps_up(&self) -> bool {
        self.votes() && self.rooms.own() < Room::Spent
    }

    /// As the leader, refuses a command with a payload for which the group lacks room.
    pub(crate) fn require_room(&self, command: &Command) -> Result<()> {
        let own = self.rooms.own();
        if own == Room::Ample && self.rooms.short.lock().is_empty() {
            return Ok(());
        }
        // A leader that is merely low takes it, and hands over the lead.
        let (metrics, own) = (self.metrics(), if own == Room::Low { Room::Ample } else { own });
        if self.majority_room(&metrics).max(own) <= least_room_for(command) {
            return Ok(());
        }
        let voters = metrics.membership_config.voter_ids();
        let full = voters.filter(|&id| self.room_of(id) > Room::Ample).map(ReplicaId::node);
        let nodes = full.map(|node| format!("node {node}")).join(" and ");
        Err(Error::new(
            ErrorKind::DiskFull,
            format!(
                "the disk is nearly full on {nodes}; shard {} takes sends again once space is freed",
                self.shard
            ),
        ))
    }

    /// As the leader, the room that a majority of the voters has, or better. With too few that answer,
    /// the worst among those.
    pub(super) fn majority_room(&self, metrics: &Metrics) -> Room {
        let answers = |id: &ReplicaId| self.hears(*id, SILENCE);
        let voters = metrics.membership_config.voter_ids().collect_vec();
        let rooms = voters.iter().copied().filter(answers).map(|id| self.room_of(id));
        rooms.k_smallest(voters.len() / 2 + 1).last().unwrap_or_default()
    }

    pub(super) fn room_of(&self, id: ReplicaId) -> Room {
        if id == self.id { self.rooms.own() } else { self.rooms.of(id) }
    }
}

fn least_room_for(command: &Command) -> Room {
    let sends = |step: &Step| matches!(step, Step::Send(..));
    match command {
        Command::Append(_) | Command::Queue(queues::Command { action: Action::Send(_), .. }) => {
            Room::Ample
        }
        Command::Transact(transaction) if transaction.steps.iter().any(sends) => Room::Ample,
        // It was accepted earlier, and its source is freed once it has arrived.
        Command::Deliver(_) => Room::Low,
        _ => Room::Spent,
    }
}
