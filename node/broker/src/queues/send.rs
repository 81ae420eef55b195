//! Hands batches of messages to their shards.

use bytes::Bytes;
use futures::future::join_all;
use futures::{Stream, TryFutureExt, TryStreamExt};
use itertools::Itertools;
use sha2::{Digest, Sha256};
use tercet_cluster::pipeline;
use tercet_engine::catalog::entities::Found;
use tercet_engine::queues::{self, Action, Fingerprint, Group, Sent, Traits};
use tercet_engine::{Encoding, Reply, query};
use tercet_model::limits::{MAX_BATCH_COPIES, MAX_SETTLED_MESSAGES};
use tercet_model::{
    Counts, Entity, EntityId, EntityName, Error, ErrorKind, Field, Message, PartitionId,
    ProducerSequence, Result, SequenceNumber, Timestamp,
};

use super::routing::{Routes, Routing};
use super::{Items, Queue, ranges, require_at_most, target};
use crate::access::{Call, Operation, Resource};
use crate::lookup::may_be_stale;
use crate::observe::{Flow, Passage};
use crate::{Broker, Requester, computed, deadline, encoding, unexpected};

/// A stream of batches with more than this must let the heartbeats on its thread through.
const MESSAGES_PER_TURN: usize = 1024;

/// A batch as it arrived.
#[derive(Clone)]
pub struct MessageBatch {
    pub entity: EntityName,
    pub id: Option<EntityId>,
    pub request: Option<ProducerSequence>,
    /// For a batch in which no message chooses. If `None`, the partitions take turns.
    pub partition: Option<PartitionId>,
    pub encoding: Encoding,
    pub bytes: Bytes,
}

impl MessageBatch {
    /// The `messages` in the native encoding, with no number that would make a retry exact.
    pub fn of(entity: EntityName, messages: impl IntoIterator<Item = Message>) -> Self {
        let mut bytes = Vec::new();
        messages.into_iter().for_each(|it| tercet_proto::messages::push(&mut bytes, &it.into()));
        let (encoding, bytes) = (Encoding::Native, bytes.into_boxed_slice().into());
        Self { entity, id: None, request: None, partition: None, encoding, bytes }
    }
}

/// Messages for one partition.
pub(super) struct Outgoing {
    pub encoding: Encoding,
    pub items: Items,
    /// Each with how often it has been forwarded.
    pub messages: Vec<(Message, u8)>,
}

/// Whether a batch that makes too many copies may still be refused.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fanout {
    Limited,
    Promised,
}

impl Requester {
    pub async fn send(&self, batch: MessageBatch) -> Result<Sent> {
        let (batch, target, deadline) = (&batch, target(&batch.entity, batch.id), deadline());
        let mut call = self.begin(Operation::Send, Resource::source(&target))?;
        let stored = call.on_entity(&target, deadline, |found| async move {
            let (queue, send) = self.broker.prepare_batch(&found, batch).await?;
            let (count, payload) = (send.layout.lens.len(), Some(batch.bytes.clone()));
            let reply =
                queue.commit_with(batch.request, Action::Send(send), payload, deadline).await?;
            Ok((sent(reply, count)?, found.topic.entity.path.name))
        });
        let stored = stored.await;
        conclude(&mut call, batch, stored)
    }

    /// Stores batches in order without waiting for each. The first failure ends the stream.
    pub fn send_stream<E: From<Error> + Send + 'static>(
        self,
        batches: impl Stream<Item = Result<MessageBatch, E>> + Send + 'static,
    ) -> impl Stream<Item = Result<Sent, E>> {
        pipeline(batches.and_then(move |batch| {
            self.clone().submit_messages(batch).map_ok(TryFutureExt::err_into).err_into()
        }))
    }

    /// Sends a batch on its way, ahead of any that is submitted later, and returns its outcome.
    pub async fn submit_messages(
        self,
        batch: MessageBatch,
    ) -> Result<impl Future<Output = Result<Sent>>> {
        let (target, deadline) = (target(&batch.entity, batch.id), deadline());
        let mut call = self.begin(Operation::Send, Resource::source(&target))?;
        let (broker, request) = (&self.broker, &batch);
        let submitted = call.on_entity(&target, deadline, |found| async move {
            let (queue, send) = broker.prepare_batch(&found, request).await?;
            let (count, payload) = (send.layout.lens.len(), Some(request.bytes.clone()));
            let command = queue.command(request.request, Action::Send(send));
            Ok((
                queue.shard.submit(&command, payload, deadline).await?,
                count,
                found.topic.entity.path.name,
            ))
        });
        let (pending, count, name) = submitted.await.or_else(|error| call.end(Err(error)))?;
        Ok(async move {
            let stored = async {
                match pending.outcome(deadline).await {
                    // Later batches are on their way, so this one cannot be sent again from here.
                    Err(error) if may_be_stale(&error) => {
                        Box::pin(self.broker.await_entity(&target.path, target.id, deadline))
                            .await?;
                        Err(Error::unavailable(format!("{name} has just changed; retry")))
                    }
                    outcome => Ok((sent(outcome?, count)?, name)),
                }
            };
            let stored = stored.await;
            conclude(&mut call, &batch, stored)
        })
    }

    /// Removes scheduled messages: all of them, or none.
    pub async fn cancel_scheduled(
        &self,
        (entity, id): (EntityName, Option<EntityId>),
        request: Option<ProducerSequence>,
        numbers: Vec<SequenceNumber>,
    ) -> Result<()> {
        require_at_most(numbers.len() as u64, MAX_SETTLED_MESSAGES)?;
        let (messages, deadline) = (&ranges(numbers), deadline());
        self.on_entity(
            Operation::CancelScheduled,
            &target(&entity, id),
            deadline,
            |found| async move {
                let queue = self.broker.queue_of(found.entity(), messages.iter())?;
                queue.commit(request, Action::Cancel(messages.clone()), deadline).await.map(drop)
            },
        )
        .await
    }
}

impl Broker {
    /// Sends what no caller has asked for.
    pub(crate) async fn send_own(&self, to: &Found, message: Message) -> Result<()> {
        let batch = MessageBatch::of(to.entity().path.name.clone(), [message]);
        let (queue, send) = self.prepare_batch(to, &batch).await?;
        queue.commit_with(None, Action::Send(send), Some(batch.bytes), deadline()).await.map(drop)
    }

    /// Checks a batch, and says where it goes.
    pub(super) async fn prepare_batch(
        &self,
        found: &Found,
        batch: &MessageBatch,
    ) -> Result<(Queue, Box<queues::Send>)> {
        let entity = found.entity();
        let (items, messages) = encoding::accept_messages(batch.encoding, batch.bytes.clone())?;
        let chosen =
            chosen_partitions(entity, &messages)?.into_iter().flatten().dedup().at_most_one();
        let chosen = chosen.map_err(|_| {
            Error::invalid(
                "the messages in this batch choose different partitions, and a batch goes to one; \
                 send one batch for each session, key or message id",
            )
        })?;
        let partition = chosen
            .or(batch.partition)
            .unwrap_or_else(|| self.in_turn(entity.settings.partition_count, batch.request));
        let queue = self.queue(entity, partition)?;
        if messages.len() > MESSAGES_PER_TURN {
            tokio::task::yield_now().await;
        }
        let messages = messages.into_iter().map(|message| (message, 0)).collect();
        let outgoing = Outgoing { encoding: batch.encoding, items, messages };
        let mut send = self.prepare(found, outgoing, Fanout::Limited).await?;
        send.bytes_elsewhere = Some(self.bytes_elsewhere(entity, partition).await?);
        Ok((queue, send))
    }

    /// What counts against the quota besides `partition`, as far as that is known at once.
    pub(super) async fn bytes_elsewhere(
        &self,
        entity: &Entity,
        partition: PartitionId,
    ) -> Result<u64> {
        if entity.settings.max_bytes.is_none() {
            return Ok(0);
        }
        let mut queues = self.queues(entity)?;
        queues.retain(|queue| queue.key.partition != partition);
        let count = |Queue { shard, key }| async move {
            shard.glance(query::add_counts(key, false, Counts::default())).await
        };
        let counts = join_all(queues.into_iter().map(count)).await;
        Ok(counts.into_iter().flatten().map(|counts| counts.bytes).sum())
    }

    /// Applies the rules. The result overrides the entity's quota and status.
    pub(super) async fn prepare(
        &self,
        found: &Found,
        outgoing: Outgoing,
        fanout: Fanout,
    ) -> Result<Box<queues::Send>> {
        let (routing, now) = (self.routing(found).await?, self.cluster.catalog().now());
        let settings = &found.entity().settings;
        let fingerprinted = settings.duplicate_window.map(|_| settings.partition_count > 1);
        let is_quick = routing.constant().is_some();
        let describe = move || describe(outgoing, &routing, fingerprinted, fanout, now);
        if is_quick { describe() } else { computed(describe).await }
    }
}

/// The partition to which each message must go, if any must.
pub(super) fn chosen_partitions(
    entity: &Entity,
    messages: &[Message],
) -> Result<Vec<Option<PartitionId>>> {
    let choose = |(position, message)| {
        entity.partition_for(message).map_err(|error| encoding::in_message(position, &error))
    };
    messages.iter().enumerate().map(choose).collect()
}

/// `fingerprinted` is present if duplicates are detected, and says whether keys tell messages apart.
fn describe(
    Outgoing { encoding, items, messages }: Outgoing,
    routing: &Routing,
    fingerprinted: Option<bool>,
    fanout: Fanout,
    now: Timestamp,
) -> Result<Box<queues::Send>> {
    let (mut groups, mut routes) = (Vec::<Group>::new(), Routes::default());
    for (message, hops) in &messages {
        let scheduled = message.scheduled.filter(|&time| time > now);
        // A topic may have other subscriptions by the time that a scheduled message is due.
        let session =
            message.field(Field::SessionId).filter(|_| routing.has_sessions || scheduled.is_some());
        let (priority, time_to_live) = (message.priority, message.time_to_live);
        let traits =
            Traits { priority, hops: *hops, time_to_live, session: session.map(str::to_owned) };
        let route = if scheduled.is_some() { 0 } else { routes.choose(routing, message, now) };
        match groups.last_mut() {
            Some(last)
                if (&last.traits, last.route, last.scheduled) == (&traits, route, scheduled) =>
            {
                last.count += 1;
                // Duplicates among them could split the group anywhere.
                if fingerprinted.is_none() {
                    continue;
                }
            }
            _ => groups.push(Group { count: 1, traits, route, scheduled }),
        }
        if scheduled.is_none() {
            routes.count_run(session);
        }
        if fanout == Fanout::Limited && routes.are_too_many() {
            let message = format!(
                "the batch would make more than {MAX_BATCH_COPIES} copies in subscriptions, or \
                 their session ids or actions would add too much; send fewer messages at once"
            );
            return Err(Error::new(ErrorKind::BatchTooLarge, message));
        }
    }
    let fingerprints = fingerprinted
        .iter()
        .flat_map(|&with_key| messages.iter().map(move |(it, _)| fingerprint(it, with_key)));
    Ok(Box::new(queues::Send {
        encoding,
        layout: items.layout(groups.len()),
        groups,
        routes: routes.list,
        routing: routing.version,
        fingerprints: fingerprints.collect(),
        bytes_elsewhere: None,
    }))
}

fn fingerprint(message: &Message, with_key: bool) -> Option<Fingerprint> {
    let id = message.field(Field::MessageId).filter(|id| !id.is_empty())?;
    let key = message.field(Field::SessionId).or(message.field(Field::PartitionKey));
    let hash = Sha256::new().chain_update((id.len() as u32).to_le_bytes()).chain_update(id);
    let hash = hash.chain_update(key.filter(|_| with_key).unwrap_or_default()).finalize();
    hash.first_chunk().map(|&half| Fingerprint::from(half))
}

pub(super) fn conclude(
    call: &mut Call,
    batch: &MessageBatch,
    stored: Result<(Sent, EntityName)>,
) -> Result<Sent> {
    let (sent, name) = call.end(stored)?;
    call.requester.broker.observe(&Passage {
        flow: Flow::In,
        entity: name.as_str(),
        count: sent.numbers.iter().map(|&(count, _)| u64::from(count)).sum(),
        encoding: batch.encoding,
        bytes: &batch.bytes,
        began: call.began,
    });
    Ok(sent)
}

pub(super) fn sent(reply: Reply, count: usize) -> Result<Sent> {
    match reply {
        Reply::Sent(sent)
            if sent.numbers.iter().map(|&(count, _)| count as usize).sum::<usize>() == count =>
        {
            Ok(sent)
        }
        other => Err(unexpected(other)),
    }
}
