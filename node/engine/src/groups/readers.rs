//! Direct readers: streams that name a group without joining it. They follow Azure's rules.
//!
//! Any node may serve one, so they are counted here. That node renews the reader's seats for as long
//! as the stream lasts, and they expire if it dies.

use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::limits::MAX_DIRECT_READERS;
use tercet_model::{Error, ErrorKind, PartitionId, Result, Timestamp};

use super::{Change, GroupKey, ReaderStream, exists, not_owner, require_group};
use crate::budget::Budget;
use crate::table::{Table, TableMut};
use crate::timers::Timer;
use crate::{Effect, keys};

/// How long a reader keeps its seats without a renewal.
pub const READER_TIMEOUT: Duration = Duration::from_secs(6);
/// Sets the epoch that a reset gives direct readers apart from the one that it gives an owner. No
/// index reaches it, and JavaScript's numbers still hold the sum.
const AFTER_RESET: u64 = 1 << 52;

#[derive(Encode, Decode)]
pub(crate) struct Reader {
    #[n(0)]
    stream: u64,
    #[n(1)]
    partitions: Vec<PartitionId>,
    #[n(2)]
    renewed: Timestamp,
    /// The owner level that has evicted it, and where. The row stays until it expires, so that the
    /// reader cannot come back by resuming.
    #[n(3)]
    evicted_by: Option<(i64, PartitionId)>,
}

/// The direct readers of one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Seats {
    #[n(0)]
    pub readers: Vec<u64>,
    /// If there is one, there is one reader.
    #[n(1)]
    pub owner_level: Option<i64>,
}

/// The last time that a reader with an owner level took a partition, or that it was reset. It outlasts
/// the readers, since they may checkpoint at any later time.
#[derive(Encode, Decode)]
pub(crate) struct Takeover {
    #[n(0)]
    reader: Option<u64>,
    #[n(1)]
    epoch: u64,
}

/// The epoch under which a partition's present direct readers checkpoint.
pub fn reader_epoch(table: &dyn Table, group: GroupKey, partition: PartitionId) -> Result<u64> {
    Ok(keys::takeover(group, partition).get(table)?.map_or(0, |takeover| takeover.epoch))
}

pub fn seats(table: &dyn Table, group: GroupKey, partition: PartitionId) -> Result<Seats> {
    Ok(keys::seats(group, partition).get(table)?.unwrap_or_default())
}

/// Fails, with the reason to give the reader, once `stream` has lost its seats.
pub fn require_attached(table: &dyn Table, group: GroupKey, stream: ReaderStream) -> Result<()> {
    require_group(table, group)?;
    attached(table, group, stream).map(drop)
}

fn attached(table: &dyn Table, group: GroupKey, stream: ReaderStream) -> Result<Reader> {
    let reader = unless_evicted(table, group, stream.reader)?;
    reader.filter(|reader| reader.stream == stream.stream).ok_or_else(|| {
        Error::unavailable("the reader's place has expired, or has passed to its next stream")
    })
}

fn unless_evicted(table: &dyn Table, group: GroupKey, id: u64) -> Result<Option<Reader>> {
    match keys::reader(group, id).get(table)? {
        Some(Reader { evicted_by: Some((level, partition)), .. }) => Err(not_owner(format!(
            "a reader with owner level {level} has taken partition {partition}"
        ))),
        reader => Ok(reader),
    }
}

/// Takes a reader's seats away, and ends its stream.
fn unseat(
    table: &mut dyn TableMut,
    group: GroupKey,
    id: u64,
    reader: &mut Reader,
    effects: &mut Vec<Effect>,
) -> Result<()> {
    for partition in reader.partitions.drain(..) {
        let mut left = seats(table, group, partition)?;
        left.readers.retain(|&reader| reader != id);
        match left.readers.is_empty() {
            true => keys::seats(group, partition).delete(table),
            false => keys::seats(group, partition).put(table, &left),
        }
    }
    effects.push(Effect::PlaceChanged(group.hub, id));
    Ok(())
}

impl Change<'_> {
    pub(super) fn attach(
        &mut self,
        ReaderStream { reader: id, stream }: ReaderStream,
        partitions: Vec<PartitionId>,
        owner_level: Option<i64>,
    ) -> Result<()> {
        let (group, now) = (self.group, self.stamp.now);
        let earlier = unless_evicted(self.table, group, id)?;
        for &partition in &partitions {
            require_room(seats(self.table, group, partition)?, partition, id, owner_level)?;
        }

        match earlier {
            Some(mut earlier) => unseat(self.table, group, id, &mut earlier, self.effects)?,
            None => Timer::Reader(group, id).set(self.table, now + READER_TIMEOUT),
        }
        for &partition in &partitions {
            let mut readers = seats(self.table, group, partition)?.readers;
            if let Some(level) = owner_level {
                readers.drain(..).try_for_each(|other| self.evict(other, level, partition))?;
                let takeover = keys::takeover(group, partition);
                // A reader that resumes keeps its epoch.
                if takeover.get(self.table)?.is_none_or(|last| last.reader != Some(id)) {
                    takeover
                        .put(self.table, &Takeover { reader: Some(id), epoch: self.stamp.index });
                }
            }
            readers.push(id);
            keys::seats(group, partition).put(self.table, &Seats { readers, owner_level });
        }
        let reader = Reader { stream, partitions, renewed: now, evicted_by: None };
        keys::reader(group, id).put(self.table, &reader);
        Ok(())
    }

    pub(super) fn end_reader_epoch(&mut self, partition: PartitionId) {
        let takeover = Takeover { reader: None, epoch: AFTER_RESET + self.stamp.index };
        keys::takeover(self.group, partition).put(self.table, &takeover);
    }

    fn evict(&mut self, id: u64, level: i64, partition: PartitionId) -> Result<()> {
        let key = keys::reader(self.group, id);
        let mut reader = key.get(self.table)?.expect("a seated reader has a row");
        unseat(self.table, self.group, id, &mut reader, self.effects)?;
        let evicted_by = Some((level, partition));
        key.put(self.table, &Reader { evicted_by, renewed: self.stamp.now, ..reader });
        Ok(())
    }

    pub(super) fn renew(&mut self, stream: ReaderStream) -> Result<()> {
        let reader =
            Reader { renewed: self.stamp.now, ..attached(self.table, self.group, stream)? };
        keys::reader(self.group, stream.reader).put(self.table, &reader);
        Ok(())
    }

    pub(super) fn detach(&mut self, stream: ReaderStream) -> Result<()> {
        let mut reader = attached(self.table, self.group, stream)?;
        keys::reader(self.group, stream.reader).delete(self.table);
        unseat(self.table, self.group, stream.reader, &mut reader, self.effects)
    }
}

fn require_room(
    Seats { mut readers, owner_level: held }: Seats,
    partition: PartitionId,
    id: u64,
    owner_level: Option<i64>,
) -> Result<()> {
    readers.retain(|&reader| reader != id);
    match held.filter(|_| !readers.is_empty()) {
        Some(level) if owner_level < held => Err(not_owner(format!(
            "a reader with owner level {level} has partition {partition}; \
             give that level or a higher one to take it"
        ))),
        _ if owner_level.is_none() && readers.len() >= MAX_DIRECT_READERS => {
            let message = format!(
                "partition {partition} has {MAX_DIRECT_READERS} direct readers in this group, \
                 which is the limit; use another group"
            );
            Err(Error::new(ErrorKind::LimitReached, message))
        }
        _ => Ok(()),
    }
}

pub(crate) fn on_reader_due(
    table: &mut dyn TableMut,
    now: Timestamp,
    group: GroupKey,
    id: u64,
    budget: &mut Budget,
    effects: &mut Vec<Effect>,
) -> Result<()> {
    let Some(mut reader) = keys::reader(group, id).get(table)? else { return Ok(()) };
    let expiry = reader.renewed + READER_TIMEOUT;
    if expiry > now {
        Timer::Reader(group, id).set(table, expiry);
    } else if exists(table, group)? {
        budget.overspend(reader.partitions.len());
        keys::reader(group, id).delete(table);
        unseat(table, group, id, &mut reader, effects)?;
    }
    Ok(())
}
