//! Carries out the commands of a story.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use tercet_engine::catalog::entities;
use tercet_engine::outbox::Target;
use tercet_engine::queues::{
    self, Action, FIRST_RECEIPT, Locked, PopReceipt, QueueKey, Receiver, RedriveStep, Run,
    SessionRef, Traits,
};
use tercet_engine::transaction::{Step, Transaction};
use tercet_engine::{Command, Encoding, Reply, Task};
use tercet_model::{Changes, LockId, Outcome, Result, Settings, Settlement, SubQueue, Timestamp};

use super::script::{Line, show};
use super::shard::{Outgoing, SHARD, Shard, layout, path};

/// What a named receiver has, or once had.
#[derive(Default)]
struct Holder {
    session: Option<(QueueKey, SessionRef)>,
    messages: BTreeMap<String, (QueueKey, Run)>,
}

#[derive(Default)]
pub(super) struct Stage {
    pub shard: Shard,
    holders: BTreeMap<String, Holder>,
}

impl Stage {
    pub(super) fn run(&mut self, line: &Line<'_>) -> Result<String> {
        let (words, now) = (&line.words[..], self.shard.replica.now);
        match (line.verb, words) {
            ("queue" | "topic" | "subscription", &[name]) => {
                self.shard.create(
                    name,
                    line.verb == "topic",
                    line.settings(Settings::default()),
                )?;
            }
            ("update", &[name]) => {
                let settings = line.settings(self.shard.entity(name)?.settings);
                self.shard.administer(entities::Command::Update(path(name), settings, None))?;
            }
            ("delete", &[name]) => {
                self.shard.administer(entities::Command::Delete(path(name), None))?
            }
            ("touch", &[name]) => {
                self.shard.administer(entities::Command::Touch(self.shard.entity(name)?.id))?
            }
            ("wait", &[seconds]) => {
                (0..seconds.parse().unwrap())
                    .for_each(|_: u32| self.shard.wait(Duration::from_secs(1)));
                self.shard.wait(Duration::ZERO);
            }
            ("restore", []) => tercet_engine::mark_restored(&mut self.shard.replica)?,
            ("failover", []) => self.shard.replica.term += 1,
            ("deliver-and-die", []) => {
                while let [task @ Task::Forward(..)] = Task::pending(&self.shard.replica, 1)?[..] {
                    self.shard.step(task);
                }
                self.shard.deliver_first_parcel();
            }
            ("send", [entity, names @ ..]) => return self.send(line, entity, names, now),
            ("send-singly", &[entity]) => {
                for number in 0..line.option("count").unwrap_or(0) {
                    self.send(line, entity, &[&number.to_string()], now)?;
                }
            }
            ("dead-letter-all", &[who]) => {
                let held = || self.holders[who].messages.values();
                let ((key, first), reason) =
                    (held().next().unwrap(), "x".repeat(line.option("reason-size").unwrap()));
                let settlement = Settlement {
                    lock: lock_of(first),
                    messages: 1..held().count() as u64 + 1,
                    outcome: Outcome::DeadLetter,
                    changes: Some(Box::new(Changes::dead_letter(&reason, None))),
                };
                self.shard.act(*key, Action::Settle(SubQueue::Main, vec![settlement]))?;
            }
            ("cancel", [entity, numbers @ ..]) => {
                self.shard.act(self.shard.key(entity)?, Action::Cancel(ranges(numbers)))?;
            }
            ("receive" | "fetch", [who, entity, numbers @ ..]) => {
                return self.receive(line, who, entity, numbers);
            }
            ("dequeue", &[who, entity]) => return self.receive(line, who, entity, &[]),
            ("revise" | "withdraw", &[who, name]) => return self.use_receipt(line, who, name),
            ("resume", &[who, entity]) => return self.resume(line, who, entity),
            ("accept", &[who, entity]) => {
                let (key, session) = (self.shard.key(entity)?, line.option("session"));
                let Reply::Session(lock) =
                    self.shard.act(key, Action::Accept { session, holder: who.into() })?
                else {
                    unreachable!()
                };
                self.holders.entry(who.into()).or_default().session =
                    Some((key, lock.clone().into()));
                return Ok(lock.session);
            }
            ("renew-session" | "close", &[who]) => {
                let (key, session) = self.holders[who].session.clone().unwrap();
                let action =
                    if line.verb == "close" { Action::CloseSession } else { Action::RenewSession };
                self.shard.act(key, action(session))?;
            }
            ("state", &[who]) => {
                let (key, session) = self.holders[who].session.clone().unwrap();
                let state = queues::session_state(&self.shard.replica, key, &session, now)?;
                return Ok(state
                    .and_then(|it| it.body)
                    .map_or("none".into(), |it| self.shard.names(it, 1).concat()));
            }
            ("transact", [who, names @ ..]) => self.transact(line, who, names)?,
            ("peek", &[entity]) => {
                return Ok(show(&self.shard.peek(
                    self.shard.key(entity)?,
                    line.sub_queue(),
                    line.option("session"),
                )));
            }
            ("size", &[entity]) => {
                let bytes = self.shard.counts(self.shard.key(entity)?).bytes;
                return Ok(format!("{bytes} bytes live, {} stored", self.shard.stored_bytes()));
            }
            ("unmatched", &[entity]) => {
                return Ok(self.shard.counts(self.shard.key(entity)?).unmatched.to_string());
            }
            ("purge", [entity, states @ ..]) => {
                let states = states.iter().map(|state| state.parse().unwrap()).collect();
                let purge = Action::Purge {
                    sub_queue: line.sub_queue(),
                    states,
                    from: 0,
                    before: Timestamp(u64::MAX),
                };
                let Reply::Purged(purged) = self.shard.act(self.shard.key(entity)?, purge)? else {
                    unreachable!()
                };
                return Ok(purged.count.to_string());
            }
            ("redrive", &[entity]) => {
                let (id, sub_queue) =
                    (self.shard.replica.index, line.sub_queue().max(SubQueue::DeadLetters));
                let start = RedriveStep::Start { id, sub_queue, per_second: None, filter: None };
                self.shard.act(self.shard.key(entity)?, Action::Redrive(start))?;
            }
            (outcome, [who, names @ ..]) => return self.settle(line, outcome, who, names),
            _ => panic!("{} is no command", line.verb),
        }
        Ok(String::new())
    }

    fn send(
        &mut self,
        line: &Line<'_>,
        entity: &str,
        names: &[&str],
        now: Timestamp,
    ) -> Result<String> {
        let (priority, padding) =
            (line.option("priority").unwrap_or(0), line.option("size").unwrap_or(0));
        let traits = Traits {
            priority,
            hops: 0,
            time_to_live: line.seconds("ttl"),
            session: line.option("session"),
        };
        let outgoing = |name: &&str| Outgoing {
            name: format!("{name:padding$}"),
            traits: traits.clone(),
            scheduled: line.seconds("delay").map(|delay| now + delay),
            id: name.bytes().next(),
        };
        let queue = self.shard.key(entity)?;
        let (send, payload) = self.shard.prepare(queue, &names.iter().map(outgoing).collect_vec());
        let action = match line.seconds("hidden") {
            Some(time) => Action::SendHidden(send, time),
            None => Action::Send(send),
        };
        let command = queues::Command { queue, request: line.request(), action };
        let Reply::Sent(sent) = self.shard.apply(Command::Queue(command), &payload)? else {
            unreachable!()
        };
        let each = |(count, first): (u32, Option<u64>)| {
            (0..u64::from(count))
                .map(move |at| first.map_or("duplicate".into(), |first| format!("{}", first + at)))
        };
        Ok(sent.numbers.into_iter().flat_map(each).join(" "))
    }

    fn receive(
        &mut self,
        line: &Line<'_>,
        who: &str,
        entity: &str,
        numbers: &[&str],
    ) -> Result<String> {
        let (key, sub_queue, holder) = (
            self.shard.key(entity)?,
            line.sub_queue(),
            self.holders.entry(who.into()).or_default(),
        );
        let session = holder.session.clone().map(|(_, session)| session);
        let action = if line.verb == "fetch" {
            Action::LockDeferred { sub_queue, session, messages: ranges(numbers) }
        } else if let Some(hidden_for) = line.seconds("hidden") {
            Action::Dequeue { max_count: line.option("count").unwrap_or(32), hidden_for }
        } else {
            let (max_count, max_bytes) =
                (line.option("count").unwrap_or(100), line.option("bytes").unwrap_or(u32::MAX));
            let receiver = line.option("attempt").map(|attempt| Receiver { id: 1, attempt });
            Action::Lock { sub_queue, session, max_count, max_bytes, receiver }
        };
        let Reply::Locked(Locked { messages, .. }) = self.shard.act(key, action)? else {
            unreachable!()
        };
        let runs = messages
            .iter()
            .flat_map(|it| queues::runs_in(&self.shard.replica, key, sub_queue, it).unwrap());
        let mut singles = self.shard.singles(runs);
        holder
            .messages
            .extend(singles.iter().map(|(name, run)| (name.trim().into(), (key, run.clone()))));
        singles.iter_mut().for_each(|(_, run)| run.state = queues::State::Active);
        Ok(if line.options.contains_key("quietly") { String::new() } else { show(&singles) })
    }

    /// Whoever has not dequeued a message has the receipt of its sender, and names it by its number.
    fn use_receipt(&mut self, line: &Line<'_>, who: &str, name: &str) -> Result<String> {
        let held = self.holders.get_mut(who).map(|holder| holder.messages.get_mut(name).unwrap());
        let (queue, message, receipt) = match &held {
            Some((key, run)) => (*key, run.messages.start, run.receipt.unwrap()),
            None => (self.shard.key(line.options["of"])?, name.parse().unwrap(), FIRST_RECEIPT),
        };
        let (receipt, text) =
            (PopReceipt { message, receipt }, Vec::from_iter(line.option("text")));
        let action = match line.seconds("hidden") {
            Some(hidden_for) => Action::Revise {
                receipt,
                hidden_for,
                body: (!text.is_empty()).then(|| layout(&text)),
            },
            None => Action::Withdraw(receipt),
        };
        let command = Command::Queue(queues::Command { queue, request: None, action });
        if let (Reply::Revised(new, _), Some((_, run))) = (self.shard.apply(command, &text)?, held)
        {
            run.receipt = Some(new);
        }
        Ok(String::new())
    }

    /// Prints what a new stream would release, if only the message `after` has arrived.
    fn resume(&mut self, line: &Line<'_>, who: &str, entity: &str) -> Result<String> {
        let (key, receiver) =
            (self.shard.key(entity)?, Receiver { id: 1, attempt: line.option("attempt").unwrap() });
        self.shard.act(key, Action::Fence(receiver))?;
        let last = lock_of(&self.holders[who].messages[line.options["after"]].1);
        let (runs, _) = queues::undelivered(
            &self.shard.replica,
            (key, SubQueue::Main),
            None,
            (receiver, last),
            0,
        )?;
        Ok(show(&self.shard.singles(runs)))
    }

    fn settlements(
        &self,
        line: &Line<'_>,
        outcome: Outcome,
        who: &str,
        names: &[&str],
    ) -> (QueueKey, SubQueue, Vec<Settlement>) {
        let held = names.iter().map(|name| &self.holders[who].messages[*name]).collect_vec();
        let changes =
            line.options.get("reason").map(|reason| Box::new(Changes::dead_letter(reason, None)));
        let settle = |(_, run): &&(_, Run)| Settlement {
            lock: lock_of(run),
            messages: run.messages.clone(),
            outcome,
            changes: changes.clone(),
        };
        (held[0].0, held[0].1.sub_queue, held.iter().map(settle).collect())
    }

    fn settle(
        &mut self,
        line: &Line<'_>,
        outcome: &str,
        who: &str,
        names: &[&str],
    ) -> Result<String> {
        let outcome = match outcome {
            "complete" => Outcome::Complete,
            "abandon" => Outcome::Abandon,
            "release" => Outcome::Release,
            "defer" => Outcome::Defer,
            "dead-letter" => Outcome::DeadLetter,
            "renew" => Outcome::Renew,
            other => panic!("{other} is no command"),
        };
        let (queue, sub_queue, settlements) = self.settlements(line, outcome, who, names);
        let action = match line.seconds("delay") {
            Some(time) => Action::Postpone(settlements, time),
            None => Action::Settle(sub_queue, settlements),
        };
        let command = queues::Command { queue, request: line.request(), action };
        let Reply::Settled(settled) = self.shard.apply(Command::Queue(command), &[])? else {
            unreachable!()
        };
        Ok(settled.lost.iter().map(|(at, _)| format!("lost {}", names[*at as usize])).join(" "))
    }

    /// Sets a `state`, sends a message to each entity in `to`, and completes `names`.
    fn transact(&mut self, line: &Line<'_>, who: &str, names: &[&str]) -> Result<()> {
        let (mut steps, mut items) = (Vec::new(), Vec::new());
        if let Some(state) = line.option::<String>("state") {
            let (key, session) = self.holders[who].session.clone().unwrap();
            steps.push(Step::SetState(
                key,
                session,
                (!state.is_empty()).then_some(state.len() as u32),
                0,
            ));
            items.extend((!state.is_empty()).then_some(state));
        }
        for target in line.options.get("to").into_iter().flat_map(|targets| targets.split(',')) {
            steps.push(Step::Send(
                SHARD,
                Target::Entity(self.shard.key(target)?),
                Encoding::Native,
                1,
            ));
            items.push(format!("for-{target}"));
        }
        if !names.is_empty() {
            let (queue, sub_queue, settlements) =
                self.settlements(line, Outcome::Complete, who, names);
            steps.push(Step::Settle(queue, sub_queue, settlements));
        }
        let transaction = Transaction { request: line.request(), layout: layout(&items), steps };
        self.shard.apply(Command::Transact(transaction), &items).map(drop)
    }
}

fn lock_of(run: &Run) -> LockId {
    run.state.lock().unwrap().id
}

fn ranges(numbers: &[&str]) -> Vec<std::ops::Range<u64>> {
    numbers.iter().map(|number| number.parse().unwrap()).map(|it: u64| it..it + 1).collect()
}
