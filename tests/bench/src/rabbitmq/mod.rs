//! RabbitMQ's quorum queues, as a peer to compare with. The client is our own, as for NATS.

mod channel;
mod cluster;
mod frame;
mod install;
mod queue;

pub(crate) use cluster::RabbitCluster;
pub(crate) use install::RabbitServer;
