//! Tercet's gRPC API: the code generated from `tercet/v1/*.proto`, and what the server and the
//! client both need around it.
//!
//! Fields of type `EventBatch` and `MessageBatch` appear here as encoded bytes; [`batch`] and
//! [`messages`] build and read them.
//!
//! # Invariants
//!
//! - It depends on nothing of the server but `tercet-model`.
//! - Batches are stored as they arrive, so the field numbers of `Event` and `Message` never change.
//! - Whatever passes [`batch::validate`] can be decoded by the generated code.

mod access;
pub mod batch;
mod convert;
mod counts;
mod entity;
pub mod messages;
mod rule;
mod settings;
mod settlement;
mod status;
mod webhook;

pub use convert::{from_duration, from_enum, from_timestamp, to_duration, to_timestamp};
pub use settings::{from_setting, to_setting};
pub use status::{from_status, to_status};

/// The messages and services of the package `tercet.v1`.
pub mod v1 {
    tonic::include_proto!("tercet.v1");
}

/// The encoded descriptors of the API, for the reflection service.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The paths of the methods that carry batches in bulk, for `tercet-framing`.
pub mod path {
    pub const CONSUME: &str = "/tercet.v1.Hubs/Consume";
    pub const PRODUCE_STREAM: &str = "/tercet.v1.Hubs/ProduceStream";
    pub const RECEIVE: &str = "/tercet.v1.Messaging/Receive";
    pub const SEND_STREAM: &str = "/tercet.v1.Messaging/SendStream";
}

/// The metadata key that carries a call's token.
pub const AUTHORIZATION: &str = "authorization";
