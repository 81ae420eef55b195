//! Carries messages and events from one shard to another, or to itself, exactly once and in order.
//!
//! A command posts a parcel together with its own changes. The parcels for each target shard are
//! numbered. The leader delivers them, and the target's inbox takes each number once. It remembers
//! a refusal too, so that a late second attempt cannot succeed after the source has acted on the
//! first.

use minicbor::{Decode, Encode};
use tercet_model::{EntityId, Error, ErrorKind, HubId, PartitionId, Result, ShardId};

use crate::context::Context;
use crate::queues::{self, QueueKey, Run};
use crate::table::{Table, TableMut};
use crate::{Append, Effect, Reply, Task, bodies, hubs, keys};

/// Each holds about a megabyte at most. A command that finds room may post any number.
const MAX_PARCELS: u64 = 1024;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Parcel {
    #[n(0)]
    pub target: Target,
    /// They hold their bodies, and have one encoding if they are a transaction's events.
    /// Salvage may leave none.
    #[n(1)]
    pub runs: Vec<Run>,
    /// `None` if it comes from a transaction, and so overrides the target's quota and status.
    #[n(2)]
    pub origin: Option<Origin>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Target {
    #[n(0)]
    Entity(#[n(0)] QueueKey),
    #[n(1)]
    Hub(#[n(0)] HubId, #[n(1)] PartitionId),
}

impl From<QueueKey> for Target {
    fn from(key: QueueKey) -> Self {
        Self::Entity(key)
    }
}

/// The queue that has forwarded a parcel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Origin {
    #[n(0)]
    pub queue: QueueKey,
    #[n(1)]
    pub topic: EntityId,
}

/// A parcel as it reaches its target shard, with its content as the entry's payload.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Delivery {
    #[n(0)]
    pub source: ShardId,
    #[n(1)]
    pub number: u64,
    /// The source has committed the outcomes of the parcels before this one.
    #[n(2)]
    pub oldest: u64,
    /// An error if the leader has found that the target cannot take it.
    #[n(3)]
    pub cargo: Result<Cargo>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Cargo {
    #[n(0)]
    Messages(#[n(0)] QueueKey, #[n(1)] Box<queues::Send>),
    #[n(1)]
    Events(#[n(0)] Append),
}

/// The outcomes of the parcels for `target` with the numbers before `end`.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Report {
    #[n(0)]
    pub target: ShardId,
    #[n(1)]
    pub end: u64,
    #[n(2)]
    pub refusals: Vec<(u64, Error)>,
}

/// The numbers of the parcels that wait for one shard.
pub(crate) type OutboxRow = std::ops::Range<u64>;

#[derive(Default, Encode, Decode)]
pub(crate) struct InboxRow {
    #[n(0)]
    next: u64,
    #[n(1)]
    refusals: Vec<(u64, Error)>,
}

/// The parcels that wait for `target`, oldest first, each with its number.
pub fn waiting(
    table: &dyn Table,
    target: ShardId,
) -> Result<impl Iterator<Item = Result<(u64, Parcel)>>> {
    let numbers = keys::outbox(target).get(table)?.unwrap_or_default();
    Ok(numbers.map(move |number| Ok((number, parcel(table, target, number)?))))
}

/// Whether forwarding to `target` should wait, to leave the rest of the room to transactions.
pub fn is_crowded(table: &dyn Table, target: ShardId) -> Result<bool> {
    let numbers = keys::outbox(target).get(table)?.unwrap_or_default();
    Ok(numbers.end - numbers.start >= MAX_PARCELS / 4)
}

/// Whether this shard has dealt with the parcel `number` from `source`.
pub fn has_arrived(table: &dyn Table, source: ShardId, number: u64) -> Result<bool> {
    Ok(keys::inbox(source).get(table)?.is_some_and(|inbox| inbox.next > number))
}

fn parcel(table: &dyn Table, target: ShardId, number: u64) -> Result<Parcel> {
    Ok(keys::parcel(target, number).get(table)?.expect("a waiting parcel has a row"))
}

pub(crate) fn require_room(table: &dyn Table, target: ShardId) -> Result<()> {
    match keys::outbox(target).get(table)? {
        Some(numbers) if numbers.end - numbers.start >= MAX_PARCELS => {
            let message = format!("too much is on its way to shard {target}; retry shortly");
            Err(Error::new(ErrorKind::Busy, message))
        }
        _ => Ok(()),
    }
}

/// Returns the parcel's number.
pub(crate) fn post(cx: &mut Context<'_>, target: ShardId, parcel: &Parcel) -> Result<u64> {
    let numbers = keys::outbox(target).get(cx.table)?.unwrap_or_default();
    if numbers.is_empty() {
        Task::Deliver(target).begin(cx);
    }
    keys::parcel(target, numbers.end).insert(cx.table, parcel);
    keys::outbox(target).put(cx.table, &(numbers.start..numbers.end + 1));
    Ok(numbers.end)
}

/// Replies `Done` or `Refused` once the parcel has been dealt with. After an error it has not.
pub(crate) fn receive(cx: &mut Context<'_>, delivery: Delivery) -> Result<Reply> {
    let Delivery { source, number, oldest, cargo } = delivery;
    let mut inbox = keys::inbox(source).get(cx.table)?.unwrap_or_default();
    if number > inbox.next {
        return Err(Error::new(ErrorKind::OutOfSequence, "an earlier parcel has not arrived"));
    } else if number == inbox.next {
        if let Ok(Cargo::Messages(key, send)) = &cargo {
            queues::require_current_routing(cx.table, *key, send.routing)?;
        }
        inbox.refusals.retain(|&(refused, _)| refused >= oldest);
        cx.effects.push(Effect::ParcelArrived(source));
        match cargo.and_then(|cargo| unload(cx, cargo)) {
            Err(fault) if fault.kind() == ErrorKind::StorageFault => return Err(fault),
            outcome => inbox.refusals.extend(outcome.err().map(|refusal| (number, refusal))),
        }
        inbox.next += 1;
        keys::inbox(source).put(cx.table, &inbox);
    }
    let refusal = inbox.refusals.into_iter().find(|&(refused, _)| refused == number);
    Ok(refusal.map_or(Reply::Done, |(_, refusal)| Reply::Refused(refusal)))
}

/// Brings an inbox in line with the outbox of a `source` that stopped at another moment, in which the
/// parcels `waiting` lie. Returns the number that it expected.
pub(crate) fn expect_among(
    table: &mut dyn TableMut,
    source: ShardId,
    waiting: &OutboxRow,
) -> Result<u64> {
    let InboxRow { next: expected, mut refusals } =
        keys::inbox(source).get(table)?.unwrap_or_default();
    let next = expected.clamp(waiting.start, waiting.end);
    if next != expected {
        refusals.retain(|&(refused, _)| refused < next);
        keys::inbox(source).put(table, &InboxRow { next, refusals });
    }
    Ok(expected)
}

fn unload(cx: &mut Context<'_>, cargo: Cargo) -> Result<()> {
    match cargo {
        Cargo::Messages(queue, send) => {
            let action = queues::Action::Send(send);
            queues::apply(cx, queues::Command { queue, request: None, action }).map(drop)
        }
        Cargo::Events(append) => hubs::append(cx.table, cx.stamp, append, cx.effects).map(drop),
    }
}

pub(crate) fn conclude(
    cx: &mut Context<'_>,
    Report { target, end, refusals }: Report,
) -> Result<()> {
    let numbers = keys::outbox(target).get(cx.table)?.unwrap_or_default();
    for number in numbers.start..end {
        let Parcel { runs, origin, .. } = parcel(cx.table, target, number)?;
        keys::parcel(target, number).delete(cx.table);
        let refusal = refusals.iter().find(|&&(refused, _)| refused == number).map(|it| &it.1);
        let_go(cx, origin, runs, refusal)?;
    }
    let left = numbers.start.max(end)..numbers.end;
    if left.is_empty() {
        Task::Deliver(target).end(cx);
    }
    keys::outbox(target).put(cx.table, &left);
    Ok(())
}

/// Ends the journey of `runs` that have been taken out of a parcel.
pub(crate) fn let_go(
    cx: &mut Context<'_>,
    origin: Option<Origin>,
    runs: Vec<Run>,
    refusal: Option<&Error>,
) -> Result<()> {
    match origin {
        Some(origin) => queues::on_parcel_done(cx, origin, runs, refusal),
        // Only a target that has been deleted since refuses a transaction.
        None => runs.iter().try_for_each(|it| bodies::hold(cx, it.body, it.count(), -1).map(drop)),
    }
}
