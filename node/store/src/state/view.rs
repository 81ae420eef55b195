//! Reading and changing rows.

use std::borrow::Cow;
use std::io;
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;

use itertools::{EitherOrBoth, Itertools};
use rocksdb::DB;

use super::db::{self, Row};
use super::{Changes, Memory};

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
        let Memory { rows, open, leaving, .. } = self.memory;
        match open.rows.get(key).or_else(|| leaving.rows.get(key)) {
            Some(changed) => Ok(changed.as_deref().map(Cow::Borrowed)),
            None => Ok(self.db.get(rows.key(key)).map_err(io::Error::other)?.map(Cow::Owned)),
        }
    }

    pub fn scan(self, keys: Range<Vec<u8>>) -> Rows<'a> {
        let Memory { rows, open, leaving, .. } = self.memory;
        let stored =
            db::scan(rows.key(&keys.start)..rows.key(&keys.end), |o| self.db.raw_iterator_opt(o));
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
        EitherOrBoth::Right((key, value)) | EitherOrBoth::Both(_, (key, value)) => {
            Some(Ok((key.clone(), value.clone()?)))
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
        self.memory.open.rows.insert(key, Some(value));
    }

    pub fn delete(&mut self, key: Vec<u8>) {
        self.memory.open.rows.insert(key, None);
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
