//! One Raft group, as any node can use it, whether or not it holds a replica.

mod admission;
mod freeze;
mod read;
mod remote;
mod revival;
mod supervisor;
mod watchers;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use tercet_model::{Error, ErrorKind, NodeId, Result, ShardId, Timestamp};
use tokio::time::{Instant, sleep, timeout_at};

use self::admission::Admission;
pub use self::freeze::{Freezer, Portion, Position};
pub use self::read::Portable;
use self::remote::Remote;
use self::revival::Mishap;
pub(crate) use self::supervisor::{CATALOG_SEGMENT_SIZE, Supervisor};
pub(crate) use self::watchers::Watchers;
pub use self::write::Pending;
use crate::Config;
use crate::peer::{Forwarder, Peers};
use crate::raft::LeaderId;
use crate::replica::Replica;

/// The pause before a refused request is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub struct Shard {
    pub(crate) id: ShardId,
    config: Arc<Config>,
    peers: Arc<Peers>,
    pub(crate) watchers: Arc<Watchers>,
    local: RwLock<Local>,
    remote: Remote,
    /// This node's reads show at least so many entries, whichever replica answers them.
    shown: AtomicU64,
    forwarder: Forwarder,
    /// Apart, so that a flood of batches leaves room for checkpoints and retention.
    batch_admission: Admission,
    command_admission: Admission,
}

#[derive(Default)]
struct Local {
    replica: Option<Arc<Replica>>,
    /// The group may drop it at any moment, and would not tell it so.
    is_leaving: bool,
    mishap: Option<Mishap>,
    is_rebuilding: bool,
}

impl Shard {
    pub(crate) fn new(id: ShardId, config: &Arc<Config>, peers: &Arc<Peers>) -> Self {
        Self {
            id,
            config: Arc::clone(config),
            peers: Arc::clone(peers),
            watchers: Arc::default(),
            local: RwLock::default(),
            remote: Remote::default(),
            shown: AtomicU64::new(0),
            forwarder: Forwarder::new(id, Arc::clone(peers)),
            batch_admission: Admission::new(),
            command_admission: Admission::new(),
        }
    }

    pub fn id(&self) -> ShardId {
        self.id
    }

    /// The time that this node would stamp into an entry.
    pub fn now(&self) -> Timestamp {
        self.peers.time.now()
    }

    /// The leading node, as far as this node's replica knows.
    pub fn leader(&self) -> Option<NodeId> {
        Some(self.serving()?.known_leader()?.node_id.node())
    }

    /// Whether this node takes itself for the leader. A hint, not a fence.
    pub fn is_leader(&self) -> bool {
        self.replica().is_some_and(|replica| replica.is_leader())
    }

    /// This node's replica, in whatever state.
    pub(crate) fn replica(&self) -> Option<Arc<Replica>> {
        self.local.read().replica.clone()
    }

    /// This node's replica, if it is the one to serve this node's requests. The catalog's always is.
    fn serving(&self) -> Option<Arc<Replica>> {
        let Local { replica, is_leaving, .. } = &*self.local.read();
        let serves = |replica: &&Arc<Replica>| {
            self.id == ShardId::CATALOG || !is_leaving && replica.keeps_up() || replica.is_leader()
        };
        replica.as_ref().filter(serves).cloned()
    }

    fn require_leader(&self) -> Result<LeaderId> {
        match self.serving() {
            Some(replica) => replica.require_leader(),
            None => self.remote.leader().ok_or_else(|| no_majority(self.id)),
        }
    }

    fn show(&self, entries: u64) {
        self.shown.fetch_max(entries, Ordering::AcqRel);
    }

    fn shown(&self) -> u64 {
        self.shown.load(Ordering::Acquire)
    }

    /// Repeats `attempt` while it fails as unavailable, until `deadline`. It may be cancelled at
    /// the deadline, so it must not have had any effect by then.
    async fn persist<T, F>(&self, deadline: Instant, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            let outcome = timeout_at(deadline, attempt()).await;
            match outcome.unwrap_or_else(|_| Err(no_majority(self.id))) {
                Err(error) if self.is_worth_retrying(&error, deadline) => sleep(RETRY_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    fn is_worth_retrying(&self, error: &Error, deadline: Instant) -> bool {
        error.kind() == ErrorKind::Unavailable
            && self.serving().is_none_or(|replica| replica.fault().is_none())
            && Instant::now() + RETRY_PAUSE < deadline
    }
}

pub(crate) fn no_majority(shard: ShardId) -> Error {
    Error::unavailable(format!(
        "shard {shard} has no leader with a majority of zones behind it; see `tercet status`"
    ))
}
