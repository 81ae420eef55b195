//! The set of segment files, and their reuse.
//!
//! Writing over blocks that were written before needs no change to the file system's journal,
//! which makes each sync about a third faster. So dead log segments are kept as spares.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::buffer::AlignedBuffer;
use super::format::SegmentHeader;
use super::{Kind, SegmentId};
use crate::disk::{BLOCK, Disk, DiskFile};

const SPARE: &str = ".spare";
const MAX_SPARES: usize = 16;
/// A log that leaves a spare unused for this long is too slow to need it.
const SPARE_LIFETIME: Duration = Duration::from_secs(5);

pub(crate) struct Folder {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    segment_size: u64,
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    lengths: BTreeMap<SegmentId, u64>,
    /// Oldest first.
    spares: Vec<Spare>,
    /// The number of the segment that has the log's last synced frame, and where that ends.
    log_end: (u64, u64),
}

struct Spare {
    path: PathBuf,
    len: u64,
    since: Instant,
}

/// A segment that is open for writing.
pub(super) struct OpenSegment {
    pub id: SegmentId,
    pub header: SegmentHeader,
    pub file: Box<dyn DiskFile>,
    /// Where the next frame goes.
    pub end: u64,
    /// Blocks before this offset have been written at some time.
    pub worn_to: u64,
}

impl Folder {
    pub(crate) fn open(disk: Arc<dyn Disk>, path: PathBuf, segment_size: u64) -> io::Result<Self> {
        disk.create_folder(&path)?;
        let mut files = Files::default();
        for (name, len) in disk.list(&path)? {
            if let Some(id) = parse_name(&name) {
                files.lengths.insert(id, len);
            } else if name.ends_with(SPARE) {
                disk.remove(&path.join(name))?;
            }
        }
        // The last process may have died between naming a segment and syncing the folder.
        disk.sync_folder(&path)?;
        Ok(Self { disk, path, segment_size, files: Mutex::new(files) })
    }

    /// Every segment, in order, with its length.
    pub(crate) fn segments(&self) -> BTreeMap<SegmentId, u64> {
        self.files.lock().lengths.clone()
    }

    /// The highest number among the segments of `kind`; 0 if there are none.
    pub(crate) fn last_number(&self, kind: Kind) -> u64 {
        let ids = SegmentId { kind, number: 0 }..=SegmentId { kind, number: u64::MAX };
        self.files.lock().lengths.range(ids).next_back().map_or(0, |(id, _)| id.number)
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        let files = self.files.lock();
        files.lengths.values().chain(files.spares.iter().map(|spare| &spare.len)).sum()
    }

    /// 0 for a segment that is gone.
    pub(crate) fn len(&self, id: SegmentId) -> u64 {
        self.files.lock().lengths.get(&id).copied().unwrap_or(0)
    }

    pub(crate) fn contains(&self, id: SegmentId) -> bool {
        self.files.lock().lengths.contains_key(&id)
    }

    /// Where the log's last synced frame ends.
    pub(crate) fn log_end(&self) -> (SegmentId, u64) {
        let (number, end) = self.files.lock().log_end;
        (SegmentId { kind: Kind::Log, number }, end)
    }

    /// `None` if the file is missing.
    pub(super) fn open_file(&self, id: SegmentId) -> io::Result<Option<Box<dyn DiskFile>>> {
        unless_missing(self.disk.open(&self.path_of(id), false)).map_err(|it| self.blame(id, it))
    }

    /// Puts an empty file in the place of one that is missing, for its payloads to be mended in.
    pub(crate) fn open_or_replace(&self, id: SegmentId) -> io::Result<Box<dyn DiskFile>> {
        if let Some(file) = self.open_file(id)? {
            return Ok(file);
        }
        let file = self.disk.open(&self.path_of(id), true)?;
        self.disk.sync_folder(&self.path)?;
        self.files.lock().lengths.insert(id, 0);
        Ok(file)
    }

    /// Adds the segment's path to an error about it.
    pub(crate) fn blame(&self, id: SegmentId, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.path_of(id).display()))
    }

    /// Makes an empty segment, durably.
    pub(super) fn create(&self, id: SegmentId) -> io::Result<OpenSegment> {
        let is_log = id.kind == Kind::Log;
        let spare = if is_log { self.files.lock().spares.pop() } else { None };
        let (path, worn_to) = spare.map_or_else(|| (self.spare_path(id), 0), |s| (s.path, s.len));
        let file = self.disk.open(&path, true)?;
        // Kept segments are written in bulk and may stay small, so they grow as they go.
        let reserved = if is_log { self.segment_size } else { BLOCK as u64 };
        if worn_to < reserved {
            file.reserve(reserved)?;
        }
        let (salt, limit) = (rand::random(), self.segment_size);
        let header = SegmentHeader { number: id.number, salt, limit, is_mirrored: is_log };
        let mut blocks = AlignedBuffer::default();
        header.write(blocks.reset(header.end() as usize)?);
        file.write_all_at(&blocks, 0)?;
        file.sync()?;
        self.disk.rename(&path, &self.path_of(id))?;
        self.disk.sync_folder(&self.path)?;
        self.files.lock().lengths.insert(id, worn_to.max(reserved));
        Ok(OpenSegment { id, header, file, end: header.end(), worn_to })
    }

    /// Notes that a segment has been written up to `end`.
    pub(super) fn grew(&self, id: SegmentId, end: u64) {
        self.files.lock().lengths.entry(id).and_modify(|len| *len = end.max(*len));
    }

    /// Notes that a frame which ends at `end` is durable.
    pub(super) fn synced(&self, id: SegmentId, end: u64) {
        if id.kind == Kind::Log {
            self.files.lock().log_end = (id.number, end);
        }
    }

    /// Gives up a segment that nothing needs any more.
    pub(crate) fn discard(&self, id: SegmentId, now: Instant) -> io::Result<()> {
        let mut files = self.files.lock();
        let len = files.lengths.remove(&id).expect("only listed segments are discarded");
        let is_wanted = id.kind == Kind::Log && files.spares.len() < MAX_SPARES;
        drop(files);
        if !is_wanted {
            return unless_missing(self.disk.remove(&self.path_of(id))).map(drop);
        }
        let path = self.spare_path(id);
        if unless_missing(self.disk.rename(&self.path_of(id), &path))?.is_none() {
            return Ok(());
        }
        // Or a crash could show the spare's next content under its old name.
        self.disk.sync_folder(&self.path)?;
        self.files.lock().spares.push(Spare { path, len, since: now });
        Ok(())
    }

    /// Returns the space of spares that were not needed.
    pub(crate) fn remove_idle_spares(&self, now: Instant) -> io::Result<()> {
        let is_idle = |spare: &mut Spare| now.duration_since(spare.since) >= SPARE_LIFETIME;
        let idle: Vec<_> = self.files.lock().spares.extract_if(.., is_idle).collect();
        idle.iter().try_for_each(|spare| unless_missing(self.disk.remove(&spare.path)).map(drop))
    }

    pub(crate) fn path_of(&self, id: SegmentId) -> PathBuf {
        self.path.join(name_of(id))
    }

    fn spare_path(&self, id: SegmentId) -> PathBuf {
        self.path.join(name_of(id) + SPARE)
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn name_of(id: SegmentId) -> String {
    let extension = match id.kind {
        Kind::Log => "log",
        Kind::Kept => "kept",
    };
    format!("{:012}.{extension}", id.number)
}

fn parse_name(name: &str) -> Option<SegmentId> {
    let number = name.split_once('.')?.0.parse().ok()?;
    let candidates = [Kind::Log, Kind::Kept].map(|kind| SegmentId { kind, number });
    candidates.into_iter().find(|&id| name_of(id) == name)
}
