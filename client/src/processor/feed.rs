//! What a handler has yet to get, and the offset that its marks come to. No I/O.

use std::collections::VecDeque;

use tercet_model::{Offset, Result};
use tercet_proto::v1::ConsumeResponse;

use crate::consumer::unpack;
use crate::{Received, ReceivedBatch, ReceivedEvent};

pub(super) struct Feed {
    /// Holds no empty batch.
    waiting: VecDeque<Received<ReceivedBatch>>,
    /// Where the last response ended.
    received: Offset,
    /// Where the last thing that the handler got ended.
    handed_out: Offset,
    marked: Offset,
}

impl Feed {
    pub(super) fn new(start: Offset) -> Self {
        Self { waiting: VecDeque::new(), received: start, handed_out: start, marked: start }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn push(&mut self, response: ConsumeResponse) {
        let from = std::mem::replace(&mut self.received, response.next_offset);
        self.waiting.extend(unpack(response, from).filter(|received| !is_spent(received)));
    }

    pub(super) fn pop_batch(&mut self) -> Option<Received<ReceivedBatch>> {
        self.waiting.pop_front().inspect(|received| self.handed_out = received.end().1)
    }

    pub(super) fn pop_event(&mut self) -> Option<Result<Received<ReceivedEvent>>> {
        let Received::Data(batch) = self.waiting.front_mut()? else {
            let Some(Received::Gap(gap)) = self.pop_batch() else { unreachable!("just seen") };
            return Some(Ok(Received::Gap(gap)));
        };
        // A batch that cannot be decoded stays, so that no mark passes it.
        let event = batch.next()?.inspect(|event| self.handed_out = event.offset + 1);
        self.waiting.pop_front_if(|received| event.is_ok() && is_spent(received));
        Some(event.map(Received::Data))
    }

    /// Records that the events before `offset` are handled, as far as they were handed out.
    pub(super) fn mark_before(&mut self, offset: Offset) {
        self.marked = self.marked.max(offset.min(self.handed_out));
    }

    /// A handler that has dealt with everything has also dealt with the unused offsets after it.
    pub(super) fn checkpoint(&self) -> Offset {
        if self.marked == self.handed_out { self.checkpoint_if_marked() } else { self.marked }
    }

    /// What the checkpoint would be if all that was handed out were marked.
    pub(super) fn checkpoint_if_marked(&self) -> Offset {
        if self.is_empty() { self.received } else { self.handed_out }
    }
}

fn is_spent(received: &Received<ReceivedBatch>) -> bool {
    matches!(received, Received::Data(batch) if batch.offsets().is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::fixtures::response;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// A response is a run of offsets, each with an event or without.
        #[test]
        fn a_checkpoint_passes_every_hole_and_no_event_that_is_unmarked(
            responses in vec(vec(any::<bool>(), 0..5), 0..8),
            marks in vec(0..40u64, 40),
        ) {
            let (mut feed, mut end, mut marks) = (Feed::new(0), 0, marks.into_iter());
            let mut unmarked = Vec::new();
            for present in responses {
                let offsets: Vec<_> = (end..).zip(&present).filter(|it| *it.1).map(|it| it.0).collect();
                end += present.len() as u64;
                feed.push(response(&offsets, end));
                unmarked.extend(&offsets);
                for offset in offsets {
                    prop_assert!(feed.checkpoint() <= unmarked[0]);
                    prop_assert!(matches!(feed.pop_event(), Some(Ok(Received::Data(it))) if it.offset == offset));
                    let mark = marks.next().unwrap();
                    feed.mark_before(mark);
                    unmarked.retain(|&it| it >= mark || it > offset);
                }
                prop_assert!(feed.checkpoint() <= *unmarked.first().unwrap_or(&end));
            }
            feed.mark_before(Offset::MAX);
            prop_assert_eq!(feed.checkpoint(), end);
        }
    }
}
