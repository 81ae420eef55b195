//! The Rust client of Tercet.
//!
//! | To | Use |
//! |---|---|
//! | manage hubs, groups, queues, topics and subscriptions | [`Client`] |
//! | send events one by one | [`BufferedProducer`] |
//! | send atomic batches, and learn their offsets | [`Producer`] and [`EventBatch`] |
//! | read events | [`Consumer`], or [`BatchConsumer`] to get them undecoded |
//! | share a hub's partitions among processes | [`Processor`] |
//! | send messages to a queue or topic | [`Sender`], or [`BufferedSender`] to have them batched |
//! | receive, settle, peek at and redrive messages | [`Inbox`], its [`Receiver`]s and [`Session`]s |
//! | run a handler for each message | [`Inbox::process`] |
//! | settle or checkpoint, and send, all or nothing | [`Transaction`] |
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
//! until [`ClientOptions::retry_deadline`]. Retries never duplicate, reorder or skip what is sent.
//!
//! A change that fails with [`ErrorKind::OutcomeUnknown`] may have been made. One that fails with
//! any other kind was not.
//!
//! Everything here needs a Tokio runtime with I/O and time enabled.

#![warn(missing_docs)]

mod address;
mod admin;
mod batch;
mod buffered;
mod caller;
mod client;
mod consumer;
mod dialer;
mod encoded;
mod event;
#[cfg(test)]
mod fixtures;
mod handlers;
mod inbox;
mod link;
mod pipeline;
mod processor;
mod producer;
mod receiver;
mod retry;
mod router;
mod sender;
mod token;
mod transaction;

pub use address::Address;
pub use admin::{
    ClusterSettings, ClusterUpdate, FrozenShard, Group, GroupMember, GroupProgress, HubSettings,
    Listing, PartitionProgress,
};
pub use batch::EventBatch;
pub use buffered::{BufferedProducer, BufferedSender, Unacknowledged};
pub use bytes::Bytes;
pub use client::{Client, ClientOptions};
pub use consumer::{
    BatchConsumer, Checkpointer, ConsumeOptions, Consumer, Gap, Received, ReceivedBatch,
    ReceivedEvent,
};
pub use dialer::Connector;
pub use event::Event;
pub use handlers::HandlerOptions;
pub use inbox::{
    Inbox, LockToken, PeekOptions, Properties, PurgeOptions, ReceivedMessage, RedriveOptions,
    Session, Settling, StoredMessage, dead_letter_properties,
};
pub use pipeline::Delivery;
pub use processor::{Partition, Processor, ProcessorOptions};
pub use producer::Producer;
pub use receiver::{ReceiveOptions, Receiver};
pub use sender::{MessageBatch, Sender, Sent};
pub use tercet_model::{
    AccessKey, AdvancedFilter, Backoff, Capture, CaptureFormat, CaptureProgress, CaptureWindow,
    Compaction, ConnectionString, Correlation, Counts, Credential, Entity, EntityId, EntityKind,
    EntityName, EntityPath, Error, ErrorKind, EventFilter, EventOperator, EventSchema, Field,
    Filter, Hub, HubUpdate, Lag, LockId, MaxAge, MaxBytes, Message, MessageState, NodeId, Offset,
    Outcome, Parameter, PartitionId, PartitionInfo, Policy, PolicyPath, PolicyUpdate, Position,
    Receipt, RedriveProgress, Result, Retention, Rights, Rule, RuleName, SYSTEM_TOPIC, Secret,
    SequenceNumber, SessionInfo, SessionLock, Settings, Sql, Status, SubQueue, SubscriptionName,
    Switch, Throughput, Timestamp, Value, Webhook, WebhookHealth, WebhookState, limits,
    partition_for_key, partition_of,
};
pub use tercet_proto::v1::replica_status::State as ReplicaState;
pub use tercet_proto::v1::shard_status::Kind as ShardKind;
pub use tercet_proto::v1::{
    ClusterStatus, Node, NodeStatus, Problem, ReplicaStatus, ShardChunk, ShardPosition,
    ShardStatus, StuckCapture,
};
pub use token::sign_token;
pub use transaction::Transaction;
