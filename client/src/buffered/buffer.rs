//! Which events or messages wait, which batch leaves next, and what became of each. No I/O.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use itertools::Itertools;
use tercet_model::{Error, ErrorKind, PartitionId, Result};

use super::bounds::Bounds;
use crate::encoded::{Encoded, Item, Size};

/// The lane of items that may go to any partition.
const ANYWHERE: usize = 0;

/// The events or messages that were accepted into a buffer and not seen acknowledged, as ascending
/// ranges. They are numbered from 0 in the order accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unacknowledged {
    /// These may have been stored.
    pub unknown: Vec<Range<u64>>,
    /// These were not.
    pub not_stored: Vec<Range<u64>>,
}

/// Batches are numbered as they are begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BatchId(u64);

pub(super) struct Buffer {
    /// [`ANYWHERE`], then one for each partition.
    lanes: Vec<Lane>,
    /// The lanes with a batch that may leave, each once, in turn.
    due: VecDeque<usize>,
    bounds: Bounds,
    /// What all lanes hold.
    waiting: Size,
    in_flight: usize,
    /// Every batch that has left and is not acknowledged.
    departed: BTreeMap<BatchId, Departed>,
    next_batch: BatchId,
    /// The numbers that the next item stands for.
    next_numbers: Range<u64>,
    failure: Option<Error>,
    /// The last failure that was put behind, and the mark of that time.
    past_failure: Option<(BatchId, Error)>,
}

#[derive(Default)]
struct Lane {
    /// All but the last are full.
    waiting: VecDeque<Waiting>,
    in_flight: usize,
    in_due: bool,
}

struct Waiting {
    id: BatchId,
    batch: Encoded,
    numbers: Vec<Range<u64>>,
}

struct Departed {
    lane: usize,
    numbers: Vec<Range<u64>>,
    refused: bool,
}

impl Buffer {
    pub(super) fn new(partition_count: u32, bounds: Bounds) -> Self {
        Self {
            lanes: (0..=partition_count).map(|_| Lane::default()).collect(),
            due: VecDeque::new(),
            bounds,
            waiting: Size::default(),
            in_flight: 0,
            departed: BTreeMap::new(),
            next_batch: BatchId(0),
            next_numbers: 0..1,
            failure: None,
            past_failure: None,
        }
    }

    /// Follows a change to the target. Items that wait keep their batch and their partition.
    pub(super) fn adapt(&mut self, partition_count: u32, bounds: Bounds) {
        self.grow_to(partition_count as usize + 1);
        self.bounds = bounds;
    }

    fn grow_to(&mut self, lanes: usize) {
        if self.lanes.len() < lanes {
            self.lanes.resize_with(lanes, Lane::default);
        }
    }

    /// Adds `item` and says whether that made a batch due, or returns `None` if there is no room.
    pub(super) fn push(
        &mut self,
        partition: Option<PartitionId>,
        item: &impl Item,
    ) -> Result<Option<bool>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if self.waiting.reaches(self.bounds.waiting) {
            return Ok(None);
        }
        let lane = match partition {
            Some(partition) => partition as usize + 1,
            // With one partition, items with and without keys keep their order.
            None if self.lanes.len() == 2 => 1,
            None => ANYWHERE,
        };
        self.grow_to(lane + 1);
        let full = self.bounds.batch;
        let waiting = &mut self.lanes[lane].waiting;
        let mut added = 0;
        if let Some(open) = waiting.back_mut().filter(|open| !open.batch.size().reaches(full)) {
            added = open.try_add(item, &self.next_numbers)?;
        }
        if added == 0 {
            // A lane that has filled one batch is likely to fill the next.
            let capacity = if waiting.is_empty() { 0 } else { full.bytes };
            let batch = Encoded::with_capacity(capacity);
            let mut open = Waiting { id: self.next_batch, batch, numbers: Vec::new() };
            added = open.try_add(item, &self.next_numbers)?;
            waiting.push_back(open);
            self.next_batch.0 += 1;
        }
        self.waiting.bytes += added;
        self.waiting.items += 1;
        self.next_numbers = self.next_numbers.end..self.next_numbers.end + 1;
        Ok(Some(self.schedule(lane)))
    }

    pub(super) fn skip_number(&mut self) {
        self.next_numbers.end += 1;
    }

    /// The next batch to send, with its partition if it needs a certain one.
    pub(super) fn take_due(&mut self) -> Option<(BatchId, Option<PartitionId>, Encoded)> {
        let index = self.due.pop_front().filter(|_| self.failure.is_none())?;
        let lane = &mut self.lanes[index];
        let Waiting { id, batch, numbers } =
            lane.waiting.pop_front().expect("a due lane has a batch");
        lane.in_due = false;
        lane.in_flight += 1;
        self.in_flight += 1;
        self.waiting.bytes -= batch.size().bytes;
        self.waiting.items -= batch.size().items;
        self.departed.insert(id, Departed { lane: index, numbers, refused: false });
        self.schedule(index);
        Some((id, (index != ANYWHERE).then(|| index as PartitionId - 1), batch))
    }

    /// Records what became of a batch, and says whether that made another due.
    pub(super) fn settle(&mut self, id: BatchId, outcome: Result<()>) -> bool {
        let departed = self.departed.get_mut(&id).expect("a batch is settled once");
        let lane = departed.lane;
        match outcome {
            Ok(()) => _ = self.departed.remove(&id),
            Err(error) => {
                departed.refused = error.kind() != ErrorKind::OutcomeUnknown;
                // Batches that were only stopped by another's failure can be settled before it.
                self.failure.take_if(|first| first.kind() == ErrorKind::OutOfSequence);
                self.failure.get_or_insert(error);
            }
        }
        self.lanes[lane].in_flight -= 1;
        self.in_flight -= 1;
        self.schedule(lane)
    }

    /// Every item accepted so far is in a batch below the mark.
    pub(super) fn mark(&self) -> BatchId {
        self.next_batch
    }

    /// The outcome of the batches below `mark`, once there is one.
    pub(super) fn flushed(&self, mark: BatchId) -> Option<Result<()>> {
        if let Some((_, failure)) = self.past_failure.as_ref().filter(|(then, _)| mark <= *then) {
            return Some(Err(failure.clone()));
        }
        if let Some(failure) = &self.failure {
            return (self.in_flight == 0).then(|| Err(failure.clone()));
        }
        let waiting = self.lanes.iter().filter_map(|lane| Some(&lane.waiting.front()?.id));
        self.departed.keys().take(1).chain(waiting).all(|&id| id >= mark).then_some(Ok(()))
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub(super) fn stop(&mut self) -> Unacknowledged {
        self.failure.get_or_insert_with(|| Error::unavailable("the producer was stopped"));
        let departed = |refused| {
            let batches = self.departed.values().filter(move |batch| batch.refused == refused);
            batches.flat_map(|batch| &batch.numbers)
        };
        let waiting = self.lanes.iter().flat_map(|lane| &lane.waiting);
        Unacknowledged {
            unknown: merged(departed(false)),
            not_stored: merged(departed(true).chain(waiting.flat_map(|batch| &batch.numbers))),
        }
    }

    /// Puts a failure behind, with all that it left unacknowledged, once nothing is in flight.
    pub(super) fn resume(&mut self) -> Option<Unacknowledged> {
        let Some(failure) = self.failure.clone() else { return Some(Unacknowledged::default()) };
        let given_up = (self.in_flight == 0).then(|| self.stop())?;
        self.lanes.fill_with(Lane::default);
        self.due.clear();
        self.departed.clear();
        (self.waiting, self.failure) = (Size::default(), None);
        self.past_failure = Some((self.mark(), failure));
        self.next_batch.0 += 1;
        Some(given_up)
    }

    /// Queues the lane if it has become due: a full batch always is, an open one when the lane is
    /// idle.
    fn schedule(&mut self, index: usize) -> bool {
        let lane = &mut self.lanes[index];
        let became_due = !lane.in_due && lane.waiting.len() > usize::from(lane.in_flight > 0);
        if became_due {
            lane.in_due = true;
            self.due.push_back(index);
        }
        became_due
    }
}

impl Waiting {
    /// Returns the bytes added, which are none if the batch is full.
    fn try_add(&mut self, item: &impl Item, numbers: &Range<u64>) -> Result<usize> {
        let before = self.batch.size().bytes;
        if self.batch.try_add(item)? {
            match self.numbers.last_mut() {
                Some(last) if last.end == numbers.start => last.end = numbers.end,
                _ => self.numbers.push(numbers.clone()),
            }
        }
        Ok(self.batch.size().bytes - before)
    }
}

fn merged<'a>(ranges: impl Iterator<Item = &'a Range<u64>>) -> Vec<Range<u64>> {
    let ascending = ranges.cloned().sorted_by_key(|range| range.start);
    ascending
        .coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Event;
    use crate::producer::Allowance;

    fn push(buffer: &mut Buffer, partition: Option<PartitionId>, bytes: usize) -> Option<bool> {
        buffer.push(partition, &Event::new(vec![0; bytes]).0).unwrap()
    }

    #[test]
    fn an_event_leaves_at_once_when_idle_and_gathers_company_otherwise() {
        let mut buffer = Buffer::new(4, Bounds::under(None));
        assert_eq!(push(&mut buffer, Some(2), 1), Some(true));
        let (first, partition, _) = buffer.take_due().unwrap();
        assert_eq!(partition, Some(2));

        assert_eq!([(); 3].map(|()| push(&mut buffer, Some(2), 1)), [Some(false); 3]);
        assert!(buffer.take_due().is_none());
        assert!(buffer.settle(first, Ok(())));
        assert_eq!(buffer.take_due().unwrap().2.size().items, 3);
    }

    #[test]
    fn a_full_batch_does_not_wait_for_the_one_before() {
        let mut buffer = Buffer::new(4, Bounds::under(None));
        push(&mut buffer, None, 1);
        buffer.take_due().unwrap();
        assert_eq!(push(&mut buffer, None, 600_000), Some(false));
        assert_eq!(push(&mut buffer, None, 600_000), Some(true));
        assert_eq!(buffer.take_due().unwrap().1, None);
        assert!(buffer.take_due().is_none());
    }

    #[test]
    fn a_single_partition_keeps_all_events_in_one_order() {
        let mut buffer = Buffer::new(1, Bounds::under(None));
        for partition in [None, Some(0), None] {
            push(&mut buffer, partition, 1);
        }
        assert_eq!(buffer.take_due().unwrap().2.size().items, 3);
    }

    #[test]
    fn a_thousand_partitions_share_one_bound() {
        let mut buffer = Buffer::new(1024, Bounds::under(None));
        let partitions = (0..1024).cycle().take(100_000);
        let accepted = partitions.map_while(|id| push(&mut buffer, Some(id), 1018)).count();
        assert_eq!(accepted * 1024, 8 << 20);
        buffer.take_due().unwrap();
        assert!(push(&mut buffer, Some(5), 1018).is_some());
    }

    #[test]
    fn a_throttled_hub_gets_a_tenth_of_a_second_at_a_time_and_a_second_waits() {
        for (event_bytes, in_batch, in_buffer) in [(1, 100, 1000), (9994, 10, 100), (600_000, 1, 2)]
        {
            let mut buffer = Buffer::new(4, Bounds::under(Some(Allowance::of(1))));
            let accepted = std::iter::from_fn(|| push(&mut buffer, None, event_bytes)).count();
            assert_eq!(
                (buffer.take_due().unwrap().2.size().items, accepted),
                (in_batch, in_buffer)
            );
        }
    }

    #[test]
    fn growth_adds_lanes_and_frees_events_without_keys_from_the_only_partition() {
        let mut buffer = Buffer::new(1, Bounds::under(None));
        push(&mut buffer, None, 1);
        buffer.adapt(2, Bounds::under(None));
        push(&mut buffer, None, 1);
        push(&mut buffer, Some(7), 1);
        assert_eq!([(); 3].map(|()| buffer.take_due().unwrap().1), [Some(0), None, Some(7)]);
    }

    #[test]
    fn a_flush_waits_for_earlier_events_only() {
        let mut buffer = Buffer::new(2, Bounds::under(None));
        push(&mut buffer, Some(0), 1);
        let mark = buffer.mark();
        push(&mut buffer, Some(1), 1);
        assert_eq!(buffer.flushed(mark), None);
        let (first, ..) = buffer.take_due().unwrap();
        assert_eq!(buffer.flushed(mark), None);
        buffer.settle(first, Ok(()));
        assert_eq!(buffer.flushed(mark), Some(Ok(())));
    }

    #[test]
    fn a_failure_stops_everything_and_each_event_is_accounted_for() {
        let mut buffer = Buffer::new(3, Bounds::under(None));
        for partition in [0, 1, 1, 2, 0, 1] {
            push(&mut buffer, Some(partition), 1);
        }
        let [stored, unknown, refused] = [(); 3].map(|()| buffer.take_due().unwrap().0);
        buffer.skip_number();
        push(&mut buffer, Some(0), 1);

        let lost = Error::new(ErrorKind::OutcomeUnknown, "lost");
        buffer.settle(refused, Err(Error::new(ErrorKind::OutOfSequence, "stopped")));
        buffer.settle(unknown, Err(lost.clone()));
        assert_eq!(buffer.flushed(buffer.mark()), None);
        buffer.settle(stored, Ok(()));

        assert!(buffer.take_due().is_none());
        assert_eq!(buffer.flushed(buffer.mark()), Some(Err(lost.clone())));
        assert_eq!(buffer.push(None, &Event::default().0), Err(lost));
        let expected = Unacknowledged { unknown: vec![1..3, 5..6], not_stored: vec![3..4, 6..8] };
        assert_eq!(buffer.stop(), expected);
    }

    #[test]
    fn resuming_gives_up_what_a_failure_left_and_hides_it_from_no_earlier_flush() {
        let mut buffer = Buffer::new(2, Bounds::under(None));
        for partition in [0, 1] {
            push(&mut buffer, Some(partition), 1);
        }
        let [refused, stored] = [(); 2].map(|()| buffer.take_due().unwrap().0);
        push(&mut buffer, Some(0), 1);
        let (mark, full) = (buffer.mark(), Error::new(ErrorKind::EntityFull, "full"));
        buffer.settle(refused, Err(full.clone()));
        assert_eq!(buffer.resume(), None);
        buffer.settle(stored, Ok(()));

        assert_eq!(buffer.resume().unwrap().not_stored, [0..1, 2..3]);
        assert_eq!(buffer.flushed(mark), Some(Err(full)));
        assert_eq!(buffer.flushed(buffer.mark()), Some(Ok(())));
        assert_eq!(push(&mut buffer, Some(0), 1), Some(true));
        assert_eq!(buffer.take_due().unwrap().2.size().items, 1);
    }
}
