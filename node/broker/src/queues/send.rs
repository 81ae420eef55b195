//! Hands batches of messages to their shards.

use bytes::Bytes;
use futures::{Stream, TryFutureExt, TryStreamExt};
use tercet_cluster::pipeline;
use tercet_engine::catalog::entities::Found;
use tercet_engine::queues::{Action, Sent};
use tercet_engine::{Encoding, Reply};
use tercet_model::limits::MAX_SETTLED_MESSAGES;
use tercet_model::{
    EntityId, EntityName, Error, Message, PartitionId, ProducerSequence, Result, SequenceNumber,
};

use super::{ranges, require_at_most, target};
use crate::access::{Call, Operation, Resource};
use crate::lookup::may_be_stale;
use crate::observe::{Flow, Passage};
use crate::{Broker, Requester, deadline, unexpected};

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
    async fn submit_messages(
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
