//! Does what a receiver does to both the engine and the model, and compares the replies.

use std::ops::Range;

use itertools::Itertools;
use proptest::sample::Index;
use tercet_engine::outbox::Target;
use tercet_engine::queues::{Action, QueueKey, SessionRef};
use tercet_engine::transaction::{Step as TransactionStep, Transaction};
use tercet_engine::{Command, Encoding, Reply};
use tercet_model::{ErrorKind, LockId, Outcome, Settlement, SubQueue};

use super::model::{Message, Model, Moment, State};
use super::shard::{SHARD, Shard, layout};
use super::steps::Step;

pub(super) struct Receiver {
    pub key: QueueKey,
    pub model: Model,
    /// Every delivery so far, and every session that it has accepted.
    pub deliveries: Vec<(SubQueue, LockId, Range<u64>)>,
    pub sessions: Vec<SessionRef>,
}

impl Receiver {
    /// One of the latest sessions that it has accepted.
    fn session(&self, which: Index) -> Option<SessionRef> {
        self.sessions.iter().nth_back(which.index(self.sessions.len().clamp(1, 3))).cloned()
    }

    fn note(&mut self, sub_queue: SubQueue, reply: Reply, expected: &[u64], moment: Moment) {
        let Reply::Locked(locked) = reply else { panic!("{reply:?}") };
        assert_eq!(locked.messages.iter().cloned().flatten().collect_vec(), expected);
        expected.iter().for_each(|&number| self.model.lock(number, locked.lock.0, moment));
        let join = |a: Range<u64>, b: Range<u64>| {
            if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) }
        };
        self.deliveries.extend(
            locked.messages.into_iter().coalesce(join).map(|it| (sub_queue, locked.lock, it)),
        );
    }

    pub(super) fn receive(
        &mut self,
        shard: &mut Shard,
        sub_queue: SubQueue,
        session: Index,
        max_count: u32,
        moment: Moment,
    ) {
        let in_session = self.model.settings.sessions && sub_queue == SubQueue::Main;
        let session = self.session(session).filter(|_| in_session);
        let lock = Action::Lock {
            sub_queue,
            session: session.clone(),
            max_count,
            max_bytes: u32::MAX,
            receiver: None,
        };
        let outcome = shard.act(self.key, lock).map_err(|error| error.kind());
        match &session {
            None if in_session => assert_eq!(outcome, Err(ErrorKind::SessionRequired)),
            Some(it) if !self.model.holds(&it.id, it.lock.0) => {
                assert_eq!(outcome, Err(ErrorKind::SessionLockLost))
            }
            _ => {
                let mut expected =
                    self.model.next(sub_queue, session.as_ref().map(|it| &*it.id), moment.now);
                expected.truncate(max_count as usize);
                self.note(sub_queue, outcome.unwrap(), &expected, moment);
            }
        }
    }

    pub(super) fn fetch(&mut self, shard: &mut Shard, which: Index, moment: Moment) {
        let deferred = self.model.numbers(|message| message.state == State::Deferred);
        let Some(&number) = deferred.get(which.index(deferred.len().max(1))) else { return };
        let Message { sub_queue, ref session, .. } = self.model.messages[&number];
        let id = session.as_ref().filter(|_| sub_queue == SubQueue::Main);
        let session = self
            .sessions
            .iter()
            .find(|it| Some(&it.id) == id && self.model.holds(&it.id, it.lock.0))
            .cloned();
        let is_allowed = session.is_some() == id.is_some();
        let messages = Vec::from_iter(Some(number..number + 1));
        let outcome = shard.act(self.key, Action::LockDeferred { sub_queue, session, messages });
        assert_eq!(outcome.is_ok(), is_allowed && self.model.fetch(number, moment.now));
        outcome.into_iter().for_each(|reply| self.note(sub_queue, reply, &[number], moment));
    }

    /// Returns whether it was carried out.
    pub(super) fn settle(
        &mut self,
        shard: &mut Shard,
        sub_queue: SubQueue,
        settlement: Settlement,
        in_transaction: bool,
        moment: Moment,
    ) -> bool {
        let Settlement { lock, outcome, .. } = settlement;
        let (held, lost): (Vec<_>, Vec<_>) = settlement
            .messages
            .clone()
            .partition(|&it| self.model.is_locked_by(it, sub_queue, lock.0));
        let is_invalid = match sub_queue {
            SubQueue::Main => outcome == Outcome::Renew && self.model.settings.sessions,
            _ => outcome == Outcome::DeadLetter,
        };
        let reply = if in_transaction {
            let (sink, payload) = (Target::Entity(shard.key("sink").unwrap()), ["done".to_owned()]);
            let send = TransactionStep::Send(SHARD, sink, Encoding::Native, 1);
            let steps = vec![send, TransactionStep::Settle(self.key, sub_queue, vec![settlement])];
            shard.apply(
                Command::Transact(Transaction { request: None, layout: layout(&payload), steps }),
                &payload,
            )
        } else {
            shard.act(self.key, Action::Settle(sub_queue, vec![settlement]))
        };
        let is_refused = is_invalid || held.is_empty() || (in_transaction && !lost.is_empty());
        assert_eq!(reply.is_err(), is_refused, "{reply:?}");
        if let Ok(Reply::Settled(settled)) = reply {
            assert_eq!(
                settled.lost.into_iter().flat_map(|(_, numbers)| numbers).collect_vec(),
                lost
            );
        }
        held.into_iter()
            .filter(|_| !is_refused)
            .for_each(|number| self.model.settle(number, lock.0, outcome, moment));
        !is_refused
    }

    pub(super) fn handle_session(
        &mut self,
        shard: &mut Shard,
        step: &Step,
        Moment { now, term }: Moment,
    ) {
        let until = now + self.model.settings.lock_duration.as_secs();
        match *step {
            _ if !self.model.settings.sessions => {}
            Step::Accept(id) => {
                let id = id.map(|id| id.to_string());
                let is_free =
                    |id: &String| self.model.sessions.get(id).is_none_or(|it| it.holder.is_none());
                let expected = id.clone().map_or_else(
                    || self.model.next_free_session(now),
                    |id| Some(id).filter(is_free),
                );
                let accepted = match shard
                    .act(self.key, Action::Accept { session: id, holder: String::new() })
                {
                    Ok(Reply::Session(lock)) => Some(SessionRef::from(lock)),
                    _ => None,
                };
                assert_eq!(accepted.as_ref().map(|it| &it.id), expected.as_ref());
                if let Some(session) = accepted {
                    self.model.sessions.entry(session.id.clone()).or_default().holder =
                        Some((session.lock.0, until, term));
                    self.sessions.push(session);
                }
            }
            Step::RenewSession(which) => {
                let Some(session) = self.session(which) else { return };
                let holds = self.model.holds(&session.id, session.lock.0);
                assert_eq!(
                    shard.act(self.key, Action::RenewSession(session.clone())).is_ok(),
                    holds
                );
                if holds {
                    self.model.sessions.get_mut(&session.id).unwrap().holder =
                        Some((session.lock.0, until, term));
                }
            }
            Step::CloseSession(which) => {
                let Some(session) = self.session(which) else { return };
                shard.act(self.key, Action::CloseSession(session.clone())).unwrap();
                if self.model.holds(&session.id, session.lock.0) {
                    self.model.free_session(&session.id, false, now);
                }
            }
            _ => unreachable!(),
        }
    }
}
