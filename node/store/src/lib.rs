//! One replica's storage: a Raft log that is also its message store, and the state built from it.
//!
//! ```text
//! segments/000000000007.log    the log: entries, votes, truncations
//! segments/000000000002.kept   payloads that the cleaner moved or a snapshot brought
//! state/                       RocksDB: replicated rows, and where each live payload lies
//! ```
//!
//! A payload is written once, with its entry, and is known by that entry's index ever after.
//!
//! # Invariants
//!
//! - purged ≤ flushed state ≤ synced log. The caller purges no further than [`Store::checkpoint`]
//!   returned, and state reaches RocksDB only behind a sync of the log.
//! - A segment is given up only when replay does not need it, no payload in it is live in
//!   *flushed* state, and no read is under way.
//! - A synced block is never written again.
//! - Damage is an error. Only the last flush before a crash may be dropped, when it is torn.
//!
//! Calls block unless they say otherwise. The crate knows nothing of Raft's rules or of what
//! entries and rows mean.

mod chunk_bytes;
mod cleaner;
mod codec;
mod disk;
mod keeper;
mod log;
mod pins;
mod scratch;
mod segment;
mod snapshot;
mod state;
mod store;

pub use disk::{BLOCK, Disk, DiskFile, LocalDisk};
pub use log::{Entry, Log, LogId, Outline, Vote};
pub use segment::{Excerpt, Payload, checksum};
pub use snapshot::{Chunk, IncomingSnapshot, OutgoingSnapshot};
pub use state::{Applied, MemoryBudget, Row, Rows, Transaction, View};
pub use store::{Holder, Options, Store};
