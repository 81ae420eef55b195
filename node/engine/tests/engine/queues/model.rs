//! The rules of one queue or subscription, as plainly as they can be put: a list of messages.

use std::collections::BTreeMap;

use tercet_model::{MessageState, Outcome, Settings, SubQueue};

/// Times are whole seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Active,
    Locked { lock: u64, until: u64, term: u64, was_deferred: bool },
    Delayed(u64),
    Deferred,
}

#[derive(Clone, Debug)]
pub(super) struct Message {
    pub name: String,
    pub priority: u8,
    pub session: Option<String>,
    pub time_to_live: Option<u64>,
    pub enqueued: u64,
    pub failures: u32,
    pub sub_queue: SubQueue,
    pub state: State,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Session {
    /// The lock, when it expires, and its term.
    pub holder: Option<(u64, u64, u64)>,
    delayed_until: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Moment {
    pub now: u64,
    pub term: u64,
}

#[derive(Default)]
pub(super) struct Model {
    pub settings: Settings,
    pub messages: BTreeMap<u64, Message>,
    pub sessions: BTreeMap<String, Session>,
}

impl State {
    pub(super) fn public(self) -> MessageState {
        match self {
            Self::Active => MessageState::Active,
            Self::Locked { .. } => MessageState::Locked,
            Self::Delayed(_) => MessageState::Delayed,
            Self::Deferred => MessageState::Deferred,
        }
    }
}

impl Message {
    fn has_expired(&self, now: u64) -> bool {
        self.sub_queue == SubQueue::Main
            && self.time_to_live.is_some_and(|it| self.enqueued + it <= now)
    }

    fn is_in(&self, session: &str) -> bool {
        self.sub_queue == SubQueue::Main && self.session.as_deref() == Some(session)
    }

    fn die(&mut self) {
        (self.sub_queue, self.state) = (SubQueue::DeadLetters, State::Active);
    }
}

impl Model {
    pub(super) fn enqueue(&mut self, number: u64, message: &Message, now: u64) {
        let (sub_queue, state) = (SubQueue::Main, State::Active);
        let mut message =
            Message { enqueued: now, failures: 0, sub_queue, state, ..message.clone() };
        message.session.take_if(|_| !self.settings.sessions);
        if self.settings.sessions && message.session.is_none() {
            message.die();
        }
        self.messages.insert(number, message);
    }

    pub(super) fn numbers(&self, suit: impl Fn(&Message) -> bool) -> Vec<u64> {
        self.messages
            .iter()
            .filter(|(_, message)| suit(message))
            .map(|(&number, _)| number)
            .collect()
    }

    pub(super) fn holds(&self, session: &str, lock: u64) -> bool {
        self.sessions.get(session).and_then(|it| it.holder).is_some_and(|holder| holder.0 == lock)
    }

    /// What a receiver would get, in order.
    pub(super) fn next(&self, sub_queue: SubQueue, session: Option<&str>, now: u64) -> Vec<u64> {
        let mut numbers = self.numbers(|it| {
            it.state == State::Active
                && it.sub_queue == sub_queue
                && session.is_none_or(|id| it.is_in(id))
        });
        match session.map(|id| self.sessions.get(id).is_some_and(|it| it.delayed_until > now)) {
            Some(true) => numbers.clear(),
            None if sub_queue == SubQueue::Main => {
                numbers.sort_by_key(|it| !self.messages[it].priority)
            }
            _ => {}
        }
        numbers
    }

    pub(super) fn next_free_session(&self, now: u64) -> Option<String> {
        let sessions = self.messages.values().filter_map(|message| message.session.as_ref());
        let free =
            sessions.filter(|id| self.sessions.get(*id).is_none_or(|it| it.holder.is_none()));
        let heads =
            free.filter_map(|id| Some((*self.next(SubQueue::Main, Some(id), now).first()?, id)));
        heads
            .min_by_key(|(head, _)| (!self.messages[head].priority, *head))
            .map(|(_, id)| id.clone())
    }

    pub(super) fn lock(&mut self, number: u64, lock: u64, Moment { now, term }: Moment) {
        let message = self.messages.get_mut(&number).unwrap();
        let shares_lock = self.settings.sessions && message.sub_queue == SubQueue::Main;
        let until =
            if shares_lock { u64::MAX } else { now + self.settings.lock_duration.as_secs() };
        let was_deferred =
            matches!(message.state, State::Deferred | State::Locked { was_deferred: true, .. });
        message.state = State::Locked { lock, until, term, was_deferred };
    }

    pub(super) fn is_locked_by(&self, number: u64, sub_queue: SubQueue, by: u64) -> bool {
        let message = self.messages.get(&number).filter(|message| message.sub_queue == sub_queue);
        message.is_some_and(|it| matches!(it.state, State::Locked { lock, .. } if lock == by))
    }

    pub(super) fn settle(&mut self, number: u64, lock: u64, outcome: Outcome, moment: Moment) {
        let message = self.messages.get_mut(&number).unwrap();
        match outcome {
            Outcome::Complete => drop(self.messages.remove(&number)),
            Outcome::Abandon | Outcome::Release => {
                self.unlock(number, outcome == Outcome::Abandon, moment.now)
            }
            Outcome::Defer => message.state = State::Deferred,
            Outcome::DeadLetter => message.die(),
            Outcome::Renew => self.lock(number, lock, moment),
        }
    }

    fn unlock(&mut self, number: u64, has_failed: bool, now: u64) {
        let message = self.messages.get_mut(&number).unwrap();
        message.failures += u32::from(has_failed);
        let counts = has_failed && message.sub_queue == SubQueue::Main;
        let retry = self
            .settings
            .retry
            .filter(|_| counts)
            .map(|it| now + it.after(message.failures).as_secs());
        let was_deferred = matches!(message.state, State::Locked { was_deferred: true, .. });
        message.state = State::Active;
        if message.has_expired(now) {
            self.expire(number);
        } else if counts && message.failures >= self.settings.max_deliveries {
            message.die();
        } else if was_deferred {
            message.state = State::Deferred;
        } else if let (Some(time), Some(id)) = (retry, &message.session) {
            let session = self.sessions.entry(id.clone()).or_default();
            session.delayed_until = session.delayed_until.max(time);
        } else if let Some(time) = retry {
            message.state = State::Delayed(time);
        }
    }

    fn expire(&mut self, number: u64) {
        match self.settings.dead_letter_expired {
            true => self.messages.get_mut(&number).unwrap().die(),
            false => drop(self.messages.remove(&number)),
        }
    }

    /// Whether the deferred message is there to be locked. One that has expired goes instead.
    pub(super) fn fetch(&mut self, number: u64, now: u64) -> bool {
        let has_expired = self.messages[&number].has_expired(now);
        has_expired.then(|| self.expire(number)).is_none()
    }

    pub(super) fn free_session(&mut self, id: &str, has_failed: bool, now: u64) {
        self.sessions.get_mut(id).unwrap().holder = None;
        let locked = self.numbers(|it| it.is_in(id) && matches!(it.state, State::Locked { .. }));
        locked.into_iter().for_each(|number| self.unlock(number, has_failed, now));
    }

    /// A session with nothing active has nothing to wait for.
    pub(super) fn end_pointless_delays(&mut self) {
        for (id, session) in &mut self.sessions {
            if !self.messages.values().any(|it| it.is_in(id) && it.state == State::Active) {
                session.delayed_until = 0;
            }
        }
    }

    pub(super) fn pass_a_second(&mut self, Moment { now, term: present }: Moment) {
        for (number, message) in self.messages.clone() {
            match message.state {
                State::Locked { until, term, .. } if until <= now => {
                    self.unlock(number, term == present, now)
                }
                State::Active | State::Delayed(_) if message.has_expired(now) => {
                    let waiting = message.session.filter(|_| message.failures > 0);
                    waiting
                        .into_iter()
                        .for_each(|id| self.sessions.entry(id).or_default().delayed_until = 0);
                    self.expire(number);
                }
                State::Delayed(until) if until <= now => {
                    self.messages.get_mut(&number).unwrap().state = State::Active
                }
                _ => {}
            }
        }
        self.end_pointless_delays();
        for (id, session) in self.sessions.clone() {
            if let Some((_, _, term)) = session.holder.filter(|holder| holder.1 <= now) {
                self.free_session(&id, term == present, now);
            }
        }
    }
}
