//! Wins disk space back.

use std::io;
use std::time::Instant;

use itertools::Either::{Left, Right};
use itertools::Itertools;

use super::Keeper;
use crate::cleaner;
use crate::segment::{self, Kind, Payload, SegmentId};

impl Keeper {
    /// Frees the segments that nothing needs, after emptying those that little needs.
    pub(super) fn reclaim(&mut self, now: Instant) -> io::Result<()> {
        if self.kept.current().is_some_and(|open| self.ledger.live_bytes(open) == 0) {
            self.kept.close();
        }
        let first_needed = self.parts.log.first_needed_segment();
        let mut settled = self.parts.folder.segments();
        settled.retain(|&id, _| match id.kind {
            _ if self.pins.hold(id) => false,
            Kind::Log => id.number < first_needed,
            Kind::Kept => Some(id) != self.kept.current(),
        });

        let usage = settled.iter().map(|(&id, &len)| (id, self.ledger.live_bytes(id), len));
        let cleaned = self.cleaner.due(usage, now);
        for &id in &cleaned {
            self.clean(id)?;
        }
        // Otherwise the next checkpoint flushes, but an idle replica has no next checkpoint.
        let is_dead = |keeper: &Self, id| keeper.ledger.live_bytes(id) == 0;
        if cleaned.iter().any(|&id| is_dead(self, id)) {
            self.flush()?;
        }

        settled.retain(|&id, _| is_dead(self, id) && !self.ledger.is_unflushed(id));
        if !settled.is_empty() {
            drop(self.parts.reading.write());
        }
        settled.into_keys().try_for_each(|id| self.parts.folder.discard(id, now))
    }

    /// Whether any segment but those being written is mostly dead.
    pub(super) fn has_garbage(&self) -> bool {
        let folder = &self.parts.folder;
        let last = SegmentId { kind: Kind::Log, number: folder.last_number(Kind::Log) };
        let mut segments = folder.segments().into_iter();
        segments.any(|(id, len)| {
            let is_open = id == last || Some(id) == self.kept.current();
            !is_open && cleaner::is_mostly_dead(self.ledger.live_bytes(id), len)
        })
    }

    /// Copies the live payloads out of a segment. The damaged ones stay until they are mended.
    fn clean(&mut self, id: SegmentId) -> io::Result<()> {
        for portion in cleaner::portions(&cleaner::live_locations(&self.parts, id)?) {
            let places: Vec<_> = portion.iter().map(|&(_, place)| place).collect();
            let read = segment::read_unverified(&self.parts.folder, &places)?;
            let (whole, flawed): (Vec<_>, Vec<_>) =
                portion.iter().zip(read).partition_map(|(&(index, place), bytes)| {
                    let payload = Payload::verified(bytes, place.checksum);
                    payload.map_or(Right((index, place)), |payload| Left((index, payload)))
                });
            self.keep(whole)?;
            if self.parts.health.report(&self.parts.folder, &flawed).is_err() {
                self.cleaner.put_off(id);
            }
        }
        Ok(())
    }
}
