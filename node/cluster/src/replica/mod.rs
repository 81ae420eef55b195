//! This node's replica of one Raft group.

mod doubt;
mod founding;
mod lead;
mod mend;
mod pace;
mod read;
mod refounding;
mod rooms;
mod scrub;
mod stall;
mod steward;
mod succession;
mod upkeep;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tercet_model::{Error, Result, ShardId};
use tercet_store::Store;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::doubt::Floor;
pub(crate) use self::mend::{Mender, copies};
pub(crate) use self::pace::Pace;
pub(crate) use self::refounding::NOBODY;
pub(crate) use self::rooms::Rooms;
pub(crate) use self::upkeep::CUT_OFF_AFTER;
use crate::peer::{Peers, ShardNetwork};
use crate::raft::{self, LeaderId, Machine, Metrics, Raft, RaftLog, ReplicaId, blocking};
use crate::shard::{Watchers, no_majority};
use crate::{Cluster, Config};

pub(crate) struct Replica {
    pub shard: ShardId,
    pub id: ReplicaId,
    pub raft: Raft,
    pub store: Arc<Store>,
    pub mender: Mender,
    pub rooms: Arc<Rooms>,
    floor: Floor,
    pub pace: Arc<Pace>,
    config: Arc<Config>,
    peers: Arc<Peers>,
    watchers: Arc<Watchers>,
    /// It has not heard from a majority or a leader for a while, so it may be stale.
    is_cut_off: AtomicBool,
    is_stalled: AtomicBool,
    /// A stream of entries from a leader has ended.
    stream_ended: Arc<Notify>,
    /// As the leader, since when another voter has been in contact with more nodes.
    outreached_since: Mutex<Option<Instant>>,
    /// The first entry that the log should keep. Replication may hold the purge back for a while.
    first_kept: Arc<AtomicU64>,
    is_hushed: Arc<AtomicBool>,
    fault: OnceLock<String>,
}

impl Replica {
    pub(crate) async fn start(
        cluster: &Cluster,
        shard: ShardId,
        store: Store,
        watchers: Arc<Watchers>,
    ) -> Result<Self, String> {
        let (config, peers) = (Arc::clone(cluster.config()), Arc::clone(&cluster.peers));
        let id = ReplicaId::new(config.node, store.log().incarnation());
        let (store, first_kept) = (Arc::new(store), Arc::<AtomicU64>::default());
        let mender = Mender { store: Arc::clone(&store), group: Some((shard, Arc::clone(&peers))) };
        let rooms = Arc::new(Rooms::new(Arc::clone(&cluster.volume)));
        let (pace, is_hushed) = (Arc::<Pace>::default(), Arc::<AtomicBool>::default());
        let network = ShardNetwork {
            shard,
            peers: Arc::clone(&peers),
            first_kept: Arc::clone(&first_kept),
            mender: mender.clone(),
            rooms: Arc::clone(&rooms),
            pace: Arc::clone(&pace),
            is_hushed: Arc::clone(&is_hushed),
        };
        if let Ok(last_stamp) = store.read(|view| tercet_engine::clock(&raft::Reader(view))) {
            peers.time.has_passed(last_stamp);
        }
        let machine = Machine::new(Arc::clone(&store), Arc::clone(&watchers));
        let raft = Raft::new(id, raft::settings(), network, RaftLog(mender.clone()), machine);
        Ok(Self {
            shard,
            id,
            raft: raft.await.map_err(|error| error.to_string())?,
            floor: Floor::new(&store),
            store,
            mender,
            rooms,
            config,
            peers,
            watchers,
            pace,
            is_cut_off: AtomicBool::new(false),
            is_stalled: AtomicBool::new(false),
            stream_ended: Arc::default(),
            outreached_since: Mutex::default(),
            first_kept,
            is_hushed,
            fault: OnceLock::new(),
        })
    }

    /// Keeps the replica and its group in order, until the replica fails.
    pub(crate) async fn run(&self, cluster: &Cluster) {
        let fault = tokio::select! {
            fault = upkeep::run(self) => fault,
            ruin = scrub::run(cluster, self) => ruin,
            never = doubt::run(cluster, self) => match never {},
            never = steward::run(cluster, self) => match never {},
            never = self.watch_the_leader() => match never {},
            never = self.watch_the_disk() => match never {},
            never = self.set_the_pace() => match never {},
        };
        tracing::error!(shard = %self.shard, fault, "this node's replica has stopped");
        self.fault.get_or_init(|| fault);
        self.watchers.wake_all();
        _ = self.raft.shutdown().await;
    }

    /// Stops it, and saves its state so that the next start has nothing to replay.
    pub(crate) async fn stop(&self) {
        _ = self.raft.shutdown().await;
        let store = Arc::clone(&self.store);
        if self.fault().is_none()
            && let Err(error) = blocking(move || store.checkpoint()).await
        {
            tracing::warn!(shard = %self.shard, %error, "cannot save the state");
        }
    }

    /// Why the replica has stopped, if it has.
    pub(crate) fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }

    pub(crate) fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    /// As the leader, whether `id` is this replica or has answered a heartbeat `within` so long.
    /// It goes by the latest metrics, since in older ones every replica seems silent.
    fn hears(&self, id: ReplicaId, within: Duration) -> bool {
        let metrics = self.raft.metrics();
        let answered = metrics.borrow_watched().heartbeat.as_ref().and_then(|it| *it.get(&id)?);
        id == self.id || answered.is_some_and(|at| at.elapsed() < within)
    }

    /// The leader, for as long as its lease runs. Requests then wait for the next one, instead of
    /// going to a node that may never answer.
    pub(crate) fn known_leader(&self) -> Option<LeaderId> {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let leader = metrics.current_leader.filter(|_| self.fault().is_none())?;
        let contact =
            if leader == self.id { metrics.last_quorum_acked } else { metrics.last_leader_contact };
        let is_live = contact.is_some_and(|at| at.elapsed() < raft::LEASE)
            || leader == self.id && metrics.membership_config.voter_ids().eq([self.id]);
        is_live.then_some(metrics.vote.leader_id)
    }

    /// Whether it takes itself for the leader. A hint, not a fence.
    pub(crate) fn is_leader(&self) -> bool {
        self.known_leader().is_some_and(|leader| leader.node_id == self.id)
    }

    /// Whether it runs and takes itself for a voter. A replica gets its vote once it has caught up.
    pub(crate) fn votes(&self) -> bool {
        let server = self.raft.server_metrics();
        let server = server.borrow_watched();
        // Every request asks, and `voter_ids` would build a set.
        let voters = server.membership_config.get_joint_config();
        self.fault().is_none() && voters.iter().any(|voters| voters.contains(&self.id))
    }

    pub(crate) fn require_leader(&self) -> Result<LeaderId> {
        self.require_running()?;
        self.known_leader().ok_or_else(|| no_majority(self.shard))
    }

    pub(crate) fn require_running(&self) -> Result<()> {
        self.fault().map_or(Ok(()), |fault| {
            let (id, node) = (self.shard, self.config.node);
            Err(Error::unavailable(format!("shard {id} has stopped on node {node}: {fault}")))
        })
    }
}
