//! The bytes that are under way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;

use super::{Host, Socket};
use crate::fault::{Fault, Path};
use crate::os;

/// One direction of a connection.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct PipeId {
    connection: u64,
    is_reply: bool,
}

impl PipeId {
    pub(super) fn opposite(self) -> Self {
        Self { is_reply: !self.is_reply, ..self }
    }
}

pub(super) struct Pipe {
    path: Path,
    /// With the time at which each is due. Empty bytes close the pipe.
    under_way: VecDeque<(Duration, Bytes)>,
    pub arrived: VecDeque<Bytes>,
    pub is_reset: bool,
    pub reader: Option<Waker>,
}

pub(super) struct Wires {
    pub listeners: BTreeMap<String, mpsc::UnboundedSender<Socket>>,
    pub faults: Vec<Fault>,
    /// Those whose reader is still there.
    pub pipes: BTreeMap<PipeId, Pipe>,
    /// Those with something under way.
    busy: BTreeSet<PipeId>,
    connections: u64,
    max_latency: Duration,
    traffic: DefaultHasher,
}

impl Wires {
    pub(super) fn new(max_latency: Duration) -> Self {
        let (listeners, faults, pipes, busy, traffic) = Default::default();
        Self { listeners, faults, pipes, busy, connections: 0, max_latency, traffic }
    }

    /// How long it takes to connect, unless a fault prevents that.
    pub(super) fn round_trip(&self, caller: Host, callee: Host) -> Option<Duration> {
        let paths = Path::both_ways(caller, callee);
        let is_open = paths.iter().all(|&path| is_open(&self.faults, path));
        is_open.then(|| paths.into_iter().map(|path| self.latency(path)).sum())
    }

    /// Returns the pipe that the caller writes to.
    pub(super) fn connect(&mut self, caller: Host, callee: Host) -> PipeId {
        self.connections += 1;
        let id = PipeId { connection: self.connections, is_reply: false };
        for (id, path) in [id, id.opposite()].into_iter().zip(Path::both_ways(caller, callee)) {
            let (under_way, arrived) = Default::default();
            self.pipes.insert(id, Pipe { path, under_way, arrived, is_reset: false, reader: None });
        }
        id
    }

    pub(super) fn send(&mut self, id: PipeId, bytes: Bytes) {
        (os::elapsed(), id, tercet_store::checksum(&bytes)).hash(&mut self.traffic);
        let Some(path) = self.pipes.get(&id).map(|pipe| pipe.path) else { return };
        let due = os::elapsed() + self.latency(path);
        self.pipes.entry(id).and_modify(|pipe| pipe.under_way.push_back((due, bytes)));
        self.busy.insert(id);
    }

    pub(super) fn deliver(&mut self) {
        let now = os::elapsed();
        self.busy.retain(|id| {
            let Some(pipe) = self.pipes.get_mut(id) else { return false };
            while is_open(&self.faults, pipe.path)
                && let Some((_, bytes)) = pipe.under_way.pop_front_if(|(due, _)| *due <= now)
            {
                pipe.arrived.push_back(bytes);
                pipe.reader.take().into_iter().for_each(Waker::wake);
            }
            !pipe.under_way.is_empty()
        });
    }

    pub(super) fn reset(&mut self, mut is_hit: impl FnMut(Host, Host) -> bool) {
        let calls = self.pipes.iter().filter(|(id, _)| !id.is_reply);
        let hit = calls.filter(|(_, pipe)| is_hit(pipe.path.from, pipe.path.to));
        let hit: Vec<_> = hit.flat_map(|(&id, _)| [id, id.opposite()]).collect();
        for id in hit {
            if let Some(pipe) = self.pipes.get_mut(&id) {
                pipe.is_reset = true;
                pipe.under_way.clear();
                pipe.reader.take().into_iter().for_each(Waker::wake);
            }
        }
    }

    pub(super) fn fingerprint(&self) -> u64 {
        self.traffic.finish()
    }

    fn latency(&self, path: Path) -> Duration {
        let delays = self.faults.iter().map(|fault| fault.delay(path));
        (self.max_latency + delays.sum()).mul_f64(rand::random())
    }
}

fn is_open(faults: &[Fault], path: Path) -> bool {
    !faults.iter().any(|fault| fault.blocks(path))
}
