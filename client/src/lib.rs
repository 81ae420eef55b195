//! The Rust client of Tercet.
//!
//! | To | Use |
//! |---|---|
//! | manage hubs and consumer groups | [`Client`] |
//! | send events one by one | [`BufferedProducer`] |
//! | send atomic batches, and learn their offsets | [`Producer`] and [`EventBatch`] |
//! | read events | [`Consumer`], or [`BatchConsumer`] to get them undecoded |
//! | share a hub's partitions among processes | [`Processor`] |
//!
//! ```no_run
//! use futures::TryStreamExt;
//! use tercet_client::{Client, ConsumeOptions, Event, HubSettings, Received};
//!
//! # async fn example(connection_string: &str) -> tercet_client::Result<()> {
//! let client = Client::connect(connection_string).await?;
//! client.create_hub("orders", HubSettings::default()).await?;
//!
//! let producer = client.buffered_producer("orders").await?;
//! producer.send(&Event::new("two teas").with_key("table-7")).await?;
//! producer.flush().await?;
//!
//! let options = ConsumeOptions { stop_at_end: true, ..ConsumeOptions::default() };
//! let mut consumer = client.consumer("orders", options).await?;
//! while let Some(received) = consumer.try_next().await? {
//!     match received {
//!         Received::Data(order) => println!("{}: {:?}", order.offset, order.event.body()),
//!         Received::Gap(gap) => eprintln!("retention removed {:?}", gap.offsets),
//!     }
//! }
//! # Ok(()) }
//! ```
//!
//! # Failures
//!
//! The client learns every node from any one, and retries whatever can succeed later or elsewhere
//! until [`ClientOptions::retry_deadline`]. Retries never duplicate, reorder or skip an event.
//!
//! A change that fails with [`ErrorKind::OutcomeUnknown`] may have been made. One that fails with
//! any other kind was not.
//!
//! Everything here needs a Tokio runtime with I/O and time enabled.

#![warn(missing_docs)]

mod admin;
mod batch;
mod buffered;
mod client;
mod consumer;
mod event;
#[cfg(test)]
mod fixtures;
mod link;
mod processor;
mod producer;
mod retry;
mod router;
mod token;

pub use admin::{
    ClusterSettings, ClusterUpdate, Group, GroupMember, GroupProgress, HubSettings,
    PartitionProgress,
};
pub use batch::EventBatch;
pub use buffered::{BufferedProducer, Unacknowledged};
pub use bytes::Bytes;
pub use client::{Client, ClientOptions};
pub use consumer::{
    BatchConsumer, ConsumeOptions, Consumer, Gap, Received, ReceivedBatch, ReceivedEvent,
};
pub use event::{Event, Value};
pub use processor::{Partition, Processor, ProcessorOptions};
pub use producer::{Delivery, Producer};
pub use tercet_model::{
    Capture, CaptureFormat, CaptureProgress, CaptureWindow, Compaction, ConnectionString, Error,
    ErrorKind, Hub, HubUpdate, Lag, MaxAge, MaxBytes, NodeId, Offset, PartitionId, PartitionInfo,
    Position, Receipt, Result, Retention, Switch, Throughput, Timestamp, limits, partition_for_key,
};
pub use tercet_proto::v1::replica_status::State as ReplicaState;
pub use tercet_proto::v1::{
    ClusterStatus, Node, NodeStatus, ReplicaStatus, ShardStatus, StuckCapture,
};
pub use token::sign_token;
