//! Makes retries exact: a request that comes again is carried out once, and never out of order.

use minicbor::{Decode, Encode};
use tercet_model::limits::PRODUCER_WINDOW;
use tercet_model::{Error, ErrorKind, ProducerSequence, Result, Timestamp};

use crate::context::Context;
use crate::queues::QueueKey;
use crate::table::Table;
use crate::timers::Timer;
use crate::{Reply, keys, memory};

/// What came of a caller's latest requests, oldest first, by sequence number.
#[derive(Encode, Decode)]
pub(crate) struct Recent<T> {
    #[n(0)]
    outcomes: Vec<(u64, T)>,
    /// Of the latest request, if that came with one.
    #[n(1)]
    pub checksum: Option<u32>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { outcomes: Vec::new(), checksum: None }
    }
}

impl<T> Recent<T> {
    pub(crate) fn find(&self, sequence: u64) -> Option<&T> {
        self.outcomes.iter().find(|(stored, _)| *stored == sequence).map(|(_, outcome)| outcome)
    }

    pub(crate) fn last(&self) -> Option<&T> {
        self.outcomes.last().map(|(_, outcome)| outcome)
    }

    pub(crate) fn last_sequence(&self) -> Option<u64> {
        self.outcomes.last().map(|&(sequence, _)| sequence)
    }

    /// Succeeds if a request that is no repeat comes in its turn.
    pub(crate) fn require_turn(&self, request: ProducerSequence) -> Result<()> {
        let why = match (self.outcomes.last(), request.previous) {
            (Some(&(last, _)), _) if request.sequence < last => {
                format!("comes after its batch {last}, and is not among its last {PRODUCER_WINDOW}")
            }
            (_, Some(previous)) if self.find(previous).is_none() => {
                format!("must follow its batch {previous}, which has not been stored")
            }
            _ => return Ok(()),
        };
        Err(out_of_sequence(request, &why))
    }

    pub(crate) fn record(&mut self, sequence: u64, outcome: T) {
        if self.outcomes.len() == PRODUCER_WINDOW {
            self.outcomes.remove(0);
        }
        self.outcomes.push((sequence, outcome));
    }
}

pub(crate) fn out_of_sequence(request: ProducerSequence, why: &str) -> Error {
    let message = format!("the producer's batch {} {why}", request.sequence);
    Error::new(ErrorKind::OutOfSequence, message)
}

/// Someone who numbers requests: to one partition of an entity, or else transactions.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub(crate) struct Caller {
    #[n(0)]
    pub scope: Option<QueueKey>,
    #[n(1)]
    pub id: u64,
}

#[derive(Default, Encode, Decode)]
pub(crate) struct CallerRow {
    #[n(0)]
    replies: Recent<Reply>,
    #[n(1)]
    heard: Timestamp,
}

/// The reply to `request`, if it has been carried out. Transactions have no `scope`.
pub fn recall(
    table: &dyn Table,
    scope: Option<QueueKey>,
    request: ProducerSequence,
) -> Result<Option<Reply>> {
    let row = keys::caller(Caller { scope, id: request.producer }).get(table)?;
    Ok(row.and_then(|row| row.replies.find(request.sequence).cloned()))
}

/// Does `work` unless `request` is a repeat. A refusal is not remembered.
pub(crate) fn once(
    cx: &mut Context<'_>,
    scope: Option<QueueKey>,
    request: Option<ProducerSequence>,
    work: impl FnOnce(&mut Context<'_>) -> Result<Reply>,
) -> Result<Reply> {
    let Some(request) = request else { return work(cx) };
    let caller = Caller { scope, id: request.producer };
    let CallerRow { mut replies, .. } = keys::caller(caller).get(cx.table)?.unwrap_or_default();
    if let Some(original) = replies.find(request.sequence) {
        return Ok(original.clone());
    }
    replies.require_turn(request)?;
    let (reply, heard) = (work(cx)?, cx.now());
    if replies.last().is_none() {
        memory::begin(cx.table, cx.stamp, Timer::Caller(caller))?;
    }
    replies.record(request.sequence, reply.clone());
    keys::caller(caller).put(cx.table, &CallerRow { replies, heard });
    Ok(reply)
}

pub(crate) fn on_caller_due(cx: &mut Context<'_>, caller: Caller) -> Result<()> {
    let key = keys::caller(caller);
    let heard = key.get(cx.table)?.map(|row| row.heard);
    if memory::ends(cx.table, cx.stamp.now, Timer::Caller(caller), heard)? {
        key.delete(cx.table);
    }
    Ok(())
}
