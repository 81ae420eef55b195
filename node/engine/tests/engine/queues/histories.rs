//! Random histories of a queue, or of a topic with two subscriptions. After every step the engine must
//! hold what the model does, and so must a replica that was restored from a snapshot on the way.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tercet_engine::queues::{self, Action, QueueKey, RedriveStep, Traits};
use tercet_engine::{Command, Reply};
use tercet_model::{Counts, MessageState, Settings, Settlement, SubQueue, Timestamp};

use super::model::{Message, Model, Moment, State};
use super::receiver::Receiver;
use super::shard::{Outgoing, Shard};
use super::steps::{Shape, Step, settings, steps};

const DUPLICATE_WINDOW: u64 = 4;
/// Large enough that mostly dead batches are repacked.
const BODY_BYTES: usize = 1500;

struct World {
    shard: Shard,
    topic: QueueKey,
    receivers: Vec<Receiver>,
    moment: Moment,
    next_number: u64,
    sent: u64,
    /// By number, each with its time.
    scheduled: BTreeMap<u64, (u64, Message)>,
    seen_until: BTreeMap<u8, u64>,
    transactions: u64,
}

fn sub_queue(is_dead: bool) -> SubQueue {
    if is_dead { SubQueue::DeadLetters } else { SubQueue::Main }
}

impl World {
    fn new(settings: &[Settings]) -> Self {
        let (mut shard, duplicate_window) =
            (Shard::default(), Some(Duration::from_secs(DUPLICATE_WINDOW)));
        shard.create("sink", false, Settings::default()).unwrap();
        let names = if let [only] = settings {
            shard.create("t", false, Settings { duplicate_window, ..only.clone() }).unwrap();
            vec!["t"]
        } else {
            shard.create("t", true, Settings { duplicate_window, ..Settings::default() }).unwrap();
            let names = vec!["t/a", "t/b"];
            names
                .iter()
                .zip(settings)
                .for_each(|(name, it)| shard.create(name, false, it.clone()).unwrap());
            names
        };
        let receiver = |(name, settings): (&str, &Settings)| Receiver {
            key: shard.key(name).unwrap(),
            model: Model { settings: settings.clone(), ..Model::default() },
            deliveries: Vec::new(),
            sessions: Vec::new(),
        };
        Self {
            topic: shard.key("t").unwrap(),
            receivers: names.into_iter().zip(settings).map(receiver).collect(),
            shard,
            moment: Moment::default(),
            next_number: 1,
            sent: 0,
            scheduled: BTreeMap::new(),
            seen_until: BTreeMap::new(),
            transactions: 0,
        }
    }

    fn number(&mut self) -> u64 {
        self.next_number += 1;
        self.next_number - 1
    }

    fn enqueue(&mut self, message: &Message) {
        let number = self.number();
        self.receivers.iter_mut().for_each(|it| it.model.enqueue(number, message, self.moment.now));
    }

    fn take(&mut self, who: Index, step: &Step) {
        let (who, moment) = (who.index(self.receivers.len()), self.moment);
        match *step {
            Step::Send(ref shapes) => self.send(shapes),
            Step::Cancel(which) => {
                let number =
                    self.next_number - which.index(self.next_number.min(8) as usize) as u64;
                let outcome = self
                    .shard
                    .act(self.topic, Action::Cancel(Vec::from_iter(Some(number..number + 1))));
                assert_eq!(outcome.is_ok(), self.scheduled.remove(&number).is_some());
            }
            Step::Receive { is_dead, session, count } => {
                self.receivers[who].receive(
                    &mut self.shard,
                    sub_queue(is_dead),
                    session,
                    count,
                    moment,
                );
            }
            Step::Settle { age, start, len, outcome, in_transaction } => {
                let Some((sub_queue, lock, delivered)) =
                    self.receivers[who].deliveries.iter().nth_back(age).cloned()
                else {
                    return;
                };
                let start = delivered.start
                    + start.index((delivered.end - delivered.start) as usize) as u64;
                let messages =
                    start..start + 1 + len.index((delivered.end - start) as usize) as u64;
                let settlement = Settlement { lock, messages, outcome, changes: None };
                let is_done = self.receivers[who].settle(
                    &mut self.shard,
                    sub_queue,
                    settlement,
                    in_transaction,
                    moment,
                );
                self.transactions += u64::from(in_transaction && is_done);
            }
            Step::Fetch(which) => self.receivers[who].fetch(&mut self.shard, which, moment),
            Step::Accept(_) | Step::RenewSession(_) | Step::CloseSession(_) => {
                self.receivers[who].handle_session(&mut self.shard, step, moment);
            }
            Step::Purge(is_dead, state) => {
                let (Receiver { key, model, .. }, sub_queue) =
                    (&mut self.receivers[who], sub_queue(is_dead));
                let purge = Action::Purge {
                    sub_queue,
                    states: vec![state],
                    from: 0,
                    before: Timestamp(u64::MAX),
                };
                self.shard.act(*key, purge).unwrap();
                model
                    .messages
                    .retain(|_, it| (it.sub_queue, it.state.public()) != (sub_queue, state));
                self.scheduled.retain(|_, _| {
                    (*key, is_dead, state) != (self.topic, false, MessageState::Scheduled)
                });
            }
            Step::Redrive => {
                let (id, sub_queue) = (self.shard.replica.index, SubQueue::DeadLetters);
                let start = RedriveStep::Start { id, sub_queue, per_second: None, filter: None };
                self.shard.act(self.receivers[who].key, Action::Redrive(start)).unwrap();
                for old in self.receivers[who].model.next(sub_queue, None, moment.now) {
                    let (new, model) = (self.number(), &mut self.receivers[who].model);
                    let message = model.messages.remove(&old).unwrap();
                    model.enqueue(new, &message, moment.now);
                }
            }
            Step::Wait(seconds) => (0..seconds).for_each(|_| self.pass_a_second()),
            Step::Failover => {
                self.moment.term += 1;
                self.shard.replica.term += 1;
            }
        }
        self.shard.wait(Duration::ZERO);
        self.receivers.iter_mut().for_each(|receiver| receiver.model.end_pointless_delays());
    }

    fn send(&mut self, shapes: &[Shape]) {
        let (now, mut outgoing, mut expected) = (self.moment.now, Vec::new(), Vec::new());
        for (shape, at) in
            shapes.iter().flat_map(|shape| (0..shape.count as u8).map(move |at| (shape, at)))
        {
            let Shape { priority, time_to_live, delay, .. } = *shape;
            self.sent += 1;
            let (name, session) =
                (format!("{:BODY_BYTES$}", self.sent), shape.session.map(|it| it.to_string()));
            let traits = Traits {
                priority,
                hops: 0,
                time_to_live: time_to_live.map(Duration::from_secs),
                session: session.clone(),
            };
            let (id, scheduled) = (
                shape.first_id.map(|id| id + at),
                delay.map(|delay| Timestamp((now + delay) * 1000)),
            );
            outgoing.push(Outgoing { name: name.clone(), traits, scheduled, id });

            let is_duplicate =
                id.is_some_and(|id| self.seen_until.get(&id).is_some_and(|&until| until > now));
            expected.push((!is_duplicate).then_some(self.next_number));
            if is_duplicate {
                continue;
            }
            self.seen_until.extend(id.map(|id| (id, now + DUPLICATE_WINDOW)));
            let (sub_queue, state) = (SubQueue::Main, State::Active);
            let message = Message {
                name,
                priority,
                session,
                time_to_live,
                enqueued: now,
                failures: 0,
                sub_queue,
                state,
            };
            match delay {
                Some(delay) => {
                    let number = self.number();
                    self.scheduled.insert(number, (now + delay, message));
                }
                None => self.enqueue(&message),
            }
        }
        let (send, payload) = self.shard.prepare(self.topic, &outgoing);
        let command =
            queues::Command { queue: self.topic, request: None, action: Action::Send(send) };
        let Ok(Reply::Sent(sent)) = self.shard.apply(Command::Queue(command), &payload) else {
            panic!("not sent")
        };
        let each = |(count, first): (u32, Option<u64>)| {
            (0..u64::from(count)).map(move |at| Some(first? + at))
        };
        assert_eq!(sent.numbers.into_iter().flat_map(each).collect_vec(), expected);
    }

    fn pass_a_second(&mut self) {
        self.moment.now += 1;
        self.shard.wait(Duration::from_secs(1));
        let now = self.moment.now;
        self.receivers.iter_mut().for_each(|receiver| receiver.model.pass_a_second(self.moment));
        for (_, (_, message)) in
            self.scheduled.extract_if(.., |_, (time, _)| *time <= now).collect_vec()
        {
            self.enqueue(&message);
        }
    }

    fn assert_agrees(&self) {
        let mut live: Vec<_> = self.scheduled.values().map(|(_, message)| &message.name).collect();
        for Receiver { key, model, .. } in &self.receivers {
            for sub_queue in [SubQueue::Main, SubQueue::DeadLetters] {
                let stored = self.shard.peek(*key, sub_queue, None).into_iter();
                let stored = stored.map(|(name, run)| {
                    (run.messages.start, name.trim().to_owned(), run.state.public(), run.failures)
                });
                let expected = model.messages.iter().filter(|(_, it)| it.sub_queue == sub_queue);
                let expected = expected.map(|(&number, it)| {
                    (number, it.name.trim().to_owned(), it.state.public(), it.failures)
                });
                assert_eq!(
                    stored.filter(|it| it.2 != MessageState::Scheduled).collect_vec(),
                    expected.collect_vec()
                );
            }
            let main = || model.messages.values().filter(|it| it.sub_queue == SubQueue::Main);
            let count = |state| main().filter(|it| it.state.public() == state).count() as u64;
            let Counts { active, locked, delayed, deferred, oldest, .. } = self.shard.counts(*key);
            let states = [
                MessageState::Active,
                MessageState::Locked,
                MessageState::Delayed,
                MessageState::Deferred,
            ];
            assert_eq!([active, locked, delayed, deferred], states.map(count));
            assert_eq!(oldest, main().next().map(|it| Timestamp(it.enqueued * 1000)));
            live.extend(model.messages.values().map(|message| &message.name));
        }
        let Counts { scheduled, bytes, .. } = self.shard.counts(self.topic);
        assert_eq!(
            (scheduled, bytes),
            (self.scheduled.len() as u64, (live.iter().unique().count() * BODY_BYTES) as u64)
        );
        assert_eq!(self.shard.counts(self.shard.key("sink").unwrap()).active, self.transactions);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_engine_agrees_with_the_model_and_with_a_restored_replica(
        settings in vec(settings(), 1..=2), history in vec((any::<Index>(), steps()), 1..70), cut: Index,
    ) {
        let mut world = World::new(&settings);
        world.shard.replica.log = Some(Vec::new());
        let mut snapshots = Vec::new();
        for (who, step) in &history {
            snapshots.push((world.shard.replica.snapshot(), world.shard.replica.index));
            world.take(*who, step);
            world.assert_agrees();
        }
        let (mut restored, index) = snapshots.swap_remove(cut.index(snapshots.len()));
        for (stamp, command) in world.shard.replica.log.iter().flatten().filter(|(stamp, _)| stamp.index > index) {
            restored.replay(*stamp, command.clone());
        }
        prop_assert_eq!((&restored.rows, &restored.payloads), (&world.shard.replica.rows, &world.shard.replica.payloads));
        world.shard.assert_leaves_nothing();
    }
}
