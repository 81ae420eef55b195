//! When passes are due, and reading what they leave.

use std::ops::Range;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_engine::Command;
use tercet_engine::hubs::compaction::{self, Pass, Step};
use tercet_engine::hubs::{self, BatchRow, Chore};
use tercet_model::{Capture, Compaction, Offset, Result, Timestamp};

use crate::replica::{FOR_EVER, HUB, Replica, settings};

const SECOND: Duration = Duration::from_secs(1);
const TOMBSTONE_RETENTION: Duration = Duration::from_secs(80);
const EVENT_BYTES: u32 = 10;

impl Replica {
    fn compacted(capture: Option<Capture>) -> Self {
        let mut shard = Self::default();
        shard.fulfil(settings(FOR_EVER, capture, Compaction::new(TOMBSTONE_RETENTION).ok()));
        shard
    }

    fn compact(&mut self, step: Step) -> Result<()> {
        self.apply(Command::Compact(HUB, 0, step)).map(drop)
    }

    fn due_pass(&self) -> Option<Pass> {
        Chore::Compaction.due(self, self.now).next()?.unwrap();
        Some(compaction::next_pass(self, HUB, 0, self.now).unwrap().0)
    }

    fn finish_pass(&mut self, last_tombstone: Option<Offset>, rest: Duration) {
        let (pass, bytes) =
            (self.due_pass().unwrap(), self.batches().iter().map(|it| u64::from(it.len)).sum());
        self.compact(Step::Finish { pass, last_tombstone, bytes, rest }).unwrap();
    }

    fn batches(&self) -> Vec<BatchRow> {
        hubs::plan_read(self, HUB, 0, 0..Offset::MAX, u64::MAX).unwrap().batches
    }
}

fn rewrite(batch: &BatchRow, kept: impl IntoIterator<Item = u32>) -> Step {
    let kept: Vec<Range<u32>> = kept.into_iter().map(|position| position..position + 1).collect();
    let len = kept.len() as u32 * EVENT_BYTES;
    match kept.is_empty() {
        true => Step::Remove(vec![batch.end_offset()]),
        false => Step::Rewrite { batch: batch.end_offset(), replaces: batch.payload, kept, len },
    }
}

#[test]
fn a_pass_rests_unless_the_partition_doubles_and_an_idle_one_has_none() {
    let mut shard = Replica::compacted(None);
    shard.append(1, 100, None).unwrap();
    shard.wait(SECOND);
    shard.finish_pass(None, 60 * SECOND);
    assert_eq!(Chore::Compaction.due(&shard, Timestamp(u64::MAX)).count(), 0);

    shard.append(1, 99, None).unwrap();
    shard.wait(30 * SECOND);
    assert_eq!(shard.due_pass(), None);
    shard.append(1, 1, None).unwrap();
    shard.wait(SECOND);
    assert_eq!(shard.due_pass(), Some(Pass { offsets: 0..3, expired_before: 0 }));
}

#[test]
fn a_tombstones_time_runs_from_the_pass_that_first_left_it_alone() {
    let mut shard = Replica::compacted(None);
    shard.append(5, 50, None).unwrap();
    shard.wait(1000 * SECOND);
    shard.finish_pass(Some(3), SECOND);

    shard.wait(TOMBSTONE_RETENTION - SECOND);
    assert_eq!(shard.due_pass(), None);
    shard.wait(SECOND);
    assert_eq!(shard.due_pass(), Some(Pass { offsets: 0..5, expired_before: 4 }));
    shard.finish_pass(None, SECOND);
    assert_eq!(Chore::Compaction.due(&shard, Timestamp(u64::MAX)).count(), 0);
}

#[test]
fn nothing_is_compacted_before_it_is_captured() {
    let mut shard = Replica::compacted(Some(Capture::new("here")));
    shard.append(2, 20, None).unwrap();
    shard.wait(60 * SECOND);
    assert_eq!(shard.due_pass(), None);
    assert!(shard.compact(Step::Remove(vec![2])).is_err());

    shard.wait(300 * SECOND);
    shard.write_files();
    shard.append(2, 20, None).unwrap();
    shard.wait(SECOND);
    assert_eq!(shard.due_pass().unwrap().offsets, 0..2);
}

#[test]
fn a_pass_cannot_overwrite_the_work_of_another() {
    let mut shard = Replica::compacted(None);
    shard.append(3, 30, None).unwrap();
    let read = shard.batches().remove(0);
    shard.compact(rewrite(&read, [2])).unwrap();
    assert!(shard.compact(rewrite(&read, [1, 2])).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn reads_of_any_size_cover_each_offset_once_and_report_no_gap(
        survives in vec(vec(any::<bool>(), 1..6), 1..12), start in 0..20u64, max_bytes in 1..200u64,
    ) {
        let (mut shard, mut left, mut last_time) = (Replica::compacted(None), Vec::new(), None);
        for survives in survives {
            shard.wait(SECOND);
            let count = survives.len() as u32;
            let first = shard.append(count, count * EVENT_BYTES, None).unwrap().first_offset;
            let kept: Vec<_> = (0..count).filter(|&position| survives[position as usize]).collect();
            left.extend(kept.iter().map(|&position| first + u64::from(position)));
            last_time = kept.first().map(|_| shard.now).or(last_time);
            shard.compact(rewrite(&shard.batches().pop().unwrap(), kept)).unwrap();
        }
        let info = hubs::partition_info(&shard, HUB, 0, shard.now).unwrap();
        prop_assert_eq!((info.bytes, info.last_time), (left.len() as u64 * u64::from(EVENT_BYTES), last_time));
        prop_assert!(shard.batches().iter().map(|batch| batch.payload).eq(shard.payloads.iter().copied()));

        let (mut next, mut read) = (start, Vec::new());
        while next < info.end_offset {
            let plan = hubs::plan_read(&shard, HUB, 0, next..Offset::MAX, max_bytes).unwrap();
            prop_assert!(plan.gap.is_empty() && plan.offsets.start == next && plan.offsets.end > next);
            let events = plan.batches.iter().flat_map(BatchRow::runs).flatten();
            let events: Vec<_> = events.filter(|offset| plan.offsets.contains(offset)).collect();
            prop_assert!(events.len() as u64 <= max_bytes / u64::from(EVENT_BYTES) + 1);
            read.extend(events);
            next = plan.offsets.end;
        }
        left.retain(|&offset| offset >= start);
        prop_assert_eq!(read, left);
    }
}
