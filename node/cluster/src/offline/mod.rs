//! Data folders on which no node runs: a new one that is restored, and old ones that are salvaged.

mod candidates;
mod new_folder;
mod scratch_folder;
mod survivors;

use std::io;
use std::sync::Arc;

use tercet_engine::TableMut;
use tercet_model::{Error, ErrorKind, Result};
use tercet_store::{LocalDisk, MemoryBudget, Options, Store};

pub use self::new_folder::{NewFolder, NewReplica, Origin};
pub use self::survivors::Survivors;
use crate::OpenError;
use crate::raft::Writer;

const STATE_BYTES: usize = 64 << 20;

fn options(segment_size: u64) -> Options {
    let state_memory = MemoryBudget::new(STATE_BYTES);
    Options { disk: Arc::new(LocalDisk), segment_size, cache_bytes: 0, state_memory }
}

/// Changes rows without an entry.
fn change<T>(store: &Store, change: impl FnOnce(&mut dyn TableMut) -> Result<T>) -> Result<T> {
    let changed = store.apply(store.applied(), |transaction| Ok(change(&mut Writer(transaction))));
    changed.map_err(fault)?
}

fn fault(error: io::Error) -> Error {
    Error::new(ErrorKind::StorageFault, error.to_string())
}

fn refusal(error: OpenError) -> Error {
    Error::invalid(error.to_string())
}
