//! Replication: the Raft groups, where their replicas lie, and the transport between nodes.
//!
//! A [`Cluster`] has one [`Shard`] for each group. A shard takes commands on any node and gets them to
//! its leader. It serves reads from this node's replica if there is one, and else from the leader's.
//! Replicas come and go as the cluster's map says.
//!
//! # Invariants
//!
//! - A command is answered only once a majority of replicas has synced it.
//! - An error of kind `Unavailable` or `Busy` means that the command is in no log. Any doubt makes
//!   it `OutcomeUnknown`.
//! - Commands submitted one after another on a node are applied in that order, if at all.
//! - Reads see committed state only; after [`Shard::catch_up`], all that was acknowledged before.
//!   They never go back, whichever replica answers.
//! - A replica is deleted only once the catalog has committed that its group does without it.
//! - A replica that lost its log comes back under a new Raft id, and votes only once it has caught
//!   up.
//!
//! The disk, the wall clock and the way to other nodes are [`Seams`].

mod agreed_time;
mod config;
mod data_dir;
mod map;
mod node;
mod offline;
mod peer;
mod pipeline;
mod raft;
mod replica;
mod shard;
mod status;
mod volume;

pub use config::{Clock, Config, Network, Seams};
pub use data_dir::OpenError;
pub use node::Cluster;
pub use offline::{NewFolder, NewReplica, Origin, Survivors};
pub use pipeline::pipeline;
pub use shard::{Freezer, Pending, Portable, Portion, Position, Shard};
pub use status::{
    ClusterStatus, NodeStatus, Problem, Pulse, ReplicaState, ReplicaStatus, ReplicaVitals,
    ShardStatus, Vitals,
};
pub use tercet_engine::map::Member;
pub use tercet_store::{Excerpt, checksum};
pub use volume::DiskCare;
