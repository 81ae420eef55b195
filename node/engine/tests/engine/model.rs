//! A partition against a list of batches.

use std::collections::VecDeque;
use std::time::Duration;

use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_engine::hubs;
use tercet_model::{MaxAge, MaxBytes, Position, Receipt, Retention, Timestamp};

use crate::replica::{HUB, Replica};

#[derive(Clone, Debug)]
enum Step {
    Append { events: u32, len: u32 },
    Wait { seconds: u64 },
    Configure(Retention),
}

fn step() -> impl Strategy<Value = Step> {
    let retention =
        (option::of(1..20u64), option::of(1..400u64)).prop_map(|(age, bytes)| Retention {
            max_age: age
                .map_or(MaxAge::UNLIMITED, |age| MaxAge::new(Duration::from_secs(age)).unwrap()),
            max_bytes: bytes.map_or(MaxBytes::UNLIMITED, |bytes| MaxBytes::new(bytes).unwrap()),
        });
    prop_oneof![
        6 => (1..5u32, 1..100u32).prop_map(|(events, len)| Step::Append { events, len }),
        3 => (1..6u64).prop_map(|seconds| Step::Wait { seconds }),
        1 => retention.prop_map(Step::Configure),
    ]
}

#[derive(Default)]
struct Model {
    retention: Retention,
    batches: VecDeque<(Receipt, u32)>,
    end: u64,
}

impl Model {
    fn bytes(&self) -> u64 {
        self.batches.iter().map(|&(_, len)| u64::from(len)).sum()
    }

    fn trim(&mut self, now: Timestamp) {
        let Retention { max_age, max_bytes } = self.retention;
        self.batches
            .retain(|(batch, _)| max_age.get().is_none_or(|age| batch.enqueued + age > now));
        while self.batches.len() > 1 && max_bytes.get().is_some_and(|max| self.bytes() > max) {
            self.batches.pop_front();
        }
    }

    fn first_since(&self, time: Timestamp) -> u64 {
        let batch = self.batches.iter().find(|(batch, _)| batch.enqueued >= time);
        batch.map_or(self.end, |(batch, _)| batch.first_offset)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_partition_holds_exactly_what_retention_allows(steps in prop::collection::vec((step(), any::<u64>()), 1..80)) {
        let (mut shard, mut model) = (Replica::with_partition(Retention::default()), Model::default());
        for (step, probe) in steps {
            match step {
                Step::Append { events, len } => {
                    let expected = Receipt { partition: 0, first_offset: model.end, event_count: events, enqueued: shard.now };
                    prop_assert_eq!(shard.append(events, len, None), Ok(expected));
                    model.batches.push_back((expected, len));
                    model.end += u64::from(events);
                }
                Step::Wait { seconds } => _ = shard.wait(Duration::from_secs(seconds)),
                Step::Configure(retention) => {
                    shard.configure(retention);
                    model.retention = retention;
                }
            }
            model.trim(shard.now);
            let first = model.first_since(Timestamp(0));

            let info = hubs::partition_info(&shard, HUB, 0, shard.now).unwrap();
            prop_assert_eq!((info.first_offset, info.end_offset, info.bytes), (first, model.end, model.bytes()));
            prop_assert_eq!(info.first_time, model.batches.front().map(|(batch, _)| batch.enqueued));
            prop_assert_eq!(info.last_time, model.batches.back().map(|(batch, _)| batch.enqueued));
            prop_assert_eq!(shard.payloads.len(), model.batches.len());

            let time = Timestamp(probe % (shard.now.0 / 500 + 2) * 500);
            prop_assert_eq!(hubs::resolve(&shard, HUB, 0, Position::Time(time)), Ok(model.first_since(time)));

            let from = probe % (model.end + 1);
            let plan = hubs::plan_read(&shard, HUB, 0, from..u64::MAX, u64::MAX).unwrap();
            prop_assert_eq!(plan.gap, from..first.max(from));
            let wanted = model.batches.iter().filter(|(it, _)| it.first_offset + u64::from(it.event_count) > from);
            prop_assert!(plan.batches.iter().map(|it| it.first_offset).eq(wanted.map(|(it, _)| it.first_offset)));
            prop_assert!(plan.batches.iter().all(|batch| shard.payloads.contains(&batch.payload)));
        }
    }
}
