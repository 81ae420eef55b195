//! Replication: this node's replica of every Raft group, and the transport between nodes.
//!
//! A [`Cluster`] holds one [`Shard`] per group. A shard takes commands on any node and gets them to
//! its leader; it serves reads from the local replica.
//!
//! # Invariants
//!
//! - A command is answered only once a majority of replicas has synced it.
//! - An error of kind `Unavailable` or `Busy` means that the command is in no log. Any doubt makes
//!   it `OutcomeUnknown`.
//! - Commands submitted one after another on a node are applied in that order, if at all.
//! - Reads see committed state only; after [`Shard::catch_up`], all that was acknowledged before.
//! - A replica that lost its log comes back under a new Raft id, and votes only once it has caught
//!   up.
//!
//! The disk, the wall clock and the way to other nodes are [`Seams`].

mod agreed_time;
mod config;
mod data_dir;
mod node;
mod peer;
mod pipeline;
mod raft;
mod shard;
mod status;

pub use config::{Clock, Config, Member, Network, Seams};
pub use data_dir::OpenError;
pub use node::Cluster;
pub use pipeline::pipeline;
pub use shard::{Pending, Shard};
pub use status::{ClusterStatus, ReplicaState, ReplicaStatus, ShardStatus};
pub use tercet_store::{Excerpt, checksum};
