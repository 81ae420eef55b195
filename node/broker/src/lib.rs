//! What every protocol does, written once: check the caller's token, find the entity, route to
//! the shard, wait for events and messages. It also runs the duties of a shard's leader.
//!
//! A front end translates its requests into calls on a [`Requester`], and knows nothing below.
//!
//! ```text
//! access                    tokens, rights, and the `Call` that each operation begins with
//! lookup, catching_up       this node's copy of the catalog, and waiting for it
//! produce, route, throttle  events on their way in
//! consume, kafka, groups    events on their way out, and who reads which partition
//! queues                    all of queues, topics and subscriptions
//! retry, lending            repeating a request exactly, through a change of leader
//! encoding                  what is inside a batch
//! duties, chores            what a shard's leader does unasked, as is `queues::tasks`
//! ```
//!
//! # Invariants
//!
//! - There is no way to an entity but through a requester, which checks its grants at each use.
//! - Every call ends within [`REQUEST_TIMEOUT`]; streams end only with their caller or an error.
//! - Sending and reading use this node's copy of the catalog, and consult the catalog's leader only
//!   when that copy proves wrong. So data flows while the catalog has no leader.

mod access;
mod admin;
mod backup;
mod blob_store;
mod catching_up;
mod chores;
mod consume;
mod duties;
mod encoding;
mod groups;
pub mod kafka;
mod lending;
mod lookup;
mod naming;
mod nodes;
mod observe;
mod partition;
mod permit;
mod produce;
mod queue_service;
mod queues;
mod reads;
pub mod retry;
mod route;
mod status;
mod system_events;
mod throttle;
mod webhooks;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use crate::naming::Target;
pub use access::{GridCredential, Issuer, IssuerConfig, NewPolicy, StorageSignature};
pub use consume::{Consuming, Delivery, DirectReader, PartitionRange};
pub use encoding::EventRun;
pub use groups::{GroupProgress, GroupRef, NewMember, Progress};
pub use lookup::HubRef;
pub use observe::{
    Activity, Flow, GroupFigures, HubFigures, Meters, NodeActivity, Survey, Traffic,
};
pub use permit::SendPermit;
pub use produce::{Batch, Capacity};
pub use queues::{
    Advance, Credit, Delivered, EntityPage, MessageBatch, Purge, Receiving, Resumption, Scan,
    Search, SettleStep, StorageMessage, TransactionRequest, Trial,
};
pub use status::Topology;
pub use tercet_audit::Origin;
use tercet_capture::Roots;
use tercet_cluster::Cluster;
pub use tercet_cluster::{
    ClusterStatus, NodeStatus, Problem, ReplicaState, ReplicaStatus, ReplicaVitals, ShardStatus,
    Vitals,
};
pub use tercet_cluster::{Freezer, Portion, Position, checksum};
pub use tercet_engine::Encoding;
use tercet_engine::Reply;
pub use tercet_engine::blobs;
pub use tercet_engine::groups::{Assignment, Member as GroupMember, Ownership};
pub use tercet_engine::hubs::capture::Fault as CaptureFault;
pub use tercet_engine::map::{Member, ShardKind};
pub use tercet_engine::queues::{Peek, PopReceipt, Receiver, Sent, Settled};
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_model::{Error, ErrorKind, Result, Secret, Timestamp};
use tokio::time::Instant;
pub use webhooks::{VALIDATION_PATH, Webhooks};

use crate::access::Caller;
use crate::lending::Lender;
use crate::queues::{Lines, Routers};
use crate::reads::FullReads;
use crate::throttle::Throttle;

/// What a node's configuration says to its broker.
pub struct Options {
    pub capture_roots: Roots,
    /// Whose bearer tokens are taken.
    pub issuer: Option<Issuer>,
    /// A further root key for clients alone, which everyone knows: that of Azure's emulators.
    pub public_key: Option<Secret>,
    /// Whether OpenTelemetry's global tracer is worth giving spans to.
    pub traces: bool,
    pub webhooks: Webhooks,
}

impl Options {
    pub fn new(capture_roots: Roots) -> Self {
        Self {
            capture_roots,
            issuer: None,
            public_key: None,
            traces: false,
            webhooks: Webhooks::default(),
        }
    }
}

pub struct Broker {
    cluster: Arc<Cluster>,
    options: Options,
    meters: Meters,
    activity: Arc<parking_lot::Mutex<Activity>>,
    throttle: Throttle,
    /// Counts the batches that had no partition and no key.
    turn: AtomicU64,
    full_reads: FullReads,
    routers: Routers,
    lines: Lines,
    lender: Lender,
}

impl Broker {
    pub fn new(cluster: Arc<Cluster>, options: Options) -> Arc<Self> {
        Arc::new(Self {
            activity: Activity::reported_by(&cluster),
            cluster,
            options,
            meters: Meters::default(),
            throttle: Throttle::default(),
            turn: AtomicU64::new(0),
            full_reads: FullReads::default(),
            routers: Routers::default(),
            lines: Lines::default(),
            lender: Lender::default(),
        })
    }

    /// The time that the nodes agree on, which this one's clock may not show.
    pub fn now(&self) -> Timestamp {
        self.cluster.now()
    }
}

/// A caller, with what it has proven so far. Clones share that.
#[derive(Clone)]
pub struct Requester {
    broker: Arc<Broker>,
    caller: Arc<Caller>,
}

fn deadline() -> Instant {
    Instant::now() + REQUEST_TIMEOUT
}

/// Reads something for each of many partitions, and lets other tasks run in between. A thousand
/// reads that miss the cache would otherwise hold up the heartbeats on this thread.
async fn each_in_turn<P, T, Read: Future<Output = Result<T>>>(
    partitions: Vec<P>,
    read: impl Fn(P) -> Read,
) -> Result<Vec<T>> {
    let mut results = Vec::new();
    for partition in partitions {
        results.push(read(partition).await?);
        tokio::task::yield_now().await;
    }
    Ok(results)
}

/// Keeps work that takes milliseconds off the threads that serve requests.
pub async fn computed<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tercet_threads::spawn_blocking(tercet_threads::Need::Other, work).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Error::unavailable("the node is stopping")),
    }
}

/// The error for a reply that does not belong to its command, but to an earlier one with its number.
fn unexpected(_: Reply) -> Error {
    let message = "the request's number has been used for a different one; give each its own";
    Error::new(ErrorKind::OutOfSequence, message)
}
