//! How RocksDB is set up, and what its keys mean.

use std::ops::Range;
use std::path::Path;
use std::{fs, io};

use bytes::Bytes;
use minicbor::{Decode, Encode};
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DB, DBCompressionType, DBRawIterator, ErrorKind,
    LogLevel, Options, ReadOptions, WriteBatch, WriteBufferManager, WriteOptions,
};

use crate::codec::{damaged, decode, too_new};
use crate::log::LogId;

/// The first byte of every key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[repr(u8)]
pub(crate) enum Space {
    /// The replicated rows lie in one of these two, and a snapshot arrives in the other.
    #[default]
    #[n(0)]
    RowsA = b'a',
    #[n(1)]
    RowsB = b'b',
    /// Entry index to the location of its payload, while that is live.
    #[n(2)]
    Locations = b'l',
    /// The one [`Meta`].
    #[n(3)]
    Meta = b'm',
    /// Segment to the size of the live payloads in it.
    #[n(4)]
    Usage = b'u',
}

impl Space {
    pub(crate) fn key(self, key: &[u8]) -> Vec<u8> {
        [&[self as u8], key].concat()
    }

    pub(crate) fn all(self) -> Range<Vec<u8>> {
        vec![self as u8]..vec![self as u8 + 1]
    }

    pub(crate) fn other_rows(self) -> Self {
        if self == Self::RowsA { Self::RowsB } else { Self::RowsA }
    }
}

/// How far the state has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Applied {
    #[n(0)]
    pub last: Option<LogId>,
    /// The caller's record of the group's members at that point.
    #[cbor(n(1), with = "crate::codec::shared_bytes")]
    pub membership: Bytes,
}

impl Applied {
    /// The index of the first entry that has not been applied.
    pub fn next_index(&self) -> u64 {
        self.last.map_or(0, |id| id.index + 1)
    }
}

/// Written in the same batch as the rows that it describes.
#[derive(Encode, Decode)]
pub(crate) struct Meta {
    #[n(0)]
    pub format: u32,
    /// That of the log whose segments the locations point into.
    #[n(1)]
    pub incarnation: u32,
    #[n(2)]
    pub rows: Space,
    #[n(3)]
    pub applied: Applied,
    /// How many records that log had synced.
    #[n(4)]
    #[cbor(default)]
    pub log_records: u64,
}

impl Meta {
    pub(crate) const FORMAT: u32 = 1;

    pub(crate) fn decode(stored: &[u8]) -> io::Result<Self> {
        match decode::<Self>(stored)? {
            meta if meta.format == Self::FORMAT => Ok(meta),
            Self { format, .. } => Err(too_new(format!(
                "the state has format {format}; this version reads {}",
                Self::FORMAT
            ))),
        }
    }
}

/// The memory that the RocksDB instances of all replicas on a node share.
#[derive(Clone)]
pub struct MemoryBudget {
    blocks: Cache,
    memtables: WriteBufferManager,
}

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        Self {
            blocks: Cache::new_lru_cache(bytes / 2),
            memtables: WriteBufferManager::new_write_buffer_manager(bytes / 2, false),
        }
    }
}

pub(super) fn open(path: &Path, budget: &MemoryBudget) -> io::Result<DB> {
    let mut blocks = BlockBasedOptions::default();
    blocks.set_block_cache(&budget.blocks);
    blocks.set_bloom_filter(10.0, false);
    // Otherwise indexes and filters take memory in proportion to the data.
    blocks.set_cache_index_and_filter_blocks(true);
    // In one piece, those of a file of small rows are larger than a shard of the cache, and every
    // lookup reads them anew.
    blocks.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    blocks.set_partition_filters(true);
    blocks.set_pin_top_level_index_and_filter(true);

    let mut options = Options::default();
    // A new database would delete the tables of one that has only lost the file CURRENT.
    let is_table = |file: fs::DirEntry| file.path().extension().is_some_and(|it| it == "sst");
    options.create_if_missing(!fs::read_dir(path).into_iter().flatten().flatten().any(is_table));
    options.set_block_based_table_factory(&blocks);
    options.set_write_buffer_manager(&budget.memtables);
    options.set_write_buffer_size(16 << 20);
    options.set_target_file_size_base(16 << 20);
    options.set_max_bytes_for_level_base(64 << 20);
    options.set_compression_type(DBCompressionType::Lz4);
    // A scan passes over deleted rows one by one, and compacting a hub deletes long stretches.
    options.add_compact_on_deletion_collector_factory(16 << 10, 8 << 10, 0.0);
    options.set_max_open_files(256);
    options.set_max_manifest_file_size(4 << 20);
    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(1 << 20);
    options.set_keep_log_file_num(2);
    DB::open(&options, path).map_err(fault)
}

/// Tells damage to RocksDB's files from a failure that may pass.
pub(crate) fn fault(error: rocksdb::Error) -> io::Error {
    // RocksDB has no codes for a file that is missing or unreadable.
    let signs = ["No such file or directory", "create_if_missing is false", "While pread"];
    if error.kind() == ErrorKind::Corruption || signs.iter().any(|it| error.as_ref().contains(it)) {
        return damaged(format!("the state is damaged: {error}"));
    }
    io::Error::other(error)
}

/// Checks about `budget` bytes of rows, from the key `from` on. Returns how much it read, and the
/// key with which to go on. It opens the files anew, as a restart would, since `db` answers from
/// its caches.
pub(crate) fn verify(db: &DB, from: &[u8], budget: u64) -> io::Result<(u64, Option<Vec<u8>>)> {
    const MAX_KEY: usize = 2048;
    let check = || {
        let (mut blocks, mut options) = (BlockBasedOptions::default(), Options::default());
        blocks.disable_cache();
        options.set_block_based_table_factory(&blocks);
        options.set_max_open_files(32);
        options.set_max_file_opening_threads(1);
        let files = DB::open_for_read_only(&options, db.path(), false)?;
        let (mut cursor, mut bytes) = (files.raw_iterator(), 0);
        cursor.seek(from);
        while let Some((key, value)) = cursor.item().filter(|_| bytes < budget) {
            bytes += (key.len() + value.len()) as u64;
            cursor.next();
        }
        cursor.status()?;
        Ok((bytes, cursor.key().map(|key| key[..key.len().min(MAX_KEY)].to_vec())))
    };
    db.disable_file_deletions().map_err(fault)?;
    let checked = check();
    db.enable_file_deletions().and(checked).map_err(fault)
}

/// Writes atomically, without RocksDB's own log: the Raft log replays what a crash loses.
pub(crate) fn write(db: &DB, batch: WriteBatch) -> io::Result<()> {
    let mut options = WriteOptions::default();
    options.disable_wal(true);
    db.write_opt(batch, &options).map_err(fault)
}

/// A key and its value.
pub type Row = (Vec<u8>, Vec<u8>);

/// The rows in `keys`, in order, without the first byte of each key. `open` makes the iterator, of
/// a database or of a snapshot.
pub(crate) fn scan<'a>(
    keys: Range<Vec<u8>>,
    open: impl FnOnce(ReadOptions) -> DBRawIterator<'a>,
) -> impl Iterator<Item = io::Result<Row>> {
    let mut options = ReadOptions::default();
    options.set_iterate_upper_bound(keys.end);
    let mut cursor = open(options);
    let mut start = Some(keys.start);
    // Moves only when asked to: the next row may lie behind many deleted ones.
    std::iter::from_fn(move || {
        match start.take() {
            Some(start) => cursor.seek(start),
            None if cursor.valid() => cursor.next(),
            None => return None,
        }
        let row = cursor.item().map(|(key, value)| (key[1..].to_vec(), value.to_vec()));
        cursor.status().map(|()| row).map_err(fault).transpose()
    })
}
