//! One replica's storage: a Raft log that is also its message store, and the state built from it.
//!
//! ```text
//! segments/000000000007.log    the log: entries, votes, truncations
//! segments/000000000002.kept   payloads that the cleaner moved or a snapshot brought
//! state/                       RocksDB: replicated rows, and where each live payload lies
//! witness                      how far the log is known to have been synced
//! scrubbed                     how far the scrubber has come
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
//! - A synced block is written again only if it is damaged, and with what it held.
//! - Damage to a payload is a [`Flaw`], which another replica's copy mends. Damage that costs a
//!   vote, an entry or state is the store's [ruin](Store::ruin). Any other is of no consequence.
//! - Only the last flush before a crash may be dropped, and that leaves a [doubt](Log::doubt).
//!
//! Calls block unless they say otherwise. The crate knows nothing of Raft's rules or of what
//! entries and rows mean.

mod chunk_bytes;
mod cleaner;
mod codec;
mod disk;
mod health;
mod keeper;
mod log;
mod mend;
mod pins;
mod read;
mod scratch;
mod scrub;
mod segment;
mod snapshot;
mod state;
mod stock;
mod store;

pub use codec::is_damage;
pub use disk::{BLOCK, Disk, DiskFile, LocalDisk};
pub use health::Flaw;
pub use log::{Entry, Log, LogId, Outline, Vote};
pub use scratch::Scratch;
pub use scrub::Scrubbed;
pub use segment::{AlignedBuffer, Excerpt, Payload, checksum};
pub use snapshot::{Chunk, IncomingSnapshot, OutgoingSnapshot};
pub use state::{Applied, MemoryBudget, Row, Rows, Transaction, View};
pub use stock::Stock;
pub use store::{Holder, Options, Store};
