//! The replicated state: ordered rows, with the latest changes in memory on top of RocksDB.
//!
//! Raft may apply an entry before this replica has synced it, and RocksDB may flush whatever it is
//! given. So changes wait in memory until the keeper hands them over, behind a sync of the log.

pub(crate) mod db;
pub(crate) mod locations;
mod view;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use rocksdb::{DB, WriteBatch};

pub use self::db::{Applied, MemoryBudget, Row};
use self::db::{Meta, Space};
pub use self::view::{Rows, Transaction, View};
use crate::codec::encode;
use crate::health::Health;
use crate::log::Witness;

pub(crate) struct State {
    pub db: Arc<DB>,
    memory: RwLock<Memory>,
}

#[derive(Default)]
struct Memory {
    health: Arc<Health>,
    rows: Space,
    applied: Applied,
    /// Whether whole entries have been applied since the last hand-over.
    has_changes: bool,
    /// Takes new changes.
    open: Changes,
    /// Older changes, on their way into RocksDB.
    leaving: Arc<Changes>,
}

#[derive(Default)]
pub(crate) struct Changes {
    rows: BTreeMap<Vec<u8>, Change>,
    /// By entry index, whether the payload is live.
    pub payloads: BTreeMap<u64, bool>,
}

#[derive(Default)]
struct Change {
    /// `None` deletes the row.
    value: Option<Vec<u8>>,
    /// Nothing older has the row, so deleting it only takes this change back.
    is_new: bool,
}

impl State {
    /// Also returns what the state knows of the log that it was built from.
    pub(crate) fn open(
        path: &Path,
        budget: &MemoryBudget,
        health: Arc<Health>,
    ) -> io::Result<(Self, Option<Witness>)> {
        let db = Arc::new(db::open(path, budget)?);
        let stored = db.get(Space::Meta.key(&[])).map_err(db::fault)?;
        let (mut memory, mut witness) = (Memory { health, ..Memory::default() }, None);
        if let Some(meta) = stored.as_deref().map(Meta::decode).transpose()? {
            let Meta { incarnation, rows, applied, log_records: records, .. } = meta;
            (memory.rows, memory.applied) = (rows, applied);
            witness = Some(Witness { incarnation, records, vote: None });
        }
        Ok((Self { db, memory: RwLock::new(memory) }, witness))
    }

    pub(crate) fn applied(&self) -> Applied {
        self.memory.read().applied.clone()
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        read(View::new(&self.db, &self.memory.read()))
    }

    pub(crate) fn apply<T>(
        &self,
        applied: Applied,
        change: impl FnOnce(&mut Transaction<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut memory = self.memory.write();
        let result = change(&mut Transaction::new(&self.db, &mut memory));
        // Half an entry's changes must never reach RocksDB. The log replays what is held back.
        memory.has_changes = result.is_ok();
        memory.applied = applied;
        result
    }

    /// Takes the changes made so far, if there are any. They stay visible until
    /// [`Self::finish_hand_over`].
    pub(crate) fn begin_hand_over(&self) -> Option<(Arc<Changes>, Applied)> {
        let mut memory = self.memory.write();
        if !std::mem::take(&mut memory.has_changes) {
            return None;
        }
        memory.leaving = Arc::new(std::mem::take(&mut memory.open));
        Some((Arc::clone(&memory.leaving), memory.applied.clone()))
    }

    /// Writes `changes` to RocksDB, in one batch with what `batch` holds already.
    pub(crate) fn finish_hand_over(
        &self,
        changes: &Changes,
        applied: Applied,
        log: Witness,
        mut batch: WriteBatch,
    ) -> io::Result<()> {
        let rows = self.memory.read().rows;
        for (key, change) in &changes.rows {
            match &change.value {
                Some(value) => batch.put(rows.key(key), value),
                None => batch.delete(rows.key(key)),
            }
        }
        put_meta(&mut batch, rows, applied, log);
        db::write(&self.db, batch)?;
        self.memory.write().leaving = Arc::default();
        Ok(())
    }

    /// Where the rows of a snapshot go until it is installed.
    pub(crate) fn staging_space(&self) -> Space {
        self.memory.read().rows.other_rows()
    }

    /// Replaces all rows with the staged ones. Every change must have been handed over.
    pub(crate) fn adopt_staged(&self, applied: Applied, log: Witness) -> io::Result<()> {
        let mut memory = self.memory.write();
        assert!(!memory.has_changes, "an entry was applied during an installation");
        let (old, new) = (memory.rows.all(), memory.rows.other_rows());
        let mut batch = WriteBatch::default();
        batch.delete_range(old.start, old.end);
        put_meta(&mut batch, new, applied.clone(), log);
        db::write(&self.db, batch)?;
        (memory.rows, memory.applied) = (new, applied);
        Ok(())
    }
}

fn put_meta(batch: &mut WriteBatch, rows: Space, applied: Applied, log: Witness) {
    let Witness { incarnation, records: log_records, .. } = log;
    let meta = Meta { format: Meta::FORMAT, incarnation, rows, applied, log_records };
    batch.put(Space::Meta.key(&[]), encode(&meta));
}
