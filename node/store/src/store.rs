//! The parts of a replica's storage, put together.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

use crate::disk::Disk;
use crate::keeper::Keeper;
use crate::log::Log;
use crate::segment::{self, Excerpt, Folder, Location, Payload};
use crate::state::{Applied, MemoryBudget, State, Transaction, View, locations};

#[derive(Clone)]
pub struct Options {
    /// Holds the segments. RocksDB always uses the machine's own file system.
    pub disk: Arc<dyn Disk>,
    pub segment_size: u64,
    /// How much of the log's tail is served from memory.
    pub cache_bytes: u64,
    pub state_memory: MemoryBudget,
}

/// What an index refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// An entry that has not been purged, committed or not.
    Log,
    /// A payload that an applied entry kept.
    State,
}

/// What the store shares with its keeper.
pub(crate) struct Parts {
    pub folder: Arc<Folder>,
    pub log: Log,
    pub state: State,
    /// Shared from looking a location up until its bytes are read. Taking it alone waits out every
    /// reader that may know a location which has since been given up.
    pub reading: RwLock<()>,
    /// Earlier entries may have reached the state by snapshot, and the log may still hold others,
    /// never committed, in their places.
    pub applied_here_from: AtomicU64,
}

pub struct Store {
    pub(crate) parts: Arc<Parts>,
    pub(crate) keeper: Mutex<Keeper>,
    pub(crate) is_receiving_snapshot: AtomicBool,
    damage: OnceLock<String>,
}

impl Store {
    /// Opens the store in `path`, creating or recovering it.
    pub fn open(path: &Path, options: &Options) -> io::Result<Self> {
        let disk = Arc::clone(&options.disk);
        let folder = Arc::new(Folder::open(disk, path.join("segments"), options.segment_size)?);
        let log = Log::open(Arc::clone(&folder), options.cache_bytes)?;
        let state = State::open(&path.join("state"), &options.state_memory, log.incarnation())?;
        options.disk.sync_folder(path)?;
        let applied_here_from = state.applied().next_index().into();
        let parts =
            Arc::new(Parts { folder, log, state, reading: RwLock::new(()), applied_here_from });
        let keeper = Mutex::new(Keeper::new(Arc::clone(&parts))?);
        Ok(Self {
            parts,
            keeper,
            is_receiving_snapshot: AtomicBool::new(false),
            damage: OnceLock::new(),
        })
    }

    pub fn log(&self) -> &Log {
        &self.parts.log
    }

    pub fn applied(&self) -> Applied {
        self.parts.state.applied()
    }

    /// Reads rows. Blocks only for RocksDB's cache misses.
    pub fn read<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        self.parts.state.read(read)
    }

    /// Makes the changes of one appended entry, which brings the state to `applied`. Blocks only
    /// for RocksDB's cache misses. After an error the store must be opened again.
    pub fn apply<T>(
        &self,
        applied: Applied,
        change: impl FnOnce(&mut Transaction<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.parts.state.apply(applied, change)
    }

    /// The payloads with `indexes`, if all are in memory. Does not block.
    pub fn cached_payloads(&self, holder: Holder, indexes: &[u64]) -> Option<Vec<Payload>> {
        let in_log_from = self.in_log_from(holder);
        let cached = |&index| self.log().cached(index).filter(|_| index >= in_log_from);
        indexes.iter().map(cached).collect()
    }

    /// The payloads with `indexes`; `None` for one that `holder` no longer has.
    pub fn payloads(&self, holder: Holder, indexes: &[u64]) -> io::Result<Vec<Option<Payload>>> {
        let from_disk = |places: Vec<(usize, Location)>| {
            let places: Vec<_> = places.into_iter().map(|(_, place)| place).collect();
            segment::read_payloads(&self.parts.folder, &places)
        };
        self.gather(holder, indexes.iter().copied(), |_, payload| payload, from_disk)
    }

    /// Parts of payloads that the state has kept, if all are in memory. Does not block.
    pub fn cached_excerpts(&self, excerpts: &[Excerpt]) -> Option<Vec<Bytes>> {
        let indexes: Vec<_> = excerpts.iter().map(|excerpt| excerpt.index).collect();
        let payloads = self.cached_payloads(Holder::State, &indexes)?;
        Some(excerpts.iter().zip(&payloads).map(|(excerpt, payload)| excerpt.of(payload)).collect())
    }

    /// Parts of payloads, without reading the rest; `None` for one that the state no longer has.
    pub fn excerpts(&self, excerpts: &[Excerpt]) -> io::Result<Vec<Option<Bytes>>> {
        let from_disk = |places: Vec<(usize, Location)>| {
            let within: Vec<_> =
                places.iter().map(|&(at, place)| excerpts[at].within(place)).collect();
            let verify = |read: usize, bytes| excerpts[places[read].0].verified(bytes);
            segment::read_verified(&self.parts.folder, &within, verify)
        };
        let indexes = excerpts.iter().map(|excerpt| excerpt.index);
        self.gather(Holder::State, indexes, |at, payload| excerpts[at].of(&payload), from_disk)
    }

    /// Finds each payload, and has it read from where it is. Both readers get its position among
    /// `indexes`.
    fn gather<T>(
        &self,
        holder: Holder,
        indexes: impl Iterator<Item = u64>,
        from_memory: impl Fn(usize, Payload) -> T,
        from_disk: impl FnOnce(Vec<(usize, Location)>) -> io::Result<Vec<T>>,
    ) -> io::Result<Vec<Option<T>>> {
        let Parts { log, state, reading, .. } = &*self.parts;
        let _reading = reading.read();
        let (in_log_from, mut found, mut places) =
            (self.in_log_from(holder), Vec::new(), Vec::new());
        // A payload moves from the cache to the log's index to RocksDB, and is in the next place
        // before it leaves the last. Looking in that order cannot miss it.
        for (at, index) in indexes.enumerate() {
            let may_be_in_log = index >= in_log_from;
            found.push(log.cached(index).filter(|_| may_be_in_log).map(|it| from_memory(at, it)));
            if found[at].is_none() {
                let mut place = log.location(index).filter(|_| may_be_in_log);
                if place.is_none() && holder == Holder::State {
                    place = locations::get(&state.db, index)?;
                }
                places.extend(place.map(|place| (at, place)));
            }
        }
        let positions: Vec<_> = places.iter().map(|&(at, _)| at).collect();
        let read = from_disk(places).inspect_err(|error| {
            if error.kind() == io::ErrorKind::InvalidData {
                self.damage.get_or_init(|| error.to_string());
            }
        });
        positions.into_iter().zip(read?).for_each(|(at, read)| found[at] = Some(read));
        Ok(found)
    }

    /// Makes the state durable, and returns how far the log may now be purged.
    pub fn checkpoint(&self) -> io::Result<Applied> {
        self.keeper.lock().checkpoint()
    }

    /// Does a round of upkeep: moves recent changes to RocksDB, frees dead segments and empties a
    /// few mostly dead ones. Call it several times a second.
    ///
    /// Returns whether there is space to win back, which may take a checkpoint and a purge.
    pub fn maintain(&self, now: Instant) -> io::Result<bool> {
        self.keeper.lock().maintain(now)
    }

    /// The first damaged payload that a read has met since the store was opened.
    pub fn damage(&self) -> Option<&str> {
        self.damage.get().map(String::as_str)
    }

    /// The size of the segment files.
    pub fn disk_bytes(&self) -> u64 {
        self.parts.folder.disk_bytes()
    }

    fn in_log_from(&self, holder: Holder) -> u64 {
        match holder {
            Holder::Log => 0,
            Holder::State => self.parts.applied_here_from.load(Ordering::Acquire),
        }
    }
}
