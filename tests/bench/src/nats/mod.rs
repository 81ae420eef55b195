//! NATS JetStream, as the peer to compare with.
//!
//! The client is our own because a general one takes CPU from the servers, on a machine that they
//! share, and so would flatter Tercet.

mod cluster;
mod connection;
mod frame;
mod install;
mod jetstream;
mod publisher;
mod queue;

pub(crate) use cluster::NatsCluster;
pub(crate) use install::NatsServer;
