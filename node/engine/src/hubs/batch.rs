//! The row of a stored batch.

use std::ops::Range;

use minicbor::{Decode, Encode};
use tercet_model::{Offset, Timestamp};

use crate::Encoding;

/// About what a protocol adds to each run of events that it delivers.
const RUN_BYTES: u64 = 32;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct BatchRow {
    #[n(0)]
    pub first_offset: Offset,
    /// As it was produced. Compaction does not change it.
    #[n(1)]
    pub span: u32,
    #[n(2)]
    pub enqueued: Timestamp,
    #[n(3)]
    pub encoding: Encoding,
    /// The index of the entry that carried it.
    #[n(4)]
    pub payload: u64,
    #[n(5)]
    pub len: u32,
    /// If compaction has removed events, the runs that are left, counted from `first_offset`. The
    /// payload holds those alone.
    #[n(6)]
    pub kept: Option<Vec<Range<u32>>>,
    /// If it came compressed, its size otherwise. Reads go by that.
    #[n(7)]
    pub expanded_len: Option<u32>,
    /// The latest timestamp of any event in the partition up to here, unless that is `enqueued`.
    #[n(8)]
    pub latest_stamp: Option<Timestamp>,
}

impl BatchRow {
    pub fn end_offset(&self) -> Offset {
        self.first_offset + u64::from(self.span)
    }

    /// The offsets of the payload's events.
    pub fn runs(&self) -> impl Iterator<Item = Range<Offset>> {
        let whole = self.kept.is_none().then_some(0..self.span);
        let at = |position| self.first_offset + u64::from(position);
        self.kept.iter().flatten().cloned().chain(whole).map(move |run| at(run.start)..at(run.end))
    }

    pub fn event_count(&self) -> u64 {
        self.runs().map(|run| run.end - run.start).sum()
    }

    fn size(&self) -> u64 {
        self.expanded_len.unwrap_or(self.len).into()
    }

    /// About how many bytes it takes to deliver.
    pub(super) fn weight(&self) -> u64 {
        self.size() + RUN_BYTES * self.kept.as_ref().map_or(0, Vec::len) as u64
    }

    /// How far about `bytes` reach from `start`: at least one event, if there is any.
    pub(super) fn reach(&self, start: Offset, mut bytes: u64) -> Offset {
        let (events, len) = (self.event_count(), self.size());
        for run in self.runs().filter(|run| run.end > start) {
            let from = run.start.max(start);
            let end = run.end.min(from + (bytes * events / len).max(1));
            bytes = bytes.saturating_sub((end - from) * len / events + RUN_BYTES);
            if end < run.end || bytes == 0 {
                return end;
            }
        }
        self.end_offset()
    }
}
