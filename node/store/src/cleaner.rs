//! Chooses segments to empty, and finds what still lives in them.
//!
//! Only segments that are more than half dead are emptied, so cleaning never writes more than it
//! frees.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

use itertools::{Either, Itertools};

use crate::log::Record;
use crate::segment::{self, FRAME_TARGET, Location, Payload, SegmentId, SegmentReader};
use crate::state::locations;
use crate::store::Parts;

/// Retention usually kills the rest of a half-dead segment soon, which saves copying it.
const PATIENCE: Duration = Duration::from_secs(10);
/// Bounds how long cleaning holds up the rest of the upkeep, and its share of the disk.
const SEGMENTS_PER_ROUND: usize = 4;

pub(crate) fn is_mostly_dead(live_bytes: u64, len: u64) -> bool {
    live_bytes < len / 2
}

#[derive(Default)]
pub(crate) struct Cleaner {
    sparse_since: BTreeMap<SegmentId, Instant>,
    unreadable: BTreeSet<SegmentId>,
}

impl Cleaner {
    /// The segments to empty now, given each one's live bytes and length. The emptiest come first.
    pub(crate) fn due(
        &mut self,
        usage: impl Iterator<Item = (SegmentId, u64, u64)>,
        now: Instant,
    ) -> Vec<SegmentId> {
        let sparse = usage
            .filter(|&(id, live, len)| {
                live > 0 && is_mostly_dead(live, len) && !self.unreadable.contains(&id)
            })
            .map(|(id, live, _)| (live, id, *self.sparse_since.get(&id).unwrap_or(&now)))
            .sorted()
            .collect_vec();
        self.sparse_since = sparse.iter().map(|&(_, id, since)| (id, since)).collect();
        let due = sparse.into_iter().filter(|(_, _, since)| now.duration_since(*since) >= PATIENCE);
        due.map(|(_, id, _)| id).take(SEGMENTS_PER_ROUND).collect()
    }

    /// Leaves a segment that could not be emptied to die by itself.
    pub(crate) fn give_up(&mut self, id: SegmentId) {
        self.unreadable.insert(id);
    }
}

/// The live payloads in a segment, a frame's worth at a time.
pub(crate) fn survivors(
    parts: &Parts,
    id: SegmentId,
) -> impl Iterator<Item = io::Result<Vec<(u64, Payload)>>> {
    let mut live = match live_locations(parts, id) {
        Ok(live) => live.into_iter(),
        Err(error) => return Either::Left(std::iter::once(Err(error))),
    };
    Either::Right(std::iter::from_fn(move || {
        let mut size = 0;
        let (indexes, places): (Vec<_>, Vec<_>) = live
            .by_ref()
            .take_while_inclusive(|(_, place)| {
                size += place.len as usize;
                size < FRAME_TARGET
            })
            .unzip();
        let read = || segment::read_payloads(&parts.folder, &places);
        (!places.is_empty()).then(|| Ok(indexes.into_iter().zip(read()?).collect()))
    }))
}

fn live_locations(parts: &Parts, id: SegmentId) -> io::Result<Vec<(u64, Location)>> {
    let frames = SegmentReader::open(&parts.folder, id)?.frames::<Record>()?;
    let mut live = Vec::new();
    for (record, place) in frames.into_iter().flat_map(|frame| frame.records) {
        if let (Some(index), Some(place)) = (record.index(), place)
            && locations::get(&parts.state.db, index)? == Some(place)
        {
            live.push((index, place));
        }
    }
    Ok(live)
}
