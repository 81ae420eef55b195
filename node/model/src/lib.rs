//! Tercet's vocabulary: names, ids, settings, limits, keys and errors.
//!
//! Every other crate builds on this one, the client included.
//!
//! # Invariants
//!
//! - It does no I/O.
//! - Types that derive `Encode` are stored or pass between nodes, so their field and variant numbers
//!   never change.
//! - The Rust client re-exports many of these types. What is public on them is part of its API.

mod access;
pub mod address;
mod capture;
mod connection;
mod counts;
mod entity;
mod error;
mod event_filter;
mod hints;
mod hub;
mod ids;
pub mod limits;
mod message;
mod name;
mod partition_key;
mod retention;
mod route;
mod rule;
mod sas;
mod settings;
mod settlement;
mod storage;
mod throughput;
mod time;
mod value;
mod webhook;

pub use access::{Policy, PolicyPath, PolicyUpdate, Rights, Secret, check_publisher};
pub use capture::{Capture, CaptureFormat, CaptureProgress, CaptureWindow};
pub use connection::{ConnectionString, Credential, DEFAULT_PORT, DEFAULT_TLS_PORT};
pub use counts::{Counts, MessageState, RedriveProgress, SessionInfo};
pub use entity::{Entity, EntityKind, EntityPath, Source, SubQueue};
pub use error::{Error, ErrorKind, Result};
pub use event_filter::{AdvancedFilter, EventFilter, EventOperator};
pub use hints::Hints;
pub use hub::{
    Group, Hub, HubUpdate, Lag, PartitionInfo, Position, ProducerSequence, Receipt, Switch,
    shard_of,
};
pub use ids::{
    EntityId, GroupId, HubId, LockId, NodeId, Offset, PartitionId, SequenceNumber, ShardId,
    first_sequence_number, partition_of,
};
pub use message::{Changes, Field, Message};
pub use name::{
    EntityName, GroupName, HubName, PolicyName, RuleName, SYSTEM_TOPIC, SubscriptionName,
    check_display_name,
};
pub use partition_key::partition_for_key;
pub use retention::{Compaction, MaxAge, MaxBytes, Retention};
pub use route::{Destination, Route};
pub use rule::{Correlation, Filter, Parameter, Rule, Sql};
pub use sas::{AccessKey, ROOT_KEY_NAME, Signature};
pub use settings::{Backoff, Settings, Status};
pub use settlement::{LockToken, Outcome, SessionLock, Settlement};
pub use storage::{ROOT_ACCOUNT, StorageSettings, StoredPolicy, storage_connection_string};
pub use throughput::Throughput;
pub use time::Timestamp;
pub use value::Value;
pub use webhook::{EventSchema, Webhook, WebhookHealth, WebhookState};
