//! The entries that have not been purged, in memory, with the payloads of the latest.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use super::record::LogId;
use crate::disk::BLOCK;
use crate::segment::{Location, Payload};

/// An entry without its payload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    pub id: LogId,
    pub body: Bytes,
    pub payload_len: Option<usize>,
}

impl Outline {
    /// What the entry counts for in budgets. Even a tiny one may take a block on disk, or keep a
    /// network buffer alive.
    pub fn weight(&self) -> u64 {
        (BLOCK + self.body.len() + self.payload_len.unwrap_or(0)) as u64
    }
}

pub(super) struct Slot {
    pub outline: Outline,
    pub cached: Option<Payload>,
    pub location: Option<Location>,
    /// The segment to which the entry has been synced.
    pub segment: Option<u64>,
    /// The weight of all entries pushed before this one.
    weight_before: u64,
}

#[derive(Default)]
pub(super) struct Entries {
    slots: VecDeque<Slot>,
    /// Entries before this index have no cached payload.
    cached_from: u64,
    total_weight: u64,
}

impl Entries {
    pub(super) fn first(&self) -> Option<&Slot> {
        self.slots.front()
    }

    pub(super) fn last(&self) -> Option<&Slot> {
        self.slots.back()
    }

    pub(super) fn get(&self, index: u64) -> Option<&Slot> {
        self.slots.get(self.position(index)).filter(|slot| slot.outline.id.index == index)
    }

    /// Those of `indexes` that are here.
    pub(super) fn range(&self, indexes: Range<u64>) -> impl Iterator<Item = &Slot> {
        let end = self.position(indexes.end);
        self.slots.range(self.position(indexes.start).min(end)..end)
    }

    /// Whether an entry with `index` can be pushed without leaving a hole.
    pub(super) fn accepts(&self, index: u64) -> bool {
        self.last().is_none_or(|last| last.outline.id.index + 1 == index)
    }

    pub(super) fn push(&mut self, outline: Outline, cached: Option<Payload>) {
        assert!(self.accepts(outline.id.index), "entry {:?} would leave a hole", outline.id);
        self.cached_from = self.cached_from.min(outline.id.index);
        let weight_before = self.total_weight;
        self.total_weight += outline.weight();
        self.slots.push_back(Slot {
            outline,
            cached,
            location: None,
            segment: None,
            weight_before,
        });
    }

    /// Notes where an entry was synced, unless it has been truncated meanwhile.
    pub(super) fn place(&mut self, id: LogId, segment: u64, location: Option<Location>) {
        let position = self.position(id.index);
        if let Some(slot) = self.slots.get_mut(position).filter(|slot| slot.outline.id == id) {
            (slot.segment, slot.location) = (Some(segment), location);
        }
    }

    pub(super) fn remove_from(&mut self, index: u64) {
        self.total_weight -= self.weight_from(index);
        self.slots.truncate(self.position(index));
    }

    pub(super) fn remove_before(&mut self, index: u64) {
        self.slots.drain(..self.position(index));
        if self.slots.len() < self.slots.capacity() / 8 {
            self.slots.shrink_to(self.slots.capacity() / 2);
        }
    }

    /// Drops the oldest cached payloads that are on disk, until the rest fits in `budget`.
    pub(super) fn evict(&mut self, budget: u64) {
        let start = self.position(self.cached_from);
        for slot in self.slots.range_mut(start..) {
            if slot.segment.is_none() || self.total_weight - slot.weight_before <= budget {
                break;
            }
            slot.cached = None;
            self.cached_from = slot.outline.id.index + 1;
        }
    }

    /// The weight of the entries from `index` on.
    pub(super) fn weight_from(&self, index: u64) -> u64 {
        let slot = self.slots.get(self.position(index));
        slot.map_or(0, |slot| self.total_weight - slot.weight_before)
    }

    /// The last entry that must go for the rest to fit in `budget`.
    pub(super) fn last_over(&self, budget: u64) -> Option<u64> {
        let over =
            self.slots.partition_point(|slot| self.total_weight - slot.weight_before > budget);
        Some(self.slots[over.checked_sub(1)?].outline.id.index)
    }

    /// How many slots lie before `index`.
    fn position(&self, index: u64) -> usize {
        let first = self.first().map_or(0, |slot| slot.outline.id.index);
        index.saturating_sub(first).min(self.slots.len() as u64) as usize
    }
}
