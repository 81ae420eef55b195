//! Where this replica's live payloads lie, and so how much of each segment is live. None of it is
//! replicated.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use rocksdb::{DB, WriteBatch};

use super::db::{self, Row, Space};
use crate::codec::{damaged, decode, encode};
use crate::segment::{Location, SegmentId};

/// At least what a payload's record takes in a kept segment. Left out of the totals, it would make
/// a segment of tiny payloads look mostly dead however often it was cleaned.
const RECORD_BYTES: u64 = 32;

pub(crate) fn get(db: &DB, index: u64) -> io::Result<Option<Location>> {
    let stored = db.get_pinned(key(index)).map_err(db::fault)?;
    stored.map(|stored| decode(&stored)).transpose()
}

/// The highest index that has a location.
pub(crate) fn last_index(db: &DB) -> io::Result<Option<u64>> {
    let mut cursor = db.raw_iterator();
    cursor.seek_for_prev(key(u64::MAX));
    cursor.status().map_err(db::fault)?;
    let index = cursor.key().and_then(|key| key.strip_prefix(&[Space::Locations as u8]));
    index.map(parse_index).transpose()
}

/// The locations from `index` on.
pub(crate) fn from(db: &DB, index: u64) -> impl Iterator<Item = io::Result<(u64, Location)>> {
    db::scan(keys_from(index), |options| db.raw_iterator_opt(options)).map(parse)
}

/// The size of the live payloads in `segment`.
pub(crate) fn live_bytes(db: &DB, segment: SegmentId) -> io::Result<u64> {
    let stored = db.get_pinned(usage_key(segment)).map_err(db::fault)?;
    stored.map_or(Ok(0), |stored| decode(&stored))
}

/// What a payload counts for in its segment's total.
pub(crate) fn size(location: Location) -> u64 {
    u64::from(location.len) + RECORD_BYTES
}

/// The keys of the locations from `index` on; [`parse`] reads their rows.
pub(crate) fn keys_from(index: u64) -> Range<Vec<u8>> {
    key(index)..Space::Locations.all().end
}

pub(crate) fn parse(row: io::Result<Row>) -> io::Result<(u64, Location)> {
    let (key, value) = row?;
    Ok((parse_index(&key)?, decode(&value)?))
}

fn key(index: u64) -> Vec<u8> {
    Space::Locations.key(&index.to_be_bytes())
}

fn usage_key(segment: SegmentId) -> Vec<u8> {
    Space::Usage.key(&encode(&segment))
}

fn parse_index(key: &[u8]) -> io::Result<u64> {
    key.try_into().map(u64::from_be_bytes).map_err(|_| damaged("a location's key is damaged"))
}

/// The only writer of locations, which keeps each segment's total in step with them.
pub(crate) struct Ledger {
    db: Arc<DB>,
    live_bytes: BTreeMap<SegmentId, u64>,
    /// Segments whose totals have changed since RocksDB last flushed.
    unflushed: BTreeSet<SegmentId>,
}

impl Ledger {
    pub(crate) fn load(db: Arc<DB>) -> io::Result<Self> {
        let parse = |(key, value): Row| Ok((decode(&key)?, decode(&value)?));
        let rows = db::scan(Space::Usage.all(), |options| db.raw_iterator_opt(options));
        let live_bytes = rows.map(|row| parse(row?)).collect::<io::Result<_>>()?;
        Ok(Self { db, live_bytes, unflushed: BTreeSet::new() })
    }

    /// The batch that gives each index its new location, or none. It must be written before the
    /// next one is made.
    pub(crate) fn relocate(
        &mut self,
        changes: impl IntoIterator<Item = (u64, Option<Location>)>,
    ) -> io::Result<WriteBatch> {
        let mut batch = WriteBatch::default();
        let mut touched = BTreeSet::new();
        for (index, new) in changes {
            if let Some(old) = get(&self.db, index)? {
                *self.live_bytes.entry(old.segment).or_default() -= size(old);
                touched.insert(old.segment);
                batch.delete(key(index));
            }
            if let Some(new) = new {
                *self.live_bytes.entry(new.segment).or_default() += size(new);
                touched.insert(new.segment);
                batch.put(key(index), encode(&new));
            }
        }
        for &segment in &touched {
            let key = usage_key(segment);
            match self.live_bytes(segment) {
                0 => {
                    self.live_bytes.remove(&segment);
                    batch.delete(key);
                }
                bytes => batch.put(key, encode(&bytes)),
            }
        }
        self.unflushed.append(&mut touched);
        Ok(batch)
    }

    pub(crate) fn live_bytes(&self, segment: SegmentId) -> u64 {
        self.live_bytes.get(&segment).copied().unwrap_or(0)
    }

    pub(crate) fn live_segments(&self) -> impl Iterator<Item = SegmentId> {
        self.live_bytes.keys().copied()
    }

    /// Whether a crash would bring back a different total for `segment`.
    pub(crate) fn is_unflushed(&self, segment: SegmentId) -> bool {
        self.unflushed.contains(&segment)
    }

    pub(crate) fn flushed(&mut self) {
        self.unflushed.clear();
    }
}
