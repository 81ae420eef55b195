//! Queues, topics and subscriptions on one shard. Each partition of each is a `Queue` here; a
//! topic's holds only its scheduled messages.
//!
//! Messages are kept as [`Run`]s: neighbours that are in the same state. So a batch is one row however
//! many messages it has, and it splits only as far as its messages fare differently. Every change
//! takes runs out and puts them back in another state.
//!
//! ```text
//!  Scheduled --> Active --> Locked --> gone
//!                 ^  ^       | | |
//!                 |  +-------+ | +--> dead letters, which have the same states but for Delayed
//!                 Delayed <----+----> Deferred --> Locked
//! ```
//!
//! # Invariants
//!
//! - Each run holds its [bodies](crate::bodies) once, lies in one lane, and has a timer if it is due
//!   to change by itself. `Queue::insert` and `Queue::remove` alone see to the last two.
//! - A message has at most one lock. In a session, only the session's holder has any.

mod browse;
mod command;
mod duplicates;
mod expiry;
mod forward;
mod intents;
mod lanes;
mod lock;
mod offline;
mod page;
mod purge;
mod push;
mod queue;
mod redrive;
mod run;
mod send;
mod sessions;
mod settle;
mod visibility;

use minicbor::{Decode, Encode};
use tercet_model::{EntityId, PartitionId, Result};

pub use self::browse::{Peek, add_counts, dead_lettered, peek, runs_in, sessions};
pub use self::command::{
    Action, Command, Forwarding, Group, Locked, Purged, Receiver, Send, Sent, SessionRef, Settled,
    Traits,
};
pub use self::duplicates::Fingerprint;
pub(crate) use self::duplicates::on_duplicates_due;
pub(crate) use self::expiry::on_run_due;
pub use self::forward::movable;
pub(crate) use self::forward::on_parcel_done;
pub use self::intents::{Change, Intent};
pub(crate) use self::intents::{Discard, fulfil};
pub use self::lock::{receivable, undelivered};
pub(crate) use self::offline::{HeldQueue, drop_bodies, held};
pub use self::page::PageSize;
pub(crate) use self::push::on_resume_due;
pub use self::push::{Attempt, Failure, PUSH_TIMEOUT, PushStep, pushable};
pub(crate) use self::queue::{Queue, QueueRow};
pub use self::redrive::{NextDeadLetters, Redrive, RedriveStep, may_redrive, next_to_redrive};
pub use self::run::{Lease, Lock, Run, State};
pub(crate) use self::send::require_current_routing;
pub use self::send::require_room;
pub(crate) use self::sessions::{SessionRow, on_session_due};
pub use self::sessions::{SessionState, free_sessions, session_state};
pub use self::visibility::{FIRST_RECEIPT, PopReceipt};
use crate::context::Context;
use crate::{Reply, requests};

/// One partition of a queue, topic or subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct QueueKey {
    #[n(0)]
    pub entity: EntityId,
    #[n(1)]
    pub partition: PartitionId,
}

pub(crate) fn apply(cx: &mut Context<'_>, command: Command) -> Result<Reply> {
    let Command { queue: key, request, action } = command;
    requests::once(cx, Some(key), request, |cx| Queue::change(cx, key, |queue| queue.act(action)))
}

impl Queue<'_> {
    fn act(&mut self, action: Action) -> Result<Reply> {
        let done = |()| Reply::Done;
        match action {
            Action::Send(send) => self.send(*send).map(Reply::Sent),
            Action::Cancel(messages) => self.cancel(&messages).map(done),
            Action::Activate { routing, routes, picks } => {
                self.activate(routing, &routes, picks).map(done)
            }
            Action::Lock { sub_queue, session, max_count, max_bytes, receiver } => {
                let size = PageSize { count: max_count.into(), bytes: max_bytes.into() };
                self.lock(sub_queue, session.as_ref(), size, receiver).map(Reply::Locked)
            }
            Action::LockDeferred { sub_queue, session, messages } => {
                self.lock_deferred(sub_queue, session.as_ref(), &messages)
            }
            Action::Fence(receiver) => self.fence(receiver).map(done),
            Action::Settle(sub_queue, settlements) => {
                self.settle(sub_queue, settlements).map(Reply::Settled)
            }
            Action::Accept { session, holder } => self.accept(session, holder).map(Reply::Session),
            Action::RenewSession(session) => self.renew_session(&session).map(Reply::Session),
            Action::CloseSession(session) => self.close_session(&session).map(done),
            Action::Purge { sub_queue, states, from, before } => {
                self.purge(sub_queue, &states, from, before).map(Reply::Purged)
            }
            Action::Forward(sub_queue, forwardings) => {
                self.forward(sub_queue, forwardings).map(done)
            }
            Action::Redrive(step) => self.redrive(step).map(done),
            Action::SendHidden(send, time) => self.send_hidden(*send, time).map(Reply::Sent),
            Action::Dequeue { max_count, hidden_for } => {
                self.dequeue(max_count, hidden_for).map(Reply::Locked)
            }
            Action::Revise { receipt, hidden_for, body } => self.revise(receipt, hidden_for, body),
            Action::Withdraw(receipt) => self.withdraw(receipt).map(done),
            Action::Postpone(settlements, time) => {
                self.postpone(settlements, time).map(Reply::Settled)
            }
            Action::Push(step) => self.push(step).map(Reply::Locked),
            Action::ForwardToHub(sub_queue, forwardings) => {
                self.forward(sub_queue, forwardings).map(done)
            }
            Action::Announced(count) => {
                self.row.announced = self.row.announced.max(count.min(self.row.dead_lettered));
                Ok(Reply::Done)
            }
        }
    }
}
