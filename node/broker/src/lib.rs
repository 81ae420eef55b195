//! What every protocol does, written once: check the caller's token, find the hub, route to the
//! shard, wait for events. It also runs the duties of a shard's leader.
//!
//! A front end translates its requests into calls on a [`Session`], and knows nothing below.
//!
//! # Invariants
//!
//! - There is no way to an entity but through a session, which checks its grant.
//! - Every call ends within [`REQUEST_TIMEOUT`]; streams end only with their caller or an error.
//! - Sending and reading use this node's copy of the catalog, and consult the catalog's leader only
//!   when that copy proves wrong. So data flows while the catalog has no leader.

mod admin;
mod chores;
mod consume;
mod duties;
mod encoding;
mod groups;
mod lookup;
mod partition;
mod produce;
mod route;
mod status;
mod throttle;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use consume::{Delivery, DirectReader, PartitionRange, Subscription};
pub use encoding::Run;
pub use groups::{GroupProgress, GroupRef, NewMember, Progress};
pub use lookup::HubRef;
pub use produce::{Batch, Capacity};
pub use status::Topology;
use tercet_capture::Roots;
use tercet_cluster::Cluster;
pub use tercet_cluster::{ClusterStatus, Member, ReplicaState, ReplicaStatus, ShardStatus};
pub use tercet_engine::Encoding;
use tercet_engine::Reply;
pub use tercet_engine::groups::{Assignment, Member as GroupMember, Ownership};
pub use tercet_engine::hubs::capture::Fault as CaptureFault;
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_model::{Error, ErrorKind, Grant, Result};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::throttle::Throttle;

pub struct Broker {
    cluster: Arc<Cluster>,
    capture_roots: Roots,
    throttle: Throttle,
    /// Counts the batches that had no partition and no key.
    turn: AtomicU64,
    /// One permit for each full-sized delivery that has yet to leave the node.
    full_reads: Arc<Semaphore>,
}

impl Broker {
    pub fn new(cluster: Arc<Cluster>, capture_roots: Roots) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            capture_roots,
            throttle: Throttle::default(),
            turn: AtomicU64::new(0),
            full_reads: Arc::new(Semaphore::new(consume::FULL_READS_PER_NODE)),
        })
    }

    /// Verifies a shared access signature.
    pub fn authenticate(self: &Arc<Self>, token: &str) -> Result<Session> {
        let grant = self.cluster.config().key.verify(token, self.cluster.now())?;
        Ok(Session { broker: Arc::clone(self), grant })
    }
}

/// A caller whose token has been verified.
#[derive(Clone)]
pub struct Session {
    broker: Arc<Broker>,
    grant: Grant,
}

fn deadline() -> Instant {
    Instant::now() + REQUEST_TIMEOUT
}

/// Reads something for each of many partitions, and lets other tasks run in between. A thousand
/// reads that miss the cache would otherwise hold up the heartbeats on this thread.
async fn each_in_turn<P, T>(
    partitions: impl IntoIterator<Item = P>,
    read: impl Fn(P) -> Result<T>,
) -> Result<Vec<T>> {
    let mut results = Vec::new();
    for partition in partitions {
        results.push(read(partition)?);
        tokio::task::yield_now().await;
    }
    Ok(results)
}

/// The error for a reply that does not belong to its command, which only another version could send.
fn unexpected(reply: Reply) -> Error {
    Error::new(ErrorKind::OutcomeUnknown, format!("the leader gave the unexpected reply {reply:?}"))
}
