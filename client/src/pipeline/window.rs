//! The unacknowledged batches of one pipeline, and what is known of their fate. No I/O.

use std::collections::{HashMap, HashSet, VecDeque};

use bytes::Bytes;
use tercet_model::PartitionId;
use tercet_proto::v1::ProducerSequence;

use crate::caller::Caller;

/// A batch on its way out.
pub(crate) struct Outgoing {
    pub partition: PartitionId,
    pub sequence: ProducerSequence,
    pub batch: Bytes,
}

/// Batches in the order submitted, each with a `T` to hand back when it is settled.
pub(super) struct Window<T> {
    caller: Caller,
    /// How many a stream may carry unacknowledged.
    width: usize,
    batches: VecDeque<Pending<T>>,
    /// How many of `batches` went out on the present stream.
    sent: usize,
    /// By partition, the sequence of the last of those.
    last_sent: HashMap<PartitionId, u64>,
}

struct Pending<T> {
    partition: PartitionId,
    sequence: u64,
    batch: Bytes,
    /// An earlier stream may have stored it.
    in_doubt: bool,
    ticket: T,
}

impl<T> Window<T> {
    pub(super) fn new(caller: Caller, width: usize) -> Self {
        Self { caller, width, batches: VecDeque::new(), sent: 0, last_sent: HashMap::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub(super) fn push(&mut self, partition: PartitionId, batch: Bytes, ticket: T) {
        let sequence = self.caller.next().sequence;
        self.batches.push_back(Pending { partition, sequence, batch, in_doubt: false, ticket });
    }

    /// The next batch that the present stream has not carried.
    pub(super) fn next_request(&mut self) -> Option<Outgoing> {
        let next = self.batches.get(self.sent).filter(|_| self.sent < self.width);
        let &Pending { partition, sequence, ref batch, .. } = next?;
        self.sent += 1;
        let previous = self.last_sent.insert(partition, sequence);
        let sequence = ProducerSequence { id: self.caller.id(), sequence, previous };
        Some(Outgoing { partition, sequence, batch: batch.clone() })
    }

    /// Settles the oldest request of the present stream, if it has one.
    pub(super) fn acknowledge(&mut self) -> Option<T> {
        self.sent = self.sent.checked_sub(1)?;
        let Pending { partition, sequence, ticket, .. } = self.batches.pop_front()?;
        if self.last_sent.get(&partition) == Some(&sequence) {
            self.last_sent.remove(&partition);
        }
        Some(ticket)
    }

    /// Ends the present stream, so that the next one starts from the oldest batch.
    ///
    /// Whatever the stream carried may yet be stored, except a request that was `refused`, which
    /// can only be the oldest.
    pub(super) fn rewind(&mut self, refused: bool) {
        let carried = self.batches.iter_mut().take(self.sent);
        carried.skip(usize::from(refused)).for_each(|pending| pending.in_doubt = true);
        self.sent = 0;
        self.last_sent.clear();
    }

    /// Replaces the oldest batch, which was refused, by the two that `divide` makes of it. The
    /// second keeps the ticket. Does nothing if an earlier stream may have stored it.
    pub(super) fn divide_oldest(
        &mut self,
        divide: impl FnOnce(&Bytes, &T) -> Option<([Bytes; 2], T)>,
    ) -> bool {
        let Some(oldest) = self.batches.front_mut().filter(|it| !it.in_doubt) else { return false };
        let Some(([first, second], ticket)) = divide(&oldest.batch, &oldest.ticket) else {
            return false;
        };
        oldest.batch = second;
        let partition = oldest.partition;
        let first = Pending { partition, sequence: 0, batch: first, in_doubt: false, ticket };
        self.batches.push_front(first);
        // Under their old numbers they are chained to a batch that will never be stored.
        for pending in self.batches.iter_mut().filter(|it| it.partition == partition) {
            (pending.sequence, pending.in_doubt) = (self.caller.next().sequence, false);
        }
        true
    }

    /// Gives up on every batch, and says of each whether it may have been stored. One that is
    /// chained by `previous` to a batch that never will be was not.
    pub(super) fn abandon(&mut self) -> impl Iterator<Item = (T, bool)> {
        self.rewind(false);
        let mut blocked = HashSet::new();
        self.batches.drain(..).map(move |pending| {
            if !pending.in_doubt {
                blocked.insert(pending.partition);
            }
            (pending.ticket, !blocked.contains(&pending.partition))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn window() -> Window<u64> {
        Window::new(Caller::new(), usize::MAX)
    }

    /// Two partitions that follow the rules of `ProducerSequence`.
    #[derive(Default)]
    struct Shard([Vec<u64>; 2]);

    impl Shard {
        /// Whether the request is acknowledged.
        fn produce(&mut self, request: &Outgoing) -> bool {
            let stored = &mut self.0[request.partition as usize];
            let ProducerSequence { sequence, previous, .. } = request.sequence;
            let in_order = previous.is_none_or(|previous| stored.contains(&previous));
            if in_order && !stored.contains(&sequence) {
                stored.push(sequence);
            }
            stored.contains(&sequence)
        }

        fn holds(&self, sequence: u64) -> bool {
            self.0.iter().any(|stored| stored.contains(&sequence))
        }
    }

    #[derive(Clone, Debug)]
    enum Step {
        Submit(PartitionId),
        Answer,
        Refuse,
        Break,
        /// A request of an ended stream reaches the shard after all.
        Straggle(Index),
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let step = prop_oneof![
            3 => (0..2u32).prop_map(Step::Submit),
            2 => Just(Step::Answer),
            1 => Just(Step::Refuse),
            1 => Just(Step::Break),
            2 => any::<Index>().prop_map(Step::Straggle),
        ];
        vec(step, 0..60)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_batch_is_overtaken_and_no_verdict_is_wrong(steps in steps()) {
            let (mut window, mut shard) = (window(), Shard::default());
            let (mut stream, mut stragglers) = (VecDeque::new(), Vec::new());
            let mut submitted = [Vec::new(), Vec::new()];
            let mut sequences = 1..;
            for step in steps {
                match step {
                    Step::Submit(partition) => {
                        let sequence = sequences.next().unwrap();
                        submitted[partition as usize].push(sequence);
                        window.push(partition, Bytes::new(), sequence);
                    }
                    Step::Answer => {
                        stream.extend(std::iter::from_fn(|| window.next_request()));
                        if let Some(request) = stream.pop_front() {
                            prop_assert!(shard.produce(&request));
                            prop_assert_eq!(window.acknowledge(), Some(request.sequence.sequence));
                        }
                    }
                    Step::Refuse => {
                        stream.extend(std::iter::from_fn(|| window.next_request()));
                        stragglers.extend(stream.drain(..).skip(1));
                        window.rewind(true);
                    }
                    Step::Break => {
                        stragglers.extend(stream.drain(..));
                        window.rewind(false);
                    }
                    Step::Straggle(_) if stragglers.is_empty() => {}
                    Step::Straggle(which) => _ = shard.produce(which.get(&stragglers)),
                }
            }
            stragglers.iter().chain(&stream).for_each(|request| _ = shard.produce(request));

            for (stored, submitted) in shard.0.iter().zip(&submitted) {
                prop_assert!(submitted.starts_with(stored));
            }
            for (sequence, in_doubt) in window.abandon() {
                prop_assert!(in_doubt || !shard.holds(sequence), "batch {sequence} was stored");
            }
        }
    }

    #[test]
    fn the_halves_of_a_refused_batch_go_first_under_new_numbers_and_within_the_width() {
        let mut window = Window::new(Caller::new(), 2);
        let halve = |batch: &Bytes, _: &u64| Some(([batch.slice(..1), batch.slice(1..)], 0));
        let sent = |window: &mut Window<u64>| {
            let requests = std::iter::from_fn(|| window.next_request());
            Vec::from_iter(requests.map(|it| (it.batch, it.sequence.sequence)))
        };
        window.push(0, "ab".into(), 1);
        window.push(0, "cd".into(), 2);
        sent(&mut window);
        window.rewind(true);
        assert!(window.divide_oldest(halve));
        assert_eq!(sent(&mut window), [("a".into(), 3), ("b".into(), 4)]);
        assert_eq!([window.acknowledge(), window.acknowledge()], [Some(0), Some(1)]);
        assert_eq!(sent(&mut window), [("cd".into(), 5)]);

        window.rewind(false);
        assert!(!window.divide_oldest(halve), "it may be stored whole");
    }

    #[test]
    fn a_refusal_clears_its_partition_of_doubt_but_not_the_others() {
        let mut window = window();
        for partition in [0, 1, 0] {
            window.push(partition, Bytes::new(), 0);
            window.next_request();
        }
        window.push(1, Bytes::new(), 0);
        window.rewind(true);
        let doubts: Vec<_> = window.abandon().map(|(_, in_doubt)| in_doubt).collect();
        assert_eq!(doubts, [false, true, false, false]);
    }
}
