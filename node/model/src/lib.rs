//! Tercet's vocabulary: names, ids, settings, limits, keys and errors.
//!
//! Every other crate builds on this one, the client included. It does no I/O. Types that derive
//! `Encode` are stored, so their field and variant numbers never change.

mod capture;
mod connection;
mod error;
mod hub;
mod ids;
pub mod limits;
mod name;
mod partition_key;
mod retention;
mod sas;
mod throughput;
mod time;

pub use capture::{Capture, CaptureFormat, CaptureProgress, CaptureWindow};
pub use connection::{ConnectionString, DEFAULT_PORT};
pub use error::{Error, ErrorKind, Result};
pub use hub::{
    Group, Hub, HubUpdate, Lag, PartitionInfo, Position, ProducerSequence, Receipt, Switch,
    shard_of,
};
pub use ids::{GroupId, HubId, NodeId, Offset, PartitionId, ShardId};
pub use name::{GroupName, HubName};
pub use partition_key::partition_for_key;
pub use retention::{Compaction, MaxAge, MaxBytes, Retention};
pub use sas::{AccessKey, Grant, ROOT_KEY_NAME};
pub use throughput::Throughput;
pub use time::Timestamp;
