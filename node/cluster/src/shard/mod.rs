//! This node's replica of one Raft group.

mod admission;
mod read;
mod steward;
mod upkeep;
mod watchers;
mod write;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use tercet_model::{Error, ErrorKind, NodeId, Result, ShardId, Timestamp};
use tercet_store::Store;
use tokio::time::{Instant, sleep, timeout_at};

use self::admission::Admission;
pub(crate) use self::watchers::Watchers;
pub use self::write::Pending;
use crate::Config;
use crate::peer::{Forwarder, Peers, ShardNetwork};
use crate::raft::{self, LeaderId, Machine, Metrics, Raft, RaftLog, ReplicaId};

/// The pause before a refused request is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub struct Shard {
    pub(crate) id: ShardId,
    pub(crate) replica: ReplicaId,
    pub(crate) raft: Raft,
    pub(crate) store: Arc<Store>,
    config: Arc<Config>,
    peers: Arc<Peers>,
    watchers: Arc<Watchers>,
    forwarder: Forwarder,
    /// Apart, so that a flood of batches leaves room for checkpoints and retention.
    batch_admission: Admission,
    command_admission: Admission,
    /// The replica has not heard from a majority or a leader for a while, so it may be stale.
    is_cut_off: AtomicBool,
    /// The first entry that the log should keep. Replication may hold the purge back for a while.
    first_kept: Arc<AtomicU64>,
    fault: OnceLock<String>,
}

impl Shard {
    pub(crate) async fn start(
        id: ShardId,
        store: Store,
        config: Arc<Config>,
        peers: Arc<Peers>,
    ) -> Result<Self, String> {
        let replica = ReplicaId::new(config.node, store.log().incarnation());
        let (store, watchers) = (Arc::new(store), Arc::<Watchers>::default());
        let first_kept = Arc::<AtomicU64>::default();
        let network = ShardNetwork {
            shard: id,
            peers: Arc::clone(&peers),
            first_kept: Arc::clone(&first_kept),
        };
        let machine = Machine::new(Arc::clone(&store), Arc::clone(&watchers));
        let raft =
            Raft::new(replica, raft::settings(), network, RaftLog(Arc::clone(&store)), machine);
        Ok(Self {
            id,
            replica,
            raft: raft.await.map_err(|error| error.to_string())?,
            store,
            forwarder: Forwarder::new(id, Arc::clone(&peers)),
            config,
            peers,
            watchers,
            batch_admission: Admission::new(),
            command_admission: Admission::new(),
            is_cut_off: AtomicBool::new(false),
            first_kept,
            fault: OnceLock::new(),
        })
    }

    /// Keeps the replica and its group in order, until the replica fails.
    pub(crate) async fn run(&self) {
        let fault = tokio::select! {
            fault = upkeep::run(self) => fault,
            never = steward::run(self) => match never {},
        };
        tracing::error!(shard = %self.id, fault, "this node's replica has stopped");
        self.fault.get_or_init(|| fault);
        self.watchers.wake_all();
        _ = self.raft.shutdown().await;
    }

    pub fn id(&self) -> ShardId {
        self.id
    }

    /// The time that this replica would stamp into an entry.
    pub fn now(&self) -> Timestamp {
        self.peers.time.now()
    }

    /// The leading node, as far as this one knows.
    pub fn leader(&self) -> Option<NodeId> {
        self.known_leader().map(|leader| leader.node_id.node())
    }

    /// Whether this replica takes itself for the leader. A hint, not a fence.
    pub fn is_leader(&self) -> bool {
        self.leader() == Some(self.config.node)
    }

    /// Why the replica has stopped, if it has.
    pub(crate) fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }

    pub(crate) fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    fn known_leader(&self) -> Option<LeaderId> {
        let server = self.raft.server_metrics();
        let server = server.borrow_watched();
        server.current_leader.filter(|_| self.fault().is_none()).map(|_| server.vote.leader_id)
    }

    fn require_leader(&self) -> Result<LeaderId> {
        self.require_running()?;
        self.known_leader().ok_or_else(|| self.no_majority())
    }

    fn require_running(&self) -> Result<()> {
        self.fault().map_or(Ok(()), |fault| {
            let (id, node) = (self.id, self.config.node);
            Err(Error::unavailable(format!("shard {id} has stopped on node {node}: {fault}")))
        })
    }

    fn no_majority(&self) -> Error {
        no_majority(self.id)
    }

    /// Repeats `attempt` while it fails as unavailable, until `deadline`. It may be cancelled at
    /// the deadline, so it must not have had any effect by then.
    async fn persist<T, F>(&self, deadline: Instant, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            match timeout_at(deadline, attempt()).await.unwrap_or_else(|_| Err(self.no_majority()))
            {
                Err(error) if self.is_worth_retrying(&error, deadline) => sleep(RETRY_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    fn is_worth_retrying(&self, error: &Error, deadline: Instant) -> bool {
        error.kind() == ErrorKind::Unavailable
            && self.fault().is_none()
            && Instant::now() + RETRY_PAUSE < deadline
    }
}

pub(crate) fn no_majority(shard: ShardId) -> Error {
    Error::unavailable(format!(
        "shard {shard} has no leader with a majority of zones behind it; see `tercet status`"
    ))
}
