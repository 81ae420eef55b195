//! Runs clusters of real `tercet` processes, for tests and benchmarks.
//!
//! A [`Cluster`] is a `tercet dev` on random ports in a temporary folder. Its [`Node`]s can be
//! killed, paused and restarted, and called without the client library in between. Dropping it
//! ends every process and removes the folder. A [`Network`] puts a [`Proxy`] on each of its links.
//!
//! Whatever goes wrong panics, and a cluster that is dropped in a panic prints its nodes' logs.

mod cluster;
mod dev;
mod growth;
mod network;
mod node;
mod proxy;
mod rpc;
mod wait;

pub use cluster::Cluster;
pub use dev::{ClusterFile, Dev, NodeEntry};
pub use network::Network;
pub use node::Node;
pub use proxy::{Condition, Proxy, Tamper};
pub use rpc::{ClusterRpc, HubsRpc, MembersRpc, Token, channel};
pub use wait::{PATIENCE, in_time, wait_for, wait_until};
