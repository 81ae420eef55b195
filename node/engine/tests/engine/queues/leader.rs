//! What the broker does as a shard's leader.

use std::time::Duration;

use tercet_engine::bodies::{self, Body, Survivors};
use tercet_engine::catalog::{self, entities};
use tercet_engine::outbox::{self, Cargo, Delivery, Parcel, Report, Target};
use tercet_engine::queues::{
    self, Action, Forwarding, NextDeadLetters, QueueKey, RedriveStep, Traits,
};
use tercet_engine::{Append, Command, Encoding, Task};
use tercet_model::SubQueue;

use super::shard::{Outgoing, SHARD, Shard, layout};

/// Few, so that each task takes several steps.
const MESSAGES_PER_STEP: u32 = 2;

impl Shard {
    /// Lets time pass, and does all that falls due.
    pub(super) fn wait(&mut self, time: Duration) {
        self.replica.wait(time);
        while let Some(task) = Task::pending(&self.replica, 1).unwrap().pop() {
            self.step(task);
            self.replica.wait(Duration::ZERO);
        }
    }

    pub(super) fn fulfil_intents(&mut self) {
        while let Some((sequence, intent)) = catalog::next_intent(&self.replica, SHARD).unwrap() {
            self.apply(Command::Fulfil { sequence, intent }, &[]).unwrap();
            self.apply(Command::Catalog(catalog::Command::Settle(SHARD, sequence)), &[]).unwrap();
        }
    }

    pub(super) fn step(&mut self, task: Task) {
        match task {
            Task::Deliver(_) => {
                let report = self.deliver_first_parcel();
                self.apply(Command::Delivered(report), &[]).unwrap();
            }
            Task::Activate(key) => {
                let runs =
                    queues::movable(&self.replica, key, SubQueue::Main, MESSAGES_PER_STEP.into())
                        .unwrap();
                let picks = runs.into_iter().map(|run| (run.messages, 0)).collect();
                self.act(
                    key,
                    Action::Activate { routing: None, routes: vec![self.route(key)], picks },
                )
                .unwrap();
            }
            Task::Forward(key, sub_queue) => self.forward(key, sub_queue),
            Task::Announce(key) => _ = self.act(key, Action::Announced(u64::MAX)).unwrap(),
            Task::Validate(_) | Task::Push(_) => unreachable!("the tests of webhooks play them"),
            Task::Repack(bundle) => self.repack(bundle),
            Task::Retire(id) => self.administer(entities::Command::Retire(id)).unwrap(),
            Task::Redrive(key) => {
                let next = queues::next_to_redrive(&self.replica, key, MESSAGES_PER_STEP).unwrap();
                let NextDeadLetters { redrive, runs, covered } = next.unwrap();
                let moved = runs.into_iter().map(|run| run.messages).collect();
                let step = Action::Redrive(RedriveStep::Advance {
                    id: redrive.id,
                    covered,
                    moved,
                    skipped: 0,
                });
                self.act(key, step.clone()).unwrap();
                self.act(key, step).expect_err("a deposed leader's step must not count");
            }
        }
    }

    fn forward(&mut self, key: QueueKey, sub_queue: SubQueue) {
        let settings =
            entities::find_by_id(&self.replica, key.entity).unwrap().entity().settings.clone();
        let target = if sub_queue == SubQueue::Main {
            settings.forward_to
        } else {
            settings.forward_dead_letters_to
        };
        let target = self.key(target.unwrap().as_str()).map(|key| (SHARD, key));
        let runs =
            queues::movable(&self.replica, key, sub_queue, MESSAGES_PER_STEP.into()).unwrap();
        let messages = runs.into_iter().map(|run| run.messages).collect();
        self.act(key, Action::Forward(sub_queue, vec![Forwarding { messages, target }])).unwrap();
    }

    /// Does not tell the source, as a leader that dies would not.
    pub(super) fn deliver_first_parcel(&mut self) -> Report {
        let first = outbox::waiting(&self.replica, SHARD).unwrap().next();
        let (number, Parcel { target, runs, origin }) = first.unwrap().unwrap();
        let outgoing = |(name, run): (String, queues::Run)| {
            let traits =
                Traits { hops: run.traits.hops + u8::from(origin.is_some()), ..run.traits };
            Outgoing { name, traits, ..Outgoing::default() }
        };
        let messages: Vec<_> = self.singles(runs).into_iter().map(outgoing).collect();
        let (cargo, names) = match target {
            Target::Entity(key) => {
                let (mut send, names) = self.prepare(key, &messages);
                send.bytes_elsewhere = origin.map(|_| 0);
                (Cargo::Messages(key, send), names)
            }
            Target::Hub(hub, partition) => {
                let (encoding, event_count) = (Encoding::Native, messages.len() as u32);
                let append = Append {
                    hub,
                    partition,
                    encoding,
                    event_count,
                    len: 1,
                    producer: None,
                    chosen_among: None,
                    kafka: None,
                    checksum: None,
                };
                (Cargo::Events(append), Vec::new())
            }
        };
        let delivery = Delivery { source: SHARD, number, oldest: number, cargo: Ok(cargo) };
        let refusal = self.apply(Command::Deliver(delivery), &names).err();
        Report {
            target: SHARD,
            end: number + 1,
            refusals: refusal.map(|it| (number, it)).into_iter().collect(),
        }
    }

    fn repack(&mut self, bundle: u64) {
        let survivors = bodies::survivors(&self.replica, bundle).unwrap().unwrap();
        let Survivors { payload: replaces, item_count, positions, .. } = survivors;
        let mut names = vec![String::new(); item_count as usize];
        for position in positions.into_iter().flatten() {
            names[position as usize] = self.names(Body { bundle, position }, 1).remove(0);
        }
        self.apply(Command::Repack { bundle, replaces, layout: layout(&names) }, &names).unwrap();
    }
}
