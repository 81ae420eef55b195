//! The parts of a replica's storage, put together.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use rocksdb::properties::TOTAL_SST_FILES_SIZE;

use crate::disk::Disk;
use crate::health::Health;
use crate::keeper::Keeper;
use crate::log::{Evidence, Log, LogId};
use crate::scrub::Progress;
use crate::segment::{Folder, Note};
use crate::state::{Applied, MemoryBudget, State, Transaction, View};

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
    pub health: Arc<Health>,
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
    pub(crate) scrubbed: Mutex<Note<Progress>>,
}

impl Store {
    /// Opens the store in `path`, creating or recovering it. If it fails for
    /// [damage](crate::is_damage), it has destroyed nothing.
    pub fn open(path: &Path, options: &Options) -> io::Result<Self> {
        let disk = Arc::clone(&options.disk);
        let folder = Arc::new(Folder::open(disk, path.join("segments"), options.segment_size)?);
        let health = Arc::<Health>::default();
        let (state, built_from) =
            State::open(&path.join("state"), &options.state_memory, Arc::clone(&health))?;
        let witness = Note::open(&*options.disk, &path.join("witness"))?;
        let scrubbed = Mutex::new(Note::open(&*options.disk, &path.join("scrubbed"))?);
        let witnesses = built_from.into_iter().chain(witness.get().copied()).collect();
        let evidence = Evidence { witnesses, needed_from: state.applied().next_index() };
        let log = Log::open(Arc::clone(&folder), &evidence, options.cache_bytes)?;
        options.disk.sync_folder(path)?;
        let (reading, applied_here_from) = (RwLock::new(()), evidence.needed_from.into());
        let parts = Arc::new(Parts { folder, log, state, health, reading, applied_here_from });
        let keeper = Mutex::new(Keeper::new(Arc::clone(&parts), witness)?);
        Ok(Self { parts, keeper, is_receiving_snapshot: AtomicBool::new(false), scrubbed })
    }

    /// The last entry of the log in `path`, if it is the state alone that keeps the store from opening.
    pub fn log_end(path: &Path, options: &Options) -> io::Result<Option<LogId>> {
        if State::open(&path.join("state"), &options.state_memory, Arc::default()).is_ok() {
            return Ok(None);
        }
        let disk = Arc::clone(&options.disk);
        let folder = Arc::new(Folder::open(disk, path.join("segments"), options.segment_size)?);
        let witnesses = Note::open(&*options.disk, &path.join("witness"))?.get().copied();
        let evidence = Evidence { witnesses: witnesses.into_iter().collect(), needed_from: 0 };
        Ok(Log::open(folder, &evidence, 0)?.last())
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

    /// Describes the damage that has been found and not mended.
    pub fn damage(&self) -> Option<String> {
        let flaws = || self.parts.health.describe_flaws(&self.parts.folder);
        self.ruin().map(str::to_owned).or_else(flaws)
    }

    /// Whether [`Self::flaws`] or [`Self::scrub_suspect`] may find something. Does not block.
    pub fn needs_mending(&self) -> bool {
        let findings = self.parts.health.findings.lock();
        !findings.flaws.is_empty() || !findings.suspects.is_empty()
    }

    /// Damage that cannot be mended, even if the store can still go on for a while.
    pub fn ruin(&self) -> Option<&str> {
        self.parts.health.ruin.get().map(String::as_str)
    }

    /// In how many places damage has been mended since the store was opened.
    pub fn mended(&self) -> u64 {
        self.parts.health.findings.lock().mended
    }

    /// The size of the segment files.
    pub fn disk_bytes(&self) -> u64 {
        self.parts.folder.disk_bytes()
    }

    /// The size of RocksDB's tables.
    pub fn state_bytes(&self) -> u64 {
        let size = self.parts.state.db.property_int_value(TOTAL_SST_FILES_SIZE);
        size.ok().flatten().unwrap_or(0)
    }
}
