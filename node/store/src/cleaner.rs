//! Chooses segments to empty, and finds what still lives in them.
//!
//! Only segments that are more than half dead are emptied, so cleaning never writes more than it
//! frees.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use itertools::Itertools;

use crate::codec::is_damage;
use crate::log::Record;
use crate::segment::{FRAME_TARGET, Location, SegmentId, SegmentReader};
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
}

impl Cleaner {
    /// The segments to empty now, given each one's live bytes and length. The emptiest come first.
    pub(crate) fn due(
        &mut self,
        usage: impl Iterator<Item = (SegmentId, u64, u64)>,
        now: Instant,
    ) -> Vec<SegmentId> {
        let sparse = usage
            .filter(|&(_, live, len)| live > 0 && is_mostly_dead(live, len))
            .map(|(id, live, _)| (live, id, *self.sparse_since.get(&id).unwrap_or(&now)))
            .sorted()
            .collect_vec();
        self.sparse_since = sparse.iter().map(|&(_, id, since)| (id, since)).collect();
        let due = sparse.into_iter().filter(|(_, _, since)| now.duration_since(*since) >= PATIENCE);
        due.map(|(_, id, _)| id).take(SEGMENTS_PER_ROUND).collect()
    }

    /// Leaves a segment that could not be emptied until it may have been mended.
    pub(crate) fn put_off(&mut self, id: SegmentId) {
        self.sparse_since.remove(&id);
    }
}

/// The live payloads in a segment, in the order in which they lie there.
pub(crate) fn live_locations(parts: &Parts, id: SegmentId) -> io::Result<Vec<(u64, Location)>> {
    let (db, mut live) = (&parts.state.db, Vec::new());
    let listed = SegmentReader::open(&parts.folder, id)
        .and_then(|mut reader| reader.contents::<Record>(parts.folder.len(id)));
    let frames = match listed {
        Err(error) if is_damage(&error) => Vec::new(),
        listed => listed?.frames,
    };
    for (record, place) in frames.into_iter().flat_map(|frame| frame.records) {
        if let (Some(index), Some(place)) = (record.index(), place)
            && locations::get(db, index)? == Some(place)
        {
            live.push((index, place));
        }
    }
    // The listings only save a search of all locations.
    let found: u64 = live.iter().map(|&(_, place)| locations::size(place)).sum();
    if found < locations::live_bytes(db, id)? {
        live = locations::from(db, 0).filter_ok(|(_, place)| place.segment == id).try_collect()?;
        live.sort_by_key(|(_, place)| place.offset);
    }
    Ok(live)
}

/// `payloads`, a frame's worth at a time.
pub(crate) fn portions(
    mut payloads: &[(u64, Location)],
) -> impl Iterator<Item = &[(u64, Location)]> {
    std::iter::from_fn(move || {
        let mut size = 0;
        let fills_frame = |(_, place): &(u64, Location)| {
            size += place.len as usize;
            size >= FRAME_TARGET
        };
        let last = payloads.iter().position(fills_frame).or(payloads.len().checked_sub(1))?;
        payloads.split_off(..=last)
    })
}
