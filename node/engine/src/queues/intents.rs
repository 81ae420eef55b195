//! Brings a shard's queues in line with the catalog, and clears away deleted ones.

use minicbor::{Decode, Encode};
use tercet_model::{
    EntityId, EntityKind, MessageState, PartitionId, Result, SequenceNumber, Settings, SubQueue,
    Timestamp,
};

use super::queue::change_intake;
use super::{Queue, QueueKey, QueueRow};
use crate::context::Context;
use crate::keys;
use crate::timers::Timer;

const ROWS_PER_STEP: usize = 512;

/// A change to a queue or topic, or to one of its subscriptions.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Intent {
    #[n(0)]
    pub topic: EntityId,
    /// Those on this shard.
    #[n(1)]
    pub partitions: Vec<PartitionId>,
    /// The version of the topic's subscriptions and rules.
    #[n(2)]
    pub routing: u64,
    #[n(3)]
    pub change: Option<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Change {
    /// Creates it if it is missing.
    #[n(0)]
    Configure(#[n(0)] EntityId, #[n(1)] EntityKind, #[n(2)] Box<Settings>),
    #[n(1)]
    Delete(#[n(0)] EntityId),
}

pub(crate) fn fulfil(cx: &mut Context<'_>, intent: Intent) -> Result<()> {
    let Intent { topic, partitions, routing, change } = intent;
    for partition in partitions {
        let key = |entity| QueueKey { entity, partition };
        match change {
            Some(Change::Configure(id, kind, ref settings)) => {
                if kind == EntityKind::Subscription {
                    keys::subscription(key(topic), id).put(cx.table, &id);
                }
                let stored = keys::queue(key(id)).get(cx.table)?;
                let row = stored.unwrap_or_else(|| QueueRow::empty(key(id), kind, topic));
                Queue::change_row(cx, row, |queue| {
                    // The row is rewritten with every message.
                    let (metadata, storage) = (String::new(), None);
                    queue.row.settings =
                        Settings { metadata, storage, ..Settings::clone(settings) };
                    queue.row.settings.redact();
                    // Whoever has mended the webhook need not wait for its pause to end.
                    queue.row.breaker = None;
                    queue.has_news = true;
                    Ok(())
                })?;
            }
            Some(Change::Delete(id)) => delete(cx, key(id))?,
            None => {}
        }
        change_intake(cx, key(topic), |intake| intake.routing = routing)?;
    }
    Ok(())
}

fn delete(cx: &mut Context<'_>, key: QueueKey) -> Result<()> {
    let mark = |queue: &mut Queue<'_>| {
        (queue.row.is_deleted, queue.has_news) = (true, true);
        let now = queue.cx.now();
        keys::subscription(QueueKey { entity: queue.row.topic, ..key }, key.entity)
            .delete(queue.cx.table);
        Timer::Discard(key, Discard::Subscriptions).set(queue.cx.table, now);
        Ok(())
    };
    Queue::tend(cx, key, mark).map(drop)
}

/// How far the removal of a deleted queue has come.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Discard {
    #[n(0)]
    Subscriptions,
    #[n(1)]
    Messages(#[n(0)] SubQueue, #[n(1)] SequenceNumber),
    #[n(2)]
    Sessions(#[n(0)] String),
}

impl Discard {
    pub(crate) fn run(self, cx: &mut Context<'_>, key: QueueKey) -> Result<()> {
        let mut next = Some(self);
        while let Some(stage) = next.take_if(|_| cx.budget.spend()) {
            next = stage.step(cx, key)?;
        }
        let now = cx.now();
        match next {
            Some(stage) => Timer::Discard(key, stage).set(cx.table, now),
            None => keys::queue(key).delete(cx.table),
        }
        Ok(())
    }

    /// Returns the next step.
    fn step(self, cx: &mut Context<'_>, key: QueueKey) -> Result<Option<Self>> {
        match self {
            Self::Subscriptions => {
                let ids = keys::subscriptions(key).scan(cx.table).take(ROWS_PER_STEP);
                let ids = ids.map(|row| Ok(row?.1)).collect::<Result<Vec<_>>>()?;
                cx.budget.overspend(ids.len());
                ids.iter().try_for_each(|&entity| delete(cx, QueueKey { entity, ..key }))?;
                Ok(Some(if ids.is_empty() { Self::Messages(SubQueue::Main, 0) } else { self }))
            }
            Self::Messages(sub_queue, from) => {
                let purge = |queue: &mut Queue<'_>| {
                    queue.purge(sub_queue, MessageState::ALL, from, Timestamp(u64::MAX))
                };
                Ok(Some(match (Queue::tend(cx, key, purge)?.and_then(|it| it.next), sub_queue) {
                    (Some(next), _) => Self::Messages(sub_queue, next),
                    (None, SubQueue::Main) => Self::Messages(SubQueue::DeadLetters, 0),
                    (None, SubQueue::DeadLetters) => {
                        Self::Messages(SubQueue::TransferDeadLetters, 0)
                    }
                    (None, SubQueue::TransferDeadLetters) => Self::Sessions(String::new()),
                }))
            }
            Self::Sessions(first) => {
                let ids = keys::sessions(key).scan_from(cx.table, first).take(ROWS_PER_STEP);
                let mut ids = ids.map(|row| Ok(row?.1.id)).collect::<Result<Vec<_>>>()?;
                cx.budget.overspend(ids.len());
                Queue::tend(cx, key, |queue| {
                    ids.iter().try_for_each(|id| {
                        queue.clear_state(id).and_then(|_| queue.free_session(id, false))
                    })
                })?;
                Ok(ids.pop().map(Self::Sessions))
            }
        }
    }
}
