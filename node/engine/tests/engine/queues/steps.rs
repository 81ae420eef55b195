//! What a random history is made of.

use std::time::Duration;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tercet_model::{Backoff, MessageState, Outcome, Settings};

#[derive(Clone, Debug)]
pub(super) struct Shape {
    pub count: usize,
    pub priority: u8,
    pub session: Option<u8>,
    pub time_to_live: Option<u64>,
    pub delay: Option<u64>,
    pub first_id: Option<u8>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Send(Vec<Shape>),
    Cancel(Index),
    Receive {
        is_dead: bool,
        session: Index,
        count: u32,
    },
    /// Settles part of a recent delivery, whose lock may be long gone.
    Settle {
        age: usize,
        start: Index,
        len: Index,
        outcome: Outcome,
        in_transaction: bool,
    },
    Fetch(Index),
    Accept(Option<u8>),
    RenewSession(Index),
    CloseSession(Index),
    Purge(bool, MessageState),
    Redrive,
    Wait(u64),
    Failover,
}

pub(super) fn steps() -> impl Strategy<Value = Step> {
    use Outcome::{Abandon, Complete, DeadLetter, Defer, Release, Renew};
    let sometimes = |range| option::weighted(0.25, range);
    let shape = (
        1..7usize,
        0..3u8,
        option::weighted(0.9, 0..3u8),
        sometimes(1..9u64),
        sometimes(1..5),
        option::weighted(0.2, 0..9u8),
    )
        .prop_map(|(count, priority, session, time_to_live, delay, first_id)| Shape {
            count,
            priority,
            session,
            time_to_live,
            delay,
            first_id,
        });
    let outcome =
        select(vec![Complete, Complete, Abandon, Abandon, Release, Defer, DeadLetter, Renew]);
    let settle = (0..4usize, any::<(Index, Index)>(), outcome, prop::bool::weighted(0.2));
    prop_oneof![
        5 => vec(shape, 1..4).prop_map(Step::Send),
        1 => any::<Index>().prop_map(Step::Cancel),
        10 => (prop::bool::weighted(0.15), any::<Index>(), 1..8u32).prop_map(|(is_dead, session, count)| Step::Receive { is_dead, session, count }),
        14 => settle.prop_map(|(age, (start, len), outcome, in_transaction)| Step::Settle { age, start, len, outcome, in_transaction }),
        2 => any::<Index>().prop_map(Step::Fetch),
        4 => option::weighted(0.3, 0..3u8).prop_map(Step::Accept),
        1 => any::<Index>().prop_map(Step::RenewSession),
        1 => any::<Index>().prop_map(Step::CloseSession),
        1 => (any::<bool>(), select(MessageState::ALL)).prop_map(|(is_dead, state)| Step::Purge(is_dead, state)),
        1 => Just(Step::Redrive),
        4 => (1..4u64).prop_map(Step::Wait),
        1 => Just(Step::Failover),
    ]
}

pub(super) fn settings() -> impl Strategy<Value = Settings> {
    let seconds = Duration::from_secs;
    (2..7u64, 1..5u32, any::<(bool, bool)>(), option::of(1..3u64)).prop_map(
        move |(lock, max_deliveries, flags, retry)| Settings {
            lock_duration: seconds(lock),
            max_deliveries,
            sessions: flags.0,
            dead_letter_expired: flags.1,
            retry: retry.map(|first| Backoff { first: seconds(first), max: seconds(3) }),
            ..Settings::default()
        },
    )
}
