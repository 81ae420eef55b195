//! Snapshots: the rows, the indexes of the live payloads, and those payloads that the receiver
//! lacks.
//!
//! Payloads travel in the order of their indexes and are stored as they come, so a transfer that
//! breaks off resumes where it stopped.
//!
//! A snapshot pins no segment. A payload that the sender releases during the transfer is left out.
//! The receiver then has a row without its payload until it applies the same release, which is
//! committed already, and which it must have applied before it can serve a read that began later.
//! Only a backup's snapshot is [pinned](OutgoingSnapshot::pinned), and has every payload.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use itertools::Itertools;
use roaring::RoaringTreemap;
use rocksdb::{DB, Snapshot, WriteBatch};

use crate::pins::Pin;
use crate::segment::{self, Payload};
use crate::state::db::{self, Meta, Space};
use crate::state::{Applied, Row, locations};
use crate::store::{Holder, Store};

const CHUNK_BYTES: usize = 2 << 20;
/// What an index or a row counts for in a chunk, beyond its content.
const ITEM_BYTES: usize = 128;

/// A part of a snapshot.
#[derive(Debug, Default)]
pub struct Chunk {
    pub live: Vec<u64>,
    pub payloads: Vec<(u64, Payload)>,
    pub rows: Vec<Row>,
}

self_cell::self_cell!(
    struct Frozen {
        owner: Arc<DB>,
        #[covariant]
        dependent: Snapshot,
    }
);

/// The state at one moment, read chunk by chunk.
pub struct OutgoingSnapshot {
    store: Arc<Store>,
    frozen: Frozen,
    applied: Applied,
    locations_left: Option<Range<Vec<u8>>>,
    rows: Space,
    rows_left: Option<Range<Vec<u8>>>,
    pin: Option<Pin>,
}

impl OutgoingSnapshot {
    /// Freezes the state as RocksDB has it; `None` if nothing has reached RocksDB.
    pub fn new(store: Arc<Store>) -> io::Result<Option<Self>> {
        let frozen = Frozen::new(Arc::clone(&store.parts.state.db), |db| db.snapshot());
        let stored = frozen.borrow_dependent().get(Space::Meta.key(&[]));
        let meta = stored.map_err(db::fault)?.as_deref().map(Meta::decode).transpose()?;
        Ok(meta.map(|Meta { rows, applied, .. }| Self {
            store,
            frozen,
            applied,
            locations_left: Some(locations::keys_from(0)),
            rows,
            rows_left: Some(rows.all()),
            pin: None,
        }))
    }

    /// Makes the state durable, and freezes exactly what is.
    pub fn of_checkpoint(store: Arc<Store>) -> io::Result<Option<Self>> {
        let mut keeper = store.keeper.lock();
        keeper.checkpoint()?;
        Self::new(Arc::clone(&store))
    }

    /// Freezes all that has been applied, and keeps its payloads whatever is released later.
    pub fn pinned(store: Arc<Store>) -> io::Result<Option<Self>> {
        let mut keeper = store.keeper.lock();
        let pin = Some(keeper.pin()?);
        Ok(Self::new(Arc::clone(&store))?.map(|snapshot| Self { pin, ..snapshot }))
    }

    /// About the size of the payloads that are pinned.
    pub fn pinned_bytes(&self) -> u64 {
        self.pin.as_ref().map_or(0, |pin| pin.live_bytes)
    }

    pub fn applied(&self) -> &Applied {
        &self.applied
    }

    /// The next chunk for a receiver that has the payloads before `lacks_from`. After an error, the
    /// next call tries the same chunk.
    pub fn next_chunk(&mut self, lacks_from: u64) -> io::Result<Option<Chunk>> {
        let chunk = match (self.locations_left.clone(), self.rows_left.clone()) {
            (Some(keys), _) => self.payload_chunk(keys, lacks_from),
            (None, Some(keys)) => self.row_chunk(keys),
            (None, None) => return Ok(None),
        };
        chunk.map(Some).map_err(|error| self.store.parts.health.vital(error))
    }

    fn payload_chunk(&mut self, keys: Range<Vec<u8>>, lacks_from: u64) -> io::Result<Chunk> {
        let frozen = self.frozen.borrow_dependent();
        let (mut live, mut places, mut size, mut left) = (Vec::new(), Vec::new(), 0, None);
        for row in db::scan(keys, |options| frozen.raw_iterator_opt(options)) {
            let (index, location) = locations::parse(row)?;
            // Later ones came with a snapshot that this replica never installed.
            if index >= self.applied.next_index() {
                break;
            } else if size >= CHUNK_BYTES {
                left = Some(locations::keys_from(index));
                break;
            }
            live.push(index);
            places.extend((index >= lacks_from).then_some(location));
            size += ITEM_BYTES + if index >= lacks_from { location.len as usize } else { 0 };
        }
        let lacking = &live[live.partition_point(|&index| index < lacks_from)..];
        let mut found = self.store.payloads(Holder::State, lacking)?;
        for (payload, place) in found.iter_mut().zip(places) {
            if payload.is_none() && self.pin.is_some() {
                let bytes = segment::read_unverified(&self.store.parts.folder, &[place])?.remove(0);
                // No replica needs it any more, so none would mend it.
                let lost = || io::Error::other("a payload was damaged and has been released since");
                *payload = Some(Payload::verified(bytes, place.checksum).ok_or_else(lost)?);
            }
        }
        let found = lacking.iter().zip(found);
        let payloads = found.filter_map(|(&index, payload)| Some((index, payload?))).collect();
        self.locations_left = left;
        Ok(Chunk { live, payloads, rows: Vec::new() })
    }

    fn row_chunk(&mut self, keys: Range<Vec<u8>>) -> io::Result<Chunk> {
        let frozen = self.frozen.borrow_dependent();
        let (mut rows, mut size, mut left) = (Vec::new(), 0, None);
        for row in db::scan(keys, |options| frozen.raw_iterator_opt(options)) {
            let (key, value) = row?;
            if size >= CHUNK_BYTES {
                left = Some(self.rows.key(&key)..self.rows.all().end);
                break;
            }
            size += ITEM_BYTES + key.len() + value.len();
            rows.push((key, value));
        }
        self.rows_left = left;
        Ok(Chunk { rows, ..Chunk::default() })
    }
}

/// A snapshot on its way in. Until it is installed, the replica's state is untouched.
pub struct IncomingSnapshot {
    store: Arc<Store>,
    rows: Space,
    live: RoaringTreemap,
}

impl IncomingSnapshot {
    /// Returns `None` while another snapshot is on its way in.
    pub fn begin(store: Arc<Store>) -> io::Result<Option<Self>> {
        if store.is_receiving_snapshot.swap(true, Ordering::AcqRel) {
            return Ok(None);
        }
        let rows = store.parts.state.staging_space();
        let incoming = Self { store, rows, live: RoaringTreemap::new() };
        let mut batch = WriteBatch::default();
        batch.delete_range(rows.all().start, rows.all().end);
        db::write(incoming.db(), batch)?;
        Ok(Some(incoming))
    }

    /// The index before which this replica has every live payload.
    pub fn lacks_from(&self) -> io::Result<u64> {
        let received = locations::last_index(self.db())?.map_or(0, |index| index + 1);
        Ok(received.max(self.store.applied().next_index()))
    }

    pub fn add(&mut self, chunk: Chunk) -> io::Result<()> {
        self.live.extend(chunk.live);
        self.store.keeper.lock().receive(chunk.payloads)?;
        let mut batch = WriteBatch::default();
        chunk.rows.into_iter().for_each(|(key, value)| batch.put(self.rows.key(&key), value));
        db::write(self.db(), batch)
    }

    /// Makes room for the rest of the snapshot, by letting go now of what `chunk` and those before it
    /// show to have been released.
    pub fn make_room(&mut self, chunk: &Chunk) -> io::Result<()> {
        self.live.extend(chunk.live.iter().copied());
        self.store.keeper.lock().release(self.dead_before(self.live.max().unwrap_or(0)))
    }

    /// Replaces the state with the snapshot, atomically and durably. All chunks must have been
    /// added, and no entry may be applied meanwhile.
    pub fn install(self, applied: Applied) -> io::Result<()> {
        let dead = self.dead_before(applied.next_index());
        self.store.keeper.lock().install(applied, dead)
    }

    /// Finds, a portion at a time, the payloads that this replica has and the snapshot has not.
    fn dead_before(&self, end: u64) -> impl FnMut() -> io::Result<Option<Vec<u64>>> {
        let mut next_index = 0;
        move || {
            let indexes = locations::from(self.db(), next_index).map_ok(|(index, _)| index);
            let mut indexes: Vec<u64> = indexes.take(CHUNK_BYTES / ITEM_BYTES).try_collect()?;
            let Some(last) = indexes.last() else { return Ok(None) };
            next_index = last + 1;
            indexes.retain(|&index| index < end && !self.live.contains(index));
            Ok(Some(indexes))
        }
    }

    fn db(&self) -> &DB {
        &self.store.parts.state.db
    }
}

impl Drop for IncomingSnapshot {
    fn drop(&mut self) {
        self.store.is_receiving_snapshot.store(false, Ordering::Release);
    }
}
