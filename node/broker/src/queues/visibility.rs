//! Sending and receiving as Azure's Storage Queues do it: one call at a time, and with receipts for locks.

use std::time::Duration;

use bytes::Bytes;
use tercet_engine::catalog::entities::Found;
use tercet_engine::queues::{Action, FIRST_RECEIPT, Peek, PopReceipt};
use tercet_engine::{Reply, query};
use tercet_model::{
    Entity, EntityKind, EntityName, Error, ErrorKind, Message, MessageState, ProducerSequence,
    Result, SequenceNumber, SubQueue, Timestamp,
};
use tokio::time::Instant;

use super::send::{conclude, sent};
use super::{Delivered, Items, MessageBatch, Queue, target};
use crate::access::{Operation, Resource};
use crate::{Broker, Requester, deadline, unexpected};

/// A message, without the properties that Azure Storage lacks.
pub struct StorageMessage {
    /// Its lower half is the sequence number. No other queue gives it, even one of the same name.
    pub id: u128,
    /// Of no use in a message that has been peeked at.
    pub receipt: PopReceipt,
    pub enqueued: Timestamp,
    pub expiry: Option<Timestamp>,
    pub visible: Timestamp,
    pub dequeues: u32,
    pub body: Bytes,
}

impl Requester {
    pub async fn put_message(
        &self,
        name: &EntityName,
        request: Option<ProducerSequence>,
        message: Message,
        hidden_for: Duration,
    ) -> Result<StorageMessage> {
        let (time_to_live, target, deadline) =
            (message.time_to_live, target(name, None), deadline());
        let body = message.body.clone();
        let batch = &MessageBatch { request, ..MessageBatch::of(name.clone(), [message]) };
        let mut call = self.begin(Operation::Send, Resource::source(&target))?;
        let stored = call.on_entity(&target, deadline, |found| async move {
            require_queue(&found)?;
            let (queue, send) = self.broker.prepare_batch(&found, batch).await?;
            let action = match hidden_for {
                Duration::ZERO => Action::Send(send),
                time => Action::SendHidden(send, time),
            };
            let reply =
                queue.commit_with(request, action, Some(batch.bytes.clone()), deadline).await?;
            Ok((sent(reply, 1)?, found.topic.entity))
        });
        let (sent, queue) = stored.await.or_else(|error| call.end(Err(error)))?;
        let sent = conclude(&mut call, batch, Ok((sent, queue.path.name.clone())))?;
        let number = sent.numbers[0].1.expect("a message without an id is no duplicate");
        let time_to_live = time_to_live.into_iter().chain(queue.settings.time_to_live).min();
        Ok(StorageMessage {
            id: id_of(&queue, number),
            receipt: PopReceipt { message: number, receipt: FIRST_RECEIPT },
            enqueued: sent.enqueued,
            expiry: time_to_live.map(|time| sent.enqueued + time),
            visible: sent.enqueued + hidden_for,
            dequeues: 0,
            body,
        })
    }

    /// Hides the first visible messages of one partition, and returns them. It never waits for any.
    pub async fn get_messages(
        &self,
        name: &EntityName,
        max_count: u32,
        hidden_for: Duration,
    ) -> Result<Vec<StorageMessage>> {
        let (broker, deadline) = (&self.broker, deadline());
        self.on_entity(Operation::Receive, &target(name, None), deadline, |found| async move {
            let (entity, action) =
                (require_queue(&found)?, Action::Dequeue { max_count, hidden_for });
            let mut runs = broker.dequeue(entity, &action, deadline).await?;
            // Only an empty answer must be up to date.
            if runs.is_empty() {
                broker.catch_up(entity.used_shards(), deadline).await?;
                runs = broker.dequeue(entity, &action, deadline).await?;
            }
            broker.observe_delivery(entity.path.name.as_str(), &runs);
            unpack(entity, &runs)
        })
        .await
    }

    /// The first visible messages.
    pub async fn peek_messages(
        &self,
        name: &EntityName,
        max_count: u32,
    ) -> Result<Vec<StorageMessage>> {
        let (broker, deadline) = (&self.broker, deadline());
        self.on_entity(Operation::Peek, &target(name, None), deadline, |found| async move {
            let (entity, mut messages) = (require_queue(&found)?, Vec::new());
            broker.catch_up(entity.used_shards(), deadline).await?;
            for queue in broker.queues(entity)? {
                let mut next = Some(0);
                while let Some(from) = next.filter(|_| messages.len() < max_count as usize) {
                    let left = max_count - messages.len() as u32;
                    let mut runs;
                    (runs, next) = queue.peek(&page(from, left, &[MessageState::Active])).await?;
                    runs.retain(|run| run.expiry.is_none_or(|time| time > queue.shard.now()));
                    messages.extend(unpack(entity, &runs)?);
                }
            }
            Ok(messages)
        })
        .await
    }

    /// Returns the new receipt, and when the message becomes visible. A new `body` is a send too.
    pub async fn update_message(
        &self,
        name: &EntityName,
        (id, receipt): (u128, PopReceipt),
        hidden_for: Duration,
        body: Option<Bytes>,
    ) -> Result<(PopReceipt, Timestamp)> {
        let (source, body, deadline) = (target(name, None), &body, deadline());
        if body.is_some() {
            self.require(Operation::Send, &Resource::source(&source))?;
        }
        self.on_entity(Operation::Settle, &source, deadline, |found| async move {
            let (queue, mut items) = (self.broker.holder_of(&found, id)?, None);
            if let Some(body) = body.clone() {
                let revised = Message { body, ..queue.message(receipt.message, deadline).await? };
                let bytes = MessageBatch::of(name.clone(), [revised]).bytes;
                tercet_proto::batch::check_size(&bytes)?;
                items = Some(Items { lens: vec![bytes.len() as u32], bytes });
            }
            let action =
                Action::Revise { receipt, hidden_for, body: items.as_ref().map(|it| it.layout(1)) };
            match queue.commit_with(None, action, items.map(|it| it.bytes), deadline).await? {
                Reply::Revised(new, visible) => {
                    Ok((PopReceipt { receipt: new, ..receipt }, visible))
                }
                other => Err(unexpected(other)),
            }
        })
        .await
    }

    pub async fn delete_message(
        &self,
        name: &EntityName,
        (id, receipt): (u128, PopReceipt),
    ) -> Result<()> {
        let deadline = deadline();
        self.on_entity(Operation::Settle, &target(name, None), deadline, |found| async move {
            let queue = self.broker.holder_of(&found, id)?;
            queue.commit(None, Action::Withdraw(receipt), deadline).await.map(drop)
        })
        .await
    }
}

impl Broker {
    /// Tries the partitions in turn, but for those that this node sees as empty.
    async fn dequeue(
        &self,
        entity: &Entity,
        action: &Action,
        deadline: Instant,
    ) -> Result<Vec<Delivered>> {
        let mut queues = self.queues(entity)?;
        queues.rotate_left(rand::random_range(0..entity.settings.partition_count) as usize);
        for queue @ Queue { shard, key } in &queues {
            let receivable = query::receivable(*key, SubQueue::Main, None, shard.now());
            if shard.confirm(receivable, deadline).await? == 0 {
                continue;
            }
            match queue.commit(None, action.clone(), deadline).await? {
                Reply::Locked(taken) if taken.messages.is_empty() => {}
                Reply::Locked(taken) => {
                    shard.await_applied(taken.lock.0, deadline).await?;
                    return queue.load_locked(SubQueue::Main, &taken).await;
                }
                other => return Err(unexpected(other)),
            }
        }
        Ok(Vec::new())
    }

    fn holder_of(&self, found: &Found, id: u128) -> Result<Queue> {
        let (entity, number) = (require_queue(found)?, id as SequenceNumber);
        let queue = self.queue(entity, tercet_model::partition_of(number));
        queue.ok().filter(|_| id == id_of(entity, number)).ok_or_else(no_such_message)
    }
}

impl Queue {
    async fn message(&self, number: SequenceNumber, deadline: Instant) -> Result<Message> {
        self.shard.catch_up(deadline).await?;
        let (runs, _) =
            self.peek(&page(number, 1, &[MessageState::Active, MessageState::Delayed])).await?;
        let run = runs.first().filter(|run| run.messages.start == number);
        run.ok_or_else(no_such_message)?.decode()?.pop().ok_or_else(no_such_message)
    }
}

fn page(from: SequenceNumber, max_count: u32, states: &[MessageState]) -> Peek {
    Peek { sub_queue: SubQueue::Main, from, max_count, states: states.into(), session: None }
}

fn no_such_message() -> Error {
    Error::new(ErrorKind::MessageNotFound, "the queue has no such message")
}

fn require_queue(found: &Found) -> Result<&Entity> {
    let is_topic =
        || Error::new(ErrorKind::EntityNotFound, format!("{} is no queue", found.entity()));
    Some(found.entity()).filter(|it| it.kind == EntityKind::Queue).ok_or_else(is_topic)
}

fn id_of(queue: &Entity, number: SequenceNumber) -> u128 {
    u128::from(queue.created.0 << 20 ^ queue.id.0) << 64 | u128::from(number)
}

fn unpack(queue: &Entity, runs: &[Delivered]) -> Result<Vec<StorageMessage>> {
    let mut messages = Vec::new();
    for run in runs {
        messages.extend(run.messages.clone().zip(run.decode()?).map(|(number, message)| {
            StorageMessage {
                id: id_of(queue, number),
                receipt: PopReceipt { message: number, receipt: run.lock.unwrap_or(FIRST_RECEIPT) },
                enqueued: run.enqueued,
                expiry: run.expiry,
                visible: run.until.unwrap_or(run.enqueued),
                dequeues: run.failures,
                body: message.body,
            }
        }));
    }
    Ok(messages)
}
