//! Backups: every shard's rows and live payloads, in a folder or an object store.
//!
//! ```text
//! a running cluster ──back_up──▶ Backup ──restore──▶ a new node's data folder
//!                                  ▲                   ▲
//!                                 copy              restore
//!                                  │                   │
//! stopped nodes' data folders ──▶ Salvaged ────────────┘
//! ```
//!
//! # Invariants
//!
//! - The shards of a [`Source`] agree with each other: they are of one moment, or have been
//!   reconciled. So each is restored by itself.
//! - A backup is one only once it has its manifest, which is written last. No file is replaced.
//! - Nothing of a file is used before its checksum, its name and its backup's id are found right.
//! - Memory does not grow with the amount stored, but for a few bits for each payload.

mod envelope;
mod manifest;
mod online;
mod read;
mod salvaged;
mod source;
#[cfg(test)]
mod tests;
mod write;

pub use manifest::{Contents, ShardContents};
pub use online::back_up;
pub use read::Backup;
pub use salvaged::Salvaged;
pub use source::{Progress, Source, copy, restore, verify};
pub use tercet_capture::Place;

/// Each has a few parts in memory.
const SHARDS_AT_ONCE: usize = 3;
