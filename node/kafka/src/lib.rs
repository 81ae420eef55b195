//! Kafka's protocol, translated onto the broker: a topic is a hub.
//!
//! Every node answers every request. Metadata names the real leaders only to save a hop.
//!
//! # Invariants
//!
//! - A connection's answers leave in the order of its requests, and its batches are stored in that order.
//! - Before SASL has succeeded, only the requests that lead to it are read.
//! - A request that cannot be decoded ends the connection, as it does in Kafka.

mod admin;
mod codes;
mod connection;
mod fetch;
mod frames;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod groups;
mod list_offsets;
mod metadata;
mod produce;
mod requests;
mod sasl;
mod unsupported;
mod wire;

use std::sync::Arc;

use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;
use tercet_audit::Attempt;
use tercet_broker::{Broker, Origin};
use tercet_model::{NodeId, PartitionId};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::frames::Budgets;

/// Serves the Kafka port of one node. Clones share its limits.
#[derive(Clone)]
pub struct Server {
    broker: Arc<Broker>,
    budgets: Budgets,
}

impl Server {
    pub fn new(broker: Arc<Broker>) -> Self {
        Self { broker, budgets: Budgets::default() }
    }

    /// Returns when the connection has ended.
    pub async fn serve(self, stream: impl AsyncRead + AsyncWrite, origin: Arc<Origin>) {
        if let Err(why) = connection::serve(self, stream, Arc::clone(&origin)).await
            && !why.is::<std::io::Error>()
        {
            Attempt::by_stranger(&origin, "Kafka").refused(&why.to_string());
        }
    }
}

/// Why a connection cannot go on.
type Hangup = anyhow::Error;

fn text(text: impl ToString) -> StrBytes {
    StrBytes::from_string(text.to_string())
}

fn broker_id(node: NodeId) -> BrokerId {
    BrokerId(node.0.cast_signed())
}

/// A negative number becomes one that no hub has.
fn partition_id(index: i32) -> PartitionId {
    index.cast_unsigned()
}

/// Counts a negative time as none.
fn milliseconds(count: i32) -> std::time::Duration {
    std::time::Duration::from_millis(count.try_into().unwrap_or(0))
}
