//! Reading and changing rows.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::io;
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;

use itertools::{EitherOrBoth, Itertools};
use rocksdb::DB;

use super::db::{self, Row};
use super::{Change, Changes, Memory};

/// Rows in the order of their keys.
pub type Rows<'a> = Box<dyn Iterator<Item = io::Result<Row>> + 'a>;

/// The rows as of one applied entry. Nothing is applied while a view exists.
#[derive(Clone, Copy)]
pub struct View<'a> {
    db: &'a DB,
    memory: &'a Memory,
}

impl<'a> View<'a> {
    pub(super) fn new(db: &'a DB, memory: &'a Memory) -> Self {
        Self { db, memory }
    }

    pub fn get(self, key: &[u8]) -> io::Result<Option<Cow<'a, [u8]>>> {
        let Memory { rows, open, leaving, health, .. } = self.memory;
        match open.rows.get(key).or_else(|| leaving.rows.get(key)) {
            Some(changed) => Ok(changed.value.as_deref().map(Cow::Borrowed)),
            None => match self.db.get(rows.key(key)) {
                Ok(stored) => Ok(stored.map(Cow::Owned)),
                Err(error) => Err(health.vital(db::fault(error))),
            },
        }
    }

    pub fn scan(self, keys: Range<Vec<u8>>) -> Rows<'a> {
        let Memory { rows, open, leaving, health, .. } = self.memory;
        let stored =
            db::scan(rows.key(&keys.start)..rows.key(&keys.end), |o| self.db.raw_iterator_opt(o));
        let stored = stored.map(|row| row.map_err(|error| health.vital(error)));
        Box::new(changed(changed(stored, leaving, &keys), open, &keys))
    }
}

/// `older` with `changes` laid over it.
fn changed<'a, Older: Iterator<Item = io::Result<Row>>>(
    older: Older,
    changes: &'a Changes,
    keys: &Range<Vec<u8>>,
) -> impl Iterator<Item = io::Result<Row>> + use<'a, Older> {
    let newer = changes.rows.range::<[u8], _>((Included(&*keys.start), Excluded(&*keys.end)));
    let order = |old: &io::Result<Row>, new: &(&Vec<u8>, _)| {
        old.as_ref().map_or(std::cmp::Ordering::Less, |(key, _)| key.cmp(new.0))
    };
    older.merge_join_by(newer, order).filter_map(|pair| match pair {
        EitherOrBoth::Left(row) => Some(row),
        EitherOrBoth::Right((key, change)) | EitherOrBoth::Both(_, (key, change)) => {
            change.value.clone().map(|value| Ok((key.clone(), value)))
        }
    })
}

/// The changes of one entry. Readers see all of them or none.
pub struct Transaction<'a> {
    db: &'a DB,
    memory: &'a mut Memory,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(db: &'a DB, memory: &'a mut Memory) -> Self {
        Self { db, memory }
    }

    /// The rows with this transaction's changes.
    pub fn view(&self) -> View<'_> {
        View::new(self.db, self.memory)
    }

    pub fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.memory.open.rows.entry(key).or_default().value = Some(value);
    }

    /// Puts a row that must be absent. If it is deleted before the next hand-over, as a busy queue's
    /// rows are, RocksDB sees neither the row nor its deletion.
    pub fn insert(&mut self, key: Vec<u8>, value: Vec<u8>) {
        debug_assert!(!matches!(self.view().get(&key), Ok(Some(_))), "the row {key:?} exists");
        let new = Change { value: None, is_new: true };
        self.memory.open.rows.entry(key).or_insert(new).value = Some(value);
    }

    pub fn delete(&mut self, key: Vec<u8>) {
        match self.memory.open.rows.entry(key) {
            Entry::Occupied(change) if change.get().is_new => drop(change.remove()),
            change => change.or_default().value = None,
        }
    }

    /// Keeps the payload of the entry being applied, which has `index`, after the entry is purged.
    pub fn keep_payload(&mut self, index: u64) {
        self.memory.open.payloads.insert(index, true);
    }

    /// Lets go of a kept payload, for good.
    pub fn release_payload(&mut self, index: u64) {
        self.memory.open.payloads.insert(index, false);
    }
}
